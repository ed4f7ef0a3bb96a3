"""Quantized batch_norm against PyTorch's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, check_codes

SHAPES = (
    *((1, 64, 56, 56), (16, 256, 56, 56), (1, 512, 28, 28), (16, 512, 28, 28), (1, 1024, 14, 14)),
    *((16, 1024, 14, 14), (1, 1024, 7, 7), (16, 992, 7, 7), (8, 3, 224, 224), (8, 24, 56, 56)),
    *((4, 100, 3, 3), (2, 45, 8, 28, 28), (32, 77, 300), (1, 256), (64, 1000), (4096, 512)),
)
IN_SCALE, IN_ZERO_POINT, EPS, OUT_SCALE, OUT_ZERO_POINT = 0.02, 120, 1e-5, 0.04, 110


@dataclass
class Layer:
    """Seeded codes, and (weight, bias, mean, var)."""

    codes: Any
    statistics: list[Any]

    @staticmethod
    def draw(rng: np.random.Generator, shape: tuple[int, ...], channels_last: bool) -> "Layer":
        if channels_last:
            stored = rng.integers(0, 256, (shape[0], *shape[2:], shape[1]), dtype=np.uint8)
            codes = np.moveaxis(stored, -1, 1)
        else:
            codes = rng.integers(0, 256, shape, dtype=np.uint8)
        ranges = ((0.5, 1.5), (-1, 1), (-1, 1), (0.5, 2))
        return Layer(codes, [rng.uniform(a, b, shape[1]).astype(np.float32) for a, b in ranges])

    def ours(self, device: str, relu: bool) -> Contender:
        q = qrt.QTensor(self.codes, IN_SCALE, IN_ZERO_POINT)
        q = q.to(device) if device.startswith("opencl") else q
        weight, bias, mean, var = self.statistics
        return Contender(
            lambda: qrt.batch_norm(
                q, weight, bias, mean, var, EPS, OUT_SCALE, OUT_ZERO_POINT, relu, device=device
            )
        )

    def theirs(self, relu: bool) -> Contender:
        codes = torch.from_numpy(self.codes)
        q = torch._make_per_tensor_quantized_tensor(codes, IN_SCALE, IN_ZERO_POINT)
        op = getattr(torch.ops.quantized, "batch_norm_relu" if relu else "batch_norm")
        weight, bias, mean, var = map(torch.from_numpy, self.statistics)
        return Contender(lambda: op(q, weight, bias, mean, var, EPS, OUT_SCALE, OUT_ZERO_POINT))


def describe(shape: tuple[int, ...], channels_last: bool) -> str:
    return "x".join(map(str, shape)) + (", channels last" if channels_last else "")


def cases(setting: Setting) -> Iterator[Case]:
    for i, shape in enumerate(SHAPES[1::4] if setting.quick else SHAPES):
        for last in (False, True) if len(shape) > 2 else (False,):
            layer, relu = Layer.draw(setting.rng(i), shape, last), i % 2 == 1
            yield Case(
                describe(shape, last) + (", relu" if relu else ""),
                {QRT: layer.ours(setting.device, relu), "torch": layer.theirs(relu)},
                check_codes,
                limits=setting.limits.copy(2 * layer.codes.size),
                tags=["channels last" if last or len(shape) == 2 else "channels first"],
            )
