"""Ops that make a tensor from sizes. Those with constant sizes were folded before they got here."""

from typing import Any

from ..._importer.builder import Operand
from ..._importer.sizes import Size, symbols_of
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers


def _filled(b: Builder, value: Operand) -> Value:
    return b.expand(b.cast(value, b.dtype), b.shape)


@lowers("zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided empty_permuted")
def zeros(b: Builder, *_: Any, **__: Any) -> Value:
    return _filled(b, 0)


@lowers("ones ones_like new_ones")
def ones(b: Builder, *_: Any, **__: Any) -> Value:
    return _filled(b, 1)


@lowers("full full_like new_full fill scalar_tensor")
def full(b: Builder, *args: Any, **_: Any) -> Value:
    return _filled(b, args[-1])


@lowers("arange")
def arange(b: Builder, *bounds: Size, **_: Any) -> Value:
    begin, _end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    (length,) = b.shape
    if all(isinstance(n, int) or (symbols_of(n) and n.is_integer) for n in (begin, step)):
        if step == 1:
            return b.arange(length, begin)
        positions = b.binary("mul", b.arange(length), step)
    else:
        positions = b.binary("mul", b.arange(length), step, "float32")
    return positions if begin == 0 else b.binary("add", positions, begin)
