"""The attention op, its recognition in modules, and sessions that skip padding."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import qrt

torch = pytest.importorskip("torch")
F = torch.nn.functional


def ops_of(model):
    return [node.op for node in model.nodes()]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masks", ["", "mask", "bias", "mask bias"])
def test_the_op_agrees_with_pytorch(masks, causal):
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, n, heads, 24) for n, heads in ((70, 6), (83, 2), (83, 2)))
    given = {"mask": torch.rand(2, 1, 70, 83) < 0.7, "bias": torch.randn(6, 1, 83)}
    given = {name: given[name] for name in masks.split()}
    added = given.get("bias", torch.zeros(())).double().expand(2, 6, 70, 83)
    added = added.masked_fill(~given.get("mask", torch.tensor(True)), -math.inf)
    if causal:
        added = added.masked_fill(torch.ones(70, 83).triu(1).bool(), -math.inf)
    wanted = F.scaled_dot_product_attention(
        *(x.double().transpose(1, 2) for x in (q, k, v)), added, enable_gqa=True
    )
    got = qrt.attention(q, k, v, **given, causal=causal)
    np.testing.assert_allclose(got, wanted.transpose(1, 2), atol=3e-6)


def test_silu_weights_agree_with_pytorch():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 70, 3, 24, dtype=torch.float64)
    bias, mask = torch.randn(70, 70), torch.rand(2, 1, 1, 70) < 0.7
    bias[5, 0], mask[..., 0] = 9000, True  # In a softmax this would hide the other keys.
    weights = F.silu(torch.einsum("bnhd,bmhd->bhnm", q, k) * 0.2 + bias).tril() * mask
    wanted = torch.einsum("bhnm,bmhd->bnhd", weights, v)
    operands = (x.float() for x in (q, k, v))
    got = qrt.attention(*operands, mask, bias, scale=0.2, causal=True, weights="silu")
    np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-5)


def decibels(exact, got):
    exact = np.asarray(exact, np.float64)
    return 10 * np.log10(np.square(exact).sum() / np.square(exact - np.asarray(got)).sum())


@pytest.mark.parametrize(("keys", "depth"), [(1, 8), (83, 24), (512, 64), (300, 201), (20000, 32)])
@pytest.mark.parametrize("sharpness", [0, 1, 4])
def test_int16_is_close_to_float(keys, depth, sharpness, rng):
    """As in trained models, rows differ much in size, and one key draws most of the weight."""
    q = sharpness * rng.standard_normal((1, 9, 2, depth), np.float32)
    k, v = rng.standard_normal((2, 1, keys, 2, depth), np.float32)
    v = (v + 1) * np.exp(2 * rng.standard_normal((keys, 1, 1), np.float32))
    bias = np.where(np.arange(keys), 0, 10).astype(np.float32)
    exact = qrt.attention(q, k, v, bias=bias)
    assert decibels(exact, qrt.attention(q, k, v, bias=bias, int16=True)) > 42


@pytest.mark.parametrize("depth", [64, 65, 256, 1100])
def test_int16_sums_cannot_overflow(depth, device):
    """Every code is as large as it can be."""
    x = np.full((1, 300, 1, depth), np.nextafter(np.float32(2), 0))
    v = x * np.where(np.arange(300) == 0, -1, 1)[:, None, None].astype(np.float32)
    k = np.where(v < 0, x / 4, x)
    np.testing.assert_allclose(qrt.attention(x[:, :2], k, v, int16=True, device=device), 2, 1e-3)


def test_int16_gives_nan_to_the_queries_that_see_an_infinity(rng):
    for operand in range(3):
        qkv = rng.standard_normal((3, 1, 6, 1, 8), np.float32)
        qkv[operand, 0, 3, 0, 5] = np.inf
        spoiled = np.isnan(qrt.attention(*qkv, causal=True, int16=True)).all(-1).ravel()
        assert list(spoiled) == [i == 3 or (operand > 0 and i > 3) for i in range(6)]


def test_a_stored_model_keeps_its_bits(device):
    """It holds one layer for a query, a key and a value, and attention on int16."""
    model = qrt.load(Path(__file__).parents[1] / "data" / "int16-attention.safetensors")
    y = model(np.arange(24, dtype=np.float32).reshape(1, 3, 8) % 5 - 2, device=device)
    assert np.asarray(y)[0, 2, 1].tobytes().hex() == "53310e3f5c76da3e5a66703fb82fd93d"


@pytest.mark.parametrize("int16", [False, True])
def test_a_hidden_key_changes_no_bit_whatever_it_holds(int16):
    attention = partial(qrt.attention, int16=int16)
    rng = np.random.default_rng(0)
    q, k, v = rng.standard_normal((3, 1, 40, 2, 16), np.float32)
    seen = np.arange(40) % 3 > 0
    wanted = np.asarray(attention(q, k[:, seen], v[:, seen]))
    k[:, ~seen], v[:, ~seen] = np.inf, np.nan
    least = np.where(seen, 0, np.finfo(np.float32).min).astype(np.float32)
    assert np.array_equal(attention(q, k, v, seen), wanted)
    assert np.array_equal(attention(q, k, v, bias=least), wanted)


def test_bad_shapes_are_named():
    x = np.zeros((1, 4, 3, 8), np.float32)
    with pytest.raises(ValueError, match="G divides H"):
        qrt.attention(x, x[:, :, :2], x[:, :, :2])
    with pytest.raises(ValueError, match=r"mask has shape \[5\].*here \[1, 3, 4, 4\]"):
        qrt.attention(x, x, x, np.ones(5, bool))
    with pytest.raises(ValueError, match='with int16 it must be "softmax"'):
        qrt.attention(x, x, x, weights="silu", int16=True)


def by_function(q, k, v, keep):
    return F.scaled_dot_product_attention(q, k, v, keep[:, None, None, :])


def by_causal_function(q, k, v, keep):
    earlier = torch.arange(q.size(2))[:, None] >= torch.arange(q.size(2))
    return F.scaled_dot_product_attention(q, k, v, keep[:, None, None, :] & earlier)


def by_adding(q, k, v, keep):
    added = (1 - keep.float())[:, None, None, :] * torch.finfo(torch.float32).min
    return (q @ k.transpose(2, 3) / math.sqrt(8) + added).softmax(-1) @ v


def by_filling(q, k, v, keep):
    scores = (q * 0.3) @ k.transpose(2, 3)
    return scores.masked_fill(~keep[:, None, None, :], -1e9).softmax(-1) @ v


def by_repeating_heads(q, k, v, keep):
    k, v = (x[:, :2, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (k, v))
    return by_adding(q, k, v, keep)


POOLINGS = {
    "first": lambda h, keep: h[:, 0],
    "last": lambda h, keep: h[:, -1],
    "mean": lambda h, keep: (h * keep[..., None]).sum(1) / keep.sum(1, keepdim=True).clamp(min=1),
    "max": lambda h, keep: h.masked_fill(~keep[..., None], -1e9).amax(1),
}


class Encoder(torch.nn.Module):
    def __init__(self, attend, pool, gives_tokens=False):
        super().__init__()
        torch.manual_seed(0)
        self.attend, self.pool, self.gives_tokens = attend, pool, gives_tokens
        self.words = torch.nn.Embedding(50, 32)
        widths = [(32, 96), (32, 32), (32, 80), (80, 32)]
        self.layers = torch.nn.ModuleList(
            torch.nn.ModuleList(torch.nn.Linear(*each) for each in widths) for _ in range(2)
        )

    def forward(self, ids):
        h, keep = self.words(ids), ids != 0
        for qkv, out, up, down in self.layers:
            q, k, v = qkv(h).unflatten(2, (3, 4, 8)).permute(2, 0, 3, 1, 4)
            attended = self.attend(q, k, v, keep).transpose(1, 2).flatten(2)
            h = F.layer_norm(h + out(attended), [32])
            h = F.layer_norm(h + down(F.gelu(up(h))), [32])
        return (self.pool(h, keep), h) if self.gives_tokens else self.pool(h, keep)


def padded(batch, length, seed):
    """Padding follows the tokens, or comes first, or lies among them, or is all that there is."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(1, 50, (batch, length))
    for row, count in enumerate(rng.integers(0, length, batch)):
        hidden = [slice(length - count, None), slice(count), slice(count, None, 2)][row % 3]
        ids[row, hidden] = 0
    ids[batch // 2 : batch // 2 + seed % 2] = 0
    return torch.from_numpy(ids)


def imported(attend, pool, **options):
    module = Encoder(attend, POOLINGS[pool], **options).eval()
    return module, qrt.from_torch(module, (padded(3, 9, 0),))


@pytest.mark.parametrize(
    ("attend", "pool"),
    [
        (by_function, "first"),
        (by_causal_function, "last"),
        (by_adding, "mean"),
        (by_filling, "max"),
        (by_repeating_heads, "last"),
    ],
)
def test_skipping_padding_changes_no_bit(attend, pool):
    module, model = imported(attend, pool)
    assert ops_of(model).count("attention") == 2
    assert not {"bmm", "softmax"} & set(ops_of(model))
    whole = imported(attend, pool, gives_tokens=True)[1]
    rules = [qrt.Rule(op="linear", precision="dynamic", equalize="never")]
    quantize = partial(qrt.quantize_model, batches=[(padded(8, 12, 0),)], rules=rules, min_snr_db=0)
    small, whole_small = quantize(model), quantize(whole)
    for seed, shape in enumerate([(7, 23), (40, 70), (1, 5), (5, 2), (9, 131)]):
        ids = padded(*shape, seed)
        np.testing.assert_allclose(model(ids), module(ids).detach(), atol=2e-5)
        for skipping, computing in (model, whole), (small, whole_small):
            assert np.array_equal(skipping(ids, device="cpu"), computing(ids, device="cpu")[0])


def test_a_query_whose_keys_are_all_filled_in_takes_their_mean():
    class Attend(torch.nn.Module):
        def forward(self, q, v, keep):
            return by_filling(q, q, v, keep)

    torch.manual_seed(0)
    inputs = 9 * torch.randn(2, 1, 6, 8), torch.randn(2, 1, 6, 8), torch.zeros(2, 6, dtype=bool)
    model = qrt.from_torch(Attend().eval(), inputs)
    assert "attention" in ops_of(model)
    np.testing.assert_allclose(np.asarray(model(*inputs))[:, :, 0], inputs[1].mean(2), atol=1e-6)


def test_padding_is_not_computed():
    """Only a token that is computed can spoil the mean, since infinity times zero is NaN."""
    module = Encoder(by_function, POOLINGS["mean"]).eval()
    table = module.words.weight.detach()
    table[0] = 3e38
    ids = torch.tensor([[4, 5, 0, 0], [1, 2, 3, 0]])
    model = qrt.from_torch(module, (ids + 1,))
    assert module(ids).isnan().all()
    table[0] = 0
    np.testing.assert_allclose(model(ids, device="cpu"), module(ids).detach(), atol=2e-5)


def test_quantizing_makes_attention_int16_unless_a_rule_keeps_it():
    model, batches = imported(by_function, "mean")[1], [(padded(8, 12, 0),)]
    for rules, wanted in ([], True), ([qrt.Rule(op="attention", precision="float")], None):
        nodes = qrt.quantize_model(model, batches, rules=rules).nodes()
        assert [n.attributes.get("int16") for n in nodes if n.op == "attention"] == 2 * [wanted]


def test_the_report_says_how_to_skip_padding():
    batches = [(padded(8, 12, 2 * seed),) for seed in range(4)]
    for gives_tokens in (False, True):
        model = imported(by_function, "first", gives_tokens=gives_tokens)[1]
        assert ("outputs=[...]" in str(qrt.quantize_model(model, batches).report())) == gives_tokens
