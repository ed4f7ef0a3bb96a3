"""Measures row updates and keys on tables of about 1 GB: python -m peers.table_updates [PART...]

No peer updates a packed table under its readers, so the comparison is with qrt's own fresh table.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import qrt

T = TypeVar("T")
RNG = np.random.default_rng(0)
ROWS, DIM = 10_000_000, 64  # 720 MB at 8 bits.
BAGS, BAG_LENGTH, ROUNDS = 2048, 40, 61


def floats(rows: int, dim: int = DIM) -> NDArray[np.float32]:
    """Normal values."""
    return RNG.standard_normal((rows, dim), np.float32)


def large_table(rows: int, dim: int = DIM, bits: int = 8) -> qrt.Table:
    """Repeats a block of rows, since their values do not change any time."""
    block = np.asarray(qrt.Table.quantize(floats(1000, dim), bits, device="cpu").to_packed())
    return qrt.Table.from_packed(np.tile(block, (rows // 1000, 1)), bits, "native", dim=dim)


def distinct_keys(first: int, count: int) -> NDArray[np.uint64]:
    """Spread over all 64 bits."""
    keys = np.arange(first, first + count, dtype=np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(31)
    return keys


def resident_mb() -> float:
    """Of this process."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def timed(call: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[T, float]:
    """The result, and the milliseconds that it took."""
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return result, 1e3 * (time.perf_counter() - start)


def compare_lookups(
    plain: qrt.Table, other: qrt.Table, keys: NDArray[np.uint64] | None = None
) -> str:
    """Takes turns, with new uniform indices for each call so that no row comes from a cache."""
    out = np.empty((BAGS, plain.dim), np.float32)
    pool = partial(qrt.embedding_bag, mode="sum", out=out, device="cpu")
    times: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        first, second = RNG.integers(0, plain.rows, (2, BAGS, BAG_LENGTH))
        ids = second if keys is None else keys[second].view(np.int64)
        times[0].append(timed(pool, plain, first.copy())[1])
        times[1].append(timed(pool, other, ids.copy())[1])
    a, b = (1e6 * median(each) / (BAGS * BAG_LENGTH) for each in times)
    return f"{b:.1f} ns a row against {a:.1f}: {b / a:.2f}x"


def report_updates(label: str, table: qrt.Table, update: Callable[[qrt.Table], Any]) -> None:
    """Each version is made from the one before, and all are kept."""
    before, versions, times = resident_mb(), [table], []
    for _ in range(7):
        call = update(versions[-1])
        version, milliseconds = timed(call)
        versions.append(version)
        times.append(milliseconds)
    grown = (resident_mb() - before) / len(times)
    print(f"{label}: median {median(times):.1f} ms, worst {max(times):.1f}, {grown:.1f} MB each")


def one_percent() -> None:
    """Changes 1% of 720 MB."""
    table, count = large_table(ROWS), ROWS // 100
    rows = floats(count)

    def some() -> NDArray[np.int64]:
        return RNG.integers(0, ROWS, count)

    report_updates("with_rows", table, lambda t: partial(t.with_rows, some(), rows, device="cpu"))
    packed = qrt.Table.quantize(rows, device="cpu")
    report_updates("the same, packed", table, lambda t: partial(t.with_rows, some(), packed))
    report_updates("append", table, lambda t: partial(t.append, rows, device="cpu"))
    print(f"the first use of version: {timed(getattr, table, 'version')[1]:.0f} ms")
    updated = table.with_rows(some(), rows, device="cpu")
    print("lookups while the old version lives:", compare_lookups(table, updated))
    alone = large_table(ROWS).with_rows(some(), rows, device="cpu")
    print("lookups once it is gone:", compare_lookups(table, alone))
    del alone
    delta, making = timed(qrt.Delta.between, table, updated)
    print(f"a delta: {making:.1f} ms to make, {timed(table.apply, delta)[1]:.1f} ms to apply")

    keys = distinct_keys(0, ROWS)
    keyed = table.with_lookup(keys=keys)
    for label, known in ("known keys", True), ("new keys", False):

        def update(version: qrt.Table, known: bool = known) -> Callable[[], qrt.Table]:
            ids = keys[some()] if known else distinct_keys(version.rows, count)
            return partial(version.with_rows, ids, rows, device="cpu")

        report_updates(f"with_rows, {label}", keyed, update)


def many_updates() -> None:
    """Makes 10,000 updates of 100 rows each, with and without the first version kept."""
    fresh, rows = large_table(ROWS), floats(100)
    for label in ("each version replaces the last", "the first version is kept"):
        table = fresh if "kept" in label else large_table(ROWS)
        before, start = resident_mb(), time.perf_counter()
        for _ in range(10_000):
            table = table.with_rows(RNG.integers(0, ROWS, 100), rows, device="cpu")
        each, grown = (time.perf_counter() - start) / 10, resident_mb() - before
        print(f"{label}: {each:.2f} ms each, {grown:+.0f} MB,", compare_lookups(fresh, table))


def keys() -> None:
    """Bags of keys against bags of indices, on 1 GB."""
    for dim, bits, row_bytes in (64, 8, 72), (128, 8, 136), (64, 4, 36):
        table = large_table(10**9 // row_bytes, dim, bits)
        ids = distinct_keys(0, table.rows)
        before = resident_mb()
        keyed, building = timed(table.with_lookup, keys=ids)
        each = 1e6 * (resident_mb() - before) / table.rows
        print(
            f"dim {dim}, {bits} bits: {compare_lookups(table, keyed, ids)}; the index took "
            f"{building:.0f} ms and {each:.0f} bytes a key"
        )
        del table, keyed


def device() -> None:
    """Counts the bytes that opencl:0 receives for each 1% update of 72 MB."""
    table, sent = large_table(ROWS // 10), []
    for _ in range(4):
        with qrt.Trace() as trace, tempfile.TemporaryDirectory() as folder:
            qrt.embedding(table, [0], device="opencl:0")
            trace.save(path := Path(folder, "trace.json"))
            events = json.loads(path.read_text())["traceEvents"]
        sent.append(sum(e["args"]["bytes"] for e in events if e["name"] == "send changed rows"))
        table = table.with_rows(RNG.integers(0, table.rows, 10_000), floats(10_000), device="cpu")
    print("0.72 MB of changed rows:", ", ".join(f"{each / 1e6:.2f} MB" for each in sent[1:]))


def model() -> None:
    """Swaps one of 26 tables under four layers of 1,024 columns."""
    graph, table = qrt.Graph(), large_table(100_000)
    graph.add_size("batch")
    tables = [graph.add_table(f"table{i}", table) for i in range(26)]
    ids = graph.add_input("ids", "int64", "26 * batch, 4")
    x, width = (
        graph.add_node("embedding_bag", [ids, None, None, *tables], {"mode": "sum"}),
        26 * DIM,
    )
    for i in range(4):
        x = graph.add_node("linear", [x, graph.add_constant(f"weight{i}", floats(1024, width))])
        width = 1024
    graph.add_output("y", x)
    request = RNG.integers(0, table.rows, (26 * 8, 4))
    live = qrt.LiveModel(qrt.Model(graph))
    cold, times = timed(live, request, device="cpu")[1], []
    for _ in range(21):
        table = table.with_rows([0], floats(1), device="cpu")
        updated, making = timed(live.model.with_table, "table0", table)
        live.swap(updated)
        times.append([making, *(timed(live, request, device="cpu")[1] for _ in range(2))])
    making, first, later = np.median(times, axis=0)
    print(
        f"with_table {making:.2f} ms; the next request {first:.2f} ms, later ones {later:.2f}, "
        f"and a new model's first {cold:.2f}"
    )


def main() -> None:
    """Runs the parts that are named, or all."""
    parts = {part.__name__: part for part in (one_percent, many_updates, keys, device, model)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for name in parser.parse_args().parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name!r}")
        print(f"{name}: {parts[name].__doc__}")
        parts[name]()


if __name__ == "__main__":
    main()
