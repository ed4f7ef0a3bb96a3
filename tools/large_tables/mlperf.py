"""MLPerf's 26 tables in one server, under Zipf indices, with one cache for all of them."""

from pathlib import Path

import local_stores
import numpy as np
from numpy.typing import NDArray
from peers.data import MLPERF_LENGTHS, MLPERF_ROW_CAP, MLPERF_ROWS, draw_indices

import qrt

from .common import print_header, print_row, rng, save_table, seconds_of, stat

ROWS = [min(rows, MLPERF_ROW_CAP) for rows in MLPERF_ROWS]
BATCH, REQUESTS, WARM_UP_BATCH = 128, 300, 2048


def request(batch: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    shapes = zip(ROWS, MLPERF_LENGTHS, strict=True)
    indices = np.concatenate([draw_indices(rng, rows, batch * n, True) for rows, n in shapes])
    offsets = np.r_[0, np.cumsum(np.repeat(MLPERF_LENGTHS, batch))]
    return indices.astype(np.int32), offsets.astype(np.int32)


def latencies(group: qrt.TableGroup) -> list[str]:
    times = [seconds_of(group, *request(BATCH), mode="sum", device="cpu") for _ in range(REQUESTS)]
    return [f"{each * 1e3:.2f} ms" for each in np.percentile(times, [50, 99])]


def run(directory: Path) -> None:
    print_header("Cache", "Hits", "Rows fetched a sample", "p50", "p99")
    paths = [directory / f"table{i}.safetensors" for i in range(len(ROWS))]
    tables = [save_table(path, rows) for path, rows in zip(paths, ROWS, strict=True)]
    all_bytes = sum(table.nbytes for table in tables)
    print_row("In memory", "", "", *latencies(qrt.TableGroup(tables)))
    with local_stores.server() as store:
        pushing = sum(seconds_of(qrt.push, path, store.url) for path in paths)
        for share in (0.01, 0.05, 0.2):
            cache = qrt.RowCache(int(share * all_bytes))
            tables = [qrt.Table.connect(store.url, path.stem, cache=cache) for path in paths]
            group = qrt.TableGroup(tables)
            # Until the cache is full, and has had a million more rows to choose from.
            while stat(tables, "rows_fetched") < share * sum(ROWS) + 1e6:
                group(*request(WARM_UP_BATCH), mode="sum")
            before = [stat(tables, name) for name in ("hits", "rows_fetched")]
            percentiles, samples = latencies(group), BATCH * REQUESTS
            hits = (stat(tables, "hits") - before[0]) / samples / sum(MLPERF_LENGTHS)
            fetched = (stat(tables, "rows_fetched") - before[1]) / samples
            print_row(f"{share:.0%}", f"{hits:.1%}", f"{fetched:.1f}", *percentiles)
    print(f"\nPushing {all_bytes / 1e9:.1f} GB took {pushing:.1f} s.")
