"""from_onnx(), which imports the onnx package only when it is called."""

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from ._qrt import Model


def from_onnx(
    path: str | os.PathLike[str],
    example_inputs: Any = None,
    *,
    outputs: Sequence[str] | None = None,
    check: bool = True,
) -> Model:
    """Translates an ONNX file. A quantized one keeps its codes.

    The model takes the graph's inputs by position or name, and gives one Tensor or a tuple of them.
    `outputs` names the ones to keep.

    The model is compared with the file, on `example_inputs` or else on generated ones, unless
    `check` is false. The example is a tuple of arrays, a dict of them by name, or one array. It is
    needed only where the file leaves a length open that qrt must know.

    Raises qrt.Error with every operator that cannot be translated, or with the first node whose
    result differs.
    """
    try:
        convert: Callable[..., Model] = import_module("qrt._from_onnx").convert
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"reading ONNX needs the package {error.name}; run: pip install onnx sympy",
            name=error.name,
        ) from None
    return convert(os.fspath(path), example_inputs, outputs, check)
