"""Modules that PyTorch has quantized, or has prepared with fake quantization.

torch.export refuses them, so it is given a twin that computes in floats and rounds to codes
wherever the module does. The usual lowerings apply, and each rounding then puts the node before it
on codes.

training.py  a module with fake quantization, converted in a copy
twin.py      the twin's modules
lookups.py   quantized embeddings and bags, as tables
prelu.py     what PyTorch's quantized PReLU really computes
weights.py   packed weights of linear layers and convolutions
ops.py       torch.ops.quantized in floats, and which tensors stand for quantized ones
codes.py     the markers that those leave in the exported graph, and their lowerings
"""

import warnings
from collections.abc import Mapping

import torch

from ..._qrt import Model, Table
from ..call import Call
from ..pipeline import translate_module
from ..source import Source
from .training import converted_copy
from .twin import Twin

_MAX_PATHS = 8


def convert_quantized(
    module: torch.nn.Module, call: Call, tables: Mapping[str, Table], source: Source
) -> Model:
    for name, tensor in zip(call.leaves.names, call.leaves.tensors, strict=True):
        if tensor.is_quantized:
            raise TypeError(
                f"{name} is a quantized tensor; a model takes floats, so let the module begin "
                "with a QuantStub"
            )
    with torch.inference_mode(False):  # There, tensors do not know whether they are views.
        twin = Twin(converted_copy(module), module)
        source = source if twin.runs_in_pytorch else Source(call, None)
        model = translate_module(twin.module, call, {**twin.tables, **tables}, source)
    for text, paths in twin.surprises.items():
        more = f" and {len(paths) - _MAX_PATHS} more" if len(paths) > _MAX_PATHS else ""
        warnings.warn(f"{', '.join(paths[:_MAX_PATHS])}{more}: {text}", stacklevel=5)
    return model
