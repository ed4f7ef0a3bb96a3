"""Model.saturation()."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import qrt


def static_model(rng):
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", "batch, 16")
    weight = graph.add_constant("w", rng.standard_normal((8, 16), np.float32))
    graph.add_output("y", graph.add_node("linear", [x, weight], name="fc"))
    calibration = rng.standard_normal((4096, 16), np.float32)
    rules = [qrt.Rule(precision="int8")]
    return qrt.quantize_model(qrt.Model(graph), [calibration], rules=rules)


def clipping_model():
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", "batch")
    for zero_point in (100, 200):
        codes = graph.add_node(
            "quantize", [x], name="q", dtype="uint8", scale=1.0, zero_point=zero_point
        )
        graph.add_output(f"y{zero_point}", codes)
    return qrt.Model(graph)


def test_a_loaded_model_shows_drift(rng, tmp_path):
    static_model(rng).save(tmp_path / "model")
    model = qrt.load(tmp_path / "model")
    x = rng.standard_normal((500, 16), np.float32)
    model.warm_up(x)
    assert set(model.saturation().values()) == {(0, 0)}
    model(x / 2)
    usual = model.saturation(reset=True)
    model(x * 1.5)
    drifted = model.saturation()
    assert sum(counts.saturated for counts in usual.values()) == 0
    assert sum(counts.saturated for counts in drifted.values()) > 0
    assert x.size in [counts.total for counts in drifted.values()]


def test_nodes_of_one_name_share_an_entry():
    model = clipping_model()
    assert model.saturation() == {"q": (0, 0)}
    model([-150, 0, 100, 300])
    assert model.saturation() == {"q": (4, 8)}


def test_resetting_while_threads_call_loses_nothing():
    model = clipping_model()
    x = np.tile(np.float32([0, 1000]), 50_000)
    sums = np.zeros(2, np.int64)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(model, x) for _ in range(200)]
        for call in calls:
            call.result()
            sums += model.saturation(reset=True)["q"]
    assert sums.tolist() == [200 * x.size, 400 * x.size]
