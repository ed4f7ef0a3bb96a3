"""Reductions, normalisations, padding and upsampling against PyTorch."""

import numpy as np
import pytest
from support import assert_close, assert_same, import_torch, laid_out

import qrt

torch = import_torch()
F = torch.nn.functional
T = torch.from_numpy

layouts = pytest.mark.parametrize("last", [False, True])


@layouts
def test_reductions(rng, device, last):
    x = laid_out(rng.standard_normal((3, 19, 5, 11), np.float32), last)
    truth, whole = T(x).double(), (1000 * x).astype(np.int64)
    for axis, keepdim in (None, False), (1, False), (-1, True), ((2, 3), True), ((2, 0), False):
        dims = (0, 1, 2, 3) if axis is None else axis
        for op in "sum", "mean", "amax", "amin":
            got = getattr(qrt, op)(x, axis, keepdim, device=device)
            assert_close(got, getattr(torch, op)(truth, dims, keepdim).numpy())
        for p in 1, 2:
            got = qrt.norm(x, p, axis, keepdim, device=device)
            assert_close(got, torch.linalg.vector_norm(truth, p, dims, keepdim).numpy())
        assert_same(qrt.sum(whole, axis, keepdim, device=device), T(whole).sum(dims, keepdim))


def test_a_sum_ignores_batch_and_layout(rng, device):
    x = rng.standard_normal((11, 2500), np.float32)
    want = np.stack([np.asarray(qrt.sum(row, device="reference")) for row in x])
    assert_same(qrt.sum(x, 1, device=device), want)
    assert_same(qrt.sum(x.T.copy(), 0, device=device), want)
    assert_same(qrt.sum(x.reshape(11, 50, 50).swapaxes(0, 1).copy(), (0, 2), device=device), want)


def test_a_long_sum_stays_accurate(rng, device):
    x = rng.random(1_000_000, np.float32)
    assert np.asarray(qrt.sum(x, device=device)) == pytest.approx(x.sum(dtype=np.float64), rel=2e-6)


def test_edges_of_reductions(device):
    empty, x = np.zeros((2, 0), np.float32), np.float32([[1, np.nan, 2], [-0.0, -1, -np.inf]])
    assert_same(qrt.sum(empty, 1, device=device), np.zeros(2, np.float32))
    assert np.isnan(qrt.mean(empty, 1, device=device)).all()
    np.testing.assert_array_equal(qrt.amax(x, 1, device=device), [np.nan, 0])
    np.testing.assert_array_equal(qrt.amin(x, 1, device=device), [np.nan, -np.inf])
    assert_same(qrt.sum(np.int32([2**31 - 1, 1]), device=device), np.int32(-(2**31)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_and_cumsum(rng, device, axis):
    x = 5 * rng.standard_normal((3, 50, 13), np.float32)
    assert_close(qrt.cumsum(x, axis, device=device), T(x).cumsum(axis).numpy())
    for dtype in np.int32, np.int64:
        assert_same(
            qrt.cumsum(x.astype(dtype), axis, device=device), x.astype(dtype).cumsum(axis, dtype)
        )
    x[rng.random(x.shape) < 0.4] = -np.inf
    got = np.asarray(qrt.softmax(x, axis, device=device))
    np.testing.assert_allclose(got, T(x).double().softmax(axis), rtol=3e-6)


@pytest.mark.parametrize("axes", [1, 2])
def test_layer_norm(rng, device, axes):
    x = 10 + rng.standard_normal((9, 4, 37), np.float32)
    shape = x.shape[-axes:]
    weight, bias = rng.standard_normal((2, *shape), np.float32)
    for given in (None, None), (weight, None), (None, bias), (weight, bias):
        theirs = [None if each is None else T(each).double() for each in given]
        want = F.layer_norm(T(x).double(), shape, *theirs, eps=1e-3)
        assert_close(qrt.layer_norm(x, *given, 1e-3, axes=axes, device=device), want.numpy())


@layouts
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
def test_pad(rng, device, last, dtype):
    x = laid_out(rng.integers(-99, 99, (2, 5, 6, 19)).astype(dtype), last)
    for amounts in (), (1, 40), (0, 1, 2, 0), (-3, 2, 1, -2), (0, 0, 0, 0, 1, 2, 1, 0):
        assert_same(qrt.pad(x, amounts, -7, device=device), F.pad(T(x), amounts, value=-7))


def test_pad_quantizes_its_value(device):
    q = qrt.QTensor(np.uint8([5]), 0.5, 100)
    for value, code in (0, 100), (1.3, 103), (-np.inf, 0):
        padded = qrt.pad(q, (1, 0), value, device=device)
        assert_same(padded, np.uint8([code, 5]))
        assert (padded.scale, padded.zero_point) == (0.5, 100)


@layouts
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_upsample(rng, device, last, dtype):
    x = laid_out(rng.integers(0, 256, (2, 5, 7, 19)).astype(dtype), last)
    for size, factor in (None, 2), (None, (1.7, 3)), (None, 0.6), ((10, 50), None), ((7, 5), None):
        got = np.asarray(qrt.upsample_nearest2d(x, size, factor, device=device))
        assert_same(got, F.interpolate(T(x), size, factor))
        assert (np.moveaxis(got, 1, -1) if last else got).flags.c_contiguous
