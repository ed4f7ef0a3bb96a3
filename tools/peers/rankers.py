"""Rankers of ragged histories and of many items for one user, and a DLRM with 4-bit layers.

Each note gives the SNR of the scores against the float module's, for qrt and for each peer.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import models
import numpy as np
import torch
from accuracy.engines import Loader, float_peers, onnxruntime_int8, openvino_int8
from models.torch_int8 import torch_int8

import qrt

from . import whole_models
from .harness import QRT, Case, Contender, Setting, to_numpy
from .whole_models import check_alike, flat, quantized, torch_forms

ROWS, ITEMS, SINGLE_REQUESTS = 20_000, 500, 8
WIDE = {"dim": 256, "blocks": 4, "heads": 4}
SEQUENCE_MODELS: dict[str, Callable[[], Any]] = {
    "SASRec": partial(models.sasrec, rows=ROWS),
    "HSTU": partial(models.hstu, rows=ROWS),
    "SASRec wide": partial(models.sasrec, rows=ROWS, **WIDE),
    "HSTU wide": partial(models.hstu, rows=ROWS, **WIDE),
}
ONE_USER, DLRM = f"one user, {ITEMS} items", "dlrm cross"


def as_they_are(inputs: Any) -> Any:
    return inputs


def ours(model: qrt.Model, setting: Setting) -> Contender:
    return Contender(partial(model, device=setting.device), as_they_are)


def accuracy(module: Any, batch: int, contenders: dict[str, Contender]) -> str:
    held_out = [module.inputs(batch, 500 + seed) for seed in range(max(16 // batch, 1))]
    wanted = np.concatenate([to_numpy(flat(module(*inputs))[0]) for inputs in held_out])
    parts = []
    for name, c in contenders.items():
        got = np.concatenate([to_numpy(flat(c.call(*c.arguments(x)))[0]) for x in held_out])
        ratio = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
        if ratio > 1e-5 and "frozen" not in name:
            parts.append(f"{name} {-20 * np.log10(ratio):.0f} dB")
    return ", ".join(parts)


def in_turn(c: Contender) -> Contender:
    return Contender(
        lambda *requests: [c.call(*each) for each in requests],
        lambda drawn: list(map(c.arguments, drawn)),
    )


def make_case(
    setting: Setting, name: str, module: Any, batch: int, contenders: dict[str, Contender]
) -> Case:
    """The time of one history depends on its length, so several such requests count as a call."""
    seeds = count(1000 * (setting.seed + 1))
    requests = SINGLE_REQUESTS if batch == 1 and hasattr(module, "length") else 1
    return Case(
        name,
        {peer: in_turn(contender) for peer, contender in contenders.items()},
        check_alike,
        lambda: [module.inputs(batch, next(seeds)) for _ in range(requests)],
        note=accuracy(module, batch, contenders),
    )


@cache
def prepare(
    make: Callable[[], Any], store: Path | None
) -> tuple[Any, qrt.Model, Any, dict[str, Loader]]:
    """The module, its int8 forms in qrt and in PyTorch, and the other peers."""
    module = make()
    attends = not isinstance(module, models.PairRanker)
    batches = [module.inputs(16, seed) for seed in range(4 if attends else 64)]
    with contextlib.redirect_stdout(sys.stderr):
        loaders = {
            "onnxruntime int8": onnxruntime_int8(module, batches, False, store),
            "openvino int8": openvino_int8(module, batches, not attends, store, fixed_shapes=True),
            **float_peers(module, batches[0]),
        }
    if attends:
        theirs = torch.ao.quantization.quantize_dynamic(module, {torch.nn.Linear})
    else:
        theirs = torch_int8(module, batches, layers_only=True)
    return module, quantized(module, batches, store), theirs, loaders


def model_cases(
    setting: Setting, make: Callable[[], Any], title: str, batches: dict[str, int]
) -> Iterator[Case]:
    for name in filter(setting.wants, batches):
        module, small, theirs, loaders = prepare(make, setting.store(title))
        example = module.inputs(batches[name])
        contenders = {
            QRT: ours(small, setting),
            **{peer: Contender(load(setting.threads), flat) for peer, load in loaders.items()},
            **torch_forms("torch int8", theirs, example),
            **torch_forms("torch float", module, example),
        }
        if setting.quick:
            del contenders["torch int8"], contenders["torch float"]
        yield make_case(setting, name, module, batches[name], contenders)


def repeat_user(inputs: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    user, dense, items, item_dense = inputs
    return user.repeat(len(items)), dense.repeat(len(items), 1), items, item_dense


def unsplit_case(setting: Setting, name: str) -> Case:
    """A model that is given the user once for each item cannot split its layer."""
    module = models.pair_ranker()
    batches = [module.inputs(16, seed) for seed in range(64)]
    split = quantized(module, batches, setting.store(ONE_USER))
    whole = quantized(module, list(map(repeat_user, batches)), setting.store(name))
    unsplit = Contender(partial(whole, device=setting.device), repeat_user)
    return make_case(setting, name, module, ITEMS, {QRT: ours(split, setting), "unsplit": unsplit})


def static_case(setting: Setting, name: str) -> Case:
    """Default layers pass floats on, where static ones pass codes."""
    module = models.attention_ranker()
    batches = [module.inputs(256, seed) for seed in range(4)]
    static = [qrt.Rule(op="linear", precision="int8")]
    forms = {
        QRT: quantized(module, batches, setting.store("attention_ranker")),
        "static": quantized(module, batches, setting.store(name), rules=static),
    }
    return make_case(setting, name, module, 256, {n: ours(m, setting) for n, m in forms.items()})


def dlrm_cases(setting: Setting) -> Iterator[Case]:
    """The floor gives some layers 8 bits again, unless the rule also names their precision."""
    rules = {
        "4-bit layers": qrt.Rule(op="linear", weight_bits=4),
        "all layers 4-bit": qrt.Rule(op="linear", weight_bits=4, precision="dynamic"),
    }
    for title, rule in rules.items():
        names = {f"{DLRM}, {title}, batch {batch}": batch for batch in (1, 32)}
        if not any(map(setting.wants, names)):
            continue
        module, _, theirs, loaders = whole_models.prepare(DLRM, setting.store(DLRM))
        batches = [module.inputs(256, seed) for seed in range(4)]
        small = quantized(module, batches, setting.store(title), table_bits=4, rules=[rule])
        for name in filter(setting.wants, names):
            contenders = {
                QRT: ours(small, setting),
                **{peer: Contender(load(setting.threads), flat) for peer, load in loaders.items()},
                **torch_forms("torch int8", theirs, module.inputs(names[name])),
            }
            yield make_case(setting, name, module, names[name], contenders)


def cases(setting: Setting) -> Iterator[Case]:
    with torch.no_grad():
        for title, make in SEQUENCE_MODELS.items():
            batch = 8 if "wide" in title else 32
            names = {f"{title}, {SINGLE_REQUESTS} of batch 1": 1, f"{title}, batch {batch}": batch}
            yield from model_cases(setting, make, title, names)
        yield from model_cases(setting, models.pair_ranker, ONE_USER, {ONE_USER: ITEMS})
        if setting.wants(name := f"{ONE_USER}, against the unsplit graph"):
            yield unsplit_case(setting, name)
        if setting.wants(name := "target attention, batch 256, against static layers"):
            yield static_case(setting, name)
        yield from dlrm_cases(setting)
