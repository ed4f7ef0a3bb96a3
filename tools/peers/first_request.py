"""Times a small model's first request on auto and on cpu: python -m peers.first_request

Each sample is a new process. From C the figure is the whole of `qrt run`, which also starts the
process and loads the model. From Python it is the call alone.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

import qrt

WIDTHS = (512, 1024, 1024, 512, 256, 1)
BATCHES = (1, 32, 256)
ROUNDS = 7
FIRST_CALL = """
import sys, time, numpy, qrt
model, x = qrt.load(sys.argv[1]), numpy.load(sys.argv[2])
start = time.perf_counter()
model(x, device=sys.argv[3])
print(time.perf_counter() - start)
"""


def small_model() -> qrt.Model:
    """An MLP with int8 weights."""
    rng, graph = np.random.default_rng(0), qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", f"batch, {WIDTHS[0]}")
    for i, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        weights = qrt.QTensor(rng.integers(-127, 128, (outputs, inputs), np.int8), 1e-3, 0)
        x = graph.add_node("linear", [x, graph.add_constant(f"weight{i}", weights)], {"relu": True})
    graph.add_output("y", x)
    return qrt.Model(graph)


def from_c(model: Path, x: Path, device: str) -> float:
    """Takes the command from PATH."""
    options = [f"--input=x={x}", f"--output={model.parent / 'outputs'}", f"--device={device}"]
    start = time.perf_counter()
    subprocess.check_output(["qrt", "run", str(model), *options])
    return time.perf_counter() - start


def from_python(model: Path, x: Path, device: str) -> float:
    """Takes the package from this interpreter."""
    return float(subprocess.check_output([sys.executable, "-c", FIRST_CALL, model, x, device]))


def compare(caller: Callable[[Path, Path, str], float], model: Path, x: Path) -> str:
    """The devices take turns."""
    rounds = [[caller(model, x, device) for device in ("cpu", "auto")] for _ in range(ROUNDS)]
    cpu, auto = map(statistics.median, zip(*rounds, strict=True))
    return f"{cpu * 1e3:.1f} ms|{auto * 1e3:.1f} ms|{auto / cpu:.2f}x"


def main() -> None:
    """Prints a Markdown table."""
    print(f"Devices: {', '.join(qrt.devices())}\n")
    print("|From|Batch|cpu|auto|Ratio|\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model, x = Path(folder, "model.safetensors"), Path(folder, "x.npy")
        small_model().save(model)
        for batch in BATCHES:
            np.save(x, np.random.default_rng(0).standard_normal((batch, WIDTHS[0]), np.float32))
            for name, caller in ("C", from_c), ("Python", from_python):
                print(f"|{name}|{batch}|{compare(caller, model, x)}|", flush=True)


if __name__ == "__main__":
    main()
