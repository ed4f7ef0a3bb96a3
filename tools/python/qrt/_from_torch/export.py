"""torch.export, with every length left free that is longer than 1."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._importer.sizes import Condition, Symbol, symbols_of
from .._qrt import Error
from .._structure import Template
from .call import Call, Leaves, Shape
from .lowerings import find_lowering
from .sizes import only_excludes_short, size_of
from .symbolic import watch_sizes
from .tracing import Traced, restored


@dataclass(frozen=True)
class Export:
    program: torch.export.ExportedProgram
    result: Template
    output_names: list[str]
    tested: list[Condition]  # By the module's own code.

    def inputs(self) -> list[torch.fx.Node]:
        names = set(self.program.graph_signature.user_inputs)
        return [n for n in self.program.graph.find_nodes(op="placeholder") if n.name in names]

    def _shape_env(self) -> Any:
        return self.inputs()[0].meta["val"].fake_mode.shape_env

    def examples(self) -> dict[Symbol, int]:
        """The value that each symbol of the inputs' shapes was traced with."""
        lengths = [size_of(n) for node in self.inputs() for n in node.meta["val"].shape]
        traced = self._shape_env().backed_var_to_val
        return {symbol: int(traced[symbol]) for symbol in symbols_of(*lengths)}

    def conditions(self) -> list[Condition]:
        """What sizes must satisfy for the program to be right."""
        env, known = self._shape_env(), self.examples().keys()

        def undecided(conditions: list[Condition]) -> list[Condition]:
            settled = dict.fromkeys(env.replace(c) for c in conditions if symbols_of(c))
            return [c for c in settled if symbols_of(c) and symbols_of(c) <= known]

        guards = undecided([guard.expr for guard in env.guards])
        return undecided(self.tested) + [g for g in guards if not only_excludes_short(g)]

    def decomposed(self) -> "Export":
        """Without writes in place, and with ops that have no lowering made of simpler ones."""
        rules = torch.export.default_decompositions().materialize()
        rules = {op: rule for op, rule in rules.items() if not find_lowering(op)}
        with shape_config.patch(backed_size_oblivious=True), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return replace(self, program=self.program.run_decompositions(rules))


def export(traced: Traced, call: Call, shapes: Sequence[Shape]) -> Export:
    """Code may need a length as a plain int, as a dict's key does. Then fewer are left free."""
    long = [[axis for axis, n in enumerate(shape) if n > 1] for shape in shapes]
    without_features = [
        [axis for axis in axes if not (like.is_floating_point() and 0 < axis == like.dim() - 1)]
        for axes, like in zip(long, call.leaves.tensors, strict=True)
    ]
    leading = [[axis for axis in axes if axis == 0] for axes in long]
    tried = []
    for free in (long, without_features, leading):
        if free not in tried:
            tried.append(free)
            with suppress(_SymbolicError):
                return _export(traced, call, shapes, free)
    return _export(traced, call, shapes, [[] for _ in shapes])


class _SymbolicError(Exception):
    """The last attempt has plain shapes, and so raises the error that the user should see."""


def _export(traced: Traced, call: Call, shapes: Sequence[Shape], free: list[list[int]]) -> Export:
    dynamic = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free]
    outputs, templates = Leaves(), []

    def on_result(result: Any) -> list[torch.Tensor]:
        templates.append(outputs.add_result(result))
        return outputs.tensors

    def trace() -> torch.export.ExportedProgram:
        # Oblivious tracing does not assume that lengths stay above 1.
        with restored(traced), shape_config.patch(backed_size_oblivious=True):
            traced.on_result = on_result
            inputs = (call.blanks(shapes),)
            return torch.export.export(traced, inputs, dynamic_shapes=(dynamic,), strict=False)

    try:
        program, tested = watch_sizes(trace)
    except GuardOnDataDependentSymNode as error:
        raise Error(
            "the module's Python code depends on the values in a tensor, as `if x.any():` does, "
            "so it has no one graph. Use torch.where, or test before calling the model"
        ) from error
    except Exception:
        if not any(free):
            raise
        raise _SymbolicError from None
    if not outputs.tensors:
        raise ValueError("the module returns no tensor")
    return Export(program, templates[0], outputs.names, tested)
