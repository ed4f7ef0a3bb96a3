"""Which nodes a model on static codes has, and how close it comes to the float one."""

import numpy as np
import pytest
from quantizer_graphs import STATIC, Builder, bags, batches, mlp, nodes_of, snr_db, static

import qrt


def quantize(model, data=None, **settings):
    return static(model, data or batches(model), **settings)


def dtypes(model, op):
    return [node.dtype for node in nodes_of(model, op)]


def test_an_mlp_has_one_conversion_at_each_end():
    model = mlp()
    small = quantize(model)
    assert small.op_counts() == {"quantize": 1, "linear": 3, "dequantize": 1}
    assert snr_db(model, small) > 30
    assert model.op_counts() == {"linear": 3}
    direct = quantize(model, float_outputs=True)
    assert direct.op_counts() == {"quantize": 1, "linear": 3}
    assert snr_db(model, direct) > snr_db(model, small)


def test_an_unsupported_op_gets_no_conversions_of_its_own():
    b = Builder()
    added = b.op("add_scalar", b.input("x", 8), scalar=1)
    model = b.model(b.op("sub_scalar", added, scalar=1))
    rules = [qrt.Rule(precision="int8")]
    assert [n.op for n in qrt.Quantizer(model, rules=rules).observed()] == ["input", "add_scalar"]
    small = quantize(model, rules=rules)
    assert small.op_counts() == {"quantize": 1, "add_scalar": 1, "dequantize": 1, "sub_scalar": 1}
    assert "registry" in nodes_of(small, "sub_scalar")[0].note
    assert snr_db(model, small) > 30


def test_a_bmm_gets_nothing():
    b = Builder()
    x = b.input("x", 4, 4)
    model = b.model(b.op("bmm", x, b.op("permute", x, order=[0, 2, 1])))
    assert qrt.Quantizer(model).observed() == []
    small = qrt.quantize_model(model, [])
    assert small.op_counts() == small.reference().op_counts() == {"bmm": 1}


def test_attention_stays_float_between_its_layers():
    b = Builder()
    x = b.input("x", 6, 16)
    query, key, value = (b.linear(x, 16) for _ in range(3))
    scores = b.op("bmm", query, b.op("permute", key, order=[0, 2, 1]))
    weights = b.op("softmax", b.op("mul_scalar", scores, scalar=0.25), axis=-1)
    model = b.model(b.op("sigmoid", b.linear(b.op("bmm", weights, value), 1)))
    small = quantize(model)
    assert small.op_counts() == {**model.op_counts(), "quantize": 2}
    assert dtypes(small, "linear") == ["float32"] * 4
    assert snr_db(model, small) > 35


def test_a_heavy_tailed_input_is_quantized_after_its_logarithm():
    b = Builder()
    x = b.op("log1p", b.op("exp", b.op("mul_scalar", b.input("x", 16), scalar=5)))
    model = b.model(b.linear(x, 8))
    small = quantize(model)
    assert [dtypes(small, op) for op in ("mul_scalar", "exp", "log1p")] == [["float32"]] * 3
    assert snr_db(model, small) > 30


@pytest.mark.parametrize("op", ["relu6", "hardswish", "gelu", "tanh", "sigmoid"])
def test_a_function_between_layers_works_on_codes(op):
    b = Builder()
    model = b.model(b.linear(b.op(op, b.linear(b.input("x", 16), 32)), 8))
    small = quantize(model)
    assert small.op_counts() == {"quantize": 1, "linear": 2, op: 1, "dequantize": 1}
    assert snr_db(model, small) > 30


def test_no_codes_are_spent_where_the_next_function_is_flat():
    b = Builder()
    wide = b.linear(b.input("x", 16), 32, gain=50)
    small = quantize(b.model(b.linear(b.op("relu6", wide), 8)))
    first = nodes_of(small, "linear")[0]
    assert (first.scale, first.zero_point) == (pytest.approx(6 / 255), 0)


def test_a_constant_operand_is_quantized_at_once():
    b = Builder()
    hidden = b.op("relu", b.linear(b.input("x", 16), 8))  # The ReLU keeps it out of the weights.
    gated = b.op("mul", hidden, b.constant(np.linspace(0.5, 2, 8)))
    model = b.model(b.linear(gated, 4))
    small = quantize(model)
    assert small.op_counts() == {"quantize": 1, "linear": 2, "mul": 1, "dequantize": 1}
    assert snr_db(model, small) > 28


@pytest.mark.parametrize("masked_by", ["constant", "input"])
def test_values_with_infinities_stay_float(masked_by):
    mask = np.array([0, 0, -np.inf, 0], np.float32)
    b = Builder()
    x = b.input("x", 4)
    masked = b.op("add", x, b.constant(mask) if masked_by == "constant" else b.input("mask", 4))
    model = b.model(b.op("softmax", masked, axis=-1))
    data = [
        (x,) + (np.tile(mask, (len(x), 1)),) * (masked_by == "input") for x, *_ in batches(model)
    ]
    small = quantize(model, data, rules=[qrt.Rule(precision="int8")])
    assert small.op_counts() == model.op_counts()
    assert "infinities" in nodes_of(small, "add")[0].note


def convolutional():
    b = Builder()
    x = b.op("relu", b.conv(b.input("x", 3, 8, 8), 8))
    x = b.op("max_pool2d", x, kernel=2)
    x = b.op("relu", b.op("add", b.conv(b.op("relu", b.conv(x, 8)), 8), x))
    for _ in range(2):
        x = b.op("cat", x, b.conv(b.op("relu", b.batch_norm(x)), 4), axis=1)
    x = b.op("adaptive_avg_pool2d", b.op("relu", b.batch_norm(x)), output_size=1)
    return b.model(b.linear(b.op("reshape", x, shape=["batch", -1]), 10))


def test_a_convolutional_model_stays_in_codes():
    model = convolutional()
    small = quantize(model)
    assert small.op_counts() == {**model.op_counts(), "quantize": 1, "dequantize": 1}
    assert dtypes(small, "batch_norm") == ["uint8"] * 3
    nodes = {node.value: node for node in small.nodes()}
    for cat in nodes_of(small, "cat"):
        assert {(nodes[i].scale, nodes[i].zero_point) for i in cat.inputs} == {
            (cat.scale, cat.zero_point)
        }
    assert snr_db(model, small) > 30


def test_padding_keeps_a_value_outside_its_input_range():
    b = Builder()
    x = b.op("pad", b.linear(b.input("x", 16), 8), before=[0, 1], after=[0, 1], value=9)
    model = b.model(b.linear(x, 4))
    small = quantize(model)
    assert dtypes(small, "pad") == ["uint8"]
    assert snr_db(model, small) > 30


@pytest.mark.parametrize(("interaction", "dtype"), [("cat", "uint8"), ("dot", "float32")])
def test_bags_write_what_their_users_take(interaction, dtype):
    model = bags(interaction)
    assert all(node.dtype == "float32" for node in qrt.Quantizer(model, rules=STATIC).observed())
    small = quantize(model)
    assert set(dtypes(small, "embedding_bag")) == {dtype}
    assert "dequantize" not in small.op_counts()
    assert small.op_counts()["quantize"] == (1 if interaction == "cat" else 2)
    assert snr_db(model, small) > 32


def test_the_reference_form_agrees_to_a_step():
    for model in (mlp(), convolutional(), bags("cat")):
        small = quantize(model)
        reference = small.reference()
        computing = [n for n in reference.nodes() if n.op in model.op_counts()]
        assert {node.dtype for node in computing} <= {"float32", "int32", "int64"}
        assert snr_db(small, reference) > snr_db(model, small) + 3


def test_the_report_is_worst_first_and_true():
    model = mlp()
    small = quantize(model)
    report = small.report()
    ratios = [node.snr_db for node in report]
    assert ratios == sorted(ratios)
    assert len(report) == 6
    assert all(node.note for node in report if node.op != "input")
    (output,) = nodes_of(small, "dequantize")
    assert output.snr_db == pytest.approx(qrt.compare(model, small, batches(model)[3:])[0].snr_db)
    assert str(report).splitlines()[-1].split() == ["inf", "float32", "input", "x"]


def test_the_report_prints_names_as_plain_text():
    b = Builder()
    model = b.model(b.linear(b.input("x", 4), 4, name="a\x1b[2J\nb"))
    assert "\x1b" not in str(quantize(model).report())


UNEVEN = np.logspace(-2, 2, 16)


def uneven_batches(model, seed=0):
    return [((x * UNEVEN).astype(np.float32),) for (x,) in batches(model, seed=seed)]


def test_an_uneven_input_is_equalized_by_a_node():
    b = Builder()
    model = b.model(b.linear(b.input("x", 16), 32, columns=1 / UNEVEN))
    data, unseen = uneven_batches(model), uneven_batches(model, seed=1)
    plain = quantize(model, data, rules=[qrt.Rule(equalize="never")])
    small = quantize(model, data)
    assert small.op_counts() == {**plain.op_counts(), "scale_channels": 1}
    assert snr_db(model, small, unseen) > 30 > snr_db(model, plain, unseen) + 20


@pytest.mark.parametrize("producer", ["linear", "float linear", "batch_norm", "layer_norm", "conv"])
def test_equalization_folds_into_the_producer(producer):
    b = Builder()
    if producer == "conv":
        x = b.op("relu", b.conv(b.input("x", 4, 6, 6), 16, gain=UNEVEN))
        model = b.model(b.conv(x, 8, columns=1 / UNEVEN))
    else:
        x = b.input("x", 16)
        if producer == "batch_norm":
            x = b.batch_norm(x, gain=UNEVEN)
        elif producer == "layer_norm":
            x = b.op("layer_norm", x, b.constant(UNEVEN), b.constant(UNEVEN / 2), eps=1e-5)
        else:
            x = b.op("relu", b.linear(x, 16, gain=UNEVEN, name="first"))
        model = b.model(b.linear(x, 32, columns=1 / UNEVEN))
    rules = [qrt.Rule("first", precision="float")] if producer == "float linear" else []
    plain = quantize(model, rules=[*rules, qrt.Rule(equalize="never")])
    small = quantize(model, rules=rules)
    assert small.op_counts() == plain.op_counts()
    assert snr_db(model, small) > 27 > snr_db(model, plain) + 15
    assert small.report()[0].snr_db > 27


@pytest.mark.parametrize("float_op", [None, "conv2d"])
def test_channels_that_only_batch_norms_read_get_scales_of_their_own(float_op):
    b = Builder()
    x = b.op("max_pool2d", b.conv(b.input("x", 3, 8, 8), 16, gain=UNEVEN), kernel=2)
    grown = b.conv(b.op("relu", b.batch_norm(x, deviation=UNEVEN)), 16, gain=UNEVEN[::-1])
    x = b.op("avg_pool2d", b.op("cat", x, grown, axis=1), kernel=2)
    model = b.model(b.batch_norm(x, deviation=np.concatenate([UNEVEN, UNEVEN[::-1]])))
    rules = [qrt.Rule(op=float_op, precision="float")] if float_op else []
    rules.append(qrt.Rule(op="batch_norm", precision="int8"))
    plain = quantize(model, rules=[*rules, qrt.Rule(equalize="never")])
    small = quantize(model, rules=rules)
    assert small.op_counts() == plain.op_counts()
    assert snr_db(model, small) > 27 > snr_db(model, plain) + 15
    assert small.report()[0].snr_db > 27


@pytest.mark.parametrize(("gain", "dtype"), [(1, "int8"), (UNEVEN, "float32")])
def test_depthwise_layers_stay_float_only_if_codes_ruin_the_outputs(gain, dtype):
    b = Builder()
    x = b.op("abs", b.conv(b.input("x", 3, 8, 8), 16, gain=gain))
    weight = b.random.normal(size=(16, 1, 3, 3)) / np.reshape(gain, (-1, 1, 1, 1))
    model = b.model(b.conv(b.op("conv2d", x, b.constant(weight), groups=16), 4))
    small = qrt.quantize_model(model, batches(model))
    assert small.nodes()[nodes_of(small, "conv2d")[1].inputs[1] - 1].dtype == dtype
    assert snr_db(model, small) > 25


def test_an_even_input_is_equalized_only_on_request():
    b = Builder()
    model = b.model(b.linear(b.linear(b.input("x", 64), 64), 64))
    assert not any("equalize" in node.note for node in quantize(model).nodes())
    forced = quantize(model, rules=[qrt.Rule(op="linear", equalize="always")])
    assert all("is equalized" in node.note for node in nodes_of(forced, "linear"))
    assert snr_db(model, forced) > 28


def test_the_bias_takes_up_the_mean_error_of_the_weights():
    b = Builder()
    model = b.model(b.linear(b.input("x", 256), 16))
    data = [(x + 20,) for (x,) in batches(model)]
    small = quantize(model, data, float_outputs=True)
    error = np.concatenate([np.asarray(small(*x)) - np.asarray(model(*x)) for x in data])
    assert np.abs(error.mean(0)).max() < error.std(0).mean() / 3


def test_the_rounding_errors_of_a_window_cancel_on_smooth_images():
    b = Builder()
    weight = b.random.normal(size=(32, 3, 7, 7))
    edges = weight - weight.mean((2, 3), keepdims=True)
    model = b.model(b.op("conv2d", b.input("x", 3, 12, 12), b.constant(edges)))
    small = quantize(model, rules=[qrt.Rule(precision="int8")], float_outputs=True)
    flat = np.broadcast_to(b.random.uniform(-2, 2, (50, 3, 1, 1)), (50, 3, 12, 12))
    steps = np.abs(edges).max((1, 2, 3)) / 127.5
    errors = np.asarray(small(flat))[:, :, 0, 0] / steps
    # Half a step for each channel. Rounding to nearest gives seven times that deviation.
    assert (np.abs(errors).max(1) <= 0.5 * np.abs(flat[:, :, 0, 0]).sum(1) + 0.2).all()


def test_a_batch_norm_between_floats_takes_no_codes():
    b = Builder()
    x = b.op("softmax", b.conv(b.input("x", 3, 8, 8), 8), axis=1)
    small = quantize(b.model(b.op("softmax", b.batch_norm(x), axis=1)))
    assert nodes_of(small, "batch_norm")[0].dtype == "float32"
    assert small.op_counts()["quantize"] == 1


def test_a_floor_keeps_the_most_sensitive_layer_in_float():
    b = Builder()
    x = b.linear(b.input("x", 16), 16, name="before")
    x = b.linear(b.op("mul", x, b.constant(UNEVEN)), 16, columns=1 / UNEVEN, name="sensitive")
    model = b.model(b.linear(x, 16, name="after"))
    rules = [qrt.Rule(equalize="never")]
    assert snr_db(model, quantize(model, rules=rules)) < 10
    small = qrt.quantize_model(model, batches(model), rules=rules, min_snr_db=25)
    assert snr_db(model, small, batches(model)) >= 25
    kept = [node.name for node in nodes_of(small, "linear") if "floor" in node.note]
    assert kept == ["sensitive"]
    assert (
        qrt.quantize_model(model, batches(model), min_snr_db=300).op_counts() == model.op_counts()
    )
    with pytest.raises(ValueError, match=r"min_snr_db is 25.*at most"):
        quantize(model, rules=[*rules, qrt.Rule("sensitive", precision="int8")], min_snr_db=25)


def test_a_floor_finds_one_layer_among_many():
    b = Builder()
    x = b.input("x", 16)
    for i in range(120):
        x = b.op("mul", x, b.constant(UNEVEN)) if i == 77 else x
        weight = np.diag(1 / UNEVEN) if i == 77 else np.eye(16)
        x = b.op("linear", x, b.constant(weight), name=f"layer{i}")
    model = b.model(x)
    data = batches(model, count=1)
    small = qrt.quantize_model(model, data, rules=[qrt.Rule(equalize="never")], min_snr_db=15)
    assert [node.name for node in nodes_of(small, "linear") if "floor" in node.note] == ["layer77"]
