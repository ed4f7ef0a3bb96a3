"""What --calibrate, --sweep and --trace write. Nothing here depends on how fast anything runs."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import qrt

QBENCH = Path(qrt.__file__).parents[2] / "bin" / "qbench"
pytestmark = pytest.mark.skipif(not QBENCH.exists(), reason="qrt is not in a build directory")
NORM = ["batch_norm", "--dtype", "uint8", "--shape", "4x8x14x14", "--repeats", "1"]


def qbench(*arguments, cache="off"):
    return subprocess.run(
        [QBENCH, *arguments],
        env=os.environ | {"QRT_CACHE_DIR": str(cache)},
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def test_later_runs_load_what_calibration_saves(opencl, tmp_path):
    cpu, device = json.loads(
        qbench("--calibrate", *NORM, "--device", opencl, "--json", cache=tmp_path)
    )["profiles"]
    (tuned,) = device["tunables"]
    saved = json.loads(Path(device["path"]).read_text())
    assert Path(device["path"]).parent == tmp_path / "profiles"
    assert saved["tunables"][tuned["name"]] == tuned["value"]
    assert all(choice["seconds"] > 0 for choice in tuned["choices"])
    assert saved["costs"]["launch_seconds"] == pytest.approx(device["launch_seconds"], rel=1e-3)
    assert [(each["op"], each["dtype"]) for each in saved["times"]] == [("batch_norm", "uint8")]

    later = json.loads(qbench(*NORM, "--no-limits", "--json", cache=tmp_path))
    assert [each["profile"] for each in later["devices"][:3]] == [None, cpu["path"], device["path"]]


def test_a_sweep_agrees_with_its_own_times(tmp_path):
    plot = tmp_path / "plot.svg"
    (sweep,) = json.loads(qbench("--sweep", *NORM, "--json", "--svg", plot))["sweeps"]
    points = sweep["points"]
    sizes = ["1x8x7x7", "1x8x14x7", "1x8x14x14", "2x8x14x14", "4x8x14x14"]
    assert [point["size"] for point in points] == sizes
    for point in points:
        auto = point["seconds"].pop("auto")
        best = min(time for time in point["seconds"].values() if time)
        assert point["seconds"][point["best"]] == best
        assert point["auto_over_best"] == pytest.approx(auto / best, rel=1e-3)
    assert sweep["worst_auto_over_best"] == max(point["auto_over_best"] for point in points)

    picture = ElementTree.parse(plot)
    assert len(picture.findall("{*}polyline")) == len(qrt.devices()) - 1
    assert len(picture.findall("{*}circle")) == len(points) + 1
    assert "auto is at worst" in qbench("--sweep", *NORM, "--device", "cpu")


def test_cpu_can_stand_in_for_the_oracle(device):
    printed = qbench(*NORM, "--device", device, "--check-on-cpu", "--no-limits", "--json")
    assert all(case["results"][0]["median_seconds"] > 0 for case in json.loads(printed)["cases"])


def test_a_trace_names_each_case(device, tmp_path):
    path = tmp_path / "trace.json"
    qbench(*NORM, "--layout", "last", "--device", device, "--no-limits", "--trace", path)
    events = json.loads(path.read_text())["traceEvents"]
    ops = [event for event in events if event.get("cat") == "op"]
    assert len(ops) == 11
    assert all(op["name"].startswith("batch_norm: uint8 [4, 8, 14, 14]") for op in ops)
    assert sum(event.get("cat") == "kernel" for event in events) == len(ops)
