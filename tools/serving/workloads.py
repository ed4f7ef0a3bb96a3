"""A ranker and an encoder, each as a model for qrt's backend and as one for the Python backend."""

import json
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

import qrt

from .triton import parameters

Request = dict[str, Any]

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
KEYS, ROWS, DIM, DENSE, ITEMS = 26, 20_000, 64, 13, 8
REQUESTS = 200
BASELINES = Path(__file__).with_name("baselines")


class SentenceEncoder(torch.nn.Module):
    """The mean of the real tokens' states, with a length of 1."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        states = self.inner(input_ids, attention_mask=attention_mask).last_hidden_state
        mean = (states * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)
        return torch.nn.functional.normalize(mean, dim=-1)


def _wire_type(array: Any) -> str:
    return {"float32": "FP32", "int32": "INT32", "int64": "INT64"}[array.dtype.name]


def _write_requests(directory: Path, requests: list[Request]) -> None:
    """Bodies of HTTP requests with binary tensors. Each starts with one line of JSON."""
    directory.mkdir(parents=True)
    for i, request in enumerate(requests):
        inputs = [
            {
                "name": name,
                "datatype": _wire_type(x),
                "shape": x.shape,
                "parameters": {"binary_data_size": x.nbytes},
            }
            for name, x in request.items()
        ]
        header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}})
        data = b"".join(x.tobytes() for x in request.values())
        (directory / str(i + 1)).write_bytes(f"{header}\n".encode() + data)


def _write_qrt(work: Path, name: str, model: qrt.Model, requests: list[Request]) -> None:
    version = work / f"models/{name}_qrt/1"
    version.mkdir(parents=True)
    model.save(version / "model.safetensors")
    (version.parent / "common.pbtxt").write_text('backend: "qrt"\n' + parameters(device="cpu"))
    named = [dict(zip(model.inputs, request.values(), strict=True)) for request in requests]
    _write_requests(work / f"requests/{name}_qrt", named)


def _write_baseline(work: Path, name: str, requests: list[Request]) -> Path:
    """Triton batches its requests too. For that each is flat, behind a first axis of 1."""
    version = work / f"models/{name}_python/1"
    version.mkdir(parents=True)
    shutil.copy(BASELINES / f"{name}.py", version / "model.py")
    inputs = "".join(
        f'input {{ name: "{key}" data_type: TYPE_{_wire_type(x)} dims: -1 '
        "allow_ragged_batch: true }\n"
        for key, x in requests[0].items()
    )
    (version.parent / "common.pbtxt").write_text(
        f'backend: "python"\nmax_batch_size: 64\ndynamic_batching {{}}\n{inputs}'
        'output { name: "output" data_type: TYPE_FP32 dims: -1 }\n'
    )
    flat = [{key: x.reshape(1, -1) for key, x in request.items()} for request in requests]
    _write_requests(work / f"requests/{name}_python", flat)
    return version


def prepare_ranker(work: Path) -> None:
    """TorchRec's DLRM. A request scores ITEMS samples, whose bags have 1 to 5 ids."""
    rec, dlrm = import_module("torchrec"), import_module("torchrec.models.dlrm")
    torch.manual_seed(0)
    keys = [f"f{i}" for i in range(KEYS)]
    configs = [rec.EmbeddingBagConfig(ROWS, DIM, key, feature_names=[key]) for key in keys]
    tables = rec.EmbeddingBagCollection(configs)
    module = dlrm.DLRM(tables, DENSE, [512, 256, DIM], [512, 256, 1]).eval()

    def draw(batch: int) -> tuple[Any, Any]:
        lengths = torch.randint(1, 6, (KEYS * batch,), dtype=torch.int32)
        values = torch.randint(ROWS, (int(lengths.sum()),), dtype=torch.int32)
        return torch.rand(batch, DENSE), rec.KeyedJaggedTensor(keys, values, None, lengths)

    model = qrt.quantize_model(qrt.from_torch(module, draw(ITEMS)), [draw(256) for _ in range(4)])
    requests = [
        {"dense": x.numpy(), "values": ids.values().numpy(), "lengths": ids.lengths().numpy()}
        for x, ids in (draw(ITEMS) for _ in range(REQUESTS))
    ]
    _write_qrt(work, "ranker", model, requests)
    pack = torch.ops.quantized.embedding_bag_byte_prepack
    rows = torch.cat([pack(tables.embedding_bags[key].weight.detach()) for key in keys])
    parts = [rows, module.dense_arch, module.inter_arch, module.over_arch]
    torch.save(parts, _write_baseline(work, "ranker", requests) / "parts.pt")


def prepare_encoder(work: Path) -> None:
    """A request is one quotation, from Debian's package "fortunes"."""
    transformers = import_module("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    module = SentenceEncoder(transformers.AutoModel.from_pretrained(ENCODER)).eval()
    quotations = Path("/usr/share/games/fortunes/people").read_text().split("\n%\n")
    texts = [text for text in quotations if 40 < len(text) < 200]

    def encode(batch: list[str]) -> tuple[Any, Any]:
        tokens = tokenizer(batch, padding=True, return_tensors="pt")
        return tokens.input_ids, tokens.attention_mask

    calibration = [encode(texts[first : first + 8]) for first in range(0, 32, 8)]
    example = encode(texts[:2])
    model = qrt.quantize_model(qrt.from_torch(module, example), calibration)
    names = list(model.inputs)
    requests = [
        dict(zip(names, (x.numpy() for x in encode([text])), strict=True))
        for text in texts[-REQUESTS:]
    ]
    _write_qrt(work, "encoder", model, requests)
    floats = work / "encoder.onnx"
    axes = {name: {0: "batch", 1: "tokens"} for name in names}
    torch.onnx.export(module, example, floats, input_names=names, dynamic_axes=axes, dynamo=False)
    quantization = import_module("onnxruntime.quantization")
    quantization.quantize_dynamic(floats, _write_baseline(work, "encoder", requests) / "model.onnx")
    floats.unlink()
