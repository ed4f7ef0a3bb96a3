"""Normalisation layers."""

from typing import Any

from ..._importer.lowerings.layers import (
    Optional,
    group_norm,
    layer_norm,
    normalize_channels,
    rms_norm,
)
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers


def _with_statistics(b: Builder, result: Value) -> list[Value]:
    return [result, *[b.unsupported("the statistics of a normalisation")] * 2]


@lowers("batch_norm")
def batch_norm(
    b: Builder,
    x: Value,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    var: Optional,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = False,
) -> Value:
    if training or not mean or not var:
        raise UnsupportedError("that takes its statistics from the batch")
    return normalize_channels(b, x, weight, bias, mean, var, eps)


@lowers("_native_batch_norm_legit_no_training")
def native_batch_norm(b: Builder, *args: Any) -> list[Value]:
    x, weight, bias, mean, var, momentum, eps = args
    return _with_statistics(b, batch_norm(b, x, weight, bias, mean, var, False, momentum, eps))


@lowers("_native_batch_norm_legit_functional _native_batch_norm_legit native_batch_norm")
def batch_norm_in_training(b: Builder, *_: Any) -> list[Value]:
    raise UnsupportedError("that takes its statistics from the batch")


lowers("layer_norm")(layer_norm)


@lowers("native_layer_norm")
def native_layer_norm(b: Builder, *args: Any) -> list[Value]:
    return _with_statistics(b, layer_norm(b, *args))


lowers("group_norm")(group_norm)


@lowers("instance_norm")
def instance_norm(
    b: Builder,
    x: Value,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    var: Optional,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Value:
    if use_input_stats:
        return group_norm(b, x, b.fix(x.shape[1]), weight, bias, eps)
    return batch_norm(b, x, weight, bias, mean, var, False, momentum, eps)


lowers("rms_norm")(rms_norm)
