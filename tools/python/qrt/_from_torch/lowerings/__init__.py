"""ATen's ops as graph nodes. Importing a family registers it."""

from . import (
    assignment,
    creation,
    elementwise,
    indexing,
    layers,
    lookups,
    products,
    quantized,
    recurrent,
    reductions,
    spatial,
    squeeze,
    views,
)
from .registry import find_lowering, lowers

__all__ = [
    "assignment",
    "creation",
    "elementwise",
    "find_lowering",
    "indexing",
    "layers",
    "lookups",
    "lowers",
    "products",
    "quantized",
    "recurrent",
    "reductions",
    "spatial",
    "squeeze",
    "views",
]
