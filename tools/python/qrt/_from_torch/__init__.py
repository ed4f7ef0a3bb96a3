"""Translates PyTorch modules to graphs. Folding, fusing and grouping are left to the library.

pipeline.py      the steps below, in order
call.py          the example arguments and the result, flattened; jagged.py for those of TorchRec
source.py        the module on the example, and the model compared with that
tracing.py       the module as it is traced: in eval mode, with stand-ins for packed tables
growth.py        example shapes that do not freeze a length of 0 or 1
export.py        torch.export, and the conditions on sizes that it met
symbolic.py      what keeps lengths symbolic meanwhile, with symbolic_len.py and oblivious.py
mutation.py      whether writes in place must be undone first
translate.py     an FX graph of ATen ops to Values, through lowerings/ and builder.py
one_user.py      one graph for N users or for one, when the example cannot tell which is meant

kinds.py tells which of these a source needs:

program.py       an ExportedProgram, or a .pt2 file
torchrec.py      TorchRec's collections
torchao.py       the weights of torchao's quantize_, whose codes scaled.py keeps
_converted/      modules that torch.ao has quantized

Values, the generic lowerings and the step from Values to a qrt.Graph are in qrt._importer.
"""

import inspect
import os
import threading
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import torch

from .._qrt import Error, Model, Table
from .call import Call, Result
from .kinds import is_quantized
from .pipeline import translate_module
from .program import convert_program, load
from .source import Source, writes_undone
from .tracing import have_floats, prepared

# Tracing changes PyTorch's global state.
_tracing = threading.RLock()


def convert(
    module: Any,
    arguments: Any,
    keywords: Mapping[str, Any],
    tables: Mapping[str, Table],
    outputs: Collection[str] | None,
) -> Model:
    with _tracing:
        if isinstance(module, str | os.PathLike):
            module = load(module)
        if isinstance(module, torch.export.ExportedProgram):
            return convert_program(module, arguments, keywords, tables, outputs)
        _check_module(module)
        _warn_of_own_train(module)
        signature = inspect.signature(module.forward)
        call = Call(signature, arguments, keywords, outputs)
        if call.leaves.has_several_keys:
            with suppress(Error):
                return _convert_module(module, call, tables)
            # Code that reads one key's values needs their number as the size of an input.
            call = Call(signature, arguments, keywords, outputs, by_key=True)
        return _convert_module(module, call, tables)


def _convert_module(module: torch.nn.Module, call: Call, tables: Mapping[str, Table]) -> Model:
    def run(tensors: list[torch.Tensor]) -> Result:
        parts = list(module.modules())
        holders = [x for part in parts for x in (vars(part), part._parameters, part._buffers)]
        state = [x for holder in holders for x in holder.values()]
        with prepared(module, tables), writes_undone(state):
            return call.run(module, tensors)

    source = Source(call, run if have_floats(tables) else None)
    # float64 is NumPy's default, so it is kept only for a module that is seen to take it.
    if source.expected is None and call.narrow_arrays():
        source = Source(call, run if have_floats(tables) else None)
    if is_quantized(module):
        from ._converted import convert_quantized

        return convert_quantized(module, call, tables, source)
    return translate_module(module, call, tables, source)


def _check_module(module: Any) -> None:
    if not isinstance(module, torch.nn.Module | torch.jit.ScriptFunction):
        raise TypeError(
            "module must be a torch.nn.Module, an ExportedProgram or the path of a .pt2 file, "
            f"not {type(module).__name__}"
        )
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
