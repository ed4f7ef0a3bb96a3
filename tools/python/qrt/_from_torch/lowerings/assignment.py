"""`x[index] = value`, traced as a write to all of x.

For a write to a slice, PyTorch assumes that the slice is at least 2 long. It then simplifies shapes
by that assumption, and they would be wrong for short inputs.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ..._importer.lowerings.views import TO_THE_END, assigned
from ..._importer.sizes import Size
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

# `bounds` holds the start, stop and step of each leading axis. An integer has a step of 0.
torch.library.define("qrt::assigned", "(Tensor x, SymInt[] bounds, Tensor value) -> Tensor")
torch.library.register_fake("qrt::assigned", lambda x, *_: torch.empty_like(x))


def assign(x: torch.Tensor, index: Any, value: Any) -> bool:
    """False, and nothing is written, unless the index is made of slices and integers."""
    parts = list(index) if isinstance(index, tuple) else [index]
    if not all(map(_is_plain, parts)) or x.is_quantized:
        return False
    for at in [i for i, part in enumerate(parts) if part is ...][:1]:
        parts[at : at + 1] = [slice(None)] * (x.dim() - len(parts) + 1)
    value = value if isinstance(value, torch.Tensor) else x.new_full((), value)
    x.copy_(torch.ops.qrt.assigned(x, [n for part in parts for n in _bounds(part)], value))
    return True


def _is_plain(part: Any) -> bool:
    bounds = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
    is_number = all(n is None or type(n) in (int, torch.SymInt) for n in bounds)
    return part is ... or (part is not None and is_number)


def _bounds(part: Any) -> list[Any]:
    if not isinstance(part, slice):
        return [part, 0, 0]
    given = (part.start, part.stop, part.step)
    return [usual if n is None else n for n, usual in zip(given, (0, TO_THE_END, 1), strict=True)]


def _index(bounds: Sequence[Size]) -> list[Any]:
    triples = zip(bounds[::3], bounds[1::3], bounds[2::3], strict=True)
    return [start if step == 0 else slice(start, stop, step) for start, stop, step in triples]


@torch.library.impl("qrt::assigned", "default")
def _values(x: torch.Tensor, bounds: Sequence[int], value: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    y[tuple(_index(bounds))] = value
    return y


@lowers("qrt::assigned")
def _lower(b: Builder, x: Value, bounds: Sequence[Size], value: Value) -> Value:
    return assigned(b, x, _index(bounds), value)
