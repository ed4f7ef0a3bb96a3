"""The same call in qrt and in PyTorch, for each op that the corner shapes run."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import cycle
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import qrt

from .packing import torch_op

Calls = tuple[Callable[[], Any], Callable[[], Any]]
OPS = torch.ops.quantized


def normal(*shape: int) -> Tensor:
    return torch.randn(shape)


def pixels(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def same(op: str, *arguments: Any) -> Calls:
    """An op that both libraries call by one name."""
    theirs = getattr(F if "pool" in op or not hasattr(torch, op) else torch, op)
    ours = [qrt.Tensor(each) if isinstance(each, Tensor) else each for each in arguments]
    return partial(getattr(qrt, op), *ours), partial(theirs, *arguments)


def flatten(x: Tensor) -> Calls:
    return partial(qrt.reshape, qrt.Tensor(x), -1), partial(x.reshape, -1)


def copy(x: Tensor) -> Calls:
    return partial(qrt.copy, qrt.Tensor(x)), partial(x.clone, memory_format=torch.contiguous_format)


def join(axis: int, *parts: Tensor) -> Calls:
    return partial(qrt.cat, [qrt.Tensor(x) for x in parts], axis), partial(torch.cat, parts, axis)


def cat(count: int, *shape: int) -> Calls:
    return join(1, *(normal(*shape) for _ in range(count)))


def select(x: Tensor, axis: int, count: int) -> Calls:
    return same("index_select", x, axis, torch.randint(x.shape[axis], (count,)))


def gram(*shape: int) -> Calls:
    x = normal(*shape)
    return same("bmm", x, x.mT)


def cast(x: Tensor, dtype: torch.dtype) -> Calls:
    return partial(qrt.cast, qrt.Tensor(x), dtype), partial(x.to, dtype)


def layer_norm(x: Tensor) -> Calls:
    return partial(qrt.layer_norm, qrt.Tensor(x)), partial(F.layer_norm, x, x.shape[-1:])


def quantize(x: Tensor) -> Calls:
    return (
        partial(qrt.quantize, qrt.Tensor(x), 1 / 32, 128),
        partial(torch.quantize_per_tensor, x, 1 / 32, 128, torch.quint8),
    )


def coded(x: Tensor) -> tuple[qrt.QTensor, Tensor]:
    theirs = torch._make_per_tensor_quantized_tensor(x, 1 / 32, 128)
    return qrt.QTensor(x, 1 / 32, 128), theirs


def batch_norm(x: Tensor) -> Calls:
    ours, theirs = coded(x)
    rest = (*(torch.rand(x.shape[1]) + 1 for _ in range(4)), 1e-5, 1 / 16, 128)
    return partial(qrt.batch_norm, ours, *rest), partial(OPS.batch_norm, theirs, *rest)


def add_codes(a: Tensor, b: Tensor) -> Calls:
    ours, theirs = zip(coded(a), coded(b), strict=True)
    return partial(qrt.add, *ours, 1 / 32, 128), partial(OPS.add, *theirs, 1 / 32, 128)


def linear(x: Tensor, outputs: int) -> Calls:
    weight = normal(outputs, x.shape[-1])
    return partial(qrt.Linear(weight), qrt.Tensor(x)), partial(F.linear, x, weight)


def conv(x: Tensor, weight: Tensor, **options: Any) -> Calls:
    ours = qrt.Conv2d(weight, **options)
    return partial(ours, qrt.Tensor(x)), partial(F.conv2d, x, weight, **options)


def observe(x: Tensor) -> Calls:
    def ours() -> Any:
        observer = qrt.PerChannelMinMaxObserver(axis=1)
        observer.observe(x)
        return observer.max

    return ours, lambda: x.aminmax(dim=0)[1]


def lookup(dim: int, lengths: list[int] | None, bits: int = 8) -> Calls:
    """Rows of a table in the cache: bags of these lengths, or 10,000 single ones."""
    packed = torch_op(bits, "prepack")(normal(2000, dim))
    table = qrt.Table.from_packed(packed, bits=bits)
    offsets = torch.tensor([0, *(lengths or [1] * 10_000)]).cumsum(0)
    indices = torch.randint(2000, (int(offsets[-1]),))
    theirs = partial(torch_op(bits, "rowwise_offsets"), packed, indices, offsets[:-1])
    if not lengths:
        return partial(qrt.embedding, table, indices), theirs
    return partial(qrt.embedding_bag, table, indices, offsets[:-1], mode="sum"), theirs


def many_tables(count: int) -> Calls:
    packed = [OPS.embedding_bag_byte_prepack(normal(100, 16)) for _ in range(count)]
    group = qrt.TableGroup(qrt.Table.from_packed(rows, bits=8) for rows in packed)
    indices, offsets = torch.randint(100, (count, 12)), torch.arange(4 * count + 1) * 3
    bag = partial(OPS.embedding_bag_byte_rowwise_offsets, offsets=offsets[:4])
    pairs = list(zip(packed, indices, strict=True))
    return (
        partial(group, indices.flatten(), offsets, mode="sum"),
        lambda: torch.cat([bag(*pair) for pair in pairs], 1),
    )


def wide_graph(width: int) -> Calls:
    """All the products are alive at once, and each call has another batch size to plan for."""
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", "batch, 16")
    terms = [graph.add_node("mul_scalar", [x], {"scalar": i}) for i in range(width)]
    graph.add_output("y", reduce(lambda a, b: graph.add_node("add", [a, b]), terms))
    model, inputs = qrt.Model(graph), [normal(4, 16), normal(5, 16)]
    ours, theirs = cycle(inputs), cycle(inputs)

    def eager(x: Tensor) -> Any:
        return reduce(torch.add, [x * i for i in range(width)])

    return lambda: model(next(ours)), lambda: eager(next(theirs))
