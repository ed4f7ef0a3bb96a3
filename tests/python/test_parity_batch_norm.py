"""quantize and batch_norm against PyTorch's quantized ops and torch.nn.functional."""

import numpy as np
import pytest
from support import assert_same, import_torch

import qrt

torch = import_torch()
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

TORCH_DTYPES = {"uint8": torch.quint8, "int8": torch.qint8, "int32": torch.qint32}


def assert_rarely_a_step_apart(pairs):
    steps = np.concatenate([(np.asarray(a, int) - np.asarray(b, int)).ravel() for a, b in pairs])
    assert np.abs(steps).max() <= 1
    assert np.count_nonzero(steps) <= 0.002 * steps.size


def random_zero_points(rng, dtype, size=None):
    return rng.integers(0, 256, size) - (0 if dtype == "uint8" else 128)


def random_case(rng, dtype, rank):
    """A QTensor, the same as a tensor of PyTorch, and the other arguments of batch_norm."""
    shape = [rng.integers(1, 4), rng.integers(1, 70), *rng.integers(1, 7, rank - 2)]
    codes = torch.from_numpy(random_zero_points(rng, dtype, shape).astype(dtype))
    if rng.integers(2):
        codes = codes.movedim(1, -1).contiguous().movedim(-1, 1)
    q = qrt.QTensor(codes, rng.uniform(0.01, 0.5), random_zero_points(rng, dtype))
    mean, bias, weight = torch.from_numpy(rng.standard_normal((3, shape[1]), np.float32))
    var = torch.from_numpy(rng.uniform(0.1, 4, shape[1])).float()
    output = (float(np.float32(rng.uniform(0.1, 2.6))), int(random_zero_points(rng, dtype)))
    theirs = torch._make_per_tensor_quantized_tensor(codes, q.scale, q.zero_point)
    return q, theirs, [weight, bias, mean, var, 1e-3, *output]


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("rank", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_batch_norm_matches_the_quantized_op(rng, device, dtype, rank, relu):
    op = getattr(torch.ops.quantized, f"batch_norm{max(rank - 2, 1)}d{'_relu' if relu else ''}")
    pairs = []
    for _ in range(20):
        q, theirs, arguments = random_case(rng, dtype, rank)
        got = qrt.batch_norm(q, *arguments, relu=relu, device=device)
        pairs.append((got, op(theirs, *arguments).int_repr()))
    assert_rarely_a_step_apart(pairs)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_batch_norm_matches_functional(rng, device, dtype, relu):
    limits, pairs = np.iinfo(dtype), []
    for case in range(24):
        q, _, (*statistics, eps, scale, zero_point) = random_case(rng, dtype, 2 + case % 4)
        if case % 3 < 2:
            statistics[case % 3] = None
        weight, bias, mean, var = (s if s is None else s.double() for s in statistics)
        x = (torch.from_dlpack(q).double() - q.zero_point) * q.scale
        y = torch.nn.functional.batch_norm(x, mean, var, weight, bias, eps=eps)
        want = (y / scale).round() + zero_point
        got = qrt.batch_norm(q, *statistics, eps, scale, zero_point, relu, device=device)
        pairs.append((got, want.clamp(zero_point if relu else limits.min, limits.max).numpy()))
    assert_rarely_a_step_apart(pairs)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_quantize_and_dequantize_match(rng, device, dtype, axis):
    x = torch.from_numpy(rng.standard_normal((7, 33, 41), np.float32) * 5)
    if axis is None:
        scale, zero_point = float(np.float32(0.07)), int(random_zero_points(rng, dtype))
        theirs = torch.quantize_per_tensor(x, scale, zero_point, TORCH_DTYPES[dtype])
    else:
        scale = torch.from_numpy(rng.uniform(0.02, 0.3, x.shape[axis])).float().double()
        zero_point = torch.from_numpy(random_zero_points(rng, dtype, x.shape[axis]))
        theirs = torch.quantize_per_channel(x, scale, zero_point, axis, TORCH_DTYPES[dtype])
    q = qrt.quantize(x, scale, zero_point, TORCH_DTYPES[dtype], axis=axis, device=device)
    assert_rarely_a_step_apart([(q, theirs.int_repr().numpy())])
    same_codes = qrt.QTensor(theirs.int_repr(), scale, zero_point, axis=axis)
    assert_same(same_codes.dequantize(device=device), theirs.dequantize())
