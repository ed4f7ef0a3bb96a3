"""Linear layers with 4-bit weights: the op, the quantizer's rule, and the importers."""

from functools import partial

import numpy as np
import pytest
from support import assert_same, import_onnx, import_torch, pack_codes

import qrt


def snr_db(got, want):
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    return 10 * np.log10(np.square(want).sum() / np.square(got - want).sum())


def one_layer(weights, inputs):
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", f"batch, {inputs}")
    graph.add_output("y", graph.add_node("linear_4bit", [x, graph.add_constant("w", weights)]))
    return qrt.Model(graph)


def test_the_op_multiplies_by_the_rows_of_a_4_bit_table(rng, device):
    groups = qrt.Table.quantize(rng.standard_normal((70 * 3, 40)), bits=4, scale_dtype="float32")
    model = one_layer(np.asarray(groups.to_packed("native")).reshape(70, 3, 28), 100)
    x = rng.standard_normal((7, 100), np.float32)
    x[:, :40] *= 1000  # The other groups keep their own steps.
    x[3:, :40] = 0
    want = x @ np.asarray(groups.dequantize()).reshape(70, 120)[:, :100].T
    got = np.asarray(model(x, device=device))
    assert min(snr_db(got[:3], want[:3]), snr_db(got[3:], want[3:])) > 40
    assert_same(model(x[5:6], device=device), got[5:6])


@pytest.mark.parametrize(
    ("weights", "inputs", "message"),
    [
        (np.zeros((2, 1, 11), np.uint8), 6, "multiple of 8"),
        (np.zeros((2, 24), np.uint8), 32, "it must be .outputs, groups"),
        (np.zeros((2, 2, 24), np.uint8), 32, "inputs is 32"),
        (np.full((2, 1, 24), 255, np.uint8), 32, "must be finite"),
    ],
)
def test_bad_weights_are_refused(weights, inputs, message):
    with pytest.raises(ValueError, match=message):
        one_layer(weights, inputs)


def residual_mlp(rng, depth, width=96):
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", f"batch, {width}")
    for i in range(depth):
        weight = rng.standard_normal((width, width), np.float32) * np.float32(0.02 * 2**i)
        constants = graph.add_constant(f"w{i}", weight), graph.add_constant(f"b{i}", weight[0])
        x = graph.add_node("linear", [x, *constants, x], {"relu": True}, name=f"layer{i}")
    graph.add_output("y", x)
    sizes = np.exp(rng.standard_normal(width))
    batches = [((3 + rng.standard_normal((64, width))) * sizes).astype("f") for _ in range(5)]
    return qrt.Model(graph), [(batch,) for batch in batches[1:]], batches[0]


def test_a_rule_gives_4_bits_that_survive_saving(rng, tmp_path, device):
    model, batches, x = residual_mlp(rng, 3)
    rules = [qrt.Rule(weight_bits=4, group_size=64), qrt.Rule("layer1", weight_bits=8)]
    small = qrt.quantize_model(model, batches, rules=rules)
    assert small.op_counts()["linear_4bit"] == 2
    assert snr_db(small(x), model(x)) > 25
    small.save(tmp_path / "model.safetensors")
    assert_same(qrt.load(tmp_path / "model.safetensors")(x, device=device), small(x))


def test_the_floor_gives_sensitive_layers_8_bits_unless_a_rule_insists(rng):
    model, batches, x = residual_mlp(rng, 4)
    quantize = partial(qrt.quantize_model, model, batches)
    narrowest = quantize(rules=[qrt.Rule(op="linear", precision="dynamic", weight_bits=4)])
    assert narrowest.op_counts()["linear_4bit"] == 4
    floor = snr_db(narrowest(x), model(x)) + 3
    small = quantize(rules=[qrt.Rule(weight_bits=4)], min_snr_db=floor)
    assert 0 < small.op_counts()["linear_4bit"] < 4
    assert "not 4 bits, to meet the floor" in str(small.report())
    assert snr_db(small(x), model(x)) > floor - 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight_bits": 3}, "8 or 4"),
        ({"group_size": 12}, "multiple of 8"),
        ({"weight_bits": 4, "precision": "int8"}, "only dynamic layers"),
        ({"name": "x", "weight_bits": 4}, "no linear layer"),
    ],
)
def test_bad_rules_are_refused(rng, settings, message):
    model, batches, _ = residual_mlp(rng, 1)
    with pytest.raises(ValueError, match=message):
        qrt.quantize_model(model, batches, rules=[qrt.Rule(**settings)])


@pytest.mark.parametrize("kind", ["groups", "rows", "dynamic", "exported", "opaque"])
def test_torchao_layers_keep_their_4_bits(kind):
    torch, ao = import_torch(), import_torch("torchao.quantization")
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(128, 32), torch.nn.ReLU()).eval()
    x = torch.randn(9, 128)
    if kind == "opaque":
        int4 = import_torch("torchao.prototype.quantization.int4")
        weight = int4.Int4OpaqueTensor.from_hp(module[0].weight.detach(), [1, 32])
        module[0].weight = torch.nn.Parameter(weight, requires_grad=False)
    elif kind == "dynamic":
        ao.quantize_(module, ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)))
    else:
        each = ao.PerAxis(0) if kind == "rows" else ao.PerGroup(32)
        ao.quantize_(module, ao.IntxWeightOnlyConfig(torch.int4, each, ao.MappingType.ASYMMETRIC))
    exported = kind == "exported"
    model = qrt.from_torch(*[torch.export.export(module, (x,))] if exported else (module, x))
    assert model.op_counts()["linear_4bit"] == 1
    assert snr_db(model(x), module(x).detach()) > 38


@pytest.mark.parametrize("zero_points", ["none", "packed", "floats"])
def test_matmul_nbits_keeps_its_codes(rng, tmp_path, zero_points):
    onnx, runtime = import_onnx(), import_onnx("onnxruntime")
    helper, outputs, inputs = onnx.helper, 20, 80  # The third block is half used.
    constants = {
        "codes": rng.integers(0, 256, (outputs, 3, 16), np.uint8),
        "scales": rng.standard_normal((outputs, 3), np.float32),
        "packed": pack_codes(rng.integers(0, 16, (outputs, 3)), 4),
        "floats": rng.uniform(0, 15, (outputs, 3)).astype(np.float32),
        "bias": rng.standard_normal(outputs, np.float32),
    }
    names = ["x", "codes", "scales", zero_points.replace("none", ""), "", "bias"]
    node = helper.make_node(
        "MatMulNBits", names, ["y"], domain="com.microsoft", K=inputs, N=outputs, block_size=32
    )
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])]
        for name, width in (("x", inputs), ("y", outputs))
    ]
    used = [onnx.numpy_helper.from_array(x, name) for name, x in constants.items() if name in names]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", *ports, used)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "m.onnx")
    model, x = qrt.from_onnx(tmp_path / "m.onnx"), rng.standard_normal((5, inputs), np.float32)
    assert model.op_counts()["linear_4bit"] == 1
    assert (
        snr_db(model(x), runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})[0]) > 40
    )
