"""Attention as one op, and its recognition in softmax(query @ key + masks) @ value, or in the same
with a SiLU for the softmax."""

import math
from dataclasses import dataclass, replace

from ..builder import Builder, broadcast
from ..sizes import symbols_of
from ..values import Value
from .causal import take_causal_part

# The op gives each query a vector lane, so for fewer the separate products are faster.
_FEWEST_QUERIES = 4
# A fill as low as this hides a key, unless all of the query's keys have it.
_HIDING = -1e9
# A score that is added to this leaves no trace, so adding it is the same as filling it in.
_SWAMPING = -1e30


@dataclass
class Scores:
    """scale * query @ key.T + bias, where `mask` allows. The operands are [..., length, depth]."""

    query: Value
    key: Value
    scale: float = 1
    mask: Value | None = None
    bias: Value | None = None
    causal: bool = False
    weights: str = "softmax"
    gain: float = 1  # Multiplies the weights.
    has_lowered_fill: bool = False  # Another mask would no longer compare with it as it did.


def _factor(x: Value) -> float | None:
    number = x.attributes.get("scalar")
    if not number or x.op not in ("mul_scalar", "div_scalar"):
        return None
    return float(number if x.op == "mul_scalar" else 1 / number)


def _input(x: Value, index: int = 0) -> Value:
    found = x.inputs[index]
    assert found
    return found


def _unscaled(x: Value) -> tuple[Value, float]:
    factor = _factor(x)
    return (x, 1) if factor is None else (_input(x), factor)


def _unrepeated(x: Value) -> Value:
    """The heads from which grouped-query attention has repeated these."""
    if x.op == "reshape" and x.rank == 4 and (wide := _input(x)).op == "expand" and wide.rank == 5:
        narrow = _input(wide)
        batch, heads, _, *rest = wide.shape
        if narrow.shape == (batch, heads, 1, *rest) and (batch, *rest) == (
            x.shape[0],
            *x.shape[2:],
        ):
            return narrow
    return x


def _heads_third(b: Builder, x: Value) -> Value:
    if x.rank == 3:
        return b.unsqueeze(x, 2)
    if x.rank == 5:
        x = b.reshape(x, (*x.shape[:2], *x.shape[3:]))
    return b.transpose(x, 1, 2)


def fused_attention(b: Builder, s: Scores, value: Value) -> Value | None:
    """None where the op does not fit, or would be slower."""
    query, key = s.query, s.key
    if query.rank not in (3, 4) or any(x.dtype != "float32" for x in (query, key, value)):
        return None
    scores = (*query.shape[:-1], key.shape[-2])
    if (
        (not symbols_of(query.shape[-2]) and query.shape[-2] < _FEWEST_QUERIES)
        or (key.rank, key.shape[0]) != (query.rank, query.shape[0])
        or key.shape[:-1] != value.shape[:-1]
        or symbols_of(*query.shape[1:-2], *key.shape[1:-2])
        or any(x and broadcast(scores, x.shape) != scores for x in (s.mask, s.bias))
        or math.prod(query.shape[1:-2]) % math.prod(key.shape[1:-2])
    ):
        return None
    if _unrepeated(key).shape[:-1] == _unrepeated(value).shape[:-1]:
        key, value = _unrepeated(key), _unrepeated(value)
    mask, bias, causal = take_causal_part(b, s.mask, s.bias, scores[-2:], s.weights == "softmax")
    masks = [b.unsqueeze(x, 1) if x and x.rank == query.rank == 3 else x for x in (mask, bias)]
    operands = [_heads_third(b, x) for x in (query, key, value)]
    shape = (*operands[0].shape[:3], value.shape[-1])
    y = b.add(
        "attention",
        operands + masks,
        shape,
        scale=s.scale,
        causal=s.causal or causal,
        weights=None if s.weights == "softmax" else s.weights,
    )
    y = b.scaled(y, s.gain)
    return b.transpose(y, 1, 2) if query.rank == 4 else b.reshape(y, (*shape[:2], shape[3]))


def _scalar(x: Value) -> float | None:
    return float(x.array.item()) if x.is_constant and math.prod(x.shape) == 1 else None


def _masked(b: Builder, x: Value) -> Scores | None:
    """For a `where` that keeps some scores, and fills in the rest."""
    condition = _input(x)
    for kept in (1, 2):
        fill = _scalar(_input(x, 3 - kept))
        if fill is None or fill > _HIDING or not (s := _scores(b, _input(x, kept))):
            continue
        if fill > -math.inf:
            low = min(fill, _SWAMPING)
            choices = (s.bias or 0, low) if kept == 1 else (low, s.bias or 0)
            # A finite fill would bring back keys that the mask has hidden.
            if s.mask or s.has_lowered_fill:
                return None
            return replace(s, bias=b.where(condition, *choices), has_lowered_fill=low != fill)
        allowed = condition if kept == 1 else b.binary("eq", condition, False)
        return replace(s, mask=b.binary("logical_and", s.mask, allowed) if s.mask else allowed)
    return None


def _scores(b: Builder, x: Value, depth: int = 6) -> Scores | None:
    if x in b.products:
        (query, first), (key, second) = map(_unscaled, b.products[x])
        if key.op == "permute" and (factor := _factor(_input(key))) is not None:
            key, second = b.permute(_input(_input(key)), key.attributes["order"]), second * factor
        return Scores(query, _transposed(b, key), first * second)
    if not depth or x.dtype != "float32":
        return None
    if (factor := _factor(x)) is not None:
        s = _scores(b, _input(x), depth - 1)
        if not s or (s.mask and factor < 0):
            return None
        return replace(s, scale=s.scale * factor, bias=s.bias and b.scaled(s.bias, factor))
    if x.op == "where":
        return _masked(b, x)
    for side in (0, 1) if x.op == "add" else ():
        if (s := _scores(b, _input(x, side), depth - 1)) and not s.has_lowered_fill:
            added = _input(x, 1 - side)
            return replace(s, bias=b.binary("add", s.bias, added) if s.bias else added)
    return None


def _transposed(b: Builder, x: Value) -> Value:
    """Undoes a transposition instead of adding one, so that repeated heads can be seen."""
    if x.op != "permute":
        return b.transpose(x)
    *order, before_last, last = x.attributes["order"]
    return b.permute(_input(x), [*order, last, before_last])


def _without_nan_guard(x: Value) -> Value:
    """Exporters write where(isnan(w), 0, w) for a query that sees no key, as the op does itself."""
    if x.op == "where" and _scalar(_input(x, 1)) == 0:
        test, weights = _input(x), _input(x, 2)
        if test.op == "ne" and test.inputs == (weights, weights):
            return weights
    return x


def _as_bools(b: Builder, x: Value) -> Value | None:
    """For floats that are known to be zeros and ones."""
    if x.op == "cast" and _input(x).dtype == "bool":
        return _input(x)
    if x.is_constant:
        return b.cast(x, "bool") if ((x.array == 0) | (x.array == 1)).all() else None
    if x.op in ("reshape", "permute", "slice", "expand") and (bools := _as_bools(b, _input(x))):
        return x.copy(inputs=(bools,), dtype="bool")
    return None


def _kept_and_mask(b: Builder, x: Value) -> tuple[Value, Value] | None:
    """For a value that is another where a mask is true, and zero elsewhere."""
    for side in (0, 1) if x.op == "mul" else ():
        if mask := _as_bools(b, _input(x, 1 - side)):
            return _input(x, side), mask
    if x.op == "where" and _scalar(_input(x, 2)) == 0:
        return _input(x, 1), _input(x)
    if x.op == "where" and _scalar(_input(x, 1)) == 0:
        return _input(x, 2), b.binary("eq", _input(x), False)
    return None


def _pointwise(b: Builder, x: Value, depth: int = 4) -> Scores | None:
    """For the SiLU of scores, which may then be scaled and masked."""
    if x.op == "silu":
        s = _scores(b, _input(x))
        return s and replace(s, weights="silu")
    if depth and (factor := _factor(x)) is not None:
        s = _pointwise(b, _input(x), depth - 1)
        return s and replace(s, gain=s.gain * factor)
    if depth and (pair := _kept_and_mask(b, x)) and (s := _pointwise(b, pair[0], depth - 1)):
        return replace(s, mask=b.binary("logical_and", s.mask, pair[1]) if s.mask else pair[1])
    return None


def recognize_attention(b: Builder, weights: Value, value: Value) -> Value | None:
    """weights @ value as one op, if the weights are a softmax or a SiLU of scores."""
    weights = _without_nan_guard(weights)
    is_softmax = weights.op == "softmax" and not (weights.attributes["axis"] + 1) % weights.rank
    s = _scores(b, _input(weights)) if is_softmax else _pointwise(b, weights)
    if not s or weights.shape != (*s.query.shape[:-1], s.key.shape[-2]):
        return None
    return fused_attention(b, s, value)
