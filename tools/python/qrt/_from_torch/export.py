"""torch.export, with every length left free that is longer than 1."""

import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._importer.sizes import Condition, Symbol, symbols_of
from .._qrt import Error
from .._structure import Template
from .call import Call, Result, Shape
from .lowerings import find_lowering
from .oblivious import size_oblivious
from .sizes import only_excludes_short, size_of
from .symbolic import PlainLen, Test
from .symbolic_len import use_symbolic_len
from .tracing import Traced, restored

_LONGEST_REASON = 300
_OUR_FOLDERS = (Path(torch.__file__).parent, Path(__file__).parents[1])


@dataclass
class Export:
    """A program, and which of its flat inputs and outputs are those of the model."""

    program: torch.export.ExportedProgram
    prefix: str  # Of the paths of its modules.
    input_places: list[int] = field(default_factory=list)
    output_places: dict[str, int] = field(default_factory=dict)
    result: Template = None
    tested: list[Condition] = field(default_factory=list)  # By the module's own code.
    shortcuts: list[Condition] = field(default_factory=list)  # Likewise. See pipeline.finish().

    def set_result(self, result: Result, places: Sequence[int]) -> None:
        self.result = result.template
        self.output_places = dict(zip(result.names, places, strict=True))

    def placeholders(self) -> list[tuple[torch.fx.Node, Any]]:
        nodes = self.program.graph.find_nodes(op="placeholder")
        return list(zip(nodes, self.program.graph_signature.input_specs, strict=True))

    def results(self) -> list[tuple[Any, Any]]:
        nodes = self.program.graph.find_nodes(op="output")[0].args[0]
        return list(zip(nodes, self.program.graph_signature.output_specs, strict=True))

    def user_inputs(self) -> list[torch.fx.Node]:
        return [node for node, spec in self.placeholders() if spec.kind == InputKind.USER_INPUT]

    def user_outputs(self) -> list[Any]:
        return [node for node, spec in self.results() if spec.kind == OutputKind.USER_OUTPUT]

    def inputs(self) -> list[torch.fx.Node]:
        nodes = self.user_inputs()
        return [nodes[place] for place in self.input_places]

    def path(self, traced_path: str) -> str:
        return f"{traced_path}.".removeprefix(self.prefix).removesuffix(".")

    def _fakes(self) -> list[torch.Tensor]:
        values = [node.meta.get("val") for node in self.user_inputs()]
        return [value for value in values if isinstance(value, torch.Tensor)]

    def shape_env(self) -> Any:
        return self._fakes()[0].fake_mode.shape_env

    def examples(self) -> dict[Symbol, int]:
        """The value that each symbol of the inputs' shapes was traced with."""
        env, lengths = self.shape_env(), [size_of(n) for x in self._fakes() for n in x.shape]
        # Older releases of PyTorch have the second name.
        traced = env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val
        return {symbol: int(traced[symbol]) for symbol in symbols_of(*lengths)}

    def undecided(self, conditions: list[Condition]) -> list[Condition]:
        """Those that the inputs' sizes may or may not meet."""
        env, known = self.shape_env(), self.examples().keys()
        settled = dict.fromkeys(env.replace(c) for c in conditions if symbols_of(c))
        return [c for c in settled if symbols_of(c) and symbols_of(c) <= known]

    def conditions(self) -> list[Condition]:
        """What sizes must satisfy for the program to be right."""
        guards = self.undecided([guard.expr for guard in self.shape_env().guards])
        return self.undecided(self.tested) + [g for g in guards if not only_excludes_short(g)]

    def decomposed(self) -> "Export":
        """Without writes in place, and with ops that have no lowering made of simpler ones."""
        rules = torch.export.default_decompositions().materialize()
        rules = {op: rule for op, rule in rules.items() if not find_lowering(op)}
        with size_oblivious(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return replace(self, program=self.program.run_decompositions(rules))


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns an exception from PyTorch's insides into a qrt.Error that says what was being done."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:_LONGEST_REASON]
        raise Error(f"{what}{_place_of(error)}: {type(error).__name__}: {reason}") from error


def _place_of(error: Exception) -> str:
    """The innermost line that is neither PyTorch's nor qrt's."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_library = path.parent == Path(traceback.__file__).parent or not path.exists()
        if not is_library and not any(map(path.is_relative_to, _OUR_FOLDERS)):
            return f", at {path}:{frame.lineno}"
    return ""


def export(traced: Traced, call: Call, shapes: Sequence[Shape]) -> Export:
    """Code may need a length as a plain int, as a dict's key does. Then fewer are left free."""
    long = [[axis for axis, n in enumerate(shape) if n > 1] for shape in shapes]
    without_features = [
        [axis for axis in axes if not (like.is_floating_point() and 0 < axis == like.dim() - 1)]
        for axes, like in zip(long, call.tensors, strict=True)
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
    reports: list[tuple[Result, list[Test]]] = []
    try:
        with restored(traced), size_oblivious():
            traced.report = lambda *report: reports.append(report)
            if traced.has_symbolic_len:
                use_symbolic_len(traced.module)
            inputs = (call.blanks(shapes),)
            program = torch.export.export(traced, inputs, dynamic_shapes=(dynamic,), strict=False)
    except PlainLen:
        traced.has_symbolic_len = True
        return _export(traced, call, shapes, free)
    except GuardOnDataDependentSymNode as error:
        raise Error(
            f"the module's Python code depends on the values in a tensor{_place_of(error)}, as "
            "`if x.any():` does, so it has no one graph. Use torch.where, or test before calling "
            "the model"
        ) from error
    except Error:
        raise
    except Exception:
        if not any(free):
            raise
        raise _SymbolicError from None
    (result, tests), exported = reports[0], Export(program, Traced.PREFIX, [*range(len(shapes))])
    exported.set_result(result, range(len(result.names)))
    for condition, package in tests:
        is_trusted = traced.trusts_shortcuts and package.startswith("transformers")
        is_shortcut = is_trusted and _is_about_one(condition)
        (exported.shortcuts if is_shortcut else exported.tested).append(condition)
    return exported


def _is_about_one(condition: Condition) -> bool:
    """Such as `length > 1`."""
    forms = ((">", 1), (">=", 2), ("!=", 1))
    return isinstance(condition, sympy.Rel) and (condition.rel_op, condition.rhs) in forms
