"""Finds the layers and activations that files spell out, as each one's last node is made.

The parts stay behind, and are left out of the graph unless something else reads them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from .._importer.values import Value
from .builder import Builder

_ROOT_HALF = math.sqrt(0.5)
_TANH_SLOPE = math.sqrt(2 / math.pi)
_MAX_FACTORS = 8


def recognize(b: Builder, value: Value) -> Value:
    patterns = _scaled_product, _activation, _layer_norm, _parameter, _reciprocal_root, _log_softmax
    for pattern in patterns:
        if found := pattern(b, value):
            return found
    return value


def _is_near(found: Any, wanted: Any) -> bool:
    """Exporters write these constants with as few as five digits."""
    return np.shape(found) == np.shape(wanted) and np.allclose(found, wanted, 2e-5, 0)


def _factors(b: Builder, value: Any, is_root: bool = True) -> tuple[float, list[Any]]:
    """The value as a number times other values. Those that have other readers stay whole."""
    if value.op not in ("mul", "mul_scalar", "div_scalar") or (value in b.shared and not is_root):
        return 1, [value]
    if value.op == "div_scalar" and not value.attributes["scalar"]:
        return 1, [value]
    number = value.attributes.get("scalar", 1) ** (-1 if value.op == "div_scalar" else 1)
    factors: list[Value] = []
    for part in value.inputs:
        part_number, part_factors = _factors(b, part, False)
        number, factors = number * part_number, factors + part_factors
    return (number, factors) if len(factors) <= _MAX_FACTORS else (1, [value])


def _polynomial(value: Any, x: Value, depth: int = 6) -> Any:
    """The value as a polynomial of x, or None."""
    if value is x:
        return Polynomial([0, 1])
    parts = [_polynomial(part, x, depth - 1) for part in value.inputs[:2] if part and depth]
    if not parts or any(part is None for part in parts):
        return None
    other = value.attributes.get("scalar", parts[-1])
    match value.op.removesuffix("_scalar"):
        case "add":
            return parts[0] + other
        case "mul":
            return parts[0] * other
        case "div" if value.op == "div_scalar" and other:
            return parts[0] / other
        case "pow" if value.op == "pow_scalar" and other in (2, 3):
            return parts[0] ** int(other)
    return None


def _is_polynomial(value: Any, x: Value, coefficients: Sequence[float]) -> bool:
    found = value and _polynomial(value, x)
    return found is not None and _is_near(found.coef, coefficients)


def _activation(b: Builder, value: Value) -> Value | None:
    """Each is x times a gate that is a function of x."""
    number, factors = _factors(b, value)
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
        inner = gate.inputs[0] if gate.inputs else None
        if gate.op in ("sigmoid", "hardsigmoid") and inner is x and number == 1:
            return b.add("silu" if gate.op == "sigmoid" else "hardswish", [x])
        if gate.op == "relu6" and _is_near(number, 1 / 6) and _is_polynomial(inner, x, [3, 1]):
            return b.add("hardswish", [x])
        if gate.op == "add_scalar" and gate.attributes["scalar"] == 1 and _is_near(number, 0.5):
            assert inner
            if _is_polynomial(b.erfs.get(inner), x, [0, _ROOT_HALF]):
                return b.add("gelu", [x])
            cubic = [0, _TANH_SLOPE, 0, _TANH_SLOPE * 0.044715]
            if inner.op == "tanh" and _is_polynomial(inner.inputs[0], x, cubic):
                return b.add("gelu_tanh", [x])
    return None


def _reciprocal_root(b: Builder, value: Any) -> Value | None:
    if value.op == "rdiv_scalar" and value.attributes["scalar"] == 1:
        root = value.inputs[0]
        return b.add("rsqrt", root.inputs) if root.op == "sqrt" else None
    return None


def _log_softmax(b: Builder, value: Any) -> Value | None:
    """The standard wants a log-probability near 0 exact, so the 1 of the peak is kept apart."""
    chain = [value]
    for op, place in (("sub", 1), ("log", 0), ("sum", 0), ("exp", 0), ("sub", 1)):
        if chain[-1].op != op:
            return None
        part = chain[-1].inputs[place]
        chain.append(
            part.inputs[0] if part.op == "cast" and "float" in part.inputs[0].dtype else part
        )
    _, _, total, powers, shifted, peak = chain
    if peak.op != "amax" or peak.inputs[0] is not shifted.inputs[0]:
        return None
    peaks = b.cast(b.binary("eq", shifted, 0), "float32")
    count, others = (
        b.reduce("sum", part, total.attributes["axes"], total.attributes["keepdim"])
        for part in (peaks, b.binary("sub", powers, peaks))
    )
    rest = b.binary("add", others, b.binary("sub", count, 1))
    return b.binary("sub", value.inputs[0], b.add("log1p", [rest]))


def _last_axes(mean: Any) -> int:
    """How many axes the node is the mean over, if they are the last and it keeps them."""
    if mean.op != "mean" or not mean.attributes["keepdim"]:
        return 0
    axes = mean.attributes["axes"]
    return len(axes) if axes[0] == mean.rank - len(axes) else 0


def _centred(value: Any, axes: int) -> Value | None:
    """The x of `x - mean(x)`."""
    if value.op != "sub" or _last_axes(value.inputs[1]) != axes:
        return None
    return value.inputs[0] if value.inputs[1].inputs[0] is value.inputs[0] else None


def _layer_norm(b: Builder, value: Any) -> Value | None:
    wanted = {"div": "sqrt", "mul": "rsqrt"}.get(value.op)
    if not wanted or value.dtype != "float32":
        return None
    centred, root = value.inputs[:: -1 if value.inputs[0].op == "rsqrt" == wanted else 1]
    if root.op != wanted or root.inputs[0].op != "add_scalar":
        return None
    variance, eps = root.inputs[0].inputs[0], root.inputs[0].attributes["scalar"]
    axes = _last_axes(variance)
    x = _centred(centred, axes) if axes and eps >= 0 else None
    if not x or not variance.inputs[0].inputs:
        return None
    square = variance.inputs[0]
    deviation = square.inputs[0]
    if _is_polynomial(square, deviation, [0, 0, 1]) and _centred(deviation, axes) is x:
        return b.add("layer_norm", [x], axes=axes, eps=eps)
    return None


def _parameter(b: Builder, value: Any) -> Value | None:
    """A constant that is added to a layer is its bias, and one that scales a norm its weight."""
    if value.op not in ("add", "mul", "add_scalar") or value.dtype != "float32":
        return None
    operands = [*value.inputs, b.scalar(value.attributes.get("scalar", 0), "float32")][:2]
    layer, constant = operands[:: -1 if operands[0].is_constant else 1]
    slot = 1 if value.op == "mul" else 2
    kinds = ("layer_norm",) if value.op == "mul" else ("layer_norm", "linear", "conv2d")
    if layer.op not in kinds or layer in b.shared or any(layer.inputs[slot:]):
        return None
    if not constant.is_constant or value.shape != layer.shape:
        return None
    count = layer.attributes.get("axes", 1)
    shape = (layer.shape[1], 1, 1) if layer.op == "conv2d" else layer.shape[-count:]
    if (1,) * layer.rank + shape != (1,) * (
        layer.rank + len(shape) - constant.rank
    ) + constant.shape:
        return None
    if not np.isfinite(constant.array).all():
        return None
    parameter = b.reshape(constant, shape[:1] if layer.op == "conv2d" else shape)
    return layer.copy(inputs=(*(*layer.inputs, None)[:slot], parameter))


def _scaled_product(b: Builder, value: Value) -> Value | None:
    """An integer product times the scales of its operands is a dynamically quantized layer."""
    if not b.unscaled or value.op not in ("mul", "mul_scalar"):
        return None
    integers, *others = sorted(filter(None, value.inputs), key=lambda x: x not in b.unscaled)
    if integers not in b.unscaled:
        return None
    product = b.unscaled[integers]
    if product.bias and others != [product.bias.inputs[1]]:
        return None
    number, factors = value.attributes.get("scalar", 1), others
    if others and others[0] not in product.scales:
        number, factors = _factors(b, others[0])
    constants = [x.array for x in factors if x.is_constant]
    if sorted(id(x) for x in factors if not x.is_constant) != sorted(map(id, product.scales)):
        return None
    layer = product.scaled(np.asarray(math.prod(constants, start=number), np.float32))
    return _parameter(b, layer) or layer
