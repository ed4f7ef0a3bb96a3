"""An ExportedProgram, or its .pt2 file. It is translated as it is, and is not traced again."""

import inspect
import math
import os
import zipfile
from collections.abc import Collection, Mapping
from importlib import import_module
from inspect import Parameter
from typing import Any

import numpy as np
import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._pytree import tree_leaves, tree_unflatten

from .._importer.sizes import Condition, substitute, symbols_of
from .._qrt import Error, Model, Table
from .call import Call, Result, bind
from .export import Export, explained
from .pipeline import finish, translate_export
from .sizes import only_excludes_short, size_of
from .source import Source, writes_undone
from .torchao import unwrapped
from .tracing import silenced, weight_of

# A file names its ops, and PyTorch knows these only once their modules are imported.
_DEFINED_BY = {
    b"ops.quantized_decomposed.": "torch.ao.quantization.fx._decomposed",
    b"ops.torchao.": "torchao",
}


def load(path: str | os.PathLike[str]) -> torch.export.ExportedProgram:
    path = os.fspath(path)
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise Error(f"{path} is no .pt2 file, as torch.export.save writes them")
        with explained(f"PyTorch cannot load {path} as an exported program"):
            with zipfile.ZipFile(file) as archive:
                texts = [archive.read(name) for name in archive.namelist() if ".json" in name]
            for prefix, module in _DEFINED_BY.items():
                if any(prefix in text for text in texts):
                    import_module(module)
            file.seek(0)
            with silenced("torch.export"):
                return torch.export.load(file)


def convert_program(
    program: torch.export.ExportedProgram,
    arguments: Any,
    keywords: Mapping[str, Any],
    tables: Mapping[str, Table],
    outputs: Collection[str] | None,
) -> Model:
    traced = Export(program, prefix="")
    spec, signature = program.call_spec.in_spec, _signature(traced)
    leaves = _example_leaves(traced, arguments, keywords)
    # Each tensor becomes an object of its own, by which it is found again once it is nested.
    leaves = [x.detach() if isinstance(x, torch.Tensor) else x for x in leaves]
    args, kwargs = tree_unflatten(leaves, spec)
    call = Call(signature, args, kwargs, outputs)
    traced.input_places = _places(call.leaves.tensors, leaves, "an input")

    results = [_marker(node) for node in traced.user_outputs()]
    result = Result(tree_unflatten(results, program.call_spec.out_spec), outputs)
    traced.set_result(result, _places(result.tensors, results, "an output"))
    traced.tested = _conditions(traced, signature)

    state = {**program.state_dict, **program.constants}
    stand_ins = {id(weight_of(state, path, table)): table for path, table in tables.items()}

    def run(tensors: list[torch.Tensor]) -> Result:
        with writes_undone(tree_leaves(state)):
            return call.run(program.module(), tensors)

    source = Source(call, None if tables else run)
    traced, codes = unwrapped(traced)
    return finish(call, source, translate_export(traced, call, {**stand_ins, **codes}))


def _traced_call(export: Export) -> tuple[Any, Any]:
    """The positional and the keyword arguments, with tensors that have shapes but no values."""
    fakes = [node.meta["val"] for node in export.user_inputs()]
    args, kwargs = tree_unflatten(fakes, export.program.call_spec.in_spec)
    return args, kwargs


def _signature(export: Export) -> inspect.Signature:
    args, kwargs = _traced_call(export)
    names = export.program.module_call_graph[0].signature.forward_arg_names or ()
    names = names[: len(args)] or [f"input_{i}" for i in range(len(args))]
    first = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    return inspect.Signature(first + [Parameter(name, Parameter.KEYWORD_ONLY) for name in kwargs])


def _example_leaves(export: Export, arguments: Any, keywords: Mapping[str, Any]) -> list[Any]:
    """Of the caller's example if there is one, or else of the program's own."""
    if not keywords and isinstance(arguments, tuple) and not arguments:
        if not export.program.example_inputs:
            return [_made_up(node.meta["val"], export) for node in export.user_inputs()]
        arguments, keywords = export.program.example_inputs
    given = bind(_signature(export), arguments, keywords)
    leaves = export.program.call_spec.in_spec.flatten_up_to((given.args, given.kwargs))
    return [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in leaves]


def _made_up(traced: Any, export: Export) -> Any:
    """For a program that was saved without its example. Ones are valid as ids and as masks."""
    if not isinstance(traced, torch.Tensor):
        return substitute(size_of(traced), export.examples())
    shape = [substitute(size_of(n), export.examples()) for n in traced.shape]
    if not traced.is_floating_point():
        return torch.ones(shape, dtype=traced.dtype, device=traced.device)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return values.to(traced.device, traced.dtype)


def _marker(output: Any) -> Any:
    if not isinstance(output, torch.fx.Node):
        return output
    value = output.meta.get("val")
    return torch.empty(0) if isinstance(value, torch.Tensor) else value


def _places(tensors: list[Any], leaves: list[Any], what: str) -> list[int]:
    places = {id(leaf): i for i, leaf in enumerate(leaves)}
    if not all(id(x) in places for x in tensors):
        raise Error(
            f"{what} of the program is a jagged tensor. Give from_torch the TorchRec module itself"
        )
    return [places[id(x)] for x in tensors]


def _conditions(export: Export, signature: inspect.Signature) -> list[Condition]:
    """The ranges of the dynamic lengths, and the other guards. A file holds those as text."""
    program, conditions = export.program, []
    for size, bounds in program.range_constraints.items():
        if size.is_Symbol and bounds.lower > 2:  # PyTorch itself lets 0 and 1 pass.
            conditions.append(size >= int(bounds.lower))
        if size.is_Symbol and isinstance(bounds.upper, sympy.Integer):
            conditions.append(size <= int(bounds.upper))
    args, kwargs = _traced_call(export)
    given = dict(signature.bind(*args, **kwargs).arguments)
    for name, value in list(given.items()):  # The program calls the first of *inputs inputs_0.
        stem, _, number = name.rpartition("_")
        if number.isdigit() and stem not in signature.parameters:
            given.setdefault(stem, {})[int(number)] = value
    names = {**SYMPY_INTERP, "math": math, "L": given}
    guards = [guard.expr for guard in export.shape_env().guards]
    for text in () if guards else getattr(program, "_guards_code", ()):
        with explained(f"the program's condition {text} cannot be read"):
            guards.append(size_of(eval(text, names)))
    # `and` and `or` in that text leave guards of their own.
    guards += [guard.expr for guard in export.shape_env().guards]
    return conditions + [g for g in guards if symbols_of(g) and not _is_about_short(g)]


def _is_about_short(guard: Condition) -> bool:
    """Export assumes of every dynamic length that it is not 0 or 1, and lets those pass later."""
    if isinstance(guard, sympy.Ne):
        return guard.rhs in (0, 1) or not guard.rhs.is_number
    return only_excludes_short(guard)
