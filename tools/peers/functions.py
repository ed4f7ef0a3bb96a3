"""Activations, reductions, masks, integer ops and resizing against PyTorch and ONNX Runtime."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import qrt

from . import pointwise
from .harness import Case, Setting
from .pointwise import OUT, Kind, Operand, Race, Races, Shape

# PyTorch's function, and ONNX Runtime's op if it has one that takes no more than the input.
ACTIVATIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "abs": (torch.abs, "Abs"),
    "exp": (torch.exp, "Exp"),
    "log": (torch.log, "Log"),
    "log1p": (torch.log1p, ""),
    "sqrt": (torch.sqrt, "Sqrt"),
    "rsqrt": (torch.rsqrt, ""),
    "tanh": (torch.tanh, "Tanh"),
    "sin": (torch.sin, "Sin"),
    "cos": (torch.cos, "Cos"),
    "gelu": (F.gelu, ""),
    "gelu_tanh": (partial(F.gelu, approximate="tanh"), ""),
    "silu": (F.silu, ""),
    "hardswish": (F.hardswish, "HardSwish"),
    "hardsigmoid": (F.hardsigmoid, ""),
    "leaky_relu": (F.leaky_relu, "LeakyRelu"),
}


def plain(values: Any) -> Operand:
    tensor = torch.from_numpy(values).clone()
    return Operand(qrt.Tensor(tensor.numpy()), tensor, tensor.numpy(), ())


def positive(kind: Kind, shape: Shape, key: int = 0) -> Operand:
    return plain(kind.draw(shape, key).stored + 1)


def activation(kind: Kind, op: str, shape: Shape) -> Race:
    x = positive(kind, shape) if op in ("log", "sqrt", "rsqrt") else kind.draw(shape)
    theirs, node = ACTIVATIONS[op]
    if kind.codes and op == "hardswish":
        quantized = partial(torch.ops.quantized.hardswish, x.torch, *OUT)
        return Race(partial(qrt.hardswish, x.ours, *OUT), quantized, {})
    others = kind.onnx(node, x.onnx) if node and not kind.codes else {}
    return Race(partial(getattr(qrt, op), x.ours), partial(theirs, x.torch), others)


def angles(kind: Kind, op: str, shape: Shape, greatest: float) -> Race:
    """Those of rotary embeddings reach the length of the sequence."""
    x = plain(np.random.default_rng(0).uniform(0, greatest, shape).astype(np.float32))
    theirs, node = ACTIVATIONS[op]
    return Race(
        partial(getattr(qrt, op), x.ours), partial(theirs, x.torch), kind.onnx(node, x.onnx)
    )


def pair(kind: Kind, op: str, shape: Shape, other: Shape) -> Race:
    a, b = positive(kind, shape), positive(kind, other, 1)
    node = {"div": "Div", "pow": "Pow", "maximum": "Max", "mul": "Mul"}.get(op)
    return Race(
        partial(getattr(qrt, op), a.ours, b.ours),
        partial(getattr(torch, op), a.torch, b.torch),
        kind.onnx(node, (a.stored, b.stored)) if node else {},
        (a, b),
    )


def square(kind: Kind, shape: Shape) -> Race:
    x = kind.draw(shape)
    others = kind.onnx("Pow", (x.stored, np.float32(2)))
    return Race(partial(qrt.pow, x.ours, 2), partial(torch.pow, x.torch, 2), others)


def where(kind: Kind, shape: Shape) -> Race:
    a, b = kind.draw(shape), plain(np.array(-1e9, np.float32))
    mask = plain(kind.draw(shape, 1).stored > 0)
    return Race(
        partial(qrt.where, mask.ours, a.ours, b.ours),
        partial(torch.where, mask.torch, a.torch, b.torch),
        {},
        (mask, a),
    )


def integers(kind: Kind, op: str, shape: Shape) -> Race:
    x, n = plain(kind.setting.rng(0).integers(0, 2**31, shape)), plain(np.array(1_000_003))
    if op == "cast":
        return Race(partial(qrt.cast, x.ours, "float32"), x.torch.float, {}, (x,))
    ours, theirs = (1, 1) if op == "cumsum" else (n.ours, n.torch)
    return Race(
        partial(getattr(qrt, op), x.ours, ours),
        partial(getattr(torch, op), x.torch, theirs),
        {},
        (x,),
    )


def along(kind: Kind, op: str, shape: Shape, axis: int) -> Race:
    x = kind.draw(shape)
    ours, theirs, others = getattr(qrt, op), getattr(torch, op), {}
    if op == "norm":
        ours, theirs = partial(qrt.norm, x.ours, 2), partial(torch.linalg.vector_norm, x.torch, 2)
    else:
        ours, theirs = partial(ours, x.ours), partial(theirs, x.torch)
    if op == "softmax":
        others = kind.onnx("Softmax", x.onnx, axis=axis)
    elif op == "sum":
        others = kind.onnx("ReduceSum", (x.stored, np.array([axis])), keepdims=0)
    elif op != "cumsum":
        node = {"norm": "ReduceL2", "mean": "ReduceMean", "amax": "ReduceMax"}[op]
        others = kind.onnx(node, x.onnx, axes=[axis], keepdims=0)
    return Race(partial(ours, axis), partial(theirs, axis), others, (x,))


def layer_norm(kind: Kind, shape: Shape) -> Race:
    x, weight, bias = kind.draw(shape), kind.draw(shape[-1:], 1), kind.draw(shape[-1:], 2)
    return Race(
        partial(qrt.layer_norm, x.ours, weight.ours, bias.ours),
        partial(F.layer_norm, x.torch, shape[-1:], weight.torch, bias.torch),
        kind.onnx("LayerNormalization", (x.stored, weight.stored, bias.stored)),
    )


def pad(kind: Kind, shape: Shape) -> Race:
    x, amounts = kind.draw(shape), (1, 1, 1, 1)
    others = {} if kind.codes else kind.onnx("Pad", (x.stored, np.array([0, 0, 1, 1] * 2)))
    return Race(partial(qrt.pad, x.ours, amounts), partial(F.pad, x.torch, amounts), others)


def upsample(kind: Kind, shape: Shape) -> Race:
    x = kind.draw(shape)
    theirs = partial(F.interpolate, x.torch, scale_factor=2)
    return Race(partial(qrt.upsample_nearest2d, x.ours, None, 2), theirs, {}, (x,))


RACES: Races = (
    *(("f", activation, (op, (256, 512))) for op in ACTIVATIONS),
    *(("f", angles, ("sin", (256, 512), greatest)) for greatest in (1e5, 1e9)),
    ("Q", activation, ("hardswish", (1, 16, 112, 112))),
    ("Q", activation, ("hardswish", (1, 576, 7, 7))),
    ("q", activation, ("hardsigmoid", (1, 576))),
    ("Q", pointwise.binary, ("mul", (1, 16, 56, 56), (1, 16, 1, 1))),
    ("Q", pointwise.binary, ("mul", (1, 72, 28, 28), (1, 72, 1, 1))),
    ("Q", pointwise.global_pool, ((1, 16, 56, 56),)),
    ("Q", pointwise.global_pool, ((1, 240, 14, 14),)),
    *(("f", pair, (op, (256, 512), (256, 512))) for op in ("pow", "maximum", "lt")),
    ("f", pair, ("div", (256, 64), (256, 1))),
    ("f", pair, ("mul", (256, 50, 16), (256, 1, 16))),
    ("f", pair, ("mul", (256, 50, 16), (256, 50, 1))),
    ("f", square, ((256, 39, 16),)),
    ("f", where, ((256, 50),)),
    *(("i", integers, (op, (256, 50))) for op in ("add", "remainder", "ne", "cumsum", "cast")),
    *(("f", along, ("sum", (batch, 39, 16), 1)) for batch in (1, 256)),
    *(("f", along, ("norm", (batch, 64), 1)) for batch in (1, 256)),
    *(("f", along, ("softmax", (batch, 50), 1)) for batch in (1, 256)),
    ("f", along, ("softmax", (256, 50, 16), 1)),
    ("f", along, ("mean", (512, 1024), 0)),
    ("f", along, ("amax", (256, 1000), 1)),
    ("f", along, ("cumsum", (256, 50, 16), 1)),
    ("f", layer_norm, ((256, 256),)),
    ("Qf", pad, ((1, 64, 56, 56),)),
    ("Qqf", upsample, ((1, 128, 28, 28),)),
)


def cases(setting: Setting) -> Iterator[Case]:
    return pointwise.cases(setting, RACES)
