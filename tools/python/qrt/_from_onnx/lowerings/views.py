"""Operators that make tensors and shapes, or that rename, cut or join elements."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
import sympy

from ..._importer.builder import replaced
from ..._importer.lowerings import views as core
from ..._importer.lowerings.indexing import diagonal_mask, triangle
from ..._importer.sizes import Size, floor_div, least, most, size_of, symbols_of
from ..._importer.values import UnsupportedError, Value, dtype_name
from ..builder import Builder, Weights
from ..known import of_sizes
from ..reading import type_name
from .registry import lowers

# Files write "to the end" as the greatest int32 or int64, or one that is near it.
_ENDLESS = 2**31 - 2


@lowers("Identity")
def identity(b: Builder, x: Any) -> Any:
    return x


@lowers("Constant")
def constant(b: Builder, **attributes: Any) -> Value:
    ((kind, value),) = attributes.items()
    if "string" in kind or "sparse" in kind:
        raise UnsupportedError(f"with a {kind}")
    return b.constant(np.asarray(value, np.float32 if "float" in kind else None))


@lowers("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Value, *, value: Any = None) -> Value:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return b.expand(b.constant(fill), b.numbers(shape, "a shape"))


@lowers("Shape")
def shape_of(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return of_sizes(b, [b.settled(n) for n in x.shape[start:end]])


@lowers("Size")
def element_count(b: Builder, x: Value) -> Value:
    return of_sizes(b, math.prod(x.shape))


@lowers("Range")
def arange(b: Builder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    bounds = [b.number(x, "bounds") for x in (start, limit, delta)]
    first, end, step = (sympy.nsimplify(n, rational=True) for n in bounds)
    numerator, denominator = ((end - first) / step).as_numer_denom()
    length = most(floor_div(numerator + denominator - 1, denominator), 0)
    if start.dtype.startswith("int") and step == 1:
        result = b.cast(b.arange(length, size_of(first)), start.dtype)
    else:
        result = b.binary("mul", b.arange(length), delta, start.dtype)
        result = result if first == 0 else b.binary("add", result, start)
    b.ranges[result] = size_of(first), size_of(step)
    return result


@lowers("EyeLike")
def eye_like(b: Builder, x: Value, *, k: int = 0, dtype: int = 0) -> Value:
    rows, columns = x.shape
    wanted = dtype_name(np.dtype(type_name(dtype))) if dtype else x.dtype
    return b.cast(diagonal_mask(b, rows, columns, "eq", k), wanted)


@lowers("Trilu")
def trilu(b: Builder, x: Value, k: Any = 0, *, upper: int = 1) -> Value:
    op = "ge" if upper else "le"
    if not isinstance(k, Value) or b.known(k) is not None:
        result: Value = triangle(op)(b, x, b.number(k, "a diagonal"))
        return result
    rows = b.binary("add", b.unsqueeze(b.arange(x.shape[-2]), 1), k)
    return b.where(b.binary(op, b.arange(x.shape[-1]), rows), x, 0, x.dtype)


def reshaped(b: Builder, x: Value, shape: list[Size]) -> Value:
    """A reshape of a reshape is one. Files have many, which would hide what they hold."""
    while x.op == "reshape" and x.inputs[0]:
        x = x.inputs[0]
    return _transposed_in_place(b, x, shape) or b.reshape(x, shape)


def _transposed_in_place(b: Builder, x: Any, shape: list[Size]) -> Value | None:
    """PyTorch's newer exporter merges the heads of attention's keys to transpose them, and splits
    them again, which would cost a copy."""
    if x.op != "permute" or x.attributes["order"] != [0, 2, 1] or x.inputs[0].op != "reshape":
        return None
    (whole,) = x.inputs[0].inputs
    if (*whole.shape[:-2], *x.shape[1:]) != tuple(shape) or whole.shape[:-3:-1] != x.shape[1:]:
        return None
    return transpose(b, whole, perm=[*range(whole.rank - 2), -1, -2])


@lowers("Reshape")
def reshape(b: Builder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    lengths = b.numbers(shape, "a shape")
    lengths = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(lengths)]
    count = math.prod(x.shape)
    if -1 in lengths:
        lengths[lengths.index(-1)] = floor_div(count, -math.prod(lengths))
    b.equate(count, math.prod(lengths))
    return reshaped(b, x, lengths)


@lowers("Flatten")
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    return reshaped(b, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@lowers("Squeeze")
def squeeze(b: Builder, x: Value, axes: Any = None) -> Value:
    if axes is None:
        dropped = [i for i, n in enumerate(x.shape) if b.decide(sympy.Eq(n, 1))]
    else:
        dropped = b.axes(axes, x.rank)
    for axis in dropped:
        b.equate(x.shape[axis], 1)
    return reshaped(b, x, [n for i, n in enumerate(x.shape) if i not in dropped])


@lowers("Unsqueeze")
def unsqueeze(b: Builder, x: Value, axes: Any) -> Value:
    shape = list(x.shape)
    for axis in sorted(b.axes(axes, x.rank + len(b.numbers(axes, "axes")))):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


@lowers("Transpose")
def transpose(b: Builder, x: Value, *, perm: Any = None) -> Value:
    order = list(range(x.rank))[::-1] if perm is None else b.axes(perm, x.rank)
    if x.op == "permute" and x.inputs[0]:
        return b.permute(x.inputs[0], [x.attributes["order"][axis] for axis in order])
    result = b.permute(x, order)
    if x in b.weights:
        b.weights[result] = Weights(*(part.transpose(order) for part in b.weights[x]))
    return result


@lowers("Expand")
def expand(b: Builder, x: Value, shape: Value) -> Value:
    wanted = b.numbers(shape, "a shape")
    # A batch of another name may be one user, who is repeated for each item.
    batches = {*x.shape[:1], *wanted[:1]} if x.rank == len(wanted) else set()
    if len(batches) == 2 and all(isinstance(n, sympy.Symbol) for n in batches):
        b.require(sympy.Eq(x.shape[0], 1) | sympy.Eq(x.shape[0], wanted[0]))
        return b.expand(x, (wanted[0], *b.broadcast(x.shape[1:], wanted[1:])))
    return b.expand(x, b.broadcast(x.shape, wanted))


@lowers("Tile")
def tile(b: Builder, x: Value, repeats: Value) -> Value:
    return core.repeat(b, x, b.numbers(repeats, "repeats"))


@lowers("Concat")
def concat(b: Builder, *parts: Value, axis: int) -> Value:
    axis, shape = b.axis(axis, parts[0].rank), list(parts[0].shape)
    for part in parts:
        for i, (ours, theirs) in enumerate(zip(shape, part.shape, strict=True)):
            shape[i] = ours if i == axis else b.equate(ours, theirs)
    # Files write a stack this way. The library groups the lookups in one, if it can see them.
    flat = [reshaped(b, x, list(replaced(x.shape, axis))) for x in parts if x.shape[axis] == 1]
    if len(flat) == len(parts) > 1 and all(x.op == "reshape" for x in parts):
        return b.add("stack", flat, replaced(shape, axis, len(parts)), axis=axis)
    return b.cat(parts, axis)


def pieces(b: Builder, x: Value, axis: int, lengths: list[Size]) -> list[Value]:
    b.equate(x.shape[axis], sum(lengths))
    begins = accumulate(lengths, initial=0)
    return [b.narrow(x, axis, begin, n) for n, begin in zip(lengths, begins, strict=False)]


@lowers("Split")
def split(
    b: Builder, x: Value, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> tuple[Value, ...]:
    axis, count = b.axis(axis, x.rank), num_outputs or b.output_count
    if split is not None:
        return tuple(pieces(b, x, axis, b.numbers(split, "lengths")))
    step = floor_div(x.shape[axis] + count - 1, count)
    last = x.shape[axis] - step * (count - 1)
    b.require(last >= 0)
    return tuple(pieces(b, x, axis, [step] * (count - 1) + [last]))


@lowers("Slice")
def slice_axes(
    b: Builder, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Value:
    starts, ends = b.numbers(starts, "bounds"), b.numbers(ends, "bounds")
    axes = range(len(starts)) if axes is None else b.axes(axes, x.rank)
    steps = [1] * len(starts) if steps is None else b.fix(b.numbers(steps, "steps"))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = _slice(b, x, axis, start, end, step)
    return x


def _slice(b: Builder, x: Value, axis: int, start: Size, end: Size, step: int) -> Value:
    whole = x.shape[axis]
    highest = whole if step > 0 else whole - 1

    def position(bound: Size, lowest: int) -> Size:
        if not symbols_of(bound) and abs(bound) >= _ENDLESS:
            return highest if bound > 0 else lowest
        if b.decide(bound < 0):
            return most(bound + whole, lowest)
        return least(bound, highest) if bound != 0 else 0

    begin, stop = position(start, 0), position(end, 0 if step > 0 else -1)
    span = stop - begin if step > 0 else begin - stop
    if step < 0 or not (begin == 0 or stop == whole):
        span = most(span, 0)
    length = floor_div(span + abs(step) - 1, abs(step))
    if step < 0:
        return b.take(x, axis, b.binary("add", b.binary("mul", b.arange(length), step), begin))
    if length == whole:
        return x
    shape = replaced(x.shape, axis, length)
    return b.add("slice", [x], shape, axis=axis, begin=begin, end=stop, step=step)


@lowers("DepthToSpace")
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, channels, height, width), side = x.shape, blocksize
    depth = floor_div(channels, side * side)
    blocks, order = {
        "DCR": ((side, side, depth), (0, 3, 4, 1, 5, 2)),
        "CRD": ((depth, side, side), (0, 1, 4, 2, 5, 3)),
    }[mode]
    x = b.permute(b.reshape(x, (batch, *blocks, height, width)), order)
    return b.reshape(x, (batch, depth, height * side, width * side))


@lowers("SpaceToDepth")
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, channels), side = x.shape[:2], blocksize
    rows, columns = (floor_div(n, side) for n in x.shape[2:])
    order = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    x = b.permute(b.reshape(x, (batch, channels, rows, side, columns, side)), order)
    return b.reshape(x, (batch, channels * side * side, rows, columns))
