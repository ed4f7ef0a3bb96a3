"""Seeded tables and indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ZIPF_EXPONENT = 1.05
DISTINCT_ROWS = 1 << 14

# From the DLRMv2 reference model of MLPerf Training.
MLPERF_ROWS = (
    *(40000000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40000000, 3067956, 405282, 10),
    *(2209, 11938, 155, 4, 976, 14, 40000000, 40000000, 40000000, 590152, 12973, 108, 36),
)
MLPERF_LENGTHS = (3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1)
MLPERF_ROW_CAP = 2_000_000


def row_bytes(dim: int, bits: int) -> int:
    return dim * bits // 8 + (8 if bits == 8 else 4)


def packed_rows(rng: np.random.Generator, rows: int, dim: int, bits: int) -> NDArray[np.uint8]:
    """Rows in PyTorch's layout. Their values repeat, which no kernel can make use of."""
    count = min(rows, DISTINCT_ROWS - 1)
    codes = rng.integers(0, 256, (count, dim * bits // 8), dtype=np.uint8)
    spans = rng.uniform(0.1, 1, (count, 1))
    params = np.hstack([spans / (2**bits - 1), -spans / 2]).astype("f4" if bits == 8 else "f2")
    block = np.hstack([codes, params.view(np.uint8)])
    return np.tile(block, (-(-rows // count), 1))[:rows]


def draw_indices(rng: np.random.Generator, rows: int, count: int, zipf: bool) -> NDArray[np.int64]:
    if not zipf:
        return rng.integers(0, rows, count)
    power = 1 - ZIPF_EXPONENT
    ranks = (1 + rng.random(count) * ((rows + 1) ** power - 1)) ** (1 / power)
    # Popular rows lie all over a real table.
    scattered: NDArray[np.int64] = ranks.astype(np.int64) * 2654435761 % rows
    return scattered


@dataclass(frozen=True)
class Bags:
    """Ragged bags have 0 to twice `length` rows."""

    batch: int
    length: int
    ragged: bool = False
    zipf: bool = False

    def __str__(self) -> str:
        ragged, zipf = "~" if self.ragged else "", " zipf" if self.zipf else ""
        return f"{self.batch} x {ragged}{self.length}{zipf}"

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Fresh indices, and offsets with the last one included."""
        lengths = np.full(self.batch, self.length)
        if self.ragged:
            lengths = rng.integers(0, 2 * self.length + 1, self.batch)
            lengths[0] = max(lengths[0], 1)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return draw_indices(rng, rows, int(offsets[-1]), self.zipf), offsets
