"""A translated model: its Values, and which of their sizes may vary."""

from dataclasses import dataclass, field

import sympy

from .._structure import Template
from .sizes import (
    Condition,
    InexpressibleError,
    Size,
    Symbol,
    margin,
    spell,
    substitute,
    symbols_of,
)
from .values import Value, needed_for

# A size that is either 1 or the batch.
USERS = sympy.Symbol("batch_or_1", integer=True, nonnegative=True)


@dataclass
class Translation:
    inputs: list[Value]
    outputs: dict[str, Value]
    result: Template
    examples: dict[Symbol, int]
    conditions: list[Condition]
    fixed: set[Symbol] = field(default_factory=set)  # They keep their example values.
    source: str = "module"  # What errors call the thing that was translated.

    def problems(self) -> list[tuple[str, str]]:
        values = needed_for(self.outputs.values())
        return [(value.problem, value.name) for value in values if value.problem]

    def settle(self, size: Size) -> Size:
        return substitute(size, {symbol: self.examples[symbol] for symbol in self.fixed})

    def batch(self) -> Symbol | None:
        leading = [
            symbols_of(self.settle(x.shape[0])) - {USERS}
            for x in [*self.outputs.values(), *self.inputs]
            if x.shape
        ]
        return next((symbols.pop() for symbols in leading if len(symbols) == 1), None)

    def open_conditions(self) -> list[Condition]:
        return [c for c in map(self.settle, self.conditions) if symbols_of(c)]

    def fix_what_cannot_vary(self) -> None:
        for value in self.inputs:
            for length in filter(symbols_of, value.shape):
                # Two widths whose sum a layer fixes could trade features, but nobody means that.
                if any(
                    term.could_extract_minus_sign() for term in length.args if not term.is_number
                ):
                    self.fixed |= symbols_of(length)
        for condition in self.conditions:
            if isinstance(condition, sympy.Eq) and (condition.lhs - condition.rhs).is_polynomial():
                self.fixed |= symbols_of(condition) if len(symbols_of(condition)) == 1 else set()
        names = dict.fromkeys(self.examples, "a_name")
        sizes = [n for value in self.inputs for n in value.shape]
        sizes += [n for value in needed_for(self.outputs.values()) for n in _sizes_in(value)]
        for size in filter(symbols_of, [*sizes, *self.conditions]):
            try:
                spell(size if isinstance(size, sympy.Expr) else margin(size), names)
            except InexpressibleError:
                self.fixed |= symbols_of(size)


def _sizes_in(value: Value) -> list[Size]:
    attributes = value.attributes.values()
    return [n for item in attributes for n in (item if isinstance(item, list) else [item])]
