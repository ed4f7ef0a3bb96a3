"""Ops that rename, cut or join elements."""

from collections.abc import Sequence
from typing import Any

from torch.utils._sympy.functions import FloorDiv, PythonMod

from ..builder import Builder, replaced
from ..sizes import Size, size_of, symbols_of
from ..values import UnsupportedError, Value
from .registry import lowers

_TO_THE_END = 2**62


@lowers("alias clone contiguous detach lift_fresh_copy positive resolve_conj resolve_neg")
@lowers("to _to_copy type_as prims::convert_element_type")
def same(b: Builder, x: Value, *_: Any, **__: Any) -> Value:
    """Every result is cast to the dtype that PyTorch gives it."""
    return x


@lowers("view _unsafe_view reshape view_as reshape_as flatten unflatten unsqueeze ravel")
def reshape(b: Builder, x: Value, *_: Any) -> Value:
    if b.dtype != x.dtype:
        raise UnsupportedError("as another dtype")
    return b.reshape(x, b.shape)


@lowers("expand expand_as broadcast_to")
def expand(b: Builder, x: Value, *_: Any, implicit: bool = False) -> Value:
    return b.expand(x, b.shape)


@lowers("broadcast_tensors")
def broadcast_tensors(b: Builder, tensors: Sequence[Value]) -> list[Value]:
    return [b.expand(x, b.shape) for x in tensors]


lowers("permute")(Builder.permute)
lowers("transpose swapaxes swapdims mT")(Builder.transpose)


@lowers("t numpy_T")
def reverse_axes(b: Builder, x: Value) -> Value:
    return b.permute(x, range(x.rank)[::-1])


@lowers("movedim moveaxis")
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


@lowers("slice")
def slice_axis(
    b: Builder, x: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    end = None if isinstance(end, int) and end >= _TO_THE_END else end
    if start in (None, 0) and end is None and step == 1:
        return x
    return b.add("slice", [x], b.shape, axis=dim % x.rank, begin=start, end=end, step=step)


def from_start(x: Value, axis: int, index: Size) -> Size:
    """The position that an index means, which counts from the end if it is negative."""
    if not symbols_of(index):
        return index + x.shape[axis] if index < 0 else index
    return index if index.is_nonnegative else PythonMod(index, x.shape[axis])


@lowers("narrow")
def narrow(b: Builder, x: Value, dim: int, start: Size, length: Size) -> Value:
    if isinstance(start, Value):
        raise UnsupportedError("with a tensor as its start")
    if start not in (0, -1) or length != 1:  # One step of an empty axis fails by its shape.
        b.require(x.shape[dim] + start >= 0)
        b.require(start + length <= x.shape[dim])
    return b.narrow(x, dim, from_start(x, dim, start), length)


@lowers("select")
def select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    return b.reshape(narrow(b, x, dim, index, 1), replaced(x.shape, dim))


@lowers("unbind")
def unbind(b: Builder, x: Value, dim: int = 0) -> list[Value]:
    return [select(b, x, dim, index) for index in range(b.fix(x.shape[dim]))]


@lowers("split.Tensor unsafe_split")
def split_evenly(b: Builder, x: Value, step: Size, dim: int = 0) -> list[Value]:
    """The number of pieces is that of the example, so other lengths must give the same."""
    whole, last = x.shape[dim], (len(b.result) - 1) * step
    b.require(whole <= last + step)
    if last != 0:
        b.require(whole > last)
    pieces = [b.narrow(x, dim, i * step, step) for i in range(len(b.result) - 1)]
    return [*pieces, b.narrow(x, dim, last, whole - last)]


@lowers("chunk unsafe_chunk")
def chunk(b: Builder, x: Value, chunks: int, dim: int = 0) -> list[Value]:
    return split_evenly(b, x, size_of(FloorDiv(x.shape[dim] + chunks - 1, chunks)), dim)


@lowers("split split_with_sizes tensor_split.sections tensor_split.indices")
def split(b: Builder, x: Value, _: Any, dim: int = 0) -> list[Value]:
    parts, begin = [], 0
    for result in b.result:
        length = b.size(result.shape[dim])
        parts.append(b.narrow(x, dim, begin, length))
        begin += length
    return parts


@lowers("cat concat concatenate")
def cat(b: Builder, tensors: Sequence[Value], dim: int = 0) -> Value:
    return b.cat([b.cast(x, b.dtype) for x in tensors if x.rank == len(b.shape)], dim)


@lowers("stack")
def stack(b: Builder, tensors: Sequence[Value], dim: int = 0) -> Value:
    return b.add("stack", [b.cast(x, b.dtype) for x in tensors], b.shape, axis=dim % len(b.shape))


@lowers("repeat tile")
def repeat(b: Builder, x: Value, repeats: Sequence[Size]) -> Value:
    rank = len(b.shape)
    lengths = (1,) * (rank - x.rank) + x.shape
    counts = [1] * (rank - len(repeats)) + list(repeats)
    narrow_shape: list[Size] = []
    wide_shape: list[Size] = []
    for count, length in zip(counts, lengths, strict=True):
        both = count != 1 and length != 1
        narrow_shape += [1, length] if both else [length]
        wide_shape += [count, length] if both else [count * length]
    return b.reshape(b.expand(b.reshape(x, narrow_shape), wide_shape), b.shape)


@lowers("repeat_interleave.self_int")
def repeat_each(b: Builder, x: Value, repeats: Size, dim: int | None = None, **_: Any) -> Value:
    x, axis = (b.flatten(x), 0) if dim is None else (x, dim % x.rank)
    copies = b.expand(b.unsqueeze(x, axis + 1), replaced(x.shape, axis, x.shape[axis], repeats))
    return b.reshape(copies, replaced(x.shape, axis, x.shape[axis] * repeats))


@lowers("copy")
def copy(b: Builder, _: Value, source: Value, non_blocking: bool = False) -> Value:
    return b.expand(b.cast(source, b.dtype), b.shape)


@lowers("slice_scatter")
def slice_scatter(
    b: Builder,
    x: Value,
    source: Value,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    """What `x[:, start:end] = source` becomes."""
    if step != 1:
        raise UnsupportedError("with a step")
    whole, length = x.shape[dim], source.shape[dim]
    if length == whole:
        return b.cast(source, x.dtype)
    start = b.fix(start or 0)
    begin = min(start, b.fix(whole)) if start >= 0 else max(b.fix(whole) + start, 0)
    after = b.narrow(x, dim, begin + length, whole - begin - length)
    return b.cat([b.narrow(x, dim, 0, begin), b.cast(source, x.dtype), after], dim)


@lowers("select_scatter")
def select_scatter(b: Builder, x: Value, source: Value, dim: int, index: Size) -> Value:
    return slice_scatter(b, x, b.unsqueeze(source, dim), dim, index)
