"""Small recommendation models."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from .seeded import generator, linear, mlp, seeded, table


def _embedding(rows: int, dim: int, deviation: float) -> nn.Embedding:
    return nn.Embedding.from_pretrained(table(rows, dim, deviation))


class DeepFM(nn.Module):
    """A factorisation machine and an MLP over one id for each field. The fields share a table."""

    def __init__(
        self,
        fields: int = 39,
        rows: int = 10_000,
        dim: int = 16,
        hidden: Sequence[int] = (400, 400, 400),
    ) -> None:
        super().__init__()
        self.fields, self.rows = fields, rows
        self.register_buffer("starts", torch.arange(fields) * rows)
        self.weights = _embedding(fields * rows, 1, fields**-0.5)
        self.factors = _embedding(fields * rows, dim, fields**-0.5 * dim**-0.25)
        self.deep = mlp((fields * dim, *hidden, 1), last_relu=False)
        self.deep[0].gain = fields**0.5 * dim**0.25

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        ids = ids + self.starts
        factors = self.factors(ids)
        pairs = 0.5 * (factors.sum(1) ** 2 - (factors**2).sum(1)).sum(1, keepdim=True)
        logit = self.weights(ids).sum(1) + pairs + self.deep(factors.flatten(1))
        return torch.sigmoid(logit).squeeze(1)

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor]:
        return (torch.randint(self.rows, (batch, self.fields), generator=generator(seed)),)


class Tower(nn.Module):
    """A unit vector from an id, a bag of tags and dense features."""

    def __init__(self, rows: int, dim: int, features: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.ids = _embedding(rows, dim, 1)
        self.tags = nn.EmbeddingBag.from_pretrained(table(rows, dim, 0.4), mode="sum")
        self.layers = mlp((2 * dim + features, *hidden), last_relu=False)

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        tags = self.tags(inputs["tags"], inputs["offsets"])
        joined = torch.cat([self.ids(inputs["id"]), tags, inputs["dense"]], 1)
        return functional.normalize(self.layers(joined), dim=-1)


class TwoTower(nn.Module):
    """Scores one user against N items by cosine. N is the batch."""

    def __init__(
        self,
        rows: int = 100_000,
        dim: int = 64,
        features: int = 16,
        hidden: Sequence[int] = (512, 256, 64),
    ) -> None:
        super().__init__()
        self.rows, self.features = rows, features
        self.user = Tower(rows, dim, features, hidden)
        self.item = Tower(rows, dim, features, hidden)

    def forward(
        self, user: dict[str, torch.Tensor], items: dict[str, torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        query = self.user(user)
        return {"scores": (query * self.item(items)).sum(-1), "query": query}

    def inputs(self, batch: int, seed: int = 0) -> tuple[dict[str, torch.Tensor], ...]:
        random = generator(seed)

        def side(count: int) -> dict[str, torch.Tensor]:
            lengths = torch.randint(1, 12, (count,), generator=random)
            return {
                "id": torch.randint(self.rows, (count,), generator=random),
                "tags": torch.randint(self.rows, (int(lengths.sum()),), generator=random),
                "offsets": lengths.cumsum(0) - lengths,
                "dense": torch.randn(count, self.features, generator=random),
            }

        return side(1), side(batch)


class AttentionRanker(nn.Module):
    """Weighs a user's history by its likeness to the target item. Id 0 pads the history."""

    def __init__(
        self,
        rows: int = 100_000,
        dim: int = 64,
        features: int = 16,
        history: int = 50,
        attention: Sequence[int] = (80, 40),
        hidden: Sequence[int] = (200, 80),
    ) -> None:
        super().__init__()
        self.rows, self.features, self.history = rows, features, history
        self.items = _embedding(rows, dim, 0.7)
        self.attention = mlp((4 * dim, *attention, 1), last_relu=False)
        self.head = nn.Sequential(
            nn.Linear(3 * dim + features, hidden[0]),
            nn.PReLU(hidden[0]),
            nn.Linear(hidden[0], hidden[1]),
            nn.PReLU(hidden[1]),
            linear(hidden[1], 1, 1),
        )

    def forward(
        self, target: torch.Tensor, history: torch.Tensor, dense: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The click probability, and the weight of each step of the history."""
        item, keys = self.items(target), self.items(history)
        query = item.unsqueeze(1).expand_as(keys)
        scores = self.attention(torch.cat([query, keys, query - keys, query * keys], -1))
        weights = torch.softmax(scores.squeeze(-1).masked_fill(history == 0, -1e9), 1)
        interest = torch.matmul(weights.unsqueeze(1), keys).squeeze(1)
        logit = self.head(torch.cat([interest, item, interest * item, dense], 1))
        return torch.sigmoid(logit).squeeze(1), weights

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor, ...]:
        random = generator(seed)
        history = torch.randint(1, self.rows, (batch, self.history), generator=random)
        lengths = torch.randint(1, self.history + 1, (batch, 1), generator=random)
        return (
            torch.randint(1, self.rows, (batch,), generator=random),
            history * (torch.arange(self.history) < lengths),
            torch.randn(batch, self.features, generator=random),
        )


class PairRanker(nn.Module):
    """Joins one user to each of N items before an MLP. N is the batch."""

    def __init__(
        self,
        rows: int = 100_000,
        dim: int = 64,
        features: tuple[int, int] = (448, 64),
        hidden: Sequence[int] = (512, 256),
    ) -> None:
        super().__init__()
        self.rows, self.features = rows, features
        self.users, self.items = _embedding(rows, dim, 1), _embedding(rows, dim, 1)
        self.layers = mlp((2 * dim + sum(features), *hidden, 1), last_relu=False)

    def forward(
        self,
        user: torch.Tensor,
        user_dense: torch.Tensor,
        items: torch.Tensor,
        item_dense: torch.Tensor,
    ) -> torch.Tensor:
        shared = torch.cat([self.users(user), user_dense], 1).expand(items.size(0), -1)
        return self.layers(torch.cat([shared, self.items(items), item_dense], 1)).squeeze(1)

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor, ...]:
        random = generator(seed)
        return (
            torch.randint(self.rows, (1,), generator=random),
            torch.randn(1, self.features[0], generator=random),
            torch.randint(self.rows, (batch,), generator=random),
            torch.randn(batch, self.features[1], generator=random),
        )


def deepfm() -> DeepFM:
    return seeded(DeepFM)


def two_tower() -> TwoTower:
    return seeded(TwoTower)


def attention_ranker() -> AttentionRanker:
    return seeded(AttentionRanker)


def pair_ranker() -> PairRanker:
    return seeded(PairRanker)
