"""Branches, loops and sequences. A graph has no control flow, so they are unrolled or refused."""

from collections.abc import Sequence
from typing import Any

import onnx

from ..._importer.lowerings.views import select
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .bags import as_bags
from .registry import lowers
from .views import concat, pieces

_MAX_STEPS = 256


@lowers("If")
def branch(
    b: Builder, condition: Value, *, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto
) -> tuple[Any, ...]:
    if b.known(condition) is not None:
        is_true = b.decide(b.number(condition, "a condition"))
        return tuple(b.scope.run(then_branch if is_true else else_branch, []))
    # Both branches run, and the condition chooses between their results.
    pairs = list(zip(b.scope.run(then_branch, []), b.scope.run(else_branch, []), strict=True))
    if not all(isinstance(x, Value) and x.shape == y.shape for x, y in pairs):
        raise UnsupportedError("on the data, with branches whose shapes differ")
    return tuple(b.where(b.reshape(condition, ()), x, y, x.dtype) for x, y in pairs)


@lowers("Loop")
def loop(
    b: Builder, count: Value | None, condition: Value | None = None, *state: Any, body: Any
) -> tuple[Any, ...]:
    if bags := as_bags(b, count, state, body):
        return bags
    limit = b.fix(b.number(count, "a trip count")) if count else None
    going, collected = condition or b.scalar(1, "bool"), list[Any]()
    while len(collected) != limit and (not condition or b.fix(b.number(going, "a condition"))):
        _check_steps(len(collected) + 1)
        going, *results = b.scope.run(body, [b.scalar(len(collected), "int64"), going, *state])
        state = tuple(results[: len(state)])
        collected.append(results[len(state) :])
    return *state, *(_stacked(b, parts, 0) for parts in zip(*collected, strict=True))


@lowers("Scan")
def scan(
    b: Builder,
    *inputs: Value,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    if b.opset < 9:
        raise UnsupportedError("from before opset 9")
    zeros = [0] * (len(inputs) + len(body.output))
    state, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    rows = [
        _unstacked(b, x, axis)[:: -1 if backwards else 1]
        for x, axis, backwards in zip(
            scanned, scan_input_axes or zeros, scan_input_directions or zeros, strict=False
        )
    ]
    collected = []
    for step in zip(*rows, strict=True):
        results = b.scope.run(body, [*state, *step])
        state = tuple(results[: len(state)])
        collected.append(results[len(state) :])
    layouts = zip(scan_output_axes or zeros, scan_output_directions or zeros, strict=False)
    return *state, *(
        _stacked(b, parts[:: -1 if backwards else 1], axis)
        for parts, (axis, backwards) in zip(zip(*collected, strict=True), layouts, strict=False)
    )


def _check_steps(count: int) -> None:
    if count > _MAX_STEPS:
        raise UnsupportedError(f"of more than {_MAX_STEPS} steps")


def _unstacked(b: Builder, x: Value, axis: int) -> list[Value]:
    count = b.fix(x.shape[axis])
    _check_steps(count)
    return [select(b, x, axis, index) for index in range(count)]


def _stacked(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    return concat(b, *(b.unsqueeze(part, axis) for part in parts), axis=axis)


@lowers("SequenceEmpty SequenceConstruct")
def sequence(b: Builder, *parts: Value, dtype: int = 0) -> list[Value]:
    return list(parts)


@lowers("SequenceLength")
def sequence_length(b: Builder, parts: list[Value]) -> Value:
    return b.scalar(len(parts), "int64")


@lowers("SequenceAt")
def sequence_at(b: Builder, parts: list[Value], position: Value) -> Any:
    return parts[b.fix(b.number(position, "a position"))]


@lowers("SequenceInsert")
def sequence_insert(b: Builder, parts: list[Value], x: Value, position: Any = None) -> list[Value]:
    index = len(parts) if position is None else b.fix(b.number(position, "a position"))
    return [*parts[:index], x, *parts[index:]]


@lowers("SequenceErase")
def sequence_erase(b: Builder, parts: list[Value], position: Any = -1) -> list[Value]:
    rest = list(parts)
    del rest[b.fix(b.number(position, "a position"))]
    return rest


@lowers("SplitToSequence")
def split_to_sequence(
    b: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Value]:
    if split is None and not keepdims:
        return _unstacked(b, x, axis)
    if split and split.rank:
        return pieces(b, x, axis, b.numbers(split, "lengths"))
    step, whole = b.fix(b.number(split or 1, "a length")), b.fix(x.shape[axis])
    return pieces(b, x, axis, [min(step, whole - begin) for begin in range(0, whole, step)])


@lowers("ConcatFromSequence")
def concat_sequence(b: Builder, parts: Any, *, axis: int, new_axis: int = 0) -> Value:
    if isinstance(parts, Value) and axis == new_axis == 0:  # Bags, which are joined already.
        return parts
    return _stacked(b, parts, axis) if new_axis else concat(b, *parts, axis=axis)
