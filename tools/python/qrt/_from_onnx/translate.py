"""Walks a graph, and lowers each node. Subgraphs and functions are walked in place."""

import inspect
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._importer.builder import FLOATS
from .._importer.sizes import symbols_of
from .._importer.values import UnsupportedError, Value
from .._qrt import Error
from .builder import PLAIN, Builder
from .known import fold
from .lowerings import find_lowering
from .lowerings.quantized import on_quantized
from .patterns import recognize
from .reading import declared_type, names_read, opsets_of, subgraphs

_MAX_DEPTH = 32


@dataclass
class Scope:
    """What each name holds: a Value, or a list of them for a sequence."""

    b: Builder
    opsets: dict[str, int]
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    arguments: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # Of a function.
    caller: str = ""  # The operator whose definition this is, which errors name.
    path: str = ""
    depth: int = 0

    @staticmethod
    def of_model(b: Builder, source: onnx.ModelProto, inputs: Sequence[Value]) -> "Scope":
        scope = Scope(b, opsets_of(source), ChainMap({x.name: x for x in inputs}))
        scope._walk_graph(source.graph)
        return scope

    def outputs(self, source: onnx.ModelProto) -> dict[str, Value]:
        outputs = {}
        for port in source.graph.output:
            value, declared = self[port.name], declared_type(port)
            if declared == "float64" and isinstance(value, Value):
                value = self.b.cast(value, declared)
            kind = "sequence" if isinstance(value, list) else value.dtype
            if declared in ("float16", "bfloat16"):
                kind = declared
            elif kind in ("float32", "float64", *PLAIN):
                outputs[port.name] = value
                continue
            problem = f"an output of type {kind}"
            outputs[port.name] = _unsupported(port.name, problem, _values_in([value]))
        return outputs

    def __getitem__(self, name: str) -> Any:
        if name and name not in self.values:
            raise Error(f"the ONNX graph is damaged: {name!r} is read before any node makes it")
        return self.values[name] if name else None

    def run(self, graph: onnx.GraphProto, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of a subgraph, which sees the names of this scope."""
        given = {port.name: x for port, x in zip(graph.input, inputs, strict=True)}
        inner = self._nested(values=self.values.new_child(given))
        inner._walk_graph(graph)
        self.b.scope = self
        return [inner[port.name] for port in graph.output]

    def _nested(self, **changes: Any) -> "Scope":
        if self.depth == _MAX_DEPTH:
            raise UnsupportedError(f"nested more than {_MAX_DEPTH} deep")
        return replace(self, depth=self.depth + 1, **changes)

    def _walk_graph(self, graph: onnx.GraphProto) -> None:
        if graph.sparse_initializer:
            raise Error("the ONNX graph has sparse weights, which qrt does not support")
        for tensor in graph.initializer:
            try:
                self.values[tensor.name] = self.b.constant(
                    numpy_helper.to_array(tensor), tensor.name
                )
            except (KeyError, TypeError, ValueError, onnx.checker.ValidationError) as error:
                raise Error(
                    f"the ONNX graph's tensor {tensor.name!r} is damaged: {error}"
                ) from None
        self._walk(graph.node, [port.name for port in graph.output])

    def _walk(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> None:
        uses = Counter([*names_read(n for n in nodes if n.op_type != "Shape"), *outputs])
        for node in nodes:
            inputs = [self[name] for name in node.input]
            results = self._lower(self._with_arguments(node), inputs)
            for name, result in zip(node.output, results, strict=True):
                self.values[name] = result
                if uses[name] > 1 and isinstance(result, Value):
                    self.b.shared.add(result)

    def _with_arguments(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """In a function, an attribute may stand for one of the caller's."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        bound = helper.make_node(
            node.op_type, node.input, node.output, node.name, None, node.domain
        )
        for attribute in node.attribute:
            reference = attribute.ref_attr_name
            if given := self.arguments.get(reference) if reference else attribute:
                bound.attribute.append(given)
                bound.attribute[-1].name = attribute.name
        return bound

    def _lower(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        """One result for each output. What cannot be translated is an "unsupported" Value."""
        b, values = self.b, _values_in(inputs)
        b.path = path = self.path or node.name or next(iter(node.output), "")
        b.scope, b.opset, b.output_count = self, self.opsets.get(node.domain, 0), len(node.output)
        b.dtype = values[0].dtype if values else "float32"
        b.stay_narrow(values)
        failed = [x for x in values if x.op == "unsupported" and x not in b.unscaled]
        try:
            if failed:
                # Its shapes are unknown, but the error can still list it if nothing could read it.
                if not (find_lowering(node) or self._has_definition(node)):
                    raise UnsupportedError
                return [_unsupported(path, "", values)] * len(node.output)
            results = self._results(node, inputs)
            missing = _unsupported(path, f"the further outputs of {node.op_type}", [])
            return [*results, *[missing] * len(node.output)][: len(node.output)]
        except UnsupportedError as error:
            reason = str(error)
        except Exception as error:  # Lowerings take the node for a valid one, and it may not be.
            reason = f"with inputs or attributes that do not fit it ({error})"
        name = f"{node.domain}.{node.op_type}".lstrip(".")
        name += f" (for {self.caller})" if self.caller else ""
        return [_unsupported(path, f"{name} {reason}".strip(), values)] * len(node.output)

    def _results(self, node: onnx.NodeProto, inputs: list[Any]) -> Sequence[Any]:
        b = self.b
        attributes = {attribute.name: _value_of(attribute) for attribute in node.attribute}
        if node.op_type != "Constant" and (results := fold(b, node, inputs, attributes)):
            return results
        lowering = find_lowering(node)
        if not lowering:
            return self._call_definition(node, inputs)
        given = inputs
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        if (schema := self._schema(node)) and len(node.input) < schema.min_input:
            raise UnsupportedError(f"with fewer than {schema.min_input} inputs")
        try:
            inspect.signature(lowering).bind(b, *inputs, **attributes)
        except TypeError as error:
            raise UnsupportedError(f"in this form ({error})") from None
        result = on_quantized(b, node.op_type, lowering, inputs, attributes)
        if result is None:
            return self._call_definition(node, given)
        if isinstance(result, Value):
            result = recognize(b, result)
            is_narrowed = (result.dtype, b.dtype) == FLOATS and "Cast" not in node.op_type
            return [b.conform(result) if is_narrowed else result]
        return result if isinstance(result, tuple) else [result]

    def _schema(self, node: onnx.NodeProto) -> Any:
        arguments = node.op_type, self.opsets.get(node.domain, 0), node.domain
        return onnx.defs.get_schema(*arguments) if onnx.defs.has(*arguments) else None

    def _has_definition(self, node: onnx.NodeProto) -> bool:
        schema = self._schema(node)
        return bool(schema and (schema.has_function or schema.has_context_dependent_function))

    def _call_definition(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        """The standard defines many operators by simpler ones."""
        schema = self._schema(node)
        if not self._has_definition(node) or subgraphs(node):
            raise UnsupportedError
        versions = (
            schema.function_opset_versions or schema.context_dependent_function_opset_versions
        )
        version = max((n for n in versions if n <= self.b.opset), default=min(versions))
        if schema.function_opset_versions:
            text = schema.get_function_with_opset_version(version)
        else:
            types = [_type_of(x).SerializeToString() for x in inputs]
            text = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        if not text:
            raise UnsupportedError("in this form")
        defaults = {
            k: a.default_value for k, a in schema.attributes.items() if a.default_value.type
        }
        function = onnx.FunctionProto.FromString(text)
        given = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inner = self._nested(
            opsets=self.opsets | opsets_of(function),
            values=ChainMap(given),
            arguments=defaults | {a.name: a for a in node.attribute},
            caller=self.caller or node.op_type,
            path=self.b.path,
        )
        inner._walk(function.node, function.output)
        return [inner.values.get(name) for name in function.output]


def _values_in(operands: Sequence[Any]) -> list[Value]:
    return [x for part in operands for x in (part if isinstance(part, list) else [part]) if x]


def _unsupported(path: str, problem: str, inputs: Sequence[Value]) -> Value:
    return Value("unsupported", tuple(inputs), (), "float32", path, problem=problem)


def _value_of(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value


def _type_of(x: Value | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    shape = [str(n) if symbols_of(n) else n for n in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), shape)
