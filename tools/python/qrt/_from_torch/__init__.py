"""Translates PyTorch modules to graphs. Folding, fusing and grouping are left to the library.

pipeline.py   the steps below, in order
call.py       the example arguments, flattened
tracing.py    the module as it is traced: in eval mode, with stand-ins for packed tables
growth.py     example shapes that do not freeze a length of 0 or 1
export.py     torch.export, and the conditions on sizes that it met
symbolic.py   what keeps lengths symbolic meanwhile
mutation.py   whether writes in place must be undone first
translate.py  an FX graph of ATen ops to Values, through lowerings/ and builder.py
one_user.py   one graph for N users or for one, when the example cannot tell which is meant

Values, the generic lowerings and the step from Values to a qrt.Graph are in qrt._importer.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from .._qrt import Model, Table
from ._converted import convert_quantized, is_quantized
from .call import Call
from .pipeline import translate_module


def convert(
    module: Any, arguments: Any, keywords: Mapping[str, Any], tables: Mapping[str, Table]
) -> Model:
    _check_module(module)
    _warn_of_own_train(module)
    call = Call(module, arguments, keywords)
    if is_quantized(module):
        return convert_quantized(module, call, tables)
    return translate_module(module, call, tables)


def _check_module(module: Any) -> None:
    if not isinstance(module, torch.nn.Module | torch.jit.ScriptFunction):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    parts = module.named_modules() if isinstance(module, torch.nn.Module) else [("", module)]
    for path, part in parts:
        if isinstance(part, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            raise TypeError(
                f"{path or 'module'} is TorchScript, which from_torch cannot read. Pass the module "
                "from before torch.jit.script or trace. If only a saved file is left, build its "
                "Python class and call load_state_dict(torch.jit.load(path).state_dict()) on that"
            )


def _warn_of_own_train(module: torch.nn.Module) -> None:
    """Tracing only clears the flags, since what such a method does cannot be put back."""
    for path, part in module.named_modules():
        if part.training and not type(part).train.__module__.startswith("torch."):
            warnings.warn(
                f"{path or 'the module'} is in training mode and has a train() of its own, which "
                "from_torch does not call. Call eval() first",
                stacklevel=4,
            )
            return
