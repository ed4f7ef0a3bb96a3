"""PyTorch's own int8 form of a model, to compare with."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx


def torch_int8(
    module: nn.Module, batches: Sequence[Any], table_bits: int = 8, layers_only: bool = False
) -> nn.Module:
    """FX quantization with the x86 engine's defaults, and quantized tables.

    The defaults try to observe integer arithmetic, so a model that has any needs `layers_only`.
    """
    tables = {
        8: quantization.float_qparams_weight_only_qconfig,
        4: quantization.float_qparams_weight_only_qconfig_4bit,
    }[table_bits]
    mapping = quantization.get_default_qconfig_mapping("x86")
    if layers_only:
        layers, mapping = mapping.global_qconfig, quantization.QConfigMapping()
        slopes = layers._replace(weight=quantization.default_weight_observer)
        mapping.set_object_type(nn.Linear, layers).set_object_type(nn.ReLU, layers)
        mapping.set_object_type(nn.PReLU, slopes)
    mapping.set_object_type(nn.EmbeddingBag, tables).set_object_type(nn.Embedding, tables)
    prepared = quantize_fx.prepare_fx(copy.deepcopy(module), mapping, batches[0])
    with torch.no_grad():
        for batch in batches:
            prepared(*batch)
    return quantize_fx.convert_fx(prepared)
