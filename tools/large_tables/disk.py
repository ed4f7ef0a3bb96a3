"""A table of four times the memory that the process may have, against fio's random reads of the
same file. The limit is RLIMIT_DATA. The page cache is outside it, so the file is dropped from there
before every request."""

import json
import multiprocessing
import os
import resource
import subprocess
import time
from pathlib import Path

from peers.data import draw_indices

import qrt

from .common import print_header, print_row, rng, save_table, seconds_of, stat

MEMORY_BYTES = 256 << 20
ROWS = 4 * MEMORY_BYTES // 136 + 1
BATCH, BAG, SECONDS = 256, 20, 2


def disk_rate(path: Path) -> float:
    options = (
        "--name=reads --readonly --rw=randread --bs=4k --direct=1 --ioengine=libaio --iodepth=256"
    )
    command = [
        "fio",
        *options.split(),
        f"--runtime={SECONDS}",
        "--time_based",
        f"--filename={path}",
    ]
    report = json.loads(subprocess.check_output([*command, "--output-format=json"]))
    return float(report["jobs"][0]["read"]["iops"])


def serve(path: Path, reads: float) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started = time.perf_counter()
        table = qrt.Table.load(path, cache_bytes=MEMORY_BYTES // 2)
        opening = time.perf_counter() - started
        print_header("Indices", "Hits", "Lookups", "Rows read", "Of the disk's random reads")
        for zipf in (False, True):
            before = [stat([table], name) for name in ("hits", "rows_fetched")]
            seconds, lookups = 0.0, 0
            while seconds < SECONDS:
                bags = draw_indices(rng, ROWS, BATCH * BAG, zipf).reshape(BATCH, BAG)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                seconds += seconds_of(qrt.embedding_bag, table, bags, mode="sum")
                lookups += bags.size
            hits = stat([table], "hits") - before[0]
            rate = (stat([table], "rows_fetched") - before[1]) / seconds
            rates = [f"{each / 1e3:.0f} k/s" for each in (lookups / seconds, rate)]
            print_row(
                "Zipf" if zipf else "uniform",
                f"{hits / lookups:.0%}",
                *rates,
                f"{rate / reads:.0%}",
            )
    print(f"\nfio reads {reads / 1e3:.0f} k pages a second. Opening took {opening * 1e3:.1f} ms.")


def run(directory: Path) -> None:
    path = directory / "table.safetensors"
    save_table(path, ROWS)
    limited = multiprocessing.get_context("fork").Process(
        target=serve, args=(path, disk_rate(path))
    )
    limited.start()
    limited.join()
    assert limited.exitcode == 0
