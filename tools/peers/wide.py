"""float64, and the bit operations and extremes of integers, against PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, to_numpy

SHAPE = (2048, 50)


def check_equal(ours: Any, theirs: Any) -> None:
    if not np.array_equal(to_numpy(ours), to_numpy(theirs)):
        raise AssertionError("the outputs differ")


def cases(setting: Setting) -> Iterator[Case]:
    rng = setting.rng(*SHAPE)
    ids, others = rng.integers(1 << 62, size=(2, *SHAPE))
    now, then = 1.8e9 + rng.integers(10**6, size=(2, *SHAPE))
    calls: dict[str, tuple[Callable[..., Any], Callable[..., Any], Any, Any]] = {
        "float64 sub": (qrt.sub, torch.sub, now, then),
        "float64 lt": (qrt.lt, torch.lt, now, then),
        "float64 remainder": (qrt.remainder, torch.remainder, now, 86400.0),
        "float64 floor_divide": (qrt.floor_divide, torch.floor_divide, now, 3600.0),
        "float64 amax": (qrt.amax, torch.amax, now, 1),
        "float64 to int64": (qrt.cast, lambda x, _: x.long(), now, "int64"),
        "int64 to float64": (qrt.cast, lambda x, _: x.double(), ids, "float64"),
        "int64 xor": (qrt.bitwise_xor, torch.bitwise_xor, ids, others),
        "int64 and": (qrt.bitwise_and, torch.bitwise_and, ids, 511),
        "int64 shift_right": (qrt.shift_right, torch.bitwise_right_shift, ids, 17),
        "int64 amax": (qrt.amax, torch.amax, ids, 1),
        "int64 amin of columns": (qrt.amin, torch.amin, ids, 0),
    }
    for name, (ours, theirs, *operands) in calls.items():
        for_qrt = [qrt.Tensor(x) if isinstance(x, np.ndarray) else x for x in operands]
        for_torch = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in operands]
        contenders = {
            QRT: Contender(partial(ours, *for_qrt, device=setting.device)),
            "torch": Contender(partial(theirs, *for_torch)),
        }
        yield Case(name, contenders, check_equal)
