"""Matrix products and normalisation layers."""

import math
from functools import partial
from typing import Any

from ..._importer.builder import replaced
from ..._importer.lowerings import layers as core
from ..._importer.lowerings import products
from ..._importer.lowerings.reductions import norm
from ..._importer.lowerings.spatial import pad
from ..._importer.sizes import floor_div
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers
from .views import transpose
from .weights import with_codes


@lowers("MatMul")
def matmul(b: Builder, x: Value, y: Value) -> Value:
    b.equate(x.shape[-1], y.shape[-min(2, y.rank)])
    b.broadcast(x.shape[:-2], y.shape[:-2])
    if y in b.weights and y.rank == 2:
        return with_codes(b, x, transpose(b, y), 1, partial(products.linear, b))
    return products.matmul(b, x, y)


@lowers("Gemm")
def gemm(
    b: Builder,
    x: Value,
    y: Value,
    bias: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    x = b.transpose(x) if transA and x.rank > 1 else x
    y = transpose(b, y) if transB else y
    product = b.scaled(matmul(b, x, y), alpha)
    if bias is None or beta == 0:
        return product
    b.broadcast(product.shape, bias.shape)
    return b.binary("add", product, b.scaled(bias, beta))


@lowers("Einsum")
def einsum(b: Builder, *operands: Value, equation: str) -> Value:
    lengths: dict[str, list[Any]] = {}
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    for x, term in zip(operands, terms, strict=True):
        for label, length in zip(products.labels_of(term, x.rank), x.shape, strict=True):
            lengths.setdefault(label, []).append([length])
    for shapes in lengths.values():
        b.broadcast(*shapes)
    return products.einsum(b, equation, operands)


@lowers("Attention")
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *caches: Value | None,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    **others: Any,
) -> Value | None:
    """The plain form, which is one op. The standard's definition serves for the others."""
    if caches or b.output_count > 1 or any(n > 0 or "window" in k for k, n in others.items()):
        return None
    if mask and (mask.shape[-1] != key.shape[-2] or mask.dtype not in ("bool", "float32")):
        return None
    is_joined = query.rank == 3

    def by_head(x: Value, heads: int) -> Value:
        shape = (*x.shape[:2], heads, floor_div(x.shape[2], heads))
        return b.transpose(b.reshape(x, shape), 1, 2)

    if is_joined:
        query = by_head(query, q_num_heads)
        key, value = by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    b.broadcast(query.shape[:1], key.shape[:1], value.shape[:1])
    b.equate(key.shape[2], value.shape[2])
    b.broadcast((*query.shape[:3], key.shape[2]), mask.shape if mask else ())
    y = products.attention(b, query, key, value, mask, 0, bool(is_causal), scale, True)
    if is_joined:
        y = b.reshape(b.transpose(y, 1, 2), (y.shape[0], y.shape[2], y.shape[1] * y.shape[3]))
    return y


@lowers("BatchNormalization")
def batch_norm(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Value:
    if training_mode or b.output_count > 1 or not spatial:
        raise UnsupportedError("that takes its statistics from the batch")
    b.equate(x.shape[1], mean.shape[0])
    if mean.is_constant and variance.is_constant:
        return core.normalize_channels(b, x, scale, bias, mean, variance, epsilon)
    gain = b.binary("mul", scale, b.add("rsqrt", [b.binary("add", variance, epsilon)]))
    shift = b.binary("sub", bias, b.binary("mul", mean, gain))
    return core.affine(b, x, gain, shift, core.per_channel(x))


@lowers("LayerNormalization")
def layer_norm(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, ...]:
    axes = list(range(b.axis(axis, x.rank), x.rank))
    shape = b.broadcast(x.shape, scale.shape)[axes[0] :]
    if all(part.shape == shape for part in (scale, bias) if part):
        result = core.layer_norm(b, x, shape, scale, bias, epsilon)
    else:
        result = b.binary("mul", core.layer_norm(b, x, shape, eps=epsilon), scale)
        result = b.binary("add", result, bias) if bias else result
    mean = b.reduce("mean", x, axes, True)
    variance = b.reduce("mean", b.binary("pow", b.binary("sub", x, mean), 2), axes, True)
    return result, mean, b.add("rsqrt", [b.binary("add", variance, epsilon)])


@lowers("RMSNormalization")
def rms_norm(
    b: Builder,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    b.broadcast(x.shape, scale.shape)
    return b.binary("mul", core.rms_norm(b, x, x.shape[axis:], None, epsilon), scale)


@lowers("InstanceNormalization")
def instance_norm(
    b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    channels = b.equate(x.shape[1], scale.shape[0])
    # PyTorch writes a group norm as this with ones and zeros, and then its own weights.
    weight, shift = (
        None if part.is_constant and (part.array == neutral).all() else part
        for part, neutral in ((scale, 1), (bias, 0))
    )
    return core.group_norm(b, x, b.fix(channels), weight, shift, epsilon)


@lowers("LpNormalization")
def lp_norm(b: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    return divided_by(b, x, norm(b, x, p, axis, True))


def divided_by(b: Builder, x: Value, size: Value) -> Value:
    """A vector of zeros stays that."""
    return b.binary("div", x, b.where(b.binary("eq", size, 0), 1, size))


@lowers("LRN")
def local_response_norm(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    amounts = [0, 0] * (x.rank - 2) + [(size - 1) // 2, size // 2]
    squares = pad(b, b.binary("pow", x, 2), amounts)
    planes = b.reshape(squares, (x.shape[0], 1, squares.shape[1], math.prod(x.shape[2:])))
    shape = replaced(planes.shape, 2, x.shape[1])
    means = b.reshape(
        b.add("avg_pool2d", [planes], shape, kernel=[size, 1], stride=[1, 1]), x.shape
    )
    return b.binary("div", x, b.binary("pow", b.binary("add", b.scaled(means, alpha), bias), beta))
