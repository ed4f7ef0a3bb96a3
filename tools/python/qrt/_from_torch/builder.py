"""The importer's Builder, with what PyTorch says of the op that is being lowered."""

from collections.abc import Sequence
from typing import Any

import torch

from .._importer import builder
from .._importer.sizes import Size, Symbol, substitute
from .._importer.values import Value, dtype_name
from .sizes import size_of


class Builder(builder.Builder):
    def __init__(self, examples: dict[Symbol, int], batches: Sequence[Symbol] = ()) -> None:
        super().__init__(examples)
        self.batches = batches  # The inputs' leading sizes, the likeliest batch first.
        self.learned: dict[Symbol, Size] = {}  # What PyTorch left open, since it saw no constants.
        self.node: Any = None  # The op in the FX graph.
        self.result: Any = None  # What PyTorch says of its result: a fake tensor, or several.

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
