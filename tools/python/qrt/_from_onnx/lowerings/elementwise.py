"""Arithmetic, comparisons, casts and activations."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
import sympy

from ..._importer.builder import Operand
from ..._importer.lowerings import elementwise as core
from ..._importer.sizes import Size, least, most
from ..._importer.values import UnsupportedError, Value, dtype_name, needed_for
from ..builder import ALL_FLOATS, PLAIN, Builder
from ..reading import type_name
from .registry import lowers

for _name in ("Sigmoid", "Tanh", "HardSwish", "Exp", "Log", "Sqrt"):
    lowers(_name)(partial(core.unary, _name.lower()))

for _name, _lowering in {
    "Reciprocal": core.reciprocal,
    "Ceil": core.ceil,
    "Round": core.round_to_even,
    "IsNaN": core.isnan,
    "Expm1": core.expm1,
    "Gelu": core.gelu,
}.items():
    lowers(_name)(_lowering)


def _keeping_dtype(lowering: Any, b: Builder, x: Value) -> Value:
    return b.cast(lowering(b, x), b.dtype)


for _name, _function in {
    "Neg": core.neg,
    "Abs": core.absolute,
    "Sign": core.sign,
    "Relu": partial(core.clamp, min=0),
}.items():
    lowers(_name)(partial(_keeping_dtype, _function))


def _as_number(x: Value | None, beside: Value) -> Operand:
    """A constant of one element is a number, which selects an op's scalar form."""
    is_single = x and x.is_constant and x.array.size == 1 and x.rank <= beside.rank
    return x.array.item() if x and is_single and not beside.is_constant else x


def _shape_of_towers(b: Builder, x: Value, y: Value) -> tuple[Size, ...]:
    """Where layers have computed two batches apart, either may be one user against many items.

    Other lengths that meet are taken as equal, which lets the library prove more of the shapes.
    """
    batches = {b.settled(n) for n in (*x.shape[:1], *y.shape[:1])}
    if (
        x.rank != y.rank
        or len(batches) != 2
        or not all(isinstance(n, sympy.Symbol) for n in batches)
    ):
        return ()
    if not all(any(v.op == "linear" for v in needed_for([side])) for side in (x, y)):
        return ()
    b.require(sympy.Eq(least(*batches), 1) | sympy.Eq(*sorted(batches, key=str)))
    return most(*batches), *b.broadcast(x.shape[1:], y.shape[1:])


def _binary(lowering: Any, b: Builder, x: Value, y: Value) -> Value:
    shape = _shape_of_towers(b, x, y) or b.broadcast(x.shape, y.shape)
    result: Value = lowering(b, _as_number(x, y), _as_number(y, x))
    if result is not x and result is not y:
        result.shape = shape
    return result


def _arithmetic(op: str, b: Builder, first: Value, *others: Value) -> Value:
    combine = partial(_binary, partial(core.arithmetic, op), b)
    return b.cast(reduce(combine, others, first), b.dtype)


for _name, _op in {
    "Add Sum": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Max": "maximum",
    "Min": "minimum",
}.items():
    lowers(_name)(partial(_arithmetic, _op))

for _name, _op in {
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}.items():
    lowers(_name)(partial(_binary, partial(core.compare, _op)))

for _name, _op in {"And": "logical_and", "Or": "logical_or", "Xor": "ne"}.items():
    lowers(_name)(partial(_binary, partial(core.logical, _op, False)))


@lowers("Not")
def logical_not(b: Builder, x: Value) -> Value:
    return b.binary("eq", x, False, "bool")


def _bitwise(op: str, b: Builder, x: Value, y: Value | None = None) -> Value:
    return b.cast(_binary(partial(core.logical, op, True), b, x, y or x), x.dtype)


for _word, _op in {"And": "logical_and", "Or": "logical_or", "Xor": "ne", "Not": "eq"}.items():
    lowers(f"Bitwise{_word}")(partial(_bitwise, _op))


@lowers("BitShift")
def shift(b: Builder, x: Value, y: Value, *, direction: str) -> Value:
    return _arithmetic(f"shift_{direction.lower()}", b, x, y)


@lowers("Mean")
def mean(b: Builder, *inputs: Value) -> Value:
    return b.binary("div", _arithmetic("add", b, *inputs), len(inputs))


@lowers("Div")
def div(b: Builder, x: Value, y: Value) -> Value:
    rounding = None if x.dtype in ALL_FLOATS else "trunc"
    return b.cast(_binary(partial(core.div, rounding_mode=rounding), b, x, y), b.dtype)


@lowers("Mod")
def mod(b: Builder, x: Value, y: Value, *, fmod: int = 0) -> Value:
    lowering = core.fmod if fmod else partial(core.integer_division, "remainder")
    return b.cast(_binary(lowering, b, x, y), b.dtype)


@lowers("Pow")
def power(b: Builder, x: Value, y: Value) -> Value:
    return _binary(core.power, b, x, y)


@lowers("Where")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    shape = b.broadcast(condition.shape, x.shape, y.shape)
    if condition.is_constant and condition.array.all() == condition.array.any():
        return b.expand(x if condition.array.any() else y, shape)
    b.dtype = x.dtype
    return b.where(condition, x, y, x.dtype).copy(shape=shape)


@lowers("IsInf")
def is_infinite(
    b: Builder, x: Value, *, detect_negative: int = 1, detect_positive: int = 1
) -> Value:
    # Nothing equals NaN.
    ends = (-math.inf if detect_negative else math.nan, math.inf if detect_positive else math.nan)
    return b.binary("logical_or", b.binary("eq", x, ends[0]), b.binary("eq", x, ends[1]))


@lowers("Cast")
def cast(b: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    name = type_name(to)
    if name not in ALL_FLOATS + PLAIN:
        raise UnsupportedError(f"to {name}")
    return b.cast(x, dtype_name(np.dtype(name)))


@lowers("CastLike")
def cast_like(
    b: Builder, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    if like.is_constant and like.array.dtype.name not in ALL_FLOATS + PLAIN:
        raise UnsupportedError(f"to {like.array.dtype.name}")
    return b.cast(x, like.dtype)


@lowers("Clip")
def clip(b: Builder, x: Value, min: Operand = None, max: Operand = None) -> Value:
    low, high = (_as_number(n, x) if isinstance(n, Value) else n for n in (min, max))
    if isinstance(low, float) and isinstance(high, float) and low > high:
        low = high
    return b.cast(core.clamp(b, x, low, high), b.dtype)


@lowers("Floor")
def floor(b: Builder, x: Value) -> Value:
    result = core.floor(b, x)
    b.floors[result] = x
    return result


@lowers("Erf")
def erf(b: Builder, x: Value) -> Value:
    result = core.erf(b, x)
    b.erfs[result] = x
    return result


@lowers("LeakyRelu")
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.01) -> Value:
    return core.leaky_relu(b, x, alpha)


@lowers("PRelu")
def prelu(b: Builder, x: Value, slope: Value) -> Value:
    b.broadcast(x.shape, slope.shape)
    return b.binary("prelu", x, slope)


@lowers("HardSigmoid")
def hard_sigmoid(b: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return b.add("hardsigmoid", [x])
    return core.clamp(b, b.binary("add", b.scaled(x, alpha), beta), 0, 1)


@lowers("Elu")
def elu(b: Builder, x: Value, *, alpha: float = 1) -> Value:
    return core.elu(b, x, alpha)


@lowers("Selu")
def selu(b: Builder, x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return core.elu(b, x, alpha, gamma)


@lowers("Softplus")
def softplus(b: Builder, x: Value) -> Value:
    """The standard's log(1 + exp(x)) would overflow."""
    tail = b.add("log1p", [b.add("exp", [core.neg(b, b.add("abs", [x]))])])
    return b.binary("add", b.add("relu", [x]), tail)


@lowers("Log1p")
def log1p(b: Builder, x: Value) -> Value:
    if x.dtype != "float64":
        return b.add("log1p", [x])
    # Narrowing would lose how far it is from -1.
    near_pole = b.add("log", [b.binary("add", x, 1)])
    return b.where(b.binary("lt", x, -0.5), near_pole, b.add("log1p", [x]))


@lowers("Dropout")
def dropout(
    b: Builder, x: Value, ratio: Any = 0.5, training_mode: Any = False, *, seed: int = 0
) -> tuple[Value, Value]:
    if b.number(training_mode, "a mode") and b.number(ratio, "a ratio"):
        raise UnsupportedError("in training mode")
    return x, b.expand(b.scalar(1, "bool"), x.shape)
