"""Normalisation layers."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Size
from ..values import UnsupportedError, Value
from .registry import lowers

Optional = Value | None


def _affine(b: Builder, x: Value, weight: Optional, bias: Optional, shape: Sequence[Size]) -> Value:
    for op, operand in (("mul", weight), ("add", bias)):
        x = b.binary(op, x, b.reshape(operand, shape)) if operand else x
    return x


def _are_constant(*values: Optional) -> bool:
    return all(value.is_constant for value in values if value)


def _per_channel(x: Value) -> tuple[Size, ...]:
    return (x.shape[1],) + (1,) * (x.rank - 2)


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
    if _are_constant(weight, bias):
        return b.add("batch_norm", [x, mean, var, weight, bias], eps=eps)
    return _affine(b, b.add("batch_norm", [x, mean, var], eps=eps), weight, bias, _per_channel(x))


@lowers("_native_batch_norm_legit_no_training")
def native_batch_norm(b: Builder, *args: Any) -> list[Value]:
    x, weight, bias, mean, var, momentum, eps = args
    return _with_statistics(b, batch_norm(b, x, weight, bias, mean, var, False, momentum, eps))


@lowers("_native_batch_norm_legit_functional _native_batch_norm_legit native_batch_norm")
def batch_norm_in_training(b: Builder, *_: Any) -> list[Value]:
    raise UnsupportedError("that takes its statistics from the batch")


@lowers("layer_norm")
def layer_norm(
    b: Builder,
    x: Value,
    shape: Sequence[Size],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Value:
    if _are_constant(weight, bias):
        return b.add("layer_norm", [x, weight, bias], axes=len(shape), eps=eps)
    return _affine(b, b.add("layer_norm", [x], axes=len(shape), eps=eps), weight, bias, shape)


@lowers("native_layer_norm")
def native_layer_norm(b: Builder, *args: Any) -> list[Value]:
    return _with_statistics(b, layer_norm(b, *args))


@lowers("group_norm")
def group_norm(
    b: Builder,
    x: Value,
    groups: int,
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Value:
    length = b.fix(x.shape[1]) // groups * math.prod(x.shape[2:])
    normed = b.add("layer_norm", [b.reshape(x, (x.shape[0], groups, length))], eps=eps)
    return _affine(b, b.reshape(normed, x.shape), weight, bias, _per_channel(x))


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


@lowers("rms_norm")
def rms_norm(
    b: Builder, x: Value, shape: Sequence[Size], weight: Optional = None, eps: float | None = None
) -> Value:
    power = b.reduce("mean", b.binary("pow", x, 2), range(-len(shape), 0), True)
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    normed = b.binary("mul", x, b.add("rsqrt", [b.binary("add", power, eps)]))
    return _affine(b, normed, weight, None, shape)
