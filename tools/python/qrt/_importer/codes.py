"""Keeps the codes of a model that is quantized already.

A quantized tensor is a "dequantize" Value, so that every lowering sees floats. Where the next node
can read the codes behind it, it does, and the "dequantize" is never emitted.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .builder import Builder
from .values import Value

LIMITS = {"uint8": (0, 255), "int8": (-128, 127)}
# They choose elements, and so give the same values on codes as on floats.
_EXACT = {"reshape", "permute", "slice", "expand", "index_select", "upsample_nearest2d"}
_EXACT |= {"max_pool2d", "adaptive_max_pool2d", "relu", "pad", "take_along_axis"}
# They round their result to codes themselves, and read codes in every input or only in the first.
_JOINS = {"cat", "stack"}
_OF_ALL_INPUTS = {"add", "sub", "mul", *_JOINS}
_OF_ONE_INPUT = {"batch_norm", "avg_pool2d", "adaptive_avg_pool2d", "add_scalar", "mul_scalar"}
_OF_ONE_INPUT |= {"relu6", "clamp", "leaky_relu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu"}
_OF_ONE_INPUT |= {"hardswish", "hardsigmoid"}


class Qparams(NamedTuple):
    """Its fields are keywords of Graph.add_node()."""

    scale: float
    zero_point: int
    dtype: str


def _qparams_of(codes: Value) -> Qparams:
    return Qparams(*(codes.options[key] for key in Qparams._fields))


def _again(value: Value, inputs: Sequence[Value], q: Qparams | None) -> Value:
    """The same node with other first inputs, and with a result of codes if there is a `q`."""
    inputs_now = (*inputs, *value.inputs[len(inputs) :])
    options = value.options | (q._asdict() if q else {})
    dtype = q.dtype if q else value.dtype
    return Value(value.op, inputs_now, value.shape, dtype, value.name, value.attributes, options)


def _convert(op: str, x: Value, q: Qparams, name: str) -> Value:
    return Value(op, (x,), x.shape, q.dtype, name, options=q._asdict())


_found: WeakKeyDictionary[Value, Value | None] = WeakKeyDictionary()


def codes_behind(value: Any) -> Value | None:
    """Codes that stand for exactly this float value, if there are any."""
    if value not in _found:
        _found[value] = value.inputs[0] if value.op == "dequantize" else _move_codes(value)
    return _found[value]


def _move_codes(value: Value) -> Value | None:
    if value.op not in _EXACT | _JOINS or (value.op == "pad" and value.attributes.get("value")):
        return None
    sources = _sources(value)
    if not sources or len(set(map(_qparams_of, sources))) > 1:
        return None
    q = _qparams_of(sources[0])
    return _join(value, sources, q) if value.op in _JOINS else _again(value, sources, q)


def _sources(value: Value) -> list[Value]:
    """The codes behind the node's operands, or none unless there are some for each."""
    operands = value.inputs if value.op in _OF_ALL_INPUTS else value.inputs[:1]
    sources = [codes for codes in map(codes_behind, operands) if codes]
    return sources if len(sources) == len(operands) else []


def _computed_as_codes(value: Any, q: Qparams) -> Value | None:
    """The value rounded to `q`, if its own node can do that from the codes of its inputs."""
    codes = codes_behind(value)
    if codes and _qparams_of(codes) == q:
        return codes
    if codes and codes.dtype == q.dtype and value.op not in _JOINS:
        return _convert("copy", codes, q, value.name)
    if value.op in ("reshape", "relu"):
        source = _computed_as_codes(value.inputs[0], q)
        return source and _again(value, [source], q)
    if value.op in ("linear", "conv2d") and value.inputs[0].dtype in LIMITS:
        return _again(value, [], q)
    if value.op not in _OF_ALL_INPUTS | _OF_ONE_INPUT:
        return None
    sources = _sources(value)
    if {source.dtype for source in sources} != {q.dtype}:
        return None
    return _join(value, sources, q) if value.op in _JOINS else _again(value, sources, q)


def _join(join: Value, parts: Sequence[Value], q: Qparams) -> Value:
    """Neighbours that are quantized only to be joined are joined first. The codes are the same,
    and the library can then group the lookups among them."""
    axis, stacks = join.attributes["axis"], join.op == "stack"

    def joined(op: str, inputs: Any, length: Any) -> Value:
        shape = (*join.shape[:axis], length, *join.shape[axis + 1 :])
        return Value(op, tuple(inputs), shape, "float32", join.name, join.attributes)

    def is_fresh(part: Value) -> bool:
        return part.op == "quantize" and _qparams_of(part) == q

    runs = [(fresh, list(run)) for fresh, run in groupby(parts, is_fresh)]
    if not any(fresh and len(run) > 1 for fresh, run in runs):
        return _again(join, parts, q)
    pieces = []
    for fresh, run in runs:
        length = len(run) if stacks else sum(part.shape[axis] for part in run)
        if fresh:
            floats = joined(join.op, [part.inputs[0] for part in run], length)
            pieces.append(_convert("quantize", floats, q, join.name))
        else:
            pieces += [_again(joined("stack", run, length), [], q)] if stacks else run
    return pieces[0] if len(pieces) == 1 else _again(joined("cat", pieces, join.shape[axis]), [], q)


def rounded(b: Builder, x: Value, scale: float, zero_point: int, dtype: str) -> Value:
    q = Qparams(scale, zero_point, dtype)
    codes = _computed_as_codes(x, q) or _convert("quantize", x, q, b.path)
    return Value("dequantize", (codes,), x.shape, "float32", codes.name)


def on_codes(b: Builder, layer: Any) -> Value:
    """Without this, a layer with int8 weights would quantize its input anew."""
    codes = codes_behind(layer.inputs[0])
    assert codes, "the input of a layer has just been rounded"
    return _again(layer, [codes], None)
