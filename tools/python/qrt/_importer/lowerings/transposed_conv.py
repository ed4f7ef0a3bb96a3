"""Transposed convolution, as an ordinary one that is quantized like any other.

With a stride of s, the outputs at q * s + r are a convolution of the input with every s-th weight
from r on. One convolution computes all s phases as extra channels, and a copy interleaves them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..builder import Builder
from ..sizes import Size
from ..values import UnsupportedError, Value
from .spatial import Sizes, conv, pair


@dataclass(frozen=True)
class _Axis:
    """`before` and `after` are cut from the full result, which a negative count extends."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """How many neighbouring inputs have a part in the outputs of one q."""
        return -(-self.reach // self.stride)

    @property
    def padding(self) -> int:
        """The least that lets the convolution reach the first and the last q that is kept."""
        first, last = self.before // self.stride, (self.reach - self.after - 1) // self.stride
        return max(self.span - 1 - first, last, 0)

    @property
    def begin(self) -> int:
        return self.before - (self.span - 1 - self.padding) * self.stride

    def length(self, given: Size) -> Size:
        return (given - 1) * self.stride + self.reach - self.before - self.after

    def phases(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turns the last axis into two: the phase, and the tap of the convolution."""
        if self.stride == 1:  # The convolution then has the dilation itself.
            return weights[..., None, ::-1]
        spread = np.zeros((*weights.shape[:-1], self.span * self.stride), weights.dtype)
        spread[..., : self.reach : self.dilation] = weights
        return spread.reshape(*weights.shape[:-1], self.span, -1)[..., ::-1, :].swapaxes(-1, -2)


def conv_transpose(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = (1,),
    padding: Sizes = (0,),
    output_padding: Sizes = (0,),
    groups: int = 1,
    dilation: Sizes = (1,),
) -> Value:
    """The weight is [inputs, outputs / groups, ...]. `output_padding` may be negative."""
    axes = weight.rank - 2
    if axes > 2:
        raise UnsupportedError("in three dimensions")
    if not weight.is_constant or (bias and not bias.is_constant):
        raise UnsupportedError("with weights that are quantized or computed at run time")
    settings = zip(
        pair(axes, weight.shape[2:]),
        *(pair(axes, b.fix(steps)) for steps in (stride, dilation)),
        *(pair(axes, b.fix(amounts), 0) for amounts in (padding, output_padding)),
        strict=True,
    )
    down, across = (_Axis(k, s, d, cut, cut - more) for k, s, d, cut, more in settings)
    batch, inputs, *sides = (1, *x.shape)[-axes - 2 :]
    height, width = pair(axes, sides)
    outputs, phases = weight.shape[1], (down.stride, across.stride)

    values = weight.array.reshape(groups, -1, outputs, down.kernel, across.kernel)
    values = down.phases(np.moveaxis(across.phases(values), 3, -1))
    # From [group, input, output, phase across, tap across, phase down, tap down].
    values = values.transpose(0, 5, 3, 2, 1, 6, 4)
    if bias:
        repeated = np.broadcast_to(bias.array.reshape(groups, 1, 1, outputs), values.shape[:4])
        bias = b.constant(repeated.flatten(), bias.name)
    y = conv(
        b,
        b.reshape(x, (batch, inputs, height, width)),
        b.constant(values.reshape(-1, *values.shape[4:]), weight.name),
        bias,
        padding=(down.padding, across.padding),
        dilation=[axis.dilation if axis.stride == 1 else 1 for axis in (down, across)],
        groups=groups,
    )

    # Channels stay last in memory, as the convolutions on both sides have them.
    if phases != (1, 1):
        rows, columns = y.shape[2:]
        y = b.reshape(b.permute(y, [0, 2, 3, 1]), (batch, rows, columns, groups, *phases, outputs))
        shape = (batch, rows * down.stride, columns * across.stride, groups * outputs)
        y = b.permute(b.reshape(b.permute(y, [0, 1, 4, 2, 5, 3, 6]), shape), [0, 3, 1, 2])
    y = b.narrow(y, 2, down.begin, down.length(height))
    y = b.narrow(y, 3, across.begin, across.length(width))
    return b.reshape(y, (*x.shape[: -axes - 1], y.shape[1], *y.shape[-axes:]))
