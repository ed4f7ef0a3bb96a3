import numpy as np
import pytest
from support import assert_same, import_torch

import qrt

SHAPES = [(5, 27, 128, 27), (3, 1, 70, 33), (2, 45, 9, 1), (2, 130, 300, 200), (4, 3, 0, 5)]


def draw(rng, batch, rows, depth, columns):
    return (
        rng.standard_normal((batch, rows, depth), np.float32),
        rng.standard_normal((batch, depth, columns), np.float32),
    )


def assert_within_rounding(got, want, a, b, chains=1):
    """A chain of K fmas is off by at most K roundings of the sum of the products' magnitudes."""
    bound = chains * (a.shape[2] + 1) * 2.0**-24 * (np.abs(a).astype(np.float64) @ np.abs(b))
    assert np.asarray(got).shape == want.shape
    assert (np.abs(np.asarray(got) - want) <= bound).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_matches_float64(rng, device, shape):
    a, b = draw(rng, *shape)
    assert_within_rounding(qrt.bmm(a, b, device=device), a.astype(np.float64) @ b, a, b)


@pytest.mark.parametrize("shape", SHAPES)
def test_matches_pytorch(rng, shape):
    torch = import_torch()
    a, b = draw(rng, *shape)
    left, right = torch.from_numpy(a), torch.from_numpy(b).mT.contiguous().mT
    assert_within_rounding(qrt.bmm(left, right), torch.bmm(left, right).numpy(), a, b, chains=2)


@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        ([2.0**24, 1, 1, -(2.0**24)], [1, 1, 1, 1], 0.0),  # In order: each 1 is lost.
        ([-1, 1 + 2.0**-12], [1 + 2.0**-11, 1 + 2.0**-12], 2.0**-24),  # The product is not rounded.
        ([-(2.0**-100)], [2.0**-100], -0.0),
    ],
)
def test_is_one_chain_of_fma(device, a, b, want):
    got = qrt.bmm(np.float32(a)[None, None], np.float32(b)[None, :, None], device=device)
    assert_same(got, np.float32([[[want]]]))


@pytest.mark.parametrize("shape", [(9, 27, 128), (2, 16, 5), (2, 49, 300), (1, 230, 270)])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_times_its_own_transpose(rng, device, shape, axes):
    x = rng.standard_normal(shape, np.float32).transpose(axes)
    view = x.transpose(0, 2, 1)
    assert_same(qrt.bmm(x, view, device=device), qrt.bmm(x, view.copy(), device="reference"))


def test_one_matrix_for_the_whole_batch(rng, device):
    a, b = draw(rng, 4, 20, 20, 20)
    for shared in (b[0], a[0].T):
        repeated = np.broadcast_to(shared, b.shape)
        want = qrt.bmm(a, repeated.copy(), device="reference")
        assert_same(qrt.bmm(a, repeated, device=device), want)


def test_output_may_be_an_input(rng, device):
    a, b = draw(rng, 2, 20, 20, 20)
    want = qrt.bmm(a, b, device="reference")
    assert qrt.bmm(a, b, out=a, device=device) is a
    assert_same(a, want)


@pytest.mark.parametrize("columns", [2, 3, 4])
def test_few_columns_keep_the_order_of_their_sums(rng, columns):
    for rows, depth in (2, 3), (8, 4), (9, 30), (16, 7), (41, 300):
        a = rng.standard_normal((3, rows, depth + 1), np.float32)[:, ::-1, 1:]
        b = rng.standard_normal((3, depth, columns), np.float32)
        for right in b, np.asfortranarray(b):
            assert_same(qrt.bmm(a, right, device="cpu"), qrt.bmm(a, b, device="reference"))


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 4, 3), (4, 3)])
def test_names_shapes_that_do_not_fit(shape):
    with pytest.raises(ValueError, match=r"a has shape \[2, 3, 4\] and b has shape \[\d"):
        qrt.bmm(np.ones((2, 3, 4), np.float32), np.ones(shape, np.float32))


def test_refuses_integers():
    with pytest.raises(TypeError, match="int8"):
        qrt.bmm(np.ones((1, 1, 1), np.float32), np.ones((1, 1, 1), np.int8))
