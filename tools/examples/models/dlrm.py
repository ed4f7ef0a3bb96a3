"""DLRM with the tables and layers of MLPerf's DLRMv2, and either of its interactions."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn

from .seeded import generator, linear, mlp, seeded, table

# fmt: off
ROWS = (
    40000000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40000000, 3067956, 405282, 10,
    2209, 11938, 155, 4, 976, 14, 40000000, 40000000, 40000000, 590152, 12973, 108, 36,
)
# fmt: on
BAG_LENGTHS = (3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1)

Interaction = Literal["dot", "cross"]


class DotInteraction(nn.Module):
    """The dense vector, and the dot product of every two vectors."""

    def __init__(self, vectors: int, dim: int) -> None:
        super().__init__()
        pairs = torch.triu_indices(vectors, vectors, 1, device="cpu")
        self.register_buffer("first", pairs[0], persistent=False)
        self.register_buffer("second", pairs[1], persistent=False)
        self.outputs = dim + pairs.shape[1]

    def forward(self, vectors: list[torch.Tensor]) -> torch.Tensor:
        stacked = torch.stack(vectors, 1)
        products = torch.bmm(stacked, stacked.transpose(1, 2))
        return torch.cat([vectors[0], products[:, self.first, self.second]], 1)


class CrossInteraction(nn.Module):
    """Three low-rank cross layers over the joined vectors."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(linear(width, rank, 1, bias=False) for _ in range(3))
        self.up = nn.ModuleList(linear(rank, width, 1) for _ in range(3))
        self.outputs = width

    def forward(self, vectors: list[torch.Tensor]) -> torch.Tensor:
        x = first = torch.cat(vectors, 1)
        for down, up in zip(self.down, self.up, strict=True):
            x = first * up(down(x)) + x
        return x


class DLRM(nn.Module):
    def __init__(
        self,
        interaction: Interaction,
        rows: Sequence[int] = ROWS,
        bag_lengths: Sequence[int] = BAG_LENGTHS,
        bottom: Sequence[int] = (13, 512, 256, 128),
        top: Sequence[int] = (1024, 1024, 512, 256, 1),
        rank: int = 512,
        table_device: str = "cpu",
    ) -> None:
        super().__init__()
        self.rows, self.bag_lengths, self.features = rows, bag_lengths, bottom[0]
        dim, vectors = bottom[-1], len(rows) + 1
        self.bottom = mlp(bottom, last_relu=True)
        # Pooled vectors have a deviation of dim^(-1/4), so their dot products have one of 1.
        self.bottom[-2].gain = dim**-0.25
        with torch.device(table_device):
            self.bags = nn.ModuleList(
                nn.EmbeddingBag.from_pretrained(
                    table(count, dim, dim**-0.25 * length**-0.5), mode="sum"
                )
                for count, length in zip(rows, bag_lengths, strict=True)
            )
        if interaction == "dot":
            self.interaction = DotInteraction(vectors, dim)
        else:
            self.interaction = CrossInteraction(vectors * dim, rank)
        self.top = mlp((self.interaction.outputs, *top), last_relu=False)

    def forward(
        self, dense: torch.Tensor, indices: list[torch.Tensor], offsets: list[torch.Tensor]
    ) -> torch.Tensor:
        pooled = [bag(indices[i], offsets[i]) for i, bag in enumerate(self.bags)]
        return torch.sigmoid(self.top(self.interaction([self.bottom(dense), *pooled])))

    def inputs(
        self, batch: int, seed: int = 0
    ) -> tuple[torch.Tensor, list[torch.Tensor], list[torch.Tensor]]:
        random = generator(seed)
        indices = [
            torch.randint(count, (batch * length,), generator=random)
            for count, length in zip(self.rows, self.bag_lengths, strict=True)
        ]
        offsets = [torch.arange(batch) * length for length in self.bag_lengths]
        return torch.randn(batch, self.features, generator=random), indices, offsets


def dlrm(interaction: Interaction, max_rows: int = 100_000, table_device: str = "cpu") -> DLRM:
    """Each table has at most `max_rows`: the default makes 0.5 GB of floats, and 2M make 7 GB.

    With `table_device="meta"` they take no memory. Give from_torch() "bags.0" to "bags.25" then.
    """
    rows = [min(count, max_rows) for count in ROWS]
    return seeded(lambda: DLRM(interaction, rows, table_device=table_device))
