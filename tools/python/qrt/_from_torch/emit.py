"""Turns Values into a qrt.Graph, with names for the sizes that may vary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy

from .. import _structure
from .._qrt import Error, Graph
from .sizes import (
    Condition,
    InexpressibleError,
    Size,
    Symbol,
    margin,
    spell,
    spell_condition,
    strongest,
    substitute,
    symbols_of,
)
from .values import Value, needed_for

_MOST_PATHS = 8


@dataclass
class Translation:
    inputs: list[Value]
    outputs: dict[str, Value]
    result: _structure.Template
    examples: dict[Symbol, int]
    conditions: list[Condition]
    fixed: set[Symbol] = field(default_factory=set)  # They keep their example values.

    def problems(self) -> list[tuple[str, str]]:
        values = needed_for(self.outputs.values())
        return [(value.problem, value.name) for value in values if value.problem]

    def settle(self, size: Size) -> Size:
        return substitute(size, {symbol: self.examples[symbol] for symbol in self.fixed})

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


def refuse(problems: Iterable[tuple[str, str]]) -> Error:
    """One error for all, each with the paths of its modules."""
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    for problem, path in problems:
        paths[problem][path or "the top module"] = None
    lines = []
    for problem, places in paths.items():
        more = f" and {len(places) - _MOST_PATHS} more" if len(places) > _MOST_PATHS else ""
        lines.append(f"  {problem}: in {', '.join(list(places)[:_MOST_PATHS])}{more}")
    return Error("\n".join(["the module uses what qrt does not support:", *lines]))


def _name_sizes(t: Translation) -> dict[Symbol, str]:
    leading = [t.settle(x.shape[0]) for x in [*t.outputs.values(), *t.inputs] if x.shape]
    batch = next((symbols_of(n) for n in leading if len(symbols_of(n)) == 1), set())
    names: dict[Symbol, str] = {}
    lengths = [(x, axis, t.settle(n)) for x in t.inputs for axis, n in enumerate(x.shape)]
    for x, axis, length in sorted(lengths, key=lambda item: not isinstance(item[2], sympy.Symbol)):
        for symbol in sorted(symbols_of(length) - names.keys(), key=str):
            stem = re.sub(r"\W", "_", x.name, flags=re.ASCII)
            name = "batch" if symbol in batch else f"{stem}_{f'axis{axis}' if axis else 'length'}"
            while name in names.values():
                name += "_"
            names[symbol] = name
    return names


def emit(t: Translation, parameters: dict[str, _structure.Template]) -> Graph:
    graph, names = Graph(), _name_sizes(t)
    for symbol, name in names.items():
        graph.add_size(name, t.examples[symbol])

    def written(item: Any) -> Any:
        if isinstance(item, list):
            return [written(part) for part in item]
        item = t.settle(item)
        return spell(item, names) if symbols_of(item) else item

    numbers = {
        x: graph.add_input(x.name, x.dtype, ", ".join(map(str, written(list(x.shape)))))
        for x in t.inputs
    }
    problems = []
    for value in needed_for(t.outputs.values()):
        if value in numbers or any(x and x not in numbers for x in value.inputs):
            continue
        attributes = {key: written(item) for key, item in value.attributes.items()}
        inputs = [numbers[x] if x else None for x in value.inputs]
        try:
            numbers[value] = _add(graph, value, inputs, attributes)
        except (Error, TypeError, ValueError) as error:
            reason = str(error).removeprefix(f'{value.op} "{value.name or value.op}": ')
            problems.append((f"{value.op} ({reason})", value.name))
    if problems:
        raise refuse(problems)

    outputs = [numbers[value] for value in t.outputs.values()]
    for condition in strongest(t.open_conditions()):
        size, name = written(margin(condition)), spell_condition(condition, names)
        outputs[0] = graph.add_node("require", [outputs[0]], {"size": size}, name=name)
    for name, number in zip(t.outputs, outputs, strict=True):
        graph.add_output(name, number)
    graph.set_metadata(_structure.KEY, _structure.write(parameters, t.result))
    return graph


def _add(graph: Graph, value: Value, inputs: Sequence[int | None], attributes: Any) -> int:
    if value.table is not None:
        return graph.add_table(value.name, value.table)
    if value.op == "constant":
        return graph.add_constant(value.name, value.data.cpu() if value.is_constant else value.data)
    return graph.add_node(value.op, inputs, attributes, name=value.name or None, **value.options)
