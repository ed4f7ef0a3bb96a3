"""The tensor subclasses that torchao's quantize_ leaves as weights. It imports no torchao."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from .._importer.emit import refuse
from .export import Export, explained
from .scaled import Scaled
from .tracing import StandIns, replace_parameters


def is_torchao(weight: object) -> bool:
    return type(weight).__module__.startswith("torchao.")


def _opaque_int4(weight: Any) -> Scaled:
    """Its layout depends on the processor, so PyTorch's own kernel reads it."""
    params, (outputs, inputs) = weight.scale_and_zero.float(), weight.shape
    multiply = torch.ops.aten._weight_int4pack_mm_for_cpu
    floats = multiply(torch.eye(inputs), weight.qdata, weight.block_size[1], params).T[:outputs]
    return Scaled(floats.contiguous().numpy(), params[:, :outputs, 0].T.flatten().numpy())


def scaled_weight(weight: Any) -> Scaled:
    """Releases of torchao before 0.15 wrap the codes once or twice more."""
    weight = getattr(weight, "original_weight_tensor", weight)
    if type(weight).__name__ == "Int4OpaqueTensor" and weight.qdata.ndim == 2:
        return _opaque_int4(weight)
    holder = getattr(weight, "tensor_impl", weight)
    codes = getattr(holder, "qdata", getattr(holder, "int_data", None))
    if codes is None or codes.dtype != torch.int8 or codes.shape != weight.shape:
        raise refuse([(f"torchao's {type(weight).__name__}, other than with int8 codes", "")])
    # Its own dequantize() may round to bfloat16, and the codes would be lost.
    blocks = [n for pair in zip(codes.shape, weight.block_size, strict=True) for n in pair]
    blocks[::2] = [n // size for n, size in zip(codes.shape, weight.block_size, strict=True)]
    each = [n if axis % 2 == 0 else 1 for axis, n in enumerate(blocks)]
    steps, scales = codes.float().reshape(blocks), holder.scale.float().reshape(each)
    if holder.zero_point is not None:
        steps = steps - holder.zero_point.float().reshape(each)
    floats = (steps * scales).reshape(codes.shape)
    return Scaled(*(np.asarray(x.detach().cpu()) for x in (floats, scales.flatten())))


def unwrapped(export: Export) -> tuple[Export, StandIns]:
    """A program multiplies by the codes as floats, and then by their scales, in ops of its own."""
    if not any(map(is_torchao, export.program.state_dict.values())):
        return export, {}
    with explained("torch.export cannot take torchao's weights apart"):
        export = export.decomposed()
    codes = [x for x in export.program.state_dict.values() if x.dtype == torch.int8]
    return export, {id(x): Scaled(x.detach().cpu().numpy(), np.ones(1, np.float32)) for x in codes}


def adapt(module: torch.nn.Module) -> StandIns:
    """Puts floats in the places of such weights, so it belongs within tracing.restored()."""
    replacements, stand_ins = {}, StandIns()
    for weight in filter(is_torchao, module.parameters()):
        scaled = scaled_weight(weight)
        floats = torch.from_numpy(scaled.floats).to(weight.device, weight.dtype)
        replacements[id(weight)] = torch.nn.Parameter(floats, requires_grad=False)
        stand_ins[id(replacements[id(weight)])] = scaled
    for part in module.modules():
        weight = part._parameters.get("weight")
        if any(getattr(weight, name, None) is not None for name in _OF_THE_INPUT):
            import_module("torch.ao.quantization.fx._decomposed")
            part.forward = partial(_linear, part.forward, *_input_settings(weight))
    replace_parameters(module, replacements)
    return stand_ins


_OF_THE_INPUT = ("act_pre_scale", "act_quant_scale")


def _input_settings(weight: Any) -> tuple[Any, Any]:
    """What smoothing multiplies the input by, and its qparams if they are static."""
    scale = getattr(weight, "act_quant_scale", None)
    if scale is None or scale.numel() != 1:
        return weight.act_pre_scale, None
    zero_point = weight.act_quant_zero_point
    return weight.act_pre_scale, (float(scale), 0 if zero_point is None else int(zero_point))


def _linear(forward: Any, multipliers: Any, qparams: Any, x: torch.Tensor) -> Any:
    x = x if multipliers is None else x * multipliers
    if qparams:
        ops, rest = torch.ops.quantized_decomposed, (*qparams, -128, 127, torch.int8)
        x = ops.dequantize_per_tensor(ops.quantize_per_tensor(x.float(), *rest), *rest).to(x.dtype)
    return forward(x)
