"""The observers against torch.ao's, and equalization against the same formula in PyTorch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.ao import quantization as ao

import qrt

from .exhaustive import DISTRIBUTIONS, least_squared_error, squared_error
from .harness import QRT, Case, Contender, Setting, check_close

BATCHES = {"small": (16, 256), "medium": (256, 1024), "large": (4096, 1024), "huge": (16384, 2048)}
# qrt's arguments, and PyTorch's.
CODES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "uint8": ({}, {}),
    "reduce_range": ({"reduce_range": True}, {"reduce_range": True}),
    "int8 symmetric": (
        {"dtype": "int8", "symmetric": True},
        {"dtype": torch.qint8, "qscheme": torch.per_tensor_symmetric},
    ),
    "uint4": ({"dtype": "uint4"}, {"dtype": torch.quint4x2, "quant_min": 0, "quant_max": 15}),
}
KINDS: dict[str, Any] = {
    "histogram": lambda: (qrt.HistogramObserver(), ao.HistogramObserver()),
    "min/max": lambda: (qrt.MinMaxObserver(), ao.MinMaxObserver()),
    "moving average": lambda: (qrt.MovingAverageObserver(), ao.MovingAverageMinMaxObserver()),
    "per row": lambda: (qrt.PerChannelMinMaxObserver(0), ao.PerChannelMinMaxObserver(0)),
    "table rows": lambda: (
        qrt.PerChannelMinMaxObserver(float_zero_point=True),
        ao.PerChannelMinMaxObserver(qscheme=torch.per_channel_affine_float_qparams),
    ),
    "per column": lambda: (qrt.PerChannelMinMaxObserver(1), ao.PerChannelMinMaxObserver(1)),
}
ACCURACY_BATCHES, ACCURACY_BATCH = 16, 1 << 16


def observe_case(setting: Setting, name: str, kind: str, x: Any) -> Case:
    """Both read the same tensor, and have seen it before, as in most of a calibration."""
    ours, theirs = KINDS[kind]()
    tensor = torch.from_numpy(x)

    def check(*_: Any) -> None:
        check_close(0)(
            np.array([ours.min, ours.max]), torch.stack([theirs.min_val, theirs.max_val])
        )

    contenders = {
        QRT: Contender(lambda: ours.observe(tensor, device=setting.device)),
        "torch": Contender(lambda: theirs(tensor)),
    }
    return Case(name, contenders, check, limits=setting.limits.read(x.nbytes), tags=[kind])


def qparams_case(kind: str, x: Any) -> Case:
    ours, theirs = KINDS[kind]()
    ours.observe(x)
    theirs(torch.from_numpy(x))

    def check(our_qparams: Any, their_qparams: Any) -> None:
        tolerance = 0.2 if kind == "histogram" else 0
        check_close(tolerance)(np.atleast_1d(our_qparams[0]), their_qparams[0])

    contenders = {QRT: Contender(ours.qparams), "torch": Contender(theirs.calculate_qparams)}
    return Case(f"qparams, {kind}", contenders, check, tags=["qparams"])


def observer_cases(setting: Setting) -> Iterator[Case]:
    for size, shape in BATCHES.items():
        if setting.quick and size != "small":
            continue
        x = setting.rng(*shape).standard_normal(shape, dtype=np.float32)
        for kind in [kind for kind in KINDS if kind != "table rows"]:
            yield observe_case(setting, f"{kind}, {shape[0]}x{shape[1]}", kind, x)
        name = f"histogram, {shape[0]}x{shape[1]}, post-ReLU"
        yield observe_case(setting, name, "histogram", np.maximum(x, 0))
    x = setting.rng(0).standard_normal((256, 1024), dtype=np.float32)
    table = setting.rng(0).standard_normal((100_000, 64), dtype=np.float32)
    yield observe_case(setting, "table rows, 100000x64", "table rows", table)
    for kind in KINDS:
        yield qparams_case(kind, table if kind == "table rows" else x)


def accuracy_case(setting: Setting, name: str, distribution: str, codes: str) -> Case:
    options, their_options = CODES[codes]
    ours, theirs = qrt.HistogramObserver(**options), ao.HistogramObserver(**their_options)
    plain = qrt.MinMaxObserver(**options)
    values = DISTRIBUTIONS[distribution](setting.rng(1), ACCURACY_BATCHES * ACCURACY_BATCH)
    for batch in values.astype(np.float32).reshape(ACCURACY_BATCHES, -1):
        ours.observe(batch)
        plain.observe(batch)
        theirs(torch.from_numpy(batch))
    least = least_squared_error(values, ours.code_range, "symmetric" in options)

    def excess(qparams: Any) -> float:
        return (
            squared_error(values, float(qparams[0]), int(qparams[1]), ours.code_range) / least - 1
        )

    def check(our_qparams: Any, _: Any) -> None:
        if excess(our_qparams) > 0.02:
            raise AssertionError("the error is over 2% above that of an exhaustive search")

    excesses = map(excess, (ours.qparams(), theirs.calculate_qparams(), plain.qparams()))
    note = "error above exhaustive {:+.2%}; torch {:+.1%}; min/max {:+.1%}".format(*excesses)
    contenders = {QRT: Contender(ours.qparams), "torch": Contender(theirs.calculate_qparams)}
    return Case(name, contenders, check, note=note)


def accuracy_cases(setting: Setting) -> Iterator[Case]:
    """Times the histogram's qparams, and notes their squared error."""
    for codes in list(CODES)[:1] if setting.quick else CODES:
        for distribution in DISTRIBUTIONS:
            if setting.wants(name := f"{codes}, {distribution}"):
                yield accuracy_case(setting, name, distribution, codes)


def equalization_pair(setting: Setting, m: int, n: int, k: int) -> Iterator[Case]:
    rng, device = setting.rng(m, n, k), setting.device
    x, w = (torch.from_numpy(rng.standard_normal((rows, k), dtype=np.float32)) for rows in (m, n))

    def largest(values: Any) -> Any:
        return torch.maximum(values.amax(0), -values.amin(0))

    contenders = {
        QRT: Contender(lambda: qrt.equalization_scale(x, w, device=device)),
        "torch abs": Contender(lambda: torch.sqrt(w.abs().amax(0) / x.abs().amax(0))),
        "torch amax, amin": Contender(lambda: torch.sqrt(largest(w) / largest(x))),
    }
    limits = setting.limits.read(x.nbytes + w.nbytes)
    name = f"M {m}, N {n}, K {k}"
    yield Case(f"scale, {name}", contenders, check_close(1e-6), limits=limits, tags=["scale"])
    scale, out = torch.from_dlpack(contenders[QRT].call()), torch.empty_like(x)
    their_out = torch.empty_like(x)
    contenders = {
        QRT: Contender(lambda: qrt.equalize_input(x, scale, out=out, device=device)),
        "torch": Contender(lambda: torch.mul(x, scale, out=their_out)),
    }
    limits = setting.limits.copy(2 * x.nbytes)
    yield Case(f"apply, {name}", contenders, check_close(0), limits=limits, tags=["apply"])


def equalization_cases(setting: Setting) -> Iterator[Case]:
    shapes = ((2048, 768, 768), (16384, 4096, 4096), (65536, 1000, 1001), (2_000_000, 64, 24))
    for shape in shapes[:1] if setting.quick else shapes:
        yield from equalization_pair(setting, *shape)
