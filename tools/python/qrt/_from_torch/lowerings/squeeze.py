"""squeeze, whose result has a rank that depends on the lengths."""

from typing import Any

import sympy
import torch

from ..._importer.sizes import symbols_of
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

_ROW_WISE = {
    "linear",
    "dropout",
    "to",
    "type_as",
    "contiguous",
    "detach",
    "_assert_tensor_metadata",
}


@lowers("squeeze")
def squeeze(b: Builder, x: Value, dim: Any = None) -> Value:
    """A length that varies stays, so it must not be 1.

    But `scores.squeeze()` is common, so a batch of 1 may keep its axis if that changes no value.
    """
    axes = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    lengths = [x.shape[axis] for axis in axes if x.rank and symbols_of(x.shape[axis])]
    batch = next((size for size in b.batches if size in lengths), None)
    if dim is None and b.shape[:1] == (batch,) and _ignores_leading_ones(b.node):
        lengths.remove(batch)
    for length in lengths:
        b.require(sympy.Ne(length, 1))
    return b.reshape(x, b.shape)


def _ignores_leading_ones(start: torch.fx.Node) -> bool:
    """Whether all that follows gives the same values with and without a first axis of length 1."""
    waiting, seen = list(start.users), set()
    while waiting:
        node = waiting.pop()
        if node in seen or node.op == "output":
            continue
        seen.add(node)
        name = str(getattr(node.target, "overloadpacket", "")).removeprefix("aten.").rstrip("_")
        if name in ("view", "reshape") and node.all_input_nodes == [node.args[0]]:
            continue
        is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        counts_from_last = name in ("softmax", "log_softmax") and node.args[1] < 0
        if not (is_pointwise or counts_from_last or name in _ROW_WISE):
            return False
        waiting += node.users
    return True
