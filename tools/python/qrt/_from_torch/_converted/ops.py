"""What PyTorch computes on quantized tensors, as float ops that are followed by a rounding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx.node import map_aggregate
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from ..._importer.codes import LIMITS, Qparams
from ..._importer.emit import refuse
from ..kinds import quantized_name
from .codes import noted
from .weights import Weights

_DTYPES = {torch.quint8: "uint8", torch.qint8: "int8"}
_QPARAM_ARGUMENTS = [
    ("output_scale", "output_zero_point"),
    ("Y_scale_i", "Y_zero_point_i"),
    ("scale", "zero_point"),
]
_DYNAMIC_NOTE = "quantizes each row of its input to 8 bits, where PyTorch takes the whole batch"
_DYNAMIC_CONV_NOTE = "computes in float32, where PyTorch quantizes its input over the whole batch"


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, var: Any, eps: float) -> Any:
    return functional.batch_norm(x, mean, var, weight, bias, eps=eps)


def _instance_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return functional.instance_norm(x, weight=weight, bias=bias, eps=eps)


# Each takes the arguments of the op of that name in torch.ops.quantized, less the output's qparams.
_IN_FLOATS: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "mul": torch.mul,
    "cat": torch.cat,
    "matmul": torch.matmul,
    "clamp": torch.clamp,
    "sigmoid": torch.sigmoid,
    "softmax": torch.softmax,
    "threshold": torch.threshold,
    "hardswish": functional.hardswish,
    "celu": functional.celu,
    "elu": torch.ops.aten.elu,
    "relu6": lambda x, _: functional.relu6(x),
    "leaky_relu": lambda x, slope, _: functional.leaky_relu(x, slope),
    "dropout": functional.dropout,
    "max_pool1d": torch.max_pool1d,
    "max_pool2d": torch.max_pool2d,
    "layer_norm": functional.layer_norm,
    "group_norm": functional.group_norm,
    "instance_norm": _instance_norm,
} | dict.fromkeys(["batch_norm", "batch_norm1d", "batch_norm2d", "batch_norm3d"], _batch_norm)


def _bind(name: str, args: Any, kwargs: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """The op's other arguments in order, and its output's scale and zero point, if it has those."""
    op = getattr(torch.ops.quantized, name)
    schema = (op.new if "new" in op.overloads() else op.default)._schema
    bound = {argument.name: argument.default_value for argument in schema.arguments}
    bound |= dict(zip(bound, args, strict=False)) | kwargs
    keys = next((pair for pair in _QPARAM_ARGUMENTS if pair[0] in bound), ())
    qparams = tuple(bound.pop(key) for key in keys)
    return list(bound.values()), () if None in qparams else qparams


def _after_function(name: str, q: Qparams) -> Qparams:
    """The qparams of what a plain function gives for a quantized tensor."""
    lowest = LIMITS[q.dtype][0]
    if name.strip("_") in ("sigmoid", "hardsigmoid"):
        return Qparams(1 / 256, lowest, q.dtype)
    return Qparams(1 / 128, lowest + 128, q.dtype) if name.strip("_") == "tanh" else q


def _after_adding(number: float, q: Qparams) -> tuple[float, Qparams]:
    """PyTorch adds whole steps, and widens the range if the zero point would leave it."""
    (lowest, highest), steps = LIMITS[q.dtype], round(number / q.scale)
    zero_point = q.zero_point - steps
    span = max(highest, zero_point) - min(lowest, zero_point)
    scale = q.scale * span / (highest - lowest)
    return steps * q.scale, Qparams(scale, min(max(zero_point, lowest), highest), q.dtype)


def _after_scaling(number: float, q: Qparams) -> tuple[float, Qparams]:
    if number == 0:
        return 0, Qparams(1.0, 0, q.dtype)
    zero_point = q.zero_point if number > 0 else sum(LIMITS[q.dtype]) - q.zero_point
    return number, Qparams(abs(number) * q.scale, zero_point, q.dtype)


class InFloats(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._qparams = WeakTensorKeyDictionary()  # Of the tensors that stand for quantized ones.

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.quantize_per_tensor:
            return self._quantize(*args, **kwargs)
        q = self._first_qparams((args, kwargs))
        if name := quantized_name(function):
            return self._run_quantized(name, args, kwargs, q)
        name = getattr(function, "__name__", "")
        if name == "dequantize":
            return args[0].clone()
        if q and name in ("q_scale", "q_zero_point"):
            return getattr(q, name.removeprefix("q_"))
        if q and function == torch.Tensor.is_quantized.__get__:
            return True
        if name in ("int_repr", "quantize_per_channel", "quantize_per_tensor_dynamic"):
            raise refuse([(name, "")])
        result = function(*args, **kwargs)
        if not q:
            return result
        if isinstance(result, list | tuple) and not isinstance(result, torch.Size):
            return type(result)([self._keep_quantized(part, name, q) for part in result])
        return self._keep_quantized(result, name, q)

    def _first_qparams(self, arguments: Any) -> Qparams | None:
        leaves: list[Any] = []
        map_aggregate(arguments, leaves.append)
        tensors = (leaf for leaf in leaves if isinstance(leaf, torch.Tensor))
        return next((self._qparams[x] for x in tensors if x in self._qparams), None)

    def _round(self, x: torch.Tensor, q: Qparams) -> torch.Tensor:
        x = torch.ops.qrt.rounded(x, *q)
        self._qparams[x] = q
        return x

    def _quantize(self, input: torch.Tensor, scale: Any, zero_point: Any, dtype: Any) -> Any:
        if dtype not in _DTYPES:
            raise refuse([(f"activations of {dtype}", "")])
        return self._round(input, Qparams(float(scale), int(zero_point), _DTYPES[dtype]))

    def _keep_quantized(self, result: Any, name: str, q: Qparams) -> Any:
        if not isinstance(result, torch.Tensor) or not result.is_floating_point():
            return result
        # A view stays one, since the module may write through it.
        self._qparams[result] = q = _after_function(name, q)
        return result if result._is_view() and not result._version else self._round(result, q)

    def _run_quantized(self, name: str, args: Any, kwargs: Any, q: Qparams | None) -> Any:
        family = name.replace("_relu", "") if "leaky" not in name else name
        finish = torch.relu if family != name else lambda y: y
        if family.removesuffix("_fp16").endswith("_dynamic"):
            return finish(_dynamic_layer(family, *args[:2]))
        if q is None:
            raise TypeError(f"the module gives a float tensor to quantized.{name}")
        operands = sorted(args, key=lambda x: not isinstance(x, torch.Tensor))
        if family.removesuffix("_scalar") in ("add", "mul") and len(args) + len(kwargs) == 2:
            x, number = operands
            adds = family.startswith("add")
            number, q = (_after_adding if adds else _after_scaling)(float(number), q)
            return self._round(finish(x + number if adds else x * number), q)
        compute = _IN_FLOATS.get(family)
        if family.startswith(("linear", "conv")) and "pack" not in family:
            compute = partial(self._layer, family, q)
        if not compute:
            raise refuse([(f"quantized.{name}", "")])
        arguments, wanted = _bind(name, args, kwargs)
        q = Qparams(float(wanted[0]), int(wanted[1]), q.dtype) if wanted else q
        return self._round(finish(compute(*arguments)), q)

    def _layer(self, family: str, q: Qparams, x: torch.Tensor, *rest: Any) -> torch.Tensor:
        """`rest` is the weights, after a residual or before the slope of a leaky ReLU."""
        weights = rest[family.endswith("_add")]

        def on_codes(x: torch.Tensor) -> torch.Tensor:
            is_linear = family.startswith("linear")
            x = self._round(weights.repeat_channels(x, -1 if is_linear else 1), q)
            y = weights.linear(x) if is_linear else weights.convolve(x, weights.values())
            return torch.ops.qrt.on_codes(y) if weights.has_codes else y

        y = _as_images(on_codes, x, family)
        if family.endswith("_leaky_relu"):
            return functional.leaky_relu(y, rest[1])
        return y + rest[0] if family.endswith("_add") else y.tanh() if "tanh" in family else y


def _as_images(layer: Callable[[Any], Any], x: torch.Tensor, family: str) -> torch.Tensor:
    """PyTorch packs a convolution over one axis as one over images of height 1."""
    return layer(x.unsqueeze(2)).squeeze(2) if "1d" in family else layer(x)


def _dynamic_layer(family: str, x: torch.Tensor, weights: Weights) -> torch.Tensor:
    if family.startswith("linear"):
        y = weights.linear(weights.repeat_channels(x, -1))
        return noted(y, _DYNAMIC_NOTE if weights.has_codes else "")

    def convolve(images: torch.Tensor) -> torch.Tensor:
        y = weights.convolve(weights.repeat_channels(images, 1), weights.dequantized())
        return noted(y, _DYNAMIC_CONV_NOTE)

    return _as_images(convolve, x, family)
