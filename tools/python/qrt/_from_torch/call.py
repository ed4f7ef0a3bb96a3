"""The example call: its tensors in a flat list, and how they nest."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._interop import OTHER_INTEGERS, dtype_name
from .._structure import Fixed, Template

Shape = tuple[int, ...]

_PLAIN = int | float | str | None


class Leaves:
    """The tensors of nested values, in order, with dotted names such as "indices.3"."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.tensors: list[torch.Tensor] = []

    def add(self, value: Any, name: str) -> Template:
        if isinstance(value, np.ndarray):
            value = torch.tensor(value.astype(np.float32) if value.dtype == np.float64 else value)
        if isinstance(value, torch.Tensor):
            self.names.append(name or "output")
            self.tensors.append(value)
            return len(self.tensors) - 1
        if isinstance(value, _PLAIN):
            return None if value is None else Fixed(value)
        if isinstance(value, Mapping) and all(isinstance(key, int | str) for key in value):
            prefix = f"{name}." if name else ""
            return {key: self.add(part, f"{prefix}{key}") for key, part in value.items()}
        if isinstance(value, list | tuple):
            parts = [self.add(part, f"{name or 'output'}.{i}") for i, part in enumerate(value)]
            return parts if isinstance(value, list) else tuple(parts)
        raise TypeError(
            f"{name or 'the result'} is a {type(value).__name__}; a model takes and gives tensors, "
            "plain constants, and lists, tuples and dicts of those"
        )

    def add_result(self, value: Any) -> Template:
        if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return self.add(value, "")


def _refill(example: Any, tensors: Iterator[torch.Tensor]) -> Any:
    if isinstance(example, torch.Tensor | np.ndarray):
        return next(tensors)
    if isinstance(example, Mapping):
        return {key: _refill(part, tensors) for key, part in example.items()}
    if isinstance(example, list | tuple):
        parts = [_refill(part, tensors) for part in example]
        return getattr(example, "_make", list if isinstance(example, list) else tuple)(parts)
    return example


class Call:
    def __init__(self, module: torch.nn.Module, arguments: Any, keywords: Mapping[str, Any]):
        self._bound = _bind(inspect.signature(module.forward), arguments, keywords)
        self.leaves = Leaves()
        self.templates: dict[str, Template] = {}
        self.starts: set[int] = set()  # The number of each argument's first tensor.
        for name, value in self._parameters():
            self.starts.add(len(self.leaves.tensors))
            self.templates[name] = self.leaves.add(value, name)
        if not self.leaves.tensors:
            raise ValueError("example_inputs holds no tensor")
        # A model converts such inputs when it is called.
        self.leaves.tensors = [
            tensor.long() if dtype_name(tensor.dtype, name) in OTHER_INTEGERS else tensor
            for name, tensor in zip(self.leaves.names, self.leaves.tensors, strict=True)
        ]
        self.shapes: list[Shape] = [tuple(tensor.shape) for tensor in self.leaves.tensors]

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
                yield name, parameter.default if isinstance(parameter.default, _PLAIN) else None

    def blanks(self, shapes: Sequence[Shape]) -> list[torch.Tensor]:
        """New inputs to trace with. Tracing would take two uses of one tensor for one input."""
        return [
            torch.empty(shape, dtype=like.dtype, device="cpu" if like.is_meta else like.device)
            for like, shape in zip(self.leaves.tensors, shapes, strict=True)
        ]

    def run(self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        arguments = _refill(self._bound.arguments, iter(tensors))
        bound = inspect.BoundArguments(self._bound.signature, arguments)
        return module(*bound.args, **bound.kwargs)


def _bind(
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
