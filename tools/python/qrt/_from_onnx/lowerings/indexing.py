"""Operators that choose elements by index."""

from typing import Any

import numpy as np

from ..._importer.builder import replaced
from ..._importer.lowerings import indexing as core
from ..._importer.lowerings.lookups import embedding
from ..._importer.lowerings.views import select
from ..._importer.sizes import Size, symbols_of
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers
from .weights import as_table

_VIEWS = ("reshape", "slice", "expand", "permute", "cast")


def _is_never_negative(x: Any) -> bool:
    while x.op in _VIEWS:
        x = x.inputs[0]
    if x.op == "arange":
        return bool(x.attributes["begin"] == 0)
    return x.dtype in ("bool", "uint8") or (x.is_constant and bool((x.array >= 0).all()))


def wrapped(b: Builder, indices: Value, length: Size) -> Value:
    return indices if _is_never_negative(indices) else core.wrapped(b, indices, length)


@lowers("Gather")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = b.axis(axis, x.rank)
    if indices.rank == 0 and b.known(indices) is not None:
        index = b.number(indices, "an index")
        if not symbols_of(index, x.shape[axis]) and not -x.shape[axis] <= index < x.shape[axis]:
            raise UnsupportedError(f"with index {index} for a length of {x.shape[axis]}")
        return select(b, x, axis, index)
    positions = wrapped(b, indices, x.shape[axis])
    b.ids.append((indices, x.shape[axis]))
    if not (x.is_constant and x.rank == 2 and axis == 0):
        return b.take(x, axis, positions)
    is_table = x.dtype == "float32" and np.isfinite(x.array).all()
    result = embedding(b, as_table(b, x), positions) if is_table else b.take(x, 0, positions)
    b.lookups[result] = x, indices
    return result


@lowers("GatherElements")
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return core.gather(b, x, axis, wrapped(b, indices, x.shape[b.axis(axis, x.rank)]))


@lowers("GatherND")
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    ones = (1,) * (indices.rank - 1)
    batches = [
        b.reshape(b.arange(n), replaced(ones, axis, n))
        for axis, n in enumerate(x.shape[:batch_dims])
    ]
    return core.index(b, x, batches + coordinates(b, indices))


def coordinates(b: Builder, indices: Value) -> list[Value]:
    """The parts along the last axis, which files have mostly just stacked."""
    if indices.op == "stack" and indices.attributes["axis"] == indices.rank - 1:
        return list(filter(None, indices.inputs))
    return [
        b.constant(indices.array[..., i]) if indices.is_constant else select(b, indices, -1, i)
        for i in range(b.fix(indices.shape[-1]))
    ]


@lowers("Compress")
def compress(b: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    if not condition.is_constant:
        raise UnsupportedError(core.DEPENDS_ON_DATA)
    x, axis = (b.flatten(x), 0) if axis is None else (x, axis)
    return b.take(x, axis, b.constant(np.flatnonzero(condition.array)))


@lowers("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count = b.number(depth, "a depth")
    count = count if symbols_of(count) else int(count)
    b.ids.append((indices, count))
    axis = b.axis(axis, indices.rank + 1)
    classes = b.reshape(b.arange(count), (count,) + (1,) * (indices.rank - axis))
    chosen = b.unsqueeze(wrapped(b, b.cast(indices, "int64"), count), axis)
    off, on = (select(b, values, 0, i) for i in (0, 1))
    return b.where(b.binary("eq", chosen, classes), on, off, values.dtype)


@lowers("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    ones = (1,) * x.rank
    steps = b.reshape(b.arange(x.shape[time_axis]), replaced(ones, time_axis, x.shape[time_axis]))
    lengths = b.reshape(lengths, replaced(ones, batch_axis, x.shape[batch_axis]))
    mirrored = b.binary("sub", b.binary("sub", lengths, 1), steps)
    sources = b.where(b.binary("lt", steps, lengths), mirrored, steps, "int64")
    return core.gather(b, x, time_axis, b.expand(sources, x.shape))
