"""Comparisons, and the ops' definitions in NumPy."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import qrt


def import_torch(name: str = "torch") -> ModuleType:
    """PyTorch, or a library on it. Without it the test skips, unless QRT_REQUIRE_TORCH is 1."""
    if os.environ.get("QRT_REQUIRE_TORCH") == "1":
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"{name} is not installed")


def run_python(source, **environment):
    """Runs a script in a new interpreter, which must end cleanly, and gives what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_command(program: str, *arguments: object, status: int = 0) -> str:
    """Runs one of qrt's commands. Gives its output, or its errors if it is meant to fail."""
    package = Path(qrt.__file__).parent
    path = shutil.which(program, path=f"{package / 'bin'}:{package.parents[1] / 'bin'}")
    done = subprocess.run(
        [path, *map(str, arguments)], capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == status, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return done.stderr if status else done.stdout


def assert_same(got, want):
    """The same dtype, shape and bits."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(got, want)
    assert got.tobytes() == want.tobytes()


def assert_close(got, want):
    """Equal but for float32 rounding in sums of values near 1."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (np.float32, want.shape)
    np.testing.assert_allclose(got, want, rtol=0, atol=4e-6 * np.abs(want).max(initial=4))


def ragged_bags(rng, index_count, bags, longest=12):
    """Indices and bags + 1 offsets. The second bag is empty."""
    lengths = rng.integers(0, longest + 1, bags)
    lengths[1:2] = 0
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return rng.integers(0, index_count, offsets[-1]), offsets


def pool(rows, indices, offsets, mode, weights=None, left_out=()):
    """embedding_bag in float64, for bags + 1 offsets."""
    rows = np.asarray(rows, np.float64)
    weights = np.ones(len(indices)) if weights is None else np.asarray(weights)
    pooled = np.zeros((len(offsets) - 1, rows.shape[1]))
    for bag in range(len(pooled)):
        kept = [at for at in range(offsets[bag], offsets[bag + 1]) if indices[at] not in left_out]
        if kept:
            pooled[bag] = getattr(np, mode)(rows[indices[kept]] * weights[kept, None], axis=0)
    return pooled


def pack_codes(codes, bits):
    """[rows, dim] codes as bytes, with the first code of a byte in its low bits."""
    bit_rows = np.unpackbits(codes.astype(np.uint8)[..., None], 2, bits, "little")
    return np.packbits(bit_rows.reshape(len(codes), -1), 1, "little")


def unaligned(array):
    """A copy that starts at an odd address."""
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    copy[...] = array
    return copy


def laid_out(x, last):
    """The same values, with channels last in memory if `last`."""
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if last else x


def import_onnx(name: str = "onnx") -> ModuleType:
    """A module of onnx or of ONNX Runtime. Without it the test skips."""
    return pytest.importorskip(name, reason=f"{name} is not installed")


def lookup_model(*tables):
    """Pools the input bags0 in table0, and so on, into one output."""
    graph, sums = qrt.Graph(), []
    graph.add_size("batch")
    for i, table in enumerate(tables):
        inputs = [graph.add_input(f"bags{i}", "int64", "batch, 3"), None, None]
        inputs.append(graph.add_table(f"table{i}", table))
        sums.append(graph.add_node("embedding_bag", inputs, {"mode": "sum"}))
    graph.add_output("pooled", graph.add_node("relu", [graph.add_node("cat", sums, {"axis": 1})]))
    return qrt.Model(graph)
