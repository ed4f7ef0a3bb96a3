"""With no misses, against the table in memory. The two take turns on fresh indices."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from peers.data import draw_indices

import qrt

from .common import print_header, print_row, rng, save_table, seconds_of, stat

BATCH, BAG, REQUESTS = 2048, 20, 100
SHAPES = ((2_000_000, 128, 8), (2_000_000, 64, 4), (100_000, 128, 8), (100_000, 64, 4))


def compare(table: qrt.Table, cached: qrt.Table, used: NDArray[np.int64], zipf: bool) -> list[str]:
    # A row's first few hits are counted in the cache's index, and later ones write nothing.
    for part in np.array_split(used, 20) * 4:
        qrt.embedding_bag(cached, part.reshape(-1, 100), mode="sum")
    misses, out = stat([cached], "misses"), np.empty((BATCH, table.dim), np.float32)
    times = np.empty((REQUESTS, 2))
    for request, turn in np.ndindex(times.shape):
        bags = used[draw_indices(rng, len(used), BATCH * BAG, zipf)].reshape(BATCH, BAG)
        options = {"mode": "sum", "out": out, "device": "cpu"}
        times[request, turn] = seconds_of(qrt.embedding_bag, (table, cached)[turn], bags, **options)
    assert stat([cached], "misses") == misses
    plain, through = np.median(times, axis=0)
    return [f"{plain * 1e6:.0f} µs", f"{through / plain:.2f}x"]


def run(directory: Path) -> None:
    print_header("Table", "Indices", "In memory", "All rows cached", "Half cached, no miss")
    path = directory / "table.safetensors"
    for rows, dim, bits in SHAPES:
        table = save_table(path, rows, dim, bits)
        whole = qrt.Table.load(path, cache_bytes=table.nbytes * 101 // 100)
        half = qrt.Table.load(path, cache_bytes=table.nbytes // 2)
        hot = np.sort(rng.choice(rows, rows // 5, replace=False))
        for zipf in (False, True):
            cells = (
                *compare(table, whole, np.arange(rows), zipf),
                compare(table, half, hot, zipf)[1],
            )
            print_row(f"{rows:,} x {dim}, {bits} bits", "Zipf" if zipf else "uniform", *cells)
