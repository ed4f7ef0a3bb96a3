"""Convolution, pooling, padding and upsampling. One spatial axis is a height of 1."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Size
from ..values import UnsupportedError, Value
from .indexing import flip
from .registry import lowers

Sizes = Sequence[Size]


def _pair(axes: int, values: Sizes, height: int = 1) -> list[Size]:
    return [height, values[0]] if axes == 1 else [values[0], values[-1]]


def _on_images(b: Builder, axes: int, op: str, x: Value, *others: Any, **attributes: Any) -> Value:
    def as_images(shape: Sizes) -> tuple[Size, ...]:
        batched = (1, *shape)[-axes - 2 :]
        return (*batched[:2], *(1,) * (2 - axes), *batched[2:])

    images = b.reshape(x, as_images(x.shape))
    return b.reshape(b.add(op, [images, *others], as_images(b.shape), **attributes), b.shape)


@lowers("conv1d conv2d")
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
    dilation = _pair(axes, dilation)
    if padding == "same":
        totals = [d * (k - 1) for d, k in zip(dilation, weight.shape[2:], strict=True)][-axes:]
        x = pad(b, x, [amount for total in reversed(totals) for amount in (0, total % 2)])
        padding = [total // 2 for total in totals]
    padding = _pair(axes, (0,) if padding == "valid" else padding, 0)
    window = {"stride": _pair(axes, stride), "padding": padding, "dilation": dilation}
    return _on_images(b, axes, "conv2d", x, weight, bias, groups=groups, **window)


@lowers("convolution")
def convolution(b: Builder, *args: Any) -> Value:
    x, weight, bias, stride, padding, dilation, transposed, _, groups = args
    if transposed:
        raise UnsupportedError("that is transposed")
    return conv(b, x, weight, bias, stride, padding, dilation, groups)


def _window(axes: int, kernel: Sizes, stride: Sizes, padding: Sizes) -> dict[str, Any]:
    return {
        "kernel": _pair(axes, kernel),
        "stride": _pair(axes, stride or kernel),
        "padding": _pair(axes, padding, 0),
    }


def _max_pool(
    axes: int,
    b: Builder,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> Value:
    window = _window(axes, kernel, stride, padding) | {"dilation": _pair(axes, dilation)}
    return _on_images(b, axes, "max_pool2d", x, ceil_mode=ceil_mode, **window)


def _avg_pool(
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
    return _on_images(b, axes, "avg_pool2d", x, **_window(axes, kernel, stride, padding), **options)


def _adaptive(op: str, axes: int, b: Builder, x: Value, *_: Any) -> Value:
    lengths = zip(b.shape[-axes:], x.shape[-axes:], strict=True)
    output_size = [0 if wanted == given else wanted for wanted, given in lengths]
    return _on_images(b, axes, op, x, output_size=_pair(axes, output_size))


def _without_indices(pool: Any, b: Builder, *args: Any) -> list[Value]:
    return [pool(b, *args), b.unsupported("the indices of a max pooling")]


def _upsample(axes: int, b: Builder, x: Value, size: Sizes | None, factors: Sizes | None) -> Value:
    if size:
        return _on_images(b, axes, "upsample_nearest2d", x, output_size=_pair(axes, size))
    return _on_images(b, axes, "upsample_nearest2d", x, scale_factor=_pair(axes, factors or ()))


@lowers("upsample_linear1d.vec upsample_bilinear2d.vec")
def upsample_linear(
    b: Builder, x: Value, size: Sizes | None, align_corners: bool, factors: Sizes | None
) -> Value:
    """Each axis in turn, with the weights that PyTorch gives to the rows of an identity matrix."""
    for axis in range(2, x.rank):
        wanted = (
            {"size": b.fix(size[axis - 2])} if size else {"scale_factor": (factors or ())[axis - 2]}
        )
        identity = torch.eye(b.fix(x.shape[axis]), device="cpu")[None]
        shares = torch.nn.functional.interpolate(
            identity, mode="linear", align_corners=align_corners, **wanted
        )[0]
        weights, sources = shares.topk(min(2, len(shares)), 0)
        ones = (1,) * (x.rank - axis - 1)
        terms = [
            b.binary("mul", b.take(x, axis, b.constant(source)), b.constant(weight.view(-1, *ones)))
            for weight, source in zip(weights, sources, strict=True)
        ]
        x = reduce(partial(b.binary, "add"), terms)
    return x


for _axes in (1, 2):
    _max = partial(_max_pool, _axes)
    _adaptive_max = partial(_adaptive, "adaptive_max_pool2d", _axes)
    _adaptive_avg = partial(_adaptive, "adaptive_avg_pool2d", _axes)
    lowers(f"max_pool{_axes}d")(_max)
    lowers(f"max_pool{_axes}d_with_indices")(partial(_without_indices, _max))
    lowers(f"avg_pool{_axes}d")(partial(_avg_pool, _axes))
    lowers(f"adaptive_max_pool{_axes}d")(partial(_without_indices, _adaptive_max))
    lowers(f"adaptive_avg_pool{_axes}d _adaptive_avg_pool{_axes}d")(_adaptive_avg)
    lowers(f"upsample_nearest{_axes}d.vec")(partial(_upsample, _axes))


@lowers("pad")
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


@lowers("constant_pad_nd")
def constant_pad(b: Builder, x: Value, amounts: Sizes, value: Any = 0) -> Value:
    return pad(b, x, amounts, "constant", value)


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
