"""An example of one user and one item may stand for N of each, or for one user against N items.

Each reading is translated. Where the two graphs differ only in that one has a 1 for the other's N,
a new size that is either makes one graph of both.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from .._importer.sizes import Size, Symbol, substitute, symbols_of
from .._importer.translation import USERS, Translation
from .._importer.values import Value, needed_for
from .sizes import size_of


class _DifferentError(Exception):
    pass


class _Merger:
    def __init__(self, paired: Translation, single: Translation) -> None:
        self.batch = paired.batch()
        self.renamed: dict[Symbol, Size] = {
            own: other
            for x, y in zip(single.inputs, paired.inputs, strict=True)
            for own, other in zip(x.shape, y.shape, strict=True)
            if isinstance(own, sympy.Symbol)
        }
        if self.renamed.keys() != single.examples.keys():
            raise _DifferentError
        self.partners: dict[Value, Value] = {}
        self.merged: dict[Value, Value] = {}

    def rename(self, size: Size) -> Size:
        return size_of(size.xreplace(self.renamed)) if symbols_of(size) else size

    def size(self, paired: Any, single: Any) -> Any:
        """Also takes lists of sizes, and any other attribute."""
        if isinstance(paired, list | tuple) and len(paired) == len(single):
            return type(paired)(map(self.size, paired, single))
        if paired == self.rename(single):
            return paired
        if substitute(paired, {self.batch: 1}) == self.rename(single):
            return paired.xreplace({self.batch: USERS})
        raise _DifferentError

    def match(self, paired: Value, single: Value) -> None:
        # Expanding the user to N has no node where there are N already.
        while single.op == "expand" != paired.op:
            single = single.inputs[0] or single
        if self.partners.setdefault(paired, single) is not single or not _are_alike(paired, single):
            raise _DifferentError

    def merge(self, paired: Value) -> None:
        single = self.partners[paired]
        inputs = [
            x and y and self.use(x, y) for x, y in zip(paired.inputs, single.inputs, strict=True)
        ]
        shape = self.size(paired.shape, single.shape)
        attributes = {k: self.size(n, single.attributes[k]) for k, n in paired.attributes.items()}
        self.merged[paired] = paired.copy(inputs=tuple(inputs), shape=shape, attributes=attributes)

    def use(self, paired: Value, single: Value) -> Value:
        """The merged value, with the shape that this use of it has."""
        return self.expand(self.merged[paired], list(self.size(paired.shape, single.shape)))

    def expand(self, x: Value, shape: list[Size]) -> Value:
        if tuple(shape) == x.shape:
            return x
        return Value("expand", (x,), tuple(shape), x.dtype, x.name, {"shape": shape})


def _are_alike(a: Value, b: Value) -> bool:
    def outline(x: Value) -> object:
        return x.op, x.name, x.dtype, x.rank, x.options, x.attributes.keys(), [*map(bool, x.inputs)]

    if outline(a) != outline(b):
        return False
    return (
        a.data is b.data or np.array_equal(a.array, b.array)
        if a.is_constant and b.is_constant
        else a.op != "constant" or a.data is b.data
    )


def allow_one_user(paired: Translation, single: Translation) -> Translation | None:
    """None if the graphs differ in more than that."""
    if paired.fixed or single.fixed or paired.result != single.result:
        return None
    try:
        return _merge(paired, single)
    except _DifferentError:
        return None


def _merge(paired: Translation, single: Translation) -> Translation:
    merger = _Merger(paired, single)
    ends = [*paired.inputs, *paired.outputs.values()]
    for x, y in zip(ends, [*single.inputs, *single.outputs.values()], strict=True):
        merger.match(x, y)
    values = needed_for(ends)
    for value in reversed(values):
        inputs = (filter(None, side.inputs) for side in (value, merger.partners[value]))
        for x, y in zip(*inputs, strict=True):
            merger.match(x, y)
    for value in values:
        merger.merge(value)
    one_or_all = sympy.Eq(USERS, 1) | sympy.Eq(USERS, merger.batch)
    return replace(
        paired,
        inputs=[merger.merged[x] for x in paired.inputs],
        outputs={name: merger.use(x, single.outputs[name]) for name, x in paired.outputs.items()},
        examples=paired.examples | {USERS: paired.examples[merger.batch]},
        conditions=[*paired.conditions, *map(merger.rename, single.conditions), one_or_all],
    )
