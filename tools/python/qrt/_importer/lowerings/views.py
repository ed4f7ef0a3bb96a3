"""Ops that rename, cut or join elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..builder import Builder, replaced
from ..sizes import Size, floor_div, floor_mod, least, most, substitute, symbols_of
from ..values import UnsupportedError, Value

TO_THE_END = 2**62  # As the stop of a slice.


def move_axes(b: Builder, x: Value, source: Any, destination: Any) -> Value:
    pairs = (
        [(destination, source)]
        if isinstance(source, int)
        else zip(destination, source, strict=True)
    )
    moves = sorted((to % x.rank, axis % x.rank) for to, axis in pairs)
    order = [axis for axis in range(x.rank) if all(axis != moved for _, moved in moves)]
    for to, axis in moves:
        order.insert(to, axis)
    return b.permute(x, order)


def from_start(x: Value, axis: int, index: Size) -> Size:
    """The position that an index means, which counts from the end if it is negative."""
    if not symbols_of(index):
        return index + x.shape[axis] if index < 0 else index
    return index if index.is_nonnegative else floor_mod(index, x.shape[axis])


def narrow(b: Builder, x: Value, dim: int, start: Size, length: Size) -> Value:
    if isinstance(start, Value):
        raise UnsupportedError("with a tensor as its start")
    if start not in (0, -1) or length != 1:  # One step of an empty axis fails by its shape.
        b.require(x.shape[dim] + start >= 0)
        b.require(start + length <= x.shape[dim])
    return b.narrow(x, dim, from_start(x, dim, start), length)


def select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    return b.reshape(narrow(b, x, dim, index, 1), replaced(x.shape, dim))


def repeat(b: Builder, x: Value, repeats: Sequence[Size]) -> Value:
    rank = max(x.rank, len(repeats))
    lengths = (1,) * (rank - x.rank) + x.shape
    counts = [1] * (rank - len(repeats)) + list(repeats)
    narrow_shape: list[Size] = []
    wide_shape: list[Size] = []
    for count, length in zip(counts, lengths, strict=True):
        both = count != 1 and length != 1
        narrow_shape += [1, length] if both else [length]
        wide_shape += [count, length] if both else [count * length]
    shape = [count * length for count, length in zip(counts, lengths, strict=True)]
    return b.reshape(b.expand(b.reshape(x, narrow_shape), wide_shape), shape)


def repeat_each(b: Builder, x: Value, repeats: Size, dim: int | None = None, **_: Any) -> Value:
    x, axis = (b.flatten(x), 0) if dim is None else (x, dim % x.rank)
    copies = b.expand(b.unsqueeze(x, axis + 1), replaced(x.shape, axis, x.shape[axis], repeats))
    return b.reshape(copies, replaced(x.shape, axis, x.shape[axis] * repeats))


def repeat_by_counts(b: Builder, x: Value, counts: Value, axis: int, total: Size) -> Value:
    """Repeats each position as often as `counts` says. Those add up to `total`."""
    if counts.is_constant:
        if counts.array.size == 1:
            return repeat_each(b, x, counts.array.item(), axis)
        numbers = np.arange(b.fix(x.shape[axis]))
        return b.take(x, axis, b.constant(numbers.repeat(counts.array)))
    counts = b.expand(b.flatten(b.cast(counts, "int64")), [x.shape[axis]])
    ends = b.add("cumsum", [counts], axis=0)
    sources = b.add("searchsorted", [ends, b.arange(total)], [total], right=True)
    # This is 0 for valid counts. Any others make it an index that fails.
    negative = b.reduce("sum", b.binary("minimum", counts, 0), 0)
    excess = b.binary("sub", b.reduce("sum", counts, 0), total)
    zero = b.add(
        "index_select",
        [b.arange(1), b.flatten(b.where(negative, negative, excess, "int64"))],
        axis=0,
    )
    zero.name = "repeats that are 0 or more, and add up to the result's length"
    return b.take(x, axis, b.binary("add", sources, zero))


def slice_scatter(
    b: Builder,
    x: Value,
    source: Value,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    """What `x[:, start:end:step] = source` becomes. The source's length stands for the end."""
    whole, length, source = x.shape[dim], source.shape[dim], b.cast(source, x.dtype)
    if length == whole:
        return source
    begin = _clamped(b, start or 0, whole)
    if step == 1:
        after = b.narrow(x, dim, begin + length, whole - begin - length)
        return b.cat([b.narrow(x, dim, 0, begin), source, after], dim)
    # Each position is taken from x, or from the source that is joined to its end.
    positions = b.arange(whole)
    distances = b.binary("sub", positions, begin)
    numbers = b.binary("floor_divide", distances, step)
    nearest = b.binary("maximum", b.binary("minimum", numbers, length - 1), 0)
    is_written = b.binary("eq", b.binary("mul", nearest, step), distances)
    is_written = b.binary("logical_and", is_written, b.binary("lt", nearest, length))
    indices = b.where(is_written, b.binary("add", numbers, whole), positions, "int64")
    return b.take(b.cat([x, source], dim), dim, indices)


def assigned(b: Builder, x: Value, index: Sequence[Any], value: Value, axis: int = 0) -> Value:
    """x after `x[index] = value`, from `axis` on. The index holds sizes and slices without None."""
    if not index:
        value = b.reshape(value, value.shape[max(value.rank - x.rank, 0) :])
        return b.expand(b.cast(value, x.dtype), x.shape)
    (first, *rest), whole = index, x.shape[axis]
    if not isinstance(first, slice):
        b.require(first < whole)
        b.require(first + whole >= 0)
        part = assigned(b, select(b, x, axis, first), rest, value, axis)
        return slice_scatter(b, x, b.unsqueeze(part, axis), axis, first)
    begin, end, step = _clamped(b, first.start, whole), _clamped(b, first.stop, whole), first.step
    part = x
    if (begin, end, step) != (0, whole, 1):
        shape = replaced(x.shape, axis, floor_div(most(end - begin, 0) + step - 1, step))
        part = b.add("slice", [x], shape, axis=axis, begin=begin, end=end, step=step)
    return slice_scatter(b, x, assigned(b, part, rest, value, axis + 1), axis, begin, None, step)


def _clamped(b: Builder, bound: Size, whole: Size) -> Size:
    """A slice's bound, as in Python. One that varies keeps the sign that it has in the example."""
    if isinstance(bound, int) and not 0 < abs(bound) < TO_THE_END:
        return whole if bound > 0 else 0
    from_end = substitute(bound, b.examples) < 0
    b.require(bound < 0 if from_end else bound >= 0)
    return most(whole + bound, 0) if from_end else least(bound, whole)
