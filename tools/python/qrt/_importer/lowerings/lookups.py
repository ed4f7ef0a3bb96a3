"""Embeddings."""

from ..builder import Builder
from ..values import Value


def embedding(b: Builder, weight: Value, indices: Value) -> Value:
    if weight.table is None and not weight.is_constant:
        return b.take(weight, 0, indices)
    return b.add(
        "embedding", [indices, b.table(weight)], indices.shape + weight.shape[1:], "float32"
    )
