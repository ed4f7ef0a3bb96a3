"""A sentence encoder on ONNX Runtime's dynamic int8 kernels.

Waiting sentences of one length share a run. Padding all to the longest is slower on a CPU.
"""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

backend, runtime = import_module("triton_python_backend_utils"), import_module("onnxruntime")
NAMES = ("input_ids", "attention_mask")


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        settings = json.loads(arguments["model_config"])["parameters"]
        options = runtime.SessionOptions()
        options.intra_op_num_threads = int(settings["threads"]["string_value"])
        self.session = runtime.InferenceSession(Path(__file__).with_name("model.onnx"), options)

    def execute(self, requests: list[Any]) -> list[Any]:
        inputs = [
            [np.from_dlpack(backend.get_input_tensor_by_name(request, name)) for name in NAMES]
            for request in requests
        ]
        by_length: dict[int, list[int]] = {}
        for i, (ids, _) in enumerate(inputs):
            by_length.setdefault(ids.shape[1], []).append(i)
        responses = [None] * len(requests)
        for group in by_length.values():
            fed = {
                name: np.concatenate([inputs[i][k] for i in group]) for k, name in enumerate(NAMES)
            }
            for i, vector in zip(group, self.session.run(None, fed)[0], strict=True):
                output = backend.Tensor.from_dlpack("output", vector[None])
                responses[i] = backend.InferenceResponse([output])
        return responses
