"""Float bmm against PyTorch's."""

from collections.abc import Iterator

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, check_close

OWN, KEYS, PLAIN = "its own transpose", "transposed", "row-major"
# Batch, rows, depth, columns, and how the second input lies.
SHAPES = (
    *((batch, 27, 128, 27, OWN) for batch in (1, 128, 2048)),
    *((512, 27, 16, 27, OWN), (512, 27, 128, 27, KEYS), (96, 128, 64, 128, KEYS)),
    *((96, 128, 128, 64, PLAIN), (12, 512, 64, 512, KEYS), (96, 1, 64, 512, KEYS)),
    *((96, 1, 512, 64, PLAIN), (8, 256, 256, 256, PLAIN), (1, 1024, 1024, 1024, PLAIN)),
)


def case(setting: Setting, batch: int, rows: int, depth: int, columns: int, kind: str) -> Case:
    rng = setting.rng(batch, rows, depth, columns)
    a = rng.standard_normal((batch, rows, depth), dtype=np.float32)
    b = a if kind == OWN else rng.standard_normal((batch, columns, depth), dtype=np.float32)
    b = b.transpose(0, 2, 1)
    b = b.copy() if kind == PLAIN else b
    left, right = torch.from_numpy(a), torch.from_numpy(b)
    contenders = {
        QRT: Contender(lambda: qrt.bmm(a, b, device=setting.device)),
        "torch": Contender(lambda: torch.bmm(left, right)),
    }
    name = f"{batch}x{rows}x{depth} by {depth}x{columns}, {kind}"
    return Case(name, contenders, check_close(1e-5), tags=[kind])


def cases(setting: Setting) -> Iterator[Case]:
    for shape in SHAPES[1::4] if setting.quick else SHAPES:
        yield case(setting, *shape)
