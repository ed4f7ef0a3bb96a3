"""The squared error of qparams on the values themselves, and the least that any qparams give."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int], NDArray[Any]]] = {
    "normal": lambda rng, count: rng.standard_normal(count),
    "post-ReLU": lambda rng, count: np.maximum(rng.standard_normal(count), 0),
    "Laplace": lambda rng, count: rng.laplace(size=count),
    "Student-t": lambda rng, count: rng.standard_t(3, count),
    "log-normal": lambda rng, count: rng.lognormal(size=count),
}


def squared_error(values: Any, scale: float, zero_point: int, codes: tuple[int, int]) -> float:
    wide = np.asarray(values, np.float64)
    steps = np.clip(np.rint(wide / scale), codes[0] - zero_point, codes[1] - zero_point)
    return float(np.sum(np.square(wide - steps * scale)))


def least_squared_error(values: Any, codes: tuple[int, int], symmetric: bool) -> float:
    """Tries every zero point, with 2,000 scales from twice that of min/max to 1/500 of it."""
    ordered = np.sort(np.asarray(values, np.float64), axis=None)
    powers = [np.concatenate([[0], np.cumsum(ordered**power)]) for power in range(3)]
    steps = codes[1] - codes[0]
    span = 2 * np.abs(ordered).max() if symmetric else max(ordered[-1], 0) - min(ordered[0], 0)
    scales = span / steps * np.geomspace(2, 1 / 500, 2000)[:, None]
    levels = scales * np.arange(-steps, steps + 1)
    starts, ends = (np.searchsorted(ordered, levels + side * scales) for side in (-0.5, 0.5))

    def error(start: Any, end: Any) -> Any:
        count, total, squares = (sums[end] - sums[start] for sums in powers)
        return squares - 2 * levels * total + levels**2 * count

    within = np.cumsum(error(starts, ends), axis=1)
    lowest = np.array([steps // 2]) if symmetric else np.arange(steps + 1)
    highest = lowest + steps
    between = within[:, highest - 1] - within[:, lowest]
    clipped = error(0, ends)[:, lowest] + error(starts, len(ordered))[:, highest]
    return float(np.min(between + clipped))
