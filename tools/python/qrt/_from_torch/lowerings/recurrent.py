"""nn.LSTM, nn.GRU and nn.RNN. Tracing would unroll them, so it is given an op of ours instead."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ..._importer.lowerings.recurrent import Direction, recurrent
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers

CELLS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}

torch.library.define(
    "qrt::recurrent",
    "(str cell, Tensor x, Tensor[] states, Tensor[] weights, bool has_biases, int layers, "
    "float dropout, bool train, bool bidirectional, bool batch_first) -> Tensor[]",
)


def traceable(function: Any, x: Any, states: Any, *options: Any) -> tuple[Any, ...]:
    """Takes one of CELLS and its arguments."""
    listed = list(states) if isinstance(states, list | tuple) else [states]
    return tuple(torch.ops.qrt.recurrent(CELLS[function], x, listed, *options))


@torch.library.register_fake("qrt::recurrent")
def _shapes(cell: str, x: Any, states: Any, *options: Any) -> list[Any]:
    directions = 2 if options[-2] else 1
    y = x.new_empty(*x.shape[:2], directions * states[0].shape[2])
    return [y, *(state.new_empty(state.shape) for state in states)]


@torch.library.impl("qrt::recurrent", "default")
def _values(cell: str, x: Any, states: Any, *options: Any) -> list[Any]:
    function = next(function for function, name in CELLS.items() if name == cell)
    return list(function(x, states if cell == "lstm" else states[0], *options))


@lowers("qrt::recurrent")
def stacked(
    b: Builder,
    cell: str,
    x: Value,
    states: Value | Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    count, each = 2 if bidirectional else 1, 4 if has_biases else 2
    if len(weights) != layers * count * each:
        raise UnsupportedError("with proj_size")
    if train and dropout and layers > 1:
        raise UnsupportedError("with a dropout that stays on in eval mode")
    states, last_states = [states] if isinstance(states, Value) else states, []
    for first in range(0, layers * count, count):
        groups = (weights[each * i : each * (i + 1)] for i in range(first, first + count))
        directions = [Direction(i > 0, *group) for i, group in enumerate(groups)]
        given = [b.narrow(state, 0, first, count) for state in states]
        outputs, last = recurrent(b, cell, x, directions, given, batch_first=batch_first)
        x = b.cat(outputs, 2)
        last_states.append(last)
    return [x, *(b.cat(parts, 0) for parts in zip(*last_states, strict=True))]


def _of_cell(cell: str, b: Builder, *args: Any) -> list[Value]:
    return stacked(b, cell, *args)


# An exported program has PyTorch's own ops.
for _function, _cell in CELLS.items():
    lowers(f"{_function.__name__}.input")(partial(_of_cell, _cell))
