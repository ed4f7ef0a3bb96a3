"""Ops that choose elements by index."""

import math
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np

from ..._importer.builder import broadcast
from ..._importer.lowerings.indexing import (
    DEPENDS_ON_DATA,
    flip,
    gather,
    index,
    one_hot,
    triangle,
)
from ..._importer.sizes import Size
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers


@lowers("index_select")
def index_select(b: Builder, x: Value, dim: int, index: Value) -> Value:
    return b.take(x, dim, b.flatten(index))


lowers("index _unsafe_index")(index)


@lowers("masked_select")
def masked_select(b: Builder, x: Value, mask: Value) -> Value:
    if not mask.is_constant:
        raise UnsupportedError(DEPENDS_ON_DATA)
    shape = broadcast(x.shape, mask.shape)
    # The axes before those where the mask varies may keep varying.
    first = len(shape) - len(list(dropwhile(lambda n: n == 1, mask.shape)))
    masked = b.fix(shape[first:])
    flags = np.broadcast_to(mask.array.reshape(mask.shape[mask.rank - len(masked) :]), masked)
    rows = b.reshape(b.expand(x, shape), (*shape[:first], math.prod(masked)))
    return b.flatten(b.take(rows, -1, b.constant(np.flatnonzero(flags))))


@lowers("diagonal")
def diagonal(b: Builder, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    axes = [dim1 % x.rank, dim2 % x.rank]
    x = b.permute(x, [axis for axis in range(x.rank) if axis not in axes] + axes)
    rows, columns = x.shape[-2:]
    steps = b.binary("mul", b.arange(b.shape[-1]), columns + 1)
    positions = b.binary("add", steps, offset if offset >= 0 else -offset * columns)
    return b.take(b.reshape(x, (*x.shape[:-2], rows * columns)), -1, positions)


@lowers("unfold")
def unfold(b: Builder, x: Value, dim: int, size: Size, step: Size) -> Value:
    axis = dim % x.rank
    b.require(x.shape[axis] >= size)
    starts = b.unsqueeze(b.binary("mul", b.arange(b.shape[axis]), step), 1)
    windows = b.take(x, axis, b.binary("add", starts, b.arange(size)))
    return b.permute(windows, [*(i for i in range(x.rank + 1) if i != axis + 1), axis + 1])


lowers("gather")(gather)


@lowers("index_put")
def index_put(
    b: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    """Only `x[mask] = number`."""
    mask = indices[-1]
    if any(indices[:-1]) or not mask or mask.dtype != "bool" or math.prod(values.shape) != 1:
        raise UnsupportedError("other than of one number under a mask")
    mask = b.reshape(mask, mask.shape + (1,) * (x.rank - mask.rank - len(indices) + 1))
    number = b.reshape(values, ())
    return b.where(mask, b.binary("add", x, number) if accumulate else number, x, x.dtype)


lowers("flip")(flip)
lowers("one_hot")(one_hot)
lowers("triu")(triangle("ge"))
lowers("tril")(triangle("le"))
