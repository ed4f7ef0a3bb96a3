"""The ops that PT2E quantization leaves round float ops: each quantize meets a dequantize."""

from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate

from ..._importer.codes import LIMITS, rounded
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from ..scaled import Scaled
from .registry import lowers

_OUTSIDE = "dynamic qparams that serve more than a quantize and its dequantize"


def _named(names: str) -> str:
    return " ".join(f"quantized_decomposed::{name}" for name in names.split())


def _computed(b: Builder, args: Any, kwargs: Any) -> torch.Tensor | None:
    """The op's result, if it has only constants."""
    operands: list[Any] = []
    map_aggregate(args, operands.append)
    if not all(x.is_constant for x in operands if isinstance(x, Value)):
        return None
    data = map_aggregate(args, lambda x: torch.as_tensor(x.data) if isinstance(x, Value) else x)
    return b.node.target(*data, **kwargs)


def _number(x: Any) -> Any:
    if isinstance(x, Value) and (not x.is_constant or x.array.size != 1):
        raise UnsupportedError("of an activation, with more than one scale")
    return x.array.item() if isinstance(x, Value) else x


def _is_dynamic(x: Any) -> bool:
    return isinstance(x, Value) and x.problem == _OUTSIDE


def _rounded(b: Builder, x: Value, scale: float, zero_point: int, limits: Any, dtype: str) -> Value:
    if tuple(limits) != LIMITS[dtype]:
        least, most = ((limit - zero_point) * scale for limit in limits)
        x = b.add("clamp", [x], min=least, max=most)
    return rounded(b, x, scale, zero_point, dtype)


@lowers(_named("choose_qparams choose_qparams_symmetric choose_qparams_per_token"))
@lowers(_named("choose_qparams_per_token_asymmetric"))
def choose_qparams(b: Builder, *_: Any) -> list[Value]:
    """A dynamic layer does this itself, for each row. Elsewhere the value stays unrounded."""
    b.rounds = True
    return [b.unsupported(_OUTSIDE), b.unsupported(_OUTSIDE)]


@lowers(_named("quantize_per_tensor quantize_per_token quantize_per_channel"))
@lowers(_named("quantize_per_channel_group"))
def quantize(b: Builder, x: Value, scale: Any, zero_point: Any, *rest: Any) -> Value:
    if (codes := _computed(b, (x, scale, zero_point, *rest), {})) is not None:
        return b.constant(codes, x.name)
    if not all("dequantize" in str(user.target) for user in b.node.users):
        raise UnsupportedError("whose codes are read by another op than dequantize")
    if _is_dynamic(scale):
        return Value("unsupported", (x,), x.shape, b.dtype, b.path, problem=_OUTSIDE)
    if b.dtype not in LIMITS:
        raise UnsupportedError(f"to {b.dtype}")
    qparams = _number(scale), _number(zero_point), [*map(_number, rest[-3:-1])]
    codes = _rounded(b, x, *qparams, b.dtype).inputs[0]
    assert codes
    return codes


@lowers(_named("dequantize_per_tensor dequantize_per_token dequantize_per_channel"))
@lowers(_named("dequantize_per_channel_group"))
def dequantize(b: Builder, x: Any, scale: Any, zero_point: Any, *rest: Any, **options: Any) -> Any:
    if _is_dynamic(x):
        return x.inputs[0]
    if (floats := _computed(b, (x, scale, zero_point, *rest), options)) is not None:
        scales = np.float32(scale.array if isinstance(scale, Value) else scale).reshape(-1)
        return b.scaled_constant(Scaled(np.asarray(floats.float()), scales), x.name)
    qparams = {"scale": _number(scale), "zero_point": _number(zero_point)}
    if "scale" not in x.options:  # Plain integers, such as the bytes of an image.
        steps = b.binary("sub", x, qparams["zero_point"], "float32")
        return b.binary("mul", steps, qparams["scale"])
    if not qparams.items() <= x.options.items():
        raise UnsupportedError("with other qparams than its quantize")
    return Value("dequantize", (x,), x.shape, "float32", x.name)


@lowers("torchao::dequantize_affine")
def dequantize_affine(b: Builder, x: Value, block: Any, scale: Any, *rest: Any, **more: Any) -> Any:
    floats = _computed(b, (x, block, scale, *rest), more)
    if floats is None:
        raise UnsupportedError("of an activation (give from_torch the module, and not its export)")
    scales = np.asarray(scale.array, np.float32).reshape(-1)
    return b.scaled_constant(Scaled(np.asarray(floats.float()), scales), x.name)


@lowers("_int_mm")
def integer_product(b: Builder, *_: Any) -> Value:
    raise UnsupportedError(
        "(after torchao's quantize_, give from_torch the module, not its export)"
    )
