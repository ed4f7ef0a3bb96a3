"""Each engine's int8 form of a module, by its maker's recommended settings."""

import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

import qrt

Batch = tuple[Any, ...]
Runner = Callable[..., Any]
# Loads a quantized form for so many threads. 0 leaves the choice to the engine.
Loader = Callable[[int], Runner]


def int8_share(model: qrt.Model) -> float:
    """Of the products of its layers and of attention, at the sizes of the import's example."""
    nodes = {node.value: node for node in model.nodes()}
    products = {"int8": 0, "float32": 0}
    for node in nodes.values():
        if node.op in ("linear", "conv2d", "bmm"):
            other = nodes[node.inputs[1] or 0]
            depth = other.shape[1] if node.op == "bmm" else np.prod(other.shape[1:])
            products[other.dtype] += int(np.prod(node.shape)) * int(depth)
        elif node.op == "attention":
            keys = nodes[node.inputs[1] or 0].shape
            products["float32"] += (
                int(np.prod(node.shape[:3])) * keys[1] * (keys[3] + node.shape[3])
            )
    return products["int8"] / sum(products.values())


def _export(module: Any, example: Batch, folder: str) -> str:
    """The batch may vary, and so may the second axis of integers, such as tokens."""
    path = str(Path(folder, "float.onnx"))
    axes = {
        name: {i: f"axis{i}_{n}" for i, n in enumerate(x.shape[: 1 + (x.dtype.kind != "f")])}
        for name, x in _feed(example).items()
    }
    torch.onnx.export(
        module, example, path, input_names=list(axes), dynamic_axes=axes, dynamo=False
    )
    return path


def _feed(batch: Batch) -> dict[str, Any]:
    return {f"x{i}": x.numpy() for i, x in enumerate(batch)}


def onnxruntime_int8(
    module: Any,
    batches: Sequence[Batch],
    convolutional: bool,
    store: Path | None = None,
    **static_options: Any,
) -> Loader:
    """Static for convolutional networks and dynamic for the rest, with weights per channel."""
    tools = import_module("onnxruntime.quantization")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        small = Path(store or folder, "onnxruntime.onnx")
        if not small.exists():
            path = _export(module, batches[0], folder)
            if convolutional:
                feeds = map(_feed, batches)
                methods = {"get_next": lambda _: next(feeds, None)}
                reader = type("Reader", (tools.CalibrationDataReader,), methods)
                tools.quantize_static(path, small, reader(), per_channel=True, **static_options)
            else:
                tools.quantize_dynamic(path, small, ["MatMul", "Gemm", "Gather"], per_channel=True)
        return _onnxruntime_loader(small.read_bytes())


def _onnxruntime_loader(stored: bytes) -> Loader:
    runtime = import_module("onnxruntime")

    def load(threads: int) -> Runner:
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = runtime.InferenceSession(stored, options)
        names = [each.name for each in session.get_inputs()]

        def run(*batch: Any) -> Any:
            return session.run(None, {name: batch[int(name[1:])].numpy() for name in names})[0]

        return run

    return load


def _input_names(model: Any) -> list[str]:
    """An input also bears the names of the nodes that OpenVINO has merged into it."""
    return [name for each in model.inputs for name in each.names if re.fullmatch(r"x\d+", name)]


def openvino_int8(
    module: Any,
    batches: Sequence[Batch],
    convolutional: bool,
    store: Path | None = None,
    fixed_shapes: bool = False,
) -> Loader:
    """NNCF's post-training quantization, in its transformer mode unless it is convolutional.

    OpenVINO is faster when it is compiled for one shape. Images and `fixed_shapes` get that.
    """
    openvino = import_module("openvino")
    if store and (store / "openvino.xml").exists():
        small = openvino.Core().read_model(store / "openvino.xml")
    else:
        nncf = import_module("nncf")
        nncf.set_log_level(logging.ERROR)
        with tempfile.TemporaryDirectory() as folder:
            model = openvino.convert_model(_export(module, batches[0], folder))
            used = _input_names(model)
            small = nncf.quantize(
                model,
                nncf.Dataset([{name: _feed(batch)[name] for name in used} for batch in batches]),
                subset_size=len(batches),
                model_type=None if convolutional else nncf.ModelType.TRANSFORMER,
            )
        if store:
            openvino.save_model(small, store / "openvino.xml", compress_to_fp16=False)
    fixed_shapes |= all(x.is_floating_point() for x in batches[0])
    # Without the hint, what is not int8 runs in bfloat16 where the processor has that.
    return _openvino_loader(small, fixed_shapes, {"INFERENCE_PRECISION_HINT": "f32"})


def _openvino_loader(source: Any, fixed_shapes: bool, hints: dict[str, str]) -> Loader:
    openvino = import_module("openvino")
    positions = [int(name[1:]) for name in _input_names(source)]

    def load(threads: int) -> Runner:
        settings = {**hints, "INFERENCE_NUM_THREADS": threads}

        @cache
        def compile_for(*shapes: tuple[int, ...]) -> Any:
            model = source.clone()
            if shapes:
                model.reshape({i: list(shape) for i, shape in enumerate(shapes)})
            return openvino.compile_model(model, "CPU", settings)

        def run(*batch: Any) -> Any:
            inputs = [batch[i].numpy() for i in positions]
            compiled = compile_for(*(x.shape for x in inputs if fixed_shapes))
            return compiled(inputs, share_inputs=True)[0]

        return run

    return load


def float_peers(module: Any, example: Batch) -> dict[str, Loader]:
    """On narrow layers these can beat their int8 forms. OpenVINO takes bfloat16 where it can."""
    with tempfile.TemporaryDirectory() as folder:
        stored = Path(_export(module, example, folder)).read_bytes()
    model = import_module("openvino").Core().read_model(stored)
    return {
        "onnxruntime float": _onnxruntime_loader(stored),
        "openvino float": _openvino_loader(model, True, {}),
    }


# Each keeps its quantized form in the folder `store`, if there is one, and finds it there again.
PEERS: dict[str, Callable[..., Loader]] = {
    "onnxruntime": onnxruntime_int8,
    "openvino": openvino_int8,
}
