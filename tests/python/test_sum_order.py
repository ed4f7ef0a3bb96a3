"""Long, narrow float layers sum in lanes, and layers in older files keep their chain."""

from pathlib import Path

import numpy as np
import pytest
from quantizer_graphs import Builder

import qrt


def head(weight, attributes=None):
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", f"batch, {weight.shape[1]}")
    graph.add_output(
        "y", graph.add_node("linear", [x, graph.add_constant("w", weight)], attributes)
    )
    return qrt.Model(graph)


def cancelling(inputs):
    """Ones that are added between 2^24 and -2^24 are lost. With lanes, only the first has any."""
    x = np.ones((1, inputs), np.float32)
    x[0, 0], x[0, -16] = 2**24, -(2**24)
    return x


def test_the_shape_of_the_weights_chooses_the_order():
    for outputs, inputs, total in [(1, 64, 60), (12, 384, 360), (1, 48, 15), (13, 1024, 15)]:
        weight, x = np.ones((outputs, inputs), np.float32), cancelling(inputs)
        assert np.asarray(qrt.Linear(weight)(x))[0, 0] == total
        assert np.asarray(head(weight)(x))[0, 0] == total


@pytest.mark.parametrize(("order", "total"), [("chain", 15), ("lanes", 60)])
def test_a_file_keeps_its_order(tmp_path, order, total):
    head(np.ones((1, 64), np.float32), {"sum_order": order}).save(tmp_path / "head")
    assert np.asarray(qrt.load(tmp_path / "head")(cancelling(64))) == total


@pytest.mark.parametrize(("order", "total"), [("chain", 15), ("lanes", 60)])
def test_a_layer_that_names_its_order_is_not_split(order, total):
    b = Builder()
    user = b.op("expand", b.input("user", 1, 32), shape=["batch", 2, 32])
    joined = b.op("cat", user, b.input("items", 2, 32), axis=2)
    model = b.model(b.op("linear", joined, b.constant(np.ones((1, 64))), sum_order=order))
    x = cancelling(64)[None]
    assert (np.asarray(model(x[..., :32], x[..., 32:].repeat(2, 1))) == total).all()


def test_stored_files_keep_their_bits():
    """The first was saved before the attribute existed."""
    for name, total in [("head-in-a-chain", 15), ("head-in-lanes", 60)]:
        model = qrt.load(Path(__file__).parents[1] / "data" / f"{name}.safetensors")
        assert np.asarray(model(cancelling(64))) == total


@pytest.mark.parametrize(("outputs", "inputs"), [(1, 64), (3, 1003), (11, 409)])
def test_lanes_have_the_same_bits_everywhere(rng, device, outputs, inputs):
    layer = qrt.Linear(rng.standard_normal((outputs, inputs), np.float32))
    x = rng.standard_normal((23, inputs), np.float32)
    want = np.asarray(layer(x, device="reference"))
    np.testing.assert_array_equal(layer(x, device=device), want)
    np.testing.assert_array_equal(layer(x[5:6], device=device), want[5:6])


@pytest.mark.parametrize("rule", [qrt.Rule(), qrt.Rule(precision="int8"), qrt.Rule(weight_bits=4)])
def test_quantized_layers_drop_the_attribute(rng, tmp_path, rule):
    model = head(rng.standard_normal((4, 256), np.float32))
    batches = [(rng.standard_normal((64, 256), np.float32),)]
    qrt.quantize_model(model, batches, rules=[rule], min_snr_db=0).save(tmp_path / "small")
    assert b"sum_order" not in (tmp_path / "small").read_bytes()
