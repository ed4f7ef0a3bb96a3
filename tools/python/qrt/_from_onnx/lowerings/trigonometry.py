"""Circular and hyperbolic functions, from the few that the library has."""

from functools import partial

from ..._importer.lowerings.elementwise import neg, sign, unary
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

lowers("Sin")(partial(unary, "sin"))
lowers("Cos")(partial(unary, "cos"))


@lowers("Tan")
def tan(b: Builder, x: Value) -> Value:
    return b.binary("div", unary("sin", b, x), unary("cos", b, x))


def _hypotenuse(b: Builder, x: Value) -> Value:
    return b.add("sqrt", [b.binary("add", b.binary("mul", x, x), 1)])


@lowers("Atan")
def atan(b: Builder, x: Value) -> Value:
    """Halving the angle three times leaves a tangent under 0.2, where five terms are exact."""
    t = b.add("clamp", [x], min=-1e9, max=1e9)
    for _ in range(3):
        t = b.binary("div", t, b.binary("add", _hypotenuse(b, t), 1))
    square, series = b.binary("mul", t, t), b.scalar(8 / 9, "float32")
    for power in (7, 5, 3, 1):
        series = b.binary("sub", 8 / power, b.binary("mul", series, square))
    return b.binary("mul", series, t)


def _roots(b: Builder, x: Value) -> list[Value]:
    """Of 1 - x and 1 + x."""
    return [b.add("sqrt", [b.binary(op, 1, x)]) for op in ("sub", "add")]


@lowers("Asin")
def asin(b: Builder, x: Value) -> Value:
    below, above = _roots(b, x)
    return atan(b, b.binary("div", x, b.binary("mul", below, above)))


@lowers("Acos")
def acos(b: Builder, x: Value) -> Value:
    below, above = _roots(b, x)
    return b.scaled(atan(b, b.binary("div", below, above)), 2)


@lowers("Cosh")
def cosh(b: Builder, x: Value) -> Value:
    rising, falling = (b.add("exp", [part]) for part in (x, neg(b, x)))
    return b.scaled(b.binary("add", rising, falling), 0.5)


@lowers("Sinh")
def sinh(b: Builder, x: Value) -> Value:
    """The difference of two exponentials would lose small values."""
    return b.binary("mul", b.add("tanh", [x]), cosh(b, x))


@lowers("Atanh")
def atanh(b: Builder, x: Value) -> Value:
    above, below = (b.add("log1p", [part]) for part in (x, neg(b, x)))
    return b.scaled(b.binary("sub", above, below), 0.5)


@lowers("Acosh")
def acosh(b: Builder, x: Value) -> Value:
    below, above = (b.add("sqrt", [b.binary("add", x, one)]) for one in (-1, 1))
    return b.add("log1p", [b.binary("mul", below, b.binary("add", below, above))])


@lowers("Asinh")
def asinh(b: Builder, x: Value) -> Value:
    """In terms of 1 / x, whose square does not overflow where it matters."""
    size = b.add("abs", [x])
    inverse = b.binary("div", 1, size)
    excess = b.binary("div", size, b.binary("add", inverse, _hypotenuse(b, inverse)))
    return b.binary("mul", b.add("log1p", [b.binary("add", size, excess)]), sign(b, x))
