"""Arithmetic, comparisons and activations."""

import math
from functools import partial
from typing import Any

from ..builder import Builder, Operand
from ..sizes import symbols_of
from ..values import UnsupportedError, Value
from .registry import lowers

_WHOLE_FLOATS = 2.0**23  # From here on, every float32 is an integer.


def _unary(op: str, b: Builder, x: Value) -> Value:
    return b.add(op, [b.cast(x, "float32")])


for _op in (
    "sigmoid",
    "tanh",
    "silu",
    "hardswish",
    "hardsigmoid",
    "exp",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
):
    lowers(_op)(partial(_unary, _op))


def _working_dtype(b: Builder) -> str:
    """The library's 8-bit values are codes, so small integers and flags are widened."""
    return b.dtype if b.dtype in ("float32", "int64") else "int32"


def _arithmetic(op: str, b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    dtype = _working_dtype(b)
    if alpha != 1:
        y = b.binary("mul", y, alpha, dtype) if isinstance(y, Value) else y * alpha
    return b.binary(op, x, y, dtype)


for _op, _names in {
    "add": "add",
    "sub": "sub subtract",
    "mul": "mul multiply",
    "maximum": "maximum max.other",
    "minimum": "minimum min.other",
}.items():
    lowers(_names)(partial(_arithmetic, _op))


@lowers("rsub")
def rsub(b: Builder, x: Value, y: Operand, alpha: Operand = 1) -> Value:
    return _arithmetic("sub", b, y, x, alpha)


@lowers("neg negative")
def neg(b: Builder, x: Value) -> Value:
    return _arithmetic("mul", b, x, -1)


@lowers("reciprocal")
def reciprocal(b: Builder, x: Value) -> Value:
    return b.binary("div", 1, x, "float32")


@lowers("pow")
def power(b: Builder, x: Operand, exponent: Operand) -> Value:
    if b.dtype == "float32":
        return b.binary("pow", x, exponent, "float32")
    if exponent != 2:
        raise UnsupportedError("of integers")
    return _arithmetic("mul", b, x, x)


@lowers("square")
def square(b: Builder, x: Value) -> Value:
    return power(b, x, 2)


@lowers("abs absolute")
def absolute(b: Builder, x: Value) -> Value:
    return b.add("abs", [x]) if x.dtype == "float32" else _arithmetic("maximum", b, x, neg(b, x))


@lowers("sign sgn")
def sign(b: Builder, x: Value) -> Value:
    return _arithmetic("sub", b, compare("gt", b, x, 0), compare("lt", b, x, 0))


@lowers("trunc fix")
def trunc(b: Builder, x: Value) -> Value:
    if x.dtype != "float32":
        return x
    return b.where(b.binary("lt", b.add("abs", [x]), _WHOLE_FLOATS), b.cast(x, "int32"), x)


@lowers("floor")
def floor(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("sub", whole, b.binary("gt", whole, x))


@lowers("ceil")
def ceil(b: Builder, x: Value) -> Value:
    whole = trunc(b, x)
    return b.binary("add", whole, b.binary("lt", whole, x))


@lowers("round.default")
def round_to_even(b: Builder, x: Value) -> Value:
    if x.dtype != "float32":
        return x
    size = b.add("abs", [x])
    nearest = b.binary("sub", b.binary("add", size, _WHOLE_FLOATS), _WHOLE_FLOATS)
    return b.where(b.binary("lt", size, _WHOLE_FLOATS), b.binary("mul", nearest, sign(b, x)), x)


def _integer_division(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    if b.dtype == "float32":
        raise UnsupportedError("of floats")
    return _arithmetic(op, b, x, y)


lowers("remainder")(partial(_integer_division, "remainder"))
lowers("floor_divide")(partial(_integer_division, "floor_divide"))


@lowers("div divide true_divide")
def div(b: Builder, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return b.binary("div", x, y, "float32")
    below = _integer_division("floor_divide", b, x, y)
    if rounding_mode == "floor":
        return below
    inexact = b.binary("ne", _integer_division("remainder", b, x, y), 0)
    return b.binary("add", below, b.binary("logical_and", b.binary("lt", below, 0), inexact))


@lowers("fmod")
def fmod(b: Builder, x: Value, y: Operand) -> Value:
    return _arithmetic("sub", b, x, _arithmetic("mul", b, div(b, x, y, "trunc"), y))


def compare(op: str, b: Builder, x: Operand, y: Operand) -> Value:
    def dtype_of(operand: Operand) -> str:
        if isinstance(operand, Value):
            return operand.dtype
        if symbols_of(operand):
            return "int64" if operand.is_integer else "float32"
        return "float32" if isinstance(operand, float) else "int64"

    return b.binary(op, x, y, "float32" if "float32" in map(dtype_of, (x, y)) else "int64")


for _op in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_op)(partial(compare, _op))


def _logical(op: str, is_bitwise: bool, b: Builder, x: Value, y: Operand = False) -> Value:
    if is_bitwise and b.dtype != "bool":
        raise UnsupportedError("of integers")
    return b.binary(op, x, y, "bool")


for _word, _op in {"and": "logical_and", "or": "logical_or", "xor": "ne", "not": "eq"}.items():
    lowers(f"logical_{_word}")(partial(_logical, _op, False))
    lowers(f"bitwise_{_word} __{_word}__ __i{_word}__")(partial(_logical, _op, True))


@lowers("isnan")
def isnan(b: Builder, x: Value) -> Value:
    return compare("ne", b, x, x)


@lowers("isinf")
def isinf(b: Builder, x: Value) -> Value:
    return b.binary("eq", _unary("abs", b, x), math.inf)


@lowers("bucketize.Tensor")
def bucketize(
    b: Builder, x: Value, boundaries: Value, out_int32: bool = False, right: bool = False
) -> Value:
    """Counts the boundaries that x does not lie before, so NaN passes them all."""
    before = compare("lt" if right else "le", b, b.unsqueeze(x, -1), boundaries)
    return b.binary("sub", boundaries.shape[0], b.reduce("sum", b.cast(before, "int64"), -1))


@lowers("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def where(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    return b.where(condition, x, y, b.dtype)


@lowers("masked_fill")
def masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    return b.where(mask, value, x, x.dtype)


@lowers("clamp clip clamp_min")
def clamp(b: Builder, x: Value, min: Operand = None, max: Operand = None) -> Value:
    low, high = (None if min == -math.inf else min), (None if max == math.inf else max)
    if b.dtype == "float32" and all(isinstance(n, int | float | None) for n in (low, high)):
        x = b.cast(x, "float32")
        if low == 0 and high in (None, 6):
            return b.add("relu6" if high else "relu", [x])
        return x if low is high is None else b.add("clamp", [x], min=low, max=high)
    for op, bound in (("maximum", low), ("minimum", high)):
        x = x if bound is None else _arithmetic(op, b, x, bound)
    return x


@lowers("clamp_max")
def clamp_max(b: Builder, x: Value, high: Operand) -> Value:
    return clamp(b, x, None, high)


@lowers("hardtanh")
def hardtanh(b: Builder, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return clamp(b, x, min_val, max_val)


lowers("relu")(partial(clamp, min=0))
lowers("relu6")(partial(clamp, min=0, max=6))


@lowers("leaky_relu")
def leaky_relu(b: Builder, x: Value, negative_slope: float = 0.01) -> Value:
    return b.add("leaky_relu", [x], scalar=negative_slope)


@lowers("prelu")
def prelu(b: Builder, x: Value, weight: Value) -> Value:
    count = math.prod(weight.shape)
    return b.binary(
        "prelu", x, b.reshape(weight, () if count == 1 else (count,) + (1,) * (x.rank - 2))
    )


@lowers("gelu")
def gelu(b: Builder, x: Value, approximate: str = "none") -> Value:
    return b.add("gelu_tanh" if approximate == "tanh" else "gelu", [x])


@lowers("expm1")
def expm1(b: Builder, x: Value) -> Value:
    return b.binary("sub", _unary("exp", b, x), 1)


@lowers("elu")
def elu(b: Builder, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    below = b.binary("mul", expm1(b, b.scaled(x, input_scale)), alpha)
    return b.scaled(b.where(b.binary("gt", x, 0), x, below), scale)


def _logarithm(base: float, b: Builder, x: Value) -> Value:
    return b.binary("div", _unary("log", b, x), math.log(base))


lowers("log2")(partial(_logarithm, 2))
lowers("log10")(partial(_logarithm, 10))


@lowers("erf special_erf")
def erf(b: Builder, x: Value) -> Value:
    """From gelu(y) = y * (1 + erf(y / sqrt(2))) / 2, and from its tangent near 0."""
    near = b.add("clamp", [b.cast(x, "float32")], min=-5, max=5)
    y = b.binary("mul", near, math.sqrt(2))
    curve = b.binary("sub", b.binary("mul", b.binary("div", b.add("gelu", [y]), y), 2), 1)
    tangent = b.binary("mul", near, 2 / math.sqrt(math.pi))
    return b.where(b.binary("lt", b.add("abs", [near]), 0.005), tangent, curve)


@lowers("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout(b: Builder, x: Value, p: float, train: bool) -> Value:
    if train and p:
        raise UnsupportedError("that stays on in eval mode (pass it training=self.training)")
    return x


@lowers("native_dropout")
def native_dropout(b: Builder, x: Value, p: float, train: Any) -> list[Value]:
    return [dropout(b, x, p, train is not False), b.unsupported("the mask of a dropout")]
