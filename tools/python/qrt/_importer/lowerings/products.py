"""Matrix products. One with a constant becomes a linear layer, which can be quantized."""

import math
from collections.abc import Sequence
from typing import Any, cast

from ..builder import FLOATS, Builder, broadcast
from ..sizes import Size
from ..values import UnsupportedError, Value
from .attention import Scores, fused_attention, recognize_attention
from .indexing import diagonal_mask
from .views import repeat_each


def _is_layer(weight: Value) -> bool:
    return weight.op == "constant" and weight.rank == 2


def _is_packed_and_transposed(weight: Value) -> bool:
    return weight.op == "permute" and any(x and x.table is not None for x in weight.inputs)


def linear(b: Builder, x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.table is not None:
        shape = (*x.shape[:-1], weight.shape[0])
        if bias is None or bias.shape == weight.shape[:1]:
            return b.add("table_product", [x, b.table(weight), bias], shape)
        product = linear(b, x, weight)
    elif not _is_layer(weight):
        product = matmul(b, x, b.transpose(weight) if weight.rank == 2 else weight)
    elif bias is None or (bias.op == "constant" and bias.shape == weight.shape[:1]):
        return b.add("linear", [x, weight, bias], (*x.shape[:-1], weight.shape[0]))
    else:
        product = linear(b, x, weight)
    return b.binary("add", product, bias) if bias else product


def matmul(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype not in FLOATS:
        raise UnsupportedError("of integers")
    if y.rank == 1:
        column = matmul(b, x, b.unsqueeze(y, 1))
        return b.reshape(column, column.shape[:-1])
    if _is_layer(y):
        return linear(b, x, b.transpose(y))
    if _is_packed_and_transposed(y):
        return linear(b, x, cast(Value, y.inputs[0]))
    if x.rank == 1:
        row = matmul(b, b.unsqueeze(x, 0), y)
        return b.reshape(row, (*row.shape[:-2], row.shape[-1]))
    if _is_layer(x) or x.table is not None:
        return b.transpose(linear(b, b.transpose(y), x))
    if attended := recognize_attention(b, x, y):
        return attended
    factors = x, y
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    shape = (*batch, x.shape[-2], y.shape[-1])
    if math.prod(y.shape[:-2]) == 1:
        x = b.reshape(x, (1, math.prod(x.shape[:-1]), x.shape[-1]))
        y = b.reshape(y, (1, *y.shape[-2:]))
    else:
        x, y = (
            b.reshape(b.expand(m, batch + m.shape[-2:]), (math.prod(batch), *m.shape[-2:]))
            for m in (x, y)
        )
    product = b.reshape(b.add("bmm", [x, y], (*x.shape[:2], y.shape[2])), shape)
    b.products[product] = factors
    return product


def addmm(b: Builder, bias: Value, x: Value, y: Value, beta: float = 1, alpha: float = 1) -> Value:
    if _is_layer(y) and alpha == beta == 1:
        return linear(b, x, b.transpose(y), bias)
    product = b.scaled(matmul(b, x, y), alpha)
    return b.binary("add", product, b.scaled(bias, beta)) if beta else product


Labelled = tuple[Value, list[str]]


def labels_of(term: str, rank: int) -> list[str]:
    """The axes under an ellipsis are labelled by their distance from its end."""
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before) - len(after) if ellipsis else 0
    return [*before, *map(str, range(-hidden, 0)), *after]


def _arranged(b: Builder, operand: Labelled, *groups: Sequence[str]) -> Value:
    """With one axis for each group of labels."""
    x, labels = operand
    shape = [math.prod(x.shape[labels.index(label)] for label in group) for group in groups]
    return b.reshape(b.permute(x, [labels.index(label) for g in groups for label in g]), shape)


def _only(b: Builder, operand: Labelled, needed: Sequence[str]) -> Labelled:
    x, labels = operand
    summed = [axis for axis, label in enumerate(labels) if label not in needed]
    return b.reduce("sum", x, summed) if summed else x, [n for n in labels if n in needed]


def _contract(b: Builder, left: Labelled, right: Labelled, needed: Sequence[str]) -> Labelled:
    if left[0].is_constant:
        left, right = right, left
    left, right = _only(b, left, [*needed, *right[1]]), _only(b, right, [*needed, *left[1]])
    lengths = {
        n: size for x, labels in (right, left) for n, size in zip(labels, x.shape, strict=True)
    }
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = ([n for n in shared if (n in needed) == kept] for kept in (True, False))
    rows, columns = ([n for n in side[1] if n not in shared] for side in (left, right))
    if not inner:
        x, y = _arranged(b, left, batch, rows, []), _arranged(b, right, batch, [], columns)
        product = b.binary("mul", x, y)
    else:
        # Samples and heads keep their own axes, in which attention can be recognized.
        lead = [group for group in (batch[:1], batch[1:]) if group]
        x, y = _arranged(b, left, *lead, rows, inner), _arranged(b, right, *lead, inner, columns)
        product = matmul(b, x, y)
    labels = batch + rows + columns
    return b.reshape(product, [lengths[label] for label in labels]), labels


def einsum(b: Builder, equation: str, tensors: Sequence[Value], path: Any = None) -> Value:
    terms, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in terms if c.isalpha() and terms.count(c) == 1))
    operands: list[Labelled] = []
    lengths: dict[str, Size] = {}
    labelled = [
        (x, labels_of(term, x.rank)) for x, term in zip(tensors, terms.split(","), strict=True)
    ]
    # A single head stays, so that attention has the same form as with several.
    heads = set(result).intersection(
        *(
            {n for n, size in zip(labels, x.shape, strict=True) if size == 1 and not x.is_constant}
            for x, labels in labelled
        )
    )
    for x, labels in labelled:
        if len(set(labels)) < len(labels):
            raise UnsupportedError("of a diagonal")
        # Other axes of length 1 are dropped, which lets them broadcast.
        kept = {
            label: n for label, n in zip(labels, x.shape, strict=True) if n != 1 or label in heads
        }
        operands.append((b.reshape(x, list(kept.values())), list(kept)))
        lengths = dict.fromkeys(labels, 1) | lengths | kept
    hidden = sum(not label.isalpha() for label in lengths)
    wanted = labels_of(result, hidden + sum(map(str.isalpha, result)))
    product, *others = operands
    while others:
        operand = others.pop(0)
        product = _contract(b, product, operand, wanted + [n for _, more in others for n in more])
    x, labels = _only(b, product, wanted)
    x = b.permute(x, [labels.index(n) for n in wanted if n in labels])
    return b.reshape(x, [lengths[label] for label in wanted])


def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: Any = False,
    scale: Size = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p:
        raise UnsupportedError("with a dropout that stays on in eval mode")
    scale = b.fix(query.shape[-1]) ** -0.5 if scale is None else scale
    whole = Scores(query, key, float(b.fix(scale)), causal=bool(b.fix(is_causal)))
    if attn_mask and attn_mask.dtype == "bool":
        whole.mask = attn_mask
    else:
        whole.bias = attn_mask
    if fused := fused_attention(b, whole, value):
        return fused
    if enable_gqa:
        heads = b.fix(query.shape[-3])
        key, value = (repeat_each(b, x, heads // b.fix(x.shape[-3]), -3) for x in (key, value))
    scores = matmul(b, b.scaled(query, scale), b.transpose(key))
    if b.fix(is_causal):
        scores = b.where(diagonal_mask(b, query.shape[-2], key.shape[-2], "le"), scores, -math.inf)
    if attn_mask and attn_mask.dtype == "bool":
        scores = b.where(attn_mask, scores, -math.inf)
    elif attn_mask:
        scores = b.binary("add", scores, attn_mask)
    weights = b.add("softmax", [scores], axis=-1)
    if attn_mask:
        # PyTorch gives zeros for a query that may attend to nothing.
        weights = b.where(b.binary("eq", b.reduce("amax", scores, -1, True), -math.inf), 0, weights)
    return matmul(b, weights, value)
