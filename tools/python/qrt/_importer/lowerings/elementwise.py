"""Arithmetic, comparisons and activations."""

import math

from ..builder import Builder, Operand
from ..sizes import symbols_of
from ..values import UnsupportedError, Value

_WHOLE_FLOATS = 2.0**23  # From here on, every float32 is an integer.


def unary(op: str, b: Builder, x: Value) -> Value:
    return b.add(op, [b.cast(x, "float32")])


def _working_dtype(b: Builder) -> str:
    """The library's 8-bit values are codes, so small integers and flags are widened."""
    return b.dtype if b.dtype in ("float32", "int64") else "int32"


def arithmetic(op: str, b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    dtype = _working_dtype(b)
    if alpha != 1:
        y = b.binary("mul", y, alpha, dtype) if isinstance(y, Value) else y * alpha
    return b.binary(op, x, y, dtype)


def neg(b: Builder, x: Value) -> Value:
    return arithmetic("mul", b, x, -1)


def reciprocal(b: Builder, x: Value) -> Value:
    return b.binary("div", 1, x, "float32")


def power(b: Builder, x: Operand, exponent: Operand) -> Value:
    if b.dtype == "float32":
        return b.binary("pow", x, exponent, "float32")
    if exponent != 2:
        raise UnsupportedError("of integers")
    return arithmetic("mul", b, x, x)


def absolute(b: Builder, x: Value) -> Value:
    return b.add("abs", [x]) if x.dtype == "float32" else arithmetic("maximum", b, x, neg(b, x))


def sign(b: Builder, x: Value) -> Value:
    return arithmetic("sub", b, compare("gt", b, x, 0), compare("lt", b, x, 0))


def trunc(b: Builder, x: Value) -> Value:
    if x.dtype != "float32":
        return x
    return b.where(b.binary("lt", b.add("abs", [x]), _WHOLE_FLOATS), b.cast(x, "int32"), x)


def floor(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("sub", whole, b.binary("gt", whole, x))


def ceil(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("add", whole, b.binary("lt", whole, x))


def round_to_even(b: Builder, x: Value) -> Value:
    if x.dtype != "float32":
        return x
    size = b.add("abs", [x])
    nearest = b.binary("sub", b.binary("add", size, _WHOLE_FLOATS), _WHOLE_FLOATS)
    return b.where(b.binary("lt", size, _WHOLE_FLOATS), b.binary("mul", nearest, sign(b, x)), x)


def integer_division(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    if b.dtype == "float32":
        raise UnsupportedError("of floats")
    return arithmetic(op, b, x, y)


def div(b: Builder, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return b.binary("div", x, y, "float32")
    below = integer_division("floor_divide", b, x, y)
    if rounding_mode == "floor":
        return below
    inexact = b.binary("ne", integer_division("remainder", b, x, y), 0)
    return b.binary("add", below, b.binary("logical_and", b.binary("lt", below, 0), inexact))


def fmod(b: Builder, x: Value, y: Operand) -> Value:
    return arithmetic("sub", b, x, arithmetic("mul", b, div(b, x, y, "trunc"), y))


def compare(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    def dtype_of(operand: Operand) -> str:
        if isinstance(operand, Value):
            return operand.dtype
        if symbols_of(operand):
            return "int64" if operand.is_integer else "float32"
        return "float32" if isinstance(operand, float) else "int64"

    return b.binary(op, x, y, "float32" if "float32" in map(dtype_of, (x, y)) else "int64")


def logical(op: str, is_bitwise: bool, b: Builder, x: Value, y: Operand = False) -> Value:
    if is_bitwise and b.dtype != "bool":
        raise UnsupportedError("of integers")
    return b.binary(op, x, y, "bool")


def isnan(b: Builder, x: Value) -> Value:
    return compare("ne", b, x, x)


def isinf(b: Builder, x: Value) -> Value:
    return b.binary("eq", unary("abs", b, x), math.inf)


def clamp(b: Builder, x: Value, min: Operand = None, max: Operand = None) -> Value:
    low, high = (None if min == -math.inf else min), (None if max == math.inf else max)
    if b.dtype == "float32" and all(isinstance(n, int | float | None) for n in (low, high)):
        x = b.cast(x, "float32")
        if low == 0 and high in (None, 6):
            return b.add("relu6" if high else "relu", [x])
        return x if low is high is None else b.add("clamp", [x], min=low, max=high)
    for op, bound in (("maximum", low), ("minimum", high)):
        x = x if bound is None else arithmetic(op, b, x, bound)
    return x


def leaky_relu(b: Builder, x: Value, negative_slope: float = 0.01) -> Value:
    return b.add("leaky_relu", [x], scalar=negative_slope)


def gelu(b: Builder, x: Value, approximate: str = "none") -> Value:
    return b.add("gelu_tanh" if approximate == "tanh" else "gelu", [x])


def expm1(b: Builder, x: Value) -> Value:
    return b.binary("sub", unary("exp", b, x), 1)


def elu(b: Builder, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    below = b.binary("mul", expm1(b, b.scaled(x, input_scale)), alpha)
    return b.scaled(b.where(b.binary("gt", x, 0), x, below), scale)


def erf(b: Builder, x: Value) -> Value:
    """From gelu(y) = y * (1 + erf(y / sqrt(2))) / 2, and from its tangent near 0."""
    near = b.add("clamp", [b.cast(x, "float32")], min=-5, max=5)
    y = b.binary("mul", near, math.sqrt(2))
    curve = b.binary("sub", b.binary("mul", b.binary("div", b.add("gelu", [y]), y), 2), 1)
    tangent = b.binary("mul", near, 2 / math.sqrt(math.pi))
    return b.where(b.binary("lt", b.add("abs", [near]), 0.005), tangent, curve)
