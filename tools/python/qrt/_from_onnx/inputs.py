"""The graph's inputs, with a size for each length that the file leaves open."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import sympy
from numpy.typing import NDArray

from .._importer.sizes import Size, Symbol, holds, substitute, symbols_of
from .._importer.translation import Translation
from .._importer.values import Value, dtype_name, needed_for
from .._interop import OTHER_INTEGERS
from .._qrt import Error
from .builder import ALL_FLOATS, PLAIN, Builder
from .reading import declared_type

_NO_NAMES = ("", "?", "None", "-1")
# Tried in turn, until the graph can run: small ones, then the usual sides of images and sounds.
_LENGTHS = (5, 8, 16, 32, 64, 128, 224, 256, 384, 512, 1024, 3000, 4096, 16000, *range(2, 1024))
_GIVE_EXAMPLE = "give from_onnx example_inputs"


class Inputs:
    def __init__(self, source: onnx.ModelProto, example: Any) -> None:
        graph = source.graph
        weights = {tensor.name for tensor in graph.initializer}
        self._ports = [port for port in graph.input if port.name not in weights]
        self._computed_with = {
            n for node in graph.node if node.op_type != "Cast" for n in node.input
        }
        self._symbols: dict[object, Symbol] = {}
        self.examples: dict[Symbol, int] = {}  # Empty unless the caller gave an example.
        self.arrays = None if example is None else self._bind(example)
        arrays: list[Any] = [None] * len(self._ports) if self.arrays is None else self.arrays
        self._shapes = [self._shape(*pair) for pair in zip(self._ports, arrays, strict=True)]

    def _bind(self, example: Any) -> list[NDArray[Any]]:
        names = [port.name for port in self._ports]
        if isinstance(example, Mapping):
            if example.keys() != set(names):
                raise ValueError(f"example_inputs has {list(example)}; the graph takes {names}")
            example = [example[name] for name in names]
        arrays = example if isinstance(example, tuple | list) else [example]
        if len(arrays) != len(names):
            raise ValueError(f"example_inputs has {len(arrays)} arrays; the graph takes {names}")
        return [np.asarray(array) for array in arrays]

    def _shape(self, port: onnx.ValueInfoProto, array: NDArray[Any] | None) -> tuple[Size, ...]:
        tensor = port.type.tensor_type
        lengths = [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
            for dim in tensor.shape.dim
        ]
        if port.type.HasField("tensor_type") and not tensor.HasField("shape"):
            if array is None:
                raise Error(f"the file gives input {port.name!r} no shape; {_GIVE_EXAMPLE}")
            lengths = [""] * array.ndim
        given = [None] * len(lengths) if array is None else list(array.shape)
        if len(given) != len(lengths) or any(
            isinstance(n, int) and m not in (None, n) for n, m in zip(lengths, given, strict=True)
        ):
            raise ValueError(f"the example of {port.name!r} has shape {given}, not {lengths}")
        return tuple(
            n if isinstance(n, int) else self._symbol(n, m)
            for n, m in zip(lengths, given, strict=True)
        )

    def _symbol(self, name: str, example: int | None) -> Symbol:
        """An example may show that two lengths of one name differ, which runtimes allow."""
        key = object() if name in _NO_NAMES else (name, example)
        if key not in self._symbols:
            # Taking lengths as positive settles slices such as x[:, :1].
            symbol = sympy.Symbol(f"s{len(self._symbols):04}", integer=True, positive=True)
            self._symbols[key] = symbol
            if example is not None:
                self.examples[symbol] = example
        return self._symbols[key]

    def values(self, b: Builder) -> list[Value]:
        values = []
        for port, shape in zip(self._ports, self._shapes, strict=True):
            declared = declared_type(port)
            value = Value("input", (), tuple(map(b.settled, shape)), "int64", port.name)
            if declared in ALL_FLOATS + PLAIN:
                value.dtype = dtype_name("float32" if declared == "bfloat16" else declared)
            # A model takes other integers as int64, where arithmetic would wrap elsewhere.
            elif declared not in OTHER_INTEGERS or port.name in self._computed_with:
                raise Error(f"input {port.name!r} has type {declared}, which qrt does not support")
            values.append(value)
        return values

    def choose_examples(self, t: Translation) -> dict[Symbol, int]:
        """The library checks each node at these sizes, so the graph must take them."""
        symbols = sorted(symbols_of(*(n for x in t.inputs for n in x.shape)), key=str)
        lengths = {n for x in needed_for(t.outputs.values()) for n in x.shape if symbols_of(n)}
        given = {symbol: self.examples[symbol] for symbol in symbols if symbol in self.examples}
        if given and not all(holds(condition, given) for condition in t.conditions):
            raise ValueError("the shapes of example_inputs do not fit the graph")
        # The library wants examples of 2 or more, which cannot be broadcast by chance.
        kept = {symbol: n for symbol, n in given.items() if n > 1 or symbol in t.fixed}
        for guess in _guesses(t, symbols):
            examples = guess | kept
            if all(holds(condition, examples) for condition in t.conditions) and all(
                substitute(length, examples) > 0 for length in lengths
            ):
                return examples
        if not given:
            raise Error(f"no lengths were found for the inputs that fit the graph; {_GIVE_EXAMPLE}")
        t.fixed |= given.keys() - kept.keys()
        return given

    def check_fixed(self, t: Translation) -> None:
        """A length that was only guessed must not become the one that the model takes."""
        forced = symbols_of(*(c for c in t.conditions if isinstance(c, sympy.Eq)))
        names = [x.name for x in t.inputs if symbols_of(*x.shape) & (t.fixed - forced)]
        if names and self.arrays is None:
            raise Error(f"qrt must know the shape of {', '.join(names)}; {_GIVE_EXAMPLE}")


def _guesses(t: Translation, symbols: list[Symbol]) -> Iterator[dict[Symbol, int]]:
    """Lengths that differ come first, since they show more faults."""
    batch = {symbol: 2 for symbol in symbols if symbol == t.batch()}
    leading = dict.fromkeys(symbols_of(*(n for x in t.inputs for n in x.shape[:1])), 2)
    for length in _LENGTHS:
        yield {symbol: length + i % 3 for i, symbol in enumerate(symbols)} | batch
        yield dict.fromkeys(symbols, length) | leading
    yield from (dict.fromkeys(symbols, length) for length in _LENGTHS)
