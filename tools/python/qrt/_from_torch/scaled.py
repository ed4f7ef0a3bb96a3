"""Weights that are whole multiples of their scales. Lowerings see floats, and layers take codes."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._importer.codes import LIMITS, codes_behind
from .._importer.grouped import on_4_bits
from .._importer.values import Value
from .._qrt import QTensor, Table

_DYNAMIC_NOTE = "quantizes each row of its input to 8 bits, which the source does otherwise or not"
_FLOAT_NOTES = {
    "weights": "computes in float32, since int8 codes round zero, with a scale for each output, "
    "cannot hold its weights",
    "conv2d": "computes in float32, since only a linear layer can quantize its own input",
}


class Scaled(NamedTuple):
    floats: NDArray[np.float32]
    scales: NDArray[np.float32]  # Flat.

    def _steps(self) -> NDArray[np.float32] | None:
        """The floats over their scales, if there is one scale, or one for each row."""
        if len(self.scales) not in (1, len(self.floats)):
            return None
        scales = self.scales.reshape(-1, *[1] * (self.floats.ndim - 1))
        steps: NDArray[np.float32] = np.rint(self.floats / scales)
        return steps if np.allclose(steps * scales, self.floats, 1e-6, 0) else None

    def codes(self) -> QTensor | None:
        steps, (least, most) = self._steps(), LIMITS["int8"]
        if steps is None or steps.min() < least or steps.max() > most:
            return None
        if len(self.scales) == 1:
            return QTensor(steps.astype(np.int8), float(self.scales[0]), 0)
        return QTensor(steps.astype(np.int8), self.scales, [0] * len(self.scales), axis=0)

    def with_4_bits(self, layer: Value) -> Value | None:
        outputs, inputs = self.floats.shape
        groups, rest = divmod(len(self.scales), outputs)
        if rest or not groups or inputs % groups:
            return None
        return on_4_bits(layer, self.floats, self.scales.reshape(outputs, groups), inputs // groups)

    def table(self) -> Table | None:
        if (steps := self._steps()) is None:
            return None
        least = steps.min(1)
        codes = steps - least[:, None]
        scales = np.broadcast_to(self.scales, least.shape)
        return (
            Table.from_codes(codes.astype(np.uint8), scales, -least) if codes.max() < 256 else None
        )


def keep_codes(layer: Value, weight: Scaled) -> Value:
    """The layer on the codes of its input if there are any, or else dynamic, at 4 or 8 bits."""
    x, floats, *rest = layer.inputs
    codes, input_codes = weight.codes(), codes_behind(x)
    if layer.op == "linear" and not input_codes and (narrow := weight.with_4_bits(layer)):
        return narrow
    if not floats or codes is None or (not input_codes and layer.op == "conv2d"):
        note = _FLOAT_NOTES["weights" if codes is None else layer.op]
        warnings.warn(f"a quantized layer {note}. `qrt inspect` shows which", stacklevel=1)
        return layer.copy(options={"note": note})
    inputs = (input_codes or x, floats.copy(data=codes), *rest)
    return layer.copy(inputs=inputs, options={} if input_codes else {"note": _DYNAMIC_NOTE})
