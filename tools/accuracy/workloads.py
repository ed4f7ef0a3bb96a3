"""Trained models, with real calibration data, held-out data, and a score against float."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from quantize_resnet import CALIBRATION, HELD_OUT, crops
from torch import nn

from .engines import Batch

# Quotations, from Debian's package "fortunes".
TEXTS = [Path("/usr/share/games/fortunes", name) for name in ("literature", "people", "politics")]
CALIBRATION_TEXTS, HELD_OUT_TEXTS, BATCH = 128, 256, 16


@dataclass
class Workload:
    module: nn.Module
    calibration: Sequence[Batch]
    held_out: Sequence[Batch]
    # From what `keep` gives for all held-out batches: the engine's, then the float model's.
    score: Callable[[Any, Any], str]
    keep: Callable[[Any, int], Any] = lambda output, _: output
    convolutional: bool = False


def cosines(got: Any, exact: Any) -> str:
    each = torch.cosine_similarity(got.double(), exact.double())
    return f"cosine {each.mean():.4f}, worst {each.min():.4f}"


def agreement(got: Any, exact: Any) -> str:
    return f"{(got == exact).double().mean():.1%} of {len(exact)} agree"


def perplexity(got: Any, exact: Any) -> str:
    return f"perplexity {(got.mean() - exact.mean()).exp() - 1:+.2%}"


def logits(got: Any, exact: Any) -> str:
    decibels = 10 * torch.log10(exact.square().sum() / (got - exact).square().sum())
    return f"{decibels:.1f} dB, {agreement(got.argmax(1), exact.argmax(1))}"


def top_100(got: Any, exact: Any) -> str:
    best = [set(scores.flatten().topk(100).indices.tolist()) for scores in (got, exact)]
    return f"{len(best[0] & best[1])} of the top 100"


class Wrapper(nn.Module):
    """Gives a library's model plain arguments and one output."""

    def __init__(self, inner: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.inner, self.call = inner, call
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.inner, *inputs)


def load(kind: str, name: str, **settings: Any) -> Any:
    return getattr(import_module("transformers"), kind).from_pretrained(name, **settings)


def quotations(shorter: int, longer: int) -> list[str]:
    """Those with a number of characters between the two, shuffled."""
    items = [item for path in TEXTS for item in path.read_text().split("\n%\n")]
    texts = sorted({re.sub(r"\s+", " ", x).strip() for x in items if shorter < len(x) < longer})
    random.Random(0).shuffle(texts)
    return texts


def text_batches(name: str) -> tuple[Any, list[Batch], list[Batch]]:
    tokenizer = load("AutoTokenizer", name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = quotations(60, 200)
    batches: list[Batch] = []
    for first in range(0, CALIBRATION_TEXTS + HELD_OUT_TEXTS, BATCH):
        tokens = tokenizer(texts[first : first + BATCH], padding=True, return_tensors="pt")
        batches.append((tokens.input_ids, tokens.attention_mask))
    return tokenizer, batches[: CALIBRATION_TEXTS // BATCH], batches[CALIBRATION_TEXTS // BATCH :]


def mean_pooled(model: Any, ids: Any, mask: Any) -> Any:
    states = model(ids, attention_mask=mask).last_hidden_state
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def text_logits(model: Any, ids: Any, mask: Any) -> Any:
    return model(ids, attention_mask=mask).logits


def sentence_encoder(name: str) -> Workload:
    _, calibration, held_out = text_batches(name)
    return Workload(Wrapper(load("AutoModel", name), mean_pooled), calibration, held_out, cosines)


def masked_tokens(name: str) -> Workload:
    tokenizer, calibration, held_out = text_batches(name)
    random_bits = torch.Generator().manual_seed(0)
    for ids, _ in (*calibration, *held_out):
        ordinary = ~torch.isin(ids, torch.tensor(tokenizer.all_special_ids))
        chosen = torch.rand(ids.shape, generator=random_bits) < 0.15
        ids[ordinary & chosen] = tokenizer.mask_token_id

    def keep(output: Any, batch: int) -> Any:
        return output[held_out[batch][0] == tokenizer.mask_token_id].argmax(-1)

    module = Wrapper(load("AutoModelForMaskedLM", name), text_logits)
    return Workload(module, calibration, held_out, agreement, keep)


def labels(kind: str, name: str) -> Workload:
    _, calibration, held_out = text_batches(name)

    def keep(output: Any, batch: int) -> Any:
        return (output[held_out[batch][1] == 1] if output.ndim == 3 else output).argmax(-1)

    return Workload(Wrapper(load(kind, name), text_logits), calibration, held_out, agreement, keep)


def next_tokens(name: str) -> Workload:
    _, calibration, held_out = text_batches(name)

    def keep(output: Any, batch: int) -> Any:
        ids, real = held_out[batch][0][:, 1:], held_out[batch][1][:, 1:] == 1
        return nn.functional.cross_entropy(output[:, :-1][real], ids[real], reduction="none")

    module = Wrapper(load("AutoModelForCausalLM", name, use_cache=False), text_logits)
    return Workload(module, calibration, held_out, perplexity, keep)


def photographs() -> tuple[list[Batch], list[Batch]]:
    """Calibration batches mix their photographs, as a user's would."""
    calibration = torch.stack(crops(CALIBRATION, 16, seed=0), 1).flatten(0, 1).split(10)
    return [(x,) for x in calibration], [(x,) for x in crops(HELD_OUT, 8, seed=1)]


def image_encoder(name: str) -> Workload:
    module = Wrapper(load("AutoModel", name), lambda model, x: model(x).pooler_output)
    return Workload(module, *photographs(), cosines)


def image_labels(name: str) -> Workload:
    inner = load("AutoModelForImageClassification", name)
    return Workload(Wrapper(inner, lambda model, x: model(x).logits), *photographs(), logits)


def image_classifier(name: str) -> Workload:
    module = import_module("timm").create_model(name, pretrained=True).eval()
    return Workload(module, *photographs(), logits, convolutional=True)


def ranker() -> Workload:
    """Trained here, on generated counts with log-normal tails, of which it sees the raw values."""
    torch.manual_seed(0)
    counts = (torch.randn(70_000, 16) * torch.linspace(0.5, 2, 16) + torch.randn(16) + 2).exp()
    x = torch.cat([counts.floor(), torch.randn(len(counts), 16)], 1)
    odds = torch.cat([counts.log1p(), x[:, 16:]], 1) @ torch.randn(32, 1) / 3
    clicks = (odds - odds.mean()).sigmoid().bernoulli()
    layers = nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)
    module = nn.Sequential(nn.BatchNorm1d(32), *layers)
    optimizer = torch.optim.Adam(module.parameters(), 2e-3)
    with torch.enable_grad():
        for _ in range(600):
            rows = torch.randint(50_000, (512,))
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(module(x[rows]), clicks[rows]).backward()
            optimizer.step()
    calibration = [(batch,) for batch in x[:512].split(64)]
    return Workload(module.eval(), calibration, [(x[50_000:],)], top_100)


SST_2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "all-MiniLM-L6-v2": partial(sentence_encoder, "sentence-transformers/all-MiniLM-L6-v2"),
    "all-mpnet-base-v2": partial(sentence_encoder, "sentence-transformers/all-mpnet-base-v2"),
    "e5-small-v2": partial(sentence_encoder, "intfloat/e5-small-v2"),
    "BERT-base": partial(sentence_encoder, "google-bert/bert-base-uncased"),
    "ViT-base": partial(image_labels, "google/vit-base-patch16-224"),
    "dinov2-small": partial(image_encoder, "facebook/dinov2-small"),
    "roberta-base": partial(masked_tokens, "FacebookAI/roberta-base"),
    "distilbert sst-2": partial(labels, "AutoModelForSequenceClassification", SST_2),
    "bert-base-NER": partial(labels, "AutoModelForTokenClassification", "dslim/bert-base-NER"),
    "distilgpt2": partial(next_tokens, "distilbert/distilgpt2"),
    "ranker": ranker,
    "resnet18": partial(image_classifier, "resnet18.a1_in1k"),
    "resnet50": partial(image_classifier, "resnet50.a1_in1k"),
    "densenet121": partial(image_classifier, "densenet121.ra_in1k"),
    "mobilenetv2": partial(image_classifier, "mobilenetv2_100.ra_in1k"),
    "mobilenetv3": partial(image_classifier, "mobilenetv3_large_100.ra_in1k"),
}
