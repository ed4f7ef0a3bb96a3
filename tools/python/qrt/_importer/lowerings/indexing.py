"""Ops that choose elements by index."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..builder import Builder, broadcast
from ..sizes import Size, symbols_of
from ..values import UnsupportedError, Value

DEPENDS_ON_DATA = "with a mask, whose result has a length that depends on the data"


def checked(b: Builder, index: Value, length: Size) -> Value:
    """The same index, which fails if it lies outside the axis and so could reach a neighbour."""
    return index if index.op == "arange" else b.take(b.arange(length), 0, index)


def wrapped(b: Builder, index: Value, length: Size) -> Value:
    """With negative indices counted from the end."""
    if index.is_constant and (index.array >= 0).all():
        return index
    if index.is_constant and not symbols_of(length):
        return b.constant(np.where(index.array < 0, index.array + length, index.array), index.name)
    return b.where(b.binary("lt", index, 0), b.binary("add", index, length), index, index.dtype)


def flat_index(b: Builder, indices: Sequence[Value], lengths: Sequence[Size]) -> Value:
    """One index into the axes taken as one."""
    if len(indices) == 1:
        return indices[0]
    if all(index.is_constant for index in indices):
        flat = np.zeros((), np.int64)
        for index, length in zip(indices, b.fix(lengths), strict=True):
            if ((index.array < 0) | (index.array >= length)).any():
                raise UnsupportedError(f"with a constant index outside a length of {length}")
            flat = flat * length + index.array
        return b.constant(flat)
    total = checked(b, indices[0], lengths[0])
    for index, length in zip(indices[1:], lengths[1:], strict=True):
        total = b.binary("add", b.binary("mul", total, length), checked(b, index, length))
    return total


def _spread_masks(b: Builder, indices: Sequence[Value | None]) -> list[Value | None]:
    spread: list[Value | None] = []
    for index in indices:
        if index is None or index.dtype not in ("bool", "uint8"):
            spread.append(index)
        elif index.is_constant:
            spread += map(b.constant, index.array.nonzero())
        else:
            raise UnsupportedError(DEPENDS_ON_DATA)
    return spread


def index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    chosen = {axis: i for axis, i in enumerate(_spread_masks(b, indices)) if i is not None}
    axes, lengths = list(chosen), [x.shape[axis] for axis in chosen]
    positions = [wrapped(b, index, x.shape[axis]) for axis, index in chosen.items()]
    if x.table is not None and axes == [0]:
        return b.add(
            "embedding", [positions[0], b.table(x)], positions[0].shape + x.shape[1:], "float32"
        )
    first = axes[0]
    # As in NumPy, indexed axes that are not neighbours come first.
    if axes != list(range(first, first + len(axes))):
        x, first = b.permute(x, axes + [axis for axis in range(x.rank) if axis not in axes]), 0
    merged = (*x.shape[:first], math.prod(lengths), *x.shape[first + len(axes) :])
    return b.take(b.reshape(x, merged), first, flat_index(b, positions, lengths))


def gather(b: Builder, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    if x.rank == 0 or index.rank == 0:
        return b.take(b.flatten(x), 0, index)
    for axis, length in enumerate(index.shape):
        if axis != dim % x.rank:
            x = b.narrow(x, axis, 0, length)
    return b.add("take_along_axis", [x, index], index.shape, axis=dim % x.rank)


def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    for axis in dims:
        x = b.take(x, axis, b.binary("sub", x.shape[axis] - 1, b.arange(x.shape[axis])))
    return x


def one_hot(b: Builder, x: Value, num_classes: Size = -1) -> Value:
    if num_classes == -1:
        raise UnsupportedError("without num_classes")
    return b.binary("eq", b.unsqueeze(checked(b, x, num_classes), -1), b.arange(num_classes))


def diagonal_mask(b: Builder, rows: Size, columns: Size, op: str, offset: Size = 0) -> Value:
    """Compares each column's number with its row's number plus `offset`."""
    return b.binary(op, b.arange(columns), b.unsqueeze(b.arange(rows, offset), 1))


def triangle(op: str) -> Any:
    def lower(b: Builder, x: Value, diagonal: Size = 0) -> Value:
        kept = diagonal_mask(b, x.shape[-2], x.shape[-1], op, diagonal)
        return b.expand(b.where(kept, x, 0, x.dtype), broadcast(x.shape, kept.shape))

    return lower
