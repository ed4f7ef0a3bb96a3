"""Trained encoders and classifiers on real inputs, beside ONNX Runtime, OpenVINO and CTranslate2.

Every engine has the settings that tools/accuracy measures.
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accuracy import workloads
from accuracy.engines import PEERS, Batch, Loader, Runner

import qrt

from .harness import QRT, Case, Contender, Setting
from .whole_models import check_alike, quantized

TEXT_MODELS = {
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "BERT-base": "google-bert/bert-base-uncased",
}
MODELS: dict[str, Callable[[], workloads.Workload]] = {
    **{name: partial(workloads.sentence_encoder, hub) for name, hub in TEXT_MODELS.items()},
    **{
        name: workloads.WORKLOADS[name]
        for name in ("ViT-base", "dinov2-small", "mobilenetv3", "resnet50", "densenet121")
    },
}
BATCH, SENTENCES = 32, 256
TEXT_CASES = ["20 tokens", "128 tokens", "512 tokens", "32 unsorted", "32 sorted"]


def ctranslate2_int8(hub_name: str) -> Loader:
    """It leaves out padding by itself, since it takes lists of tokens."""
    library = import_module("ctranslate2")
    folder = tempfile.TemporaryDirectory()
    library.converters.TransformersConverter(hub_name).convert(
        folder.name, quantization="int8", force=True
    )

    def load(threads: int) -> Runner:
        encoder = library.Encoder(folder.name, compute_type="int8", intra_threads=threads)

        def run(ids: Any, mask: Any) -> Any:
            lengths = mask.sum(1).tolist()
            tokens = [row[:n] for row, n in zip(ids.tolist(), lengths, strict=True)]
            states = np.asarray(encoder.forward_batch(tokens).last_hidden_state)
            return np.stack([row[:n].mean(0) for row, n in zip(states, lengths, strict=True)])

        return run

    return load


@cache
def prepare(
    name: str, store: Path | None
) -> tuple[workloads.Workload, qrt.Model, dict[str, Loader]]:
    w = MODELS[name]()
    small = quantized(w.module, w.calibration, store)
    with contextlib.redirect_stdout(sys.stderr):
        loaders = {
            peer: make(w.module, w.calibration, w.convolutional, store)
            for peer, make in PEERS.items()
        }
        if name in TEXT_MODELS:
            loaders["ctranslate2"] = ctranslate2_int8(TEXT_MODELS[name])
    return w, small, loaders


def text_inputs(hub_name: str, case: str) -> list[Batch]:
    """Batches have whole quotations of any length, cut off at 256 tokens."""
    tokenize = partial(
        workloads.load("AutoTokenizer", hub_name),
        padding=True,
        truncation=True,
        return_tensors="pt",
    )
    texts = workloads.quotations(0, sys.maxsize)[:SENTENCES]
    number, kind = case.split()
    if kind == "tokens":
        groups = [[" ".join(texts[first:])] for first in range(8)]
    else:
        texts = sorted(texts, key=len) if kind == "sorted" else texts
        groups = [texts[first : first + BATCH] for first in range(0, SENTENCES, BATCH)]
    longest = int(number) if kind == "tokens" else 256
    return [
        (t.input_ids, t.attention_mask) for t in (tokenize(g, max_length=longest) for g in groups)
    ]


def over_all(run: Runner, *batches: Batch) -> Any:
    return np.concatenate([np.asarray(run(*batch)) for batch in batches])


def check_shape(ours: Any, theirs: Any) -> None:
    """The peers' int8 MobileNet and DenseNet are mostly noise: see tools/accuracy."""
    if ours.shape != theirs.shape:
        raise AssertionError("the outputs differ in shape")


def model_cases(setting: Setting, name: str, wanted: list[str]) -> Iterator[Case]:
    w, small, loaders = prepare(name, setting.store(f"trained {name}"))
    runners = {peer: load(setting.threads) for peer, load in loaders.items()}
    runners = {QRT: partial(small, device=setting.device), **runners}
    check = check_shape if w.convolutional else check_alike
    for case in wanted:
        note = ""
        draws: list[list[Batch]]
        if name not in TEXT_MODELS:
            draws = [[(x[None],)] for x in w.held_out[0][0]]
        elif "tokens" in case:
            draws = [[batch] for batch in text_inputs(TEXT_MODELS[name], case)]
        else:  # Batches differ in length, so each call takes the same ones.
            draws = [text_inputs(TEXT_MODELS[name], case)[1 :: 4 if setting.quick else 2]]
            real = sum(mask.sum() for _, mask in draws[0]) / sum(
                mask.numel() for _, mask in draws[0]
            )
            note = f"{len(draws[0])} batches, {real:.0%} real tokens"
        contenders = {
            engine: Contender(partial(over_all, run), list) for engine, run in runners.items()
        }
        yield Case(f"{name}, {case}", contenders, check, partial(next, cycle(draws)), note=note)


def cases(setting: Setting) -> Iterator[Case]:
    for name in MODELS:
        listed = TEXT_CASES if name in TEXT_MODELS else ["batch 1"]
        if wanted := [case for case in listed if setting.wants(f"{name}, {case}")]:
            with torch.no_grad():
                yield from model_cases(setting, name, wanted)
