"""An OpenCL device against PyTorch on CUDA, with all data already on the device."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import torch
from torch.nn import functional

import qrt

from . import batch_norm
from .bags import torch_bag
from .data import Bags, packed_rows, row_bytes
from .harness import QRT, Case, Contender, Setting, check_close, to_numpy

LENGTH = 20
NORM_SHAPES = ((256, 256, 56, 56), (2048, 992, 7, 7), (1024, 3, 224, 224))


def shrink(setting: Setting) -> int:
    """With PyTorch on the CPU the run only tries out this code, so its data is small."""
    return 1024 if setting.torch_device == "cpu" else 1


def peer(setting: Setting, call: Callable[..., Any], arguments: Any = lambda _: ()) -> Contender:
    on_cuda = setting.torch_device != "cpu"
    return Contender(call, arguments, torch.cuda.synchronize if on_cuda else lambda: None)


def decode(rows: torch.Tensor, bits: int) -> torch.Tensor:
    """Packed rows to floats in plain tensor ops, for torch.compile to fuse."""
    param_type = torch.float32 if bits == 8 else torch.float16
    split = rows.shape[-1] - 2 * param_type.itemsize
    params = rows[..., split:].contiguous().view(param_type).float()
    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=rows.device)
    codes = (rows[..., :split, None] >> shifts & (2**bits - 1)).flatten(-2)
    return codes * params[..., :1] + params[..., 1:]


def compiled(function: Callable[..., Any]) -> Any:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def bag_case(setting: Setting, name: str, bits: int, dim: int) -> Case:
    rng, device, place = setting.rng(bits, dim), setting.device, setting.torch_device
    rows = packed_rows(rng, (1 << 29) // shrink(setting) // row_bytes(dim, bits), dim, bits)
    table, packed = qrt.Table.from_packed(rows, bits), torch.from_numpy(rows).to(place)
    halves = torch.cat([decode(part, bits).half() for part in packed.split(1 << 18)])
    bags = Bags(65536 // shrink(setting), LENGTH)
    offsets = torch.arange(0, bags.batch * LENGTH, LENGTH, dtype=torch.int32, device=place)

    def move(indices: Any) -> list[torch.Tensor]:
        return [torch.from_numpy(indices).to(place)]

    contenders = {
        QRT: Contender(
            lambda indices: qrt.embedding_bag(table, indices, mode="sum", device=device),
            lambda indices: [qrt.Tensor(indices).to(device)],
        ),
        "torch fp16": peer(
            setting, lambda i: functional.embedding_bag(i, halves, mode="sum"), move
        ),
        "torch.compile": peer(setting, compiled(lambda i: decode(packed[i], bits).sum(1)), move),
    }
    if bits > 2:  # PyTorch has no 2-bit bag on CUDA.
        op = torch_bag(bits)
        contenders["torch quantized"] = peer(
            setting, lambda i: op(packed, i.view(-1), offsets), move
        )
    return Case(
        name,
        contenders,
        check_close(1e-2),
        lambda: bags.draw(rng, len(rows))[0].astype("int32").reshape(-1, LENGTH),
        setting.limits.touch(lambda indices: [(rows, indices)]),
        ["embedding_bag"],
    )


def norm_case(setting: Setting, name: str, shape: tuple[int, ...], channels_last: bool) -> Case:
    shape = (max(shape[0] // shrink(setting), 1), *shape[1:])
    layer, place = (
        batch_norm.Layer.draw(setting.rng(*shape), shape, channels_last),
        setting.torch_device,
    )
    codes = torch.from_numpy(layer.codes).to(place)
    weight, bias, mean, var = (torch.from_numpy(each).to(place) for each in layer.statistics)

    def normalize(x: torch.Tensor) -> torch.Tensor:
        return functional.batch_norm(x, mean, var, weight, bias, eps=batch_norm.EPS)

    def floats(q: torch.Tensor) -> torch.Tensor:
        return (q.float() - batch_norm.IN_ZERO_POINT) * batch_norm.IN_SCALE

    def requantize(y: torch.Tensor) -> torch.Tensor:
        steps = (y.float() / batch_norm.OUT_SCALE).round()
        return (steps + batch_norm.OUT_ZERO_POINT).clamp(0, 255).to(torch.uint8)

    def check(ours: Any, theirs: torch.Tensor) -> None:
        theirs = requantize(theirs) if theirs.is_floating_point() else theirs
        check_close(1.5 / 255)(to_numpy(ours)[:2], theirs[:2])

    halves, fused = floats(codes).half(), compiled(lambda q: requantize(normalize(floats(q))))
    contenders = {
        QRT: layer.ours(setting.device, relu=False),
        "torch fp16": peer(setting, lambda: normalize(halves)),
        "torch.compile": peer(setting, lambda: fused(codes)),
    }
    limits = setting.limits.copy(2 * layer.codes.size)
    return Case(name, contenders, check, limits=limits, tags=["batch_norm"])


def linear_case(setting: Setting, name: str) -> Case:
    """PyTorch gives the bare int32 sums, and qrt scales them to floats."""
    side = 4096 if shrink(setting) == 1 else 128
    x, weights = setting.rng(side).integers(-128, 128, (2, side, side), dtype="int8")
    layer = qrt.Linear(weights, [1.0] * side)
    codes = qrt.QTensor(qrt.Tensor(x).to(setting.device), 1.0, 0)
    left, right = (torch.from_numpy(each).to(setting.torch_device) for each in (x, weights))
    contenders = {
        QRT: Contender(lambda: layer(codes, device=setting.device)),
        "torch._int_mm": peer(setting, lambda: torch._int_mm(left, right.t())),
    }
    return Case(name, contenders, check_close(1e-6), tags=["linear"])


def cases(setting: Setting) -> Iterator[Case]:
    for bits, dim in product((8, 4, 2), (128,) if setting.quick else (32, 128, 512)):
        if setting.wants(name := f"embedding_bag, {bits} bits, dim {dim}"):
            yield bag_case(setting, name, bits, dim)
    for shape, last in product(NORM_SHAPES[:1] if setting.quick else NORM_SHAPES, (False, True)):
        if setting.wants(name := f"batch_norm {batch_norm.describe(shape, last)}"):
            yield norm_case(setting, name, shape, last)
    if setting.wants(name := "linear, int8"):
        yield linear_case(setting, name)
