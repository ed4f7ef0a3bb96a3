"""quantize and dequantize against PyTorch's."""

from collections.abc import Iterator

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, check_close, check_codes

SHAPES = ((1, 100), (64, 1000), (512, 2000), (8192, 4099))


def pair(setting: Setting, shape: tuple[int, int], axis: int | None) -> Iterator[Case]:
    rng, device = setting.rng(*shape), setting.device
    x = rng.standard_normal(shape, dtype=np.float32)
    theirs = torch.from_numpy(x).clone()
    if axis is None:
        ours = Contender(lambda: qrt.quantize(x, 0.03, 128, device=device))
        peer = Contender(lambda: torch.quantize_per_tensor(theirs, 0.03, 128, torch.quint8))
    else:
        scales = rng.uniform(0.02, 0.04, shape[axis]).astype(np.float32)
        points = rng.integers(100, 150, shape[axis], dtype=np.int32)
        qparams = torch.from_numpy(scales).double(), torch.from_numpy(points).long()
        ours = Contender(lambda: qrt.quantize(x, scales, points, axis=axis, device=device))
        peer = Contender(lambda: torch.quantize_per_channel(theirs, *qparams, axis, torch.quint8))
    kind = "per tensor" if axis is None else "per channel"
    name = f"{shape[0]}x{shape[1]}, {kind}" + ("" if axis is None else f" on axis {axis}")
    limits = setting.limits.copy(5 * x.size)
    yield Case(
        f"quantize {name}", {QRT: ours, "torch": peer}, check_codes, limits=limits, tags=[kind]
    )
    q = ours.call()
    contenders = {
        QRT: Contender(lambda: q.dequantize(device=device)),
        "torch": Contender(peer.call().dequantize),
    }
    yield Case(f"dequantize {name}", contenders, check_close(0.02), limits=limits, tags=[kind])


def cases(setting: Setting) -> Iterator[Case]:
    for shape in SHAPES[1:3] if setting.quick else SHAPES:
        for axis in (None, 0, 1):
            yield from pair(setting, shape, axis)
