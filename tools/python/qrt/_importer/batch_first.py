"""Keeps the tokens of a model with attention as [batch, length, channels].

Modules transpose them for nn.MultiheadAttention and for Conv1d, and then transpose them back. Each
of those would be a copy, and would hide the tokens from the search for padding. Here an op that
reads a transposed value reads the value as it lies, and its result is transposed instead. The
transpositions then meet and cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import sympy

from .builder import Builder, replaced
from .sizes import Size, size_of, symbols_of
from .values import Value

_MAX_RANK = 8
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "where", "relu", "leaky_relu", "gelu", "gelu_tanh", "silu"),
    *("sigmoid", "tanh", "add_scalar", "mul_scalar", "div_scalar"),
}


@dataclass(frozen=True)
class Factor:
    """An axis of a value that owns its memory, or a part of one. `place` sorts them as they lie."""

    place: tuple[int, ...]
    length: Size


@dataclass
class View:
    """Reshapes and permutations of `base`. Each axis is a product of the base's factors."""

    base: Value
    axes: list[list[Factor]]

    def runs(self) -> list[tuple[int, int, Size]]:
        """Joins factors that are neighbours both in an axis and in memory.

        Each run is its axis, its position among the runs in memory, and its length.
        """
        places = sorted(factor.place for factor in chain(*self.axes))
        found = []
        for axis, factors in enumerate(self.axes):
            numbered = [(places.index(f.place), i, f.length) for i, f in enumerate(factors)]
            for _, group in groupby(numbered, lambda item: item[0] - item[1]):
                starts, _, lengths = zip(*group, strict=True)
                found.append((axis, starts[0], size_of(math.prod(lengths))))
        firsts = sorted(start for _, start, _ in found)
        return [(axis, firsts.index(start), length) for axis, start, length in found]

    def order(self) -> list[int]:
        return [position for _, position, _ in self.runs()]

    def is_transposed(self) -> bool:
        return self.order() != sorted(self.order())

    def positions(self, axis: int) -> list[int]:
        return [position for own, position, _ in self.runs() if own == axis % len(self.axes)]


def _quotient(a: Size, b: Size) -> Size | None:
    ratio = sympy.sympify(a) / b if a != 0 and b != 0 else sympy.nan
    return size_of(ratio) if ratio.is_integer else None


def _recut(factors: list[Factor], shape: Sequence[Size]) -> list[list[Factor]] | None:
    """None if the lengths of `shape` are not products of these factors, or of their parts."""
    axes: list[list[Factor]] = []
    for length in shape:
        axes.append([])
        left = length
        while left != 1:
            if not factors:
                return None
            factor = factors.pop(0)
            if (rest := _quotient(left, factor.length)) is not None:
                axes[-1].append(factor)
                left = rest
            elif (rest := _quotient(factor.length, left)) is not None:
                axes[-1].append(Factor((*factor.place, 0), left))
                factors.insert(0, Factor((*factor.place, 1), rest))
                left = 1
            else:
                return None
    return None if factors or sum(map(len, axes)) > _MAX_RANK else axes


def _view_of(x: Value) -> View:
    source = x.inputs[0] if x.op in ("permute", "reshape") else None
    if source:
        view = _view_of(source)
        if x.op == "permute":
            return View(view.base, [view.axes[axis] for axis in x.attributes["order"]])
        if (axes := _recut(list(chain(*view.axes)), x.shape)) is not None:
            return View(view.base, axes)
    return View(x, [[Factor((axis,), n)] if n != 1 else [] for axis, n in enumerate(x.shape)])


def _as_it_lies(b: Builder, view: View) -> Value:
    """With one axis for each run."""
    return b.reshape(view.base, [n for _, _, n in sorted(view.runs(), key=lambda run: run[1])])


def _shortened(b: Builder, x: Value) -> Value:
    """The same value, by the fewest views."""
    view = _view_of(x)
    if not view.is_transposed():
        return b.reshape(view.base, x.shape)
    return b.reshape(b.permute(_as_it_lies(b, view), view.order()), x.shape)


def _arranged_like(b: Builder, x: Value, view: View) -> Value:
    """An operand that broadcasts to the view, as one that broadcasts to its runs in memory."""
    shape = (1,) * (len(view.axes) - x.rank) + x.shape
    split = b.reshape(x, [1 if shape[axis] == 1 else n for axis, _, n in view.runs()])
    order = view.order()
    return _shortened(b, b.permute(split, sorted(range(len(order)), key=order.__getitem__)))


def _is_pointwise_conv1d(x: Value, weight: Value) -> bool:
    settings = [x.attributes.get(name) for name in ("stride", "padding", "groups")]
    is_pointwise = weight.is_constant and weight.shape[2:] == (1, 1)
    return is_pointwise and x.shape[2] == 1 and settings == [[1, 1], [0, 0], 1]


def _on_rows(b: Builder, x: Value, view: View) -> Value | None:
    """For an op along one axis, if that is the last in memory."""
    _, *others = x.inputs
    axis = 1 if x.op == "conv2d" else -1
    if view.positions(axis) != [len(view.runs()) - 1] or x.attributes.get("axes", 1) != 1:
        return None
    rows = _as_it_lies(b, view)
    shape = replaced(rows.shape, -1, x.shape[axis])
    if x.op != "conv2d":
        return x.copy(inputs=(rows, *others), shape=shape)
    weight, *bias = others
    if not weight or not _is_pointwise_conv1d(x, weight):
        return None
    return b.add("linear", [rows, b.reshape(weight, weight.shape[:2]), *bias], shape)


def _on_base(b: Builder, x: Value, view: View) -> Value | None:
    """The op on its transposed operand as that lies, with an axis for each run."""
    if x.op in ("linear", "layer_norm", "conv2d"):
        return _on_rows(b, x, view)
    whole = _as_it_lies(b, view)
    if x.op == "slice" and len(axes := view.positions(x.attributes["axis"])) == 1:
        shape = replaced(whole.shape, axes[0], x.shape[x.attributes["axis"]])
        return x.copy(inputs=(whole,), shape=shape, attributes=x.attributes | {"axis": axes[0]})
    if x.op not in _ELEMENTWISE:
        return None
    operands = [_arranged_like(b, each, view) for each in x.inputs if each]
    if any(each.shape == whole.shape and _view_of(each).is_transposed() for each in operands):
        return None
    return x.copy(inputs=tuple(operands), shape=whole.shape)


def _with_own_heads(b: Builder, x: Value, view: View) -> Value:
    """For an attention whose heads were made part of its batch, and lie within each token."""
    batch, length = view.positions(0), view.positions(1)
    if x.shape[2] != 1 or not batch or len(length) != 1 or batch[-1] < length[0]:
        return x
    heads = view.runs()[len(batch) - 1][2]
    if symbols_of(heads):
        return x
    samples = _quotient(x.shape[0], heads)

    def split(each: Value, is_mask: bool) -> Value:
        if is_mask:
            is_shared = each.rank < 4 or each.shape[0] == 1
            return each if is_shared else b.reshape(each, (samples, heads, *each.shape[2:]))
        by_head = b.reshape(each, (samples, heads, each.shape[1], each.shape[3]))
        return _shortened(b, b.transpose(by_head, 1, 2))

    inputs = tuple(each and split(each, i >= 3) for i, each in enumerate(x.inputs))
    y = x.copy(inputs=inputs, shape=(samples, x.shape[1], heads, x.shape[3]))
    return b.reshape(b.transpose(y, 1, 2), x.shape)


def _moved(b: Builder, x: Value) -> Value:
    if x.op in ("permute", "reshape"):
        return _shortened(b, x)
    operands = [each for each in x.inputs if each]
    if x.op in _ELEMENTWISE:
        operands = [each for each in operands if each.shape == x.shape]
    if not operands or operands[0].dtype != "float32":
        return x
    view = _view_of(operands[0])
    if not view.is_transposed():
        return x
    if x.op == "attention":
        return _with_own_heads(b, x, view)
    y = _on_base(b, x, view)
    return b.reshape(b.permute(y, view.order()), x.shape) if y else x


def batch_first(b: Builder, outputs: Sequence[Value]) -> list[Value]:
    """Gives the outputs anew."""
    return b.rewritten(outputs, lambda _, x: _moved(b, x))
