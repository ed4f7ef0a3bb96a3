"""Arithmetic, comparisons and activations."""

import math

from ..builder import FLOATS, Builder, Operand
from ..sizes import symbols_of
from ..values import UnsupportedError, Value

_WHOLE_FROM = {"float32": 2.0**23, "float64": 2.0**52}  # From here on, each is an integer.


def unary(op: str, b: Builder, x: Value) -> Value:
    if op in ("sin", "cos") and x.dtype == "float64":  # A large angle would not survive narrowing.
        x = b.binary("sub", b.binary("remainder", b.binary("add", x, math.pi), math.tau), math.pi)
    return b.add(op, [b.cast(x, "float32")])


def _working_dtype(b: Builder) -> str:
    """The library's 8-bit values are codes, so small integers and flags are widened."""
    return b.dtype if b.dtype in (*FLOATS, "int64") else "int32"


def _float_dtype(b: Builder) -> str:
    return b.dtype if b.dtype in FLOATS else "float32"


def arithmetic(op: str, b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    dtype = _working_dtype(b)
    if alpha != 1:
        y = b.binary("mul", y, alpha, dtype) if isinstance(y, Value) else y * alpha
    return b.binary(op, x, y, dtype)


def neg(b: Builder, x: Value) -> Value:
    return arithmetic("mul", b, x, -1)


def reciprocal(b: Builder, x: Value) -> Value:
    return div(b, 1, x)


def power(b: Builder, x: Operand, exponent: Operand) -> Value:
    if b.dtype == "float32" or (b.dtype == "float64" and exponent != 2):
        return b.binary("pow", x, exponent, "float32")
    if exponent != 2:
        raise UnsupportedError("of integers")
    return arithmetic("mul", b, x, x)


def absolute(b: Builder, x: Value) -> Value:
    if x.dtype == "float32":
        return b.add("abs", [x])
    x = b.cast(x, x.dtype if x.dtype in ("float64", "int64") else "int32")
    return b.binary("maximum", x, b.binary("sub", 0, x))


def sign(b: Builder, x: Value) -> Value:
    return arithmetic("sub", b, compare("gt", b, x, 0), compare("lt", b, x, 0))


def trunc(b: Builder, x: Value) -> Value:
    if x.dtype not in FLOATS:
        return x
    whole = b.cast(x, "int32" if x.dtype == "float32" else "int64")
    return b.where(b.binary("lt", absolute(b, x), _WHOLE_FROM[x.dtype]), whole, x)


def floor(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("sub", whole, b.binary("gt", whole, x))


def ceil(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("add", whole, b.binary("lt", whole, x))


def round_to_even(b: Builder, x: Value) -> Value:
    if x.dtype not in FLOATS:
        return x
    size, large = absolute(b, x), _WHOLE_FROM[x.dtype]
    nearest = b.binary("sub", b.binary("add", size, large), large)
    return b.where(b.binary("lt", size, large), b.binary("mul", nearest, sign(b, x)), x)


def integer_division(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    """The op is "remainder" or "floor_divide", whose only float form is for float64."""
    if b.dtype in FLOATS:
        return b.cast(b.binary(op, b.cast(x, b.dtype), b.cast(y, b.dtype), "float64"), b.dtype)
    return arithmetic(op, b, x, y)


def div(b: Builder, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return b.binary("div", x, y, _float_dtype(b))
    if rounding_mode == "trunc" and b.dtype in FLOATS:
        return trunc(b, div(b, x, y))
    below = integer_division("floor_divide", b, x, y)
    if rounding_mode == "floor":
        return below
    inexact = b.binary("ne", integer_division("remainder", b, x, y), 0)
    return b.binary("add", below, b.binary("logical_and", b.binary("lt", below, 0), inexact))


def fmod(b: Builder, x: Value, y: Operand) -> Value:
    if b.dtype not in FLOATS:
        return arithmetic("sub", b, x, arithmetic("mul", b, div(b, x, y, "trunc"), y))
    sizes = (absolute(b, b.cast(operand, b.dtype)) for operand in (x, y))
    return b.binary("mul", integer_division("remainder", b, *sizes), sign(b, x))


def compared_dtype(x: Operand, y: Operand) -> str:
    """The widest float of the operands that have axes, or else of the others, as in PyTorch."""
    values = [v for v in (x, y) if isinstance(v, Value) and v.dtype in FLOATS]
    if values:
        return max(values, key=lambda v: (v.rank > 0, v.dtype)).dtype
    is_float = any(isinstance(n, float) or (symbols_of(n) and not n.is_integer) for n in (x, y))
    return "float32" if is_float else "int64"


def compare(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    return b.binary(op, x, y, compared_dtype(x, y))


def logical(op: str, is_bitwise: bool, b: Builder, x: Operand, y: Operand = False) -> Value:
    """The op is that for bools: "logical_and", "logical_or", "ne" for xor, or "eq" for not."""
    if not is_bitwise or b.dtype == "bool":
        return b.binary(op, x, y, "bool")
    if op == "eq":
        return b.add("bitwise_not", [b.cast(x, _working_dtype(b))])
    return arithmetic("bitwise_xor" if op == "ne" else op.replace("logical", "bitwise"), b, x, y)


def isnan(b: Builder, x: Value) -> Value:
    return compare("ne", b, x, x)


def isinf(b: Builder, x: Value) -> Value:
    return compare("eq", b, absolute(b, x), math.inf)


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
    """As tanh(x / 2) * (exp(x) + 1), since exp(x) - 1 would lose small values."""
    slope = unary("tanh", b, b.binary("mul", x, 0.5, "float32"))
    return b.binary("mul", slope, b.binary("add", unary("exp", b, x), 1))


def elu(b: Builder, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    below = b.binary("mul", b.binary("sub", unary("exp", b, b.scaled(x, input_scale)), 1), alpha)
    return b.scaled(b.where(b.binary("gt", x, 0), x, below), scale)


def erf(b: Builder, x: Value) -> Value:
    """From gelu(y) = y * (1 + erf(y / sqrt(2))) / 2, and from its tangent near 0."""
    near = b.add("clamp", [b.cast(x, "float32")], min=-5, max=5)
    y = b.binary("mul", near, math.sqrt(2))
    curve = b.binary("sub", b.binary("mul", b.binary("div", b.add("gelu", [y]), y), 2), 1)
    tangent = b.binary("mul", near, 2 / math.sqrt(math.pi))
    return b.where(b.binary("lt", b.add("abs", [near]), 0.005), tangent, curve)
