"""Throughput against latency for qrt's backend and for Triton's Python backend, under wrk."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import urllib.request
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .triton import BUILD, Triton, find_program, parameters

CLIENTS = {"ranker": (1, 2, 4, 16, 64), "encoder": (1, 2, 4, 16)}
ENGINES = {"qrt": "qrt", "python": "Python backend"}
PEERS = {"ranker": "PyTorch int8", "encoder": "ONNX Runtime int8"}
CORES = len(os.sched_getaffinity(0))

Point = dict[str, Any]


def start(work: Path, *options: str) -> Triton:
    """The Python backend runs this interpreter and its packages. The wheel brings a libpython of
    its own, which crashes with the standard library of another release."""
    backends, server = work / "backends", find_program().resolve().parents[1]
    shutil.rmtree(backends, ignore_errors=True)
    (backends / "python").mkdir(parents=True)
    (backends / "qrt").symlink_to(BUILD / "lib/triton/qrt")
    for file in (server / "backends/python").iterdir():
        (backends / "python" / file.name).symlink_to(file)
    version, stub = (
        "{}.{}".format(*sys.version_info),
        backends / "python/triton_python_backend_stub",
    )
    libraries = sysconfig.get_config_var("LIBDIR")
    command = [
        "env",
        f"LD_LIBRARY_PATH={libraries}",
        f"LD_PRELOAD={libraries}/libpython{version}.so.1.0",
        f"PYTHONHOME={sys.base_prefix}",
        f"PYTHONPATH={os.pathsep.join(sys.path)}",
        str(server / "python_backend_stubs" / version / stub.name),
    ]
    stub.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    stub.chmod(0o755)
    return Triton(work, "--model-control-mode=explicit", *options, backends=backends)


def load(triton: Triton, name: str, instances: int, cores: int = CORES) -> None:
    """The instances divide the cores."""
    (triton.models / name / "config.pbtxt").write_text(
        (triton.models / name / "common.pbtxt").read_text()
        + f"instance_group {{ kind: KIND_CPU count: {instances} }}\n"
        + parameters(threads=cores // instances)
    )
    triton.load(name)


def first_reply(triton: Triton, name: str) -> Any:
    body = (triton.models.parent / "requests" / name / "1").read_bytes()
    length = "Inference-Header-Content-Length"
    url = f"http://{triton.http}/v2/models/{name}/infer"
    request = urllib.request.Request(url, body, {length: str(body.index(b"\n") + 1)})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return np.frombuffer(reply.read()[int(reply.headers[length]) :], np.float32)


def press(triton: Triton, name: str, clients: int, seconds: int) -> Point:
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "-s"]
    command += [str(Path(__file__).with_name("post.lua"))]
    command += [f"http://{triton.http}/v2/models/{name}/infer", "--"]
    command += [str(triton.models.parent / "requests" / name)]
    point: Point = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if point.pop("errors"):
        raise SystemExit(f"{name} gave errors; see {triton.log}")
    return point


def measure_overhead(work: Path) -> None:
    """Triton's medians, from taking a request to having its response, against qbench's.
    Both have one session on one thread."""
    name = "ranker_qrt"
    with start(work, "--metrics-config=summary_latencies=true") as triton:
        load(triton, name, 1, cores=1)
        press(triton, name, 1, 1)
        # Triton rounds each down to a whole microsecond.
        before, run, after = (
            triton.counts(f"nv_inference_compute_{phase}_summary_us", quantile="0.5")[0] + 0.5
            for phase in ("input", "infer", "output")
        )
    command = [BUILD / "bin/qbench", triton.models / name / "1/model.safetensors"]
    report = subprocess.check_output([*command, "--device=cpu", "--threads=1", "--json"])
    direct = json.loads(report)["results"][0]["median_seconds"] * 1e6
    print(
        f"ranker, µs a request: {before:.1f} to read the inputs, {run:.1f} to run, {after:.1f} to "
        f"write the outputs; a direct call takes {direct:.1f}; the backend adds "
        f"{before + run + after - direct:.1f}",
        flush=True,
    )


def measure(triton: Triton, workload: str, instances: list[int], seconds: int) -> list[Point]:
    points, replies = [], []
    for engine in ENGINES:
        name = f"{workload}_{engine}"
        for count in instances:
            load(triton, name, count)
            replies += [first_reply(triton, name) for _ in range(20)]
            for clients in CLIENTS[workload]:
                point = {"engine": engine, "instances": count, "clients": clients}
                points.append(point | press(triton, name, clients, seconds))
                print(workload, json.dumps(points[-1]), flush=True)
        triton.unload(name)
    if np.linalg.norm(replies[0] - replies[-1]) > 0.5 * np.linalg.norm(replies[0]):
        raise SystemExit(f"the engines disagree: {replies[0]} and {replies[-1]}")
    return points


def frontier(points: list[Point], engine: str) -> list[Point]:
    """The points that no other beats in both throughput and p99."""
    kept: list[Point] = []
    for point in sorted((p for p in points if p["engine"] == engine), key=lambda p: p["p99_ms"]):
        if not kept or point["rate"] > kept[-1]["rate"]:
            kept.append(point)
    return kept


def compare(workload: str, points: list[Point]) -> None:
    for theirs in frontier(points, "python"):
        within = [p["rate"] for p in frontier(points, "qrt") if p["p99_ms"] <= theirs["p99_ms"]]
        ours = max(within, default=0)
        print(
            f"{workload}, p99 within {theirs['p99_ms']:.1f} ms: qrt {ours:.0f} a second, "
            f"{PEERS[workload]} {theirs['rate']:.0f}: {ours / theirs['rate']:.2f}x"
        )


def plot(work: Path, path: Path) -> None:
    pyplot = import_module("matplotlib.pyplot")
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, len(CLIENTS), figsize=(9, 3.4), layout="constrained")
    for panel, workload in zip(panels, CLIENTS, strict=True):
        points = json.loads((work / f"{workload}.json").read_text())
        for engine, label in (("qrt", "qrt"), ("python", f"Python backend, {PEERS[workload]}")):
            best = frontier(points, engine)
            panel.plot([p["p99_ms"] for p in best], [p["rate"] for p in best], "o-", label=label)
        panel.set(title=workload, xscale="log", xlabel="p99 latency, ms", ylim=0)
        panel.set_ylabel("requests a second")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
        panel.xaxis.set_major_locator(pyplot.LogLocator(subs=(1, 2, 5)))
        panel.legend(loc="upper left")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser("python -m serving", description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the prepared models and the results")
    parser.add_argument("workloads", nargs="*", help="ranker, encoder, or none to only plot")
    parser.add_argument("--prepare", action="store_true", help="make the models, and stop")
    parser.add_argument("--seconds", type=int, default=2, help="for each point")
    parser.add_argument("--instances", type=int, nargs="+", default=sorted({1, CORES}))
    parser.add_argument("--plot", type=Path, help="the file for a plot of both workloads")
    options = parser.parse_args()
    work = options.work.resolve()
    for workload in options.workloads:
        if workload not in CLIENTS:
            parser.error(f"the workload is {workload!r}; it must be ranker or encoder")
        if not (work / f"requests/{workload}_python").exists():
            getattr(import_module("serving.workloads"), f"prepare_{workload}")(work)
        if options.prepare:
            continue
        if workload == "ranker":
            measure_overhead(work)
        with start(work) as triton:
            points = measure(triton, workload, options.instances, options.seconds)
        (work / f"{workload}.json").write_text(json.dumps(points))
        compare(workload, points)
    if options.plot:
        plot(work, options.plot)


if __name__ == "__main__":
    main()
