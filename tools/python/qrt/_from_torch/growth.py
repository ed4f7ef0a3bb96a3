"""Larger example shapes, since tracing takes a length of 0 or 1 for a constant.

Which of those lengths can grow is found by running the module on tensors without data. The 1 of
one user that is broadcast against N items cannot, and stays.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, count

from .call import Call, Shape
from .tracing import Traced

Axis = tuple[int, int]  # An input's number, and one of its axes.
Lengths = dict[Axis, int]

# Each attempt runs the module, so their number is bounded.
_MAX_PAIRS = 64
_MAX_ARGUMENTS = 12


def grow(traced: Traced, call: Call, kept: Collection[Axis]) -> list[Shape]:
    """The example's shapes, with every short axis that is not `kept` grown if the module allows."""
    example = {(i, axis): n for i, shape in enumerate(call.shapes) for axis, n in enumerate(shape)}
    free = {axis: n for axis, n in example.items() if axis not in kept}
    # Lengths that the example lacks cannot fit another axis by chance.
    unused = (n for n in count(2) if n not in example.values())
    batch, width = next(unused), next(unused)
    lengths = dict(example)

    def attempt(changes: Lengths) -> bool:
        fits = bool(changes) and _runs(traced, call, _shapes(call, lengths | changes))
        if fits:
            lengths.update(changes)
        return fits

    def attempt_apart(axes: Sequence[Axis], length: int) -> None:
        """Alone, as a bag of one index grows, or in twos, as it does with its weight."""
        left = [axis for axis in axes if not attempt({axis: length})]
        pairs = [(a, b) for a, b in combinations(left, 2) if call.shapes[a[0]] == call.shapes[b[0]]]
        for a, b in pairs[:_MAX_PAIRS]:
            if lengths[a] < 2 and lengths[b] < 2:
                attempt({a: length, b: length})

    if not any(attempt(changes) for changes in _larger_batches(call, free, batch)):
        short = {axis: batch for axis, n in free.items() if axis[1] == 0 and n < 2}
        if user := one_side(traced, call, _shapes(call, lengths | short), short):
            attempt({axis: batch for axis in short if axis not in user})
        attempt_apart([axis for axis in short if lengths[axis] < 2], batch)

    # A float [batch, 1] is usually one feature, so it grows only with the indices that it weighs.
    inner = [axis for axis in free if axis[1] > 0 and lengths[axis] < 2]
    likely = [(i, axis) for i, axis in inner if _holds_ids(call, i) or len(call.shapes[i]) == 3]
    if likely and not any(attempt(dict.fromkeys(axes, width)) for axes in (likely, inner)):
        attempt_apart(inner, width)
    return _shapes(call, lengths)


def one_side(
    traced: Traced, call: Call, grown: Sequence[Shape], axes: Collection[Axis]
) -> set[Axis]:
    """Those `axes` in the first or the last arguments that may stay short while the rest grow."""
    cuts = sorted(call.starts) if len(call.starts) <= _MAX_ARGUMENTS else []
    firsts = [{axis for axis in axes if axis[0] < cut} for cut in cuts]
    for side in [*firsts, *(set(axes) - first for first in firsts)]:
        if 0 < len(side) < len(axes) and _runs(traced, call, shrunk(call, grown, side)):
            return side
    return set()


def shrunk(call: Call, grown: Sequence[Shape], axes: Collection[Axis]) -> list[Shape]:
    """With the example's own lengths on `axes`."""
    return [
        tuple(call.shapes[i][axis] if (i, axis) in axes else n for axis, n in enumerate(shape))
        for i, shape in enumerate(grown)
    ]


def _holds_ids(call: Call, number: int) -> bool:
    return not call.tensors[number].is_floating_point()


def _larger_batches(call: Call, free: Lengths, batch: int) -> Iterator[Lengths]:
    """Readings of the example as a batch of 1."""
    leading = {axis: n for axis, n in free.items() if axis[1] == 0}
    short = {axis: batch for axis, n in leading.items() if n < 2}
    vectors = {axis: n for axis, n in leading.items() if n >= 2 and len(call.shapes[axis[0]]) == 1}
    if any(_holds_ids(call, number) for number, _ in vectors):
        if any(_holds_ids(call, i) and len(call.shapes[i]) == 1 for i, _ in short):
            # Bags keep the example's lengths, which benchmarks go by.
            yield short | {axis: n * batch for axis, n in vectors.items()}
        # Offsets with an end have tables * batch + 1 entries.
        yield short | {axis: (n - 1) * batch + 1 for axis, n in vectors.items()}
    yield short
    if short and len(short) < len(leading):
        yield {axis: max(n, 1) * batch for axis, n in leading.items()}
        # Offsets may be [tables, batch], and sequences [steps, batch, features].
        second = [(i, 1) for i, _ in leading.keys() - short.keys() if free.get((i, 1)) == 1]
        yield short | dict.fromkeys(second, batch) if second else {}


def _shapes(call: Call, lengths: Lengths) -> list[Shape]:
    return [
        tuple(lengths[i, axis] for axis in range(len(shape))) for i, shape in enumerate(call.shapes)
    ]


def _runs(traced: Traced, call: Call, shapes: Sequence[Shape]) -> bool:
    try:
        traced.rehearse(shapes)
    except Exception:  # The module refuses shapes in any way it likes.
        return False
    return True
