import itertools

import numpy as np
import pytest
from support import assert_same
from test_observers import MAX, fed

import qrt


def formula(x, w):
    x_size, w_size = (np.abs(a.astype(float)).reshape(-1, a.shape[-1]).max(0) for a in (x, w))
    return np.sqrt(w_size / x_size).astype(np.float32)


@pytest.mark.parametrize("k", [1, 3, 8, 63, 64, 1001])
def test_scale_follows_the_formula(rng, device, k):
    x, w = rng.standard_normal((5, 61, k), np.float32), rng.standard_normal((9, k), np.float32)
    assert_same(qrt.equalization_scale(x, w, device=device), formula(x, w))
    x, w = x[:, ::2].astype(np.float16), np.asfortranarray(w, np.float64)
    assert_same(qrt.equalization_scale(qrt.Tensor(x).to(device), w, device=device), formula(x, w))


def test_a_zero_maximum_gives_one():
    x, w = [[0, 4, -0.0, np.inf, -4]], [[2, 0, 0, 2, 1], [-3, 0, 0, 1, -np.inf]]
    assert qrt.equalization_scale(x, w).tolist() == [1, 1, 1, 1, 0.5]
    assert qrt.equalization_scale(np.empty((0, 2)), np.ones((3, 2))).tolist() == [1, 1]


def test_extreme_ratios_stay_finite(device):
    sizes = [1e-45, 1e-38, 1, 1e30, *(MAX * (1 - np.arange(12) * 2.0**-24))]
    x, w = np.float32(list(itertools.product(sizes, sizes))).T[:, None]
    scale = np.asarray(qrt.equalization_scale(x, w, device=device))
    assert (scale.min(), scale.max()) == (2.0**-126, 2.0**126)
    assert np.isfinite(qrt.equalize_input(x, scale, device=device)).all()
    assert np.isfinite(qrt.equalize_weights(w, scale, device=device)).all()


def test_streaming_gives_the_same_scale(rng):
    batches, w = rng.standard_normal((6, 20, 33), np.float32), rng.standard_normal((7, 33))
    observer = fed(qrt.PerChannelMinMaxObserver(axis=-1), *batches[:4])
    observer.merge(fed(qrt.PerChannelMinMaxObserver(axis=-1), batches[4:]))
    out = np.empty(33, np.float32)
    assert qrt.equalization_scale(observer, w, out=out) is out
    assert_same(out, qrt.equalization_scale(batches, w))


def test_applying_keeps_the_product_and_evens_the_ranges(rng, device):
    x = rng.standard_normal((3, 40, 50), np.float32) * np.geomspace(1e-3, 1e3, 50, dtype="f4")
    w = np.asfortranarray(rng.standard_normal((17, 50), np.float32))
    scale = qrt.equalization_scale(x, w).to(device)
    new_x = np.asarray(qrt.equalize_input(x, scale, device=device))
    new_w = np.asarray(qrt.equalize_weights(w, scale, device=device))
    assert_same(new_x, x * np.asarray(scale))
    assert_same(new_w, w / np.asarray(scale))
    np.testing.assert_allclose(np.abs(new_x).max((0, 1)), np.abs(new_w).max(0), rtol=1e-6)
    np.testing.assert_allclose(new_x.astype(float) @ new_w.T, x.astype(float) @ w.T, atol=1e-2)
    assert_same(qrt.equalize_input(x.astype(float), scale), new_x)
    assert_same(qrt.equalize_weights(w, scale, out=w, device=device), new_w)


ONES = np.ones((2, 3))


@pytest.mark.parametrize(
    ("x", "w", "error", "message"),
    [
        (ONES, np.ones((2, 4)), ValueError, r"w has shape \[2, 4\]; it must be \[N, 3\]"),
        (fed(qrt.PerChannelMinMaxObserver(-1), ONES), ONES.T, ValueError, r"must be \[N, 3\]"),
        (ONES, np.ones(3), ValueError, r"w has shape \[3\]"),
        (1.0, ONES, ValueError, r"x has shape \[\]"),
        (ONES * np.nan, ONES, ValueError, "x is NaN in 6"),
        (ONES, [[1, np.nan, 1]], ValueError, "w is NaN in 1"),
        (ONES.astype(np.int32), ONES, TypeError, "x has dtype int32"),
        (qrt.MinMaxObserver(), ONES, TypeError, "must be per channel"),
        (qrt.PerChannelMinMaxObserver(-1), ONES, ValueError, "has not seen a batch"),
    ],
)
def test_bad_operands(x, w, error, message):
    with pytest.raises(error, match=message):
        qrt.equalization_scale(x, w)


def test_bad_scales():
    with pytest.raises(ValueError, match=r"the scale has shape \[2\]; x has 3 columns"):
        qrt.equalize_input(ONES, [1, 1])
    for bad in (0, -1, np.inf, np.nan):
        with pytest.raises(ValueError, match=r"channel 1's scale is .*positive and finite"):
            qrt.equalize_weights(ONES, [1, bad, 1])
