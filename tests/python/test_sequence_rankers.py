"""Rankers of histories: their layouts, their masks, and the tokens that they leave out."""

import math

import numpy as np
import pytest

import qrt

torch = pytest.importorskip("torch")
models = pytest.importorskip("models")
F = torch.nn.functional

SIZES = {"rows": 50, "dim": 32, "length": 40, "heads": 2}


def attentions(model):
    return [node for node in model.nodes() if node.op == "attention"]


@pytest.mark.parametrize("name", ["sasrec", "hstu"])
def test_a_ranker_becomes_causal_attention_without_transpositions(name):
    module = getattr(models, name)(**SIZES)
    model = qrt.from_torch(module, module.inputs(3))
    assert [(node.shape, node.attributes["causal"]) for node in attentions(model)] == [
        ((3, 40, 2, 16), True)
    ] * 2
    assert not {"permute", "conv2d", "softmax"} & {node.op for node in model.nodes()}
    for batch in (1, 9):
        inputs = module.inputs(batch, batch)
        np.testing.assert_allclose(model(*inputs), module(*inputs).detach(), atol=1e-5)


def ones(x):
    return torch.ones(x.size(2), x.size(2))


def steps(x):
    return torch.arange(x.size(2))


@pytest.mark.parametrize(
    ("mask", "is_causal"),
    [
        (lambda x: ones(x).tril().bool(), True),
        (lambda x: steps(x)[:, None] >= steps(x), True),
        (lambda x: (ones(x) * -math.inf).triu(1), True),
        (lambda x: (1 - ones(x).tril()) * -10000, True),
        (lambda x: ones(x).tril().bool() & (x[:, :1, None, :, 0] > -1), True),
        (lambda x: (1 - ones(x).tril()) * -3, False),
        (lambda x: ones(x).tril(1).bool(), False),
        (lambda x: ones(x).tril(-1).bool(), False),
        (lambda x: ones(x).triu().bool(), False),
        (lambda x: ones(x).tril().bool()[:1], False),
    ],
)
def test_only_a_causal_mask_is_read_as_one(mask, is_causal):
    class Attend(torch.nn.Module):
        def forward(self, x):
            x = x.unflatten(2, (3, 8)).transpose(1, 2)
            return F.scaled_dot_product_attention(x, x, x, mask(x))

    torch.manual_seed(0)
    x = torch.randn(2, 7, 24)
    model = qrt.from_torch(Attend().eval(), (x,))
    assert attentions(model)[0].attributes["causal"] == is_causal
    np.testing.assert_allclose(model(x), Attend()(x), atol=1e-5)
