"""Sets what tools/gpu-report has measured against the targets, as a Markdown table."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Row:
    work: str
    measure: str
    value: float | None
    target: float | None = None
    style: str = "{:.2f}x"
    at_most: bool = False

    def __str__(self) -> str:
        target, verdict = "", ""
        if self.target is not None:
            target = "at most " * self.at_most + self.style.format(self.target)
            if self.value is not None:
                met = self.value <= self.target if self.at_most else self.value >= self.target
                verdict = "met" if met else "**missed**"
        value = "not measured" if self.value is None else self.style.format(self.value)
        return f"|{self.work}|{self.measure}|{value}|{target}|{verdict}|"


def read(path: Path, key: str) -> list[Any]:
    """A step that failed or was left out has no results."""
    try:
        return list(json.loads(path.read_text())[key])
    except (OSError, ValueError):
        return []


def limit_rows(
    data: Path, pattern: str, op: str, limit: str, target: float = 0.85
) -> Iterator[Row]:
    for path in sorted(data.glob(pattern)):
        cases = read(path, "cases")
        if not cases:
            yield Row(f"{op}, {path.stem}", limit, None, target, "{:.0%}")
        for case in cases:
            share = case["results"][0].get("fraction_of_limit")
            yield Row(f"{op}, {case['case']}", limit, share, target, "{:.0%}")


def peer_rows(data: Path, op: str, peer: str | None, target: float | None) -> Iterator[Row]:
    """A `peer` of None is the fastest."""
    results = read(data / f"peers-{op}.json", "gpu")
    if not results:
        yield Row(op, f"against {peer or 'PyTorch'}", None, target)
    for each in results:
        seconds, rival = each["seconds"], peer or each["peer"]
        measure = "; ".join(filter(None, [f"against {rival}", each["note"]]))
        ratio = seconds[rival] / seconds["qrt"] if rival in seconds else None
        yield Row(each["name"], measure, ratio, target)


def speedup_row(ours: Path, theirs: Path, op: str, measure: str, target: float) -> Row:
    cases = [*read(ours, "cases")[:1], *read(theirs, "cases")[:1]]
    times = [time for case in cases if (time := case["results"][0].get("median_seconds"))]
    if len(times) < 2:
        return Row(op, measure, None, target)
    return Row(f"{op}, {cases[0]['case']}", measure, times[1] / times[0], target)


def sweep_rows(path: Path, work: str, target: float) -> Iterator[Row]:
    measure = "worst over the best device"
    sweeps = read(path, "sweeps")
    if not sweeps:
        yield Row(f"auto, {work}", measure, None, target, "{:.0%}", at_most=True)
    for sweep in sweeps:
        right = [point["auto_chose"] == point["best"] for point in sweep["points"]]
        chose = f"{measure}, which it chose at {sum(right)} of {len(right)} sizes"
        excess = sweep["worst_auto_over_best"] - 1
        yield Row(f"auto on {sweep['op']}, {work}", chose, excess, target, "{:.0%}", at_most=True)


def rows(data: Path) -> Iterator[Row]:
    yield from limit_rows(data, "bags-*.json", "embedding_bag", "of touching the rows")
    yield from peer_rows(data, "embedding_bag", None, 2)
    yield from limit_rows(data, "search-*.json", "search", "of reading the table", 0.8)
    yield from peer_rows(data, "search", None, None)
    yield from limit_rows(data, "norm-*.json", "batch_norm", "of a copy")
    yield from peer_rows(data, "batch_norm", "torch fp16", 1.8)
    codes, floats = data / "linear-uint8.json", data / "linear-float32.json"
    yield speedup_row(codes, floats, "linear", "against CLBlast's floats", 2)
    for op in "linear", "dynamic_linear", "linear_4bit", "attention", "row_updates":
        yield from peer_rows(data, op, None, None)
    gpu, cpu = data / "mlperf-opencl.json", data / "mlperf-cpu.json"
    yield speedup_row(gpu, cpu, "embedding_bag", "against cpu on all cores", 10)
    yield from sweep_rows(data / "sweep-default.json", "no profile", 0.25)
    yield from sweep_rows(data / "sweep-calibrated.json", "calibrated", 0.10)


def table(data: Path) -> str:
    lines = ["|Work|Measure|Result|Target||", "|---|---|---|---|---|", *map(str, rows(data))]
    kernels = {event["name"] for event in read(data / "linear-trace.json", "traceEvents")}
    if kernels:
        used = "used" if "gemm_int8_mma" in kernels else "did not use"
        lines.append(f"\nThe int8 linear {used} tensor cores.")
    return "\n".join(lines) + "\n"
