"""The module as it is traced. Whatever is changed here is put back afterwards."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from .._qrt import Table, embedding
from .call import Call, Result, Shape
from .scaled import Scaled
from .symbolic import KeepSizesSymbolic, Test, watched

# What weights stand for, by their id().
StandIns = dict[int, Table | Scaled]


# The floats of packed tables are made, to compare the model with its module, up to this many.
_MAX_FLOATS = 1 << 26


class Traced(torch.nn.Module):
    """Takes and gives flat lists of tensors. Its module's paths begin with PREFIX."""

    PREFIX = "module."

    def __init__(self, module: torch.nn.Module, call: Call) -> None:
        super().__init__()
        self.module = module
        self.training = False
        self._call = call
        self.has_symbolic_len = False
        self.trusts_shortcuts = True  # See pipeline.finish().
        self.report: Callable[[Result, list[Test]], None] = lambda *_: None

    def forward(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        self._tie_masks(tensors)
        with watched(tensors) as tests, KeepSizesSymbolic(tensors, not self.has_symbolic_len):
            result = self._call.run(self.module, tensors)
        self.report(result, tests)
        return result.tensors

    def _tie_masks(self, tensors: Sequence[torch.Tensor]) -> None:
        """Hugging Face's code only indexes a mask, so tracing would let it have a larger shape."""
        numbers = {name: i for i, name in enumerate(self._call.leaves.names)}
        for name, mask in numbers.items():
            ids = numbers.get(name.replace("attention_mask", "input_ids"), mask)
            if ids != mask and self._call.shapes[ids] == self._call.shapes[mask]:
                for mine, theirs in zip(tensors[mask].shape, tensors[ids].shape, strict=True):
                    torch._check(mine == theirs)

    def rehearse(self, shapes: Sequence[Shape]) -> None:
        """Runs on tensors without data, and so raises what the module would for these shapes."""
        fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        with restored(self), fakes:
            for part in self.modules():  # `self.calls += 1` would change a real one.
                real = {name: x for name, x in part._buffers.items() if x is not None}
                part._buffers.update({name: fakes.from_tensor(x) for name, x in real.items()})
            self(self._call.blanks(shapes))


@contextmanager
def restored(module: torch.nn.Module) -> Iterator[None]:
    """Undoes assignments to the module's attributes, and to the dicts among them.

    forward() may fill a cache, or add hooks and note in an attribute that it has.
    """
    holders = [
        holder
        for part in module.modules()
        for holder in (vars(part), *vars(part).values())
        if type(holder) in (dict, OrderedDict)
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
def silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _without_causal_test(_: Any, args: Any, kwargs: Any) -> Any:
    """Without the hint, the encoder reads its mask's values to see if it is causal."""
    if len(args) < 4 and kwargs.get("is_causal") is None:
        return args, kwargs | {"is_causal": False}
    return None


@contextmanager
def prepared(module: torch.nn.Module, tables: Mapping[str, Table]) -> Iterator[StandIns]:
    """Sets eval mode, and gives each table by the id() of the weight that stands in for it."""
    with (
        restored(module),
        torch.no_grad(),
        # These log tracebacks for errors that are handled, and advice that does not apply.
        silenced("torch._subclasses.fake_tensor"),
        silenced("torch.fx.experimental.symbolic_shapes"),
        silenced("torch.fx._symbolic_trace"),
        silenced("torchrec.sparse.jagged_tensor"),
    ):
        for part in module.modules():
            part.training = False
            # A subclass with a forward of its own may not take the hint.
            if getattr(part.forward, "__func__", None) is torch.nn.TransformerEncoder.forward:
                part.register_forward_pre_hook(_without_causal_test, with_kwargs=True)
        stand_ins = _stand_in(module, tables)
        _refuse_meta(module)
        yield stand_ins


def weight_of(weights: Mapping[str, Any], path: str, table: Table) -> torch.Tensor:
    """The weight that an item of `tables` replaces."""
    if not isinstance(table, Table):
        raise TypeError(f"tables[{path!r}] must be a qrt.Table, not {type(table).__name__}")
    weight = weights.get(f"{path}.weight".lstrip("."), weights.get(path))
    if weight is None:
        known = [name.removesuffix(".weight") for name, x in weights.items() if x.dim() == 2]
        raise ValueError(f"tables has {path!r}, but the module's matrices are {known}")
    if tuple(weight.shape) != (table.index_count, table.dim):
        raise ValueError(
            f"tables[{path!r}] takes {table.index_count} indices and has dim {table.dim}; "
            f"the module's weight is {list(weight.shape)}"
        )
    return weight


def have_floats(tables: Mapping[str, Table]) -> bool:
    """Whether the weights that stand in for these hold their values."""
    sizes = [x.index_count * x.dim for x in tables.values() if isinstance(x, Table)]
    return sum(sizes) <= _MAX_FLOATS


def _stand_in(module: torch.nn.Module, tables: Mapping[str, Table]) -> StandIns:
    weights = dict(module.named_parameters(remove_duplicate=False))
    replaced = {path: weight_of(weights, path, table) for path, table in tables.items()}
    replacements, stand_ins, are_small = {}, StandIns(), have_floats(tables)
    for path, weight in replaced.items():
        floats = torch.zeros((), device="cpu")
        if are_small:
            ids = np.arange(len(weight))
            floats = torch.from_dlpack(embedding(tables[path], ids, device="cpu"))
        floats = floats.to("cpu" if weight.is_meta else weight.device, weight.dtype)
        replacements[id(weight)] = torch.nn.Parameter(floats.expand(weight.shape), False)
        stand_ins[id(replacements[id(weight)])] = tables[path]
    replace_parameters(module, replacements)
    return stand_ins


def replace_parameters(module: torch.nn.Module, by_id: Mapping[int, torch.Tensor]) -> None:
    for part in module.modules():
        for name, weight in part._parameters.items():
            part._parameters[name] = by_id.get(id(weight), weight)


def _refuse_meta(module: torch.nn.Module) -> None:
    tensors = [*module.named_parameters(), *module.named_buffers()]
    if empty := [name for name, tensor in tensors if tensor.is_meta]:
        raise ValueError(
            f"{', '.join(empty)}: on the meta device, and so without values. Give embedding tables "
            "in `tables`, and load the rest with load_state_dict(..., strict=False, assign=True)"
        )
