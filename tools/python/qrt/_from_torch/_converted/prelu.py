"""PyTorch's quantized PReLU multiplies positive inputs by 1 as the weight's qparams can hold it."""

from typing import Any

import torch
from torch.nn import functional

from .codes import noted


def _positive_slope(weight: torch.Tensor) -> float:
    """Asks the op itself, in case a release mends it."""
    one = torch.ones(1, len(weight))
    held = torch.quantize_per_tensor(one, weight.q_scale(), weight.q_zero_point(), weight.dtype)
    x = torch.quantize_per_tensor(one, 1 / 128, 0, torch.quint8)
    seen = torch.ops.quantized.prelu(x, weight, 1 / 128, 0).dequantize()[0, 0].item()
    slopes: list[float] = [1.0, held.dequantize()[0, 0].item()]
    return min(slopes, key=lambda slope: abs(slope - seen))


class PReLU(torch.nn.Module):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.register_buffer("weight", module.weight.dequantize())
        self.qparams = float(module.scale), int(module.zero_point), module.weight.dtype
        self.slope = _positive_slope(module.weight)
        self.note = ""
        if self.slope != 1:
            self.note = (
                f"PyTorch's quantized PReLU multiplies positive inputs by {self.slope:.3g}, and so "
                "does this model"
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.dequantize()
        y = torch.where(x > 0, x * self.slope, functional.prelu(x, self.weight))
        return torch.quantize_per_tensor(noted(y, self.note), *self.qparams)
