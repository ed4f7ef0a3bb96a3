"""DenseNet, where most batch norms follow a concatenation and so cannot be folded."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import nn

from .resnet import conv
from .seeded import ImageModel, seeded


def _activated(channels: int, suffix: str) -> dict[str, nn.Module]:
    return {f"norm{suffix}": nn.BatchNorm2d(channels), f"relu{suffix}": nn.ReLU()}


class DenseBlock(nn.Module):
    def __init__(self, channels: int, depth: int, growth: int) -> None:
        super().__init__()
        for index in range(depth):
            inputs = channels + index * growth
            steps = OrderedDict(
                **_activated(inputs, "1"),
                conv1=conv(inputs, 4 * growth, 1),
                **_activated(4 * growth, "2"),
                conv2=conv(4 * growth, growth, 3),
            )
            self.add_module(f"denselayer{index + 1}", nn.Sequential(steps))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = [x]
        for layer in self.children():
            features.append(layer(x))
            x = torch.cat(features, 1)
        return x


class DenseNet(ImageModel):
    def __init__(
        self, depths: Sequence[int], growth: int = 32, classes: int = 1000, side: int = 224
    ) -> None:
        super().__init__()
        self.side = side
        channels = 2 * growth
        steps = OrderedDict(
            conv0=conv(3, channels, 7, 2), **_activated(channels, "0"), pool0=nn.MaxPool2d(3, 2, 1)
        )
        for number, depth in enumerate(depths, 1):
            steps[f"denseblock{number}"] = DenseBlock(channels, depth, growth)
            channels += depth * growth
            if number < len(depths):
                transition = OrderedDict(
                    **_activated(channels, ""),
                    conv=conv(channels, channels // 2, 1),
                    pool=nn.AvgPool2d(2),
                )
                steps[f"transition{number}"] = nn.Sequential(transition)
                channels //= 2
        steps.update(_activated(channels, str(len(depths) + 1)))
        self.features = nn.Sequential(steps)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Linear(channels, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(torch.flatten(self.pool(self.features(images)), 1))


def densenet121() -> DenseNet:
    return seeded(lambda: DenseNet((6, 12, 24, 16)))
