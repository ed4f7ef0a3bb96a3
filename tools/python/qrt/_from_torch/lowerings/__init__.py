"""ATen's ops as graph nodes. Importing a family registers it."""

from . import (
    creation,
    elementwise,
    indexing,
    layers,
    lookups,
    products,
    quantized,
    reductions,
    spatial,
    squeeze,
    views,
)
from .registry import find_lowering, lowers

__all__ = [
    "creation",
    "elementwise",
    "find_lowering",
    "indexing",
    "layers",
    "lookups",
    "lowers",
    "products",
    "quantized",
    "reductions",
    "spatial",
    "squeeze",
    "views",
]
