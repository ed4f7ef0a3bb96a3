"""Chains of dynamic linear layers against the same chains with static uint8 activations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import qrt

from .dense import Shape, draw_weights
from .harness import QRT, Case, Contender, Setting, check_close


@dataclass
class Chain:
    tag: str
    widths: tuple[int, ...]
    batches: tuple[int, ...]
    relu: bool = True


CHAINS = (
    Chain("MLP", (512, 1024, 1024, 512, 256, 1), (1, 32, 512)),
    Chain("ranker", (128, 128, 64, 1), (1, 256)),
    Chain("ranker", (64, 256, 128, 1), (512,)),
    Chain("DLRM", (13, 512, 256, 128), (128, 2048)),
    Chain("DLRM", (479, 1024, 1024, 512, 256, 1), (128, 2048)),
    Chain("MiniLM", (384, 384), (8, 128), relu=False),
    Chain("MiniLM", (384, 1536, 384), (8, 128), relu=False),
)


def static_qparams(values: Any) -> dict[str, Any]:
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    scale = (high - low) / 255
    return {"dtype": "uint8", "scale": scale, "zero_point": round(-low / scale)}


def build(chain: Chain, layers: list[Any], sample: Any, kind: str) -> qrt.Model:
    """Both kinds take and give floats. `sample` sets the static ranges."""
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("x", "float32", f"batch, {chain.widths[0]}")
    if kind == "static":
        x = graph.add_node("quantize", [x], **static_qparams(sample))
    for i, weights in enumerate(layers):
        last = i + 1 == len(layers)
        relu = chain.relu and not last
        sample = np.asarray(qrt.Linear(weights.codes, weights.scale)(sample, relu=relu))
        inputs: list[int | None] = [x, graph.add_constant(f"weight{i}", weights), None, None]
        if kind == "input_scale":
            ones = np.ones(chain.widths[i], np.float32)
            inputs += [graph.add_constant(f"scale{i}", ones)]
            inputs += [graph.add_constant(f"shift{i}", 0 * ones)]
        codes = static_qparams(sample) if kind == "static" and not last else {}
        x = graph.add_node("linear", inputs, {"relu": relu}, **codes)
    graph.add_output("y", x)
    return qrt.Model(graph)


def cases(setting: Setting) -> Iterator[Case]:
    for i, chain in enumerate(CHAINS[::4] if setting.quick else CHAINS):
        rng = setting.rng(i)
        layers = [
            qrt.QTensor(draw_weights(rng, Shape(1, inputs, outputs)), 0.035 / math.sqrt(inputs), 0)
            for inputs, outputs in pairwise(chain.widths)
        ]
        sample = rng.standard_normal((2048, chain.widths[0]), np.float32)
        static = build(chain, layers, sample, "static")
        for kind in ("dynamic", "input_scale"):
            contenders = {
                QRT: Contender(build(chain, layers, sample, kind), lambda x: (x,)),
                "static": Contender(static, lambda x: (x,)),
            }
            for batch in chain.batches:
                name = f"{kind} {'-'.join(map(str, chain.widths))}, batch {batch}"
                # One row has few outputs to set the tolerance by.
                check = check_close(0.5 if batch == 1 else 0.1)
                yield Case(name, contenders, check, sample[:batch].view, tags=[chain.tag])
