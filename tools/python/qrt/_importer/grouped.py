"""Linear layers whose weights have 4 bits, and a scale for each group of inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .values import Value

_LARGEST_GROUP = 65536
_NOTE = "keeps the source's 4-bit weights, and quantizes each group of its input to 8 bits"


def _packed(floats: NDArray[Any], scales: NDArray[Any], size: int) -> NDArray[np.uint8] | None:
    """As qrt/linear_4bit.h lays them out. None unless each group lies on 16 steps of its scale."""
    outputs, groups = scales.shape
    if groups == 1:
        size = -(-size // 8) * 8
    if size % 8 or size > _LARGEST_GROUP:
        return None
    padded = np.pad(floats, [(0, 0), (0, groups * size - floats.shape[1])], "edge")
    values, scales = padded.reshape(outputs, groups, size), scales[..., None].astype(np.float32)
    offsets = np.where(scales < 0, values.max(2, keepdims=True), values.min(2, keepdims=True))
    steps = (values - offsets) / np.where(scales == 0, 1, scales)
    if not (np.abs(steps - np.rint(steps)) < 0.01).all() or steps.max() > 15.5:
        return None
    codes = np.rint(steps).astype(np.uint8)
    params = np.concatenate([scales, offsets], 2).astype(np.float32, "C").view(np.uint8)
    return np.concatenate([codes[..., ::2] | codes[..., 1::2] << 4, params], 2)


def on_4_bits(layer: Value, floats: NDArray[Any], scales: NDArray[Any], size: int) -> Value | None:
    """The "linear" on 4-bit codes, if `floats` fit those with `scales` [outputs, groups]."""
    x, weight, *rest = layer.inputs
    if layer.op != "linear" or not weight or (packed := _packed(floats, scales, size)) is None:
        return None
    codes = Value("constant", (), packed.shape, "uint8", weight.name, data=packed)
    return layer.copy(op="linear_4bit", inputs=(x, codes, *rest), options={"note": _NOTE})
