"""Operators that the onnx package's evaluator lacks or gets wrong, or runs slowly.

Each follows the standard in plain NumPy, and shares nothing with the lowerings. The evaluator finds
them by their class names.
"""

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun
from onnx.reference.ops import load_op


def amendments(opset: int) -> list[type]:
    until = {DequantizeLinear: 19, BatchNormalization: 14, Softmax: 13, LogSoftmax: 13, Hardmax: 13}
    return [
        MaxPool,
        AveragePool,
        LSTM,
        GRU,
        RNN,
        MatMulNBits,
        *(op for op, mended in until.items() if opset < mended),
    ]


def _run_own(op: OpRun, *inputs: Any) -> Any:
    """With the evaluator's own class."""
    own = load_op("", op.onnx_node.op_type, op.run_params["opsets"][""])
    return own(op.onnx_node, op.run_params).run(*inputs)


def _along(axis: int, x: Any, vector: Any) -> Any:
    return (
        vector.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if np.size(vector) > 1 else vector
    )


class DequantizeLinear(OpRun):
    def _run(self, x: Any, scale: Any, zero_point: Any = None, axis: int = 1, **_: Any) -> Any:
        steps = x.astype(np.int64) - (0 if zero_point is None else _along(axis, x, zero_point))
        return (np.asarray(steps * _along(axis, x, scale), np.float32),)


class MatMulNBits(OpRun):
    """ONNX Runtime's own, as its schema describes it."""

    op_domain = "com.microsoft"

    def _run(self, x: Any, packed: Any, scales: Any, *optional: Any, **options: Any) -> Any:
        zero_points, _, bias = (*optional, None, None, None)[:3]
        outputs, bits = options["N"], options.get("bits", 4)

        def codes_of(data: Any) -> Any:
            digits = np.unpackbits(data.reshape(outputs, -1), 1, bitorder="little")
            return np.packbits(digits.reshape(outputs, -1, bits), 2, "little")[..., 0]

        scales = scales.reshape(outputs, -1, 1).astype(np.float32)
        if zero_points is None:
            zero_points = np.full(scales.shape, 2.0 ** (bits - 1), np.float32)
        elif zero_points.dtype == np.uint8:
            zero_points = codes_of(zero_points)[:, : scales.shape[1]]
        codes = codes_of(packed).reshape(*scales.shape[:2], -1).astype(np.float32)
        weights = ((codes - zero_points.reshape(scales.shape)) * scales).reshape(outputs, -1)
        product = x @ weights[:, : options["K"]].T
        return ((product if bias is None else product + bias).astype(x.dtype),)


class BatchNormalization(OpRun):
    """The evaluator's own takes a node that has a momentum for one in training."""

    def _run(self, x: Any, *parameters: Any, epsilon: float, **_: Any) -> Any:
        scale, bias, mean, variance = (_along(1, x, vector) for vector in parameters)
        return (((x - mean) / np.sqrt(variance + epsilon) * scale + bias).astype(x.dtype),)


class _OfRows(OpRun):
    """These once took `axis`, by default 1, and all that follow it as one."""

    def _run(self, x: Any, **_: Any) -> Any:
        axis = next((a.i for a in self.onnx_node.attribute if a.name == "axis"), 1)
        rows = x.reshape(*x.shape[:axis], -1)
        rows = rows - rows.max(-1, keepdims=True)
        logs = rows - np.log(np.exp(rows).sum(-1, keepdims=True))
        if isinstance(self, Hardmax):
            logs = np.where(np.arange(rows.shape[-1]) == rows.argmax(-1)[..., None], 0, -np.inf)
        result = logs if isinstance(self, LogSoftmax) else np.exp(logs)
        return (result.reshape(x.shape).astype(x.dtype),)


class Softmax(_OfRows):
    pass


class LogSoftmax(_OfRows):
    pass


class Hardmax(_OfRows):
    pass


class _Pool(OpRun):
    """One axis at a time. The evaluator's own visit each pixel in Python."""

    def _run(self, x: Any, **options: Any) -> Any:
        if options["auto_pad"] != "NOTSET" or len(self.onnx_node.output) > 1:
            return _run_own(self, x)
        axes, result = x.ndim - 2, x.astype(np.float64)
        pads = options["pads"] or [0] * 2 * axes
        for i, kernel in enumerate(options["kernel_shape"]):
            step, gap = ((options[name] or [1] * axes)[i] for name in ("strides", "dilations"))
            length, end = x.shape[2 + i], x.shape[2 + i] + pads[axes + i]
            stop = end - (kernel - 1) * gap
            stop = min(stop + step - 1, length) if options["ceil_mode"] else stop
            places = np.arange(-pads[i], stop, step)[:, None] + np.arange(kernel) * gap
            inside = (places >= 0) & (places < length)
            windows = np.moveaxis(result, 2 + i, -1).take(places, -1, mode="clip")
            if isinstance(self, MaxPool):
                pooled = np.where(inside, windows, -np.inf).max(-1)
            else:
                counted = places < end if options["count_include_pad"] else inside
                pooled = np.where(inside, windows, 0).sum(-1) / counted.sum(-1)
            result = np.moveaxis(pooled, -1, 2 + i)
        return (result.astype(x.dtype),)


class MaxPool(_Pool):
    pass


class AveragePool(_Pool):
    pass


class _Recurrent(OpRun):
    """The evaluator's own ignore the lengths, so each sequence is given to them alone."""

    def _run(self, *inputs: Any, layout: int = 0, **_: Any) -> Any:
        if len(inputs) < 5 or inputs[4] is None:
            return _run_own(self, *inputs)
        results = []
        for number, length in enumerate(inputs[4]):
            x = inputs[0].take([number], 1 - layout)
            states = [None if s is None else s.take([number], 1 - layout) for s in inputs[5:7]]
            y, *last = _run_own(self, x.take(range(length), layout), *inputs[1:4], None, *states)
            padding = [(0, x.shape[layout] - length if i == layout else 0) for i in range(4)]
            results.append([np.pad(y, padding), *last])
        axes = (0, 0, 0) if layout else (2, 1, 1)
        return tuple(map(np.concatenate, zip(*results, strict=True), axes))


class LSTM(_Recurrent):
    pass


class GRU(_Recurrent):
    pass


class RNN(_Recurrent):
    pass
