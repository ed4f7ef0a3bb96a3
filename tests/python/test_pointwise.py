"""The binding of the elementwise and rearranging ops, against NumPy."""

from functools import partial

import numpy as np
import pytest
from support import assert_same, laid_out

import qrt

moved_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int32, np.int64, bool])


def test_add_near_a_tie(device):
    a = qrt.QTensor(np.full(70, -114, np.int8), 0.02534690499305725, -106)
    b = qrt.QTensor(np.full(70, -122, np.int8), 0.035809919238090515, -120)
    assert_same(qrt.add(a, b, 0.0365859717130661, -105, device=device), np.full(70, -113, np.int8))


@pytest.mark.parametrize("shape", [(20, 5, 3), (30_001, 2, 9), (3, 300, 4, 2)])
def test_broadcasts_within_many_small_planes(rng, shape):
    a = rng.random(shape, np.float32)
    b = rng.random((*shape[:-2], 1, shape[-1]), np.float32)[..., ::-1]
    assert_same(qrt.sub(a, b, device="cpu"), a - b)
    assert_same(qrt.where(b < 0.5, b, a, device="cpu"), np.where(b < 0.5, b, a))


@pytest.mark.parametrize("op", ["sum", "mean", "amax", "amin", "norm"])
def test_threads_share_a_long_line_without_changing_its_total(rng, op):
    x = rng.standard_normal((3, 100_352), np.float32)
    columns = x.reshape(-1, 3)
    threads = qrt.get_num_threads()
    qrt.set_num_threads(4)
    try:
        for view, axis in (x, 1), (x[:, 5:], 1), (x[0, ::-1], 0), (columns, 0), (columns[:6:-1], 0):
            reduce = partial(getattr(qrt, op), view, axis=axis)
            assert_same(reduce(device="cpu"), reduce(device="reference").numpy())
    finally:
        qrt.set_num_threads(threads)


def test_a_long_selection_is_checked_to_its_end(rng):
    x, indices = rng.random(50, np.float32), rng.integers(50, size=70_001)
    assert_same(qrt.index_select(x, 0, indices, device="cpu"), x[indices])
    indices[-1] = 50
    with pytest.raises(IndexError, match="70000"):
        qrt.index_select(x, 0, indices, device="cpu")


@pytest.mark.parametrize("axis", range(3))
def test_a_few_slices_of_a_strided_input(rng, device, axis):
    x = rng.random((40, 31, 50), np.float32)
    for view in x.T, x[::-1, ::2, 3:]:
        want = view.take([7, 0, 7], axis)
        assert_same(qrt.index_select(view, axis, [7, 0, 7], device=device), want)
        resident = qrt.Tensor(view).to(device)
        assert_same(qrt.index_select(resident, axis, [7, 0, 7], device=device), want)
        with pytest.raises(IndexError, match=r"indices\[1\] is -1"):
            qrt.index_select(view, axis, [7, -1], device=device)


@moved_dtypes
@pytest.mark.parametrize("length", [31, 64, 2500])
def test_copies_of_reversed_and_repeated_elements(rng, dtype, length):
    x = rng.integers(0, 200, (9, length)).astype(dtype)
    for view in x[:, ::-1], np.broadcast_to(x[:, :1], x.shape):
        assert_same(qrt.reshape(view, -1, device="cpu"), view.reshape(-1))


def test_in_place_and_overlapping_outputs(device):
    x = np.arange(100, dtype=np.float32)
    assert qrt.add(x, x, out=x, device=device) is x
    qrt.sub(x, x[3:4], out=x, device=device)
    qrt.mul(x[:-1], np.float32(0.5), out=x[1:], device=device)
    assert_same(x, np.float32([-6, *range(-3, 96)]))
    square = x.reshape(10, 10)
    want = square.T.copy()
    assert_same(qrt.transpose(square, 0, 1, out=square, device=device), want)


@moved_dtypes
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_cat_stack_and_index_select(rng, device, dtype, axis):
    parts = [rng.integers(0, 200, (5, 37, 3)).astype(dtype)[::-1] for _ in range(3)]
    assert_same(qrt.cat(parts, axis, device=device), np.concatenate(parts, axis))
    assert_same(qrt.stack(parts, axis, device=device), np.stack(parts, axis))
    got = qrt.index_select(parts[0], axis, [2, 0, 2, 1], device=device)
    assert_same(got, parts[0].take([2, 0, 2, 1], axis))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("axis", range(4))
def test_cat_and_stack_of_gapless_inputs(rng, last, axis):
    def draw(length):
        shape = [length if i == axis else side for i, side in enumerate((6, 32, 21, 30))]
        return laid_out(rng.standard_normal(shape, np.float32), last)

    parts = [draw(length) for length in (8, 0, 1, 33)]
    assert_same(qrt.cat(parts, axis, device="cpu"), np.concatenate(parts, axis))
    parts = [draw(5), draw(5), draw(5)]
    assert_same(qrt.stack(parts, axis + 1, device="cpu"), np.stack(parts, axis + 1))


@pytest.mark.parametrize("channels", [16, 72, 240])
def test_scaling_the_channels_of_codes(rng, channels):
    a, b = (
        qrt.QTensor(laid_out(rng.integers(0, 256, shape, np.uint8), True), 0.03, 120)
        for shape in ((2, channels, 37, 37), (2, channels, 1, 1))
    )
    want = qrt.mul(a, b, 0.05, 9, device="reference")
    assert_same(qrt.mul(a, b, 0.05, 9, device="cpu"), want)
    assert_same(qrt.mul(b, a, 0.05, 9, out=a, device="cpu"), want)


def test_cat_takes_the_longest_list(rng, device):
    x = rng.standard_normal((2, 1024), np.float32)
    assert_same(qrt.cat(np.split(x, 1024, 1), 1, device=device), x)


@moved_dtypes
def test_views(rng, device, dtype):
    x = rng.integers(0, 200, (6, 40, 35)).astype(dtype)
    assert_same(qrt.copy(qrt.transpose(x, 1, -1), device=device), x.swapaxes(1, 2))
    assert_same(qrt.slice(x, -1, -30, 99, 4), x[..., -30:99:4])
    assert_same(qrt.slice(x, 1, 9, 2), x[:, 9:2])
    for source in x, x.swapaxes(0, 1), x[:, ::2], x[..., :20], x[::-1, :, :1]:
        for shape in (-1,), (2, 3, -1), (-1, source.shape[2]), (1, 6, 4, 1, -1):
            got, want = np.asarray(qrt.reshape(source, shape, device=device)), source.reshape(shape)
            assert_same(got, want)
            assert np.shares_memory(got, x) == np.shares_memory(want, x)


def test_qparams_follow_the_input(device):
    q = qrt.QTensor(np.arange(24, dtype=np.uint8).reshape(1, 2, 3, 4), 0.5, 7)
    for result in (
        qrt.relu(q, device=device),
        qrt.max_pool2d(q, 2, device=device),
        qrt.stack([q, q], device=device),
        qrt.index_select(q, 1, [0], device=device),
        qrt.reshape(qrt.transpose(q, 1, 2), -1, device=device),
    ):
        assert (result.scale, result.zero_point) == (0.5, 7)


X = np.zeros((1, 2, 4, 4), np.float32)
IDS = np.arange(3)
Q = qrt.QTensor(X.astype(np.uint8), 0.1, 0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: qrt.add(Q, Q), ValueError, "needs a scale"),
        (lambda: qrt.add(Q, Q, 0.1), TypeError, "zero_point is missing"),
        (lambda: qrt.add(Q, X, 0.1, 0), TypeError, "float32"),
        (lambda: qrt.add(X, X, 0.1, 0), ValueError, "not quantized"),
        (lambda: qrt.sub(Q, 1, 0.1, 0), TypeError, "must be float32"),
        (lambda: qrt.relu(Q, 0, 0), ValueError, "scale is 0"),
        (lambda: qrt.cat([]), ValueError, "number of inputs is 0"),
        (lambda: qrt.cat([X] * 1025), ValueError, "at most 1024"),
        (lambda: qrt.cat(X), TypeError, "list"),
        (lambda: qrt.max_pool2d(X, 2, 0), ValueError, "stride is 0"),
        (lambda: qrt.avg_pool2d(X, (1, 2, 3)), ValueError, "one integer or two"),
        (lambda: qrt.index_select(X, 1, [0, 2]), IndexError, r"indices\[1\] is 2"),
        (lambda: qrt.reshape(X, (5, -1)), ValueError, "32 elements"),
        (lambda: qrt.transpose(X, 0, 4), ValueError, "axis1 is 4"),
        (lambda: qrt.slice(X, 0, step=-1), ValueError, "step is -1"),
        (lambda: qrt.clamp(X), ValueError, "needs a min or max"),
        (lambda: qrt.clamp(X, np.nan), ValueError, "neither may be NaN"),
        (lambda: qrt.hardswish(Q), ValueError, "needs a scale"),
        (lambda: qrt.div(IDS, IDS), TypeError, "int64; it must be float32"),
        (lambda: qrt.add(IDS, 0.5), TypeError, "b must be an integer"),
        (lambda: qrt.lt(np.int32([1]), 2**31), ValueError, "does not fit in int32"),
        (lambda: qrt.eq([True], 2), TypeError, "does not go with an array of bool"),
        (lambda: qrt.where(X, X, X), TypeError, "condition's dtype is float32"),
        (lambda: qrt.where([True] * 3, X, 0), ValueError, "do not broadcast"),
        (lambda: qrt.cast(Q, "float32"), TypeError, "dequantize it"),
        (lambda: qrt.sum(X, (1, -3)), ValueError, "axis 1 is named twice"),
        (lambda: qrt.sum(X, ()), ValueError, "axis is empty"),
        (lambda: qrt.sum(X, 2**32), ValueError, "does not fit"),
        (lambda: qrt.mean(IDS), TypeError, "must be float32"),
        (lambda: qrt.amax(X[:, :0], 1), ValueError, "axis 1 has length 0"),
        (lambda: qrt.norm(X, 3), ValueError, "p is 3"),
        (lambda: qrt.softmax(X, 4), ValueError, "axis is 4"),
        (lambda: qrt.layer_norm(X, [1, 2]), ValueError, r"weight has shape \[2\]"),
        (lambda: qrt.layer_norm(X, eps=-1), ValueError, "eps is -1"),
        (lambda: qrt.pad(X, (1, 2, 3)), ValueError, "3 amounts"),
        (lambda: qrt.pad(X, (-3, -2)), ValueError, "crops more"),
        (lambda: qrt.pad(X, (2**56, 0)), ValueError, "at most 2"),
        (lambda: qrt.pad(IDS, (1, 0), 0.5), ValueError, "int64 cannot hold"),
        (lambda: qrt.upsample_nearest2d(X), ValueError, "either"),
        (lambda: qrt.upsample_nearest2d(X, None, 0.1), ValueError, "output's height is 0"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
