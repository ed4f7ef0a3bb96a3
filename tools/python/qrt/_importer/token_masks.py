"""Writes the masks that zero padded tokens in the form from which the library skips the most."""

from collections.abc import Sequence

from .builder import Builder
from .values import Value, needed_for


def _bools_of(x: Value) -> Value | None:
    source = x.inputs[0] if x.op in ("cast", "reshape") else None
    if source and x.op == "cast":
        return source if source.dtype == "bool" else None
    bools = source and _bools_of(source)
    return bools and x.copy(inputs=(bools,), dtype="bool")


def _is_of_tokens(mask: Value, x: Value) -> bool:
    return x.rank == 3 and mask.shape == (*x.shape[:2], 1)


def _as_choice(b: Builder, product: Value) -> Value:
    """Tokens times a mask of bools become a `where`, which does not read those that it zeroes."""
    for tokens, mask in product.inputs, product.inputs[::-1]:
        if tokens and mask and tokens.shape == product.shape and _is_of_tokens(mask, product):
            bools = _bools_of(mask)
            return b.where(bools, tokens, 0) if bools else product
    return product


def _with_bias_for_zeros(b: Builder, layer: Value) -> Value:
    """A linear layer gives its bias for a zeroed token, with no products."""
    x, weight, bias = (*layer.inputs, None)[:3]
    if not x or x.op != "where" or not weight or not weight.is_constant:
        return layer
    mask, *choices = filter(None, x.inputs)
    are_zeros = [each.is_constant and not each.array.any() for each in choices]
    if not _is_of_tokens(mask, x) or are_zeros.count(True) != 1:
        return layer
    return b.where(mask, bias or 0, layer) if are_zeros[0] else b.where(mask, layer, bias or 0)


def _sources_of_unmasked_keys(values: Sequence[Value]) -> set[Value | None]:
    """Attention that hides no padding needs a key and a value for every token."""
    found = set()
    for attention in values:
        is_unmasked = attention.op == "attention" and not any(attention.inputs[3:])
        for x in attention.inputs[1:3] if is_unmasked else ():
            source = x
            while source and source.op in ("reshape", "slice", "permute"):
                source = source.inputs[0]
            found.add(source)
    return found


def choose_tokens(b: Builder, outputs: Sequence[Value]) -> list[Value]:
    """Gives the outputs anew."""
    values = needed_for(outputs)
    # The library skips padding in a weighted sum as it is, and can join requests across one.
    summed = {x.inputs[0] for x in values if x.op == "sum"}
    keys = _sources_of_unmasked_keys(values)

    def visit(old: Value, x: Value) -> Value:
        if x.op == "mul" and old not in summed:
            return _as_choice(b, x)
        return _with_bias_for_zeros(b, x) if x.op == "linear" and old in keys else x

    return b.rewritten(outputs, visit)
