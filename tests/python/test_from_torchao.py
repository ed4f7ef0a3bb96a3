"""Modules that torchao has quantized keep their codes."""

import numpy as np
import pytest
from support import import_torch
from torch_support import Module, assert_agrees, torch

import qrt

ao = import_torch("torchao.quantization")
pt2e = import_torch("torchao.quantization.pt2e.quantize_pt2e")
x86 = import_torch("torchao.quantization.pt2e.quantizer.x86_inductor_quantizer")
nn, randn = torch.nn, torch.randn
BATCH = ({0: torch.export.Dim.AUTO},)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 8)).eval()


def convnet():
    first = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, nn.Conv2d(8, 8, 1), nn.Flatten(), nn.Linear(72, 8)).eval()


def converted(module, shape, **settings):
    config = x86.get_default_x86_inductor_quantization_config(**settings)
    graph = torch.export.export(module, (randn(shape),), dynamic_shapes=BATCH).module()
    prepared = pt2e.prepare_pt2e(graph, x86.X86InductorQuantizer().set_global(config))
    prepared(randn(256, *shape[1:]))
    return pt2e.convert_pt2e(prepared)


def layers(model):
    """The dtypes of each layer's input and weights."""
    nodes = model.nodes()
    found = [node for node in nodes if node.op in ("linear", "conv2d")]
    return [tuple(nodes[i - 1].dtype for i in node.inputs[:2]) for node in found]


def snr_db(model, module, x):
    with torch.no_grad():
        got, want = np.asarray(model(x)), module(x).float().numpy()
    return 10 * np.log10(np.square(want).sum() / (np.square(got - want).sum() + 1e-30))


@pytest.mark.parametrize("form", ["module", "file", "reduce_range"])
def test_static_pt2e_runs_on_its_codes(form, tmp_path):
    source = module = converted(convnet(), (4, 3, 8, 8), reduce_range=form == "reduce_range")
    example = (randn(4, 3, 8, 8),)
    if form == "file":
        source = tmp_path / "model.pt2"
        torch.export.save(torch.export.export(module, example, dynamic_shapes=BATCH), source)
    model = qrt.from_torch(source, () if form == "file" else example)
    assert layers(model) == [("uint8", "int8")] * 3
    assert snr_db(model, module, randn(9, 3, 8, 8)) > 60
    assert snr_db(model, module, randn(1, 3, 8, 8)) > 40


def test_dynamic_pt2e_gives_dynamic_layers():
    module = converted(mlp(), (4, 32), is_dynamic=True)
    model = qrt.from_torch(module, randn(4, 32))
    assert layers(model) == [("float32", "int8")] * 2
    assert snr_db(model, module, randn(9, 32)) > 35


def test_a_dynamic_convolution_says_that_it_is_float():
    module = converted(convnet(), (4, 3, 8, 8), is_dynamic=True)
    with pytest.warns(UserWarning, match="computes in float32"):
        model = qrt.from_torch(module, randn(4, 3, 8, 8))
    assert snr_db(model, module, randn(9, 3, 8, 8)) > 35


CONFIGS = {
    "weights": ao.Int8WeightOnlyConfig,
    "per tensor": lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()),
    "dynamic": ao.Int8DynamicActivationInt8WeightConfig,
    "intx": lambda: ao.IntxWeightOnlyConfig(torch.int6, ao.PerAxis(0)),
    "bfloat16": ao.Int8WeightOnlyConfig,
    "exported": ao.Int8WeightOnlyConfig,
    "exported intx": ao.IntxWeightOnlyConfig,
}


@pytest.mark.parametrize("name", CONFIGS)
def test_quantize_keeps_its_codes(name, tmp_path):
    dtype = torch.bfloat16 if name == "bfloat16" else torch.float32
    module, x = mlp().to(dtype), randn(4, 32, dtype=dtype)
    ao.quantize_(module, CONFIGS[name]())
    weight = module[0].weight
    if name.startswith("exported"):
        program = torch.export.export(module, (x,), dynamic_shapes=BATCH)
        torch.export.save(program, tmp_path / "model.pt2")
        model = qrt.from_torch(tmp_path / "model.pt2" if name == "exported" else program)
    else:
        model = qrt.from_torch(module, x)
    assert module[0].weight is weight
    assert layers(model) == [("float32", "int8")] * 2
    assert snr_db(model, module, randn(9, 32, dtype=dtype)) > 35
    model.save(tmp_path / "model.safetensors")
    assert weight.qdata.numpy().tobytes() in (tmp_path / "model.safetensors").read_bytes()


def test_a_static_scale_and_smoothing_apply_to_the_input():
    module, scale = nn.Sequential(nn.Linear(32, 8)), torch.tensor([[0.02]])
    ao.quantize_(module, ao.Int8StaticActivationInt8WeightConfig(scale, granularity=ao.PerTensor()))
    module[0].weight.act_pre_scale = torch.rand(32)
    model = qrt.from_torch(module, randn(4, 32))
    assert layers(model) == [("int8", "int8")]
    assert snr_db(model, module, randn(9, 32)) > 60


def test_a_quantized_embedding_becomes_a_table():
    module = Module(lambda m, ids: m.items(ids), items=nn.Embedding(20, 16))
    config = ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0), ao.MappingType.ASYMMETRIC)
    ao.quantize_(module, config, lambda part, _: isinstance(part, nn.Embedding))
    model = qrt.from_torch(module, torch.arange(4))
    assert model.tables["items"].bits == 8
    assert_agrees(model, module, torch.arange(20))


def test_scales_for_groups_are_computed_in_floats_with_a_warning():
    module = mlp()
    ao.quantize_(module, ao.IntxWeightOnlyConfig(torch.int8, ao.PerGroup(16)))
    with pytest.warns(UserWarning, match="cannot hold its weights"):
        assert_agrees(qrt.from_torch(module, randn(4, 32)), module, randn(9, 32))
