"""Which function lowers which operator.

A lowering takes the Builder, the node's inputs by position and its attributes by name, so a node
with an attribute that the lowering does not know is refused. It gives a Value, a list for a
sequence, or a tuple for several outputs, or it raises UnsupportedError. None leaves the node to
the standard's definition of its operator.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import onnx

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)

_lowerings: dict[tuple[str, str], Lowering] = {}


def lowers(names: str, domain: str = "") -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            _lowerings[domain, name] = function
        return function

    return register


def find_lowering(node: onnx.NodeProto) -> Lowering | None:
    return _lowerings.get((node.domain, node.op_type))
