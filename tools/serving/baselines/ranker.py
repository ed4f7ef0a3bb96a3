"""DLRM on PyTorch's int8 kernels, with all waiting requests in one batch."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

backend = import_module("triton_python_backend_utils")
KEYS, DENSE = 26, 13


def read(request: Any, name: str) -> Any:
    return np.from_dlpack(backend.get_input_tensor_by_name(request, name))[0]


class Layers(torch.nn.Module):
    def __init__(self, bottom: Any, interaction: Any, top: Any) -> None:
        super().__init__()
        self.bottom, self.interaction, self.top = bottom, interaction, top

    def forward(self, dense: Any, pooled: Any) -> Any:
        return self.top(self.interaction(self.bottom(dense), pooled))


class TritonPythonModel:
    """The tables lie one after another, so that one call pools all keys of all requests."""

    def initialize(self, arguments: dict[str, str]) -> None:
        settings = json.loads(arguments["model_config"])["parameters"]
        torch.set_num_threads(int(settings["threads"]["string_value"]))
        torch.set_grad_enabled(False)
        self.rows, *parts = torch.load(Path(__file__).with_name("parts.pt"), weights_only=False)
        layers = torch.ao.quantization.quantize_dynamic(Layers(*parts).eval(), {torch.nn.Linear})
        example = torch.rand(3, DENSE), torch.rand(3, KEYS, self.rows.shape[1] - 8)
        self.layers = torch.jit.freeze(torch.jit.trace(layers, example))
        self.starts = np.arange(KEYS, dtype=np.int32) * (len(self.rows) // KEYS)

    def execute(self, requests: list[Any]) -> list[Any]:
        dense, values, lengths = (
            np.concatenate([read(request, name) for request in requests])
            for name in ("dense", "values", "lengths")
        )
        # Every request here has the same batch, which spares a loop over them.
        items = len(lengths) // KEYS // len(requests)
        starts = np.tile(self.starts.repeat(items), len(requests)).repeat(lengths)
        offsets = lengths.cumsum(dtype=np.int32) - lengths
        pooled = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
            self.rows, torch.from_numpy(values + starts), torch.from_numpy(offsets)
        )
        pooled = pooled.view(len(requests), KEYS, items, -1).transpose(1, 2).flatten(0, 1)
        scores = self.layers(torch.from_numpy(dense).view(-1, DENSE), pooled).numpy()
        return [
            backend.InferenceResponse([backend.Tensor.from_dlpack("output", own)])
            for own in scores.reshape(len(requests), 1, items)
        ]
