"""Tells which library a module was made with, by names alone, so that none is imported in vain."""

from typing import Any

import torch


def _bases(kind: type, package: str) -> list[type]:
    return [base for base in kind.__mro__ if base.__module__.startswith(package)]


def has_torchrec(module: torch.nn.Module) -> bool:
    return any(_bases(type(part), "torchrec.") for part in module.modules())


def is_converted_class(kind: type) -> bool:
    return any(
        "quantized" in base.__module__.split(".") and not base.__name__.endswith("FloatFunctional")
        for base in _bases(kind, "torch.ao.nn.")
    )


def quantized_name(function: Any) -> str:
    """ "add" for torch.ops.quantized.add, and "" for any other function."""
    name = getattr(getattr(function, "overloadpacket", function), "_qualified_op_name", "")
    return name.removeprefix("quantized::") if name.startswith("quantized::") else ""


def takes_qparams(function: Any) -> bool:
    return function is torch.quantize_per_tensor or bool(quantized_name(function))


def is_quantized(module: torch.nn.Module) -> bool:
    """Whether torch.ao has converted the module, or has prepared it."""
    return any(map(_is_quantized_part, module.modules()))


def _is_quantized_part(part: torch.nn.Module) -> bool:
    names = {base.__name__ for base in _bases(type(part), "torch.ao.quantization.")}
    if is_converted_class(type(part)) or names & {"FakeQuantizeBase", "ObserverBase"}:
        return True
    is_graph = isinstance(part, torch.fx.GraphModule)
    return is_graph and any(takes_qparams(node.target) for node in part.graph.nodes)
