"""quantize, dequantize and batch_norm against their definitions."""

import numpy as np
import pytest
from support import assert_same

import qrt

DTYPES = ["uint8", "int8", "int32"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_quantize_and_dequantize(rng, device, dtype, axis):
    x = rng.standard_normal((3, 4, 5), np.float32) * 4
    scale, zero_point = np.float32(0.03), 5
    shape = [1, 1, 1]
    if axis is not None:
        shape[axis] = x.shape[axis]
        scale = rng.uniform(0.01, 0.1, x.shape[axis]).astype(np.float32)
        zero_point = rng.integers(0, 100, x.shape[axis], dtype)
    q = qrt.quantize(x, scale, zero_point, dtype, axis=axis, device=device)
    assert q.axis == (axis and axis % 3)
    np.testing.assert_array_equal(q.scale, scale)
    np.testing.assert_array_equal(q.zero_point, zero_point)

    scale, zero_point = np.reshape(scale, shape), np.reshape(zero_point, shape).astype(np.int64)
    limits = np.iinfo(dtype)
    codes = np.clip(np.rint(x * (1 / scale)) + zero_point, limits.min, limits.max)
    assert_same(q.codes, codes.astype(dtype))
    values = (codes - zero_point).astype(np.float32) * scale
    assert_same(q.dequantize(device=device), values)
    assert_same(qrt.dequantize(q, out=np.empty_like(x), device=device), values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_quantize_saturates_and_maps_nan_to_the_zero_point(device, dtype):
    limits = np.iinfo(dtype)
    x = np.float32([np.nan, 3e9, np.inf, -3e9, -np.inf, 0.5, 1.5] * 9)
    want = [7, limits.max, limits.max, limits.min, limits.min, 7, 9] * 9
    assert qrt.quantize(x, 1.0, 7, dtype, device=device).tolist() == want


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_batch_norm_keeps_the_layout_and_works_in_place(rng, device, dtype, channels_last, relu):
    codes = rng.integers(0, 100, (2, 5, 3, 4), dtype)
    if channels_last:
        codes = np.moveaxis(np.moveaxis(codes, 1, -1).copy(), -1, 1)
    q = qrt.QTensor(codes, 0.5, 50)
    # Whole numbers throughout, so the exact result is known.
    mean, bias = rng.integers(-5, 5, (2, 5)).astype(np.float32)
    arguments = ([2] * 5, bias, mean, [3] * 5, 1.0, 0.5, 40, relu)
    exact = codes.astype(int) - 50 + 2 * (bias - mean).reshape(5, 1, 1) + 40
    want = exact.clip(40 if relu else np.iinfo(dtype).min).astype(dtype)

    result = qrt.batch_norm(q, *arguments, device=device)
    assert (result.scale, result.zero_point) == (0.5, 40)
    assert np.asarray(result).strides == codes.strides
    assert_same(result, want)
    assert qrt.batch_norm(q, *arguments, out=q, device=device) is q
    assert q.zero_point == 40
    assert_same(codes, want)


def test_batch_norm_of_an_empty_batch(device):
    q = qrt.QTensor(np.zeros((0, 2, 3), np.uint8), 1, 0)
    result = qrt.batch_norm(q, None, None, [0, 0], [1, 1], 0, 1, 0, device=device)
    assert_same(result, q.codes)
