"""Models from ONNX files: MiniLM beside ONNX Runtime, and the examples beside from_torch."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import models
import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting
from .whole_models import check_alike, flat

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = {"float": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
SHAPES = ((1, 16), (1, 128), (32, 32))
EXAMPLES: dict[str, tuple[Callable[[], Any], int]] = {
    "resnet18": (models.resnet18, 1),
    "mobilenet_v3": (models.mobilenet_v3, 1),
    "dlrm dot": (partial(models.dlrm, "dot", 2000), 256),
    "deepfm": (models.deepfm, 256),
    "attention_ranker": (models.attention_ranker, 256),
}


def tokens(rng: np.random.Generator, shape: tuple[int, int]) -> dict[str, Any]:
    ones = np.ones(shape, np.int64)
    ids = rng.integers(2000, 20000, shape)
    return {"input_ids": ids, "attention_mask": ones, "token_type_ids": ones * 0}


def minilm_cases(setting: Setting) -> Iterator[Case]:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = setting.threads, 3
    for form, file in FILES.items():
        names = {shape: f"MiniLM {form}, {shape[0]} x {shape[1]} tokens" for shape in SHAPES}
        if not any(map(setting.wants, names.values())):
            continue
        path = import_module("huggingface_hub").hf_hub_download(REPOSITORY, file)
        ours = partial(qrt.from_onnx(path), device=setting.device)
        theirs = partial(runtime.InferenceSession(path, options).run, None)
        contenders = {
            QRT: Contender(ours, lambda inputs: tuple(inputs.values())),
            "onnxruntime": Contender(theirs, lambda inputs: (inputs,)),
        }
        for shape, name in names.items():
            yield Case(name, contenders, check_alike, partial(tokens, setting.rng(*shape), shape))


def through_onnx(module: Any, example: Any) -> qrt.Model:
    names = [f"x{i}" for i in range(len(flat(example)))]
    axes = {name: {0: f"{name}_length"} for name in names}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        torch.onnx.export(
            module, example, file.name, input_names=names, dynamic_axes=axes, dynamo=False
        )
        return qrt.from_onnx(file.name)


def example_cases(setting: Setting) -> Iterator[Case]:
    for name, (make, batch) in EXAMPLES.items():
        if not setting.wants(f"{name}, batch {batch}"):
            continue
        module = make()
        batches = [module.inputs(max(batch, 2), seed) for seed in range(4)]
        ours = qrt.quantize_model(through_onnx(module, batches[0]), map(flat, batches))
        direct = qrt.quantize_model(qrt.from_torch(module, batches[0]), batches)
        contenders = {
            QRT: Contender(partial(ours, device=setting.device), flat),
            "qrt from PyTorch": Contender(partial(direct, device=setting.device), lambda x: x),
        }
        yield Case(f"{name}, batch {batch}", contenders, check_alike, partial(module.inputs, batch))


def cases(setting: Setting) -> Iterator[Case]:
    if all(map(find_spec, ("huggingface_hub", "onnx", "onnxruntime"))):
        yield from minilm_cases(setting)
        yield from example_cases(setting)
