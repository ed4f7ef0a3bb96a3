"""The CPU picks its loops by the layout of the input, and none of them changes a bit."""

import numpy as np
import pytest

import qrt

LENGTHS = [1, 2, 3, 5, 8, 17, 21, 70, 131]


def scrambled(rng, dtype):
    """An array whose axes lie in any order, and may be cropped, strided, reversed or broadcast."""
    while np.prod(shape := rng.choice(LENGTHS, rng.integers(1, 5))) > 60_000:
        pass
    x = (100 * rng.standard_normal(shape)).astype(dtype)
    cuts = [slice(None)] * 12 + [slice(1, None), slice(None, None, 2), slice(None, None, -1)]
    x = x[tuple(cuts[rng.integers(len(cuts)) if length > 1 else 0] for length in shape)]
    if rng.random() < 0.1:
        x = np.broadcast_to(x, (9, *x.shape))
    return x.transpose(rng.permutation(x.ndim)) if rng.random() < 0.6 else x


def assert_same_bits(op, x, *arguments):
    ours, oracle = (op(qrt.Tensor(x), *arguments, device=d) for d in ("cpu", "reference"))
    assert np.asarray(ours).tobytes() == np.asarray(oracle).tobytes(), (
        x.shape,
        x.strides,
        arguments,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_reductions_over_any_axes(dtype):
    rng = np.random.default_rng(0)
    for _ in range(400):
        x = scrambled(rng, dtype)
        axes = tuple(sorted(set(rng.integers(x.ndim, size=3).tolist())))
        assert_same_bits(qrt.sum, x, axes)
        assert_same_bits(qrt.amin if rng.random() < 0.5 else qrt.amax, x, axes)


@pytest.mark.parametrize("piece", [16, 21, 1024, 1500])
def test_a_sum_in_pieces_keeps_its_lanes(piece):
    x = np.random.default_rng(piece).standard_normal((67, 11, piece), np.float32)
    assert_same_bits(qrt.mean, x, (0, 2))
    assert_same_bits(qrt.norm, x, 2, (0, 2))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_selecting_and_padding(dtype):
    rng = np.random.default_rng(1)
    for _ in range(300):
        x = scrambled(rng, "int64").astype(dtype) if dtype == "uint8" else scrambled(rng, dtype)
        axis = int(rng.integers(x.ndim))
        indices = rng.integers(x.shape[axis], size=rng.choice(LENGTHS[:6]))
        selected = qrt.index_select(qrt.Tensor(x), axis, indices, device="cpu")
        assert np.array_equal(selected, x.take(indices, axis))
        assert np.array_equal(qrt.cast(qrt.Tensor(x), "float64", device="cpu"), x)
        margins = rng.integers(3, size=(x.ndim, 2))
        padded = qrt.pad(qrt.Tensor(x), margins[::-1].ravel().tolist(), device="cpu")
        assert np.array_equal(padded, np.pad(x, margins))
