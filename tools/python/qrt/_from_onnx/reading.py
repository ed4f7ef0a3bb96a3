"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_tensor
from onnx.inliner import inline_local_functions

from .._qrt import Error


def read(path: str, outputs: Sequence[str] | None) -> onnx.ModelProto:
    """With its external data, and with only the nodes that the chosen outputs need."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.output or not model.opset_import:
        raise Error(f"{path} is not an ONNX model, or is damaged or cut short")
    if model.functions:
        try:
            model = inline_local_functions(model)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"{path} has functions that cannot be read: {error}") from None
    _load_external_data(model, path)
    if outputs is not None:
        _select(model.graph, outputs)
    for node in nodes_within(model.graph):
        node.domain = "" if node.domain == "ai.onnx" else node.domain
        if node.op_type == "ZipMap":  # It makes a dict of each row, and a model gives the rows.
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:]
    _prune(model.graph)
    return model


def _load_linked_data(model: onnx.ModelProto, path: Path) -> None:
    """Hugging Face's cache links a model and its weights into one folder. A link to any other is
    left for onnx to refuse, since a model must not be able to read arbitrary files."""
    folder = path.resolve().parent
    constants = [a.t for node in nodes_within(model.graph) for a in node.attribute]
    for tensor in (*model.graph.initializer, *constants):
        for entry in tensor.external_data:
            if entry.key == "location" and (path.parent / entry.value).resolve().parent == folder:
                entry.value = (path.parent / entry.value).resolve().name
                load_external_data_for_tensor(tensor, str(folder))
                break


def _load_external_data(model: onnx.ModelProto, path: str) -> None:
    try:
        _load_linked_data(model, Path(path))
        onnx.load_external_data_for_model(model, str(Path(path).parent))
    except (OSError, ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        raise Error(
            f"{path} keeps its weights in another file, which must lie beside it: {error}"
        ) from None


def _select(graph: onnx.GraphProto, outputs: Sequence[str]) -> None:
    offered = {output.name: output for output in graph.output}
    if isinstance(outputs, str) or not outputs or not offered.keys() >= set(outputs):
        raise ValueError(f"outputs is {outputs!r}; it must be a list of some of {list(offered)}")
    del graph.output[:]
    graph.output.extend(offered[name] for name in outputs)


def _prune(graph: onnx.GraphProto) -> None:
    """Also puts each node after its inputs. Not all files do, since runtimes sort them anyway."""
    makers = {name: i for i, node in enumerate(graph.node) for name in node.output if name}
    waiting = [makers[port.name] for port in graph.output if port.name in makers]
    sources: dict[int, set[int]] = {}
    while waiting:
        if (i := waiting.pop()) not in sources:
            sources[i] = {makers[n] for n in names_read([graph.node[i]]) if n in makers}
            waiting += sources[i]
    order = sorted(sources)
    if any(source >= i for i in order for source in sources[i]):
        try:
            order = list(TopologicalSorter(sources).static_order())
        except CycleError:
            raise Error("the ONNX graph is damaged: its nodes form a cycle") from None
    nodes = [graph.node[i] for i in order]
    del graph.node[:]
    graph.node.extend(nodes)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nodes_within(graph: Any) -> Iterator[onnx.NodeProto]:
    """Those of its subgraphs too."""
    for node in graph.node:
        yield node
        for subgraph in subgraphs(node):
            yield from nodes_within(subgraph)


def names_read(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    """Once for each use, with those that their subgraphs take from outside."""
    for node in nodes:
        yield from node.input
        for subgraph in subgraphs(node):
            own = {x.name for x in [*subgraph.input, *subgraph.initializer]}
            own.update(name for inner in subgraph.node for name in inner.output)
            names = [*names_read(subgraph.node), *(port.name for port in subgraph.output)]
            yield from (name for name in names if name not in own)


def opsets_of(proto: Any) -> dict[str, int]:
    """The version of each domain that a model or a function uses."""
    return {"" if o.domain == "ai.onnx" else o.domain: o.version for o in proto.opset_import}


def type_name(element_type: int) -> str:
    """NumPy's name for one of ONNX's element types."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    if element_type not in onnx.helper.get_all_tensor_dtypes():
        return f"element type {element_type}"
    return str(onnx.helper.tensor_dtype_to_np_dtype(element_type).name)


def declared_type(port: onnx.ValueInfoProto) -> str:
    """The name of its element type, or of its kind if it is no tensor."""
    kind = port.type.WhichOneof("value") or "unknown_type"
    if kind == "tensor_type":
        return type_name(port.type.tensor_type.elem_type)
    return str(kind).removesuffix("_type")
