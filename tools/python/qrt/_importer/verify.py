"""Compares an imported model with its source, and names the first node that differs.

The outputs are compared first. Only if they differ is each of the source's nodes tried alone, on
the source's own values, so that a wrong node can be told from rounding that later nodes magnify.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._qrt import Error, Model
from .codes import LIMITS
from .emit import emit
from .translation import Translation
from .values import Value

Array = NDArray[Any]

# Masks hold such numbers, which say nothing of the size of the others.
_HUGE = 1e30
# A sum of values near 1 that cancel is rounding error alone, which may be this large.
_CANCELLED = 1e-4


@dataclass(frozen=True)
class Tolerance:
    """The error that is allowed, as a share of a value plus the root mean square of its tensor."""

    share: float
    on_average: bool = False  # One value may be a whole step off where both sides round to codes.


FLOAT32 = Tolerance(1e-3)
FLOAT16 = Tolerance(0.05, on_average=True)  # For a source in float16 or bfloat16.
QUANTIZED = Tolerance(0.1, on_average=True)


class Step(NamedTuple):
    """A node of the source, what it was lowered to, and what the source computed there."""

    name: str
    value: Value
    expected: Array


def verify(
    t: Translation,
    inputs: Sequence[Any],
    got: Sequence[Any],
    expected: Sequence[Array],
    steps: Callable[[], Iterable[Step]],
    tolerance: Tolerance = FLOAT32,
) -> None:
    """Raises qrt.Error if the model is not its source.

    `inputs` follow `t.inputs`. What the model and the source gave for them follows `t.outputs`.
    `steps` runs the source again, and gives its nodes in order. It may leave some or all out.
    """
    for name, ours, theirs in zip(t.outputs, got, expected, strict=True):
        if problem := difference(np.asarray(ours), theirs, tolerance):
            _blame(t, inputs, name, problem, theirs, steps(), tolerance)
            return


def difference(got: Array, expected: Array, tolerance: Tolerance, floor: float = 1e-6) -> str:
    """In words, or "" if there is none to speak of."""
    if got.shape != expected.shape:
        return f"has shape {list(got.shape)} where the source has {list(expected.shape)}"
    wrong = got != expected
    is_rounded = got.dtype.kind == "f" or (tolerance.on_average and got.dtype.name in LIMITS)
    if is_rounded and wrong.any():
        with np.errstate(all="ignore"):
            ours, theirs = got.astype(np.float64), expected.astype(np.float64)
            ordinary = np.abs(theirs) < _HUGE
            size, error = _root_mean_square(theirs[ordinary]), np.abs(ours - theirs)
            wrong &= ~(np.isnan(ours) & np.isnan(theirs))
            wrong &= np.isinf(theirs) | ~(error <= tolerance.share * (abs(theirs) + size) + floor)
            if (
                tolerance.on_average
                and _root_mean_square(error[ordinary]) <= tolerance.share * size
            ):
                wrong &= ~ordinary
    if not wrong.any():
        return ""
    place = tuple(map(int, np.argwhere(wrong)[0]))
    return (
        f"has {got[place]!s} at {list(place)} where the source has {expected[place]!s} "
        f"({np.count_nonzero(wrong)} of {wrong.size} values differ)"
    )


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def _blame(
    t: Translation,
    inputs: Sequence[Any],
    output: str,
    problem: str,
    expected: Array,
    steps: Iterable[Step],
    tolerance: Tolerance,
) -> None:
    opening = f"the imported model differs from the {t.source}: output {output!r} {problem}"
    known: dict[Value, Any] = dict(zip(t.inputs, inputs, strict=True))
    for step in steps:
        if step.value in known or step.value.op in ("constant", "table", "unsupported"):
            continue
        try:
            alone = difference(
                _run_alone(t, step.value, known), step.expected, tolerance, _CANCELLED
            )
        except (Error, IndexError, ValueError) as error:
            alone = f"fails: {error}"
        if alone:
            raise Error(f"{opening}. The first node that differs is {step.name}, which {alone}")
        known[step.value] = step.expected
    last = known.get(t.outputs[output])
    if last is None or difference(np.asarray(last), expected, tolerance):
        raise Error(
            f"{opening}. No single node differs, so the graph that was read leaves something out"
        )
    warnings.warn(
        f"{opening}. Each node agrees with its source, so later nodes magnify the rounding of "
        "earlier ones, as a comparison or a choice of the largest can",
        stacklevel=2,
    )


def _run_alone(t: Translation, value: Value, known: Mapping[Value, Any]) -> Array:
    """The value, computed from the nearest known ones."""
    feeds = {x: known[x] for x in t.inputs}
    copies = {x: x for x in t.inputs}
    # A node may read the codes behind a known value, and quantizing that gives them back.
    rounded = {x.inputs[0]: x for x in known if x.op == "dequantize"}

    def feed(x: Value) -> Value:
        given = Value("input", (), x.shape, x.dtype, f"known_{len(feeds)}")
        feeds[given] = np.asarray(known[x]).astype(x.dtype)
        return given

    def copy(x: Value) -> Value:
        if x in copies:
            return copies[x]
        if x in known:
            copies[x] = feed(x)
        elif x in rounded:
            qparams = {key: x.options[key] for key in ("scale", "zero_point", "dtype")}
            copies[x] = Value(
                "quantize", (feed(rounded[x]),), x.shape, x.dtype, x.name, {}, qparams
            )
        else:
            copies[x] = x.copy(inputs=tuple(part and copy(part) for part in x.inputs))
        return copies[x]

    outputs = {"result": copy(value)}
    part = replace(t, inputs=list(feeds), outputs=outputs, result=0, conditions=[])
    model = Model(emit(part, {f"input_{i}": i for i in range(len(feeds))}))
    return np.asarray(model(*feeds.values(), device="cpu"))
