"""Normalisation layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..builder import Builder
from ..sizes import Size
from ..values import Value

Optional = Value | None


def affine(b: Builder, x: Value, weight: Optional, bias: Optional, shape: Sequence[Size]) -> Value:
    for op, operand in (("mul", weight), ("add", bias)):
        x = b.binary(op, x, b.reshape(operand, shape)) if operand else x
    return x


def _are_constant(*values: Optional) -> bool:
    return all(value.is_constant for value in values if value)


def per_channel(x: Value) -> tuple[Size, ...]:
    return (x.shape[1],) + (1,) * (x.rank - 2)


def normalize_channels(
    b: Builder, x: Value, weight: Optional, bias: Optional, mean: Value, var: Value, eps: float
) -> Value:
    """A batch norm with the statistics that training left."""
    if _are_constant(weight, bias):
        return b.add("batch_norm", [x, mean, var, weight, bias], eps=eps)
    return affine(b, b.add("batch_norm", [x, mean, var], eps=eps), weight, bias, per_channel(x))


def layer_norm(
    b: Builder,
    x: Value,
    shape: Sequence[Size],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    if _are_constant(weight, bias):
        return b.add("layer_norm", [x, weight, bias], axes=len(shape), eps=eps)
    return affine(b, b.add("layer_norm", [x], axes=len(shape), eps=eps), weight, bias, shape)


def group_norm(
    b: Builder,
    x: Value,
    groups: int,
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    length = b.fix(x.shape[1]) // groups * math.prod(x.shape[2:])
    normed = b.add("layer_norm", [b.reshape(x, (x.shape[0], groups, length))], eps=eps)
    return affine(b, b.reshape(normed, x.shape), weight, bias, per_channel(x))


def rms_norm(
    b: Builder, x: Value, shape: Sequence[Size], weight: Optional = None, eps: float | None = None
) -> Value:
    power = b.reduce("mean", b.binary("pow", x, 2), range(-len(shape), 0), True)
    eps = float(np.finfo(np.float32).eps) if eps is None else eps
    normed = b.binary("mul", x, b.add("rsqrt", [b.binary("add", power, eps)]))
    return affine(b, normed, weight, None, shape)
