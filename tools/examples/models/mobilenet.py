"""MobileNetV3, from tables 1 and 2 of "Searching for MobileNetV3" (Howard et al., 2019)."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import nn

from .seeded import ImageModel, seeded


class Stage(NamedTuple):
    kernel: int
    expanded: int
    outputs: int
    gated: bool
    activation: type[nn.Module]
    stride: int


LARGE = (
    Stage(3, 16, 16, False, nn.ReLU, 1),
    Stage(3, 64, 24, False, nn.ReLU, 2),
    Stage(3, 72, 24, False, nn.ReLU, 1),
    Stage(5, 72, 40, True, nn.ReLU, 2),
    *[Stage(5, 120, 40, True, nn.ReLU, 1)] * 2,
    Stage(3, 240, 80, False, nn.Hardswish, 2),
    Stage(3, 200, 80, False, nn.Hardswish, 1),
    *[Stage(3, 184, 80, False, nn.Hardswish, 1)] * 2,
    Stage(3, 480, 112, True, nn.Hardswish, 1),
    Stage(3, 672, 112, True, nn.Hardswish, 1),
    Stage(5, 672, 160, True, nn.Hardswish, 2),
    *[Stage(5, 960, 160, True, nn.Hardswish, 1)] * 2,
)
SMALL = (
    Stage(3, 16, 16, True, nn.ReLU, 2),
    Stage(3, 72, 24, False, nn.ReLU, 2),
    Stage(3, 88, 24, False, nn.ReLU, 1),
    Stage(5, 96, 40, True, nn.Hardswish, 2),
    *[Stage(5, 240, 40, True, nn.Hardswish, 1)] * 2,
    Stage(5, 120, 48, True, nn.Hardswish, 1),
    Stage(5, 144, 48, True, nn.Hardswish, 1),
    Stage(5, 288, 96, True, nn.Hardswish, 2),
    *[Stage(5, 576, 96, True, nn.Hardswish, 1)] * 2,
)


def _normed(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = (channels + 31) // 32 * 8
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(),
            nn.Conv2d(squeezed, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.gate(x)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, stage: Stage) -> None:
        super().__init__()
        wide = stage.expanded
        steps = [*_normed(inputs, wide), stage.activation()] if wide != inputs else []
        steps += [*_normed(wide, wide, stage.kernel, stage.stride, wide), stage.activation()]
        if stage.gated:
            steps.append(SqueezeExcite(wide))
        self.block = nn.Sequential(*steps, *_normed(wide, stage.outputs))
        self.has_shortcut = stage.stride == 1 and inputs == stage.outputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.block(x) + x if self.has_shortcut else self.block(x)


class MobileNetV3(ImageModel):
    def __init__(
        self, stages: Sequence[Stage], hidden: int, classes: int = 1000, side: int = 224
    ) -> None:
        super().__init__()
        self.side = side
        channels = 16
        steps = [*_normed(3, channels, 3, 2), nn.Hardswish()]
        for stage in stages:
            steps.append(InvertedResidual(channels, stage))
            channels = stage.outputs
        self.features = nn.Sequential(*steps, *_normed(channels, 6 * channels), nn.Hardswish())
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, hidden),
            nn.Hardswish(),
            nn.Dropout(0.2),
            nn.Linear(hidden, classes),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(torch.flatten(self.pool(self.features(images)), 1))


def mobilenet_v3(size: Literal["large", "small"] = "large") -> MobileNetV3:
    stages, hidden = {"large": (LARGE, 1280), "small": (SMALL, 1024)}[size]
    return seeded(lambda: MobileNetV3(stages, hidden))
