"""The steps from a float module to a Model."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module

import sympy
import torch

from .._importer.emit import emit, refuse
from .._importer.sizes import Symbol, holds, substitute, symbols_of
from .._importer.translation import Translation
from .._importer.values import Value, dtype_name, needed_for
from .._qrt import Error, Model, Table
from . import torchao
from .builder import Builder
from .call import Call, Shape
from .export import Export, explained, export
from .growth import Axis, grow, one_side, shrunk
from .kinds import has_torchrec
from .mutation import has_hidden_writes
from .one_user import allow_one_user
from .sizes import size_of
from .source import Source
from .tracing import StandIns, Traced, prepared, restored
from .translate import Lowered, translate


class _ShortcutError(Exception):
    """The module computes something else for a length of 1."""


def translate_module(
    module: torch.nn.Module, call: Call, tables: Mapping[str, Table], source: Source
) -> Model:
    traced = Traced(module, call)
    with suppress(_ShortcutError):
        return finish(call, source, *_trace(traced, call, tables, source))
    traced.trusts_shortcuts = False
    return finish(call, source, *_trace(traced, call, tables, source))


def _trace(
    traced: Traced, call: Call, tables: Mapping[str, Table], source: Source
) -> tuple[Lowered, Translation]:
    module, kept = traced.module, set[Axis]()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # Recurrent layers keep a list of their own weights up to date.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*\._flat_weights")
        stack.enter_context(restored(module))
        if has_torchrec(module):
            tables = {**import_module(".torchrec", __package__).adapt(module), **tables}
        stand_ins = stack.enter_context(prepared(module, tables)) | torchao.adapt(module)
        # If the module fails on the example itself, its own exception says most.
        if not source.failure:
            stack.enter_context(explained("torch.export cannot trace the module"))
        while True:
            shapes = grow(traced, call, kept)
            lowered = translate_export(export(traced, call, shapes), call, stand_ins)
            if not (overgrown := _overgrown(lowered.translation, call.shapes, shapes)):
                break
            kept |= one_side(traced, call, shapes, overgrown) or overgrown
        translation = lowered.translation
        if user := one_side(traced, call, shapes, _grown_batch(translation, call.shapes, shapes)):
            single = export(traced, call, shrunk(call, shapes, user))
            merged = allow_one_user(
                translation, translate_export(single, call, stand_ins).translation
            )
            translation = merged or translation
    return lowered, translation


def finish(call: Call, source: Source, lowered: Lowered, t: Translation | None = None) -> Model:
    """Makes the model, of `t` if that is given, and compares it with its source."""
    t = t or lowered.translation
    if not any(symbols_of(*map(t.settle, x.shape[:1])) for x in t.inputs):
        warnings.warn(
            "the module fixes the first length of every input, so the model takes no other batch "
            "size. Look for a constant in a reshape, for int(), range() or `if` on that length, "
            "or for a torch.export without dynamic_shapes",
            stacklevel=6,
        )
    shortcuts = lowered.export.undecided(lowered.export.shortcuts)
    trials = [_cut(t, call, symbol) for symbol in symbols_of(*shortcuts)]
    for each in {id(each): each for each in (t, lowered.translation)}.values():
        _flatten_lengths(each, call)
    with explained("the graph cannot be built"):
        model = Model(emit(t, call.templates))
    # Hugging Face's code takes shortcuts for a sequence of one token, which give the same result.
    # The path of longer sequences serves that length too, if a trial bears this out.
    if not all(source.agrees(model, lowered, tensors) for tensors in trials):
        raise _ShortcutError
    source.check(model, lowered)
    return model


def _cut(t: Translation, call: Call, symbol: Symbol) -> list[torch.Tensor]:
    """The example, with only the first step of each axis that has this length."""
    return [
        tensor[tuple(slice(1 if size == symbol else None) for size in x.shape)]
        for x, tensor in zip(t.inputs, call.tensors, strict=True)
    ]


def _flatten_lengths(t: Translation, call: Call) -> None:
    """The lengths of a KeyedJaggedTensor were traced in rows. See jagged.argument_parts()."""
    for number in call.leaves.lengths:
        rows = t.inputs[number]
        flat = replace(rows, shape=(math.prod(rows.shape),), serial=-1)
        rows.op, rows.inputs, rows.attributes = "reshape", (flat,), {"shape": list(rows.shape)}
        t.inputs[number] = flat
        values = needed_for(t.outputs.values())
        same = {x: flat for x in values if (x.op, x.inputs, x.rank) == ("reshape", (rows,), 1)}
        for value in values:
            value.inputs = tuple(x and same.get(x, x) for x in value.inputs)


def _grown_batch(t: Translation, example: Sequence[Shape], grown: Sequence[Shape]) -> set[Axis]:
    """The axes that follow the batch, if the example had a batch of 1."""
    axes = {(i, 0) for i, x in enumerate(t.inputs) if t.batch() in symbols_of(*x.shape[:1])}
    return axes if all(example[i][0] != grown[i][0] for i, _ in axes) else set()


def translate_export(exported: Export, call: Call, stand_ins: StandIns) -> Lowered:
    # Decomposing traces again, so it is left to the modules that need it.
    lowered = None
    if not has_hidden_writes(exported.program, knows_views=exported.prefix == Traced.PREFIX):
        lowered = _lower(exported, call, stand_ins)
    if lowered is None or lowered.translation.problems():
        try:
            with explained("torch.export cannot simplify the module's ops"):
                simpler = exported.decomposed()
        except Error:
            if lowered is None:
                raise
        else:
            lowered = _lower(simpler, call, stand_ins)
    assert lowered
    if problems := lowered.translation.problems():
        raise refuse(problems)
    lowered.translation.fix_what_cannot_vary()
    return lowered


def _lower(exported: Export, call: Call, stand_ins: StandIns) -> Lowered:
    fakes = [node.meta["val"] for node in exported.inputs()]
    inputs = [
        Value("input", (), tuple(map(size_of, fake.shape)), dtype_name(fake.dtype), name)
        for fake, name in zip(fakes, call.leaves.names, strict=True)
    ]
    examples = exported.examples()
    b = Builder(examples, _batches(inputs, examples, call.shapes))
    outputs, values = translate(b, exported, inputs, stand_ins)
    conditions = exported.conditions() + b.conditions
    translation = Translation(inputs, outputs, exported.result, b.examples, conditions, b.fixed)
    return Lowered(translation, exported, values, b.rounds)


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
