"""from_torch(), which imports PyTorch only when it is called."""

import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from ._qrt import Error, Model, Table

_OLDEST_TORCH = (2, 8)


def from_torch(
    module: Any,
    example_inputs: Any = (),
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    tables: Mapping[str, Table] | None = None,
    outputs: Sequence[str | int] | None = None,
) -> Model:
    """Translates what a torch.nn.Module computes in eval mode. The module is left as it was.

    `example_inputs` is a tuple of arguments for forward(), or one tensor. Arguments may be lists,
    tuples and dicts of tensors. TorchRec's KeyedJaggedTensor is one too. Every length that the
    module does not fix may vary afterwards. Arguments that are not tensors keep their values.

    `module` may also be an ExportedProgram or the path of a .pt2 file, which need no example.

    `outputs` names the parts of the result to keep, such as ["logits"], or gives their positions.

    `tables` maps the paths of Embedding and EmbeddingBag modules to Tables that stand for their
    weights, which may then be on the meta device.

    Raises qrt.Error with every op that cannot be translated, or if the model and the module differ
    on the example.
    """
    _check_version(import_module("torch").__version__)
    if isinstance(outputs, str | int) or (outputs is not None and not outputs):
        raise ValueError(f"outputs is {outputs!r}; it must be a list of at least one name")
    names = outputs and [f"output.{x}" if isinstance(x, int) else x for x in outputs]
    # By name, so that checking the types of a program that uses qrt does not load all of PyTorch.
    convert: Callable[..., Model] = import_module("qrt._from_torch").convert
    return convert(module, example_inputs, example_kwargs or {}, tables or {}, names)


def _check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TORCH:
        raise Error(
            f"PyTorch is {version}, and from_torch needs {'.'.join(map(str, _OLDEST_TORCH))} or "
            "later. Import the model where there is one, and save it: qrt.load needs no PyTorch"
        )
