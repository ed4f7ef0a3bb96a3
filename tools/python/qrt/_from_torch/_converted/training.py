"""PyTorch's own conversion turns learned ranges into codes and qparams, and folds batch norms."""

import copy
import warnings
from typing import Any

import torch
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.ao.quantization.quantization_mappings import get_embedding_static_quant_module_mappings

from ..._importer.codes import LIMITS, Qparams


def converted_copy(module: torch.nn.Module) -> torch.nn.Module:
    """The module itself, unless it has fake quantization."""
    if not any(isinstance(part, quantization.FakeQuantizeBase) for part in module.modules()):
        return module
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(?s).*deprecated")
        return _convert(copy.deepcopy(module).cpu().eval())


def _convert(module: torch.nn.Module) -> torch.nn.Module:
    """Parts that prepare_qat_fx made may lie within an eager module."""
    if _is_prepared_graph(module):
        return quantize_fx.convert_fx(module)
    for path, part in list(module.named_modules()):
        if _is_prepared_graph(part):
            module.set_submodule(path, quantize_fx.convert_fx(part))
    holder = torch.nn.Sequential(module)  # convert() never replaces the module that it is given.
    return quantization.convert(holder, get_embedding_static_quant_module_mappings(), True)[0]


def _is_prepared_graph(module: torch.nn.Module) -> bool:
    return (
        isinstance(module, torch.fx.GraphModule)
        and any(isinstance(part, quantization.FakeQuantizeBase) for part in module.modules())
        and "_observed_graph_module_attrs" in module.meta
    )


class FrozenFakeQuantize(torch.nn.Module):
    """For one that the user's code calls, which conversion leaves in place."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.is_on = bool(module.fake_quant_enabled)
        self.axis = getattr(module, "ch_axis", -1)
        self.limits = least, most = module.quant_min, module.quant_max
        self.register_buffer("scales", module.scale.detach())
        self.register_buffer("zero_points", module.zero_point.detach().round())
        self.qparams = [
            Qparams(module.scale.item(), int(self.zero_points), dtype)
            for dtype, (lowest, highest) in LIMITS.items()
            if module.scale.numel() == 1 and lowest <= least and most <= highest
        ]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.is_on:
            return x
        if self.qparams and not isinstance(x, torch.nn.Parameter):
            q = self.qparams[0]
            x = x.clamp(*((limit - q.zero_point) * q.scale for limit in self.limits))
            return torch.ops.qrt.rounded(x, *q)
        # On weights, all of this is folded.
        shape = [-1] + [1] * (x.ndim - 1 - self.axis % x.ndim)
        scales, zero_points = self.scales.reshape(shape), self.zero_points.reshape(shape)
        codes = ((x * scales.reciprocal()).round() + zero_points).clamp(*self.limits)
        return (codes - zero_points) * scales
