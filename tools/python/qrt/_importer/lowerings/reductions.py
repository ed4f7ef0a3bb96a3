"""Ops along axes."""

import math
from functools import partial, reduce
from typing import Any

from ..builder import FLOATS, Builder, replaced
from ..values import UnsupportedError, Value

_MAX_FACTORS = 64


def reduction(
    op: str, b: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any
) -> Value:
    return b.reduce(op, b.cast(x, b.dtype), dim, keepdim)


def extreme(op: str, b: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    """The op is "amax" or "amin". Bools and small integers give int32."""
    return b.reduce(op, x if x.dtype in (*FLOATS, "int64") else b.cast(x, "int32"), dim, keepdim)


def mean(b: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    """Over an image it is a pooling, which can stay quantized and keeps the layout."""
    if x.rank == 4 and x.dtype == "float32" and sorted(axis % 4 for axis in dim or ()) == [2, 3]:
        pooled = b.add("adaptive_avg_pool2d", [x], (*x.shape[:2], 1, 1), output_size=[1, 1])
        return pooled if keepdim else b.reshape(pooled, x.shape[:2])
    return reduction("mean", b, x, dim, keepdim)


def position(op: str, b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    """Of the first extreme value, or of the first NaN."""
    if dim is None:
        return b.reshape(position(op, b, b.flatten(x), 0), (1,) * x.rank if keepdim else ())
    length = x.shape[dim]
    found = b.binary("eq", extreme(op, b, x, dim, True), x)
    if x.dtype in FLOATS:
        found = b.binary("logical_or", found, b.binary("ne", x, x))
    positions = b.reshape(b.arange(length), replaced((1,) * x.rank, dim, length))
    return b.reduce("amin", b.where(found, positions, length, "int64"), dim, keepdim)


def product(b: Builder, x: Value, dim: int, keepdim: bool = False, dtype: Any = None) -> Value:
    x, length = b.cast(x, b.dtype), b.fix(x.shape[dim])
    if not 0 < length <= _MAX_FACTORS:
        raise UnsupportedError(f"of other than 1 to {_MAX_FACTORS} factors")
    factors = [b.narrow(x, dim, i, 1) for i in range(length)]
    result = reduce(partial(b.binary, "mul"), factors)
    return result if keepdim else b.reshape(result, replaced(x.shape, dim))


def any_true(b: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return b.binary("gt", b.reduce("sum", b.cast(b.cast(x, "bool"), "int64"), dim, keepdim), 0)


def all_true(b: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return b.binary("eq", any_true(b, b.binary("eq", x, False, "bool"), dim, keepdim), False)


def norm(
    b: Builder, x: Value, ord: float | None = 2, dim: Any = None, keepdim: bool = False, **_: Any
) -> Value:
    if ord is None or ord in (1, 2):
        return b.reduce("norm", x, dim, keepdim, p=int(ord or 2))
    size = b.add("abs", [x])
    if math.isinf(ord):
        return b.reduce("amax" if ord > 0 else "amin", size, dim, keepdim)
    if ord == 0:
        return b.reduce("sum", b.cast(b.binary("ne", x, 0), "float32"), dim, keepdim)
    return b.binary("pow", b.reduce("sum", b.binary("pow", size, ord), dim, keepdim), 1 / ord)


def variance(
    b: Builder, x: Value, dim: Any = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    centred = b.binary("sub", x, b.reduce("mean", x, dim, True))
    squares = b.reduce("sum", b.binary("pow", centred, 2), dim, keepdim)
    count = math.prod(x.shape[axis] for axis in dim or range(x.rank))
    freedom = count - (1 if correction is None else correction)
    return b.binary("div", squares, b.add("relu", [b.cast(freedom, "float32")]))


def cumsum(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    return b.add("cumsum", [b.cast(x, b.dtype)], axis=dim)


def softmax(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    return b.add("softmax", [b.cast(x, "float32")], axis=dim)


def log_softmax(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    x = b.cast(x, "float32")
    shifted = b.binary("sub", x, b.reduce("amax", x, dim, True))
    return b.binary(
        "sub", shifted, b.add("log", [b.reduce("sum", b.add("exp", [shifted]), dim, True)])
    )
