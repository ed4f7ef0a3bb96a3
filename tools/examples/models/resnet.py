"""ResNet, with the parameter names of timm's and torchvision's checkpoints."""

from collections.abc import Sequence

import torch
from torch import nn

from .seeded import ImageModel, seeded


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    """Two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1, round a shortcut."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            steps = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            steps = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.depth = len(steps)
        for number, step in enumerate(steps, 1):
            self.add_module(f"conv{number}", conv(*step))
            self.add_module(f"bn{number}", nn.BatchNorm2d(step[1]))
            self.add_module(f"act{number}", nn.ReLU())
        self.downsample = None
        if stride != 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(
                conv(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs)
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            if number == self.depth:
                y = y + (x if self.downsample is None else self.downsample(x))
            y = getattr(self, f"act{number}")(y)
        return y


class ResNet(ImageModel):
    def __init__(
        self,
        depths: Sequence[int],
        bottleneck: bool,
        width: int = 64,
        classes: int = 1000,
        side: int = 224,
    ) -> None:
        super().__init__()
        self.side = side
        self.stages = len(depths)
        self.conv1 = conv(3, width, 7, 2)
        self.bn1 = nn.BatchNorm2d(width)
        self.act1 = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        channels = width
        for stage, depth in enumerate(depths):
            blocks = nn.Sequential()
            for index in range(depth):
                stride = 2 if stage and not index else 1
                blocks.append(Block(channels, width << stage, stride, bottleneck))
                channels = blocks[-1].outputs
            self.add_module(f"layer{stage + 1}", blocks)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(channels, classes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.maxpool(self.act1(self.bn1(self.conv1(images))))
        for stage in range(self.stages):
            x = getattr(self, f"layer{stage + 1}")(x)
        return self.fc(torch.flatten(self.pool(x), 1))


def resnet18(pretrained: bool = False) -> ResNet:
    """`pretrained` downloads timm/resnet18.a1_in1k from the Hugging Face Hub."""
    return _resnet((2, 2, 2, 2), False, "timm/resnet18.a1_in1k" if pretrained else None)


def resnet50(pretrained: bool = False) -> ResNet:
    """`pretrained` downloads timm/resnet50.a1_in1k from the Hugging Face Hub."""
    return _resnet((3, 4, 6, 3), True, "timm/resnet50.a1_in1k" if pretrained else None)


def _resnet(depths: Sequence[int], bottleneck: bool, checkpoint: str | None) -> ResNet:
    if checkpoint is None:
        return seeded(lambda: ResNet(depths, bottleneck))
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet(depths, bottleneck)
    model.load_state_dict(load_file(hf_hub_download(checkpoint, "model.safetensors")))
    model.eval()
    return model
