"""Matrix products. One with a constant becomes a linear layer, which can be quantized."""

from ..._importer.lowerings.products import addmm, attention, einsum, linear, matmul
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

lowers("linear")(linear)
lowers("matmul linalg_matmul mm bmm mv dot")(matmul)
lowers("addmm baddbmm addmv")(addmm)


@lowers("bilinear")
def bilinear(b: Builder, x: Value, y: Value, weight: Value, bias: Value | None = None) -> Value:
    product = einsum(b, "...i,oij,...j->...o", [x, weight, y])
    return b.binary("add", product, bias) if bias else product


lowers("einsum")(einsum)
lowers("scaled_dot_product_attention")(attention)
