"""TorchRec's jagged and keyed tensors as dicts of their parts, and back. It imports no TorchRec."""

from itertools import accumulate
from typing import Any

import torch

_KINDS = {"KeyedJaggedTensor": "jagged", "JaggedTensor": "jagged", "KeyedTensor": "keyed"}


def kind_of(value: object) -> str | None:
    """As in qrt._results, whose classes have the same names."""
    names = (kind.__name__ for kind in type(value).__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), None)


def _parts(value: Any) -> dict[str, Any]:
    weights = value.weights_or_none()
    return {"values": value.values(), "lengths": value.lengths(), "weights": weights}


def result_parts(value: Any) -> dict[str, Any]:
    if kind_of(value) == "keyed":
        layout = {"length_per_key": value.length_per_key(), "key_dim": value.key_dim()}
        return {"values": value.values(), "keys": value.keys(), **layout}
    return _parts(value) | ({"keys": value.keys()} if hasattr(value, "keys") else {})


def argument_parts(value: Any, name: str, by_key: bool) -> dict[str, Any]:
    """The lengths of a keyed one are cut into rows of one for each key, only so that tracing sees
    the batch as an axis. The model's input is flat again."""
    parts = _parts(value)
    if not hasattr(value, "keys"):
        return parts
    if value.variable_stride_per_key():
        raise ValueError(f"{name} has a batch size for each key; a model takes one for all")
    keys = tuple(value.keys())
    for part in ("values", "weights") if by_key else ():
        if parts[part] is not None:
            parts[part] = dict(zip(keys, parts[part].split(value.length_per_key()), strict=True))
    return parts | {"lengths": parts["lengths"].reshape(value.stride(), len(keys)), "keys": keys}


def rebuild(parts: dict[str, Any]) -> Any:
    """From what argument_parts() gives, with other tensors."""
    from torchrec import JaggedTensor, KeyedJaggedTensor

    values, lengths, weights = parts["values"], parts["lengths"], parts["weights"]
    if "keys" not in parts:
        return JaggedTensor(values, weights, lengths)
    keys, batch = parts["keys"], lengths.shape[0]
    torch._check(lengths.shape[1] == len(keys))
    lengths = lengths.flatten()
    if not isinstance(values, dict):
        if weights is not None:
            torch._check(weights.shape[0] == values.shape[0])
        counts = [values.shape[0]] if len(keys) == 1 else None
        return KeyedJaggedTensor(keys, values, weights, lengths, None, batch, length_per_key=counts)
    each = {}
    for key, own in zip(keys, lengths.view(len(keys), batch), strict=True):
        if weights:
            torch._check(weights[key].shape[0] == values[key].shape[0])
        each[key] = JaggedTensor(values[key], weights and weights[key], own)
    counts = [part.shape[0] for part in values.values()]
    return KeyedJaggedTensor(
        keys,
        torch.cat(list(values.values())),
        weights and torch.cat(list(weights.values())),
        lengths,
        stride=batch,
        length_per_key=counts,
        offset_per_key=list(accumulate(counts, initial=0)),
        lengths_offset_per_key=[i * batch for i in range(len(keys) + 1)],
        jt_dict=each,
    )
