"""Modules that PyTorch has quantized, or has prepared with fake quantization."""

from collections.abc import Mapping

import torch

from .._qrt import Error, Model, Table
from .call import Call


def is_quantized(module: torch.nn.Module) -> bool:
    return any(
        {"quantized", "fake_quantize"} & set(kind.__module__.split("."))
        and kind.__module__.startswith("torch.")
        and kind.__name__ != "FloatFunctional"
        for part in module.modules()
        for kind in type(part).__mro__
    )


def convert_quantized(module: torch.nn.Module, call: Call, tables: Mapping[str, Table]) -> Model:
    raise Error("the module is already quantized; give from_torch the float module")
