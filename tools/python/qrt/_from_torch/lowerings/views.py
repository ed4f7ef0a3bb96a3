"""Ops that rename, cut or join elements."""

from collections.abc import Sequence
from typing import Any

from torch.utils._sympy.functions import FloorDiv

from ..._importer.lowerings.views import (
    TO_THE_END,
    assigned,
    move_axes,
    narrow,
    repeat,
    repeat_by_counts,
    repeat_each,
    select,
    slice_scatter,
)
from ..._importer.sizes import Size, symbols_of
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from ..sizes import size_of
from .registry import lowers


@lowers("alias clone contiguous detach lift_fresh_copy positive resolve_conj resolve_neg")
def same(b: Builder, x: Value, *_: Any, **__: Any) -> Value:
    return x


@lowers("to _to_copy type_as prims::convert_element_type")
def cast(b: Builder, x: Value, *_: Any, **__: Any) -> Value:
    return b.cast(x, b.dtype)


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


lowers("movedim moveaxis")(move_axes)


@lowers("slice")
def slice_axis(
    b: Builder, x: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    end = None if isinstance(end, int) and end >= TO_THE_END else end
    if start in (None, 0) and end is None and step == 1:
        return x
    return b.add("slice", [x], b.shape, axis=dim % x.rank, begin=start, end=end, step=step)


lowers("narrow")(narrow)
lowers("select")(select)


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


lowers("repeat tile")(repeat)
lowers("repeat_interleave.self_int")(repeat_each)


@lowers("repeat_interleave.self_Tensor")
def repeat_interleave(
    b: Builder, x: Value, repeats: Value, dim: int | None = None, output_size: Size = None
) -> Value:
    x, axis = (b.flatten(x), 0) if dim is None else (x, dim % x.rank)
    total = b.shape[axis] if output_size is None else output_size
    if not repeats.is_constant and not symbols_of(total) <= b.examples.keys():
        raise UnsupportedError("with a length that depends on the data (pass it output_size)")
    return repeat_by_counts(b, x, repeats, axis, total)


@lowers("copy")
def copy(b: Builder, _: Value, source: Value, non_blocking: bool = False) -> Value:
    return b.expand(b.cast(source, b.dtype), b.shape)


lowers("slice_scatter")(slice_scatter)


@lowers("select_scatter")
def select_scatter(b: Builder, x: Value, source: Value, dim: int, index: Size) -> Value:
    return assigned(b, x, [*[slice(0, TO_THE_END, 1)] * (dim % x.rank), index], source)
