"""The module as it is traced. Whatever is changed here is put back afterwards."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from .._qrt import Table
from .call import Call, Leaves, Shape
from .symbolic import KeepSizesSymbolic


class Traced(torch.nn.Module):
    """Takes and gives flat lists of tensors. Its module's paths begin with PREFIX."""

    PREFIX = "module."

    def __init__(self, module: torch.nn.Module, call: Call) -> None:
        super().__init__()
        self.module = module
        self.training = False
        self._call = call
        self.on_result: Callable[[Any], list[torch.Tensor]] = _tensors_of

    def forward(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with KeepSizesSymbolic(tensors):
            return self.on_result(self._call.run(self.module, tensors))

    def rehearse(self, shapes: Sequence[Shape]) -> None:
        """Runs on tensors without data, and so raises what the module would for these shapes."""
        fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        with restored(self), fakes:
            self(self._call.blanks(shapes))


def _tensors_of(result: Any) -> list[torch.Tensor]:
    leaves = Leaves()
    leaves.add_result(result)
    return leaves.tensors


@contextmanager
def restored(module: torch.nn.Module) -> Iterator[None]:
    """Undoes assignments to the module's attributes, such as a cache that forward() fills."""
    holders = [
        holder
        for part in module.modules()
        for holder in (vars(part), part._parameters, part._buffers)
        if isinstance(holder, dict)
    ]
    copies = [dict(holder) for holder in holders]
    try:
        yield
    finally:
        for holder, copy in zip(holders, copies, strict=True):
            holder.update(copy)
            for added in holder.keys() - copy.keys():
                del holder[added]


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


@contextmanager
def prepared(module: torch.nn.Module, tables: Mapping[str, Table]) -> Iterator[dict[int, Table]]:
    """Sets eval mode, and gives each table by the id() of the weight that stands in for it."""
    with (
        restored(module),
        torch.no_grad(),
        # These log tracebacks for errors that are handled.
        _silenced("torch._subclasses.fake_tensor"),
        _silenced("torch.fx.experimental.symbolic_shapes"),
    ):
        for part in module.modules():
            part.training = False
        stand_ins = _stand_in(module, tables)
        _refuse_meta(module)
        yield stand_ins


def _stand_in(module: torch.nn.Module, tables: Mapping[str, Table]) -> dict[int, Table]:
    weights = dict(module.named_parameters(remove_duplicate=False))
    replacements, stand_ins = {}, {}
    for path, table in tables.items():
        if not isinstance(table, Table):
            raise TypeError(f"tables[{path!r}] must be a qrt.Table, not {type(table).__name__}")
        weight = weights.get(f"{path}.weight".lstrip("."), weights.get(path))
        if weight is None:
            known = [
                name
                for name, part in module.named_modules()
                if isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag)
            ]
            raise ValueError(f"tables has {path!r}, but the module's tables are {known}")
        if tuple(weight.shape) != (table.index_count, table.dim):
            raise ValueError(
                f"tables[{path!r}] takes {table.index_count} indices and has dim {table.dim}; "
                f"the module's weight is {list(weight.shape)}"
            )
        one = torch.zeros((), dtype=weight.dtype, device="cpu" if weight.is_meta else weight.device)
        replacements[id(weight)] = torch.nn.Parameter(one.expand(weight.shape), requires_grad=False)
        stand_ins[id(replacements[id(weight)])] = table
    for part in module.modules():
        for name, weight in part._parameters.items():
            part._parameters[name] = replacements.get(id(weight), weight)
    return stand_ins


def _refuse_meta(module: torch.nn.Module) -> None:
    tensors = [*module.named_parameters(), *module.named_buffers()]
    if empty := [name for name, tensor in tensors if tensor.is_meta]:
        raise ValueError(
            f"{', '.join(empty)}: on the meta device, and so without values. Give embedding tables "
            "in `tables`, and load the rest with load_state_dict(..., strict=False, assign=True)"
        )
