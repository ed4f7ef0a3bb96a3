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


@pytest.mark.parametrize("batch_first", [False, True])
def test_an_encoder_keeps_only_its_padding_mask(batch_first):
    class Ranker(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            layer = torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=batch_first)
            self.encoder = torch.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)

        def forward(self, x, padding):
            later = torch.ones(x.size(1), x.size(1), dtype=torch.bool).triu(1)
            axes = (0, 0) if batch_first else (0, 1)
            return self.encoder(x.transpose(*axes), later, padding).transpose(*axes)

    module = Ranker().eval()
    inputs = torch.randn(3, 9, 16), torch.arange(9) >= torch.tensor([[9], [2], [5]])
    model = qrt.from_torch(module, inputs)
    (attention,) = attentions(model)
    shapes = {node.value: node.shape for node in model.nodes()}
    assert attention.attributes["causal"]
    assert shapes[attention.inputs[4]] == (3, 2, 1, 9)
    assert not module.encoder._forward_pre_hooks
    np.testing.assert_allclose(model(*inputs), module(*inputs).detach(), atol=1e-5)


def test_an_encoder_may_have_a_forward_of_its_own():
    class Encoder(torch.nn.TransformerEncoder):
        def forward(self, x):
            return super().forward(x)

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
    module, x = Encoder(layer, 1).eval(), torch.randn(3, 9, 16)
    np.testing.assert_allclose(qrt.from_torch(module, (x,))(x), module(x).detach(), atol=1e-5)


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


class WithStates(torch.nn.Module):
    """Also gives every block's tokens, so that none is skipped."""

    def __init__(self, ranker):
        super().__init__()
        self.ranker = ranker

    def forward(self, *inputs):
        states = []
        with self.ranker.blocks[-1].register_forward_hook(lambda _, __, y: states.append(y)):
            return self.ranker(*inputs), states[0]


LAYERS = {
    "float": {"precision": "float"},
    "dynamic": {"precision": "dynamic", "equalize": "never"},
    "static": {"precision": "int8", "equalize": "never"},
    "4-bit": {"precision": "dynamic", "weight_bits": 4, "group_size": 16, "equalize": "never"},
}


@pytest.mark.parametrize("name", ["sasrec", "hstu"])
def test_skipping_changes_no_bit_in_any_kind_of_layer(name):
    module = getattr(models, name)(**SIZES)
    batches = [module.inputs(16)]
    imported = [qrt.from_torch(each.eval(), batches[0]) for each in (module, WithStates(module))]
    for kind, rule in LAYERS.items():
        attention = qrt.Rule(op="attention", precision="float" if kind == "float" else "int8")
        rules = [qrt.Rule(op="linear", **rule), attention]
        skipping, whole = (
            qrt.quantize_model(m, batches, rules=rules, min_snr_db=0) for m in imported
        )
        for batch in (1, 13, 50):
            inputs = module.inputs(batch, batch)
            wanted = whole(*inputs, device="cpu")[0]
            assert np.array_equal(skipping(*inputs, device="cpu"), wanted), kind


class Picker(torch.nn.Module):
    def __init__(self, pick):
        super().__init__()
        torch.manual_seed(0)
        self.pick = pick
        self.first, self.second = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16)

    def forward(self, x, last):
        h = self.first(x.tanh()).unflatten(2, (2, 8)).transpose(1, 2)
        h = F.scaled_dot_product_attention(h, h, h, is_causal=True).transpose(1, 2).flatten(2)
        return self.pick(self.second(h), last)


@pytest.mark.parametrize(
    "pick",
    [
        lambda h, last: h[torch.arange(h.size(0)), last],
        lambda h, last: h.gather(1, last.view(-1, 1, 1).expand(-1, -1, 16)).squeeze(1),
    ],
)
def test_only_the_gathered_token_and_its_keys_are_computed(pick):
    """Static layers count the values that they compute."""
    module = Picker(pick).eval()
    x, last = torch.randn(3, 30, 16), torch.tensor([4, 29, 0])
    model = qrt.from_torch(module, (x, last))
    np.testing.assert_allclose(model(x, last, device="cpu"), module(x, last).detach(), atol=1e-6)
    rules = [qrt.Rule(op="linear", precision="int8")]
    small = qrt.quantize_model(model, [(x, last)], rules=rules, min_snr_db=0)
    small(x, last, device="cpu")
    assert sorted(each.total // 16 for each in small.saturation().values()) == [3, 5 + 30 + 1]
    with pytest.raises(IndexError):
        model(x, last + 1, device="cpu")


def test_target_attention_scores_only_real_items_and_takes_no_difference():
    module = models.seeded(lambda: models.AttentionRanker(rows=50, dim=32, history=20))
    model = qrt.from_torch(module, module.inputs(3))
    assert "sub" not in {node.op for node in model.nodes()}
    inputs = module.inputs(9, 1)
    inputs[1][4] = 0
    for got, wanted in zip(model(*inputs, device="cpu"), module(*inputs), strict=True):
        np.testing.assert_allclose(got, wanted.detach(), atol=1e-5)
    rules = [qrt.Rule(op="linear", precision="int8")]
    small = qrt.quantize_model(model, [inputs], rules=rules, min_snr_db=0)
    got = small(*inputs, device="cpu")
    assert small.saturation()["attention.2"].total == 40 * inputs[1].count_nonzero()
    assert np.array_equal(got[0], small(*inputs, device="reference")[0])


def test_without_attention_a_weight_of_zero_does_not_hide_a_nan():
    class Pooled(torch.nn.Linear):
        def forward(self, x, weights):
            return (super().forward(x) * weights[..., None]).sum(1)

    x, weights = torch.randn(3, 20, 16), torch.ones(3, 20)
    model = qrt.from_torch(Pooled(16, 16).eval(), (x, weights))
    x[1, -1], weights[:, 10:] = math.nan, 0
    assert np.isnan(model(x, weights, device="cpu")).all(1).tolist() == [False, True, False]
