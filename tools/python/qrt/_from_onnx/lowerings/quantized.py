"""Quantizing, dequantizing, and the operators on codes.

Each of those is the float operator between a dequantize and a rounding, which the core's codes.py
turns into a node on codes where the library has one.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._importer.codes import LIMITS, codes_behind, rounded
from ..._importer.lowerings.elementwise import clamp, round_to_even
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder, Product, Weights
from ..reading import type_name
from .indexing import gather
from .layers import matmul
from .registry import Lowering, lowers
from .spatial import conv
from .weights import dequantized

# They choose among the elements of their first input, so they may as well act on its floats.
_CHOOSE = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Expand", "MaxPool"}
_CHOOSE |= {"Gather"}
_READ_CODES = {"DequantizeLinear", "QLinearMatMul", "QLinearConv", "MatMulInteger", "ConvInteger"}
_READ_CODES |= {"Identity", "Shape", "Size"}
# Sums of this many products of two codes are exact in float32.
_EXACT_DEPTH = 2**24 // 255**2


def on_quantized(
    b: Builder, op: str, lowering: Lowering, inputs: Sequence[Any], attributes: dict[str, Any]
) -> Any:
    """Calls a lowering, whose inputs may be codes or an integer product that awaits its scales."""
    lower = partial(lowering, b, **attributes)
    first = inputs[0] if inputs and isinstance(inputs[0], Value) else None
    if first and first in b.unscaled and op == "Cast":
        result = first if first.op == "unsupported" else lower(first)
        b.unscaled[result] = b.unscaled[first]
        return result
    if (
        op == "Add"
        and first
        and first in b.unscaled
        and (biased := _with_bias(b, first, inputs[1]))
    ):
        return biased
    if op in _READ_CODES or not any(isinstance(x, Value) and x in b.floats for x in inputs):
        return lower(*inputs)
    if op == "Cast":
        is_same = type_name(attributes["to"]) == inputs[0].dtype
        return first if is_same else lower(_as_numbers(b, inputs[0]))
    if op == "Clip" and first in b.floats:  # For codes of fewer than 8 bits.
        scale, zero_point, _ = _qparams(inputs[0])
        bounds = [x and (b.number(x, "bounds") - zero_point) * scale for x in inputs[1:]]
        b.dtype = "float32"
        return _codes(b, clamp(b, b.floats[inputs[0]], *bounds), *_qparams(inputs[0]))
    if op not in _CHOOSE or first not in b.floats:
        raise UnsupportedError("of codes")
    b.dtype = "float32"
    return _codes(b, lower(b.floats[inputs[0]], *inputs[1:]), *_qparams(inputs[0]))


def _with_bias(b: Builder, sums: Value, steps: Any) -> Value | None:
    """Older files divide a bias by the scales at run time, and add it to the integer product."""
    shape = steps.shape
    while steps.op in ("reshape", "cast"):
        steps = steps.inputs[0]
    ratio: Any = b.floors.get(steps)
    if not ratio or ratio.op != "div" or not ratio.inputs[0].is_constant or b.unscaled[sums].bias:
        return None
    product, bias = b.unscaled[sums], b.reshape(ratio.inputs[0], shape)
    result = b.unsupported("an integer product whose bias has other scales").copy(shape=sums.shape)
    b.unscaled[result] = Product(
        product.scales, lambda scales: b.binary("add", product.scaled(scales), bias), ratio
    )
    return result


def _qparams(codes: Value) -> tuple[float, int, str]:
    return codes.options["scale"], codes.options["zero_point"], codes.dtype


def _codes(b: Builder, x: Value, scale: float, zero_point: int, dtype: str) -> Value:
    floats = rounded(b, x, scale, zero_point, dtype)
    codes = codes_behind(floats)
    assert codes
    b.floats[codes] = floats
    return codes


def _as_numbers(b: Builder, codes: Value) -> Value:
    """The codes themselves, as floats."""
    if codes not in b.floats:
        return b.cast(codes, "float32")
    scale, zero_point, _ = _qparams(codes)
    if scale == 1 and zero_point == 0:
        return b.floats[codes]
    return b.binary("add", _round(b, b.binary("div", b.floats[codes], scale)), zero_point)


def _round(b: Builder, x: Value) -> Value:
    b.dtype = "float32"
    return round_to_even(b, x)


def _single(scale: Value, zero_point: Value | None) -> tuple[float, int] | None:
    """The qparams, if they are constants and the same for the whole tensor."""
    if all(x.is_constant and x.array.size == 1 for x in (scale, zero_point) if x):
        return float(scale.array.item()), int(zero_point.array.item()) if zero_point else 0
    return None


def _spread(b: Builder, qparam: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point, in a shape that broadcasts against x."""
    if block_size:
        blocks = np.arange(b.fix(x.shape[axis])) // block_size
        if qparam.is_constant:
            return b.constant(qparam.array.take(blocks, axis))
        return b.take(qparam, axis, b.constant(blocks))
    if qparam.shape in ((), (1,)):
        return b.reshape(qparam, (1,) * x.rank)
    axis = b.axis(axis, x.rank)
    return b.reshape(qparam, [qparam.shape[0] if i == axis else 1 for i in range(x.rank)])


@lowers("QuantizeLinear")
def quantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Value:
    dtype = type_name(output_dtype) if output_dtype else "uint8"
    if zero_point:
        dtype = zero_point.array.dtype.name if zero_point.is_constant else zero_point.dtype
    if dtype not in LIMITS:
        raise UnsupportedError(f"to {dtype}")
    x = b.cast(x, "float32")
    if single := _single(scale, zero_point):
        return _codes(b, x, *single, dtype)
    steps = _round(b, b.binary("div", x, _spread(b, scale, x, axis, block_size)))
    if zero_point:
        steps = b.binary("add", steps, _spread(b, _as_numbers(b, zero_point), x, axis, block_size))
    return _codes(b, steps, 1, 0, dtype)


@lowers("DequantizeLinear")
def dequantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    single = _single(scale, zero_point)
    if x in b.floats and single == _qparams(x)[:2]:
        return b.floats[x]
    if x in b.lookups and single:
        table, indices = b.lookups[x]
        return gather(b, dequantize(b, table, scale, zero_point), indices)
    spread = partial(_spread, b, x=x, axis=axis, block_size=block_size)
    if all(part.is_constant for part in (x, scale, zero_point) if part):
        # Only codes of up to 8 bits become int16, which marks them as ones that can be kept.
        is_short = "int" in x.array.dtype.name and x.array.dtype.itemsize == 1
        kind: Any = np.int16 if is_short else np.float64
        steps = x.array.astype(kind) - (spread(zero_point).array.astype(kind) if zero_point else 0)
        weights = Weights(np.asarray(steps), spread(scale).array.astype(np.float32))
        return dequantized(b, weights, x.name.removesuffix("_quantized"))
    numbers = _as_numbers(b, x)
    if zero_point:
        numbers = b.binary("sub", numbers, spread(_as_numbers(b, zero_point)))
    floats = b.binary("mul", numbers, spread(scale))
    # An input that is codes already can go on as codes.
    return rounded(b, floats, *single, x.dtype) if single and x.dtype in LIMITS else floats


def _unpacked(packed: Any, bits: int, rows: int) -> Any:
    """The codes in each row's bytes, low bits first."""
    codes = packed.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
    return codes.reshape(rows, -1).astype(np.int16)


@lowers("MatMulNBits", "com.microsoft")
def matmul_in_blocks(
    b: Builder,
    x: Value,
    codes: Value,
    scales: Value,
    zero_points: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    if g_idx or weight_prepacked or bits not in (2, 4, 8):
        raise UnsupportedError("with g_idx, prepacked weights, or other than 2, 4 or 8 bits")
    if not all(part.is_constant for part in (codes, scales, zero_points) if part):
        raise UnsupportedError("with weights that are computed at run time")
    blocks = np.arange(K) // block_size
    middle: Any = 2 ** (bits - 1)
    if zero_points:
        given = zero_points.array
        middle = _unpacked(given, bits, N) if given.dtype == np.uint8 else given.reshape(N, -1)
        middle = middle[:, blocks].astype(np.float32 if given.dtype.kind == "f" else np.int16)
    steps = _unpacked(codes.array, bits, N)[:, :K] - middle
    weights = Weights(steps.T, scales.array.reshape(N, -1)[:, blocks].T.astype(np.float32))
    product = matmul(b, x, dequantized(b, weights, codes.name))
    return b.binary("add", product, bias) if bias else product


@lowers("QLinearMatMul")
def quantized_matmul(b: Builder, *inputs: Value) -> Value:
    x, y = dequantize(b, *inputs[:3], axis=-2), dequantize(b, *inputs[3:6], axis=-1)
    return quantize(b, matmul(b, x, y), *inputs[6:], axis=-2)


@lowers("QLinearConv")
def quantized_conv(b: Builder, *inputs: Value, **options: Any) -> Value:
    x, weight = dequantize(b, *inputs[:3]), dequantize(b, *inputs[3:6], axis=0)
    bias = None
    if inputs[8:] and all(inputs[i].is_constant for i in (1, 4, 8)):
        bias = b.constant((inputs[8].array * inputs[1].array * inputs[4].array).astype(np.float32))
    elif inputs[8:]:
        raise UnsupportedError("with weights that are computed at run time")
    return quantize(b, conv(b, x, weight, bias, **options), *inputs[6:8])


@lowers("DynamicQuantizeLinear")
def quantize_dynamically(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """As the standard has it. The layers that read these results use the floats instead."""
    low = b.add("clamp", [b.reduce("amin", x, None)], max=0)
    span = b.binary("sub", b.add("relu", [b.reduce("amax", x, None)]), low)
    scale = b.where(b.binary("eq", span, 0), 1, b.binary("div", span, 255))
    b.shared.add(scale)
    zero_point = _codes(b, b.binary("div", b.scaled(low, -1), scale), 1, 0, "uint8")
    codes = quantize(b, x, scale, zero_point)
    b.dynamic[codes] = x, scale
    return codes, scale, zero_point


def _integer_layer(
    b: Builder,
    layer: Callable[[Value, Value], Value],
    depth: Any,
    operands: Sequence[tuple[Value, Value | None, int]],
) -> Value:
    """Each operand comes with its zero point, and with the axis that this may vary along."""
    (x, x_zero, x_axis), (weight, weight_zero, axis) = operands
    one, path = b.scalar(1, "float32"), b.path
    steps = dequantize(b, x, one, x_zero, axis=x_axis)
    floats = b.dynamic[x][0] if x in b.dynamic else steps
    if x in b.lookups and (single := _single(one, x_zero)):
        floats = rounded(b, steps, *single, x.dtype)

    def scaled(scales: Any) -> Value:
        b.path = path
        if weight in b.dynamic:
            return b.scaled(layer(floats, b.dynamic[weight][0]), scales.item())
        if scales.size > 1 and scales.shape[-1 if axis else -3] != scales.size:
            raise UnsupportedError("by scales that are not those of its layer's outputs")
        return layer(
            floats, dequantize(b, weight, b.constant(scales.ravel()), weight_zero, axis=axis)
        )

    # A copy of the weights is plain floats, so this layer does not round its input again.
    sums = b.cast(layer(steps, dequantize(b, weight, one, weight_zero, axis=axis).copy()), "int32")
    if not (isinstance(depth, int) and depth <= _EXACT_DEPTH):
        problem = f"an integer product of over {_EXACT_DEPTH} terms that is not scaled at once"
        sums = b.unsupported(problem).copy(shape=sums.shape)
    if weight.is_constant or weight in b.dynamic:
        b.unscaled[sums] = Product([b.dynamic[c][1] for c in (x, weight) if c in b.dynamic], scaled)
    return sums


@lowers("MatMulInteger")
def integer_matmul(
    b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    return _integer_layer(b, partial(matmul, b), x.shape[-1], [(x, x_zero, -2), (y, y_zero, -1)])


@lowers("ConvInteger")
def integer_conv(
    b: Builder,
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    **options: Any,
) -> Value:
    operands = [(x, x_zero, 1), (weight, weight_zero, 0)]
    return _integer_layer(b, partial(conv, b, **options), int(np.prod(weight.shape[1:])), operands)
