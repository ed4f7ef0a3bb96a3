"""Ops that run within a layer, layers that become one, and constants that fold into them."""

import json

import numpy as np
import pytest
from quantizer_graphs import Builder
from support import assert_same

import qrt

RULES = {
    "float": [qrt.Rule(precision="float")],
    "dynamic": [],
    "static": [qrt.Rule(precision="int8")],
}


def traced_ops(model, x, path):
    with qrt.Trace() as trace:
        model(x, device="cpu")
    trace.save(path)
    events = json.loads(path.read_text())["traceEvents"]
    return [e["args"]["op"] for e in events if e.get("cat") == "op"]


def norm(b, x):
    weight, bias = b.random.normal(size=(2, b.graph.node(x).shape[-1]))
    return b.op("layer_norm", x, b.constant(weight), b.constant(bias))


def gated_block(b, x, hidden=200):
    normed = norm(b, x)
    gate = b.op("silu", b.linear(normed, hidden))
    return b.op("add", x, b.linear(b.op("mul", gate, b.linear(normed, hidden)), 72))


def norm_as_residual(b, x):
    normed = norm(b, x)
    return b.op("add", b.linear(normed, 72), normed)


def through_views(b, x):
    turned = b.op("permute", b.linear(x, 70), order=[1, 0])
    return b.op("permute", b.op("tanh", b.op("hardswish", turned)), order=[1, 0])


def long_chain(b, x):
    y = b.linear(x, 72)
    for op in ("gelu", "sigmoid", "gelu", "tanh", "silu"):
        y = b.op(op, y)
    return b.op("sub", x, y)


def read_twice(b, x):
    y = b.linear(x, 40)
    return b.op("cat", b.op("gelu", y), y, b.op("silu", b.linear(x, 24)), axis=1)


def gate_that_comes_later(b, x):
    return b.op("mul", b.linear(x, 72), b.op("softmax", x, axis=1))


def one_output(b, x):
    return b.op("sigmoid", b.linear(norm(b, x), 1))


@pytest.fixture
def threads():
    yield qrt.set_num_threads
    qrt.set_num_threads(0)


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize(
    "block",
    [
        gated_block,
        norm_as_residual,
        through_views,
        long_chain,
        read_twice,
        gate_that_comes_later,
        one_output,
    ],
)
def test_fusing_changes_no_bit(block, kind, rng, threads):
    b = Builder()
    x = rng.standard_normal((700, 72), np.float32)
    model = qrt.quantize_model(b.model(block(b, b.input("x", 72))), [(x,)], rules=RULES[kind])
    for rows in (1, 7, 50, 700):
        wanted = model(x[:rows], device="reference")
        for count in (1, 3):
            threads(count)
            assert_same(model(x[:rows], device="cpu"), wanted)


def test_threads_that_share_rows_normalize_them_once(rng, threads):
    b = Builder()
    x = rng.standard_normal((90, 1000), np.float32)
    model = b.model(b.op("gelu", b.linear(norm(b, b.input("x", 1000)), 1500)))
    model = qrt.quantize_model(model, [(x,)])
    threads(4)
    for rows in (2, 11, 90):
        assert_same(model(x[:rows], device="cpu"), model(x[:rows], device="reference"))


def test_activations_follow_every_kind_of_convolution(rng):
    b = Builder()
    y = b.op("hardswish", b.conv(b.input("x", 3, 18, 18), 32))
    model = b.model(b.op("silu", b.conv(b.op("hardswish", b.conv(y, 32)), 5)))
    x = rng.standard_normal((4, 3, 18, 18), np.float32)
    for each in model, qrt.quantize_model(model, [(x,)], rules=RULES["static"]):
        assert_same(each(x, device="cpu"), each(x, device="reference"))


@pytest.mark.parametrize("channels", [24, 300])
def test_activations_follow_a_depthwise_convolution(channels, rng, threads):
    b = Builder()
    weight = b.constant(rng.standard_normal((channels, 1, 3, 3)))
    y = b.op("conv2d", b.input("x", channels, 20, 20), weight, padding=1, groups=channels)
    model = b.model(b.op("silu", b.conv(b.op("hardswish", y), 16)))
    x = rng.standard_normal((2, channels, 20, 20), np.float32)
    for count in (1, 3):
        threads(count)
        assert_same(model(x, device="cpu"), model(x, device="reference"))


def test_a_transposed_activation_covers_the_tokens_that_a_convolution_mixes(rng):
    b = Builder()
    tokens = b.op("reshape", b.linear(b.input("x", 8, 16), 16), shape=["batch", 8, 2, 8])
    weight = b.constant(rng.standard_normal((8, 1, 3, 3)))
    mixed = b.op("conv2d", tokens, weight, padding=1, groups=8)
    turned = b.op("silu", b.op("permute", mixed, order=[0, 2, 3, 1]))
    model = b.model(b.op("slice", b.op("permute", turned, order=[0, 3, 1, 2]), axis=1, end=1))
    x = rng.standard_normal((3, 8, 16), np.float32)
    assert_same(model(x, device="cpu"), model(x, device="reference"))


def test_a_gated_block_is_three_launches(rng, tmp_path):
    b = Builder()
    x = rng.standard_normal((40, 72), np.float32)
    model = qrt.quantize_model(b.model(gated_block(b, b.input("x", 72))), [(x,)])
    assert traced_ops(model, x, tmp_path / "trace.json") == 3 * ["dynamic_linear"]
    reasons = {run.op: run.reason for run in model.profile(x, device="cpu", runs=1)}
    assert all("runs within" in reasons[op] for op in ("layer_norm", "silu", "mul"))


@pytest.mark.parametrize(
    ("shape", "folds"), [((24,), True), ((1, 1, 24), True), ((24, 1), False), ((24, 24), False)]
)
def test_a_constant_for_each_channel_folds_into_the_layer(shape, folds, rng):
    b = Builder()
    x, gains = rng.standard_normal((3, 24, 24), np.float32), rng.standard_normal(shape, np.float32)
    weight, bias = rng.standard_normal((24, 24), np.float32), rng.standard_normal(24, np.float32)
    given = b.input("x", 24, 24)
    layer = b.op("linear", given, b.constant(weight), b.constant(bias))
    model = b.model(b.op("add", given, b.op("mul", b.constant(gains), layer)))
    assert (model.op_counts() == {"linear": 1}) == folds
    np.testing.assert_allclose(model(x), x + gains * (x @ weight.T + bias), atol=2e-5)


def attention_block(columns=(1, 1, 1)):
    b = Builder()
    x = b.input("x", 12, 64)
    parts = [
        b.linear(x, 32, columns=each, name=f"block.{name}")
        for name, each in zip(("query", "key", "value"), columns, strict=True)
    ]
    heads = [b.op("reshape", part, shape=["batch", 12, 2, 16]) for part in parts]
    return b.model(b.op("attention", *heads))


def layer_names(model):
    return [node.name for node in model.nodes() if node.op == "linear"]


def test_query_key_and_value_become_one_layer(rng, tmp_path):
    sizes = np.exp(rng.standard_normal(64))
    x = (rng.standard_normal((64, 12, 64)) * sizes).astype(np.float32)
    model = attention_block(3 * [1 / sizes])
    small = qrt.quantize_model(model, [(x,)])
    assert layer_names(small) == ["block.query+key+value"]
    assert qrt.compare(model, small, [(x,)])[0].snr_db > 33
    small.save(tmp_path / "model.safetensors")
    assert_same(qrt.load(tmp_path / "model.safetensors")(x), small(x))
    one_float = qrt.quantize_model(model, [(x,)], rules=[qrt.Rule(name="*key", precision="float")])
    assert len(layer_names(one_float)) == 3


def test_they_stay_apart_where_one_balance_would_lose_accuracy(rng):
    """The values ignore the half of the channels that the queries and keys read."""
    halves = np.repeat([1, 1e-3], 32)
    x = rng.standard_normal((64, 12, 64), np.float32)
    small = qrt.quantize_model(attention_block([halves, halves, halves[::-1]]), [(x,)])
    assert layer_names(small) == ["block.query", "block.key", "block.value"]
