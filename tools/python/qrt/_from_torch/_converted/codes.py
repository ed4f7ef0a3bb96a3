"""The markers in a twin's exported graph, and their lowerings."""

from typing import Any

import torch

from ..._importer.codes import on_codes, rounded
from ..._importer.values import Value
from ..._qrt import QTensor
from ..builder import Builder
from ..lowerings import lowers


def _define(name: str, arguments: str, fake: Any = lambda x, *_: torch.empty_like(x)) -> None:
    torch.library.define(f"qrt::{name}", f"({arguments}) -> Tensor")
    torch.library.register_fake(f"qrt::{name}", fake)


_define("rounded", "Tensor x, float scale, int zero_point, str dtype")
_define("on_codes", "Tensor layer")
_define("noted", "Tensor x, str note")
_define("weights", "Tensor codes, Tensor scales", lambda codes, _: codes.float())


def noted(x: torch.Tensor, note: str) -> torch.Tensor:
    return torch.ops.qrt.noted(x, note) if note else x


lowers("qrt::rounded")(rounded)
lowers("qrt::on_codes")(on_codes)


@lowers("qrt::noted")
def lower_note(b: Builder, x: Value, note: str) -> Value:
    x.options["note"] = "; ".join(filter(None, [x.options.get("note"), note]))
    return x


@lowers("qrt::weights")
def weights(b: Builder, codes: Value, scales: Value) -> Value:
    if scales.rank == 0:
        data = QTensor(codes.data, scales.data.item(), 0)
    else:
        data = QTensor(codes.data, scales.data, [0] * len(scales.data), axis=0)
    return Value("constant", (), codes.shape, "float32", f"{b.path}.weight".lstrip("."), data=data)
