"""A quantized embedding or bag becomes a table, and a float module without values that reads it."""

from typing import Any

import torch
from torch.ao.nn import quantized

from ..._importer.emit import refuse
from ..._qrt import Table
from .codes import noted


def table_of(module: Any, path: str) -> Table:
    weight = module.weight()
    bits, scale_dtype = (4, "float16") if weight.dtype == torch.quint4x2 else (8, "float32")
    try:
        return Table.from_codes(
            weight.int_repr().reshape(len(weight), -1),
            weight.q_per_channel_scales(),
            weight.q_per_channel_zero_points(),
            bits,
            scale_dtype=scale_dtype,
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def float_lookup(module: Any, table: Table, original: Any) -> torch.nn.Module:
    """`original` is what the user's module has in its place."""
    shape = table.shape
    if not isinstance(module, quantized.EmbeddingBag):
        return torch.nn.Embedding(*shape, device="meta")
    bag = _Bag(*shape, mode="sum", include_last_offset=module.include_last_offset, device="meta")
    bag.is_pruned = module.pruned_weights
    if isinstance(original, torch.nn.EmbeddingBag):
        # It was trained with these, and only PyTorch's conversion drops them.
        bag.mode, bag.padding_idx = original.mode, original.padding_idx
        bag.drops_last_row = False
    elif module.mode != "sum":
        bag.note = (
            f"mode is {module.mode!r}, but PyTorch's quantized bag sums whatever its mode says, "
            "and so does this model"
        )
    return bag


class _Bag(torch.nn.EmbeddingBag):
    note = ""
    is_pruned = False
    drops_last_row = True

    def forward(
        self,
        indices: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
        compressed_indices_mapping: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if self.is_pruned and compressed_indices_mapping is not None:
            raise refuse([("compressed_indices_mapping (use Table.with_lookup)", "a bag")])
        if self.include_last_offset and indices.dim() == 2 and self.drops_last_row:
            raise refuse([("2-D indices with include_last_offset, which drop a bag", "a bag")])
        return noted(super().forward(indices, offsets, per_sample_weights), self.note)
