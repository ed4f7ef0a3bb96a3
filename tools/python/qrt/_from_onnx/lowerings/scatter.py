"""Scatters that replace elements. Each place of the result looks for its last update."""

import math
from collections.abc import Sequence

from ..._importer.builder import replaced
from ..._importer.lowerings.indexing import checked, flat_index
from ..._importer.lowerings.sorting import searchsorted, sort
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .indexing import coordinates, wrapped
from .registry import lowers


@lowers("ScatterND")
def scatter_nd(
    b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Value:
    parts = [wrapped(b, part, n) for part, n in zip(coordinates(b, indices), x.shape, strict=False)]
    return _scatter(b, x, parts, updates, reduction)


@lowers("ScatterElements Scatter")
def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    ones, axis = (1,) * x.rank, b.axis(axis, x.rank)
    parts = [b.reshape(b.arange(n), replaced(ones, i, n)) for i, n in enumerate(indices.shape)]
    parts[axis] = wrapped(b, b.cast(indices, "int64"), x.shape[axis])
    return _scatter(b, x, parts, updates, reduction)


def _scatter(
    b: Builder, x: Value, indices: Sequence[Value], updates: Value, reduction: str
) -> Value:
    """`indices` has a Value for each of the first axes of x."""
    if reduction != "none" or not indices:
        raise UnsupportedError(f"with reduction {reduction}" if indices else "of the whole tensor")
    lengths, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    count = math.prod(lengths)
    targets = b.flatten(checked(b, b.cast(flat_index(b, indices, lengths), "int64"), count))
    if targets.shape == (0,):
        return x
    places = b.arange(count)
    ordered, numbers = sort(b, targets)
    last = b.binary("maximum", b.binary("sub", searchsorted(b, ordered, places, right=True), 1), 0)
    is_replaced = b.binary("eq", b.take(ordered, 0, last), places)
    sources = b.where(
        is_replaced, b.binary("add", b.take(numbers, 0, last), count), places, "int64"
    )
    rows = b.cat([b.reshape(x, (count, *rest)), b.reshape(updates, (*targets.shape, *rest))], 0)
    return b.reshape(b.take(rows, 0, sources), x.shape)
