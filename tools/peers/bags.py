"""embedding_bag and embedding against PyTorch's quantized ops."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import qrt

from .data import Bags, packed_rows, row_bytes
from .harness import QRT, Case, Contender, Setting, check_close

DIMS = (16, 36, 64, 100, 128, 200, 512)
LENGTHS = (1, 2, 5, 20, 50, 200)
BATCHES = (1, 8, 64, 512, 4096, 16384)
TABLE_BYTES = {"1 MB": 1 << 20, "1 GB": 1 << 30}
MAX_VALUES = 1 << 27


def torch_bag(bits: int) -> Any:
    name = "byte" if bits == 8 else f"{bits}bit"
    return getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")


def draw_shapes(rng: np.random.Generator, dim: int) -> Iterator[Bags]:
    """Every length and every batch size once, paired by chance."""
    for length, batch in zip(LENGTHS, rng.permutation(BATCHES), strict=True):
        fitting = min(int(batch), MAX_VALUES // (length * dim))
        yield Bags(fitting, length, length > 1 and rng.random() < 0.5, rng.random() < 0.5)


class Tables:
    """The same rows for each contender, in memory from its own allocator."""

    def __init__(self, rows: NDArray[np.uint8], bits: int) -> None:
        self.rows, self.bits = rows, bits
        self.ours = qrt.Table.from_packed(rows, bits=bits)
        self.theirs = torch.from_numpy(rows).clone()


def make_case(setting: Setting, name: str, tables: Tables, bags: Bags, lookup: bool) -> Case:
    """`lookup` times `embedding`. PyTorch's is its bag kernel with one row a bag."""
    rng, op, table, packed = setting.rng(0), torch_bag(tables.bits), tables.ours, tables.theirs
    device = setting.device

    def pool(indices: Any, offsets: Any) -> Any:
        return qrt.embedding_bag(
            table, indices, offsets, mode="sum", include_last_offset=True, device=device
        )

    def look_up(indices: Any, _: Any) -> Any:
        return qrt.embedding(table, indices, device=device)

    def theirs(indices: Any, offsets: Any) -> Any:
        return op(packed, indices, offsets, False, 0, False, None, None, True)

    large = tables.rows.nbytes > 1 << 29
    tags = ["1 GB tables" if large else "tables in cache", f"{tables.bits} bits"]
    if large and bags.length >= 20 and bags.batch >= 64:
        tags.append("1 GB, 64 or more bags of 20 or more")
    return Case(
        name,
        {
            QRT: Contender(look_up if lookup else pool, lambda drawn: drawn),
            "torch": Contender(theirs, lambda drawn: [torch.from_numpy(a) for a in drawn]),
        },
        check_close(1e-4),
        lambda: bags.draw(rng, len(tables.rows)),
        setting.limits.touch(lambda drawn: [(tables.rows, drawn[0])]) if large else (),
        tags,
    )


def cases(setting: Setting) -> Iterator[Case]:
    dims = (64, 200) if setting.quick else DIMS
    for (size, table_bytes), bits, dim in product(TABLE_BYTES.items(), (8, 4, 2), dims):
        rng, tables = setting.rng(table_bytes, bits, dim), None
        shapes = [(bags, False) for bags in draw_shapes(rng, dim)]
        shapes.append((Bags(int(rng.choice(BATCHES)), 1, zipf=rng.random() < 0.5), True))
        for bags, lookup in shapes[1::2] if setting.quick else shapes:
            name = f"{size}, {bits} bits, dim {dim}, {'embedding ' if lookup else ''}{bags}"
            if setting.wants(name):
                rows = -(-table_bytes // row_bytes(dim, bits))
                tables = tables or Tables(packed_rows(rng, rows, dim, bits), bits)
                yield make_case(setting, name, tables, bags, lookup)
