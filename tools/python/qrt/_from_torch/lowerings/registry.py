"""Which function lowers which op.

A lowering takes the Builder and then the op's arguments, with a Value for each tensor and a Size
for each length. It gives a Value, or a list for several results, or raises UnsupportedError.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)

_lowerings: dict[str, Lowering] = {}


def lowers(names: str) -> Callable[[_Function], _Function]:
    """Takes names such as "max", "max.dim" or "qrt::bag_rows". "relu" also serves "relu_"."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            _lowerings[name if "::" in name else f"aten::{name}"] = function
        return function

    return register


def find_lowering(op: Any) -> Lowering | None:
    if not isinstance(op, torch._ops.OpOverload) or "out" in op._overloadname.split("_"):
        return None
    name = op._schema.name
    if not name.endswith("__"):
        name = name.removesuffix("_")
    return _lowerings.get(f"{name}.{op._overloadname}") or _lowerings.get(name)
