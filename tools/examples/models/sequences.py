"""Two rankers that read a user's history of items in order, and score candidates for the next."""

import torch
from torch import nn
from torch.nn import functional

from .seeded import generator, linear, seeded, table

CANDIDATES = 100


class SequenceRanker(nn.Module):
    """Item 0 pads a history."""

    def __init__(self, rows: int, dim: int, length: int) -> None:
        super().__init__()
        self.rows, self.dim, self.length = rows, dim, length
        self.items = nn.Embedding.from_pretrained(table(rows, dim, dim**-0.5))
        self.positions = nn.Embedding.from_pretrained(table(length, dim, 0.3))

    def embed(self, history: torch.Tensor) -> torch.Tensor:
        steps = torch.arange(history.size(1), device=history.device)
        return self.items(history) * self.dim**0.5 + self.positions(steps)

    def score(self, user: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        return self.items(candidates).matmul(user.unsqueeze(-1)).squeeze(-1)

    def draw(self, batch: int, seed: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Histories padded on the right, their lengths, and candidates.

        Lengths are log-normal with a median of a quarter of the longest, so a third is real.
        """
        random = generator(seed)
        spread = torch.randn(batch, generator=random) * 0.9
        lengths = (self.length / 4 * spread.exp()).long().clamp(1, self.length)
        history = torch.randint(1, self.rows, (batch, self.length), generator=random)
        candidates = torch.randint(1, self.rows, (batch, CANDIDATES), generator=random)
        return history * (torch.arange(self.length) < lengths[:, None]), lengths, candidates


class SASRecBlock(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(dim, eps=1e-8)
        self.attention = nn.MultiheadAttention(dim, heads)
        nn.init.normal_(self.attention.in_proj_bias, std=0.1)
        self.forward_norm = nn.LayerNorm(dim, eps=1e-8)
        self.feed_forward = nn.Sequential(nn.Conv1d(dim, dim, 1), nn.ReLU(), nn.Conv1d(dim, dim, 1))

    def forward(self, x: torch.Tensor, later: torch.Tensor) -> torch.Tensor:
        x = x.transpose(0, 1)
        query = self.attention_norm(x)
        x = query + self.attention(query, x, x, attn_mask=later)[0]
        x = self.forward_norm(x.transpose(0, 1))
        return x + self.feed_forward(x.transpose(1, 2)).transpose(1, 2)


class SASRec(SequenceRanker):
    """Kang and McAuley's self-attentive recommender, in its usual PyTorch form.

    Histories are padded on the left. The padding is zeroed after each block, but not hidden from
    attention.
    """

    def __init__(
        self,
        rows: int = 100_000,
        dim: int = 64,
        length: int = 200,
        blocks: int = 2,
        heads: int = 1,
    ) -> None:
        super().__init__(rows, dim, length)
        self.blocks = nn.ModuleList(SASRecBlock(dim, heads) for _ in range(blocks))
        self.norm = nn.LayerNorm(dim, eps=1e-8)

    def forward(self, history: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        is_real = ~(history == 0).unsqueeze(-1)
        length = history.size(1)
        later = ~torch.ones(length, length, dtype=torch.bool, device=history.device).tril()
        x = self.embed(history) * is_real
        for block in self.blocks:
            x = block(x, later) * is_real
        return self.score(self.norm(x)[:, -1], candidates)

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor, ...]:
        history, _, candidates = self.draw(batch, seed)
        return history.flip(1), candidates


class HSTUBlock(nn.Module):
    def __init__(self, dim: int, heads: int, length: int) -> None:
        super().__init__()
        self.dim, self.heads, self.length = dim, heads, length
        self.uvqk = linear(dim, 4 * dim, 1, bias=False)
        self.out = linear(dim, dim, 1)
        self.distance_bias = nn.Parameter(torch.randn(2 * length - 1) * 0.3)

    def forward(self, x: torch.Tensor, causal: torch.Tensor) -> torch.Tensor:
        n = self.length
        u, *vqk = functional.silu(self.uvqk(self.normalize(x))).split(self.dim, -1)
        v, q, k = (part.view(-1, n, self.heads, self.dim // self.heads) for part in vqk)
        steps = torch.arange(n, device=x.device)
        bias = self.distance_bias[steps - steps[:, None] + n - 1]
        weights = functional.silu(torch.einsum("bnhd,bmhd->bhnm", q, k) + bias) / n * causal
        attended = torch.einsum("bhnm,bmhd->bnhd", weights, v).reshape(-1, n, self.dim)
        return x + self.out(u * self.normalize(attended))

    def normalize(self, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, [self.dim], eps=1e-6)


class HSTU(SequenceRanker):
    """Zhai and others' hierarchical sequential transduction units, with a bias by distance.

    Histories are padded on the right, where the causal mask hides the padding.
    """

    def __init__(
        self,
        rows: int = 100_000,
        dim: int = 64,
        length: int = 200,
        blocks: int = 2,
        heads: int = 1,
    ) -> None:
        super().__init__(rows, dim, length)
        self.blocks = nn.ModuleList(HSTUBlock(dim, heads, length) for _ in range(blocks))
        self.register_buffer("causal", torch.ones(length, length).tril(), persistent=False)

    def forward(
        self, history: torch.Tensor, lengths: torch.Tensor, candidates: torch.Tensor
    ) -> torch.Tensor:
        x = self.embed(history) * (history != 0).unsqueeze(-1).float()
        for block in self.blocks:
            x = block(x, self.causal)
        users = functional.normalize(x, dim=-1)[torch.arange(x.size(0)), lengths - 1]
        return self.score(users, candidates)

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor, ...]:
        return self.draw(batch, seed)


def sasrec(**sizes: int) -> SASRec:
    return seeded(lambda: SASRec(**sizes))


def hstu(**sizes: int) -> HSTU:
    return seeded(lambda: HSTU(**sizes))
