"""Random weights and inputs that keep activations near 1, as in a trained model."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn

Model = TypeVar("Model", bound=nn.Module)


def seeded(make: Callable[[], Model], seed: int = 0) -> Model:
    """Builds a model from a seed. Its batch norms take the statistics of its own inputs."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = make()
        norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                gain = getattr(layer, "gain", 2**0.5)
                layer.weight.normal_(0, gain * layer.weight[0].numel() ** -0.5)
        for norm in norms:
            norm.weight.uniform_(0.5, 1.0)
            norm.bias.normal_(0.2, 0.2)
            norm.momentum = None
        if norms:
            model(*model.inputs(4, seed))
    model.eval()
    return model


def generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def mlp(widths: Sequence[int], last_relu: bool) -> nn.Sequential:
    layers = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*(layers if last_relu else layers[:-1]))


def linear(inputs: int, outputs: int, gain: float, bias: bool = True) -> nn.Linear:
    """A layer that seeded() makes multiply the deviation of its input by `gain`."""
    layer = nn.Linear(inputs, outputs, bias)
    layer.gain = gain
    return layer


def table(rows: int, dim: int, deviation: float) -> torch.Tensor:
    return torch.empty(rows, dim).normal_(0, deviation)


class ImageModel(nn.Module):
    side = 224

    def inputs(self, batch: int, seed: int = 0) -> tuple[torch.Tensor]:
        """Coarse patches and fine noise, so that pooled features differ between images."""
        random = generator(seed)
        patches = torch.randn(batch, 3, 4, 4, generator=random)
        noise = torch.randn(batch, 3, self.side, self.side, generator=random)
        return (0.7 * (nn.functional.interpolate(patches, self.side) + noise),)
