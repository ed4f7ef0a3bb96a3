"""Draws ops, shapes, layouts and dtypes from a seed, so that nobody has tuned for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from . import corner_calls as calls
from .corner_calls import Calls, same

T = TypeVar("T")
Shape = tuple[int, ...]
MOST_VALUES = 2_000_000
FLOATS = ("float32",)
NUMBERS = (*FLOATS * 5, "float64", "int32", "int64")
MOVED = (*NUMBERS, "uint8")


@dataclass(frozen=True)
class Array:
    """A tensor that is made only if its case runs. Its values are positive."""

    shape: Shape
    dtype: str
    # The axes from the slowest in memory to the fastest, and the gaps along that last one.
    order: Shape
    step: int = 1
    spare: int = 0

    def __str__(self) -> str:
        words = ["x".join(map(str, self.shape))]
        words += [self.dtype] * (self.dtype != "float32")
        words += ["stored " + "".join(map(str, self.order))] * (sorted(self.order) != [*self.order])
        words += [f"step {self.step}"] * (self.step > 1) + ["cropped"] * (self.spare > 0)
        return " ".join(words)

    def make(self) -> Tensor:
        *outer, length = (self.shape[axis] for axis in self.order)
        values = torch.rand(*outer, length * self.step + self.spare)
        values = values + 0.5 if "float" in self.dtype else values * 200 + 1
        stored = (values > 100 if self.dtype == "bool" else values).to(getattr(torch, self.dtype))
        return stored[..., : length * self.step : self.step].permute(*np.argsort(self.order))


class Draw:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def size(self, least: int, most: int) -> int:
        """Each power of two is as likely as the next."""
        return int(math.exp(self.rng.uniform(math.log(least), math.log(most + 1))))

    def axis(self, x: Array) -> int:
        return int(self.rng.integers(len(x.shape)))

    def shape(self, rank: int = 0, most: int = MOST_VALUES) -> Shape:
        shares = self.rng.dirichlet(np.ones(rank or self.pick(1, 2, 2, 3, 3, 4)))
        return tuple(int(length) for length in self.size(most // 500, most) ** shares)

    def array(self, dtypes: Sequence[str] = FLOATS, shape: Shape = ()) -> Array:
        """About half of them are row-major."""
        shape, dtype = shape or self.shape(), self.pick(*dtypes)
        plain = tuple(range(len(shape)))
        order = self.pick(plain, plain, tuple(map(int, self.rng.permutation(plain))))
        step, spare = self.pick(*[(1, 0)] * 6, (1, self.size(1, 40)), (self.size(2, 5), 0))
        return Array(shape, dtype, order, step, spare)

    def partner(self, x: Array, dtype: str = "") -> Array:
        """One that broadcasts against `x`."""
        shape = self.pick(x.shape, tuple(self.pick(1, length) for length in x.shape))
        return self.array([dtype or x.dtype], shape)

    def image(self, dtype: str = "float32", most: int = MOST_VALUES) -> Array:
        images, channels, height, width = self.shape(4, most // 8)
        order = self.pick((0, 1, 2, 3), (0, 2, 3, 1))
        return Array((min(images, 32), min(channels, 512), height + 4, width + 4), dtype, order)


# A title, the function that gives the calls, and its arguments.
Corner = tuple[str, Callable[..., Calls], *tuple[Any, ...]]


def named(op: str, *arguments: Any) -> Corner:
    return op, partial(same, op), *arguments


def unary(d: Draw) -> Corner:
    ops = ("relu", "abs", "exp", "log", "sqrt", "sigmoid", "tanh", "gelu", "silu", "hardswish")
    return named(d.pick(*ops), d.array())


def binary(d: Draw) -> Corner:
    op = d.pick("add", "sub", "mul", "div", "maximum", "lt")
    x = d.array(FLOATS if op == "div" else NUMBERS)
    return named(op, *d.pick(list, reversed)((x, d.partner(x))))


def where(d: Draw) -> Corner:
    x = d.array(NUMBERS)
    return named("where", d.partner(x, "bool"), x, d.partner(x))


def reduction(d: Draw) -> Corner:
    op = d.pick("sum", "mean", "amax", "amin")
    x = d.array(FLOATS if op == "mean" else NUMBERS)
    return named(op, x, tuple(sorted({d.axis(x) for _ in range(d.pick(1, 1, 2, 3))})))


def along_axis(d: Draw) -> Corner:
    op = d.pick("softmax", "softmax", "cumsum")
    x = d.array(FLOATS if op == "softmax" else NUMBERS)
    return named(op, x, d.axis(x))


def layer_norm(d: Draw) -> Corner:
    return "layer_norm", calls.layer_norm, d.array(shape=(*d.shape(1, 5000), d.size(4, 400)))


def copy(d: Draw) -> Corner:
    return "copy", calls.copy, d.array(MOVED)


def cast(d: Draw) -> Corner:
    x = d.array(MOVED)
    to = d.pick("float16", "float64", "int32", "int64") if x.dtype == "float32" else "float32"
    return "cast", calls.cast, x, getattr(torch, to)


def cat(d: Draw) -> Corner:
    count = d.size(2, 40)
    x = d.array(MOVED, d.shape(most=MOST_VALUES // count))
    return "cat", lambda x, n, axis: calls.join(axis, *[x] * n), x, count, d.axis(x)


def select(d: Draw) -> Corner:
    x = d.array(MOVED)
    axis = d.axis(x)
    return "index_select", calls.select, x, axis, d.size(1 + x.shape[axis] // 50, 2 * x.shape[axis])


def pad(d: Draw) -> Corner:
    x = d.array(MOVED)
    return named("pad", x, tuple(d.pick(0, 1, 3) for _ in range(2 * min(len(x.shape), 2))))


def quantize(d: Draw) -> Corner:
    return "quantize", calls.quantize, d.array()


def on_codes(d: Draw) -> Corner:
    x = d.image("uint8")
    if d.pick(False, True):
        return "add codes", calls.add_codes, x, x
    return "batch_norm", calls.batch_norm, x


def pool(d: Draw) -> Corner:
    op, x = d.pick("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"), d.image()
    return named(op, x, d.size(1, 5)) if "adaptive" in op else named(op, x, *d.pick(*WINDOWS))


WINDOWS = ((2, 2), (3, 2), (3, 1), (5, 3))


def bmm(d: Draw) -> Corner:
    batch, rows, depth, columns = d.shape(4, 10 * MOST_VALUES)
    a, b = ((batch, rows, depth), (batch, depth, columns))
    return named("bmm", *(Array(s, "float32", d.pick((0, 1, 2), (0, 2, 1))) for s in (a, b)))


def linear(d: Draw) -> Corner:
    rows, depth, outputs = d.shape(3, 10 * MOST_VALUES)
    return "linear", calls.linear, d.array(shape=(rows, depth)), outputs


def conv(d: Draw) -> Corner:
    x, side = d.image(most=MOST_VALUES // 8), d.pick(1, 3, 5)
    weight = Array((d.size(1, 100), x.shape[1], side, side), "float32", (0, 1, 2, 3))
    return "conv2d", lambda x, w, s: calls.conv(x, w, stride=s), x, weight, d.pick(1, 2)


def bags(d: Draw) -> Corner:
    def make(bits: int, dim: int, count: int, most: int) -> Calls:
        return calls.lookup(dim, torch.randint(most + 1, (count,)).tolist(), bits)

    bits, most = d.pick(8, 8, 4, 2), d.size(1, 300)
    dim = d.size(1, 600 * bits // 8) * 8 // bits
    return "bags (bits, dim, count, longest)", make, bits, dim, d.size(8, 40_000 // most), most


KINDS = (
    *(unary, binary, binary, where, reduction, reduction, along_axis, layer_norm, copy, cast),
    *(cat, select, pad, quantize, on_codes, pool, bmm, linear, conv, bags),
)


def build(make: Callable[..., Calls], *arguments: Any) -> Calls:
    return make(*(each.make() if isinstance(each, Array) else each for each in arguments))


def draw_corners(rng: np.random.Generator, each: int) -> dict[str, Callable[[], Calls]]:
    """So many of each kind. Fewer give the first of the same ones."""
    draw = Draw(rng)
    return {
        f"drawn {title} {', '.join(map(str, arguments))}": partial(build, make, *arguments)
        for title, make, *arguments in [kind(draw) for kind in KINDS * each]
    }
