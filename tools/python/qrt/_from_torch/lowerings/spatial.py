"""Convolution, pooling, padding and upsampling. One spatial axis is a height of 1."""

from functools import partial, reduce
from typing import Any

import torch

from ..._importer.lowerings.spatial import Sizes, avg_pool, conv, max_pool, on_images, pad, pair
from ..._importer.lowerings.transposed_conv import conv_transpose
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

lowers("conv1d conv2d")(conv)
lowers("conv_transpose1d conv_transpose2d")(conv_transpose)


@lowers("convolution")
def convolution(b: Builder, *args: Any) -> Value:
    x, weight, bias, stride, padding, dilation, transposed, output_padding, groups = args
    if transposed:
        return conv_transpose(b, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(b, x, weight, bias, stride, padding, dilation, groups)


def _adaptive(op: str, axes: int, b: Builder, x: Value, *_: Any) -> Value:
    lengths = zip(b.shape[-axes:], x.shape[-axes:], strict=True)
    output_size = [0 if wanted == given else wanted for wanted, given in lengths]
    return on_images(b, axes, op, x, b.shape, output_size=pair(axes, output_size))


def _without_indices(pool: Any, b: Builder, *args: Any) -> list[Value]:
    return [pool(b, *args), b.unsupported("the indices of a max pooling")]


def _upsample(axes: int, b: Builder, x: Value, size: Sizes | None, factors: Sizes | None) -> Value:
    if size:
        return on_images(b, axes, "upsample_nearest2d", x, b.shape, output_size=pair(axes, size))
    return on_images(
        b, axes, "upsample_nearest2d", x, b.shape, scale_factor=pair(axes, factors or ())
    )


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
    _max = partial(max_pool, _axes)
    _adaptive_max = partial(_adaptive, "adaptive_max_pool2d", _axes)
    _adaptive_avg = partial(_adaptive, "adaptive_avg_pool2d", _axes)
    lowers(f"max_pool{_axes}d")(_max)
    lowers(f"max_pool{_axes}d_with_indices")(partial(_without_indices, _max))
    lowers(f"avg_pool{_axes}d")(partial(avg_pool, _axes))
    lowers(f"adaptive_max_pool{_axes}d")(partial(_without_indices, _adaptive_max))
    lowers(f"adaptive_avg_pool{_axes}d _adaptive_avg_pool{_axes}d")(_adaptive_avg)
    lowers(f"upsample_nearest{_axes}d.vec")(partial(_upsample, _axes))


lowers("pad")(pad)


@lowers("constant_pad_nd")
def constant_pad(b: Builder, x: Value, amounts: Sizes, value: Any = 0) -> Value:
    return pad(b, x, amounts, "constant", value)
