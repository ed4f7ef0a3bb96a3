"""Turns Values into a qrt.Graph, with names for the sizes that may vary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from textwrap import shorten
from typing import Any

import sympy

from .. import _structure
from .._qrt import Error, Graph, Table
from .batch_first import batch_first
from .builder import Builder
from .sizes import (
    Symbol,
    margin,
    spell,
    spell_condition,
    strongest,
    symbols_of,
)
from .token_masks import choose_tokens
from .translation import USERS, Translation
from .values import Value, needed_for, stored_dtype

_MAX_PATHS = 8
_LONGEST_NAME = 200


def refuse(problems: Iterable[tuple[str, str]], source: str = "module") -> Error:
    """One error for all, each with the paths of its modules."""
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    for problem, path in problems:
        paths[problem][path or f"the top {source}"] = None
    lines = []
    for problem, places in paths.items():
        more = f" and {len(places) - _MAX_PATHS} more" if len(places) > _MAX_PATHS else ""
        lines.append(f"  {problem}: in {', '.join(list(places)[:_MAX_PATHS])}{more}")
    return Error("\n".join([f"the {source} uses what qrt does not support:", *lines]))


def _name_sizes(t: Translation) -> dict[Symbol, str]:
    batch = t.batch()
    names: dict[Symbol, str] = {USERS: USERS.name} if USERS in t.examples else {}
    lengths = [(x, axis, t.settle(n)) for x in t.inputs for axis, n in enumerate(x.shape)]
    for x, axis, length in sorted(lengths, key=lambda item: not isinstance(item[2], sympy.Symbol)):
        for symbol in sorted(symbols_of(length) - names.keys(), key=str):
            stem = re.sub(r"\W", "_", x.name, flags=re.ASCII)
            name = "batch" if symbol == batch else f"{stem}_{f'axis{axis}' if axis else 'length'}"
            while name in names.values():
                name += "_"
            names[symbol] = name
    return names


def _tidied(t: Translation) -> list[Value]:
    outputs = list(t.outputs.values())
    if all(x.op != "attention" for x in needed_for(outputs)):
        return outputs
    b = Builder(t.examples)
    b.fixed = t.fixed
    return choose_tokens(b, batch_first(b, outputs))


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
    results = _tidied(t)
    for value in needed_for(results):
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
        raise refuse(problems, t.source)

    outputs = [numbers[value] for value in results]
    for condition in strongest(t.open_conditions()):
        size, name = (
            written(margin(condition)),
            shorten(spell_condition(condition, names), _LONGEST_NAME, placeholder=" ..."),
        )
        outputs[0] = graph.add_node("require", [outputs[0]], {"size": size}, name=name)
    for name, number in zip(t.outputs, outputs, strict=True):
        graph.add_output(name, number)
    graph.set_metadata(_structure.KEY, _structure.write(parameters, t.result))
    return graph


def _float_table(weight: Any) -> Table:
    dtype = stored_dtype(weight)
    return Table.quantize(weight, dtype=dtype if dtype in ("float16", "bfloat16") else "float32")


def _add(graph: Graph, value: Value, inputs: Sequence[int | None], attributes: Any) -> int:
    if value.op == "table":
        return graph.add_table(value.name, value.table or _float_table(value.data))
    if value.op == "constant":
        is_wide = value.dtype == "float64"
        return graph.add_constant(value.name, value.data, value.dtype if is_wide else None)
    return graph.add_node(value.op, inputs, attributes, name=value.name or None, **value.options)
