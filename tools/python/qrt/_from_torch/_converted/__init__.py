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
from torch.ao.quantization import FakeQuantizeBase, ObserverBase

from ..._qrt import Model, Table
from ..call import Call
from ..pipeline import translate_module
from .ops import takes_qparams
from .training import converted_copy
from .twin import Twin, is_converted_class

_MOST_PATHS = 8


def is_quantized(module: torch.nn.Module) -> bool:
    return any(
        is_converted_class(type(part))
        or isinstance(part, FakeQuantizeBase | ObserverBase)
        or (
            isinstance(part, torch.fx.GraphModule)
            and any(takes_qparams(node.target) for node in part.graph.nodes)
        )
        for part in module.modules()
    )


def convert_quantized(module: torch.nn.Module, call: Call, tables: Mapping[str, Table]) -> Model:
    for name, tensor in zip(call.leaves.names, call.leaves.tensors, strict=True):
        if tensor.is_quantized:
            raise TypeError(
                f"{name} is a quantized tensor; a model takes floats, so let the module begin "
                "with a QuantStub"
            )
    with torch.inference_mode(False):  # There, tensors do not know whether they are views.
        twin = Twin(converted_copy(module), module)
        model = translate_module(twin.module, call, {**twin.tables, **tables})
    for text, paths in twin.surprises.items():
        more = f" and {len(paths) - _MOST_PATHS} more" if len(paths) > _MOST_PATHS else ""
        warnings.warn(f"{', '.join(paths[:_MOST_PATHS])}{more}: {text}", stacklevel=4)
    return model
