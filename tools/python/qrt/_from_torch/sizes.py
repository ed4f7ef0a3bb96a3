"""PyTorch's symbolic numbers and guards, as the importer's sizes and conditions."""

import random
from typing import Any

import sympy
import torch

from .._importer import sizes
from .._importer.sizes import Condition, Size, holds


def size_of(value: Any) -> Size:
    """The expression of a SymInt, SymFloat or SymBool, as a Python number if it is constant."""
    is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
    return sizes.size_of(value.node.expr if is_symbolic else value)


def only_excludes_short(guard: Condition) -> bool:
    """Whether one of PyTorch's own guards is about layout, which lengths of 0 and 1 make moot."""
    if isinstance(guard, sympy.Ne) or (isinstance(guard, sympy.Ge) and guard.rhs == 2):
        return True
    symbols = sorted(guard.free_symbols, key=str)
    lengths = (2, 3, 4, 5, 7, 16, 97, 1000, 100_003)
    choose = random.Random(0).choice
    samples = [dict.fromkeys(symbols, n) for n in lengths]
    samples += [
        {symbol: choose(lengths) for symbol in symbols} for _ in range(8 * len(symbols) - 8)
    ]
    return all(holds(guard, sample) for sample in samples)
