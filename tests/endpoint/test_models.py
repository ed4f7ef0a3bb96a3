"""Whole models: requests are joined, and each reply has the bits of its request alone."""

import numpy as np
import pytest
import torch
import torchrec
import transformers
from clients import WAIT, bits, infer_together, leaves, oracle
from models import rankers
from models.dlrm import DLRM
from models.seeded import seeded
from serving.workloads import SentenceEncoder
from torchrec.models import deepfm, dlrm

import qrt

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


def example_model(make):
    module = seeded(make)
    return module, lambda batch: module.inputs(batch, batch)


def bags(*features, weighted=False):
    configs = [
        torchrec.EmbeddingBagConfig(50, 8, f"t_{k}", feature_names=list(k)) for k in features
    ]
    return torchrec.EmbeddingBagCollection(configs, weighted)


def jagged(make, keys="abc", weighted=False):
    def inputs(batch):
        lengths = torch.randint(4, (len(keys) * batch,), dtype=torch.int32)
        values = torch.randint(50, (int(lengths.sum()),))
        weights = torch.rand(len(values)) if weighted else None
        return torch.rand(batch, 4), torchrec.KeyedJaggedTensor(
            list(keys), values, weights, lengths
        )

    return make(), inputs


def tokens(batch, length=None):
    """Of two lengths, with some padding."""
    length = length or 6 + batch % 2
    mask = torch.arange(length) < torch.randint(2, length + 1, (batch, 1))
    return torch.randint(3, 50, (batch, length)), mask.long()


def encoder(family, **sizes):
    config = transformers.AutoConfig.for_model(family, vocab_size=50, **sizes)
    return SentenceEncoder(transformers.AutoModel.from_config(config)), tokens


SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL_DLRM = ([30, 40, 50], [1, 3, 2], (13, 16, 8), (16, 1), 4)

MODELS = {
    "dlrm": lambda: example_model(lambda: DLRM("dot", *SMALL_DLRM)),
    "dcn": lambda: example_model(lambda: DLRM("cross", *SMALL_DLRM)),
    "deepfm": lambda: example_model(lambda: rankers.DeepFM(5, 20, 4, (16,))),
    "attention_ranker": lambda: example_model(lambda: rankers.AttentionRanker(50, 8, 4, 5)),
    "torchrec_dlrm": lambda: jagged(lambda: dlrm.DLRM(bags("ab", "c"), 4, [8], [8, 1])),
    "torchrec_weighted": lambda: jagged(
        lambda: deepfm.SimpleDeepFMNN(4, bags("a", "b", "c", weighted=True), 8, 4), weighted=True
    ),
    "bert": lambda: encoder("bert", **SMALL, intermediate_size=16),
    "roberta": lambda: encoder("roberta", **SMALL, intermediate_size=16),
    "gpt2": lambda: encoder("gpt2", **SMALL, use_cache=False),
    "convolutions": lambda: (
        nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1),
            nn.BatchNorm2d(8),
            nn.Hardswish(),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 8, 3, groups=8),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(8, 4),
        ),
        lambda batch: (torch.rand(batch, 3, 12, 12),),
    ),
}


def flat(arguments):
    parts = [
        [x.values(), x.lengths(), *([] if x.weights_or_none() is None else [x.weights()])]
        if isinstance(x, torchrec.KeyedJaggedTensor)
        else x
        for x in arguments
    ]
    return [np.ascontiguousarray(x) for x in leaves(parts)]


@pytest.mark.parametrize("name", MODELS)
def test_joined_replies_have_the_bits_of_each_request_alone(triton, serve, name):
    torch.manual_seed(0)
    module, inputs = MODELS[name]()
    floats = qrt.from_torch(module.eval(), inputs(5))
    calibration = [inputs(64) for _ in range(4)]
    static = qrt.quantize_model(floats, calibration, rules=[qrt.Rule(precision="int8")])
    calls = [inputs(batch) for batch in (1, 2, 3, 4, 1, 6, 7, 40)]
    for model in (floats, qrt.quantize_model(floats, calibration), static):
        served = serve(model, WAIT)
        requests = [dict(zip(model.inputs, flat(call), strict=True)) for call in calls]
        replies = infer_together(triton, "grpc", served, requests)
        assert [bits(reply) for reply in replies] == [bits(oracle(model, *call)) for call in calls]
        assert triton.statistics(served)["execution_count"] <= 4, triton.log.read_text()[-900:]


class Pooled(nn.Module):
    def __init__(self, inner, pool):
        super().__init__()
        self.inner, self.pool = inner, pool

    def forward(self, ids, mask):
        return self.pool(self.inner, ids, mask)


def states(inner, ids, mask):
    return inner(ids, attention_mask=mask).last_hidden_state


@pytest.mark.parametrize(
    "pool, is_padded",
    [
        (lambda m, ids, mask: SentenceEncoder(m)(ids, mask), True),
        (lambda m, ids, mask: states(m, ids, mask)[:, 0], True),
        (lambda m, ids, mask: (states(m, ids, mask) * mask[..., None]).mean(1), False),
        (lambda m, ids, mask: states(m, ids, mask)[:, -1], False),
        (lambda m, ids, mask: states(m, ids, 1 - mask)[:, 0], False),
    ],
    ids=["masked mean", "first token", "mean of all", "last token", "inverted mask"],
)
def test_sequences_are_padded_only_where_that_changes_no_bit(triton, serve, pool, is_padded):
    torch.manual_seed(0)
    module = Pooled(MODELS["bert"]()[0].inner, pool).eval()
    floats = qrt.from_torch(module, tokens(5))
    model = qrt.quantize_model(floats, [tokens(64)], rules=[qrt.Rule(precision="dynamic")])
    calls = [tokens(1 + length % 3, length) for length in range(9, 17)]
    requests = [dict(zip(model.inputs, flat(call), strict=True)) for call in calls]
    served = serve(model, WAIT)
    replies = infer_together(triton, "grpc", served, requests)
    assert [bits(reply) for reply in replies] == [bits(oracle(model, *call)) for call in calls]
    assert (triton.statistics(served)["execution_count"] < len(calls)) == is_padded
