"""With no row cached, against the store's own benchmark: GET of a value the size of a row, from as
many keys as rows, on one connection, with as many in a pipeline as a request has indices."""

import subprocess
import time
from pathlib import Path

import local_stores
import numpy as np

import qrt

from .common import print_header, print_row, rng, save_table, seconds_of, stat

ROWS, ROW_BYTES, ROUNDS, ROWS_A_ROUND = 500_000, 136, 3, 200_000
FILL = "for i = 0, ARGV[1] - 1 do redis.call('SET', ('key:%012d'):format(i), ARGV[2]) end"


def own_rate(port: int, pipeline: int) -> float:
    options = f"-h {local_stores.HOST} -p {port} -t get -c 1 -P {pipeline} -r {ROWS} --csv"
    command = [str(local_stores.program("benchmark")), *options.split(), "-n", str(ROWS_A_ROUND)]
    return float(subprocess.check_output(command, text=True).splitlines()[-1].split('","')[1])


def our_rate(table: qrt.Table, pipeline: int) -> float:
    """Whole lookups are timed, with their pooling."""
    before = stat([table], "rows_fetched")
    requests = rng.integers(0, ROWS, (ROWS_A_ROUND // pipeline, pipeline // 16, 16))
    seconds = sum(seconds_of(qrt.embedding_bag, table, bags, mode="sum") for bags in requests)
    return (stat([table], "rows_fetched") - before) / seconds


def info(server: local_stores.Server, field: str) -> float:
    return float(server("INFO").decode().split(f"\n{field}:")[1].split()[0])


def server_seconds(server: local_stores.Server) -> float:
    return info(server, "used_cpu_sys") + info(server, "used_cpu_user")


def run(directory: Path) -> None:
    path = directory / "table.safetensors"
    save_table(path, ROWS)
    print_header("Rows a request", "The store's benchmark", "qrt", "Share")
    with local_stores.server() as ours, local_stores.server() as theirs:
        qrt.push(path, ours.url)
        theirs("EVAL", FILL, 0, ROWS, bytes(ROW_BYTES))
        table = qrt.Table.connect(ours.url, cache_bytes=0)
        for pipeline in (64, 1024, 16384):
            rates = [
                (own_rate(theirs.port, pipeline), our_rate(table, pipeline)) for _ in range(ROUNDS)
            ]
            own, our = np.median(rates, axis=0) / 1e6
            print_row(f"{pipeline:,}", f"{own:.2f} M/s", f"{our:.2f} M/s", f"{our / own:.0%}")
        before = np.array(
            [time.process_time(), server_seconds(ours), stat([table], "rows_fetched")]
        )
        our_rate(table, 4096)
        client, server, rows = [
            time.process_time(),
            server_seconds(ours),
            stat([table], "rows_fetched"),
        ] - before
        sizes = [info(each, "used_memory") / ROWS for each in (ours, theirs)]
    client, server = client / rows * 1e6, server / rows * 1e6
    print(f"\nA row takes {client:.2f} µs of the client's CPU, and {server:.2f} of the server's.")
    print(f"The store holds {sizes[0]:.0f} bytes a row, where a key for each takes {sizes[1]:.0f}.")
