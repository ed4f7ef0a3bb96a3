"""LSTM, GRU and RNN."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._importer.lowerings.recurrent import Direction, recurrent
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers

Optional = Value | None

# Where ONNX has each of qrt's gates, and the activations of one direction.
_CELLS = {
    "lstm": ([0, 2, 3, 1], ["sigmoid", "tanh", "tanh"]),
    "gru": ([1, 0, 2], ["sigmoid", "tanh"]),
    "gru_reset_first": ([1, 0, 2], ["sigmoid", "tanh"]),
    "tanh": ([0], ["tanh"]),
    "relu": ([0], ["relu"]),
}
_REVERSES = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _layer(
    b: Builder,
    cell: str,
    x: Value,
    weights: tuple[Value, Value, Optional],
    lengths: Optional,
    states: Sequence[Optional],
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    **others: Any,
) -> tuple[Value, ...]:
    (order, usual), reverses, (w, r, bias) = _CELLS[cell], _REVERSES[direction], weights
    if unknown := [name for name, value in others.items() if value]:
        raise UnsupportedError(f"with {unknown[0]}")
    names = [name.lower() for name in activations[: len(usual) * len(reverses)]]
    if names not in ([], usual * len(reverses)):
        raise UnsupportedError(f"with the activations {', '.join(activations)}")
    if not all(each.is_constant for each in weights if each):
        raise UnsupportedError("with weights that are computed at run time")

    def reordered(array: Any, name: str) -> Value:
        gates = np.split(array, len(order))
        return b.constant(np.concatenate([gates[i] for i in order]), name)

    directions = []
    for i, reverse in enumerate(reverses):
        from_input, from_state = (reordered(each.array[i], each.name) for each in (w, r))
        biases = [reordered(part, bias.name) for part in np.split(bias.array[i], 2)] if bias else []
        directions.append(Direction(reverse, from_input, from_state, *biases))
    first = [state and b.transpose(state, 0, layout) for state in states]
    b.equate(x.shape[2], w.shape[2])
    for each in filter(None, [*first, lengths]):
        b.equate(each.shape[0 if each is lengths else 1], x.shape[1 - layout])
    outputs, last = recurrent(b, cell, x, directions, first, lengths, bool(layout))
    y = b.reshape(b.cat(outputs, 2), (*x.shape[:2], len(outputs), r.shape[2]))
    return y if layout else b.transpose(y, 1, 2), *(b.transpose(each, 0, layout) for each in last)


@lowers("LSTM")
def lstm(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Optional = None,
    lengths: Optional = None,
    h: Optional = None,
    c: Optional = None,
    peepholes: Optional = None,
    **options: Any,
) -> tuple[Value, ...]:
    if peepholes and not (peepholes.is_constant and not peepholes.array.any()):
        raise UnsupportedError("with peepholes")
    return _layer(b, "lstm", x, (w, r, bias), lengths, [h, c], **options)


@lowers("GRU")
def gru(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Optional = None,
    lengths: Optional = None,
    h: Optional = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Value, ...]:
    cell = "gru" if linear_before_reset else "gru_reset_first"
    return _layer(b, cell, x, (w, r, bias), lengths, [h], **options)


@lowers("RNN")
def rnn(
    b: Builder,
    x: Value,
    w: Value,
    r: Value,
    bias: Optional = None,
    lengths: Optional = None,
    h: Optional = None,
    **options: Any,
) -> tuple[Value, ...]:
    cell = "relu" if options.get("activations", [""])[0].lower() == "relu" else "tanh"
    return _layer(b, cell, x, (w, r, bias), lengths, [h], **options)
