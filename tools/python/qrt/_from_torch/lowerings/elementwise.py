"""Arithmetic, comparisons and activations."""

import math
from functools import partial
from typing import Any

from ..._importer.builder import Operand
from ..._importer.lowerings.elementwise import (
    absolute,
    arithmetic,
    ceil,
    clamp,
    compare,
    div,
    elu,
    erf,
    expm1,
    floor,
    fmod,
    gelu,
    integer_division,
    isinf,
    isnan,
    leaky_relu,
    logical,
    neg,
    power,
    reciprocal,
    round_to_even,
    sign,
    trunc,
    unary,
)
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers

for _op in (
    "sigmoid",
    "tanh",
    "sin",
    "cos",
    "silu",
    "hardswish",
    "hardsigmoid",
    "exp",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
):
    lowers(_op)(partial(unary, _op))


for _op, _names in {
    "add": "add",
    "sub": "sub subtract",
    "mul": "mul multiply",
    "maximum": "maximum max.other",
    "minimum": "minimum min.other",
}.items():
    lowers(_names)(partial(arithmetic, _op))


@lowers("rsub")
def rsub(b: Builder, x: Value, y: Operand, alpha: Operand = 1) -> Value:
    return arithmetic("sub", b, y, x, alpha)


lowers("neg negative")(neg)
lowers("reciprocal")(reciprocal)
lowers("pow")(power)


@lowers("square")
def square(b: Builder, x: Value) -> Value:
    return power(b, x, 2)


lowers("abs absolute")(absolute)
lowers("sign sgn")(sign)
lowers("trunc fix")(trunc)
lowers("floor")(floor)
lowers("ceil")(ceil)
lowers("round.default")(round_to_even)
lowers("remainder")(partial(integer_division, "remainder"))
lowers("floor_divide")(partial(integer_division, "floor_divide"))
lowers("div divide true_divide")(div)
lowers("fmod")(fmod)


for _op in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_op)(partial(compare, _op))


for _word, _op in {"and": "logical_and", "or": "logical_or", "xor": "ne", "not": "eq"}.items():
    lowers(f"logical_{_word}")(partial(logical, _op, False))
    lowers(f"bitwise_{_word} __{_word}__ __i{_word}__")(partial(logical, _op, True))

for _side in ("left", "right"):
    _names = f"bitwise_{_side}_shift __{_side[0]}shift__ __i{_side[0]}shift__"
    lowers(_names)(partial(arithmetic, f"shift_{_side}"))

lowers("isnan")(isnan)
lowers("isinf")(isinf)


@lowers("where.self where.ScalarSelf where.ScalarOther where.Scalar")
def where(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    return b.where(condition, x, y, b.dtype)


@lowers("masked_fill")
def masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    return b.where(mask, value, x, x.dtype)


lowers("clamp clip clamp_min")(clamp)


@lowers("clamp_max")
def clamp_max(b: Builder, x: Value, high: Operand) -> Value:
    return clamp(b, x, None, high)


@lowers("hardtanh")
def hardtanh(b: Builder, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return clamp(b, x, min_val, max_val)


lowers("relu")(partial(clamp, min=0))
lowers("relu6")(partial(clamp, min=0, max=6))
lowers("leaky_relu")(leaky_relu)


@lowers("prelu")
def prelu(b: Builder, x: Value, weight: Value) -> Value:
    count = math.prod(weight.shape)
    return b.binary(
        "prelu", x, b.reshape(weight, () if count == 1 else (count,) + (1,) * (x.rank - 2))
    )


lowers("gelu")(gelu)
lowers("expm1")(expm1)
lowers("elu")(elu)


def _logarithm(base: float, b: Builder, x: Value) -> Value:
    return b.binary("div", unary("log", b, x), math.log(base))


lowers("log2")(partial(_logarithm, 2))
lowers("log10")(partial(_logarithm, 10))
lowers("erf special_erf")(erf)


@lowers("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout(b: Builder, x: Value, p: float, train: bool) -> Value:
    if train and p:
        raise UnsupportedError("that stays on in eval mode (pass it training=self.training)")
    return x


@lowers("native_dropout")
def native_dropout(b: Builder, x: Value, p: float, train: Any) -> list[Value]:
    return [dropout(b, x, p, train is not False), b.unsupported("the mask of a dropout")]
