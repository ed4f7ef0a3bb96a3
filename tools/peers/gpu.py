"""An OpenCL device against PyTorch on CUDA, with all data already on the device."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import qrt

from . import batch_norm
from .bags import torch_bag
from .data import Bags, packed_rows, row_bytes
from .harness import QRT, Case, Contender, Setting, check_close, to_numpy

LENGTH = 20
DIM = 128
WEIGHT_SCALE = 2.0**-12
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


def half_rows(packed: torch.Tensor, bits: int) -> torch.Tensor:
    return torch.cat([decode(part, bits).half() for part in packed.split(1 << 18)])


def compiled(function: Callable[..., Any]) -> Any:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def bag_case(setting: Setting, name: str, bits: int, dim: int) -> Case:
    rng, device, place = setting.rng(bits, dim), setting.device, setting.torch_device
    rows = packed_rows(rng, (1 << 29) // shrink(setting) // row_bytes(dim, bits), dim, bits)
    table, packed = qrt.Table.from_packed(rows, bits), torch.from_numpy(rows).to(place)
    halves = half_rows(packed, bits)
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


def dynamic_linear_case(setting: Setting, name: str, batch: int) -> Case:
    """Floats in and out, with int8 weights and a scale for each row of the input."""
    side, place = 4096 if shrink(setting) == 1 else 128, setting.torch_device
    rng = setting.rng(batch)
    x = rng.standard_normal((min(batch, side), side), np.float32)
    weights = rng.integers(-127, 128, (side, side), np.int8)
    layer, ours = qrt.Linear(weights, [WEIGHT_SCALE] * side), qrt.Tensor(x).to(setting.device)
    floats, codes = torch.from_numpy(x).to(place), torch.from_numpy(weights).to(place)
    halves, half_weights = floats.half(), codes.half() * WEIGHT_SCALE

    def by_rows(x: torch.Tensor) -> torch.Tensor:
        steps = x.abs().amax(1, keepdim=True) / 127
        return torch._int_mm((x / steps).round().to(torch.int8), codes.t()) * (steps * WEIGHT_SCALE)

    fused = compiled(by_rows)
    contenders = {
        QRT: Contender(lambda: layer(ours, device=setting.device)),
        "torch fp16": peer(setting, lambda: functional.linear(halves, half_weights)),
        "torch.compile int8": peer(setting, lambda: fused(floats)),
    }
    return Case(name, contenders, check_close(0.03), tags=["dynamic_linear"])


def torch_4bit_product(codes: torch.Tensor) -> Callable[..., torch.Tensor]:
    """Packs [outputs, inputs] codes. The product takes x, the group size, and scales and zeros."""
    if codes.is_cuda:
        packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
        return lambda x, *groups: torch._weight_int4pack_mm(x, packed, *groups)
    packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    return lambda x, *groups: torch._weight_int4pack_mm_for_cpu(x, packed, *groups)


def linear_4bit_case(setting: Setting, name: str, batch: int) -> Case:
    """A model of qrt's gives its result on the host, so the peers fetch theirs too."""
    inputs, outputs = (8192, 16384) if shrink(setting) == 1 else (256, 128)
    size, place, rng = 128, setting.torch_device, setting.rng(batch)
    pairs = rng.integers(0, 256, (outputs, inputs // size, size // 2), np.uint8)
    scales = rng.uniform(0.01, 0.02, pairs.shape[:2]).astype(np.float32)
    weights = np.concatenate([pairs, np.stack([scales, -8 * scales], 2).view(np.uint8)], 2)
    x = rng.standard_normal((batch, inputs), np.float32)
    graph = qrt.Graph()
    operands = [
        graph.add_input("x", "float32", f"{batch}, {inputs}"),
        graph.add_constant("weights", weights),
    ]
    graph.add_output("y", graph.add_node("linear_4bit", operands))
    model, ours = qrt.Model(graph), qrt.Tensor(x).to(setting.device)

    both, steps, floats = (torch.from_numpy(each).to(place) for each in (pairs, scales, x))
    codes = torch.stack([both & 15, both >> 4], 3).flatten(2)
    half_weights = ((codes.half() - 8) * steps.half()[..., None]).flatten(1)
    params = torch.stack([steps.t(), 0 * steps.t()], 2).bfloat16().contiguous()
    halves, bfloats = floats.half(), floats.bfloat16()
    product_of = cache(lambda: torch_4bit_product(codes.flatten(1)))
    contenders = {
        QRT: Contender(lambda: model(ours, device=setting.device)),
        "torch fp16": peer(setting, lambda: functional.linear(halves, half_weights).cpu()),
        "torch int4": peer(setting, lambda: product_of()(bfloats, size, params).cpu()),
    }

    def check(ours: Any, theirs: torch.Tensor) -> None:
        check_close(0.03)(ours, theirs.float())  # NumPy has no bfloat16.

    limits = setting.limits.read(weights.nbytes) if batch == 1 else ()
    return Case(name, contenders, check, limits=limits, tags=["linear_4bit"])


def attention_case(setting: Setting, name: str, batch: int, length: int, causal: bool) -> Case:
    """Each side has the layout that it asks for."""
    shape = (batch, length, 12, 64) if shrink(setting) == 1 else (2, length // 32, 2, 64)
    operands = setting.rng(*shape).standard_normal((3, *shape), np.float32)
    query, key, value = (qrt.Tensor(each).to(setting.device) for each in operands)
    floats = torch.from_numpy(operands).to(setting.torch_device).transpose(2, 3).contiguous()

    def attend(operands: torch.Tensor) -> Contender:
        call = partial(functional.scaled_dot_product_attention, *operands, is_causal=causal)
        return peer(setting, lambda: call().transpose(1, 2))

    ours = partial(qrt.attention, query, key, value, causal=causal, device=setting.device)
    contenders = {
        QRT: Contender(ours),
        "torch fp32": attend(floats),
        "torch fp16": attend(floats.half()),
    }
    return Case(name, contenders, check_close(1e-2), tags=["attention"])


def search_case(setting: Setting, name: str, bits: int, batch: int) -> Case:
    """PyTorch has no product with packed rows, so it reads float16 ones."""
    rng = setting.rng(bits, batch)
    rows = packed_rows(rng, (1 << 22) // shrink(setting), DIM, bits)
    table = qrt.Table.from_packed(rows, bits)
    halves = half_rows(torch.from_numpy(rows).to(setting.torch_device), bits)
    queries = rng.standard_normal((batch, DIM), np.float32)
    ours = qrt.Tensor(queries).to(setting.device)
    theirs = torch.from_numpy(queries).to(setting.torch_device).half()
    contenders = {
        QRT: Contender(lambda: qrt.search(table, ours, 100, device=setting.device)),
        "torch fp16": peer(setting, lambda: (theirs @ halves.t()).topk(100)),
    }

    def check(ours: Any, theirs: Any) -> None:
        check_close(1e-2)(ours[0], theirs[0])  # Rows repeat, so only the scores are certain.

    limits = setting.limits.read(table.nbytes) if batch == 1 else ()
    return Case(name, contenders, check, limits=limits, tags=["search"])


def update_case(setting: Setting, name: str, one_in: int) -> Case:
    """From packed rows on the host until a lookup on the device has read some of them."""
    rng, place = setting.rng(one_in), setting.torch_device
    rows = packed_rows(rng, (1 << 22) // shrink(setting), DIM, 8)
    count = max(len(rows) // one_in, 1)
    table, packed = qrt.Table.from_packed(rows, 8), torch.tensor(rows, device=place)
    new_rows = packed_rows(rng, count, DIM, 8)
    new_table, new_packed = qrt.Table.from_packed(new_rows, 8), torch.from_numpy(new_rows)

    def new_version(ids: Any) -> Any:
        nonlocal table
        table = table.with_rows(ids, new_table)
        return qrt.embedding(table, ids[:64], device=setting.device)

    def in_place(ids: torch.Tensor) -> torch.Tensor:
        ids = ids.to(place)
        return decode(packed.index_copy_(0, ids, new_packed.to(place))[ids[:64]], 8)

    contenders = {
        QRT: Contender(new_version, lambda ids: [ids]),
        "torch index_copy_": peer(setting, in_place, lambda ids: [torch.from_numpy(ids)]),
    }
    return Case(
        name,
        contenders,
        check_close(1e-5),
        lambda: rng.choice(len(rows), count, replace=False),
        tags=["row_updates"],
        note="PyTorch writes in place, and qrt keeps the old version whole for its readers",
    )


def without_broken_peers(case: Case) -> Case:
    """torch.compile needs a C compiler, and some of PyTorch's kernels need a recent GPU."""
    notes = [case.note] if case.note else []
    for name in [each for each in case.contenders if each != QRT]:
        contender = case.contenders[name]
        try:
            contender.call(*contender.arguments(case.draw()))
        except Exception as error:
            if len(case.contenders) == 2:
                raise
            print(f"peers: {case.name}: {name}: {error}", file=sys.stderr)
            notes.append(f"{name} did not run ({type(error).__name__})")
            del case.contenders[name]
    return replace(case, note="; ".join(notes))


def makers(quick: bool) -> Iterator[tuple[str, Callable[[Setting, str], Case]]]:
    """Each name starts with the op, by which tools/gpu-report selects it."""
    for bits, dim in product((8, 4, 2), (128,) if quick else (32, 128, 512)):
        yield f"embedding_bag, {bits} bits, dim {dim}", partial(bag_case, bits=bits, dim=dim)
    for shape, last in product(NORM_SHAPES[:1] if quick else NORM_SHAPES, (False, True)):
        name = f"batch_norm {batch_norm.describe(shape, last)}"
        yield name, partial(norm_case, shape=shape, channels_last=last)
    yield "linear, int8", linear_case
    for batch in 32, 4096:
        yield f"dynamic_linear, batch {batch}", partial(dynamic_linear_case, batch=batch)
    for batch in 1, 32:
        yield f"linear_4bit, batch {batch}", partial(linear_4bit_case, batch=batch)
    for batch, length, causal in (32, 128, False), (8, 512, False), (1, 2048, True):
        name = f"attention, {batch} x {length} tokens" + ", causal" * causal
        yield name, partial(attention_case, batch=batch, length=length, causal=causal)
    for bits, batch in (8, 1), (4, 1), (8, 64):
        yield f"search, {bits} bits, batch {batch}", partial(search_case, bits=bits, batch=batch)
    for one_in in 10_000, 100:
        yield f"row_updates, 1 row in {one_in:,}", partial(update_case, one_in=one_in)


def cases(setting: Setting) -> Iterator[Case]:
    for name, make in makers(setting.quick):
        if setting.wants(name):
            yield without_broken_peers(make(setting, name))
