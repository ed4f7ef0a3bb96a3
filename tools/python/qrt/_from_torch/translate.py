"""Walks an FX graph of ATen ops whose nodes know their shapes, and lowers each."""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.node import map_aggregate, map_arg

from .._importer.sizes import Size, symbols_of
from .._importer.values import UnsupportedError, Value, dtype_name
from .._qrt import Table
from .builder import Builder
from .lowerings import find_lowering
from .lowerings.views import cast
from .sizes import size_of
from .tracing import Traced

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
# Their tables are the library's to fold, and may be stand-ins without values.
_NEVER_FOLDED = ("embedding", "bag_rows")


def translate(
    b: Builder,
    program: torch.export.ExportedProgram,
    inputs: Sequence[Value],
    stand_ins: dict[int, Table],
) -> list[Value]:
    """The outputs. What cannot be translated is among their inputs, as "unsupported" Values."""
    state = {**program.state_dict, **program.constants}
    signature = program.graph_signature
    user_inputs, weights = iter(inputs), dict[int, Value]()
    known: dict[torch.fx.Node, Any] = {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            known[node] = next(user_inputs)
            continue
        data = state.get(spec.target)
        if isinstance(data, torch.Tensor) and id(data) not in weights:
            weights[id(data)] = _weight(b, data, _path(spec.target), stand_ins.get(id(data)))
        known[node] = weights.get(id(data))

    results = list(zip(program.graph.output_node().args[0], signature.output_specs, strict=True))
    outputs = [node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT]
    changed = {spec.target for _, spec in results if spec.kind.name.endswith("R_MUTATION")}
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if spec.target in changed:
            known[node] = _unsupported(node, _path(spec.target), "state that forward() changes", [])

    for node in _needed_nodes(program.graph, outputs):
        if node not in known:
            known[node] = lower(b, node, *map_arg((node.args, node.kwargs), known.__getitem__))
    return [known[node] for node in outputs]


def _path(traced_path: str) -> str:
    return f"{traced_path}.".removeprefix(Traced.PREFIX).removesuffix(".")


def _weight(b: Builder, data: torch.Tensor, name: str, table: Table | None) -> Value:
    if table is None:
        return b.constant(data.detach().cpu(), name)
    problem = "a use other than lookups of a weight that `tables` replaces"
    return Value(
        "unsupported", (), tuple(data.shape), "float32", name, table=table, problem=problem
    )


def _needed_nodes(graph: torch.fx.Graph, outputs: Sequence[torch.fx.Node]) -> list[torch.fx.Node]:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed]


def lower(b: Builder, node: torch.fx.Node, args: Any, kwargs: Any) -> Any:
    """What one node gives: a Value, a list of them, or a number."""
    stack = node.meta.get("nn_module_stack")
    b.begin(node, _path(next(reversed(stack.values()))[0]) if stack else "")
    operands: list[Any] = []
    map_aggregate((args, kwargs), operands.append)
    if isinstance(b.result, _NUMBERS) and _are_known(b, [b.size(b.result)]):
        return b.size(b.result)
    if node.target is operator.getitem and not isinstance(args[0], Value):
        return args[0][args[1]]
    values = [operand for operand in operands if isinstance(operand, Value)]
    lowering = find_lowering(node.target)
    b.stay_narrow(values if lowering is not cast else [])
    try:
        if _is_constant(node.target, operands):
            result = _fold(b, node.target, args, kwargs, values[0].name if values else "")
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
        # Arithmetic on an unknown number is not to blame, if what gave the number is.
        follows = values and getattr(node.target, "__module__", "") == "_operator"
        problem = "" if follows else f"{_name_of(node)} {error}".strip()
        return _unsupported(node, b.path, problem, [v for v in values if v.table is None])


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
        return Value("unsupported", tuple(inputs), shape, dtype, path, problem=problem)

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
