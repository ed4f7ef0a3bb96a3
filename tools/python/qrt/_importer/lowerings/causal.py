"""Finds causal masks, which the attention op applies without making or reading them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..builder import Builder
from ..sizes import Size, symbols_of
from ..values import Value

# What a value holds on and below the diagonal of its last two axes, and what it holds above.
Sides = tuple[Any, Any]

# The op hides a key whose bias is this far below the greatest.
_THRESHOLD = 8192
_CASTS: dict[str, Callable[..., Any]] = {"bool": bool, "float32": float}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "where": lambda condition, a, b: a if condition else b,
    "mul": operator.mul,
    "mul_scalar": operator.mul,
    "rsub_scalar": lambda x, scalar: scalar - x,
}


def _inputs(x: Value) -> list[Value]:
    return [each for each in x.inputs if each]


def _count(x: Value, shape: Sequence[Size]) -> tuple[int, int] | None:
    """For a value that counts along one of the two axes of `shape`: that axis, and its start."""
    axes = [axis - x.rank for axis, length in enumerate(x.shape) if length != 1]
    if axes not in ([-1], [-2]) or x.shape[axes[0]] != shape[axes[0]]:
        return None
    while x.op == "reshape":
        x = _inputs(x)[0]
    if x.is_constant and x.array.size and (np.diff(x.array.ravel()) == 1).all():
        return axes[0], x.array.flat[0]
    if x.op == "arange" and x.attributes.get("step", 1) == 1:
        begin = x.attributes.get("begin", 0)
        return None if symbols_of(begin) else (axes[0], begin)
    return None


def _compared(x: Value, shape: Sequence[Size]) -> Sides | None:
    """A comparison of rows with columns changes at one diagonal, which two places can find."""
    a, b = (_count(each, shape) for each in _inputs(x))
    if not a or not b or a[0] == b[0]:
        return None
    compare = getattr(operator, x.op)
    lower, upper = (
        bool(compare(*(start + column * (axis == -1) for axis, start in (a, b))))
        for column in (0, 1)
    )
    return (lower, upper) if lower != upper else None


def _uniform(x: Value) -> Any:
    while x.op in ("reshape", "expand", "slice"):
        x = _inputs(x)[0]
    if not x.is_constant or len(values := np.unique(x.array)) != 1:
        return None
    return values.item()


def _sides(x: Value, shape: Sequence[Size]) -> Sides | None:
    if (number := _uniform(x)) is not None:
        return number, number
    if x.rank < 2 or x.shape[-2:] != tuple(shape):
        return None
    inputs = _inputs(x)
    if x.is_constant:
        below = np.tri(x.shape[-2], x.shape[-1]) > 0
        lower, upper = np.unique(x.array[..., below]), np.unique(x.array[..., ~below])
        return (lower.item(), upper.item()) if len(lower) == len(upper) == 1 else None
    if x.op in ("reshape", "expand"):
        return _sides(inputs[0], shape)
    if x.op == "slice":
        starts = x.attributes.get("begin", 0) == 0 and x.attributes.get("step", 1) == 1
        return _sides(inputs[0], inputs[0].shape[-2:]) if starts else None
    if x.op in ("le", "ge", "gt", "lt"):
        return _compared(x, shape)
    function = _CASTS.get(x.dtype) if x.op == "cast" else _FUNCTIONS.get(x.op)
    if not function or not all(known := [_sides(each, shape) for each in inputs]):
        return None
    lower, upper = (function(*side, *x.attributes.values()) for side in zip(*known, strict=True))
    return lower, upper


def _keeps_matrices(source: Value, view: Value) -> bool:
    """A reshape that was given -1 rows may spell their number in another way."""
    has_as_many = view.op == "reshape" and math.prod(source.shape[:-2]) == math.prod(
        view.shape[:-2]
    )
    last = -1 if has_as_many and min(source.rank, view.rank) >= 2 else -2
    return source.shape[last:] == view.shape[last:]


def _without(
    b: Builder, x: Value, join: str, is_causal: Callable[[Value], bool]
) -> tuple[Value | None, bool]:
    """What remains of a mask without its causal part, and whether it had one."""
    if is_causal(x):
        return None, True
    for part, rest in (_inputs(x), _inputs(x)[::-1]) if x.op == join else ():
        if is_causal(part):
            return rest, True
    if x.op in ("reshape", "expand") and _keeps_matrices(whole := _inputs(x)[0], x):
        remains, had_one = _without(b, whole, join, is_causal)
        if remains and had_one and x.op == "reshape":
            last = (1, 1, *remains.shape)[-2:]
            remains = b.reshape(b.expand(remains, whole.shape[:-2] + last), x.shape[:-2] + last)
        if had_one:
            return remains, True
    return x, False


def take_causal_part(
    b: Builder, mask: Value | None, bias: Value | None, shape: Sequence[Size], is_softmax: bool
) -> tuple[Value | None, Value | None, bool]:
    """The mask and the bias that remain, and whether the op must then be causal.

    `shape` is the number of queries and of keys.
    """
    if is_softmax and bias and not mask:
        lower, upper = _sides(bias, shape) or (0, 0)
        if lower == 0 and upper < -_THRESHOLD:
            return None, None, True
    in_mask = in_bias = False
    if mask:
        mask, in_mask = _without(
            b, mask, "logical_and", lambda x: _sides(x, shape) == (True, False)
        )
    if bias:
        bias, in_bias = _without(b, bias, "add", lambda x: _sides(x, shape) == (0, -math.inf))
    return mask, bias, in_mask or in_bias
