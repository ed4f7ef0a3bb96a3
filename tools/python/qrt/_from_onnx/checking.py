"""Runs the model and the file on the same inputs, which are generated if the caller gave none."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .._importer import verify
from .._importer.sizes import substitute
from .._importer.translation import Translation
from .._importer.values import Value, needed_for
from .._qrt import Error, Model
from .builder import Builder
from .reading import declared_type, nodes_within
from .reference import CannotRunError, run
from .translate import Scope

Arrays = Sequence[NDArray[Any]]

# The file rounds a whole batch to one scale, which one large value can make very coarse.
_DYNAMIC = verify.Tolerance(0.3, on_average=True)
_HALVES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
_KEEP_IDS = ("reshape", "slice", "permute", "cast", "expand")


def compare_with_file(
    model: Model,
    t: Translation,
    b: Builder,
    scope: Scope,
    source: onnx.ModelProto,
    example: Arrays | None,
) -> None:
    types = {port.name: declared_type(port) for port in source.graph.input}
    reasons = []
    for arrays in _generated(t, b) if example is None else [example]:
        feeds = {x.name: a.astype(types[x.name]) for x, a in zip(t.inputs, arrays, strict=True)}
        try:
            expected = run(source, feeds)
            got = model(*feeds.values(), device="cpu")
        except CannotRunError as error:
            reasons.append(f"the onnx package cannot run it: {error}")
        except (Error, IndexError, ValueError) as error:
            if example is not None:
                raise
            reasons.append(f"the model refuses generated inputs: {error}")
        else:
            break
    else:
        advice = "" if example else ". Try example_inputs"
        warnings.warn(
            f"the model was not compared with its file, as {reasons[0]}{advice}", stacklevel=4
        )
        return

    def steps() -> Iterator[verify.Step]:
        results = run(source, feeds, intermediate=True)
        for node in source.graph.node:
            for name in filter(None, node.output):
                value = scope[name]
                # Codes are judged where they are floats again.
                if isinstance(value, Value) and value.dtype not in ("uint8", "int8"):
                    label = f"{node.op_type} {node.name or name!r}"
                    yield verify.Step(label, value, np.asarray(results[name]))

    outputs = got if isinstance(got, tuple) else [got]
    expected = [np.asarray(part) for part in expected]
    verify.verify(t, list(feeds.values()), outputs, expected, steps, _tolerance(b, source))


def _tolerance(b: Builder, source: onnx.ModelProto) -> verify.Tolerance:
    if b.dynamic:
        return _DYNAMIC
    if b.floats or b.weights:
        return verify.QUANTIZED
    types = [tensor.data_type for tensor in source.graph.initializer]
    types += [port.type.tensor_type.elem_type for port in source.graph.input]
    types += [a.i for node in nodes_within(source.graph) for a in node.attribute if a.name == "to"]
    return verify.FLOAT16 if any(kind in _HALVES for kind in types) else verify.FLOAT32


def _generated(t: Translation, b: Builder) -> Iterator[Arrays]:
    """Varied inputs first, and then plainer ones in case the graph refuses those."""
    random = np.random.default_rng(0)
    rows: dict[Value, int] = {}  # Of the smallest table that a value holds ids for.
    offsets: dict[
        Value, tuple[Value, bool]
    ] = {}  # The ids that they divide, and if they end there.

    sizes = dict(t.examples)

    def shape_of(x: Value) -> list[int]:
        return [substitute(length, sizes) for length in x.shape]

    def origin(x: Any) -> Value:
        return origin(x.inputs[0]) if x.op in _KEEP_IDS else x

    lookups = list(b.ids)
    for bag in needed_for(t.outputs.values()):
        if bag.op == "embedding_bag":
            indices, bounds, _, table = bag.inputs
            assert indices and table
            lookups.append((indices, table.shape[0]))
            if bounds:
                # An empty bag has no mean and no maximum in ONNX.
                if indices.shape[0] in sizes.keys() - t.fixed:
                    sizes[indices.shape[0]] = max(shape_of(indices)[0], *shape_of(bounds))
                has_end = bag.attributes["bounds"] == "offsets_with_end"
                offsets[origin(bounds)] = indices, has_end
    for ids, length in lookups:
        count: int = max(substitute(length, sizes), 1)
        rows[origin(ids)] = min(count, rows.get(origin(ids), count))

    def generate(x: Value, plain: int | None) -> NDArray[Any]:
        shape = shape_of(x)
        if x in offsets:
            (count,), has_end = shape_of(offsets[x][0]), offsets[x][1]
            return np.linspace(0, count, int(np.prod(shape)), has_end).astype(int).reshape(shape)
        if x.dtype.startswith("float") and x not in rows:
            return random.standard_normal(shape) if plain is None else random.random(shape)
        if plain is not None:
            return np.full(shape, plain)
        if x in rows or x.dtype in ("uint8", "int8"):
            return random.integers(rows.get(x, 128), size=shape)
        # This suits a mask, and ids of any table.
        flags = np.ones(shape, int)
        flags.reshape(-1)[1:][-1:] = 0
        return flags

    for plain in (None, 1, 0):
        yield [np.asarray(generate(x, plain)) for x in t.inputs]
