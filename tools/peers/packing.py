"""Making and dequantizing tables, against PyTorch's prepack and unpack ops."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, check_close, check_codes

SHAPES = ((100, 64), (200_000, 16), (20_000, 100), (500_000, 128), (30_000, 768))
TOKEN_TABLES = {
    "sentence-transformers/all-MiniLM-L6-v2": "embeddings.word_embeddings.weight",
    "openai-community/gpt2": "wte.weight",
}
# PyTorch's greedy search takes seconds on a whole table, so its speed is timed on a part.
TIMED_ROWS = 2000


def torch_op(bits: int, action: str) -> Any:
    return getattr(
        torch.ops.quantized, f"embedding_bag_{'byte' if bits == 8 else f'{bits}bit'}_{action}"
    )


def min_max_cases(setting: Setting, shape: tuple[int, int], bits: int) -> Iterator[Case]:
    weights, device = setting.rng(*shape).standard_normal(shape, dtype=np.float32), setting.device
    theirs, prepack, unpack = (
        torch.from_numpy(weights).clone(),
        torch_op(bits, "prepack"),
        torch_op(bits, "unpack"),
    )
    pack = Contender(lambda: qrt.Table.quantize(weights, bits, "minmax", device=device))
    table, packed, name = pack.call(), prepack(theirs), f"{shape[0]}x{shape[1]}, {bits} bits"
    limits = setting.limits.copy(weights.nbytes + table.nbytes)
    yield Case(
        f"pack {name}",
        {QRT: pack, "torch": Contender(lambda: prepack(theirs))},
        lambda ours, rows: check_codes(ours.to_packed(), rows),
        limits=limits,
        tags=["pack"],
        note=f"{table.nbytes / packed.numel():.2f}x the bytes",
    )
    contenders = {
        QRT: Contender(lambda: table.dequantize(device=device)),
        "torch": Contender(lambda: unpack(packed)),
    }
    yield Case(f"unpack {name}", contenders, check_close(1e-6), limits=limits, tags=["unpack"])


def cases(setting: Setting) -> Iterator[Case]:
    for shape, bits in product(SHAPES[2:3] if setting.quick else SHAPES, (8, 4, 2)):
        yield from min_max_cases(setting, shape, bits)


def rms_error(restored: Any, weights: Any) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(restored) - weights, dtype=np.float64))))


def rounding_case(setting: Setting, name: str, weights: Any, bits: int) -> Case:
    prepack, unpack = torch_op(bits, "prepack"), torch_op(bits, "unpack")
    part = weights[:TIMED_ROWS]

    def ours(rows: Any = part) -> qrt.Table:
        return qrt.Table.quantize(rows, bits, "mse", device=setting.device)

    def greedy(rows: Any = part) -> Any:
        return prepack(torch.from_numpy(rows), True, 200, 0.16)

    def check(table: qrt.Table, packed: Any) -> None:
        if rms_error(table.dequantize(), part) > 1.05 * rms_error(unpack(packed), part):
            raise AssertionError("the error is higher")

    errors = [
        rms_error(restored, weights)
        for restored in (
            ours(weights).dequantize(),
            unpack(greedy(weights)),
            qrt.Table.quantize(weights, bits, "minmax").dequantize(),
        )
    ]
    note = "RMS error {:.5g}; greedy {:.5g}; min/max {:.5g}".format(*errors)
    return Case(name, {QRT: Contender(ours), "torch": Contender(greedy)}, check, note=note)


def rounding_cases(setting: Setting) -> Iterator[Case]:
    """Real token tables need huggingface_hub and safetensors, and are left out of a quick run."""
    tables = {"normal, dim 64": setting.rng(0).standard_normal((10_000, 64), dtype=np.float32)}
    if not setting.quick and find_spec("huggingface_hub") and find_spec("safetensors"):
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        for model, tensor in TOKEN_TABLES.items():
            file: Any = safe_open(hf_hub_download(model, "model.safetensors"), "np")
            tables[model] = file.get_tensor(tensor)
    for (title, weights), bits in product(tables.items(), (4, 2)):
        if setting.wants(name := f"{title}, {bits} bits"):
            yield rounding_case(setting, name, weights, bits)
