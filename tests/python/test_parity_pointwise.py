"""The elementwise, pooling and rearranging ops against PyTorch."""

import operator

import numpy as np
import pytest
from support import assert_close, assert_same, import_torch, laid_out

import qrt

torch = import_torch()
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

layouts = pytest.mark.parametrize("last", [False, True])
code_dtypes = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def floats(rng, shape, last=False):
    return laid_out(4 * rng.standard_normal(shape, np.float32), last)


def codes(rng, shape, dtype, scale, zero_point, last=False):
    x = laid_out(rng.integers(0, 256, shape, np.uint8).view(dtype), last)
    theirs = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), scale, zero_point)
    return qrt.QTensor(x, scale, zero_point), theirs


def assert_codes_agree(ours, theirs, share=0.01):
    assert (ours.scale, ours.zero_point) == (np.float32(theirs.q_scale()), theirs.q_zero_point())
    assert ours.shape == theirs.shape
    steps = np.abs(np.asarray(ours).astype(int) - theirs.int_repr().numpy())
    assert steps.max() <= 1
    assert steps.mean() <= share


@pytest.mark.parametrize("op", ["add", "sub", "mul"])
@pytest.mark.parametrize("other", [(2, 37, 5, 9), (37, 1, 1), (9,), (3, 1, 1, 5, 1), ()])
def test_float_arithmetic(rng, device, op, other):
    a, b = floats(rng, (2, 37, 5, 9), last=True), np.asarray(floats(rng, other))
    want = getattr(torch, op)(torch.from_numpy(a), torch.from_numpy(b))
    assert_same(getattr(qrt, op)(a, b, device=device), want)
    assert_same(getattr(qrt, op)(a, b, relu=True, device=device), want.relu())
    assert_same(getattr(qrt, op)(a, 0.3, device=device), getattr(operator, op)(a, 0.3))
    assert_same(getattr(qrt, op)(0.3, a, device=device), getattr(operator, op)(0.3, a))


@code_dtypes
@pytest.mark.parametrize("op", ["add", "add_relu", "mul"])
def test_quantized_arithmetic(rng, device, dtype, op):
    (a, ta), (b, tb) = (codes(rng, (3, 40, 9), dtype, s, 90) for s in (0.0213, 0.0371))
    ours = getattr(qrt, op[:3])(a, b, 0.0577, 64, relu="relu" in op, device=device)
    assert_codes_agree(ours, getattr(torch.ops.quantized, op)(ta, tb, 0.0577, 64))


@pytest.mark.parametrize("op", ["relu", "relu6", "sigmoid"])
def test_activations(rng, device, op):
    x = floats(rng, (7, 131))
    assert_close(getattr(qrt, op)(x, device=device), getattr(F, op)(torch.from_numpy(x)).numpy())
    for dtype in np.uint8, np.int8:
        q, theirs = codes(rng, (7, 131), dtype, 0.0713, 20)
        want = torch.ops.quantized.relu6(theirs) if op == "relu6" else getattr(torch, op)(theirs)
        assert_codes_agree(getattr(qrt, op)(q, device=device), want)


POOLS = [
    ("max_pool2d", (3, 2, 1)),
    ("max_pool2d", ((2, 3), (1, 2), (1, 0), (2, 3), True)),
    ("avg_pool2d", (2,)),
    ("avg_pool2d", (3, 2, 1, True)),
    ("avg_pool2d", ((5, 4), 3, (2, 1), True, False)),
    ("avg_pool2d", (3, 1, 0, False, True, 7)),
    ("adaptive_avg_pool2d", (1,)),
    ("adaptive_avg_pool2d", ((5, None),)),
    ("adaptive_max_pool2d", ((3, 20),)),
]


@layouts
@pytest.mark.parametrize(("op", "arguments"), POOLS)
def test_pooling(rng, device, last, op, arguments):
    x = floats(rng, (2, 35, 14, 17), last)
    got = np.asarray(getattr(qrt, op)(x, *arguments, device=device))
    assert_close(got, getattr(F, op)(torch.from_numpy(x), *arguments).numpy())
    assert (np.moveaxis(got, 1, -1) if last else got).flags.c_contiguous

    q, theirs = codes(rng, x.shape, np.uint8, 0.25, 101, last)
    want = getattr(F, op)(theirs.dequantize(), *arguments)
    want = torch.quantize_per_tensor(want, 0.25, 101, torch.quint8)
    assert_codes_agree(getattr(qrt, op)(q, *arguments, device=device), want)


@layouts
def test_quantized_pooling_ops(rng, device, last):
    q, theirs = codes(rng, (2, 35, 14, 17), np.uint8, 0.1, 100, last)
    assert_codes_agree(qrt.max_pool2d(q, 3, 2, 1, device=device), F.max_pool2d(theirs, 3, 2, 1), 0)
    assert_codes_agree(qrt.avg_pool2d(q, 3, device=device), F.avg_pool2d(theirs, 3))


@layouts
@code_dtypes
def test_quantized_cat(rng, device, last, dtype):
    pairs = [codes(rng, (2, c, 5, 6), dtype, 0.0113 * c, c, last) for c in (3, 33, 1, 8)]
    ours, theirs = map(list, zip(*pairs, strict=True))
    want = torch.ops.quantized.cat(theirs, 1, 0.171, 9)
    assert_codes_agree(qrt.cat(ours, 1, 0.171, 9, device=device), want)


@layouts
def test_float_batch_norm(rng, device, last):
    x, statistics = floats(rng, (3, 19, 7, 7), last), rng.uniform(0.5, 2, (4, 19)).astype("f4")
    weight, bias, mean, var = map(torch.from_numpy, statistics)
    want = F.batch_norm(torch.from_numpy(x), mean, var, weight, bias)
    assert_close(qrt.batch_norm(x, *statistics, 1e-5, device=device), want.numpy())
    assert_close(
        qrt.batch_norm(x, *statistics, 1e-5, relu=True, device=device), want.relu().numpy()
    )
