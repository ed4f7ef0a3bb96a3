"""Whole quantized models, called from Python with new inputs each time."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, Literal

import models
import numpy as np
import torch
from models.torch_int8 import torch_int8
from torch.utils import _pytree

import qrt

from .harness import QRT, Case, Contender, Setting, to_numpy

DLRM_ROWS = 500_000


@dataclass
class Workload:
    make: Callable[[], Any]
    batches: Sequence[int]
    table_bits: Literal[8, 4] = 8
    against_float: bool = False
    against_onnx: bool = False
    layers_only: bool = False
    note: str = ""


def dlrm(interaction: Any) -> Workload:
    make = partial(models.dlrm, interaction, DLRM_ROWS)
    return Workload(make, (1, 32, 2048), 4, note=f"tables of at most {DLRM_ROWS:,} rows")


def ranker(make: Callable[[], Any]) -> Workload:
    return Workload(make, (1, 256), against_float=True, layers_only=True)


WORKLOADS = {
    "resnet18": Workload(partial(models.resnet18, pretrained=True), (1, 16), against_onnx=True),
    "resnet50": Workload(partial(models.resnet50, pretrained=True), (1, 16), against_onnx=True),
    "densenet121": Workload(models.densenet121, (1, 16)),
    "dlrm dot": dlrm("dot"),
    "dlrm cross": dlrm("cross"),
    "deepfm": ranker(models.deepfm),
    "two_tower": ranker(models.two_tower),
    "attention_ranker": ranker(models.attention_ranker),
    "mobilenet_v3": Workload(models.mobilenet_v3, (1, 256), against_float=True),
}


def channels_last(inputs: Sequence[Any]) -> Sequence[Any]:
    """PyTorch is faster on these, and is not charged for the change."""
    if isinstance(inputs[0], torch.Tensor) and inputs[0].ndim == 4:
        return (inputs[0].contiguous(memory_format=torch.channels_last),)
    return inputs


def torch_forms(name: str, module: Any, example: Sequence[Any]) -> dict[str, Contender]:
    """As it is, and traced and frozen as libtorch would run it."""
    example = channels_last(example)
    frozen = torch.jit.freeze(torch.jit.trace(module, example, strict=False, check_trace=False))
    for _ in range(3):  # Its first runs profile and optimise.
        frozen(*example)
    return {
        name: Contender(module, channels_last),
        f"{name} frozen": Contender(frozen, channels_last),
    }


def onnx_int8(module: Any, batches: Sequence[Any], threads: int) -> dict[str, Contender]:
    """For a model of one input. Empty if ONNX Runtime is not installed."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return {}
    runtime, tools = import_module("onnxruntime"), import_module("onnxruntime.quantization")
    feeds = iter({"x": x.numpy()} for (x,) in batches)
    reader = type(
        "Reader", (tools.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)}
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model.onnx"))
        axes = {"x": {0: "batch"}}
        torch.onnx.export(
            module, batches[0], path, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
        tools.quantize_static(
            path,
            path,
            reader(),
            quant_format=tools.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,
            activation_type=tools.QuantType.QUInt8,
        )
        session = runtime.InferenceSession(path, options)
    call = partial(session.run, None)
    return {"onnxruntime int8": Contender(call, lambda inputs: ({"x": inputs[0].numpy()},))}


def check_alike(ours: Any, theirs: Any) -> None:
    """Two quantized forms differ by their noise. Unrelated outputs differ by 1 or more."""
    a, b = (
        np.concatenate([to_numpy(leaf).ravel() for leaf in _pytree.tree_leaves(outputs)])
        for outputs in (ours, theirs)
    )
    if a.shape != b.shape or not np.linalg.norm(a - b) <= 0.7 * np.linalg.norm(b):
        raise AssertionError("the outputs differ")


def workload_cases(setting: Setting, name: str, workload: Workload) -> Iterator[Case]:
    module = workload.make()
    batches = [module.inputs(2 if hasattr(module, "side") else 256, seed) for seed in range(4)]
    small = qrt.quantize_model(
        qrt.from_torch(module, batches[0]), batches, table_bits=workload.table_bits
    )
    theirs = torch_int8(module, batches, workload.table_bits, workload.layers_only)
    contenders = {QRT: Contender(partial(small, device=setting.device), lambda inputs: inputs)}
    if workload.against_onnx:
        contenders |= onnx_int8(module, batches, setting.threads)
    seeds = count(1000 * (setting.seed + 1))
    for batch in workload.batches[:1] if setting.quick else workload.batches:
        if not setting.wants(f"{name}, batch {batch}"):
            continue
        example = module.inputs(batch)
        contenders |= torch_forms("torch int8", theirs, example)
        if workload.against_float:
            floats = module.to(memory_format=torch.channels_last)
            contenders |= torch_forms("torch float", floats, example)
        draw = partial(lambda size: module.inputs(size, next(seeds)), batch)
        yield Case(f"{name}, batch {batch}", contenders, check_alike, draw, note=workload.note)


def cases(setting: Setting) -> Iterator[Case]:
    for name, workload in WORKLOADS.items():
        if any(setting.wants(f"{name}, batch {batch}") for batch in workload.batches):
            with torch.no_grad():
                yield from workload_cases(setting, name, workload)
