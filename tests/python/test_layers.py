"""Linear and Conv2d against their definitions in int64 and float64."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same

import qrt

# Inputs, outputs, kernel, stride, padding, dilation, groups.
WINDOWS = [
    (3, 20, (7, 7), (2, 2), (3, 3), (1, 1), 1),
    (32, 40, (3, 3), (1, 1), (1, 1), (1, 1), 1),
    (131, 17, (3, 3), (1, 1), (0, 2), (1, 1), 1),
    (400, 130, (2, 2), (1, 1), (0, 0), (1, 1), 1),
    (48, 33, (1, 1), (2, 2), (0, 0), (1, 1), 1),
    (6, 9, (2, 3), (3, 1), (4, 0), (2, 3), 3),
    (40, 40, (3, 3), (1, 1), (1, 1), (1, 1), 10),
    (37, 37, (3, 3), (2, 2), (1, 1), (1, 1), 37),
    (5, 10, (5, 5), (1, 1), (2, 2), (1, 1), 5),
]


def codes(rng, shape, dtype="int8"):
    return rng.integers(0, 256, shape).astype(dtype)


def convolve(x, w, stride, padding, dilation, groups):
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    span = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("ncyxij,ocij->noyx", *part) for part in parts], 1)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("shape", [(300,), (2, 300), (2, 5, 77), (0, 9), (200, 515), (93, 1100)])
def test_linear_sums_are_exact(rng, device, dtype, shape):
    x, w = codes(rng, shape, dtype), codes(rng, (131, shape[-1]))
    got = qrt.Linear(w, 1)(qrt.QTensor(x, 1, 7), device=device)
    assert_same(got, ((x.astype(np.int64) - 7) @ w.T).astype(np.float32))


@pytest.mark.parametrize("window", WINDOWS)
def test_convolution_sums_are_exact(rng, device, window):
    inputs, outputs, kernel, *rest = window
    x, w = (
        codes(rng, (2, inputs, 9, 11), "uint8"),
        codes(rng, (outputs, inputs // rest[3], *kernel)),
    )
    want = convolve(x.astype(np.int64) - 200, w, *rest).astype(np.float32)
    last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    layer = qrt.Conv2d(w, 1, None, *rest)
    for each in x, last:
        got = np.asarray(layer(qrt.QTensor(each, 1, 200), device=device))
        assert_same(got, want)
        assert got.strides[1] == got.itemsize


@pytest.mark.parametrize("window", WINDOWS)
def test_float_convolution(rng, device, window):
    inputs, outputs, kernel, *rest = window
    x = rng.standard_normal((2, inputs, 9, 11), np.float32)
    w = rng.standard_normal((outputs, inputs // rest[3], *kernel), np.float32)
    bias = rng.standard_normal(outputs, np.float32)
    want = convolve(x.astype(np.float64), w, *rest) + bias[:, None, None]
    residual = rng.standard_normal(want.shape, np.float32)
    got = qrt.Conv2d(w, None, bias, *rest)(x, relu=True, residual=residual, device=device)
    want = np.maximum(want + residual, 0)
    np.testing.assert_allclose(got, want, atol=2e-6 * want.max())


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_requantization_rounds_once(rng, device, dtype, relu):
    w, scales, bias = codes(rng, (70, 90)), rng.uniform(1e-3, 2e-3, 70), rng.standard_normal(70)
    q = qrt.QTensor(codes(rng, (33, 90), "uint8"), 0.02, 120)
    residual = qrt.QTensor(codes(rng, (33, 70), dtype), 0.01, 30)
    layer = qrt.Linear(w, scales, bias)
    got = layer(q, 0.04, 50, relu, residual=residual, out_dtype=dtype, device=device)
    assert (got.scale, got.zero_point) == (np.float32(0.04), 50)
    want = (
        np.asarray(q.dequantize(), float) @ w.T * scales + bias + np.asarray(residual.dequantize())
    )
    limits = np.iinfo(dtype)
    want = np.clip(want / 0.04 + 50, 50 if relu else limits.min, limits.max)
    assert np.abs(np.asarray(got) - want).max() < 0.5001


def test_dynamic_error_follows_each_rows_range(rng, device):
    w = codes(rng, (40, 100))
    x = (rng.standard_normal((9, 100)) * np.logspace(-20, 20, 9)[:, None]).astype(np.float32)
    error = np.abs(np.asarray(qrt.Linear(w, 1)(x, device=device)) - x.astype(float) @ w.T)
    steps = np.ptp(x, axis=1, keepdims=True) / 255
    assert (error < 2 * steps * np.linalg.norm(w, axis=1)).all()


@pytest.mark.parametrize("scales", [None, 0.01])
def test_results_do_not_depend_on_the_batch(rng, scales):
    layer = qrt.Linear(codes(rng, (200, 700)) if scales else rng.random((200, 700)), scales)
    x = rng.standard_normal((211, 700), np.float32)
    parts = [np.asarray(layer(part, device="cpu")) for part in np.split(x, [1, 3, 6, 23])]
    assert_same(np.concatenate(parts), layer(x, device="cpu"))


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "side", "kernel", "groups"),
    [
        (1, 300, 500, 8, 1, 1),
        (3, 250, 145, 15, 1, 1),
        (2, 160, 100, 7, 3, 1),
        (2, 64, 64, 30, 3, 1),
        (1, 96, 96, 20, 3, 24),
        (1, 500, 500, 14, 3, 500),
    ],
)
def test_any_thread_count_is_exact(rng, batch, inputs, outputs, side, kernel, groups):
    x = codes(rng, (batch, inputs, side, side), "uint8")
    w = codes(rng, (outputs, inputs // groups, kernel, kernel))
    window = (1, 1), (kernel // 2, kernel // 2), (1, 1), groups
    layer, before = qrt.Conv2d(w, 1, None, *window), qrt.get_num_threads()
    want = convolve(x - 3.0, w, *window).astype(np.float32)
    try:
        for threads in 1, 2, 3, 16:
            qrt.set_num_threads(threads)
            np.testing.assert_array_equal(layer(qrt.QTensor(x, 1, 3), device="cpu"), want)
    finally:
        qrt.set_num_threads(before)


def test_out_may_be_columns_of_a_wider_array_or_the_residual(rng, device):
    layer, q = qrt.Linear(codes(rng, (37, 20)), 1), qrt.QTensor(codes(rng, (9, 20)), 1, 0)
    wide, want = np.ones((9, 50), np.float32), np.asarray(layer(q))
    layer(q, residual=wide[:, 5:42], out=wide[:, 5:42], device=device)
    assert_same(wide, np.pad(want, [(0, 0), (5, 8)]) + 1)
    layer(q, out=wide[:, 5:42], device=device)
    assert_same(wide, np.pad(want, [(0, 0), (5, 8)], constant_values=1))


def test_threads_share_the_codes_of_a_few_long_rows(rng):
    layer = qrt.Linear(codes(rng, (130, 8200)), 0.01)
    x = rng.standard_normal((12, 8200), np.float32) + np.arange(12, dtype=np.float32)[:, None] / 4
    residual = rng.standard_normal((12, 130), np.float32)
    threads = qrt.get_num_threads()
    qrt.set_num_threads(7)
    try:
        got = layer(x, residual=residual, device="cpu")
    finally:
        qrt.set_num_threads(threads)
    assert_same(got, layer(x, residual=residual, device="reference"))


def test_threads_share_a_layer_with_different_scales(rng):
    layer = qrt.Conv2d(codes(rng, (32, 32, 3, 3)), 0.001, padding=1)
    q = qrt.QTensor(codes(rng, (1, 32, 12, 12)), 0.1, 0)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: layer(q, 1 + i % 3, 0, device="cpu"), range(60)))
    wanted = [layer(q, 1 + i, 0, device="reference") for i in range(3)]
    for i, got in enumerate(results):
        assert_same(got, wanted[i % 3])


def test_pickling(rng):
    x = rng.standard_normal((1, 4, 6, 5), np.float32)
    conv = qrt.Conv2d(codes(rng, (6, 2, 2, 3)), rng.random(6), rng.random(6), (1, 2), 1, (2, 1), 2)
    for layer, given in (conv, qrt.quantize(x, 0.1, 99)), (qrt.Linear(x[0, 0]), x):
        assert_same(pickle.loads(pickle.dumps(layer))(given), layer(given))


W, Q = np.ones((4, 3), np.int8), qrt.QTensor(np.ones((2, 3), np.uint8), 1, 0)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: qrt.Linear(W), ValueError, "no scales"),
        (lambda: qrt.Linear(W, [1, 2]), ValueError, "2 channels"),
        (lambda: qrt.Linear(W, 0), ValueError, "must be positive"),
        (lambda: qrt.Linear(W, [1, 1, -1, 1]), ValueError, "channel 2"),
        (lambda: qrt.Linear(W, 1, [1]), ValueError, "the bias has 1 values"),
        (lambda: qrt.Linear(W.astype(np.uint8), 1), TypeError, "must be int8"),
        (lambda: qrt.Linear(np.ones((1, 65794), np.int8), 1), ValueError, "at most 65793"),
        (lambda: qrt.Conv2d(W, 1), ValueError, "rank 4"),
        (lambda: qrt.Conv2d(W[..., None, None], 1, stride=0), ValueError, "stride is 0"),
        (lambda: qrt.Conv2d(W[..., None, None], 1, groups=0), ValueError, "groups is 0"),
        (lambda: qrt.Linear(W.T, 1)(Q), ValueError, r"take \[\.\.\., 4\]"),
        (lambda: qrt.Linear(W, 1)(Q, 1), TypeError, "together"),
        (lambda: qrt.Linear(W, 1)(Q, 1, 256), ValueError, "zero point is 256"),
        (lambda: qrt.Linear(W, 1)(Q, out_dtype="int8"), TypeError, "without a scale"),
        (lambda: qrt.Linear(W, 1)(Q, 1, 0, residual=np.ones((2, 4))), TypeError, "residual"),
        (lambda: qrt.Linear(W, 1)(np.asarray(Q)), TypeError, "uint8"),
        (lambda: qrt.Linear(W * 1.0)(Q), TypeError, "takes float32"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("outputs", [1, 2, 7])
def test_a_narrow_pointwise_convolution_gives_the_same_bits_with_channels_first(rng, outputs):
    x = rng.standard_normal((2, 11, 35, 31), np.float32)
    layer = qrt.Conv2d(rng.standard_normal((outputs, 11, 1, 1), np.float32))
    residual = rng.standard_normal((2, outputs, 35, 31), np.float32)
    want = layer(x, residual=residual, device="reference")
    assert_same(np.asarray(layer(x, residual=residual, device="cpu")), np.asarray(want))
