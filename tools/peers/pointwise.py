"""Elementwise ops, pooling, cat and float batch_norm against PyTorch and ONNX Runtime."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import qrt

from . import onnx_peer
from .harness import QRT, Case, Contender, Setting, to_numpy

Shape = tuple[int, ...]
OUT = (0.05, 110)
ONNX_OUT = (np.float32(OUT[0]), np.uint8(OUT[1]))


@dataclass
class Operand:
    """One array as each contender takes it. ONNX Runtime sees the axes in their order in memory."""

    ours: Any
    torch: Any
    stored: Any
    qparams: tuple[Any, ...]

    @property
    def onnx(self) -> tuple[Any, ...]:
        return (self.stored, *self.qparams)


@dataclass
class Kind:
    """A dtype and a layout."""

    setting: Setting
    codes: bool
    last: bool

    def draw(self, shape: Shape, key: int = 0, scale: float = 0.02) -> Operand:
        rng, moved = self.setting.rng(key), self.last and len(shape) == 4
        order = (shape[0], *shape[2:], shape[1]) if moved else shape
        drawn = (
            rng.integers(0, 256, order, np.uint8) if self.codes else rng.random(order, "f4") - 0.5
        )
        stored = torch.from_numpy(drawn).clone().numpy()  # Aligned as a model's tensors are.
        x = np.moveaxis(stored, -1, 1) if moved else stored
        if not self.codes:
            return Operand(qrt.reshape(x, shape), torch.from_numpy(x), stored, ())
        theirs = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), scale, 120)
        return Operand(
            qrt.QTensor(x, scale, 120), theirs, stored, (np.float32(scale), np.uint8(120))
        )

    def onnx(self, op: str, operands: Sequence[Any], **attributes: Any) -> dict[str, Contender]:
        return onnx_peer.node(op, operands, self.setting.threads, **attributes)


@dataclass
class Race:
    ours: Callable[..., Any]
    torch: Callable[[], Any]
    others: dict[str, Contender]
    # Those that are read in full. Without any, as much is read as written.
    inputs: Sequence[Operand] = ()


def binary(kind: Kind, op: str, shape: Shape, other: Shape | None = None) -> Race:
    a, b = kind.draw(shape), kind.draw(other or shape, 1, 0.03)
    out, onnx_out, prefix = (OUT, ONNX_OUT, "QLinear") if kind.codes else ((), (), "")
    return Race(
        partial(getattr(qrt, op), a.ours, b.ours, *out),
        partial(getattr(torch.ops.quantized if kind.codes else torch, op), a.torch, b.torch, *out),
        kind.onnx(prefix + op.title(), (*a.onnx, *b.onnx, *onnx_out)),
        (a, b),
    )


def unary(kind: Kind, op: str, shape: Shape) -> Race:
    x = kind.draw(shape)
    others = {} if kind.codes else kind.onnx(op.title(), x.onnx)
    if kind.codes and op == "sigmoid":
        others = kind.onnx("QLinearSigmoid", (*x.onnx, np.float32(1 / 256), np.uint8(0)))
    return Race(partial(getattr(qrt, op), x.ours), partial(getattr(torch, op), x.torch), others)


def pool(kind: Kind, op: str, shape: Shape, size: int, stride: int, padding: int) -> Race:
    x = kind.draw(shape)
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
    if op == "max_pool2d":
        name = "NhwcMaxPool" if kind.last else "MaxPool"
        others = kind.onnx(name, (x.stored,), **window) if kind.codes or not kind.last else {}
    else:
        others = onnx_average(kind, "AveragePool", x, count_include_pad=1, **window)
    return Race(
        partial(getattr(qrt, op), x.ours, size, stride, padding),
        partial(getattr(F, op), x.torch, size, stride, padding),
        others,
        (x,),
    )


def onnx_average(kind: Kind, op: str, x: Operand, **window: Any) -> dict[str, Contender]:
    if not kind.codes:
        return {} if kind.last else kind.onnx(op, x.onnx, **window)
    return kind.onnx("QLinear" + op, (*x.onnx, *x.qparams), channels_last=int(kind.last), **window)


def global_pool(kind: Kind, shape: Shape) -> Race:
    x = kind.draw(shape)
    return Race(
        partial(qrt.adaptive_avg_pool2d, x.ours, 1),
        partial(F.adaptive_avg_pool2d, x.torch, 1),
        onnx_average(kind, "GlobalAveragePool", x),
        (x,),
    )


def cat(kind: Kind, shape: Shape, width: int, count: int, requantize: bool = False) -> Race:
    shapes = [shape] + [(shape[0], width, *shape[2:])] * (count - 1)
    xs = [kind.draw(s, i, 0.02 + 0.001 * i * requantize) for i, s in enumerate(shapes)]
    theirs, axis = [x.torch for x in xs], -1 if kind.last else 1
    operands = [each for x in xs for each in x.onnx]
    if not kind.codes:
        others = kind.onnx("Concat", operands, axis=axis)
        return Race(
            partial(qrt.cat, [x.ours for x in xs], 1), partial(torch.cat, theirs, 1), others
        )
    out, onnx_out = (OUT, ONNX_OUT) if requantize else ((0.02, 120), xs[0].qparams)
    return Race(
        partial(qrt.cat, [x.ours for x in xs], 1, *out),
        partial(torch.ops.quantized.cat, theirs, 1, *out),
        kind.onnx("QLinearConcat", (*onnx_out, *operands), axis=axis),
    )


def to_channels_first(kind: Kind, shape: Shape) -> Race:
    x = kind.draw(shape)
    others = kind.onnx("Transpose", (x.stored,), perm=[0, 3, 1, 2])
    return Race(partial(qrt.copy, x.ours), x.torch.contiguous, others)


def lower_triangle(kind: Kind, batch: int, side: int) -> Race:
    x, indices = kind.draw((batch, side * side)), np.flatnonzero(np.tri(side, k=-1))
    return Race(
        partial(qrt.index_select, x.ours, 1, indices),
        partial(torch.index_select, x.torch, 1, torch.from_numpy(indices)),
        kind.onnx("Gather", (x.stored, indices), axis=1),
    )


def batch_norm(kind: Kind, shape: Shape) -> Race:
    x = kind.draw(shape)
    statistics = kind.setting.rng(1).uniform(0.5, 1.5, (4, shape[1])).astype(np.float32)
    weight, bias, mean, var = map(torch.from_numpy, statistics)
    return Race(
        partial(qrt.batch_norm, x.ours, *statistics, 1e-5),
        partial(F.batch_norm, x.torch, mean, var, weight, bias),
        {} if kind.last else kind.onnx("BatchNormalization", (x.stored, *statistics)),
    )


# Each runs on these kinds: q is uint8, f is float32 and i is int64; upper case has channels last.
Races = Sequence[tuple[str, Callable[..., Race], tuple[Any, ...]]]
RACES: Races = (
    ("Qf", binary, ("add", (1, 256, 56, 56))),
    ("Qf", binary, ("add", (1, 512, 7, 7))),
    ("Qf", binary, ("add", (16, 256, 56, 56))),
    ("qf", binary, ("add", (1, 479))),
    ("f", binary, ("add", (20000, 3), (3,))),
    ("qf", binary, ("mul", (256, 3456))),
    ("Qqf", binary, ("mul", (8, 672, 7, 7), (8, 672, 1, 1))),
    ("Qf", unary, ("relu", (1, 64, 112, 112))),
    ("qf", unary, ("sigmoid", (256, 1024))),
    ("qf", unary, ("sigmoid", (32, 1))),
    ("QqFf", pool, ("max_pool2d", (1, 64, 112, 112), 3, 2, 1)),
    ("Q", pool, ("max_pool2d", (4, 24, 55, 55), 3, 2, 0)),
    ("QFf", pool, ("avg_pool2d", (1, 128, 56, 56), 2, 2, 0)),
    ("Qf", pool, ("avg_pool2d", (1, 192, 35, 35), 3, 1, 1)),
    ("QqFf", global_pool, ((1, 2048, 7, 7),)),
    ("Q", global_pool, ((16, 72, 28, 28),)),
    ("Qf", cat, ((1, 128, 28, 28), 32, 13)),
    ("Q", cat, ((1, 128, 28, 28), 32, 13, True)),
    ("qf", cat, ((1, 128), 128, 27)),
    ("qf", cat, ((2048, 128), 128, 27)),
    ("QF", to_channels_first, ((1, 256, 56, 56),)),
    ("f", lower_triangle, (256, 27)),
    ("Ff", batch_norm, ((1, 256, 56, 56),)),
    ("f", batch_norm, ((1, 1024, 7, 7),)),
)


def check_in_memory_order(ours: Any, theirs: Any) -> None:
    a, b = to_numpy(ours), to_numpy(theirs)
    if isinstance(theirs, np.ndarray):
        a, b = a.ravel("K"), b.ravel()
    tolerance = 1 if a.dtype == np.uint8 else 1e-5 * np.abs(b.astype(np.float32)).max(initial=1)
    if a.shape != b.shape or not np.abs(a.astype(np.float32) - b).max() <= tolerance:
        raise AssertionError("the outputs differ")


def cases(setting: Setting, races: Races = RACES) -> Iterator[Case]:
    for letters, make, arguments in races[::4] if setting.quick else races:
        for letter in letters:
            kind = Kind(setting, letter in "qQ", letter.isupper())
            words = ["x".join(map(str, a)) if isinstance(a, tuple) else str(a) for a in arguments]
            words = words if isinstance(arguments[0], str) else [make.__name__, *words]
            dtype = {"q": "uint8", "f": "float32", "i": "int64"}[letter.lower()]
            name = f"{' '.join(words)}, {dtype}{', channels last' * kind.last}"
            if not setting.wants(name):
                continue
            race = make(kind, *arguments)
            written = to_numpy(race.ours()).nbytes
            read = sum(x.stored.nbytes for x in race.inputs) or written
            ours = Contender(partial(race.ours, device=setting.device))
            yield Case(
                name,
                {QRT: ours, "torch": Contender(race.torch), **race.others},
                check_in_memory_order,
                limits=setting.limits.copy(read + written),
                tags=[dtype],
            )
