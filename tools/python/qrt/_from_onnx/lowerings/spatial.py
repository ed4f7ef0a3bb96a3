"""Convolution, pooling and padding."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import sympy

from ..._importer.builder import replaced
from ..._importer.lowerings import spatial as core
from ..._importer.lowerings.transposed_conv import conv_transpose
from ..._importer.sizes import symbols_of
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder, Weights
from .registry import lowers
from .weights import dequantized, with_codes

# Amounts that vary go into every later length. Longer ones, as for a strided layer, are fixed.
_MAX_OPERATIONS = 12
_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


class Window(NamedTuple):
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]  # The padding of each spatial axis.
    after: list[int]


def window_of(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
) -> Window:
    axes = len(kernel_shape)
    if axes > 2:
        raise UnsupportedError("in three dimensions")
    strides, dilations = list(strides or [1] * axes), list(dilations or [1] * axes)
    pads = list(pads or [0] * 2 * axes)
    if auto_pad.startswith("SAME"):
        for axis, step in enumerate(strides):
            length = 1 if step == 1 else b.fix(x.shape[2 + axis])
            reach = (kernel_shape[axis] - 1) * dilations[axis] + 1
            total = max((length - 1) // step * step + reach - length, 0)
            pads[axis], pads[axes + axis] = _halves(total, auto_pad)
    return Window(list(kernel_shape), strides, dilations, pads[:axes], pads[axes:])


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    first = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return first, total - first


def _padded(
    b: Builder, x: Value, before: Sequence[int], after: Sequence[int], *mode_and_value: Any
) -> Value:
    """The amounts are those of the last axes."""
    amounts = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    return core.pad(b, x, amounts, *mode_and_value)


@lowers("Conv")
def conv(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    **options: Any,
) -> Value:
    options["kernel_shape"] = weight.shape[2:]
    w = window_of(b, x, **options)
    b.equate(x.shape[1], weight.shape[1] * group)
    # The library pads both sides of an axis alike.
    even = list(map(min, w.before, w.after))
    x = _padded(b, x, *([n - m for n, m in zip(s, even, strict=True)] for s in (w.before, w.after)))
    if weight.rank == 3 and weight in b.weights:
        parts = Weights(*(part[:, :, None] for part in b.weights[weight]))
        images, weight = b.unsqueeze(x, 2), dequantized(b, parts, weight.name)
        strides, dilations, pads = [1, *w.strides], [1, *w.dilations], [0, *even] * 2
        y = conv(
            b, images, weight, bias, group=group, strides=strides, dilations=dilations, pads=pads
        )
        return b.reshape(y, (*y.shape[:2], y.shape[3]))

    def layer(x: Value, weight: Value) -> Value:
        return core.conv(b, x, weight, bias, w.strides, even, w.dilations, group)

    return with_codes(b, x, weight, group, layer)


@lowers("ConvTranspose")
def transposed_conv(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **options: Any,
) -> Value:
    options["kernel_shape"] = weight.shape[2:]
    w = window_of(b, x, **options)
    b.equate(x.shape[1], weight.shape[0])
    before, added = [], []
    for axis, (kernel, step, gap, first, last) in enumerate(zip(*w, strict=True)):
        extra = output_padding[axis] if output_padding else 0
        total = (
            extra + (kernel - 1) * gap + 1 - step
        )  # What to cut, to multiply the length by step.
        if output_shape:
            total += b.fix(x.shape[2 + axis]) * step - output_shape[axis - len(w.kernel)]
        cuts = first, last
        if output_shape or auto_pad.startswith("SAME"):
            cuts = _halves(total, auto_pad)
        before.append(cuts[0])
        added.append(extra + cuts[0] - cuts[1])
    return conv_transpose(b, x, weight, bias, w.strides, before, added, group, w.dilations)


def _is_plain(w: Window) -> bool:
    """Whether the library's pools take this padding."""
    return w.before == w.after and all(2 * n <= k for n, k in zip(w.before, w.kernel, strict=True))


def _after_last_window(b: Builder, x: Value, w: Window, ceil_mode: int) -> list[int]:
    """The padding at the end that gives as many whole windows as `ceil_mode` gives windows."""
    if not ceil_mode:
        return w.after
    amounts = []
    for length, (kernel, step, gap, before, after) in zip(
        x.shape[2:], zip(*w, strict=True), strict=True
    ):
        end, reach = b.fix(length) + before, (kernel - 1) * gap + 1
        last = min(end + after - reach + step - 1, end - 1) // step * step
        amounts.append(max(last + reach - end, after))
    return amounts


@lowers("MaxPool")
def max_pool(
    b: Builder, x: Value, *, ceil_mode: int = 0, storage_order: int = 0, **options: Any
) -> Value:
    w = window_of(b, x, **options)
    pool = partial(core.max_pool, len(w.kernel), b)
    if _is_plain(w):
        return pool(x, w.kernel, w.strides, w.before, w.dilations, bool(ceil_mode))
    x = _padded(b, x, w.before, _after_last_window(b, x, w, ceil_mode), "constant", -math.inf)
    return pool(x, w.kernel, w.strides, [0], w.dilations)


def _window_sums(b: Builder, x: Value, w: Window, after: list[int]) -> Value:
    if any(gap != 1 for gap in w.dilations):
        raise UnsupportedError("with dilations")
    padded = _padded(b, x, w.before, after)
    return core.avg_pool(len(w.kernel), b, padded, w.kernel, w.strides, divisor=1)


@lowers("AveragePool")
def average_pool(
    b: Builder, x: Value, *, ceil_mode: int = 0, count_include_pad: int = 0, **options: Any
) -> Value:
    w = window_of(b, x, **options)
    if _is_plain(w) and all(gap == 1 for gap in w.dilations):
        flags = bool(ceil_mode), bool(count_include_pad)
        return core.avg_pool(len(w.kernel), b, x, w.kernel, w.strides, w.before, *flags)
    after = _after_last_window(b, x, w, ceil_mode)
    ones = b.expand(b.scalar(1, "float32"), (1, 1, *x.shape[2:]))
    if count_include_pad:
        ones = _padded(b, ones, w.before, w.after, "constant", 1)
        beyond = [n - m for n, m in zip(after, w.after, strict=True)]
        counts = _window_sums(b, ones, w._replace(before=[0] * len(after)), beyond)
    else:
        counts = _window_sums(b, ones, w, after)
    return b.binary("div", _window_sums(b, x, w, after), counts)


@lowers("LpPool")
def lp_pool(b: Builder, x: Value, *, p: float = 2, ceil_mode: int = 0, **options: Any) -> Value:
    w = window_of(b, x, **options)
    powers = b.binary("pow", b.add("abs", [x]), p)
    return b.binary(
        "pow", _window_sums(b, powers, w, _after_last_window(b, x, w, ceil_mode)), 1 / p
    )


@lowers("Pad")
def pad(
    b: Builder, x: Value, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Value:
    amounts = b.numbers(pads, "amounts")
    axes = list(range(x.rank)) if axes is None else b.axes(axes, x.rank)
    fill = 0 if value is None else next(iter(b.numbers(value, "a value")), 0)
    before, after = [0] * x.rank, [0] * x.rank
    for axis, first, last in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        is_short = sympy.count_ops(first) + sympy.count_ops(last) <= _MAX_OPERATIONS
        if mode == "constant" and symbols_of(first, last) and is_short:
            x = _joined_with_fill(b, x, axis, first, last, fill)
        else:
            before[axis], after[axis] = first, last
    return _padded(b, x, before, after, _MODES[mode], fill)


def _joined_with_fill(b: Builder, x: Value, axis: int, first: Any, last: Any, fill: float) -> Value:
    """The amounts of the library's pad cannot vary."""
    blocks = []
    for amount in (first, last):
        b.require(amount >= 0)
        blocks.append(b.expand(b.scalar(fill, x.dtype), replaced(x.shape, axis, amount)))
    return b.cat([blocks[0], x, blocks[1]], axis)
