"""Tracing that does not assume that lengths stay above 1, on each release of PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental import _config as shape_config
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode

from .._importer.sizes import symbols_of
from .sizes import size_of


@contextmanager
def size_oblivious() -> Iterator[None]:
    with (
        shape_config.patch(backed_size_oblivious=True),
        _SlicesByExample() if _slices_lose_their_length() else nullcontext(),
    ):
        yield


@cache
def _slices_lose_their_length() -> bool:
    """PyTorch 2.10 takes the length of x[3:] to depend on the data, where 2.8 and 2.14 do not."""
    with FakeTensorMode(shape_env=ShapeEnv()) as fakes:
        x = fakes.from_tensor(_PROBE, static_shapes=False)
        return not symbols_of(size_of(x[3:].shape[0])) <= symbols_of(size_of(x.shape[0]))


_PROBE = torch.empty(5, device="cpu")


class _SlicesByExample(TorchDispatchMode):
    """A slice's bounds lie within its axis if the example's do. That leaves a guard."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with shape_config.patch(backed_size_oblivious=op is not torch.ops.aten.slice.Tensor):
            return op(*args, **(kwargs or {}))
