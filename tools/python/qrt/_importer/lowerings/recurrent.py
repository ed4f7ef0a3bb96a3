"""Recurrent layers. The input's product is an ordinary linear layer over all the steps at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..builder import Builder, replaced
from ..values import UnsupportedError, Value
from .products import linear


@dataclass(frozen=True)
class Direction:
    """The weights of one direction of one layer, with their gates in PyTorch's order."""

    reverse: bool
    input_weight: Value
    hidden_weight: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None


def recurrent(
    b: Builder,
    cell: str,
    x: Value,
    directions: Sequence[Direction],
    states: Sequence[Value | None],
    lengths: Value | None = None,
    batch_first: bool = False,
) -> tuple[list[Value], list[Value]]:
    """One layer over x, which is [T, B, inputs], or [B, T, inputs] with `batch_first`.

    `states` holds h, and for an LSTM c: each [directions, B, H], or None for zeros. Gives the
    output of each direction, laid out like x, and the last states in the form of the first.
    """
    axis = int(batch_first)
    steps, batch = x.shape[axis], x.shape[1 - axis]
    outputs, last_states = [], []
    for number, d in enumerate(directions):
        if d.hidden_weight.op != "constant" or (d.hidden_bias and not d.hidden_bias.is_constant):
            raise UnsupportedError("with weights that are computed at run time")
        hidden, first = d.hidden_weight.shape[1], None
        if not all(map(_is_zero, states)):
            zeros = b.expand(b.scalar(0, "float32"), (1, batch, hidden))
            parts = [b.narrow(b.narrowed(s), 0, number, 1) if s else zeros for s in states]
            first = b.transpose(b.cat(parts, 0), 0, axis)
        gates = linear(b, x, d.input_weight, d.input_bias)
        both = b.add(
            "recurrent",
            [gates, d.hidden_weight, d.hidden_bias, first, lengths],
            replaced((*x.shape[:2], hidden), axis, steps + len(states)),
            cell=cell,
            reverse=d.reverse,
            batch_first=batch_first,
        )
        outputs.append(b.narrow(both, axis, 0, steps))
        last_states.append(
            [b.transpose(b.narrow(both, axis, steps + i, 1), 0, axis) for i in range(len(states))]
        )
    return outputs, [b.cat(parts, 0) for parts in zip(*last_states, strict=True)]


def _is_zero(state: Value | None) -> bool:
    while state and state.op in ("expand", "slice", "reshape", "permute"):
        state = state.inputs[0]
    return state is None or (state.is_constant and not state.array.any())
