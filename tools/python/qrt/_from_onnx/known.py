"""Nodes whose inputs are constants or sizes. Files compute shapes with these."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
import sympy
from numpy.typing import NDArray

from .._importer.sizes import Size, floor_div, floor_mod, least, most, size_of, symbols_of
from .._importer.values import UnsupportedError, Value
from .builder import Builder
from .reading import subgraphs, type_name
from .reference import evaluate

_MAX_SIZES = 64
# The first keeps its codes, and the others are not functions of their inputs.
_NEVER_FOLDED = ("DequantizeLinear", "Random", "Bernoulli", "Multinomial", "Dropout", "Sequence")
# They only move the elements of their first input, or of all for Concat.
_MOVES = {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"}
_MOVES |= {"Squeeze", "Tile", "Transpose", "Unsqueeze"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def fold(
    b: Builder, node: onnx.NodeProto, inputs: Sequence[Any], attributes: dict[str, Any]
) -> list[Value] | None:
    """The node's results, or none if they must be computed at run time."""
    given = [x for x in inputs if x is not None]
    if (
        any(word in node.op_type for word in _NEVER_FOLDED)
        or subgraphs(node)
        or not all(isinstance(x, Value) and b.known(x) is not None for x in given)
        or (node.op_type in ("Transpose", "Identity") and given[0] in b.weights)
    ):
        return None
    if all(x.is_constant for x in given):
        results = evaluate(node, [x and _widened(x.array) for x in inputs], b.scope.opsets)
        name = next((x.name for x in given if x.rank), "")
        return [b.constant(np.asarray(result), name) for result in results or ()]
    if any(math.prod(x.shape) > _MAX_SIZES for x in given):
        return None
    if node.op_type in _MOVES:
        return _move(b, node, inputs)
    if None in inputs[: len(given)]:  # The inputs after it would lose their places.
        return None
    try:
        with np.errstate(all="ignore"):
            result = _calculate(b, node.op_type, given, attributes)
    except UnsupportedError:
        return None
    return [result] if result else None


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """Casts to 16-bit floats are not made at run time, so constants of both kinds may meet."""
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def of_sizes(b: Builder, elements: Any, dtype: str = "int64") -> Value:
    """A Value whose elements later nodes can read, or compute at run time if they must."""
    elements = np.asarray(np.frompyfunc(size_of, 1, 1)(np.asarray(elements, object)), object)
    if not symbols_of(*elements.flat):
        return b.constant(elements.astype(dtype))
    parts = [b.reshape(_computed(b, element, dtype), [1]) for element in elements.flat]
    value = b.reshape(b.cat(parts, 0), elements.shape)
    b.sizes[value] = elements
    return value


def _computed(b: Builder, size: Size, dtype: str) -> Value:
    if isinstance(size, sympy.Rel):
        return b.binary(_COMPARISONS[size.rel_op], _computed(b, size.lhs - size.rhs, "float32"), 0)
    if not symbols_of(size) or size.is_integer:
        return b.cast(size_of(size), dtype)
    numerator, denominator = (b.cast(size_of(n), dtype) for n in size.as_numer_denom())
    return b.binary("div", numerator, denominator)


def _move(b: Builder, node: onnx.NodeProto, inputs: Sequence[Any]) -> list[Value] | None:
    """Runs the node on the places of the elements in a list."""
    count = len(inputs) if node.op_type == "Concat" else 1
    if not all(x.is_constant for x in inputs[count:] if x):
        return None
    pool: list[Size] = []
    arrays = []
    for x in inputs[:count]:
        arrays.append(len(pool) + np.arange(math.prod(x.shape)).reshape(x.shape))
        pool += b.numbers(x, "sizes")
    places = evaluate(node, [*arrays, *(x and x.array for x in inputs[count:])], b.scope.opsets)
    if not places or any(part.size > _MAX_SIZES for part in places):
        return None
    return [of_sizes(b, np.array(pool, object)[part], inputs[0].dtype) for part in places]


def _exact(number: Any) -> Size:
    """Floats are kept only where float32 would compute with them as fractions do."""
    if isinstance(number, float):
        if not math.isfinite(number) or (number * 64) % 1:
            raise UnsupportedError
        return sympy.Rational(number)
    return sympy.sympify(number)


def _floor(size: Size) -> Size:
    return size if size.is_integer else floor_div(*size.as_numer_denom())


def _truncate(size: Size) -> Size:
    if size.is_integer or size.is_nonnegative:
        return _floor(size)
    numerator, denominator = size.as_numer_denom()
    if not denominator.is_positive:
        raise UnsupportedError
    return floor_div(most(numerator, 0), denominator) - floor_div(most(-numerator, 0), denominator)


_FORMULAS: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Abs": lambda size: most(size, -size),
    "Min": least,
    "Max": most,
    "Relu": lambda size: most(size, 0),
    "Floor": _floor,
    "Ceil": lambda size: -_floor(-size),
    "Not": sympy.Not,
}
_TESTS = {"Equal": sympy.Eq, "Less": sympy.Lt, "Greater": sympy.Gt}
_TESTS |= {"LessOrEqual": sympy.Le, "GreaterOrEqual": sympy.Ge}


def _calculate(b: Builder, op: str, inputs: list[Value], attributes: Any) -> Value | None:
    def each(formula: Callable[..., Size], dtype: str = inputs[-1].dtype) -> Value:
        arrays = [np.asarray(b.known(x), object) for x in inputs]
        exact = np.frompyfunc(lambda *parts: formula(*map(_exact, parts)), len(arrays), 1)
        return of_sizes(b, exact(*arrays), dtype)

    is_integer = inputs[0].dtype.startswith("int")
    if op == "Div" and is_integer:
        return each(lambda first, second: _truncate(first / second))
    if op == "Mod" and is_integer and not attributes.get("fmod"):
        return each(floor_mod)
    if op == "Clip" and len(inputs) > 1:
        return each(lambda size, low, *high: least(most(size, low), *high))
    if op in _FORMULAS:
        return each(_FORMULAS[op])
    if op in _TESTS and inputs[0].dtype != "bool":
        return each(_TESTS[op], "bool")
    if op == "Where":
        return each(lambda test, first, second: first if b.decide(test) else second)
    if op in ("ReduceProd", "ReduceSum") and inputs[0].rank == len(inputs) == 1:
        combine = operator.mul if op == "ReduceProd" else operator.add
        total = reduce(combine, b.numbers(inputs[0], "sizes"))
        result = [total] if attributes.get("keepdims", 1) else total
        return None if attributes.get("noop_with_empty_axes") else of_sizes(b, result, b.dtype)
    if op in ("Cast", "CastLike"):
        dtype = inputs.pop().dtype if op == "CastLike" else type_name(attributes["to"])
        if dtype == inputs[0].dtype:
            return inputs[0]
        if inputs[0].dtype != "bool" and dtype in ("int32", "int64", "float32"):
            return each(_exact if dtype == "float32" else _truncate, dtype)
    return None
