"""Keeps sizes symbolic where tracing would fix them, and notes what the module asks of them."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import sympy
import torch
from torch.nn import functional

from .._importer.emit import refuse
from .._importer.sizes import Condition, symbols_of
from .lowerings import assignment, recurrent
from .sizes import size_of

_POOLS = {
    getattr(functional, f"{kind}_pool{axes}d"): (kind, axes)
    for kind in ("avg", "max")
    for axes in (1, 2)
}
_SPLITS = (torch.tensor_split, torch.Tensor.tensor_split)
_LATER_OPTIONS = {
    "avg": ("ceil_mode", "count_include_pad", "divisor_override"),
    "max": ("dilation", "ceil_mode", "return_indices"),
}

# Each row of the indices is a bag. The mode is "sum", "mean" or "max".
torch.library.define(
    "qrt::bag_rows",
    "(Tensor weight, Tensor indices, str mode, Tensor? weights, int? padding_idx) -> Tensor",
)
torch.library.register_fake(
    "qrt::bag_rows",
    lambda weight, indices, *_: weight.new_empty(indices.shape[0], weight.shape[1]),
)


@torch.library.impl("qrt::bag_rows", "default")
def _(weight: Any, indices: Any, mode: str, weights: Any, padding_idx: int | None) -> Any:
    options = {"mode": mode, "per_sample_weights": weights, "padding_idx": padding_idx}
    return functional.embedding_bag(indices, weight, **options)


class Test(NamedTuple):
    condition: Condition
    package: str  # Of the code that asked.


def _asker() -> str | None:
    """The package of the Python code that is testing a size, as `if` does, if any is."""
    frame: Any = inspect.currentframe()
    while frame and frame.f_code is not torch.SymBool.__bool__.__code__:
        if frame.f_globals is not globals() and _package(frame) != "torch":
            return None
        frame = frame.f_back
    # SymInt.__bool__, in torch's own namespace, only passes the question on.
    while frame and any(frame.f_globals is names for names in (globals(), vars(torch))):
        frame = frame.f_back
    return frame and _package(frame)


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class PlainLen(BaseException):
    """The module called len() on a tensor whose length varies. See symbolic_len.py."""


def _renormed(weight: Any, most: float, p: float) -> Any:
    """All rows at once, which is a constant. PyTorch changes each as it is looked up."""
    norms = torch.linalg.vector_norm(weight, p, 1, keepdim=True)
    return weight * torch.where(norms > most, most / (norms + 1e-7), 1)


def _bag(indices: Any, weight: Any, **options: Any) -> Any:
    """PyTorch would turn 2-D indices into offsets, and lose sight of the batch size doing so."""
    mode, weights = options["mode"], options["per_sample_weights"]
    is_plain = indices.dim() == 2 and options["offsets"] is None
    if is_plain and (weights is None or (mode == "sum" and weights.shape == indices.shape)):
        return torch.ops.qrt.bag_rows(weight, indices, mode, weights, options["padding_idx"])
    return functional.embedding_bag(indices, weight, **options)


def _signed(index: Any) -> Any:
    """Settles which end a bound such as `length - 1` counts from, or the slice has no length."""

    def settle(bound: Any) -> Any:
        if not symbols_of(size_of(bound)) or size_of(bound).is_nonnegative:
            return bound
        return torch.sym_max(bound, 0) if bound >= 0 else torch.sym_min(bound, -1)

    if isinstance(index, slice):
        return slice(settle(index.start), settle(index.stop), index.step)
    return tuple(map(_signed, index)) if isinstance(index, tuple) else index


def _listed(lengths: Any, axes: int) -> list[Any]:
    return list(lengths) if isinstance(lengths, list | tuple) else [lengths] * axes


def _squeezed_lengths(input: Any, dim: Any = None, *more: int) -> list[Any]:
    """Those that vary but are 1 here, as after pooling a whole image. Tracing keeps them."""
    axes = range(input.dim()) if dim is None or not input.dim() else [*_listed(dim, 1), *more]
    lengths = [input.shape[axis] for axis in axes]
    return [n for n in lengths if isinstance(n, torch.SymInt) and n.node.hint == 1]


def _plain_sizes(function: Any, args: Any, kwargs: Any) -> Sequence[Any]:
    """The graph would fix these anyway, and tracing goes astray or never ends if they vary."""
    if function in (functional.pad, torch._C._nn.pad):
        return _listed(args[1] if args[1:] else kwargs["pad"], 1)
    if function is functional.interpolate:
        return _listed(kwargs["size"], 1)
    if function in (torch.unbind, torch.Tensor.unbind) and args:
        return [args[0].shape[args[1] if args[1:] else kwargs.get("dim", 0)]]
    if function in (torch.squeeze, torch.Tensor.squeeze, torch.Tensor.squeeze_):
        return _squeezed_lengths(*args, **kwargs)
    return ()


def _pool(function: Any, args: Any, kwargs: Any) -> Any:
    """A kernel holds plain ints, and max_pool1d fixes its input's length too."""
    kind, axes = _POOLS[function]
    names = ("input", "kernel_size", "stride", "padding", *_LATER_OPTIONS[kind])
    options = dict(zip(names, args, strict=False)) | kwargs
    x = options.pop("input")
    kernel, lengths = _listed(options["kernel_size"], axes), x.shape[-axes:]
    is_whole = list(map(size_of, kernel)) == list(map(size_of, lengths))
    is_plain = not any(_listed(options.get("padding", 0), 1)) and not options.get(
        "divisor_override"
    )
    if is_whole and is_plain:
        return getattr(functional, f"adaptive_{kind}_pool{axes}d")(x, 1)
    if (kind, axes) != ("max", 1):
        return function(*args, **kwargs)
    for name, height in {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1}.items():
        if options.get(name):
            options[name] = (height, *_listed(options[name], 1))
    return functional.max_pool2d(x.unsqueeze(-2), **options).squeeze(-2)


def _sections(input: Any, sections: int, dim: int = 0) -> tuple[Any, ...]:
    """tensor_split would hold only for lengths that leave the example's remainder."""
    each, rest = input.shape[dim] // sections, input.shape[dim] % sections
    starts = [i * each + torch.sym_min(i, rest) for i in range(sections + 1)]
    return tuple(torch.ops.aten.slice(input, dim, *bounds) for bounds in pairwise(starts))


class KeepSizesSymbolic(torch.overrides.TorchFunctionMode):
    """Any such mode also keeps nn.MultiheadAttention off its fused path."""

    def __init__(self, inputs: Sequence[torch.Tensor], stops_at_len: bool) -> None:
        super().__init__()
        self._stops_at_len = stops_at_len
        self._lengths = [length for x in inputs for length in x.shape]

    def _fix(self, sizes: Sequence[Any]) -> None:
        """Fixes the inputs' lengths that these sizes are made of."""
        symbols = symbols_of(*map(size_of, sizes))
        for length in self._lengths if symbols else ():
            if symbols_of(size_of(length)) & symbols:
                int(length)

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            function in (functional.embedding, functional.embedding_bag)
            and kwargs["max_norm"] is not None
        ):
            weight = _renormed(args[1], kwargs["max_norm"], kwargs["norm_type"])
            args, kwargs = (args[0], weight), kwargs | {"max_norm": None}
        if function == torch.Tensor.data.__get__:  # It would become a constant without values.
            return args[0].detach()
        if function == torch.Tensor.data.__set__:  # Tracing would drop it.
            raise refuse([("an assignment to a tensor's `.data`", "")])
        if function is functional.embedding_bag:
            return _bag(*args, **kwargs)
        self._fix(_plain_sizes(function, args, kwargs))
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            args = (args[0], _signed(args[1]), *args[2:])
        if function is torch.Tensor.__setitem__ and assignment.assign(*args):
            return None
        # A packed sequence has its batch sizes as the second argument, and its weights come later.
        if function in recurrent.CELLS and not kwargs and isinstance(args[3], bool):
            return recurrent.traceable(function, *args)
        if function in _SPLITS and args[1:] and type(args[1]) is int and args[1] > 0:
            return _sections(*args, **kwargs)
        if function is torch.cdist:  # It would choose its method by the number of rows.
            args, kwargs = args[:3], kwargs | {"compute_mode": "donot_use_mm_for_euclid_dist"}
        if function in _POOLS:
            return _pool(function, args, kwargs)
        is_len = function is torch.Tensor.__len__ and self._stops_at_len
        if is_len and any(isinstance(n, torch.SymInt) for n in args[0].shape[:1]):
            raise PlainLen
        return function(*args, **kwargs)


@contextmanager
def watched(inputs: Sequence[torch.Tensor]) -> Iterator[list[Test]]:
    """Gives what the module's own code finds true of these inputs' sizes.

    PyTorch's list of guards will not do: it leaves out a test that one of its ops made earlier,
    and those of its ops are mostly about memory layout. The ShapeEnv, which answers each test,
    belongs to this one trace.
    """
    tests: list[Test] = []
    envs = [n.node.shape_env for x in inputs for n in x.shape if isinstance(n, torch.SymInt)]
    if not envs:
        yield tests
        return
    evaluate = envs[0].evaluate_sym_node

    def record(node: Any, *args: Any, **kwargs: Any) -> Any:
        answer = evaluate(node, *args, **kwargs)
        if (asker := _asker()) not in (None, "torch"):
            tests.append(Test(node.expr if answer else sympy.Not(node.expr), asker))
        return answer

    envs[0].evaluate_sym_node = record
    try:
        yield tests
    finally:
        del envs[0].evaluate_sym_node
