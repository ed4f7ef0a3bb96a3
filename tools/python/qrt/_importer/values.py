"""A graph in the making. Its sizes stay symbolic until it is known which of them may vary."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _interop
from .._qrt import QTensor, Table, Tensor
from .sizes import Size

_serials = count()


class UnsupportedError(Exception):
    """A lowering cannot express this use of its op. The text completes the op's name."""


@dataclass(eq=False)
class Value:
    """One node. `op` is one of docs/graph-ops.md, "input", "constant", "table" or "unsupported"."""

    op: str
    inputs: tuple["Value | None", ...]
    shape: tuple[Size, ...]
    dtype: str
    name: str
    attributes: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # Keywords for Graph.add_node().
    data: Any = None  # Of a constant or a float table: a QTensor, or any array in host memory.
    table: Table | None = None  # Of a "table", or of the "unsupported" weight that stands for one.
    problem: str = ""  # Of an "unsupported" value.
    follows_layer: bool = False  # It is float32, and a layer has had a part in it.
    serial: int = field(default_factory=lambda: next(_serials))

    def copy(self, **changes: Any) -> "Value":
        return replace(self, serial=next(_serials), **changes)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant" and not isinstance(self.data, QTensor)

    @property
    def array(self) -> NDArray[Any]:
        """A constant's data, whichever framework holds them. NumPy has no bfloat16."""
        if isinstance(self.data, np.ndarray) or stored_dtype(self.data) != "bfloat16":
            return np.asarray(self.data)
        return Tensor(self.data).numpy()


def stored_dtype(data: Any) -> str:
    return _interop.dtype_name(data.dtype, "data")


def dtype_name(dtype: Any) -> str:
    """Graphs compute narrower floats in float32."""
    name = _interop.dtype_name(dtype, "dtype")
    return "float32" if "float" in name and name != "float64" else name


def needed_for(outputs: Iterable[Value]) -> list[Value]:
    """In the order they were made."""
    found: set[Value] = set()
    waiting = list(outputs)
    while waiting:
        value = waiting.pop()
        if value not in found:
            found.add(value)
            waiting += filter(None, value.inputs)
    return sorted(found, key=lambda value: value.serial)
