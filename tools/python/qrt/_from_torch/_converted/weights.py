"""PyTorch's packed weights, as int8 codes round zero and a scale for each output."""

from typing import Any

import torch
from torch.nn import functional

from .codes import noted

_LEAST, _MOST = -128, 127


class Weights(torch.nn.Module):
    """Codes that no longer fit int8 once their zero point is taken off are split into several
    parts, side by side, and the layer reads its input once for each. The sums stay exact."""

    def __init__(self, packed: Any) -> None:
        super().__init__()
        self.groups, self.transposed, self.parts, self.note = 1, False, 1, ""
        if packed._type().name().startswith("Linear"):
            weight, bias = torch.ops.quantized.linear_unpack(packed)
        else:
            weight, bias = packed.unpack()
            self.window = (packed.stride(), packed.padding(), packed.dilation())
            self.groups, self.transposed = packed.groups(), packed.transpose()
            self.output_padding = packed.output_padding()
        self.register_buffer("bias", None if bias is None else bias.detach())
        self.has_codes = weight.is_quantized and not self.transposed and weight.ndim <= 4
        if self.has_codes:
            self._keep_codes(weight)
        else:
            self.register_buffer("floats", weight.dequantize())

    def _keep_codes(self, weight: torch.Tensor) -> None:
        if weight.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            scales, zero_points = (
                torch.tensor(weight.q_scale()),
                torch.tensor(weight.q_zero_point()),
            )
        else:
            scales, zero_points = weight.q_per_channel_scales(), weight.q_per_channel_zero_points()
        rest = weight.int_repr().short() - zero_points.short().reshape(-1, *[1] * (weight.ndim - 1))
        parts: list[torch.Tensor] = []
        while not parts or rest.any():
            parts.append(rest.clamp(_LEAST, _MOST))
            rest = rest - parts[-1]
        self.register_buffer("codes", torch.cat(parts, 1).to(torch.int8))
        self.register_buffer("scales", scales.float())
        self.parts = len(parts)
        if self.parts > 1:
            self.note = (
                f"the weights have zero points, so an exact result takes {self.parts} times the "
                "work; quantize them symmetrically to avoid that"
            )

    def repeat_channels(self, x: torch.Tensor, axis: int) -> torch.Tensor:
        """Within each group."""
        if self.parts == 1:
            return x
        if self.groups == 1:
            return torch.cat([x] * self.parts, axis)
        channels = torch.arange(self.codes.shape[1] // self.parts * self.groups)
        return x.index_select(
            axis, channels.reshape(self.groups, -1).repeat(1, self.parts).flatten()
        )

    def values(self) -> torch.Tensor:
        return torch.ops.qrt.weights(self.codes, self.scales) if self.has_codes else self.floats

    def dequantized(self) -> torch.Tensor:
        return self.codes * self.scales.reshape(-1, 1, 1, 1) if self.has_codes else self.floats

    def linear(self, x: torch.Tensor) -> torch.Tensor:
        return noted(functional.linear(x, self.values(), self.bias), self.note)

    def convolve(self, x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        stride, padding, dilation = self.window
        options = (stride, padding, dilation, self.transposed, self.output_padding, self.groups)
        return noted(torch.convolution(x, values, self.bias, *options), self.note)
