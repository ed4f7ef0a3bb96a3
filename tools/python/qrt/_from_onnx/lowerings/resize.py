"""Resize, one axis at a time. Positions are fractions of integers, so no tie is rounded wrongly."""

from fractions import Fraction
from functools import partial, reduce
from typing import Any

from ..._importer.sizes import Size, floor_div, most, size_of
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .registry import lowers

Ratio = tuple[Size, Size]


@lowers("Upsample")
def upsample(b: Builder, x: Value, scales: Any, *, mode: str = "nearest") -> Value:
    return resize(b, x, None, scales, mode=mode, **_BEFORE_OPSET_11)


_BEFORE_OPSET_11: Any = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@lowers("Resize")
def resize(
    b: Builder,
    x: Value,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    if b.opset < 11 and scales is None:  # The scales were the second input.
        return upsample(b, x, roi, mode=mode)
    if antialias or keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError("with antialias or keep_aspect_ratio_policy")
    axes = list(range(x.rank)) if axes is None else b.axes(axes, x.rank)
    if sizes is not None and sizes.shape != (0,):
        ratios = [
            (n, x.shape[axis]) for axis, n in zip(axes, b.numbers(sizes, "sizes"), strict=True)
        ]
    else:
        ratios = [Fraction(n).as_integer_ratio() for n in b.fix(b.numbers(scales, "scales"))]
    changed = {axis: r for axis, r in zip(axes, ratios, strict=True) if r[0] != r[1]}

    grid = coordinate_transformation_mode
    factors = {axis: size_of(up / down) for axis, (up, down) in changed.items()}
    if mode == "nearest" and x.rank == 4 and _only_repeats(factors, grid, nearest_mode):
        rows, columns = (int(factors.get(axis, 1)) for axis in (2, 3))
        shape = (*x.shape[:2], x.shape[2] * rows, x.shape[3] * columns)
        return b.add("upsample_nearest2d", [x], shape, scale_factor=[rows, columns])
    for axis, ratio in changed.items():
        numerators, denominator = _positions(b, x.shape[axis], ratio, grid)
        if mode == "nearest":
            x = _taken(b, x, axis, _nearest(b, numerators, denominator, nearest_mode))
        else:
            cubic = {"linear": None, "cubic": cubic_coeff_a}[mode]
            x = _blended(b, x, axis, numerators, denominator, cubic, bool(exclude_outside))
    return x


def _only_repeats(factors: dict[int, Any], grid: str, rounding: str) -> bool:
    """Whether each pixel becomes a block of copies, which the library has an op for."""
    centred = grid in ("half_pixel", "pytorch_half_pixel") and rounding.startswith("round")
    return (centred or (grid, rounding) == ("asymmetric", "floor")) and all(
        axis >= 2 and factor in (2, 4, 8, 16, 32) for axis, factor in factors.items()
    )


def _positions(b: Builder, length: Size, ratio: Ratio, grid: str) -> tuple[Value, Size]:
    """Where each result lies in the input, as numerators and their denominator."""
    up, down = ratio
    count = floor_div(length * up, down)
    if grid == "pytorch_half_pixel":
        grid = "half_pixel" if b.decide(count > 1) else "asymmetric"
    if grid == "half_pixel":
        slope, offset, denominator = 2 * down, down - up, 2 * up
    elif grid == "half_pixel_symmetric":
        slope, offset, denominator = 2 * down, down - up + length * up - count * down, 2 * up
    elif grid == "asymmetric":
        slope, offset, denominator = down, 0, up
    elif grid == "align_corners":
        slope, offset, denominator = length - 1, 0, most(count - 1, 1)
    else:
        raise UnsupportedError(f"with coordinate_transformation_mode {grid}")
    return b.binary("add", b.binary("mul", b.arange(count), slope), offset), denominator


def _nearest(b: Builder, numerators: Value, denominator: Size, rounding: str) -> Value:
    added = {
        "floor": 0,
        "ceil": 2 * denominator - 1,
        "round_prefer_floor": denominator - 1,
        "round_prefer_ceil": denominator,
    }[rounding]
    doubled = b.binary("add", b.binary("mul", numerators, 2), added)
    return b.binary("floor_divide", doubled, 2 * denominator)


def _inside(b: Builder, indices: Value, length: Size) -> Value:
    return b.binary("minimum", b.binary("maximum", indices, 0), length - 1)


def _taken(b: Builder, x: Value, axis: int, indices: Value) -> Value:
    return b.take(x, axis, _inside(b, indices, x.shape[axis]))


def _blended(
    b: Builder,
    x: Value,
    axis: int,
    numerators: Value,
    denominator: Size,
    cubic: float | None,
    excludes_outside: bool,
) -> Value:
    below = b.binary("floor_divide", numerators, denominator)
    beyond = b.binary("div", b.binary("remainder", numerators, denominator), denominator, "float32")
    taps = []
    for offset in (0, 1) if cubic is None else (-1, 0, 1, 2):
        indices = b.binary("add", below, offset)
        weight = _weight(b, b.add("abs", [b.binary("sub", beyond, offset)]), offset, cubic)
        if excludes_outside:
            weight = b.where(b.binary("eq", indices, _inside(b, indices, x.shape[axis])), weight, 0)
        taps.append((indices, b.reshape(weight, weight.shape + (1,) * (x.rank - 1 - axis))))
    add = partial(b.binary, "add")
    total = reduce(add, (b.binary("mul", _taken(b, x, axis, i), weight) for i, weight in taps))
    return b.binary("div", total, reduce(add, (w for _, w in taps))) if excludes_outside else total


def _weight(b: Builder, distance: Value, offset: int, a: float | None) -> Value:
    """Linear, or Keys' cubic kernel with the coefficient `a`."""
    if a is None:
        return b.binary("sub", 1, distance)
    first, *others = (a + 2, -a - 3, 0, 1) if offset in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
    weight = b.cast(first, "float32")
    for coefficient in others:
        weight = b.binary("add", b.binary("mul", weight, distance), coefficient)
    return weight
