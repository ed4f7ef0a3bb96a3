"""Each engine's int8 form of a module, by its maker's recommended settings."""

import logging
import tempfile
from collections.abc import Callable, Sequence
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


def _export(module: Any, example: Batch, folder: str) -> tuple[str, list[str]]:
    path, names = str(Path(folder, "float.onnx")), [f"x{i}" for i in range(len(example))]
    axes = {
        name: {0: "batch"} | ({} if x.is_floating_point() else {1: "length"})
        for name, x in zip(names, example, strict=True)
    }
    torch.onnx.export(module, example, path, input_names=names, dynamic_axes=axes, dynamo=False)
    return path, names


def _feed(names: Sequence[str], batch: Batch) -> dict[str, Any]:
    return {name: x.numpy() for name, x in zip(names, batch, strict=True)}


def onnxruntime_int8(module: Any, batches: Sequence[Batch], convolutional: bool) -> Loader:
    """Static for convolutional networks and dynamic for the rest, with weights per channel."""
    runtime, tools = import_module("onnxruntime"), import_module("onnxruntime.quantization")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        path, names = _export(module, batches[0], folder)
        small = str(Path(folder, "int8.onnx"))
        if convolutional:
            feeds = (_feed(names, batch) for batch in batches)
            methods = {"get_next": lambda _: next(feeds, None)}
            reader = type("Reader", (tools.CalibrationDataReader,), methods)
            tools.quantize_static(path, small, reader(), per_channel=True)
        else:
            tools.quantize_dynamic(path, small, ["MatMul", "Gemm", "Gather"], per_channel=True)
        stored = Path(small).read_bytes()

    def load(threads: int) -> Runner:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        session = runtime.InferenceSession(stored, options)
        return lambda *batch: session.run(None, _feed(names, batch))[0]

    return load


def openvino_int8(module: Any, batches: Sequence[Batch], convolutional: bool) -> Loader:
    """NNCF's post-training quantization, in its transformer mode unless it is convolutional."""
    openvino, nncf = import_module("openvino"), import_module("nncf")
    nncf.set_log_level(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        path, names = _export(module, batches[0], folder)
        small = nncf.quantize(
            openvino.convert_model(path),
            nncf.Dataset([_feed(names, batch) for batch in batches]),
            subset_size=len(batches),
            model_type=None if convolutional else nncf.ModelType.TRANSFORMER,
        )

    def load(threads: int) -> Runner:
        # Without the hint, what is not int8 runs in bfloat16 where the processor has that.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        compiled = openvino.compile_model(small, "CPU", settings)
        return lambda *batch: compiled(_feed(names, batch), share_inputs=True)[0]

    return load


PEERS = {"onnxruntime": onnxruntime_int8, "openvino": openvino_int8}
