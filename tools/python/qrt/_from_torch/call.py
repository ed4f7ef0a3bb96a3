"""The example call and its result: their tensors in a flat list, and how they nest."""

import dataclasses
import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._interop import OTHER_INTEGERS, dtype_name
from .._qrt import Tensor
from .._structure import Fixed, Object, Template, as_constant, fields_of
from . import jagged

Shape = tuple[int, ...]

_PLAIN = int | float | str | None


class Leaves:
    """The tensors of nested arguments, in order, with dotted names such as "indices.3"."""

    def __init__(self, by_key: bool = False) -> None:
        self.names: list[str] = []
        self.tensors: list[Any] = []
        self.arrays: list[int] = []  # The numbers of the tensors that were NumPy's.
        self.by_key = by_key  # Whether a KeyedJaggedTensor gives the values of each key apart.
        self.lengths: list[int] = []  # The numbers of the tensors that are the lengths of one.
        self.has_several_keys = False

    def add(self, value: Any, name: str) -> Template:
        value = as_constant(value)
        if isinstance(value, np.ndarray):
            value = torch.tensor(value)
            self.arrays.append(len(self.tensors))
        if isinstance(value, torch.Tensor | Tensor):
            self.names.append(name or "output")
            self.tensors.append(value)
            return len(self.tensors) - 1
        if isinstance(value, _PLAIN):
            return None if value is None else Fixed(value)
        return self._add_holder(value, name)

    def _add_holder(self, value: Any, name: str) -> Template:
        if jagged.kind_of(value) == "jagged":
            parts = self._add_items(jagged.argument_parts(value, name, self.by_key), name)
            if "keys" in parts:
                self.lengths.append(parts["lengths"])
                self.has_several_keys |= len(parts["keys"]) > 1
            return Object("jagged", parts)
        return self._add_plain_holder(value, name)

    def _add_plain_holder(self, value: Any, name: str) -> Template:
        if _is_dataclass(value):
            return self._add_items(fields_of(value), name)
        if isinstance(value, Mapping) and all(isinstance(key, int | str) for key in value):
            return self._add_items(value, name)
        if isinstance(value, list | tuple):
            parts = [self.add(part, f"{name or 'output'}.{i}") for i, part in enumerate(value)]
            return parts if isinstance(value, list) else tuple(parts)
        raise TypeError(
            f"{name or 'the result'} is a {type(value).__name__}; a model takes and gives tensors, "
            "plain constants, and lists, tuples, dicts and dataclasses of those"
        )

    def _add_items(self, items: Mapping[Any, Any], name: str) -> dict[Any, Template]:
        prefix = f"{name}." if name else ""
        return {key: self.add(part, f"{prefix}{key}") for key, part in items.items()}


class Result(Leaves):
    """The same for a result. What is not `wanted` becomes None, so the rest keeps its places."""

    def __init__(self, value: Any, wanted: Collection[str] | None = None) -> None:
        super().__init__()
        if wanted and isinstance(value, tuple):  # The ports of a named tuple go by position.
            fields = enumerate(getattr(value, "__match_args__", ()))
            places = {field: f"output.{i}" for i, field in fields}
            wanted = [places.get(name, name) for name in wanted]
        self._wanted, self._seen = wanted, dict[str, None]()
        self.template = self.add(value, "")
        if unknown := [name for name in wanted or () if name not in self._seen]:
            raise ValueError(f"outputs has {unknown[0]!r}, but the result has {list(self._seen)}")
        if not self.tensors:
            raise ValueError("the module returns no tensor")

    def add(self, value: Any, name: str) -> Template:
        if name or isinstance(value, torch.Tensor):
            self._seen[name or "output"] = None
        # Hugging Face's cache of keys and values serves only a later call.
        is_cache = any(kind.__name__.endswith("Cache") for kind in type(value).__mro__)
        return None if is_cache or not self._is_wanted(name) else super().add(value, name)

    def _is_wanted(self, name: str) -> bool:
        if not name or self._wanted is None:
            return True
        return any(
            f"{name}.".startswith(f"{wanted}.") or wanted.startswith(f"{name}.")
            for wanted in self._wanted
        )

    def _add_items(self, items: Mapping[Any, Any], name: str) -> dict[Any, Template]:
        prefix = f"{name}." if name else ""
        parts = super()._add_items(items, name)
        return {key: part for key, part in parts.items() if self._is_wanted(f"{prefix}{key}")}

    def _add_holder(self, value: Any, name: str) -> Template:
        if kind := jagged.kind_of(value):
            return Object(kind, self._add_items(jagged.result_parts(value), name))
        template = self._add_plain_holder(value, name)
        if isinstance(value, tuple) and (names := getattr(value, "__match_args__", ())):
            return Object("named_tuple", dict(zip(names, template, strict=False)))
        return Object("record", template) if dataclasses.is_dataclass(value) else template


def _is_dataclass(value: Any) -> bool:
    """Hugging Face's outputs are dicts too, without the fields that are None."""
    return dataclasses.is_dataclass(value) and not isinstance(value, Mapping | type)


def _refill(example: Any, template: Template, tensors: Sequence[torch.Tensor]) -> Any:
    """The example, with these tensors in the places of its own."""
    if isinstance(template, int):
        return tensors[template]
    if isinstance(template, Object):
        return jagged.rebuild(plain(template, tensors))
    if isinstance(template, dict):
        items = fields_of(example) if _is_dataclass(example) else example
        parts = {key: _refill(items[key], part, tensors) for key, part in template.items()}
        return dataclasses.replace(example, **parts) if _is_dataclass(example) else parts
    if isinstance(template, list | tuple):
        pieces = [_refill(*pair, tensors) for pair in zip(example, template, strict=True)]
        return getattr(example, "_make", type(template))(pieces)
    return example


def plain(template: Template, tensors: Sequence[Any]) -> Any:
    """What a template stands for, made of dicts and lists. A model takes it as an argument."""
    if isinstance(template, int):
        return tensors[template]
    if isinstance(template, Object):
        return plain(template.parts, tensors)
    if isinstance(template, dict):
        return {key: plain(part, tensors) for key, part in template.items()}
    if isinstance(template, list | tuple):
        return [plain(part, tensors) for part in template]
    return template and template.value


class Call:
    def __init__(
        self,
        signature: inspect.Signature,
        arguments: Any,
        keywords: Mapping[str, Any],
        outputs: Collection[str] | None,
        by_key: bool = False,
    ) -> None:
        self._bound = bind(signature, arguments, keywords)
        self.outputs = outputs
        self.leaves = Leaves(by_key)
        self.templates: dict[str, Template] = {}
        self.starts: set[int] = set()  # The number of each argument's first tensor.
        for name, value in self._parameters():
            self.starts.add(len(self.leaves.tensors))
            self.templates[name] = self.leaves.add(value, name)
        if not self.leaves.tensors:
            raise ValueError("example_inputs holds no tensor")
        # A model converts such inputs when it is called.
        self.tensors = [
            tensor.long() if dtype_name(tensor.dtype, name) in OTHER_INTEGERS else tensor
            for name, tensor in zip(self.leaves.names, self.leaves.tensors, strict=True)
        ]
        self.shapes: list[Shape] = [tuple(tensor.shape) for tensor in self.tensors]

    def _parameters(self) -> Iterator[tuple[str, Any]]:
        """Those that were left out keep their places, and their defaults."""
        given = self._bound.arguments
        for name, parameter in self._bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                yield from ((f"{name}.{i}", part) for i, part in enumerate(given.get(name, ())))
            elif parameter.kind is parameter.VAR_KEYWORD:
                yield from given.get(name, {}).items()
            elif name in given:
                yield name, given[name]
            else:
                default = as_constant(parameter.default)
                yield name, default if isinstance(default, _PLAIN) else None

    def narrow_arrays(self) -> bool:
        """Makes NumPy's float64 arrays float32, and says whether there were any."""
        wide = [i for i in self.leaves.arrays if self.tensors[i].dtype == torch.float64]
        for i in wide:
            self.tensors[i] = self.tensors[i].float()
        return bool(wide)

    def blanks(self, shapes: Sequence[Shape]) -> list[torch.Tensor]:
        """New inputs to trace with. Tracing would take two uses of one tensor for one input."""
        return [
            torch.empty(shape, dtype=like.dtype, device="cpu" if like.is_meta else like.device)
            for like, shape in zip(self.tensors, shapes, strict=True)
        ]

    def run(self, module: Any, tensors: Sequence[torch.Tensor]) -> Result:
        def refill(name: str, example: Any) -> Any:
            return _refill(example, self.templates[name], tensors)

        arguments: Any = {}
        for name, given in self._bound.arguments.items():
            kind = self._bound.signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                arguments[name] = tuple(refill(f"{name}.{i}", x) for i, x in enumerate(given))
            elif kind is inspect.Parameter.VAR_KEYWORD:
                arguments[name] = {key: refill(key, part) for key, part in given.items()}
            else:
                arguments[name] = refill(name, given)
        bound = inspect.BoundArguments(self._bound.signature, arguments)
        return Result(module(*bound.args, **bound.kwargs), self.outputs)


def bind(
    signature: inspect.Signature, arguments: Any, keywords: Mapping[str, Any]
) -> inspect.BoundArguments:
    """A tuple is the arguments. A list or a dict is those too if they fit, or else the first."""
    readings: list[tuple[Sequence[Any], Mapping[str, Any]]] = [((arguments,), {})]
    if isinstance(arguments, tuple):
        readings = [(arguments, {})]
    elif isinstance(arguments, list):
        readings.insert(0, (arguments, {}))
    elif isinstance(arguments, Mapping):
        readings.insert(0, ((), arguments))
    problems = []
    for positional, named in readings:
        try:
            return signature.bind(*positional, **named, **keywords)
        except TypeError as error:
            problems.append(error)
    names = ", ".join(signature.parameters)
    raise TypeError(f"the example inputs do not fit forward({names}): {problems[0]}")
