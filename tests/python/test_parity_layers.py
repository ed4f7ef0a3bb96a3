"""Linear and Conv2d against PyTorch's quantized ops and torch.nn."""

import numpy as np
import pytest
from support import import_torch

import qrt

torch = import_torch()
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

MODULES = {
    "linear": lambda: torch.nn.Linear(11, 70),
    "stem": lambda: torch.nn.Conv2d(3, 32, 7, 2, 3),
    "3x3": lambda: torch.nn.Conv2d(32, 48, 3, padding=1),
    "1x1": lambda: torch.nn.Conv2d(64, 24, 1, 2, bias=False),
    "dilated": lambda: torch.nn.Conv2d(8, 12, (3, 2), (1, 2), (2, 1), (2, 3), groups=2),
    "depthwise": lambda: torch.nn.Conv2d(40, 40, 3, 2, 1, groups=40),
}


@pytest.fixture(params=MODULES)
def module(request):
    torch.manual_seed(0)
    return MODULES[request.param]().requires_grad_(False)


def window_of(module):
    if isinstance(module, torch.nn.Linear):
        return ()
    return module.stride, module.padding, module.dilation, module.groups


def layer_of(module, weights, scales=None):
    kind = qrt.Conv2d if window_of(module) else qrt.Linear
    return kind(weights, scales, module.bias, *window_of(module))


def input_for(module):
    return torch.randn(2, getattr(module, "in_channels", 5), 10, 11)


def quantize_weights(module):
    scales = module.weight.flatten(1).abs().amax(1) / 127
    zeros = torch.zeros(len(scales), dtype=torch.int64)
    weights = torch.quantize_per_channel(module.weight, scales, zeros, 0, torch.qint8)
    return weights, layer_of(module, weights.int_repr(), scales)


def test_float(module, device):
    x = input_for(module)
    np.testing.assert_allclose(
        layer_of(module, module.weight)(x, device=device), module(x), atol=1e-5
    )


@pytest.mark.parametrize("relu", [False, True])
def test_quantized(module, device, relu):
    # With more than 7 bits, PyTorch's sums saturate on AVX2.
    codes = (input_for(module) * 25 + 60).clamp(0, 127).to(torch.uint8)
    weights, layer = quantize_weights(module)
    name, ops = "conv2d" if window_of(module) else "linear", torch.ops.quantized
    packed = getattr(ops, name + "_prepack")(weights, module.bias, *window_of(module))
    theirs = torch._make_per_tensor_quantized_tensor(codes, 0.04, 60)
    want = getattr(ops, name + "_relu" * relu)(theirs, packed, 0.02, 110).int_repr().numpy()
    got = layer(qrt.QTensor(codes, 0.04, 60), 0.02, 110, relu, device=device)
    steps = np.abs(np.asarray(got).astype(int) - want)
    assert steps.max() <= 1
    assert np.count_nonzero(steps) <= 0.002 * steps.size


def test_dynamic_is_closer_to_float_than_pytorchs(device):
    torch.manual_seed(0)
    module = torch.nn.Linear(256, 64).requires_grad_(False)
    x = torch.randn(32, 256) * torch.rand(32, 1)
    weights, layer = quantize_weights(module)
    packed = torch.ops.quantized.linear_prepack(weights, module.bias)
    theirs = torch.ops.quantized.linear_dynamic(x, packed, True)
    ours = np.asarray(layer(x, device=device))
    assert np.linalg.norm(ours - module(x).numpy()) < (theirs - module(x)).norm() / 2
