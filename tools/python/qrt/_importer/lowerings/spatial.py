"""Convolution, pooling, padding and upsampling. One spatial axis is a height of 1."""

from collections.abc import Sequence
from typing import Any

from ..builder import Builder, replaced
from ..sizes import Size, floor_div, least
from ..values import UnsupportedError, Value
from .indexing import flip

Sizes = Sequence[Size]


def pair(axes: int, values: Sizes, height: int = 1) -> list[Size]:
    return [height, values[0]] if axes == 1 else [values[0], values[-1]]


def on_images(
    b: Builder, axes: int, op: str, x: Value, shape: Sizes, *others: Any, **attributes: Any
) -> Value:
    """The node for an `x` with one or two spatial axes, whose result has `shape`."""

    def as_images(shape: Sizes) -> tuple[Size, ...]:
        batched = (1, *shape)[-axes - 2 :]
        return (*batched[:2], *(1,) * (2 - axes), *batched[2:])

    images = b.reshape(x, as_images(x.shape))
    return b.reshape(b.add(op, [images, *others], as_images(shape), **attributes), shape)


def _swept(
    x: Value,
    axes: int,
    kernel: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes = (1, 1),
    ceil_mode: bool = False,
) -> tuple[Size, ...]:
    """The shape of x, with the count of the window's places on each spatial axis."""
    counts = []
    for axis in range(-axes, 0):
        padded, step = x.shape[axis] + padding[axis], stride[axis]
        room = padded + padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1
        # A window that would start in the padding at the end does not count.
        last = least(room + step - 1, padded - 1) if ceil_mode else room
        counts.append(floor_div(last, step) + 1)
    return (*x.shape[:-axes], *counts)


def conv(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = (1,),
    padding: Any = (0,),
    dilation: Sizes = (1,),
    groups: int = 1,
) -> Value:
    axes = weight.rank - 2
    if axes > 2:
        raise UnsupportedError("in three dimensions")
    if weight.op != "constant" or (bias and bias.op != "constant"):
        raise UnsupportedError("with weights that are computed at run time")
    weight = b.unsqueeze(weight, 2) if axes == 1 else weight
    dilation = pair(axes, dilation)
    if padding == "same":
        totals = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)][-axes:]
        x = pad(b, x, [amount for total in reversed(totals) for amount in (0, total % 2)])
        padding = [total // 2 for total in totals]
    padding = pair(axes, (0,) if padding == "valid" else padding, 0)
    window = {"stride": pair(axes, stride), "padding": padding, "dilation": dilation}
    shape = replaced(_swept(x, axes, weight.shape[2:], **window), -axes - 1, weight.shape[0])
    return on_images(b, axes, "conv2d", x, shape, weight, bias, groups=groups, **window)


def _window(axes: int, kernel: Sizes, stride: Sizes, padding: Sizes) -> dict[str, Any]:
    return {
        "kernel": pair(axes, kernel),
        "stride": pair(axes, stride or kernel),
        "padding": pair(axes, padding, 0),
    }


def max_pool(
    axes: int,
    b: Builder,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> Value:
    window = _window(axes, kernel, stride, padding) | {"dilation": pair(axes, dilation)}
    shape = _swept(x, axes, ceil_mode=ceil_mode, **window)
    return on_images(b, axes, "max_pool2d", x, shape, ceil_mode=ceil_mode, **window)


def avg_pool(
    axes: int,
    b: Builder,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    options = {"ceil_mode": ceil_mode, "exclude_padding": not count_include_pad, "divisor": divisor}
    window = _window(axes, kernel, stride, padding)
    shape = _swept(x, axes, ceil_mode=ceil_mode, **window)
    return on_images(b, axes, "avg_pool2d", x, shape, **window, **options)


def pad(b: Builder, x: Value, amounts: Sizes, mode: str = "constant", value: Any = None) -> Value:
    amounts = b.fix(amounts)
    if not any(amounts):
        return x
    if mode != "constant":
        for axis in range(len(amounts) // 2):
            x = _extend(b, x, -1 - axis, amounts[2 * axis], amounts[2 * axis + 1], mode)
        return x
    listed = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    before, after = listed[-2::-2], listed[::-2]
    shape = [sum(lengths) for lengths in zip(x.shape, before, after, strict=True)]
    if value and abs(b.fix(value)) > 3.4e38:
        inside = pad(b, b.expand(b.scalar(1, "bool"), x.shape), amounts)
        return b.where(inside, pad(b, x, amounts), value)
    return b.add("pad", [x], shape, before=before, after=after, value=value and float(b.fix(value)))


def _extend(b: Builder, x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    if min(before, after) < 0:
        raise UnsupportedError(f"that crops in mode {mode!r}")
    length = x.shape[axis]

    def border(count: int, at_start: bool) -> list[Value]:
        if not count:
            return []
        if mode == "replicate":
            return [b.narrow(x, axis, 0 if at_start else length - 1, 1)] * count
        b.require(length >= count + int(mode == "reflect"))
        if mode == "circular":
            return [b.narrow(x, axis, length - count if at_start else 0, count)]
        return [flip(b, b.narrow(x, axis, 1 if at_start else length - count - 1, count), [axis])]

    return b.cat([*border(before, True), x, *border(after, False)], axis)
