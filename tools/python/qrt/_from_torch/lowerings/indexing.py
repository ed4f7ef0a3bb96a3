"""Ops that choose elements by index."""

import math
from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

import torch

from ..builder import Builder, broadcast, replaced
from ..sizes import Size, symbols_of
from ..values import UnsupportedError, Value
from .registry import lowers

_DEPENDS_ON_DATA = "with a mask, whose result has a length that depends on the data"


@lowers("index_select")
def index_select(b: Builder, x: Value, dim: int, index: Value) -> Value:
    return b.take(x, dim, b.flatten(index))


def _checked(b: Builder, index: Value, length: Size) -> Value:
    """The same index, which fails if it lies outside the axis and so could reach a neighbour."""
    return index if index.op == "arange" else b.take(b.arange(length), 0, index)


def _wrapped(b: Builder, index: Value, length: Size) -> Value:
    """With negative indices counted from the end."""
    if index.is_constant and (index.data >= 0).all():
        return index
    if index.is_constant and not symbols_of(length):
        return b.constant(index.data + length * (index.data < 0), index.name)
    return b.where(b.binary("lt", index, 0), b.binary("add", index, length), index, index.dtype)


def _flat_index(b: Builder, indices: Sequence[Value], lengths: Sequence[Size]) -> Value:
    """One index into the axes taken as one."""
    if len(indices) == 1:
        return indices[0]
    if all(index.is_constant for index in indices):
        flat = torch.zeros((), dtype=torch.int64, device=indices[0].data.device)
        for index, length in zip(indices, b.fix(lengths), strict=True):
            if ((index.data < 0) | (index.data >= length)).any():
                raise UnsupportedError(f"with a constant index outside a length of {length}")
            flat = flat * length + index.data
        return b.constant(flat)
    total = _checked(b, indices[0], lengths[0])
    for index, length in zip(indices[1:], lengths[1:], strict=True):
        total = b.binary("add", b.binary("mul", total, length), _checked(b, index, length))
    return total


def _spread_masks(b: Builder, indices: Sequence[Value | None]) -> list[Value | None]:
    spread: list[Value | None] = []
    for index in indices:
        if index is None or index.dtype not in ("bool", "uint8"):
            spread.append(index)
        elif index.is_constant:
            spread += map(b.constant, index.data.nonzero(as_tuple=True))
        else:
            raise UnsupportedError(_DEPENDS_ON_DATA)
    return spread


@lowers("index _unsafe_index")
def index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    chosen = {axis: i for axis, i in enumerate(_spread_masks(b, indices)) if i is not None}
    axes, lengths = list(chosen), [x.shape[axis] for axis in chosen]
    wrapped = [_wrapped(b, index, x.shape[axis]) for axis, index in chosen.items()]
    if x.table is not None and axes == [0]:
        return b.add("embedding", [wrapped[0], b.table(x)], b.shape, "float32")
    first = axes[0]
    # As in NumPy, indexed axes that are not neighbours come first.
    if axes != list(range(first, first + len(axes))):
        x, first = b.permute(x, axes + [axis for axis in range(x.rank) if axis not in axes]), 0
    merged = (*x.shape[:first], math.prod(lengths), *x.shape[first + len(axes) :])
    return b.take(b.reshape(x, merged), first, _flat_index(b, wrapped, lengths))


@lowers("masked_select")
def masked_select(b: Builder, x: Value, mask: Value) -> Value:
    if not mask.is_constant:
        raise UnsupportedError(_DEPENDS_ON_DATA)
    shape = broadcast(x.shape, mask.shape)
    # The axes before those where the mask varies may keep varying.
    first = len(shape) - len(list(dropwhile(lambda n: n == 1, mask.shape)))
    masked = b.fix(shape[first:])
    flags = mask.data.reshape(mask.shape[mask.rank - len(masked) :]).expand(masked)
    rows = b.reshape(b.expand(x, shape), (*shape[:first], math.prod(masked)))
    return b.flatten(b.take(rows, -1, b.constant(flags.flatten().nonzero()[:, 0])))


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


@lowers("gather")
def gather(b: Builder, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    ones = (1,) * x.rank
    indices = [
        index if axis == dim % x.rank else b.reshape(b.arange(n), replaced(ones, axis, n))
        for axis, n in enumerate(index.shape)
    ]
    return b.take(b.flatten(x), 0, _flat_index(b, indices, x.shape))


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


@lowers("flip")
def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    for axis in dims:
        x = b.take(x, axis, b.binary("sub", x.shape[axis] - 1, b.arange(x.shape[axis])))
    return x


@lowers("one_hot")
def one_hot(b: Builder, x: Value, num_classes: Size = -1) -> Value:
    if num_classes == -1:
        raise UnsupportedError("without num_classes")
    return b.binary("eq", b.unsqueeze(_checked(b, x, num_classes), -1), b.arange(num_classes))


def diagonal_mask(b: Builder, rows: Size, columns: Size, op: str, offset: Size = 0) -> Value:
    """Compares each column's number with its row's number plus `offset`."""
    return b.binary(op, b.arange(columns), b.unsqueeze(b.arange(rows, offset), 1))


def _triangle(op: str) -> Any:
    def lower(b: Builder, x: Value, diagonal: Size = 0) -> Value:
        kept = diagonal_mask(b, x.shape[-2], x.shape[-1], op, diagonal)
        return b.expand(b.where(kept, x, 0, x.dtype), broadcast(x.shape, kept.shape))

    return lower


lowers("triu")(_triangle("ge"))
lowers("tril")(_triangle("le"))
