"""Ops that put values in order, or search those that are."""

from ..builder import Builder, Operand, replaced
from ..sizes import Size
from ..values import Value
from .elementwise import compared_dtype


def _comparable(b: Builder, x: Value) -> Value:
    return x if x.dtype in ("float32", "float64", "int32", "int64") else b.cast(x, "int32")


def _with_values(b: Builder, x: Value, dim: int, positions: Value) -> list[Value]:
    return [b.add("take_along_axis", [x, positions], positions.shape, axis=dim), positions]


def topk(
    b: Builder, x: Value, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    """Gives the values and their positions. They are always sorted."""
    if x.rank == 0:
        return [x, b.scalar(0, "int64")]
    shape, keys = replaced(x.shape, dim, k), _comparable(b, x)
    positions = b.add("topk", [keys], shape, "int64", k=k, axis=dim, largest=bool(largest))
    return _with_values(b, x, dim, positions)


def sort(
    b: Builder, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Value]:
    """Gives the values and their positions. It is always stable."""
    if x.rank == 0:
        return [x, b.scalar(0, "int64")]
    keys = _comparable(b, x)
    positions = b.add("argsort", [keys], None, "int64", axis=dim, descending=bool(descending))
    return _with_values(b, x, dim, positions)


def searchsorted(b: Builder, sequence: Value, values: Operand, right: bool = False) -> Value:
    dtype = compared_dtype(sequence, values)
    inputs = [b.cast(sequence, dtype), b.cast(values, dtype)]
    return b.add("searchsorted", inputs, inputs[1].shape, "int64", right=bool(right))
