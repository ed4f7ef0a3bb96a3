"""Walks an FX graph of ATen ops whose nodes know their shapes, and lowers each."""

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from .._importer.sizes import Size, symbols_of
from .._importer.translation import Translation
from .._importer.values import UnsupportedError, Value, dtype_name
from .._qrt import Error, Table
from .builder import Builder
from .export import Export
from .lowerings import find_lowering
from .lowerings.views import cast
from .scaled import Scaled
from .sizes import size_of
from .tracing import StandIns

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
# Their tables are the library's to fold, and may be stand-ins without values.
_NEVER_FOLDED = ("embedding", "bag_rows")


@dataclass
class Lowered:
    """A translation, with what each node of the program that it needed has become."""

    translation: Translation
    export: Export
    values: dict[torch.fx.Node, Any]
    rounds: bool  # Whether the source rounds to codes where the model may not.

    def path_of(self, node: torch.fx.Node) -> str:
        return _path_of(self.export, node)

    def feeds(self, tensors: Sequence[torch.Tensor]) -> dict[torch.fx.Node, Any]:
        """What the program's placeholders hold, if these are its inputs."""
        return _fixed_inputs(self.export) | dict(zip(self.export.inputs(), tensors, strict=True))


def translate(
    b: Builder, export: Export, inputs: Sequence[Value], stand_ins: StandIns
) -> tuple[dict[str, Value], dict[torch.fx.Node, Any]]:
    """The outputs, and what each node gives.

    What cannot be translated is among the outputs' inputs, as "unsupported" Values.
    """
    known, weights = _fixed_inputs(export), dict[int, Value]()
    changed = {spec.target for _, spec in export.results() if spec.kind.name.endswith("R_MUTATION")}
    for node, spec in export.placeholders():
        data, name = known[node], export.path(spec.target or node.name)
        if spec.target in changed:
            known[node] = _unsupported(node, name, "state that forward() changes", [])
        elif isinstance(data, torch.Tensor) and node.users:
            if id(data) not in weights:
                weights[id(data)] = _weight(b, data, name, stand_ins.get(id(data)))
            known[node] = weights[id(data)]
    known |= zip(export.inputs(), inputs, strict=True)

    results = export.user_outputs()
    outputs = {name: results[place] for name, place in export.output_places.items()}
    values = {}
    for node in _needed_nodes(export.program.graph, list(outputs.values())):
        if node not in known:
            b.begin(node, _path_of(export, node))
            known[node] = lower(b, node, *map_arg((node.args, node.kwargs), known.__getitem__))
        values[node] = known[node]
    return {name: known[node] for name, node in outputs.items()}, values


def _fixed_inputs(export: Export) -> dict[torch.fx.Node, Any]:
    """Weights, and the arguments that are no tensors."""
    state = {**export.program.state_dict, **export.program.constants}
    return {
        node: state.get(spec.target, getattr(spec.arg, "value", None))
        for node, spec in export.placeholders()
    }


def _path_of(export: Export, node: torch.fx.Node) -> str:
    stack = node.meta.get("nn_module_stack")
    return export.path(next(reversed(stack.values()))[0]) if stack else ""


def _weight(b: Builder, data: torch.Tensor, name: str, stand_in: Table | Scaled | None) -> Value:
    if stand_in is None:
        return b.constant(data.detach().cpu(), name)
    if isinstance(stand_in, Scaled):
        return b.scaled_constant(stand_in, name)
    problem = "a use other than lookups and products of a weight that `tables` replaces"
    return Value(
        "unsupported", (), tuple(data.shape), "float32", name, table=stand_in, problem=problem
    )


def _needed_nodes(graph: torch.fx.Graph, outputs: Sequence[torch.fx.Node]) -> list[torch.fx.Node]:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed]


def lower(b: Builder, node: torch.fx.Node, args: Any, kwargs: Any) -> Any:
    """What one node gives: a Value, a list of them, or a number."""
    operands: list[Any] = []
    map_aggregate((args, kwargs), operands.append)
    if isinstance(b.result, _NUMBERS) and _are_known(b, [b.size(b.result)]):
        return b.size(b.result)
    if node.target is operator.getitem and not isinstance(args[0], Value):
        return args[0][args[1]]
    values = [operand for operand in operands if isinstance(operand, Value)]
    lowering = find_lowering(node.target)
    b.stay_narrow(values if lowering is not cast else [])
    if _takes_unknown_number(values):
        return _unsupported(node, b.path, "", values)
    try:
        if _is_constant(node.target, operands):
            result = _fold(b, node.target, args, kwargs, values[0].name if values else "")
            if node.target is torch.ops.aten._to_copy.default:
                b.share_scales(values[0], result)
        elif lowering and _accepts(lowering, b, args, kwargs):
            result = lowering(b, *args, **kwargs)
        else:
            raise UnsupportedError
        b.learn(b.result, result)
        if not isinstance(result, Value):
            return result
        if not _are_known(b, b.shape) and all(_are_known(b, v.shape) for v in values):
            raise UnsupportedError("with a length that tracing could not work out")
        # PyTorch's word on the shape is the simplest, and ops in place keep their first dtype.
        result = b.conform(result)
        if result.op != "constant" and result.serial > max((v.serial for v in values), default=-1):
            result.shape = b.shape
        return result
    except UnsupportedError as error:
        # Such a node only holds a branch for cond and its kin, which are named themselves.
        problem = "" if node.op == "get_attr" else f"{_name_of(node)} {error}".strip()
    except (Error, MemoryError):
        raise
    except Exception as error:  # A lowering met a form of its op that it did not foresee.
        problem = f"{_name_of(node)} with these arguments ({type(error).__name__}: {error})"
    return _unsupported(node, b.path, problem, [v for v in values if v.table is None])


def _takes_unknown_number(values: Sequence[Value]) -> bool:
    """Such as one from item(). What gave the number is to blame, and not this node."""
    return any(value.op == "unsupported" and value.options.get("is_number") for value in values)


def _are_known(b: Builder, sizes: Sequence[Size]) -> bool:
    return symbols_of(*sizes) <= b.examples.keys()


def _accepts(lowering: Any, b: Builder, args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(lowering).bind(b, *args, **kwargs)
    except TypeError:
        return False
    return True


def _name_of(node: torch.fx.Node) -> str:
    """Such as "aten.sort", with the op that the module called if this one came from it."""
    name = str(getattr(node.target, "overloadpacket", getattr(node.target, "__name__", node.op)))
    called = getattr(node.meta.get("original_aten"), "overloadpacket", name)
    return name if str(called) == name else f"{name} (for {called})"


def _unsupported(node: torch.fx.Node, path: str, problem: str, inputs: Sequence[Value]) -> Any:
    def stand_for(result: Any) -> Any:
        if isinstance(result, list | tuple):
            return [stand_for(part) for part in result]
        is_tensor = isinstance(result, torch.Tensor)
        shape = tuple(map(size_of, result.shape)) if is_tensor else ()
        dtype = dtype_name(result.dtype) if is_tensor else "int64"
        options = {"is_number": isinstance(result, _NUMBERS)}
        return Value("unsupported", tuple(inputs), shape, dtype, path, {}, options, problem=problem)

    return stand_for(node.meta.get("val"))


def _is_constant(target: Any, operands: Sequence[Any]) -> bool:
    return (
        isinstance(target, torch._ops.OpOverload)
        and target.namespace in ("aten", "prims")
        and (torch.Tag.nondeterministic_seeded not in target.tags)
        and not any(word in target.name() for word in _NEVER_FOLDED)
        and all(x.is_constant if isinstance(x, Value) else not symbols_of(x) for x in operands)
    )


def _fold(b: Builder, op: Any, args: Any, kwargs: Any, name: str) -> Any:
    def data_of(x: Any) -> Any:
        if not isinstance(x, Value):
            return torch.device("cpu") if isinstance(x, torch.device) else x
        if not isinstance(x.data, torch.Tensor):
            return torch.from_numpy(x.array.copy())
        return x.data.clone() if op._schema.is_mutable else x.data

    def value_of(result: Any) -> Any:
        return b.constant(result.cpu(), name) if isinstance(result, torch.Tensor) else result

    return map_aggregate(
        op(*map_aggregate(args, data_of), **map_aggregate(kwargs, data_of)), value_of
    )
