"""Lengths that may vary, and conditions on them. Both are SymPy expressions."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias

import sympy

Symbol: TypeAlias = Any
Size: TypeAlias = Any  # An int, or an expression of Symbols.
Condition: TypeAlias = Any

_SIGNS = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"}
_MAX_TERMS = 120  # The library takes 256 in one shape.


class InexpressibleError(Exception):
    """The graph's sizes have no way to say this."""


class FloorDiv(sympy.Function):
    """By a positive divisor. Its forms are kept short, since each strided layer adds one."""

    is_integer = True

    @classmethod
    def eval(cls, dividend: Size, divisor: Size) -> Size:
        if dividend.is_Integer and divisor.is_Integer:
            return dividend // divisor
        if (quotient := sympy.expand_mul(dividend / divisor)).is_integer:
            return quotient
        if not divisor.is_Integer:
            return None
        offset, rest = dividend.as_coeff_Add()
        if isinstance(rest, FloorDiv):
            return cls(rest.args[0] + offset * rest.args[1], rest.args[1] * divisor)
        if offset // divisor or (rest / divisor).is_integer:
            whole = rest / divisor if (rest / divisor).is_integer else None
            return offset // divisor + (whole or cls(rest + offset % divisor, divisor))
        return None

    def _eval_is_nonnegative(self) -> bool | None:
        return self.args[0].is_nonnegative or None


def floor_div(dividend: Size, divisor: Size) -> Size:
    return size_of(FloorDiv(dividend, divisor))


def floor_mod(dividend: Size, divisor: Size) -> Size:
    return size_of(sympy.Mod(dividend, divisor))


def least(*sizes: Size) -> Size:
    return size_of(sympy.Min(*sizes))


def most(*sizes: Size) -> Size:
    return size_of(sympy.Max(*sizes))


def size_of(value: Any) -> Size:
    """An expression as a Python number, if it is constant."""
    if not isinstance(value, sympy.Basic) or value.free_symbols:
        return value
    if value in (sympy.true, sympy.false):
        return bool(value)
    return int(value) if value.is_Integer else float(value)


def symbols_of(*sizes: Size) -> set[Symbol]:
    return {symbol for size in sizes for symbol in getattr(size, "free_symbols", ())}


def substitute(size: Size, values: dict[Symbol, Size]) -> Size:
    if not values or not isinstance(size, sympy.Basic):
        return size
    return size_of(size.xreplace({symbol: sympy.sympify(n) for symbol, n in values.items()}))


def holds(condition: Condition, values: dict[Symbol, int]) -> bool:
    try:
        return substitute(condition, values) is True
    except (AssertionError, ZeroDivisionError):  # PyTorch's Mod asserts that nothing is negative.
        return False


def margin(condition: Condition) -> Size:
    """A size that is negative exactly where the condition fails."""
    if isinstance(condition, sympy.And | sympy.Or):
        choose = sympy.Min if isinstance(condition, sympy.And) else sympy.Max
        return choose(*map(margin, condition.args), evaluate=False)
    if not isinstance(condition, sympy.Rel):
        raise InexpressibleError
    excess = condition.lhs - condition.rhs
    return {
        ">=": excess,
        ">": excess - 1,
        "<=": -excess,
        "<": -excess - 1,
        "==": sympy.Min(excess, -excess, evaluate=False),
        "!=": sympy.Max(excess, -excess, evaluate=False) - 1,
    }[condition.rel_op]


def _as_bound(condition: Condition) -> Condition:
    """Slicing a table of positions gives min(512, n) == n, which people know as n <= 512."""
    if isinstance(condition, sympy.Or):
        return sympy.Or(*map(_as_bound, condition.args))
    if isinstance(condition, sympy.Eq):
        for least, length in (condition.args, reversed(condition.args)):
            if type(least).__name__ == "Min" and length in least.args:
                return sympy.And(*(length <= other for other in least.args if other != length))
    return condition


def strongest(conditions: Iterable[Condition]) -> list[Condition]:
    """Without repeats, and without conditions that another makes needless."""
    by_subject: dict[Size, tuple[Size, Condition]] = {}
    bounds = dict.fromkeys(map(_as_bound, conditions))
    for condition in bounds:
        if isinstance(condition, sympy.Or) and bounds.keys() & condition.args:
            continue
        slack, subject = margin(condition).as_coeff_Add()
        if subject not in by_subject or slack < by_subject[subject][0]:
            by_subject[subject] = slack, condition
    return [condition for _, condition in by_subject.values()]


def spell(size: Size, names: dict[Symbol, str]) -> str:
    """The size in the language of graphs."""
    text = _spell(sympy.sympify(size), names, "")
    if len(re.findall(r"\w+|//|[-+*%]", text)) > _MAX_TERMS:
        raise InexpressibleError
    return text


def _spell(size: Size, names: dict[Symbol, str], outer_sign: str) -> str:
    kind = type(size).__name__
    if size.is_Integer:
        return str(size) if size >= 0 or not outer_sign else f"({size})"
    if size.is_Symbol and size in names:
        return names[size]
    if kind in ("Min", "Max"):
        texts = [_spell(part, names, "") for part in size.args]
        return reduce(lambda a, b: f"{kind.lower()}({a}, {b})", texts)
    if kind in ("Pow", "PowByNatural") and size.args[1].is_Integer and 0 < size.args[1] <= 8:
        kind, parts = "Mul", [size.args[0]] * int(size.args[1])
    else:
        parts = sorted(size.args, key=lambda part: part.is_Integer) if kind == "Add" else size.args
    if kind not in _SIGNS:
        raise InexpressibleError
    sign = _SIGNS[kind]
    text = _spell(parts[0], names, sign)
    for part in parts[1:]:
        subtracts = sign == "+" and part.could_extract_minus_sign()
        text += f" {'-' if subtracts else sign} {_spell(-part if subtracts else part, names, sign)}"
    return text if not outer_sign or (outer_sign == "+" and sign != "+") else f"({text})"


def spell_condition(condition: Condition, names: dict[Symbol, str]) -> str:
    """For people."""
    if isinstance(condition, sympy.Rel):
        return f"{spell(condition.lhs, names)} {condition.rel_op} {spell(condition.rhs, names)}"
    word = " and " if isinstance(condition, sympy.And) else " or "
    return f"({word.join(spell_condition(part, names) for part in condition.args)})"
