"""The importer's Builder, with what PyTorch says of the op that is being lowered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._importer import builder
from .._importer.sizes import Size, Symbol, substitute
from .._importer.values import Value, dtype_name
from .scaled import Scaled, keep_codes
from .sizes import size_of


class Builder(builder.Builder):
    def __init__(self, examples: dict[Symbol, int], batches: Sequence[Symbol] = ()) -> None:
        super().__init__(examples)
        self.batches = batches  # The inputs' leading sizes, the likeliest batch first.
        self.learned: dict[Symbol, Size] = {}  # What PyTorch left open, since it saw no constants.
        self.node: Any = None  # The op in the FX graph.
        self.result: Any = None  # What PyTorch says of its result: a fake tensor, or several.
        self.rounds = False  # Whether the source rounds to codes anywhere.
        self._scaled: list[Scaled] = []

    def scaled_constant(self, weight: Scaled, name: str) -> Value:
        """A float constant, whose codes a layer or a table will keep."""
        self._scaled.append(weight)
        return self.constant(torch.from_numpy(weight.floats), name)

    def share_scales(self, weight: Value, copy: Value) -> None:
        if scaled := self._scales_of(weight):
            self._scaled.append(Scaled(copy.array, scaled.scales))

    def _scales_of(self, weight: Any) -> Scaled | None:
        """Reshapes and transposes of a constant are views of its memory."""
        if not self._scaled or not weight.is_constant:
            return None
        floats = weight.array
        known = (x for x in self._scaled if np.may_share_memory(x.floats, floats))
        return next((Scaled(floats, x.scales) for x in known), None)

    def add(
        self, op: str, inputs: Sequence[Value | None], /, *rest: Any, **attributes: Any
    ) -> Value:
        value = super().add(op, inputs, *rest, **attributes)
        if op in ("linear", "conv2d") and (weight := self._scales_of(inputs[1])):
            self.rounds = True
            return keep_codes(value, weight)
        return value

    def table(self, weight: Value) -> Value:
        table = super().table(weight)
        if table.table is None and (scaled := self._scales_of(weight)):
            table.table = scaled.table()
        return table

    def begin(self, node: torch.fx.Node, path: str) -> None:
        self.node, self.result, self.path = node, node.meta.get("val"), path
        if isinstance(self._first_result(), torch.Tensor):
            self.dtype = dtype_name(self._first_result().dtype)

    def _first_result(self) -> Any:
        return (
            next(iter(self.result), None) if isinstance(self.result, list | tuple) else self.result
        )

    @property
    def shape(self) -> tuple[Size, ...]:
        """Of the op's result, or of its first."""
        return tuple(map(self.size, self._first_result().shape))

    def size(self, traced: Any) -> Size:
        return substitute(size_of(traced), self.learned)

    def learn(self, traced: Any, known: Any) -> None:
        """Such as how many elements a constant mask selects."""
        if isinstance(traced, list | tuple) and isinstance(known, list | tuple):
            for part, known_part in zip(traced, known, strict=False):
                self.learn(part, known_part)
        elif isinstance(known, Value):
            self.learn(getattr(traced, "shape", None), known.shape)
        elif getattr(symbol := size_of(traced), "is_Symbol", False) and symbol not in self.examples:
            self.learned.setdefault(symbol, known)
