"""from_torch(), which imports PyTorch only when it is called."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from ._qrt import Model, Table


def from_torch(
    module: Any,
    example_inputs: Any = (),
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    tables: Mapping[str, Table] | None = None,
) -> Model:
    """Translates what a torch.nn.Module computes in eval mode. The module is left as it was.

    `example_inputs` is a tuple of arguments for forward(), or one tensor. Arguments may be lists,
    tuples and dicts of tensors. Only their dtypes and shapes count, and every length that the
    module does not fix may vary afterwards. Arguments that are not tensors keep their values.

    `tables` maps the paths of Embedding and EmbeddingBag modules to Tables that stand for their
    weights, which may then be on the meta device.

    Raises qrt.Error with every op that cannot be translated.
    """
    # By name, so that checking the types of a program that uses qrt does not load all of PyTorch.
    convert: Callable[..., Model] = import_module("qrt._from_torch").convert
    return convert(module, example_inputs, example_kwargs or {}, tables or {})
