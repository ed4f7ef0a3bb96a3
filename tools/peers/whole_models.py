"""Whole quantized models, called from Python with new inputs each time."""

import contextlib
import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, Literal

import models
import numpy as np
import torch
from accuracy.engines import Loader, onnxruntime_int8, openvino_int8
from models.torch_int8 import torch_int8
from torch import nn
from torch.utils import _pytree

import qrt

from .harness import QRT, Case, Contender, Setting, to_numpy

DLRM_ROWS = 100_000


@dataclass
class Workload:
    make: Callable[[], Any]
    batches: Sequence[int]
    table_bits: Literal[8, 4] = 8
    against_float: bool = False
    fixed_shapes: bool = True
    layers_only: bool = False
    note: str = ""


def dlrm(interaction: Any) -> Workload:
    make = partial(models.dlrm, interaction, DLRM_ROWS)
    return Workload(make, (1, 32, 2048), 4, note=f"tables of at most {DLRM_ROWS:,} rows")


def ranker(make: Callable[[], Any], fixed_shapes: bool = True) -> Workload:
    return Workload(make, (1, 256), against_float=True, layers_only=True, fixed_shapes=fixed_shapes)


WORKLOADS = {
    "resnet18": Workload(partial(models.resnet18, pretrained=True), (1, 16)),
    "resnet50": Workload(partial(models.resnet50, pretrained=True), (1, 16)),
    "densenet121": Workload(models.densenet121, (1, 16)),
    "dlrm dot": dlrm("dot"),
    "dlrm cross": dlrm("cross"),
    "deepfm": ranker(models.deepfm),
    "two_tower": ranker(models.two_tower, fixed_shapes=False),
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


class FixedBags(nn.Module):
    """ONNX has no bags, and PyTorch exports them as a slow loop. Bags of one length need none."""

    def __init__(self, bags: nn.EmbeddingBag, length: int) -> None:
        super().__init__()
        self.weight, self.length = bags.weight, length

    def forward(self, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(indices.view(-1, self.length), self.weight).sum(1)


class Exportable(nn.Module):
    """Takes a model's inputs as one flat list, and gives its first output."""

    def __init__(self, module: Any, example: Any) -> None:
        super().__init__()
        self.inner = copy.deepcopy(module, {id(p): p for p in module.parameters()})
        self.structure = _pytree.tree_structure(example)
        for i, length in enumerate(getattr(module, "bag_lengths", ())):
            self.inner.bags[i] = FixedBags(module.bags[i], length)
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return flat(self.inner(*_pytree.tree_unflatten(inputs, self.structure)))[0]


def flat(tree: Any) -> tuple[Any, ...]:
    return tuple(_pytree.tree_leaves(tree))


def exported_peers(
    workload: Workload, module: Any, batches: Sequence[Any], store: Path | None
) -> dict[str, Loader]:
    """Those that are installed."""
    exportable, feeds = Exportable(module, batches[0]), [flat(batch) for batch in batches]
    loaders = {}
    with contextlib.redirect_stdout(sys.stderr):
        if find_spec("onnx") and find_spec("onnxruntime"):
            tools = import_module("onnxruntime.quantization")
            # On x86 these are faster than its defaults.
            fastest = {
                "quant_format": tools.QuantFormat.QOperator,
                "activation_type": tools.QuantType.QUInt8,
                "reduce_range": True,
            }
            images = hasattr(module, "side")
            loaders["onnxruntime"] = onnxruntime_int8(exportable, feeds, images, store, **fastest)
        if all(map(find_spec, ("onnx", "openvino", "nncf"))):
            loaders["openvino"] = openvino_int8(
                exportable, feeds, True, store, workload.fixed_shapes
            )
    return loaders


def quantized(module: Any, batches: Sequence[Any], store: Path | None, **options: Any) -> qrt.Model:
    if store and (store / "qrt.safetensors").exists():
        return qrt.load(store / "qrt.safetensors")
    small = qrt.quantize_model(qrt.from_torch(module, batches[0]), batches, **options)
    if store:
        small.save(store / "qrt.safetensors")
    return small


def check_alike(ours: Any, theirs: Any) -> None:
    """Two quantized forms differ by their noise. Unrelated outputs differ by 1 or more."""
    pairs = list(zip(flat(ours), flat(theirs), strict=False))  # Some peers give only the first.
    a, b = (np.concatenate([to_numpy(pair[i]).ravel() for pair in pairs]) for i in (0, 1))
    if a.shape != b.shape or not np.linalg.norm(a - b) <= 0.7 * np.linalg.norm(b):
        raise AssertionError("the outputs differ")


@cache
def prepare(name: str, store: Path | None) -> tuple[Any, qrt.Model, Any, dict[str, Loader]]:
    """The module, and its int8 forms in qrt, in PyTorch and in the other peers."""
    workload = WORKLOADS[name]
    module = workload.make()
    batches = [module.inputs(2 if hasattr(module, "side") else 256, seed) for seed in range(4)]
    return (
        module,
        quantized(module, batches, store, table_bits=workload.table_bits),
        torch_int8(module, batches, workload.table_bits, workload.layers_only),
        exported_peers(workload, module, batches, store),
    )


def workload_cases(setting: Setting, name: str, workload: Workload) -> Iterator[Case]:
    module, small, theirs, loaders = prepare(name, setting.store(name))
    contenders = {QRT: Contender(partial(small, device=setting.device), lambda inputs: inputs)}
    contenders |= {peer: Contender(load(setting.threads), flat) for peer, load in loaders.items()}
    seeds = count(1000 * (setting.seed + 1))
    for batch in workload.batches[:1] if setting.quick else workload.batches:
        if not setting.wants(f"{name}, batch {batch}"):
            continue
        example = module.inputs(batch)
        contenders |= torch_forms("torch int8", theirs, example)
        if workload.against_float:
            floats = copy.deepcopy(module).to(memory_format=torch.channels_last)
            contenders |= torch_forms("torch float", floats, example)
        draw = partial(lambda size: module.inputs(size, next(seeds)), batch)
        yield Case(f"{name}, batch {batch}", contenders, check_alike, draw, note=workload.note)


def cases(setting: Setting) -> Iterator[Case]:
    for name, workload in WORKLOADS.items():
        if any(setting.wants(f"{name}, batch {batch}") for batch in workload.batches):
            with torch.no_grad():
                yield from workload_cases(setting, name, workload)
