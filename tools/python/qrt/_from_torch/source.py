"""Runs the source on the example, and compares the model with it. The source is left as it was."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import BaseTorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._importer import verify
from .._importer.values import needed_for
from .._qrt import Error, Model, QTensor
from .call import Call, Result, plain
from .mutation import written_arguments
from .translate import Lowered

_NARROW = (torch.float16, torch.bfloat16)


class Source:
    """`run` takes the call's flat tensors, and gives a Result. It is None if nothing can run."""

    def __init__(self, call: Call, run: Any) -> None:
        self._call = call
        self._run = None if any(x.is_meta for x in call.tensors) else run
        self.failure: Exception | None = None
        self.expected = self.results(call.tensors)

    def results(self, tensors: Sequence[torch.Tensor]) -> dict[str, verify.Array] | None:
        if not self._run:
            return None
        try:
            result = self._run([x.clone() for x in tensors])
            return dict(zip(result.names, map(_array, result.tensors), strict=True))
        except Exception as error:  # The module refuses inputs in any way it likes.
            self.failure = self.failure or error
            return None

    def check(self, model: Model, lowered: Lowered) -> None:
        """Raises qrt.Error if the model gives something else for the example."""
        if self.expected is None:
            if self.failure:
                warnings.warn(
                    "the model was not compared with its source, which fails on the example with "
                    f"{type(self.failure).__name__}: {self.failure}",
                    stacklevel=7,
                )
            return
        try:
            got = self._model_results(model, self._call.tensors)
        except (IndexError, ValueError) as error:
            raise Error(f"the imported model refuses the example: {error}") from None
        inputs = self._ports(self._call.tensors)
        steps = partial(_steps, lowered, self._call.tensors)
        expected = _as_outputs(self.expected, model, got)
        verify.verify(lowered.translation, inputs, got, expected, steps, _tolerance(lowered))

    def agrees(self, model: Model, lowered: Lowered, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether both run on other inputs, and give the same."""
        if (expected := self.results(tensors)) is None:
            return False
        try:
            got = self._model_results(model, tensors)
            pairs = zip(got, _as_outputs(expected, model, got), strict=True)
            return not any(verify.difference(*pair, _tolerance(lowered)) for pair in pairs)
        except (Error, IndexError, ValueError):
            return False

    def _ports(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        flat = self._call.leaves.lengths
        return [(x.flatten() if i in flat else x).detach().cpu() for i, x in enumerate(tensors)]

    def _model_results(self, model: Model, tensors: Sequence[torch.Tensor]) -> list[verify.Array]:
        result = model(
            *plain(list(self._call.templates.values()), self._ports(tensors)), device="cpu"
        )
        return [np.asarray(x) for x in Result(result).tensors]


def _as_outputs(
    results: dict[str, verify.Array], model: Model, got: Sequence[verify.Array]
) -> list[verify.Array]:
    if missing := [name for name in model.outputs if name not in results]:
        raise Error(f"the module gives {missing} when it is traced, but not when it is run")
    return [_with_batch(results[name], x.ndim) for name, x in zip(model.outputs, got, strict=True)]


def _with_batch(x: verify.Array, rank: int) -> verify.Array:
    """A batch of 1 keeps its axis where squeeze() drops it. See lowerings/squeeze.py."""
    return x[None] if x.ndim == rank - 1 else x


def _array(x: torch.Tensor) -> verify.Array:
    x = (x.dequantize() if x.is_quantized else x).detach().cpu()
    return np.array((x.float() if x.dtype in _NARROW else x).resolve_neg().numpy())


def _tolerance(lowered: Lowered) -> verify.Tolerance:
    values = needed_for(lowered.translation.outputs.values())
    if lowered.rounds or any("scale" in x.options or isinstance(x.data, QTensor) for x in values):
        return verify.QUANTIZED
    results = tree_leaves([node.meta.get("val") for node in lowered.values])
    # A GPU may multiply float32 with the precision of float16.
    is_coarse = any(
        x.dtype in _NARROW or x.device.type != "cpu" for x in results if isinstance(x, torch.Tensor)
    )
    return verify.FLOAT16 if is_coarse else verify.FLOAT32


def _steps(lowered: Lowered, tensors: Sequence[torch.Tensor]) -> Iterator[verify.Step]:
    """Runs the exported graph, one node at a time."""
    real = lowered.feeds([x.clone() for x in tensors])
    for node, value in lowered.values.items():
        if node in real:
            continue
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), real.__getitem__)
        try:
            with torch.no_grad():
                real[node] = node.target(*args, **kwargs)
        except Exception:  # Then the nodes so far must do.
            return
        if isinstance(real[node], torch.Tensor) and "scale" not in value.options:
            name = f"{node.name} ({node.target}, in {lowered.path_of(node) or 'the top module'})"
            yield verify.Step(name, value, _with_batch(_array(real[node]), value.rank))


class _KeepState(TorchDispatchMode):
    """Notes the old values of those of these tensors that are written in place."""

    supports_higher_order_operators = True

    def __init__(self, state: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._state: dict[int, list[torch.Tensor]] = {}
        for x in filter(_has_memory, state):
            self._state.setdefault(x.untyped_storage()._cdata, []).append(x)
        self.old: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        for x in filter(_has_memory, tree_leaves(written_arguments(op, args, kwargs or {}))):
            self.old += [(y, y.clone()) for y in self._state.pop(x.untyped_storage()._cdata, ())]
        return op(*args, **(kwargs or {}))


def _has_memory(x: Any) -> bool:
    return type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided


@contextmanager
def writes_undone(state: Sequence[torch.Tensor]) -> Iterator[None]:
    """Counters, observers and `max_norm` all write into a module's tensors as it runs."""
    keeper = _KeepState(state)
    try:
        # Any function mode keeps encoder layers off their fused path, which zeroes the padding.
        with torch.no_grad(), BaseTorchFunctionMode(), keeper:
            yield
    finally:
        for x, old in keeper.old:
            x.data.copy_(old) if x.shape == old.shape else x.set_(old)
