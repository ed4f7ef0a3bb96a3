"""Serves one table from its file and from a cluster, through an update and a failover."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import local_stores
import numpy as np

import qrt

ROWS, DIM, CACHE_BYTES = 1_000_000, 64, 4 << 20
rng = np.random.default_rng(0)


def serve(table: qrt.Table, in_memory: qrt.Table, requests: int) -> None:
    """Pools 2,560 popular rows a request, and compares the bits."""
    before, slowest = table.cache_stats, 0.0
    for _ in range(requests):
        bags = rng.zipf(1.2, (128, 20)) * 7919 % ROWS
        started = time.perf_counter()
        got = qrt.embedding_bag(table, bags, mode="sum")
        slowest = max(slowest, time.perf_counter() - started)
        want = qrt.embedding_bag(in_memory, bags, mode="sum")
        if np.asarray(got).tobytes() != np.asarray(want).tobytes():
            sys.exit("the result differs from that of the table in memory")
    after = table.cache_stats
    assert before
    assert after
    hits, misses = (after[name] - before[name] for name in ("hits", "misses"))
    print(
        f"{requests} requests with the same bits as in memory: "
        f"{hits / (hits + misses):.0%} hits, the slowest in {slowest * 1e3:.1f} ms"
    )


def push(command: str, path: Path, url: str) -> None:
    print(f"\n$ qrt push {path.name} {url}", flush=True)
    subprocess.run([command, "push", path, url], check=True)


def main(command: str, directory: Path) -> None:
    path, delta = directory / "items.safetensors", directory / "items.delta"
    table = qrt.Table.quantize(rng.standard_normal((ROWS, DIM), np.float32), method="minmax")
    table.save(path, "items")
    print(f"A table of {table.nbytes >> 20} MiB, from its file through {CACHE_BYTES >> 20} MiB:")
    serve(qrt.Table.load(path, cache_bytes=CACHE_BYTES), table, 200)

    print("\nStarting three primaries and three replicas on 127.0.0.1")
    with local_stores.cluster() as cluster:
        push(command, path, cluster.url)
        remote = qrt.Table.connect(cluster.url, "items", cache_bytes=CACHE_BYTES, deadline=10)
        serve(remote, table, 200)

        hottest = np.arange(1, 1001) * 7919 % ROWS
        updated = table.with_rows(hottest, rng.standard_normal((len(hottest), DIM), np.float32))
        qrt.Delta.between(table, updated, "items").save(delta)
        push(command, delta, cluster.url)
        print("Half a second later, the cache has dropped the old rows:")
        time.sleep(0.5)
        serve(remote, updated, 200)

        print("\nKilling a primary. The first request waits for its replica:")
        cluster.primaries[0].kill()
        serve(remote, updated, 200)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else "qrt", Path(scratch))
