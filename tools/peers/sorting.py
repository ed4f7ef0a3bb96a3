"""The ops that sort or search, against PyTorch's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, to_numpy
from .pointwise import Shape

# The shape, k and the axis: routing to experts, classes, candidates, and a vocabulary.
TOPK: tuple[tuple[Shape, int, int], ...] = (
    *(((4096, 8), 2, -1), ((2048, 64), 6, -1), ((1, 1000), 5, -1), ((256, 1000), 5, -1)),
    *(((64, 1000), 100, -1), ((16, 50257), 50, -1), ((1, 1_000_000), 100, -1)),
    ((8, 1000, 16), 10, 1),
)
SORT = (
    *(((4096, 16), "float32"), ((512, 200), "float32"), ((64, 1000), "float32")),
    *(((4, 50257), "float32"), ((1_000_000,), "float32")),
    *(((512, 200), "int64"), ((1_000_000,), "int64")),
)
# The shapes of the sequences and of the values.
SEARCH = (
    *((((length,), (2048, 13), "float32")) for length in (10, 100, 100_000)),
    *(((256, 1000), (256, 1), "float32"), ((128,), (256, 200), "int64")),
)


def check_values(ours: Any, theirs: Any) -> None:
    """Of a pair it checks the values, since PyTorch's topk orders ties in any way."""
    a, b = (to_numpy(each[0] if isinstance(each, tuple) else each) for each in (ours, theirs))
    if not np.array_equal(a, b):
        raise AssertionError("the outputs differ")


def race(setting: Setting, name: str, ours: Callable[..., Any], theirs: Callable[[], Any]) -> Case:
    contenders = {QRT: Contender(partial(ours, device=setting.device)), "torch": Contender(theirs)}
    return Case(name, contenders, check_values, tags=[name.split()[0]])


def draw(setting: Setting, shape: Shape, dtype: str = "float32") -> tuple[Any, Any]:
    """Gives the same values for qrt and for PyTorch. Integers are like ids, of up to a million."""
    rng = setting.rng(*shape)
    x = rng.standard_normal(shape) if dtype == "float32" else rng.integers(0, 10**6, shape)
    tensor = torch.from_numpy(x.astype(dtype))
    return qrt.Tensor(tensor.numpy()), tensor


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def cases(setting: Setting) -> Iterator[Case]:
    step = 4 if setting.quick else 1
    for shape, k, axis in TOPK[::step]:
        x, tensor = draw(setting, shape)
        name = f"topk {k} of {text(shape)}, axis {axis}"
        yield race(setting, name, partial(qrt.topk, x, k, axis), partial(tensor.topk, k, axis))
    for shape, dtype in SORT[::step]:
        x, tensor = draw(setting, shape, dtype)
        yield race(setting, f"sort {text(shape)} {dtype}", partial(qrt.sort, x), tensor.sort)
    for sequences, shape, dtype in SEARCH[::step]:
        x, tensor = draw(setting, shape, dtype)
        ordered = draw(setting, sequences, dtype)[1].sort().values
        yield race(
            setting,
            f"searchsorted {text(shape)} in {text(sequences)} {dtype}",
            partial(qrt.searchsorted, qrt.Tensor(ordered.numpy()), x),
            partial(torch.searchsorted, ordered, tensor),
        )
