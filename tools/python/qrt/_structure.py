"""How a model's flat inputs and outputs nest in Python, kept as JSON in the graph's metadata.

A template mirrors an argument or a result. An integer is a port's number. Tuples, lists and dicts
hold templates, as does Object for an instance of a class, and None and Fixed stand for what is no
tensor. The extension walks them. Of a Fixed or an Object it walks the `parts`, which conform()
takes out of an argument, and which fill() makes a result of.
"""

import dataclasses
import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ._qrt import Error
from ._results import KINDS

KEY = "python.structure"
MAX_DEPTH = 32

Template = Any


@dataclass(frozen=True)
class Fixed:
    """A number, string or flag that had this value when the model was made."""

    value: object
    parts = None

    def fill(self, _: None) -> object:
        return self.value


@dataclass(frozen=True)
class Object:
    """`kind` is one of _results.KINDS. TorchRec's KeyedJaggedTensor is "jagged", and has "keys"."""

    kind: str
    parts: dict[Any, Template]

    def fill(self, parts: dict[Any, Any]) -> object:
        return KINDS[self.kind](parts)

    @cached_property
    def keys(self) -> list[object]:
        return [key.value for key in self.parts.get("keys", ())]


def as_constant(value: object) -> object:
    """A plain value for a NumPy number, an enum, or a dtype or device of PyTorch's."""
    if isinstance(value, np.generic):
        return value.item()
    is_option = type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device")
    is_enum = isinstance(value, enum.Enum) and not isinstance(value, int | str)
    return str(value) if is_option or is_enum else value


def fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def write(parameters: Mapping[str, Template], result: Template) -> str:
    """The text for KEY."""
    inputs = [[name, _encode(template)] for name, template in parameters.items()]
    return json.dumps({"inputs": inputs, "outputs": _encode(result)}, separators=(",", ":"))


def _encode(template: Template) -> object:
    match template:
        case list():
            return [_encode(part) for part in template]
        case tuple():
            return {"tuple": [_encode(part) for part in template]}
        case dict():
            return {"dict": [[key, _encode(part)] for key, part in template.items()]}
        case Fixed(value):
            return {"fixed": value}
        case Object(kind, parts):
            return {"dict": [[key, _encode(part)] for key, part in parts.items()], "kind": kind}
    return template


def read(
    text: str | None, inputs: tuple[str, ...], output_count: int
) -> tuple[tuple[str, ...], tuple[Template, ...], Template]:
    """The names of a model's parameters, their templates, and that of its result."""
    if text is None:
        result = 0 if output_count == 1 else tuple(range(output_count))
        return inputs, tuple(range(len(inputs))), result
    try:
        stored = json.loads(text)
        names = tuple(name for name, _ in stored["inputs"])
        if not all(isinstance(name, str) for name in names):
            raise ValueError("a parameter's name is not a string")
        templates = _decode_all([part for _, part in stored["inputs"]], len(inputs), tuple)
        return names, templates, _decode_all(stored["outputs"], output_count, list)
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise Error(f"the model's metadata {KEY!r} is damaged: {error}") from None


def _decode_all(whole: object, port_count: int, list_type: type) -> Template:
    ports: list[int] = []

    def decode(stored: object, depth: int) -> Template:
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests more than {MAX_DEPTH} deep")
        match stored:
            case None:
                return None
            case int() if not isinstance(stored, bool):
                ports.append(stored)
                return stored
            case list():
                return list_type(decode(part, depth + 1) for part in stored)
            case {"tuple": list(parts)}:
                return tuple(decode(part, depth + 1) for part in parts)
            case {"dict": list(items), "kind": str(kind)} if kind in KINDS:
                return Object(kind, decode({"dict": items}, depth))
            case {"dict": list(items)} if len(dict(items)) == len(items):
                return {key: decode(part, depth + 1) for key, part in items}
            case {"fixed": int(value) | float(value) | str(value)}:
                return Fixed(value)
        raise ValueError(f"{stored!r:.60} is no template")

    template = decode(whole, 0)
    if sorted(ports) != list(range(port_count)):
        raise ValueError(f"it does not name each of {port_count} ports once")
    return template


def conform(template: Template, value: Any, parameter: str) -> object:
    """Gives part of an argument as a plain tuple or dict, or says how it differs from the model."""
    got = type(value).__name__
    if isinstance(template, tuple):
        if not isinstance(value, Sequence) or isinstance(value, str | bytes):
            raise TypeError(f"{parameter} must hold a list of {len(template)} items, not {got}")
        if len(value) != len(template):
            raise ValueError(f"{parameter} has {len(value)} items; the model takes {len(template)}")
        return tuple(value)
    if isinstance(template, Object):
        return value if isinstance(value, Mapping) else _jagged_parts(template, value, parameter)
    if isinstance(template, dict):
        if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
            return fields_of(value)
        if not isinstance(value, Mapping):
            raise TypeError(f"{parameter} must hold a dict of {list(template)}, not {got}")
        return dict(value)
    fixed, value = template and template.value, as_constant(value)
    is_plain = isinstance(value, int | float | str | None)
    if not is_plain or value != fixed:
        raise ValueError(
            f"{parameter} is {repr(value) if is_plain else got} here, but was {fixed!r} when the "
            "model was made; only tensors may vary"
        )
    return None


def _jagged_parts(template: Object, value: Any, parameter: str) -> dict[str, object]:
    """Of one of TorchRec's jagged tensors. As for the module, its keys may come in any order."""
    if not hasattr(value, "lengths") or hasattr(value, "keys") != bool(template.keys):
        raise TypeError(
            f"{parameter} must be a {'Keyed' * bool(template.keys)}JaggedTensor, or a dict of its "
            f"values, lengths and weights, not {type(value).__name__}"
        )
    if template.keys and value.variable_stride_per_key():
        raise ValueError(f"{parameter} has a batch size for each key; a model takes one for all")
    if template.keys and (keys := value.keys()) != template.keys:
        if missing := [key for key in template.keys if key not in keys]:
            raise ValueError(f"{parameter} lacks the keys {missing}")
        value = value.permute([keys.index(key) for key in template.keys])
    parts = {"values": value.values(), "lengths": value.lengths()}
    if template.parts.get("weights") is not None:
        if value.weights_or_none() is None:
            raise ValueError(f"{parameter} has no weights, and the model takes some")
        parts["weights"] = value.weights()
    if isinstance(template.parts.get("values"), dict):
        for name in parts.keys() - {"lengths"}:
            pieces = parts[name].split(value.length_per_key())
            parts[name] = dict(zip(template.keys, pieces, strict=True))
    return parts


def call_of(
    names: tuple[str, ...], templates: tuple[Template, ...], batch: object
) -> tuple[tuple[object, ...], dict[str, object]]:
    """The arguments and keywords that a batch stands for. A tuple is always the arguments."""
    first = templates[0] if templates else None
    if isinstance(batch, Mapping):
        is_argument = isinstance(first, dict | Object) and names[0] not in batch
        return ((batch,), {}) if is_argument else ((), dict(batch))
    if isinstance(batch, list) and len(names) == 1 and isinstance(first, tuple):
        # A DataLoader gives the arguments as a list too.
        holds_argument = len(batch) == 1 and isinstance(batch[0], list | tuple)
        return (batch[0] if holds_argument else batch,), {}
    return (tuple(batch) if isinstance(batch, tuple | list) else (batch,)), {}
