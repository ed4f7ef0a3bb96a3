"""Quantizes trained models with default settings, and scores them against float on held-out data.

Needs torch, transformers, timm, scikit-image and Debian's fortunes, and for the peers onnx,
onnxruntime, openvino and nncf. The models are downloaded from the Hugging Face Hub.
"""

import argparse
import contextlib
import sys
import time
import warnings
from typing import Any

import numpy as np
import torch

import qrt

from .engines import PEERS, Runner, int8_share
from .workloads import WORKLOADS, Workload


def outputs(workload: Workload, run: Runner) -> Any:
    results = (torch.tensor(np.asarray(run(*batch))) for batch in workload.held_out)
    return torch.cat([workload.keep(result, i) for i, result in enumerate(results)])


def measure(name: str, peers: list[str], show_report: bool) -> list[str]:
    workload = WORKLOADS[name]()
    exact = outputs(workload, workload.module)
    model = qrt.from_torch(workload.module, workload.calibration[0])
    start = time.perf_counter()
    small = qrt.quantize_model(model, workload.calibration)
    seconds = time.perf_counter() - start
    if show_report:
        print(small.report(), file=sys.stderr)
    row = [name, workload.score(outputs(workload, small), exact)]
    row += [f"{int8_share(small):.0%}", f"{seconds:.0f} s"]
    for peer in peers:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                run = PEERS[peer](workload.module, workload.calibration, workload.convolutional)(0)
            row.append(workload.score(outputs(workload, run), exact))
        except RuntimeError as error:
            print(f"{peer} fails on {name}: {error}", file=sys.stderr)
            row.append("fails")
    return row


def main() -> int:
    parser = argparse.ArgumentParser("python tools/accuracy", description=__doc__)
    parser.add_argument("models", nargs="*", help="parts of names among: " + ", ".join(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--report", action="store_true", help="print each report to stderr")
    given = parser.parse_args()
    names = [n for n in WORKLOADS if not given.models or any(part in n for part in given.models)]
    if not names:
        parser.error("no model has such a name")
    warnings.simplefilter("ignore")
    header = ["Model", "qrt", "Products in int8", "Quantizing", *given.peers]
    print("", *header, "", sep="|")
    print("", *["---"] * len(header), "", sep="|")
    with torch.no_grad():
        for name in names:
            print("", *measure(name, given.peers, given.report), "", sep="|", flush=True)
    return 0
