"""Operators along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._importer.builder import replaced
from ..._importer.lowerings import reductions as core
from ..._importer.lowerings.indexing import flip
from ..._importer.lowerings.sorting import topk
from ..._importer.lowerings.spatial import pad
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

# Takes the Builder, x, its axes and keepdim.
Reduction = Callable[[Builder, Value, list[int], bool], Value]


def _plain(op: str, b: Builder, x: Value, axes: list[int], keep: bool) -> Value:
    return b.reduce(op, x, axes, keep)


def _extreme(op: str, b: Builder, x: Value, axes: list[int], keep: bool) -> Value:
    return b.cast(core.extreme(op, b, x, axes, keep), x.dtype)


def _product(b: Builder, x: Value, axes: list[int], keep: bool) -> Value:
    for axis in sorted(axes, reverse=True):
        x = core.product(b, x, axis, keep)
    return x


def _log_sum_exp(b: Builder, x: Value, axes: list[int], keep: bool) -> Value:
    peak = b.add("clamp", [b.reduce("amax", x, axes, True)], min=-3e38, max=3e38)
    total = b.add("log", [b.reduce("sum", b.add("exp", [b.binary("sub", x, peak)]), axes, keep)])
    return b.binary("add", total, b.reshape(peak, total.shape))


def _reduce(
    reduction: Reduction,
    b: Builder,
    x: Value,
    axes: Any = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    axes = b.axes(axes, x.rank)
    if not axes and (noop_with_empty_axes or x.rank == 0):
        # A square or a logarithm still applies, as it does to a sum of one term.
        return reduction(b, b.unsqueeze(x, -1), [x.rank], False)
    return reduction(b, x, axes or list(range(x.rank)), bool(keepdims))


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": partial(_plain, "sum"),
    "ReduceMean": core.mean,
    "ReduceMax": partial(_extreme, "amax"),
    "ReduceMin": partial(_extreme, "amin"),
    "ReduceProd": _product,
    "ReduceL1": lambda b, x, axes, keep: core.norm(b, x, 1, axes, keep),
    "ReduceL2": lambda b, x, axes, keep: core.norm(b, x, 2, axes, keep),
    "ReduceSumSquare": lambda b, x, axes, keep: b.reduce("sum", b.binary("mul", x, x), axes, keep),
    "ReduceLogSum": lambda b, x, axes, keep: b.add("log", [b.reduce("sum", x, axes, keep)]),
    "ReduceLogSumExp": _log_sum_exp,
}
for _name, _reduction in _REDUCTIONS.items():
    lowers(_name)(partial(_reduce, _reduction))


@lowers("GlobalAveragePool")
def global_average(b: Builder, x: Value) -> Value:
    return core.mean(b, x, range(2, x.rank), True)


@lowers("GlobalMaxPool")
def global_max(b: Builder, x: Value) -> Value:
    if x.rank == 4:
        return b.add("adaptive_max_pool2d", [x], (*x.shape[:2], 1, 1), output_size=[1, 1])
    return b.reduce("amax", x, range(2, x.rank), True)


@lowers("GlobalLpPool")
def global_norm(b: Builder, x: Value, *, p: float = 2) -> Value:
    return core.norm(b, x, p, range(2, x.rank), True)


def _position(
    op: str, b: Builder, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    axis = b.axis(axis, x.rank)
    if not select_last_index:
        return core.position(op, b, x, axis, bool(keepdims))
    from_end = core.position(op, b, flip(b, x, [axis]), axis, bool(keepdims))
    return b.binary("sub", x.shape[axis] - 1, from_end)


lowers("ArgMax")(partial(_position, "amax"))
lowers("ArgMin")(partial(_position, "amin"))


@lowers("TopK")
def top_k(
    b: Builder, x: Value, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, ...]:
    return tuple(topk(b, x, b.number(k, "a count"), b.axis(axis, x.rank), bool(largest)))


def _hardmax(b: Builder, x: Value, axis: int) -> Value:
    places = b.reshape(b.arange(x.shape[axis]), replaced((1,) * x.rank, axis, x.shape[axis]))
    return b.cast(b.binary("eq", core.position("amax", b, x, axis, True), places), "float32")


def _along(lowering: Any, b: Builder, x: Value, *, axis: int | None = None) -> Value:
    """Before opset 13, these take `axis` and all that follow it as one."""
    is_old = b.opset < 13
    axis = b.axis((1 if is_old else -1) if axis is None else axis, x.rank)
    rows = b.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:]))) if is_old else x
    return b.reshape(lowering(b, rows, -1 if axis == rows.rank - 1 else axis), x.shape)


lowers("Softmax")(partial(_along, core.softmax))
lowers("LogSoftmax")(partial(_along, core.log_softmax))
lowers("Hardmax")(partial(_along, _hardmax))


@lowers("CumSum")
def cumsum(b: Builder, x: Value, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Value:
    axis = b.axis(axis, x.rank)
    flipped = [axis] if reverse else []
    x = flip(b, x, flipped)
    if exclusive:
        x = pad(b, x, [0, 0] * (x.rank - 1 - axis) + [1, -1])
    return flip(b, core.cumsum(b, x, axis), flipped)
