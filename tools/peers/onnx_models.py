"""ONNX files from the Hugging Face hub, which qrt imports and ONNX Runtime runs as they are."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import qrt

from .harness import QRT, Case, Contender, Setting
from .whole_models import check_alike

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = {"float": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
SHAPES = ((1, 16), (1, 128), (32, 32))


def tokens(rng: np.random.Generator, shape: tuple[int, int]) -> dict[str, Any]:
    ones = np.ones(shape, np.int64)
    ids = rng.integers(2000, 20000, shape)
    return {"input_ids": ids, "attention_mask": ones, "token_type_ids": ones * 0}


def cases(setting: Setting) -> Iterator[Case]:
    if not all(map(find_spec, ("huggingface_hub", "onnx", "onnxruntime"))):
        return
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
