"""Rewrites what the stub and the docs say of the ops that have a schema. It imports qrt."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qrt import _qrt

ROOT = Path(__file__).parents[1]
# The text between two such lines is generated.
MARKED = re.compile(r"(tools/describe_ops\.py writes.*?\n).*?(^[^\n]*End of the gen)", re.S | re.M)
ANNOTATIONS = {
    "bool": "bool",
    "integer": "SupportsIndex",
    "pair": "_Sizes",
    "list": "_Axes",
    "float": "SupportsFloat",
    "enum": "str",
}
SHARED = {"scale": "SupportsFloat", "zero_point": "SupportsIndex", "device": "str"}

Schema = dict[str, Any]


def parameters_of(name: str, schema: Schema, first: str, out: str) -> str:
    """Annotates the function's own signature. `first` and `out` are the types of those two."""
    types = dict.fromkeys(schema["inputs"], "_Array") | SHARED | {schema["inputs"][0]: first}
    types |= {each["python_name"]: ANNOTATIONS[each["type"]] for each in schema["attributes"]}
    parts = []
    for each in inspect.signature(getattr(_qrt, name)).parameters.values():
        if each.kind == each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if each.name == "out":
            parts.append(f"out: {out}")
        elif each.default is each.empty:
            parts.append(f"{each.name}: {types[each.name]}")
        else:
            none = " | None" * (each.default is None)
            parts.append(f"{each.name}: {types[each.name]}{none} = {each.default!r}")
    return ", ".join(parts).replace("'", '"')


def overloads_of(name: str, schema: Schema) -> Iterator[tuple[str, str]]:
    """Gives the parameters and the result of each."""
    if name == schema["with_values"]:
        yield parameters_of(name, schema, "_Array", ""), "tuple[Tensor, Tensor]"
    elif schema["takes_codes"]:
        for first, result in (("QTensor", "QTensor"), ("_Array", "Tensor")):
            yield parameters_of(name, schema, first, "_Writable | None = None"), result
    else:
        yield parameters_of(name, schema, "_Array", "None = None"), "Tensor"
        yield parameters_of(name, schema, "_Array", "_Out"), "_Out"


def stub() -> Iterator[str]:
    """Functions of one signature share a protocol."""
    groups: dict[tuple[tuple[str, str], ...], list[str]] = defaultdict(list)
    for schema in _qrt._op_schemas():
        for name in sorted({schema["name"], schema["with_values"]} - {None}):
            if schema["doc"]:
                groups[tuple(overloads_of(name, schema))].append(name)
    yield "# fmt: off"
    for overloads, names in groups.items():
        protocol = "_Like" + names[0].title().replace("_", "")
        yield f"class {protocol}(Protocol):"
        for parameters, result in overloads:
            if len(overloads) > 1:
                yield "    @overload"
            line = f"def __call__(self, {parameters}) -> {result}: ..."
            # Lines break only after commas.
            unbroken = re.sub(r"(?<!,) ", "~", line)
            lines = textwrap.wrap(unbroken, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
            yield from (each.replace("~", " ") for each in lines)
        yield from ("", *(f"{name}: {protocol}" for name in names), "")
    yield "# fmt: on"


def attribute_text(attribute: Schema) -> str:
    kind = {"pair": "pair ", "list": "list "}.get(attribute["type"], "")
    default = None if attribute["use"] == "required" else attribute["default"]
    remarks = [str(each) for each in (default, attribute["note"]) if each is not None]
    if isinstance(default, bool):
        remarks[0] = remarks[0].lower()
    if not remarks and attribute["use"] != "required":
        remarks = ["none"]
    return f"{kind}`{attribute['name']}`" + (f" ({': '.join(remarks)})" if remarks else "")


def table() -> Iterator[str]:
    """Ops with the same inputs and attributes share a row."""
    rows: dict[str, list[str]] = defaultdict(list)
    for schema in _qrt._op_schemas():
        required = schema["required_inputs"]
        inputs = [name if i < required else f"[{name}]" for i, name in enumerate(schema["inputs"])]
        attributes = map(attribute_text, schema["attributes"])
        rows[f"{', '.join(inputs)}|{', '.join(attributes)}"].append(f"`{schema['name']}`")
    yield from ("", "|Op|Inputs|Attributes, with their defaults|", "|---|---|---|")
    yield from (f"|{', '.join(names)}|{rest}|" for rest, names in rows.items())
    yield ""


def current_texts() -> Iterator[tuple[Path, str]]:
    """Gives each file, and what it should hold."""
    for name, lines in (("tools/python/qrt/_qrt.pyi", stub()), ("docs/graph-ops.md", table())):
        before, opening, closing, after = MARKED.split((ROOT / name).read_text())
        yield ROOT / name, before + opening + "".join(f"{x}\n" for x in lines) + closing + after


if __name__ == "__main__":
    for path, text in current_texts():
        path.write_text(text)
