"""Graphs built by hand, and calling their models."""

import gc
import json
import sys
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, assert_same, run_python

import qrt

WEIGHT = np.arange(36, dtype=np.float32).reshape(3, 12) / 36 - 0.4


def ranker(table):
    graph = qrt.Graph()
    graph.add_size("batch")
    ids = graph.add_input("ids", "int64", "batch, 2")
    bias = graph.add_input("bias", np.float32, "batch, 3")
    inputs = [ids, None, None, graph.add_table("items", table)]
    pooled = graph.add_node("embedding_bag", inputs, {"mode": "sum"}, name="pool")
    scores = graph.add_node("linear", [pooled, graph.add_constant("w", WEIGHT)], name="fc")
    graph.add_output("y", graph.add_node("mul", [scores, bias], name="scale"))
    return qrt.Model(graph)


def expected(table, ids, bias):
    return np.asarray(table.dequantize())[ids].sum(1) @ WEIGHT.T * bias


def batch(rng, size):
    return rng.integers(0, 50, (size, 2)), rng.standard_normal((size, 3), np.float32)


def nested(structure=None):
    """f(pair=[a, b], named={"c": c}, mode="fast") gives {"sum": a + b, "rest": (c, [None, 7])}."""
    graph = qrt.Graph()
    a, b, c = (graph.add_input(name, "float32", "2") for name in "abc")
    graph.add_output("sum", graph.add_node("add", [a, b]))
    graph.add_output("c", c)
    structure = structure or {
        "inputs": [["pair", [0, 1]], ["named", {"dict": [["c", 2]]}], ["mode", {"fixed": "fast"}]],
        "outputs": {"dict": [["sum", 0], ["rest", {"tuple": [1, [None, {"fixed": 7}]]}]]},
    }
    graph.set_metadata("python.structure", json.dumps(structure))
    return qrt.Model(graph)


def test_calls_by_position_and_by_name(table, rng):
    model = ranker(table)
    for size in (5, 1, 0):
        ids, bias = batch(rng, size)
        assert_close(model(ids, bias), expected(table, ids, bias))
        assert_same(model(bias=bias.astype(np.float64), ids=ids.astype(np.int32)), model(ids, bias))
    assert_close(model([[1, 2]], [[1, 1, 1]]), expected(table, [[1, 2]], 1))


def test_input_scale_and_shift_survive_fusing_and_saving(rng, tmp_path):
    codes = rng.integers(-127, 128, (12, 12), np.int8)
    # Powers of two, so that NumPy's product and sum round as one fma does.
    scale = (2.0 ** rng.integers(-3, 4, 12)).astype(np.float32)
    shift, rows = rng.standard_normal(12, np.float32), rng.standard_normal((5, 12), np.float32)
    graph = qrt.Graph()
    x = graph.add_input("x", "float32", "5, 12")
    weight = graph.add_constant("w", qrt.QTensor(codes, 0.01, 0))
    constants = [graph.add_constant("scale", scale), graph.add_constant("shift", shift)]
    layer = graph.add_node("linear", [x, weight, None, None, *constants])
    graph.add_output("y", graph.add_node("relu", [graph.add_node("add", [layer, x])]))
    model = qrt.Model(graph)
    assert model.op_counts() == {"linear": 1}
    want = qrt.Linear(codes, 0.01)(rows * scale + shift, residual=rows, relu=True)
    assert_same(model(rows), want)
    model.save(tmp_path / "model.safetensors")
    assert_same(qrt.load(tmp_path / "model.safetensors")(rows), want)


def test_describes_itself(table):
    model = ranker(table)
    assert model.inputs == {"ids": ("int64", "batch, 2"), "bias": ("float32", "batch, 3")}
    assert model.outputs == ("y",)
    assert model.op_counts() == {"embedding_bag": 1, "linear": 1, "mul": 1}
    assert model.tables["items"].shape == table.shape
    assert model.metadata("absent") is None
    nodes = {node.name: node for node in model.nodes()}
    assert (nodes["fc"].op, nodes["fc"].shape, nodes["fc"].scale) == ("linear", (2, 3), None)
    assert nodes["fc"].inputs[:2] == (nodes["pool"].value, nodes["w"].value)
    assert nodes["pool"].attributes["mode"] == "sum"
    assert_same(nodes["w"].constant, WEIGHT)


def test_a_result_outlives_later_calls_and_its_model(table, rng):
    model, inputs = ranker(table), batch(rng, 4)
    first = model(*inputs)
    model(*batch(rng, 4))
    del model
    gc.collect()
    assert_close(first, expected(table, *inputs))


def test_calls_keep_no_input(table, rng):
    model, (ids, bias) = ranker(table), batch(rng, 4)
    before = sys.getrefcount(ids)
    model(ids, bias), model.warm_up(ids, bias), model.profile(ids, bias, runs=1)
    with pytest.raises(ValueError, match="bias"):
        model(ids, bias[:2])
    assert sys.getrefcount(ids) == before


def test_nested_arguments_and_results():
    model, pair = nested(), namedtuple("pair", "a b")([1, 2], [10, 20])
    for result in (
        model(list(pair), {"c": [5, 6], "unused": None}),
        model(named=OrderedDict(c=[5, 6]), pair=pair, mode="fast"),
    ):
        assert list(result) == ["sum", "rest"]
        assert result["sum"].tolist() == [11, 22]
        assert (result["rest"][0].tolist(), *result["rest"][1:]) == ([5, 6], [None, 7])


X = np.ones(2, np.float32)
BAD_CALLS = [
    (lambda m: m([X, X]), TypeError, "'named' is missing"),
    (lambda m: m([X, X], {"c": X}, "fast", 1), TypeError, "got 4 inputs"),
    (lambda m: m([X, X], {"c": X}, name=1), TypeError, "no input 'name'"),
    (lambda m: m([X, X], {"c": X}, pair=1), TypeError, "two values for its input 'pair'"),
    (lambda m: m([X], {"c": X}), ValueError, "pair has 1 items; the model takes 2"),
    (lambda m: m(X, {"c": X}), TypeError, "pair must hold a list of 2 items, not ndarray"),
    (lambda m: m([X, X], [X]), TypeError, "named must hold a dict"),
    (lambda m: m([X, X], {"d": X}), ValueError, "named lacks the key 'c'"),
    (lambda m: m([X, None], {"c": X}), TypeError, "b must be an array"),
    (lambda m: m([X, X], {"c": X}, "slow"), ValueError, "mode is 'slow' here, but was 'fast'"),
    (lambda m: m([X, X], {"c": X}, device="opencl:99"), qrt.Error, "opencl:99"),
    (lambda m: m.profile([X, X], {"c": X}, runs=0), ValueError, "runs is 0"),
    (lambda m: m.with_placement({"none*": "cpu"}), ValueError, "none"),
    (lambda m: m.with_placement({"*": 0}), TypeError, "a device must be a string"),
    (qrt.Model, TypeError, "graph must be a qrt.Graph"),
    (lambda m: qrt.Graph().add_node("relu", [2**32 + 1]), ValueError, "an input is 4294967297"),
]


@pytest.mark.parametrize(("call", "exception", "message"), BAD_CALLS, ids=[c[2] for c in BAD_CALLS])
def test_bad_call(call, exception, message):
    model = nested()
    with pytest.raises(exception, match=message):
        call(model)
    assert model([X, X], {"c": X})["sum"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ([["x", [0, 1, 3]]], [0, 1]),
        ([["x", [0, 1, 1, 2]]], [0, 1]),
        ([["x", [0, True, 2]]], [0, 1]),
        ([["x", {"dict": [["k", 0], ["k", 1], ["l", 2]]}]], [0, 1]),
        ([[5, [0, 1, 2]]], [0, 1]),
        ([["x", [0, 1, 2]]], [0, -1]),
        ([["x", [0, 1, 2]]], json.loads("[" * 40 + "0, 1" + "]" * 40)),
        (3, [0, 1]),
    ],
)
def test_a_damaged_structure_is_refused(inputs, outputs):
    with pytest.raises(qrt.Error, match="damaged"):
        nested({"inputs": inputs, "outputs": outputs})


def test_placement_and_profile(table, rng):
    model, inputs = ranker(table), batch(rng, 7)
    placed = model.with_placement({"*": "reference", "f?": "cpu"}).with_table("items", table)
    runs = {run.name: run for run in placed.profile(*inputs, runs=2)}
    assert {name: run.device for name, run in runs.items()} == {
        "pool": "reference",
        "fc": "cpu",
        "scale": "reference",
    }
    assert runs["pool"].shape == (7, 12)
    assert runs["pool"].seconds > 0
    assert {run.device for run in model.profile(*inputs, device="cpu")} == {"cpu"}
    assert_same(placed(*inputs), model(*inputs))


def test_threads_call_a_live_model_while_it_is_swapped(table, rng):
    other = qrt.Table.quantize(rng.standard_normal((50, 12), np.float32))
    models = [ranker(table)]
    models.append(models[0].with_table("items", other))
    models[1].warm_up()
    live = qrt.LiveModel(models[0])
    batches = [batch(rng, 1 + i % 40) for i in range(200)]
    answers = [[np.asarray(model(*inputs)).tobytes() for model in models] for inputs in batches]

    def serve(i):
        live.swap(models[i % 2])
        return np.asarray(live(*batches[i])).tobytes() in answers[i]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(serve, range(200)))
    previous = live.model
    assert live.swap(models[1]) is previous
    assert_close(live(*batches[3]), expected(other, *batches[3]))
    with pytest.raises(ValueError, match="inputs"):
        live.swap(nested())
    assert live.model is models[1]


def test_importing_qrt_leaves_torch_alone():
    assert run_python("import sys, qrt; print('torch' in sys.modules)") == "False"


def test_pools_stored_with_attributes_that_they_do_not_use_still_load():
    model = qrt.load(Path(__file__).parents[1] / "data" / "version-2-pools.safetensors")
    x = np.float32([[[[1, 8, 3, 4], [2, 6, 7, 0]]]])
    assert np.asarray(model(x)).tolist() == [[[[5, 5.5]]]]
