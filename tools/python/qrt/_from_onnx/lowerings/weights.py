"""Layers and tables whose weights the file stores as codes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._importer.codes import codes_behind
from ..._importer.grouped import on_4_bits
from ..._importer.values import Value
from ..._qrt import QTensor, Table
from ..builder import Builder, Weights

_DYNAMIC_NOTE = "keeps the file's weights, and quantizes each row of its input to 8 bits"
_FLOAT_NOTE = "computes in float32, since only a linear layer can quantize its input at run time"


def dequantized(b: Builder, weights: Weights, name: str) -> Value:
    """A float constant, whose codes the layer or the lookup that reads it may use instead."""
    value = b.constant(weights.steps.astype(np.float32) * weights.scales, name)
    b.weights[value] = weights
    return value


def _scale_of_each_row(weights: Weights) -> Any:
    """None unless the weights have at most 8 bits, and a scale that is the same along each row."""
    steps, scales = weights
    if scales.size != len(scales) or steps.dtype != np.int16 or not (scales > 0).all():
        return None
    return np.broadcast_to(scales.ravel(), len(steps)).copy()


def as_table(b: Builder, weight: Value) -> Value:
    """What to look the rows of a constant up in."""
    if weight in b.weights and weight not in b.packed:
        steps, scales = b.weights[weight].steps, _scale_of_each_row(b.weights[weight])
        if scales is not None:
            zero_points = -np.minimum(steps.min(1), 0)
            codes = (steps + zero_points[:, None]).astype(np.uint8)
            table = Table.from_codes(codes, scales, zero_points.astype(np.float32))
            b.packed[weight] = weight.copy(table=table)
    return b.packed.get(weight, weight)


def _in_groups(layer: Value, weight: Value, scales: Any) -> Value:
    """The layer on 4-bit weights if it has those. The groups start where a scale changes."""
    scales = np.broadcast_to(scales, weight.shape)
    starts = np.flatnonzero((scales[:, 1:] != scales[:, :-1]).any(0)) + 1
    size = int(np.gcd.reduce(starts)) or weight.shape[1]
    return on_4_bits(layer, weight.array, scales[:, ::size], size) or layer


def with_codes(
    b: Builder, x: Value, weight: Value, groups: int, layer: Callable[[Value, Value], Value]
) -> Value:
    """`layer(x, weight)` for weights of [outputs, inputs, ...], on their codes if they have any."""
    scales = _scale_of_each_row(b.weights[weight]) if weight in b.weights else None
    if scales is None and weight in b.weights and weight.rank == 2:
        return _in_groups(layer(x, weight), weight, b.weights[weight].scales)
    if scales is None:
        return layer(x, weight)
    is_linear, codes = weight.rank == 2, codes_behind(x)
    if not is_linear and not codes:
        return _noted(layer(x, weight), _FLOAT_NOTE)
    notes = [] if codes else [_DYNAMIC_NOTE]

    # Weights with a zero point may not fit int8 without it. They are then the sum of parts that
    # do, and the layer reads its input once for each, which keeps its sums exact.
    rest, parts = b.weights[weight].steps, list[Any]()
    while not parts or rest.any():
        parts.append(rest.clip(-128, 127))
        rest = rest - parts[-1]
    if len(parts) > 1:
        notes.append(f"the weights have zero points, which takes {len(parts)} times the work")
        channels = np.arange(groups * weight.shape[1]).reshape(groups, -1)
        x = b.take(x, -1 if is_linear else 1, b.constant(np.tile(channels, len(parts)).ravel()))

    steps = np.ascontiguousarray(np.concatenate(parts, 1), np.int8)
    data = QTensor(steps, scales, [0] * len(scales), axis=0)
    result = layer(x, Value("constant", (), steps.shape, "float32", weight.name, data=data))
    if codes:
        result.inputs = (codes_behind(result.inputs[0]), *result.inputs[1:])
    return _noted(result, "; ".join(notes))


def _noted(layer: Value, note: str) -> Value:
    if note:
        layer.options["note"] = note
    return layer
