"""Ops along axes."""

from functools import partial
from typing import Any

from ..._importer.builder import Operand
from ..._importer.lowerings.indexing import gather
from ..._importer.lowerings.reductions import (
    all_true,
    any_true,
    cumsum,
    extreme,
    log_softmax,
    mean,
    norm,
    position,
    product,
    reduction,
    softmax,
    variance,
)
from ..._importer.lowerings.sorting import searchsorted, sort, topk
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

lowers("sum")(partial(reduction, "sum"))
lowers("amax max.default")(partial(extreme, "amax"))
lowers("amin min.default")(partial(extreme, "amin"))
lowers("mean")(mean)


def _extreme(op: str, b: Builder, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    return [b.cast(extreme(op, b, x, dim, keepdim), x.dtype), position(op, b, x, dim, keepdim)]


for _word in ("max", "min"):
    lowers(f"arg{_word}")(partial(position, f"a{_word}"))
    lowers(f"{_word}.dim")(partial(_extreme, f"a{_word}"))


lowers("prod.dim_int")(product)
lowers("any")(any_true)
lowers("all")(all_true)
lowers("linalg_vector_norm norm.Scalar norm.ScalarOpt_dim")(norm)


@lowers("cdist")
def distances(b: Builder, x1: Value, x2: Value, p: float = 2, compute_mode: Any = None) -> Value:
    return norm(b, b.binary("sub", b.unsqueeze(x1, -2), b.unsqueeze(x2, -3)), p, -1)


@lowers("cosine_similarity")
def cosine_similarity(b: Builder, x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    """One user is normalised once, and not once for each item."""
    shape = b.binary("mul", x1, x2).shape
    axis = dim % len(shape) - len(shape)

    def unit(x: Value) -> Value:
        if x.rank < -axis or x.shape[axis] != shape[axis]:
            x = b.expand(x, shape)
        return b.binary("div", x, b.add("clamp", [norm(b, x, 2, axis, True)], min=eps))

    return b.reduce("sum", b.binary("mul", unit(x1), unit(x2)), axis)


lowers("var.correction")(variance)


@lowers("std.correction")
def deviation(b: Builder, x: Value, dim: Any = None, **options: Any) -> Value:
    return b.add("sqrt", [variance(b, x, dim, **options)])


lowers("cumsum")(cumsum)
lowers("softmax _softmax")(softmax)
lowers("log_softmax _log_softmax")(log_softmax)

lowers("topk")(topk)
lowers("sort")(sort)


@lowers("argsort")
def argsort(b: Builder, x: Value, *arguments: Any, **options: Any) -> Value:
    return sort(b, x, *arguments, **options)[1]


@lowers("searchsorted")
def search_sorted(
    b: Builder,
    sequence: Value,
    values: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if sorter is not None:
        sequence = gather(b, sequence, -1, sorter)
    return b.cast(searchsorted(b, sequence, values, right or side == "right"), b.dtype)


@lowers("bucketize")
def bucketize(b: Builder, x: Operand, boundaries: Value, **options: Any) -> Value:
    return search_sorted(b, boundaries, x, **options)
