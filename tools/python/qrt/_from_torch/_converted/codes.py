"""The markers in a twin's exported graph, and their lowerings."""

from typing import Any

import torch

from ..._importer.codes import LIMITS, on_codes, rounded
from ..._importer.values import Value
from ..._qrt import QTensor
from ..builder import Builder
from ..lowerings import lowers


def _define(name: str, arguments: str, compute: Any) -> None:
    """`compute` serves only to find the node to blame for a model that differs."""
    torch.library.define(f"qrt::{name}", f"({arguments}) -> Tensor")
    torch.library.impl(f"qrt::{name}", "default", compute)
    torch.library.register_fake(
        f"qrt::{name}", lambda x, *_: torch.empty_like(x, dtype=torch.float32)
    )


def _round(x: torch.Tensor, scale: float, zero_point: int, dtype: str) -> torch.Tensor:
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, *LIMITS[dtype])


def _dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return codes * scales.reshape(-1, *[1] * (codes.dim() - 1))


_define("rounded", "Tensor x, float scale, int zero_point, str dtype", _round)
_define("on_codes", "Tensor layer", torch.clone)
_define("noted", "Tensor x, str note", lambda x, _: x.clone())
_define("weights", "Tensor codes, Tensor scales", _dequantize)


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
