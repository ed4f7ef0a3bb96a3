"""What lowerings make Values with. Each method works out the shape of its result."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from .sizes import Condition, Size, Symbol, size_of, substitute, symbols_of
from .values import UnsupportedError, Value, dtype_name, needed_for

Operand: TypeAlias = Any  # A Value, a Python number or a Size.

# The attributes that may vary with the sizes.
_SIZED = {"shape", "begin", "end"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_FLOAT64_OPS = {
    *("reshape", "permute", "slice", "expand", "cat", "stack", "index_select", "pad", "copy"),
    *("add", "sub", "mul", "div", "remainder", "floor_divide", "maximum", "minimum", *_COMPARISONS),
    *("cast", "where", "sum", "cumsum", "amax", "amin", "upsample_nearest2d"),
    *("topk", "argsort", "searchsorted", "take_along_axis"),
}
_LAYERS = {"linear", "conv2d", "recurrent", "bmm", "embedding", "embedding_bag"}
_LAYERS |= {"attention", "batch_norm", "layer_norm"}

FLOATS = ("float32", "float64")


def broadcast(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((n for n in column if n != 1), 1) for column in columns)[::-1]


def replaced(shape: Sequence[Size], axis: int, *lengths: Size) -> tuple[Size, ...]:
    axis %= len(shape)
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


class Builder:
    def __init__(self, examples: dict[Symbol, int]) -> None:
        self.examples = examples
        self.fixed: set[Symbol] = set()
        self.conditions: list[Condition] = []  # What lowerings assume of sizes.
        self.path = ""  # The name for the nodes of the op that is being lowered.
        self.dtype = "float32"  # Of that op's result. The front end sets both.
        self.products: dict[Value, tuple[Value, Value]] = {}  # The factors of batched products.
        self._tables: dict[Value, Value] = {}

    def require(self, condition: Condition) -> None:
        """The model will refuse other sizes. The source has checked one that is constant."""
        if symbols_of(condition):
            self.conditions.append(condition)

    def fix(self, size: Any) -> Any:
        """Gives the example's value of a size, or of a list. The model will accept no other."""
        if isinstance(size, list | tuple):
            return [self.fix(part) for part in size]
        if not symbols_of(size) <= self.examples.keys():
            raise UnsupportedError("with a length that depends on the data")
        self.fixed |= symbols_of(size)
        return substitute(size, self.examples)

    def add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        like: Sequence[Size] | None = None,
        dtype: str | None = None,
        /,
        **attributes: Any,
    ) -> Value:
        """A node whose result has the shape `like`. That and dtype default to the first input's.

        An op that has no float64 form takes and gives float32 in its place.
        """
        if op not in _FLOAT64_OPS:
            inputs = [x and self.narrowed(x) for x in inputs]
            dtype = "float32" if dtype == "float64" else dtype
        first: Any = inputs[0] if inputs else None
        settled = {
            key: size_of(value) if key in _SIZED else self.fix(value)
            for key, value in attributes.items()
            if value is not None
        }
        shape = tuple(map(size_of, first.shape if like is None else like))
        value = Value(op, tuple(inputs), shape, dtype or first.dtype, self.path, settled)
        value.follows_layer = value.dtype == "float32" and (
            op in _LAYERS or any(x and x.follows_layer for x in inputs)
        )
        return value

    def rewritten(
        self, outputs: Sequence[Value], visit: Callable[[Value, Value], Value]
    ) -> list[Value]:
        """Replaces each float32 op by what `visit` makes of it and of its copy with new inputs."""
        made: dict[Value, Value] = {}
        fixed = {symbol: self.examples[symbol] for symbol in self.fixed}
        for old in needed_for(outputs):
            self.path, x = old.name, old
            if old.op not in ("input", "constant", "table"):
                inputs = tuple(each and made[each] for each in old.inputs)
                x = old.copy(inputs=inputs, shape=tuple(substitute(n, fixed) for n in old.shape))
            made[old] = visit(old, x) if x.inputs and x.dtype == "float32" and not x.options else x
        return [made[x] for x in outputs]

    def narrowed(self, x: Value) -> Value:
        """As float32, if it is float64."""
        return self.cast(x, "float32") if x.dtype == "float64" and x.op != "table" else x

    def stay_narrow(self, operands: Sequence[Value]) -> None:
        """Before an op that is no cast. Layers compute in float32, and in a float64 model so do the
        ops that follow them, until they meet a value that is still float64."""
        computed = [x for x in operands if x.dtype in FLOATS and not x.is_constant]
        if self.dtype == "float64" and computed and all(x.follows_layer for x in computed):
            self.dtype = "float32"

    def conform(self, result: Value) -> Value:
        """After an op: its result in the dtype that the source gives it, by the same rule."""
        is_narrow = self.dtype == "float64" and result.follows_layer
        return result if is_narrow else self.cast(result, self.dtype)

    def unsupported(self, problem: str) -> Value:
        """For one of several results, which is an error only if it is used."""
        return Value("unsupported", (), (), "float32", self.path, problem=problem)

    def constant(self, data: Any, name: str = "") -> Value:
        name = name or self.path or "constant"
        data = np.asarray(data) if isinstance(data, np.generic) else data
        return Value("constant", (), tuple(data.shape), dtype_name(data.dtype), name, data=data)

    def scalar(self, number: float, dtype: str) -> Value:
        return self.constant(_converted(number, dtype))

    def table(self, weight: Value) -> Value:
        """The table that a weight is looked up in. It has the name of the weight's module."""
        if weight not in self._tables:
            if weight.table is None and not weight.is_constant:
                raise UnsupportedError("with a weight that is computed at run time")
            name = weight.name.removesuffix(".weight")
            while any(name == other.name for other in self._tables.values()):
                name += "_"
            self._tables[weight] = weight.copy(op="table", name=name, problem="")
        return self._tables[weight]

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        shape = tuple(map(size_of, shape))
        if shape == x.shape:
            return x
        if x.is_constant and not symbols_of(*shape):
            return self.constant(x.array.reshape(shape), x.name)
        return self.add("reshape", [x], shape, shape=list(shape))

    def unsqueeze(self, x: Value, axis: int) -> Value:
        axis %= x.rank + 1
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def flatten(self, x: Value) -> Value:
        return self.reshape(x, [math.prod(x.shape)])

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        order = [axis % x.rank for axis in order]
        if order == sorted(order):
            return x
        if x.is_constant:
            return self.constant(x.array.transpose(order), x.name)
        return self.add("permute", [x], [x.shape[axis] for axis in order], order=order)

    def transpose(self, x: Value, first: int = -2, second: int = -1) -> Value:
        order = list(range(x.rank))
        if order:
            order[first], order[second] = order[second], order[first]
        return self.permute(x, order)

    def expand(self, x: Value, shape: Sequence[Size]) -> Value:
        return x if tuple(shape) == x.shape else self.add("expand", [x], shape, shape=list(shape))

    def narrow(self, x: Value, axis: int, begin: Size, length: Size) -> Value:
        """`begin` is not negative."""
        if length == x.shape[axis]:
            return x
        shape = replaced(x.shape, axis, length)
        return self.add("slice", [x], shape, axis=axis % x.rank, begin=begin, end=begin + length)

    def cat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
        parts = self._rejoined(parts, axis)
        if len(parts) == 1:
            return parts[0]
        shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.add("cat", parts, shape, axis=axis % len(shape))

    def _rejoined(self, parts: Sequence[Value], axis: int) -> list[Value]:
        """Neighbours that were cut from one value become one slice again, or that value."""

        def bounds(x: Value) -> Any:
            is_cut = x.op == "slice" and x.attributes.keys() == {"axis", "begin", "end"}
            begin, end = x.attributes.get("begin", 0), x.attributes.get("end", 0)
            if not is_cut or x.attributes["axis"] != axis % x.rank or symbols_of(begin, end):
                return None
            return (x.inputs[0], begin, end) if 0 <= begin == end - x.shape[axis] else None

        joined = [parts[0]]
        for part in parts[1:]:
            last, this = bounds(joined[-1]), bounds(part)
            if last and this and last[0] is this[0] and last[2] == this[1]:
                joined[-1] = self.narrow(last[0], axis, last[1], this[2] - last[1])
            else:
                joined.append(part)
        return joined

    def take(self, x: Value, axis: int, indices: Value) -> Value:
        """The indices have any rank, and their axes replace `axis`."""
        flat = self.flatten(indices)
        shape = replaced(x.shape, axis, *flat.shape)
        taken = self.add("index_select", [x, flat], shape, axis=axis % x.rank)
        return self.reshape(taken, replaced(x.shape, axis, *indices.shape))

    def arange(self, length: Size, begin: Size = 0) -> Value:
        if not symbols_of(length, begin):
            return self.constant(np.arange(begin, begin + length, dtype=np.int64))
        return self.add("arange", [], [length], "int64", begin=begin, end=begin + length)

    def cast(self, x: Operand, dtype: str) -> Value:
        """Also makes a Value of rank 0 from a number or a size."""
        if not isinstance(x, Value):
            return self.cast(self._compute(x), dtype) if symbols_of(x) else self.scalar(x, dtype)
        if x.dtype == dtype:
            return x
        if x.is_constant:
            return self.constant(_converted(x.array, dtype), x.name)
        if dtype in ("uint8", "int8", "int16"):
            raise UnsupportedError(f"giving {dtype}")
        cast = self.add("cast", [x], None, dtype)
        cast.options["dtype"] = dtype
        return cast

    def _compute(self, size: Size) -> Operand:
        if size.is_integer:
            return self.reshape(self.arange(1, size), ())
        kind = type(size).__name__
        op = {"Add": "add", "Mul": "mul", "IntTrueDiv": "div", "FloatTrueDiv": "div"}.get(kind)
        op = "pow" if kind in ("Pow", "FloatPow") else op
        if not op and kind not in ("ToFloat", "OpaqueUnaryFn_sqrt"):
            return self.fix(size)
        result, *others = (self.cast(size_of(part), "float32") for part in size.args)
        for other in others:
            result = self.binary(str(op), result, other)
        return self.add("sqrt", [result]) if kind.endswith("sqrt") else result

    def binary(self, op: str, a: Operand, b: Operand, dtype: str | None = None) -> Value:
        """Computes in `dtype`: by default that of the first operand that is a Value."""
        dtype = dtype or (a if isinstance(a, Value) else b).dtype
        dtype = "float32" if dtype == "float64" and op not in _FLOAT64_OPS else dtype
        if dtype == "float32":
            if op in ("add", "sub", "mul", "div", "pow") and _is_finite_number(b):
                return self.add(f"{op}_scalar", [self.cast(a, dtype)], scalar=float(b))
            if op in ("add", "sub", "mul", "div") and _is_finite_number(a):
                reverse = "r" if op in ("sub", "div") else ""
                return self.add(f"{reverse}{op}_scalar", [self.cast(b, dtype)], scalar=float(a))
        a, b = self.cast(a, dtype), self.cast(b, dtype)
        result = "bool" if op in _COMPARISONS else dtype
        return self.add(op, [a, b], broadcast(a.shape, b.shape), result)

    def scaled(self, x: Value, factor: Operand) -> Value:
        return x if factor == 1 else self.binary("mul", x, factor)

    def where(self, condition: Value, a: Operand, b: Operand, dtype: str = "") -> Value:
        """By default in float32, or in float64 if either choice is."""
        is_wide = any(isinstance(x, Value) and x.dtype == "float64" for x in (a, b))
        dtype = dtype or FLOATS[is_wide]
        inputs = [self.cast(condition, "bool"), self.cast(a, dtype), self.cast(b, dtype)]
        return self.add("where", inputs, broadcast(*(x.shape for x in inputs)), dtype)

    def reduce(self, op: str, x: Value, axes: Any, keepdim: bool = False, **more: Any) -> Value:
        """`axes` is one, a list, or None or empty for all."""
        if x.rank == 0:
            return self.reduce(op, self.reshape(x, [1]), None, **more)
        listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
        axes = sorted(axis % x.rank for axis in listed)
        if op == "mean" and x.dtype == "float64":
            count = math.prod(x.shape[axis] for axis in axes)
            return self.binary("div", self.reduce("sum", x, axes, keepdim), count)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes]
        return self.add(op, [x], shape, axes=axes, keepdim=bool(keepdim), **more)


def _converted(data: Any, dtype: str) -> Any:
    with np.errstate(all="ignore"):  # A number that is too large for float32 becomes an infinity.
        return np.asarray(data).astype(dtype)


def _is_finite_number(x: Operand) -> bool:
    return isinstance(x, int | float) and abs(x) <= float(np.finfo(np.float32).max)
