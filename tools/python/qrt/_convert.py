"""The work of `qrt convert`. The C command reads the options, and then runs main()."""

import sys
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _structure
from ._onnx_entry import from_onnx
from ._qrt import Error, Model, Rule, compare, quantize_model
from ._report import Report, plain
from ._torch_entry import from_torch

Arrays = Mapping[str, NDArray[Any]]

_MIN_BATCHES = 8  # Of which the quantizer holds every fourth out, to measure on.
_MAX_SAMPLES = 256
_MAX_BYTES = 2**20  # Of a batch's inputs. A model's own values are many times larger.
_LAYERS = ("linear", "conv2d")


def main(source: str, output: str, calibration: str, table_bits: str) -> int:
    """Gives the exit status. `calibration` is empty if there is none."""
    warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
    warnings.simplefilter("ignore", FutureWarning)  # They are for the authors of other libraries.
    try:
        with redirect_stdout(sys.stderr):  # Other libraries' chatter is no result.
            lines = _convert(source, output, calibration, int(table_bits))
    except (Error, ImportError, IndexError, MemoryError, OSError, TypeError, ValueError) as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    print(*map(plain, lines), sep="\n")
    return 0


def _say(text: str) -> None:
    print("qrt:", "\n".join(map(plain, text.splitlines())), file=sys.stderr)


def _convert(source: str, output: str, calibration: str, table_bits: Any) -> list[str]:
    arrays = _read_arrays(calibration) if calibration else {}
    model = _import(source, arrays)
    if arrays:
        batches = [_nested(model, batch) for batch in _batches(model, arrays, calibration)]
        small = quantize_model(model, batches, table_bits)
    else:
        small = quantize_model(model, [], table_bits, rules=[Rule(precision="dynamic")])
    lines = [_describe_layers(model, small)]
    if arrays:
        lines += cast(Report, small.report()).summary
        lines += [
            f"{found.name}: cosine {found.cosine:.4f} (worst {found.worst_cosine:.4f}) and top-1 "
            f"agreement {found.top_1:.1%}, on all of {calibration}"
            for found in compare(model, small, batches)
        ]
    else:
        lines.append(
            "The accuracy was not measured. --calibration measures it, usually improves it, and "
            "quantizes convolutions too"
        )
    small.save(output)
    return [*lines, f"Wrote {output}, {Path(output).stat().st_size:,} bytes"]


def _read_arrays(path: str) -> Arrays:
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(
                f"{path} is no npz file; save an array for each input with numpy.savez"
            )
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError(f"{path} must hold an array for each input, as numpy.savez writes them")
    return arrays


def _import(source: str, arrays: Arrays) -> Model:
    with open(source, "rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        return from_torch(source)
    try:
        return from_onnx(source)
    except Error as error:
        if "example_inputs" not in str(error):
            raise
        if not arrays:
            raise Error(f"{error}\nHere, --calibration gives that example") from None
    are_samples = len({array.shape[:1] for array in arrays.values()}) == 1
    return from_onnx(source, {k: a[:2] if are_samples and a.ndim else a for k, a in arrays.items()})


def _batches(model: Model, arrays: Arrays, path: str) -> list[Sequence[NDArray[Any]]]:
    """The arrays hold samples along their first axis, or whole batches along one more."""
    names = list(model.inputs)
    unnamed = [f"arr_{i}" for i in range(len(names))]
    if len(names) == len(arrays) == 1:
        keys = list(arrays)
    elif not (keys := next((k for k in (names, unnamed) if arrays.keys() >= set(k)), [])):
        raise ValueError(f"{path} has the arrays {list(arrays)}; the model's inputs are {names}")
    inputs = [arrays[key] for key in keys]
    shapes = [_lengths(shape) for _, shape in model.inputs.values()]
    counts = {array.shape[:1] for array in inputs}
    firsts = {shape[0] if shape else "" for shape in shapes}
    if len(counts) > 1 or counts == {()}:
        return [inputs]
    ((count,),) = counts
    if count == 0:
        raise ValueError(f"{path} holds no samples")
    if all(array.ndim == len(shape) + 1 for array, shape in zip(inputs, shapes, strict=True)):
        return [[array[i] for array in inputs] for i in range(count)]
    if len(firsts) > 1:  # Such as indices and their offsets, which cannot be cut apart.
        return [inputs]
    if (first := firsts.pop()).isdigit():
        size = min(int(first), count)
        count -= count % size
    else:
        fitting = _MAX_BYTES * count // max(sum(array.nbytes for array in inputs), 1)
        size = max(min(count // _MIN_BATCHES, fitting, _MAX_SAMPLES), 1)
    return [[array[i : i + size] for array in inputs] for i in range(0, count, size)]


def _lengths(shape: str) -> list[str]:
    """From a shape such as "batch, min(n, 4); n <= 512"."""
    lengths, depth = [""], 0
    for character in shape.partition(";")[0].replace(" ", ""):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            lengths.append("")
        else:
            lengths[-1] += character
    return [length for length in lengths if length]


def _nested(model: Model, inputs: Sequence[NDArray[Any]]) -> tuple[Any, ...]:
    """The model's arguments, which may be lists and dicts of its inputs."""

    def fill(template: _structure.Template) -> Any:
        if isinstance(template, _structure.Object):
            return fill(template.parts)
        if isinstance(template, dict):
            return {key: fill(part) for key, part in template.items()}
        if isinstance(template, list | tuple):
            return tuple(map(fill, template))
        return inputs[template] if isinstance(template, int) else template and template.value

    text = model.metadata(_structure.KEY)
    return tuple(fill(_structure.read(text, tuple(model.inputs), len(model.outputs))[1]))


def _describe_layers(model: Model, small: Model) -> str:
    def weight_types(of: Model) -> list[str]:
        nodes = {node.value: node for node in of.nodes()}
        layers = [node for node in nodes.values() if node.op in _LAYERS]
        return [nodes[layer.inputs[1] or 0].dtype for layer in layers]

    types, kept = weight_types(small), weight_types(model).count("int8")
    line = f"{types.count('int8')} of {len(types)} layers have 8-bit weights"
    return (
        f"{line}. {kept} keep the file's codes, so its own error is not counted" if kept else line
    )
