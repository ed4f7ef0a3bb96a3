"""Results that are read as those of the module were, without the module's framework."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ._qrt import Tensor

Parts = dict[Any, Any]


class Record(dict[Any, Any]):
    """For a dataclass or a Hugging Face output. It is read by attribute, by key or by position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the result has no {name!r}; it has {list(self)}")
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, int | slice):
            raise KeyError(key)
        return self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(part for part in self.values() if part is not None)


class NamedTuple(tuple[Any, ...]):
    """For a named tuple, such as the `values` and `indices` that torch.max gives."""

    @classmethod
    def of(cls, parts: Parts) -> "NamedTuple":
        result = cls(parts.values())
        vars(result).update(parts)
        return result


class KeyedTensor:
    """For TorchRec's: the pooled embeddings of several features, side by side."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def keys(self) -> list[str]:
        return list(self._parts["keys"])

    def values(self) -> Any:
        return self._parts["values"]

    def length_per_key(self) -> list[int]:
        return list(self._parts["length_per_key"])

    def key_dim(self) -> int:
        return int(self._parts["key_dim"])

    def to_dict(self) -> dict[str, Tensor]:
        ends = list(accumulate(self.length_per_key()))
        pieces = np.split(self.values().numpy(), ends[:-1], self.key_dim())
        return dict(zip(self.keys(), map(Tensor, pieces), strict=True))

    def __getitem__(self, key: str) -> Tensor:
        return self.to_dict()[key]


class JaggedTensor:
    """For TorchRec's: the rows of all samples, and how many each sample has."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def values(self) -> Any:
        return self._parts["values"]

    def lengths(self) -> Any:
        return self._parts["lengths"]

    def offsets(self) -> Tensor:
        return Tensor(np.concatenate([[0], np.cumsum(self.lengths().numpy())]))

    def weights_or_none(self) -> Any:
        return self._parts["weights"]

    weights = weights_or_none


KINDS: dict[str, Callable[[Parts], object]] = {
    "record": Record,
    "named_tuple": NamedTuple.of,
    "keyed": KeyedTensor,
    "jagged": JaggedTensor,
}
