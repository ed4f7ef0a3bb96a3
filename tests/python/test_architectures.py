"""Small versions of the example models: exported, quantized, saved, and run on every device."""

import functools
import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from quantizer_graphs import weight_dtypes
from support import assert_same, run_python
from torch_support import assert_agrees, leaves, torch

import qrt

models = importlib.import_module("models")  # Only now is PyTorch known to be there.

MOBILE_STAGES = [models.mobilenet.SMALL[i] for i in (0, 3, 4)]
DLRM = {"rows": (50, 7, 300), "bag_lengths": (3, 1, 8), "bottom": (13, 32, 16), "top": (32, 1)}

# How to make each, and the least signal-to-noise ratio of its 8-bit outputs in dB.
ARCHITECTURES = {
    "resnet": (lambda: models.ResNet((1, 1), True, width=8, classes=10, side=24), 29),
    "densenet": (lambda: models.DenseNet((2, 1), growth=4, classes=10, side=24), 30),
    "mobilenet": (lambda: models.MobileNetV3(MOBILE_STAGES, 32, classes=10, side=32), 20),
    "dlrm_dot": (lambda: models.DLRM("dot", **DLRM), 40),
    "dlrm_cross": (lambda: models.DLRM("cross", rank=8, **DLRM), 32),
    "deepfm": (lambda: models.DeepFM(fields=5, rows=20, dim=8, hidden=(32,)), 42),
    "two_tower": (lambda: models.TwoTower(rows=50, dim=8, features=4, hidden=(32, 16)), 27),
    "attention": (lambda: models.AttentionRanker(50, 8, 4, 6, (16,), (32, 16)), 37),
}


@functools.cache
def converted(name):
    """The example has a batch of 1."""
    module = models.seeded(ARCHITECTURES[name][0])
    model = qrt.from_torch(module, module.inputs(1))
    return module, model, qrt.quantize_model(model, (module.inputs(8, seed) for seed in range(16)))


def snr_db(got, want):
    return 10 * np.log10(np.square(want).sum() / np.square(got - want).sum())


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_float_model_matches_pytorch(name):
    module, model, _ = converted(name)
    for batch in (1, 5):
        assert_agrees(model, module, *module.inputs(batch, seed=100))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_saved_8_bit_model_is_close_on_every_device(name, device, tmp_path):
    module, _, small = converted(name)
    assert weight_dtypes(small).count("int8") > weight_dtypes(small).count("float32")
    small.save(tmp_path / "model.safetensors")
    inputs = module.inputs(19, seed=100)
    got = leaves(qrt.load(tmp_path / "model.safetensors")(*inputs, device=device))
    unsaved = leaves(small(*inputs, device="cpu"))
    with torch.no_grad():
        want = leaves(module(*inputs))
    assert list(got) == list(want)
    for place, array in want.items():
        assert_same(got[place], unsaved[place])
        assert snr_db(got[place], array) > ARCHITECTURES[name][1]


@pytest.mark.parametrize("name", ["resnet", "densenet", "dlrm_dot", "attention"])
def test_a_forced_split_changes_no_bit(name, opencl, rng):
    module, _, small = converted(name)
    nodes = [node for node in small.nodes() if node.inputs]
    inexact = {n.name for n in nodes if n.op in ("linear", "conv2d") and n.dtype != "uint8"}
    for batch in (0, 1, 19):
        inputs = module.inputs(batch, seed=100)
        pins = {n.name: opencl for n in nodes if n.name not in inexact and rng.random() < 0.5}
        got = leaves(small.with_placement(pins)(*inputs, device="cpu"))
        for place, array in leaves(small(*inputs, device="cpu")).items():
            assert_same(got[place], array)


def test_the_dot_interaction_picks_its_pairs_in_one_step():
    counts = converted("dlrm_dot")[1].op_counts()
    assert (counts["embedding_bag"], counts["bmm"], counts["index_select"]) == (1, 1, 1)


def test_a_loaded_model_nests_without_pytorch(tmp_path):
    module, _, small = converted("two_tower")
    small.save(tmp_path / "model.safetensors")
    inputs = [{key: x.tolist() for key, x in side.items()} for side in module.inputs(3)]
    printed = run_python(f"""
        import sys, qrt
        user, items = {inputs}
        result = qrt.load({str(tmp_path / "model.safetensors")!r})(user, items=items)
        assert "torch" not in sys.modules
        print(result["scores"].tolist())
    """)
    assert json.loads(printed) == small(*inputs)["scores"].tolist()


def resident_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_tables_on_the_meta_device_never_become_floats():
    converted("dlrm_dot")  # Loads the parts of PyTorch that export needs.
    rows, piece = 1 << 20, qrt.Table.quantize(np.random.default_rng(0).normal(0, 0.2, (64, 128)), 4)
    packed = np.tile(np.asarray(piece.to_packed()), (rows // 64, 1))
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")

    tables = {f"bags.{i}": qrt.Table.from_packed(packed, 4) for i in range(3)}
    sizes = DLRM | {"rows": (rows,) * 3, "bottom": (13, 128)}
    module = models.seeded(lambda: models.DLRM("dot", table_device="meta", **sizes))
    model = qrt.from_torch(module, module.inputs(2), tables=tables)
    small = qrt.quantize_model(model, [module.inputs(32, seed) for seed in range(4)])
    inputs = module.inputs(9)
    got = np.asarray(small(*inputs, device="cpu"))
    peak = resident_bytes("VmHWM") - before
    assert peak < 1.3 * sum(table.nbytes for table in small.tables.values())

    weight = torch.from_dlpack(piece.dequantize())
    for i in range(3):
        module.bags[i] = torch.nn.EmbeddingBag.from_pretrained(weight, mode="sum")
    with torch.no_grad():
        want = module(inputs[0], [indices % 64 for indices in inputs[1]], inputs[2])
    assert snr_db(got, want.numpy()) > 20
