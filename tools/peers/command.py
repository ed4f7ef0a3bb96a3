"""Times qrt and each installed peer in turn, checks their outputs, and prints the ratios."""

import argparse
import json
import os
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

import qrt

from . import (
    bags,
    batch_norm,
    bmm,
    calibration,
    conversions,
    corners,
    dense,
    dynamic,
    four_bit,
    functions,
    gpu,
    groups,
    layers,
    onnx_models,
    packing,
    pointwise,
    rankers,
    report,
    search,
    sorting,
    trained_models,
    whole_models,
    wide,
)
from .harness import Case, Result, Setting, measure
from .limits import Limits

FAMILIES: dict[str, Callable[[Setting], Iterator[Case]]] = {
    "bags": bags.cases,
    "groups": groups.cases,
    "search": search.cases,
    "search_recall": search.recall_cases,
    "batch_norm": batch_norm.cases,
    "bmm": bmm.cases,
    "dense": dense.cases,
    "dynamic": dynamic.cases,
    "recurrent": layers.recurrent_cases,
    "transposed": layers.transposed_cases,
    "wide": wide.cases,
    "four_bit": four_bit.cases,
    "quantize": conversions.cases,
    "pointwise": pointwise.cases,
    "functions": functions.cases,
    "sorting": sorting.cases,
    "corners": corners.cases,
    "packing": packing.cases,
    "rounding": packing.rounding_cases,
    "observers": calibration.observer_cases,
    "observer_error": calibration.accuracy_cases,
    "equalization": calibration.equalization_cases,
    "models": whole_models.cases,
    "rankers": rankers.cases,
    "onnx": onnx_models.cases,
    "trained": trained_models.cases,
    "gpu": gpu.cases,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/peers", description=__doc__)
    add = parser.add_argument
    add(
        "families",
        nargs="*",
        help=f"of {', '.join(FAMILIES)}; default: all that can run, but trained",
    )
    add("--threads", type=int, action="append", help="may be repeated; default: 1, then all")
    add("--only", default="", metavar="REGEX", help="run the cases whose names match")
    add("--seed", type=int, help="of the data and drawn shapes; default: 0, but fresh for corners")
    add("--quick", action="store_true", help="fewer cases and rounds")
    add("--cache", type=Path, metavar="FOLDER", help="keep quantized models there, and reuse them")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--opencl", default="opencl:0", metavar="DEVICE", help="qrt's device in the gpu family")
    add("--torch-device", default="cuda", metavar="DEVICE", help="PyTorch's device there")
    options = parser.parse_args()
    for name in options.families:
        if name not in FAMILIES:
            parser.error(f"{name} is not one of {', '.join(FAMILIES)}")
    has_gpu = options.torch_device == "cpu" or torch.cuda.is_available()
    if "gpu" in options.families and not has_gpu:
        parser.error("the gpu family needs PyTorch with CUDA")
    options.families = options.families or [
        f for f in FAMILIES if f != "trained" and (f != "gpu" or has_gpu)
    ]
    options.threads = options.threads or sorted({1, qrt.get_num_threads()})
    return options


def print_versions() -> None:
    has_fbgemm = find_spec("fbgemm_gpu") is not None
    huge_pages = os.environ.get("THP_MEM_ALLOC_ENABLE", "0")
    print(f"qrt {qrt.__version__}; PyTorch {version('torch')}", end="")
    print(
        f" with {torch.backends.cpu.get_cpu_capability()}, THP_MEM_ALLOC_ENABLE={huge_pages}",
        end="",
    )
    print(f"; FBGEMM {'is installed' if has_fbgemm else 'is not installed'}")


def run_family(name: str, options: argparse.Namespace) -> list[Result]:
    seed = options.seed
    if seed is None:
        seed = secrets.randbelow(10**6) if name == "corners" else 0
    print(f"\n### {name}, --seed {seed}")
    report.print_case_head()
    device = options.opencl if name == "gpu" else "cpu"
    results = []
    for threads in options.threads[-1:] if name == "gpu" else options.threads:
        qrt.set_num_threads(threads)
        torch.set_num_threads(threads)
        limits = Limits(device, threads)
        setting = Setting(
            threads,
            device,
            options.torch_device,
            seed,
            options.quick,
            limits,
            options.only,
            options.cache,
        )
        for case in FAMILIES[name](setting):
            if setting.wants(case.name):
                results.append(measure(case, setting))
                report.print_case(results[-1])
        limits.close()
    if results:
        report.print_summary(results)
        report.print_scaling(results)
    return results


def main() -> int:
    options = parse_arguments()
    warnings.filterwarnings("ignore", message=".*deprecated.*")
    print_versions()
    try:
        results = {name: run_family(name, options) for name in options.families}
    except (AssertionError, qrt.Error) as error:
        print(f"peers: {error}", file=sys.stderr)
        return 1
    if options.json:
        rows = {name: [asdict(result) for result in each] for name, each in results.items()}
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
    return 0
