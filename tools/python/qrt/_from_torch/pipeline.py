"""The steps from a float module to a Model."""

import threading
import warnings
from collections.abc import Mapping, Sequence

import sympy
import torch

from .._importer.emit import emit, refuse
from .._importer.sizes import Symbol, holds, substitute, symbols_of
from .._importer.translation import Translation
from .._importer.values import Value, dtype_name
from .._qrt import Model, Table
from .builder import Builder
from .call import Call, Shape
from .export import Export, export
from .growth import Axis, grow, one_side, shrunk
from .mutation import has_hidden_writes
from .one_user import allow_one_user
from .sizes import size_of
from .tracing import Traced, prepared
from .translate import translate

# Tracing changes PyTorch's global state.
_tracing = threading.RLock()


def translate_module(module: torch.nn.Module, call: Call, tables: Mapping[str, Table]) -> Model:
    traced = Traced(module, call)
    kept: set[Axis] = set()
    with _tracing, prepared(module, tables) as stand_ins, warnings.catch_warnings():
        # Recurrent layers keep a list of their own weights up to date.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*\._flat_weights")
        while True:
            shapes = grow(traced, call, kept)
            translation = _translate_shapes(traced, call, shapes, stand_ins)
            if not (overgrown := _overgrown(translation, call.shapes, shapes)):
                break
            kept |= one_side(traced, call, shapes, overgrown) or overgrown
        if user := one_side(traced, call, shapes, _grown_batch(translation, call.shapes, shapes)):
            single = _translate_shapes(traced, call, shrunk(call, shapes, user), stand_ins)
            translation = allow_one_user(translation, single) or translation
    if not any(symbols_of(*map(translation.settle, x.shape[:1])) for x in translation.inputs):
        warnings.warn(
            "the module fixes the first length of every input, so the model takes no other batch "
            "size. Look for a constant in a reshape, or for int(), range() or `if` on that length",
            stacklevel=4,
        )
    return Model(emit(translation, call.templates))


def _grown_batch(t: Translation, example: Sequence[Shape], grown: Sequence[Shape]) -> set[Axis]:
    """The axes that follow the batch, if the example had a batch of 1."""
    axes = {(i, 0) for i, x in enumerate(t.inputs) if t.batch() in symbols_of(*x.shape[:1])}
    return axes if all(example[i][0] != grown[i][0] for i, _ in axes) else set()


def _translate_shapes(
    traced: Traced, call: Call, shapes: Sequence[Shape], stand_ins: dict[int, Table]
) -> Translation:
    exported = export(traced, call, shapes)
    # Decomposing traces again, so it is left to the modules that need it.
    translation = None
    if not has_hidden_writes(exported.program):
        translation = _translate_export(exported, call, stand_ins)
    if translation is None or translation.problems():
        translation = _translate_export(exported.decomposed(), call, stand_ins)
    if problems := translation.problems():
        raise refuse(problems)
    translation.fix_what_cannot_vary()
    return translation


def _translate_export(exported: Export, call: Call, stand_ins: dict[int, Table]) -> Translation:
    fakes = [node.meta["val"] for node in exported.inputs()]
    inputs = [
        Value("input", (), tuple(map(size_of, fake.shape)), dtype_name(fake.dtype), name)
        for fake, name in zip(fakes, call.leaves.names, strict=True)
    ]
    examples = exported.examples()
    b = Builder(examples, _batches(inputs, examples, call.shapes))
    outputs = translate(b, exported.program, inputs, stand_ins)
    named = dict(zip(exported.output_names, outputs, strict=True))
    conditions = exported.conditions() + b.conditions
    return Translation(inputs, named, exported.result, b.examples, conditions, b.fixed)


def _batches(
    inputs: Sequence[Value], examples: dict[Symbol, int], given: Sequence[Shape]
) -> list[Symbol]:
    """Those that the example gave as they are come first. Then the last, as items follow a user."""
    leading = [(x.shape[0], shape[0]) for x, shape in zip(inputs, given, strict=True) if shape]
    as_given = [size for size, length in leading if substitute(size, examples) == length]
    sizes = [*as_given, *(size for size, _ in reversed(leading))]
    return [symbol for size in sizes for symbol in symbols_of(size)]


def _overgrown(t: Translation, example: Sequence[Shape], grown: Sequence[Shape]) -> set[Axis]:
    """The grown axes that make the model refuse the example itself, as `if len(x) == 1` does."""
    axes = {
        (i, axis): (t.settle(size), example[i][axis])
        for i, x in enumerate(t.inputs)
        for axis, size in enumerate(x.shape)
    }
    values: dict[Symbol, int] = {}
    for size, length in sorted(axes.values(), key=lambda item: len(symbols_of(item[0]))):
        rest = substitute(size, values)
        if len(symbols_of(rest)) == 1 and rest.is_polynomial():
            (symbol,) = symbols_of(rest)
            roots = [length] if rest == symbol else sympy.solve(rest - length, symbol)
            if roots and roots[-1] == int(roots[-1]):
                values[symbol] = int(roots[-1])
    unmet = symbols_of(*(c for c in t.open_conditions() if not holds(c, values)))
    misfits = {axis for axis, (size, n) in axes.items() if substitute(size, values) != n}
    unmet |= symbols_of(*(axes[axis][0] for axis in misfits))
    return {
        (i, axis)
        for (i, axis), (size, length) in axes.items()
        if grown[i][axis] != length and ((i, axis) in misfits or symbols_of(size) & unmet)
    }
