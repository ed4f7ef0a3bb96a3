"""The importer's Builder, with what is known of some Values beyond their nodes."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray

from .._importer import builder
from .._importer.sizes import Condition, Size, Symbol, holds, size_of, substitute, symbols_of
from .._importer.values import UnsupportedError, Value

if TYPE_CHECKING:
    from .translate import Scope

ALL_FLOATS = ("float16", "bfloat16", "float32", "float64")
PLAIN = ("int32", "int64", "bool", "uint8", "int8")

# Stands for a length that is not special, where the file tests one and there is no example.
_ORDINARY_LENGTH = 7


class Weights(NamedTuple):
    """A constant that the file stores as codes. Its value is `steps * scales`."""

    steps: NDArray[Any]  # The codes less their zero points.
    scales: NDArray[Any]  # Of the same rank.


class Product(NamedTuple):
    """The product of two tensors of codes, before it is multiplied by their scales."""

    scales: list[Value]  # Those of its operands that are found at run time.
    scaled: Callable[[NDArray[Any]], Value]  # Gives it in floats, for the scales of the weights.
    bias: Value | None = None  # The node that divided a bias by those scales, to be added to it.


class Builder(builder.Builder):
    scope: "Scope"  # Of the node that is being lowered.
    output_count = 1  # Of that node.
    opset = 0  # The version of that node's domain.

    def __init__(self, examples: dict[Symbol, int], equal: dict[Symbol, Size]) -> None:
        super().__init__(examples)
        self.equal = dict(equal)  # The sizes that others have turned out to determine.
        self.shared: set[Value] = set()  # Read by more than one node.
        self.sizes: dict[Value, NDArray[Any]] = {}  # The elements of those made of lengths.
        self.ranges: dict[Value, tuple[Size, Size]] = {}  # A Range's start and step.
        self.erfs: dict[Value, Value] = {}  # An Erf's input.
        self.floors: dict[Value, Value] = {}  # A Floor's input.
        self.lookups: dict[Value, tuple[Value, Value]] = {}  # A Gather's constant and indices.
        self.ids: list[tuple[Value, Size]] = []  # Indices, each with the count of their choices.
        self.weights: dict[Value, Weights] = {}
        self.packed: dict[Value, Value] = {}  # What stands for such weights as a table.
        self.floats: dict[Value, Value] = {}  # What the codes from a QuantizeLinear stand for.
        self.dynamic: dict[Value, tuple[Value, Value]] = {}  # Dynamic codes' floats and scale.
        self.unscaled: dict[Value, Product] = {}

    def known(self, x: Value) -> NDArray[Any] | None:
        """Its elements, if they are constants or sizes."""
        return x.array if x.is_constant else self.sizes.get(x)

    def numbers(self, x: Any, what: str) -> list[Size]:
        """The elements of an input, or of the attribute that it was in an earlier opset."""
        elements = self.known(x) if isinstance(x, Value) else np.asarray(x)
        if elements is None:
            raise UnsupportedError(f"with {what} computed at run time")
        return list(elements.ravel().tolist())

    def number(self, x: Any, what: str) -> Size:
        (number,) = self.numbers(x, what)
        return number

    def axes(self, x: Any, rank: int) -> list[int]:
        axes = self.fix(self.numbers(x, "axes"))
        if not all(-rank <= axis < rank for axis in axes):
            raise UnsupportedError(f"with axes {axes} for a rank of {rank}")
        return [axis % rank for axis in axes]

    def axis(self, axis: Any, rank: int) -> int:
        return self.axes(axis, rank)[0]

    def fix(self, size: Any) -> Any:
        """The sizes that it is made of become constants, from here on and in the next walk."""
        if isinstance(size, list | tuple):
            return [self.fix(part) for part in size]
        for symbol in symbols_of(self.settled(size)):
            if not self.examples:
                raise UnsupportedError("with a length that varies (example_inputs would fix it)")
            self._learn(symbol, self.examples[symbol])
        return self.settled(size)

    def settled(self, size: Size) -> Size:
        return substitute(size, self.equal)

    def decide(self, condition: Condition) -> bool:
        """What it is for the example. The model will refuse sizes for which it is not."""
        condition = self.settled(condition)
        if not symbols_of(condition):
            return bool(condition)
        ordinary = dict.fromkeys(symbols_of(condition), _ORDINARY_LENGTH)
        is_true = holds(condition, self.examples or ordinary)
        self.require(condition if is_true else ~condition)
        return is_true

    def equate(self, first: Size, second: Size) -> Size:
        """Makes two lengths equal, and gives the simpler."""
        if first == second:
            return first
        first, second = self.settled(first), self.settled(second)
        excess = size_of(sympy.expand(first - second))
        if excess != 0 and not self._solve(excess):
            condition = sympy.Eq(first, second)
            if not symbols_of(excess) or not symbols_of(condition):
                lengths = "" if symbols_of(first, second) else f", {first} and {second}"
                raise UnsupportedError(f"with lengths that do not fit together{lengths}")
            self.require(condition)
        return min(first, second, key=lambda size: (bool(symbols_of(size)), sympy.count_ops(size)))

    def _solve(self, excess: Size) -> bool:
        """Whether one size could be written in terms of the others, so that `excess` is 0."""
        if not symbols_of(excess) or not excess.is_polynomial():
            return False
        # In batch * (n - 4), only the second factor can be 0.
        factors = [f for f in sympy.Mul.make_args(sympy.factor(excess)) if not f.is_nonzero]
        for symbol in sorted(symbols_of(*factors), key=str, reverse=True) * (len(factors) == 1):
            solution = size_of(sympy.expand(symbol - factors[0] / factors[0].diff(symbol)))
            solved = sympy.sympify(solution)
            if symbol not in solved.free_symbols and solved.is_integer and solved.is_positive:
                if self.examples and substitute(solved, self.examples) != self.examples[symbol]:
                    return False
                self._learn(symbol, solution)
                return True
        return False

    def _learn(self, symbol: Symbol, size: Size) -> None:
        self.equal = {key: substitute(n, {symbol: size}) for key, n in self.equal.items()}
        self.equal[symbol] = size

    def broadcast(self, *shapes: Sequence[Size]) -> tuple[Size, ...]:
        """Lengths that vary are taken to be equal, unless the example has 1 for only some."""
        result = []
        for column in zip_longest(*map(reversed, shapes), fillvalue=1):
            lengths = [n for n in dict.fromkeys(column) if n != 1] or [1]
            long = [n for n in lengths if substitute(n, self.examples) != 1] or lengths
            longest = long[0]
            for length in lengths:
                if length in long:
                    longest = self.equate(longest, length)
                else:
                    self.equate(length, 1)
            result.append(longest)
        return tuple(reversed(result))
