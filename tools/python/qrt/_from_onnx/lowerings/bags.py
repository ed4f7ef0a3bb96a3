"""ONNX has no EmbeddingBag, so PyTorch's exporters write one as a Loop over the bags.

Each exporter and each option has a loop of its own. They are told by what they read and by their
one reduction, and the comparison with the file confirms the reading.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ..._importer.values import Value
from ..builder import Builder
from ..reading import nodes_within
from .weights import as_table

_MODES = {"ReduceMean": "mean", "ReduceMax": "max", "ReduceSum": "sum"}
# They keep count and choose rows, and leave the rows' values alone.
_BOOKKEEPING = {"Add", "Sub", "Cast", "CastLike", "Concat", "Constant", "Equal", "Expand"}
_BOOKKEEPING |= {"Gather", "Greater", "Identity", "If", "Less", "Loop", "Not", "Reshape", "Shape"}
_BOOKKEEPING |= {"Size", "Slice", "Unsqueeze", "SequenceInsert", "ConstantOfShape"}


def as_bags(
    b: Builder, count: Value | None, state: Sequence[Any], body: onnx.GraphProto
) -> tuple[Value, ...] | None:
    """The Loop's outputs, if it pools bags."""
    nodes = list(nodes_within(body))
    kinds = {node.op_type for node in nodes}
    mode = next((mode for kind, mode in _MODES.items() if kind in kinds), None)
    # The first node to choose anything from outside reads where its bag starts.
    choices = [node for node in nodes if node.op_type in ("Gather", "Slice")]
    read = [x for node in choices if isinstance(x := b.scope.values.get(node.input[0]), Value)]
    floats = [x for x in read if x.dtype == "float32"]
    if not mode or not floats or read[0].rank != 1 or read[0].dtype not in ("int32", "int64"):
        return None
    if state:
        parts = _rows_from_outside(b, floats[0]) if [] in state and len(state) == 2 else None
        allowed = {"Div"} if mode == "mean" else set()
    else:
        parts = _rows_from_inside(b, count, read)
        allowed = {"Mul"} if len(floats) == 2 else set()
    if not parts or not kinds <= _BOOKKEEPING | _MODES.keys() | allowed:
        return None
    weight, indices, weights = parts
    operands, options = _with_bounds(b, indices, read[0], weights)
    if "Loop" in kinds:
        options["padding_idx"] = [_padding_index(b, body)]
    shape = (read[0].shape[0] - 1, weight.shape[1])
    inputs = [*operands, b.table(as_table(b, weight))]
    pooled = b.add("embedding_bag", inputs, shape, "float32", mode=mode, **options)
    return tuple(pooled if x == [] else b.unsupported("a Loop's counter") for x in state or [[]])


Parts = tuple[Value, Value, Value | None]  # The table, the indices and their weights.


def _rows_from_inside(b: Builder, count: Value | None, read: list[Value]) -> Parts | None:
    """The older exporter reads a bag's start, its end, its indices, their rows and any weights."""
    if not count or len(read) not in (4, 5) or not read[3].is_constant or read[3].rank != 2:
        return None
    if b.known(count) is None or b.number(count, "a trip count") != read[0].shape[0] - 1:
        return None
    return read[3], read[2], read[4] if read[4:] else None


def _rows_from_outside(b: Builder, rows: Any) -> Parts | None:
    """The newer exporter looks up and weighs all rows before the loop, by ones if need be."""
    weights = None
    if rows.op == "mul" and rows.inputs[1].shape == (rows.shape[0], 1):
        rows, column = rows.inputs
        source = column
        while source.op in ("reshape", "expand"):
            source = source.inputs[0]
        if not (source.is_constant and (source.array == 1).all()):
            weights = _viewed(b, column, column.shape[:1])
    return (*b.lookups[rows], weights) if rows in b.lookups and rows.rank == 2 else None


def _viewed(b: Builder, x: Any, shape: Sequence[Any]) -> Value:
    return b.reshape(x.inputs[0] if x.op == "reshape" else x, shape)


def _with_bounds(
    b: Builder, indices: Value, bounds: Any, weights: Value | None
) -> tuple[list[Value | None], dict[str, Any]]:
    """In the form that the module had, since the exporters add an end to all offsets."""
    total, count = indices.shape[0], bounds.shape[0] - 1
    offsets, step = None, None
    if bounds.is_constant and count and total % count == 0:
        step = (
            total // count
            if np.array_equal(bounds.array * count, np.arange(count + 1) * total)
            else None
        )
    elif bounds.op == "cat" and len(bounds.inputs) == 2:
        offsets, end = bounds.inputs
        if b.known(end) is None or b.numbers(end, "an end") != [total]:
            offsets = None
        elif b.ranges.get(offsets, (1,))[0] == 0 and b.ranges[offsets][1] * count == total:
            step = b.ranges[offsets][1]
    if step is not None:
        rows = [x and _viewed(b, x, (count, step)) for x in (indices, weights)]
        return [rows[0], None, rows[1]], {}
    if weights:
        b.equate(weights.shape[0], total)
    form = "offsets" if offsets else "offsets_with_end"
    return [indices, offsets or bounds, weights], {"bounds": form}


def _padding_index(b: Builder, body: onnx.GraphProto) -> Any:
    """An inner loop leaves out the indices that equal it."""
    inner = next(node for node in nodes_within(body) if node.op_type == "Loop").attribute[0].g
    name = next(node for node in inner.node if node.op_type == "Equal").input[1]
    return b.number(b.scope[name], "a padding index")
