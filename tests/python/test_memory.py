"""What a model keeps between calls, and the limit on one call."""

import numpy as np
import pytest
from support import run_python

import qrt

BURST = """
import resource, threading, numpy as np, qrt

def resident_mb():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize() / 1e6

graph = qrt.Graph()
graph.add_size("batch")
x = graph.add_input("x", "float32", "batch, 1")
wide = graph.add_node("add", [x, graph.add_constant("row", np.ones(1024, np.float32))])
graph.add_output("y", graph.add_node("sum", [wide], {"axes": [1]}))
model = qrt.Model(graph)
small, large = np.ones((4, 1), np.float32), np.ones((16_000, 1), np.float32)  # 66 MB inside.
model(small, device="cpu")
before = resident_mb()

model(large, device="cpu")
assert resident_mb() < before + 20, "one large call"

def call_often():
    for _ in range(10):
        model(large, device="cpu")

threads = [threading.Thread(target=call_often) for _ in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert resident_mb() > before + 60, "recurring calls keep their memory"
for _ in range(300):
    model(small, device="cpu")
assert resident_mb() < before + 20, "a burst of threads"

model.warm_up(large, device="cpu")
for _ in range(300):
    model(small, device="cpu")
assert resident_mb() > before + 60, "a warm-up reserves"
"""


def test_memory_beyond_a_warm_up_goes_back():
    run_python(BURST)


def outer_sum():
    graph = qrt.Graph()
    graph.add_size("n")
    column, row = graph.add_input("a", "float32", "n, 1"), graph.add_input("b", "float32", "n")
    graph.add_output("y", graph.add_node("add", [column, row]))
    return qrt.Model(graph)


def test_the_default_limit_refuses_what_no_machine_has():
    x = np.ones(4_000_000, np.float32)
    with pytest.raises(qrt.Error, match=r"needs 64000000000000 bytes .* limit is \d+"):
        outer_sum()(x[:, None], x, device="cpu")


def test_a_limit_of_your_own():
    model, x = outer_sum(), np.ones(100, np.float32)
    model(x[:, None], x, device="cpu")
    qrt.set_memory_limit(39_999)
    try:
        with pytest.raises(qrt.Error, match=r"needs 40000 bytes .* limit is 39999"):
            model(x[:, None], x, device="cpu")
        assert model(x[1:, None], x[1:], device="cpu").shape == (99, 99)
    finally:
        qrt.set_memory_limit(None)
    assert model(x[:, None], x, device="cpu").shape == (100, 100)
    with pytest.raises(ValueError, match="nbytes is 0"):
        qrt.set_memory_limit(0)
