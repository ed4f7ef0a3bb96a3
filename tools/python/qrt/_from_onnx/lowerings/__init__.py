"""ONNX's operators as graph nodes. Importing a family registers it."""

from . import (
    classical,
    control,
    elementwise,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    resize,
    scatter,
    spatial,
    trigonometry,
    views,
)
from .registry import find_lowering

__all__ = [
    "classical",
    "control",
    "elementwise",
    "find_lowering",
    "indexing",
    "layers",
    "quantized",
    "recurrent",
    "reductions",
    "resize",
    "scatter",
    "spatial",
    "trigonometry",
    "views",
]
