"""Quantizes one of the example models, with weights from a seed, and saves it."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import models

import qrt

MAKERS: dict[str, Callable[[], Any]] = {
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
    "densenet121": models.densenet121,
    "mobilenet_v3": models.mobilenet_v3,
    "dlrm_dot": partial(models.dlrm, "dot"),
    "dlrm_cross": partial(models.dlrm, "cross"),
    "deepfm": models.deepfm,
    "two_tower": models.two_tower,
    "attention_ranker": models.attention_ranker,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MAKERS)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--table-bits", type=int, choices=(8, 4, 2), default=8)
    options = parser.parse_args()
    module = MAKERS[options.model]()
    batch = 4 if hasattr(module, "side") else 256
    batches = [module.inputs(batch, seed) for seed in range(4)]
    model = qrt.from_torch(module, batches[0])
    small = qrt.quantize_model(model, batches, table_bits=options.table_bits)
    small.save(options.output)
    print(small.op_counts())


if __name__ == "__main__":
    main()
