"""Embeddings and bags."""

from typing import Any

from ..._importer.lowerings.lookups import embedding
from ..._importer.values import Value
from ..builder import Builder
from .registry import lowers

_MODES = ("sum", "mean", "max")


@lowers("embedding")
def embedding_with_options(b: Builder, weight: Value, indices: Value, *_: Any) -> Value:
    """PyTorch's padding_idx only stops gradients here: that row is read like any other."""
    return embedding(b, weight, indices)


def _bag(
    b: Builder, weight: Value, inputs: list[Value | None], padding_idx: int | None, **options: Any
) -> Value:
    padding = None if padding_idx is None else [padding_idx % weight.shape[0]]
    inputs = [*inputs, b.table(weight)]
    return b.add("embedding_bag", inputs, b.shape, "float32", padding_idx=padding, **options)


@lowers("qrt::bag_rows")
def bag_rows(
    b: Builder, weight: Value, indices: Value, mode: str, weights: Value | None, padding_idx: Any
) -> Value:
    return _bag(b, weight, [indices, None, weights], padding_idx, mode=mode)


@lowers("embedding_bag")
def embedding_bag(
    b: Builder,
    weight: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> list[Value]:
    bounds = "offsets_with_end" if include_last_offset else "offsets"
    inputs = [indices, offsets, per_sample_weights]
    pooled = _bag(b, weight, inputs, padding_idx, mode=_MODES[mode], bounds=bounds)
    return [pooled, *[b.unsupported("what embedding_bag keeps for its gradient")] * 3]


@lowers("_embedding_bag _embedding_bag_forward_only")
def native_embedding_bag(b: Builder, *args: Any) -> list[Value]:
    """Here a padding_idx of -1 means none."""
    return embedding_bag(b, *(args[:8] if args[8:] == (-1,) else args))
