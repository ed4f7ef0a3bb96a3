"""What the parts share."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from peers.data import packed_rows

import qrt

rng = np.random.default_rng(0)


def save_table(path: Path, rows: int, dim: int = 128, bits: int = 8) -> qrt.Table:
    table = qrt.Table.from_packed(packed_rows(rng, rows, dim, bits), bits)
    table.save(path, path.stem)
    return table


def seconds_of(call: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def stat(tables: list[qrt.Table], name: str) -> float:
    return sum((table.cache_stats or {})[name] for table in tables)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: str) -> None:
    print(f"|{'|'.join(cells)}|", flush=True)
