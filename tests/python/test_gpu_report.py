"""tools/gpu-report keeps to its time, and reports what it can on a machine that lacks something."""

import json
import os
import select
import subprocess
import sys
import tarfile
import time
from importlib import import_module
from pathlib import Path

import pytest
from support import import_torch, run_python

import qrt

TOOLS = Path(__file__).parents[2] / "tools"
BIN = Path(qrt.__file__).parents[2] / "bin"
pytestmark = pytest.mark.skipif(not BIN.exists(), reason="qrt is not in a build directory")


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return import_module("gpu_report.runner")


def test_a_step_that_fails_or_hangs_costs_only_itself(runner, tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    hangs = ["sh", "-c", "(trap '' TERM; exec sleep 600) >held & sleep 600"]
    steps = [
        runner.Step("hangs", 1, [hangs]),
        runner.Step("others", 59, [["false"], ["sh", "-c", "kill -SEGV $$"], ["absent"], ["pwd"]]),
    ]
    hung, others = runner.run_steps(steps, time.monotonic() + 60, tmp_path)
    assert hung.limit <= 1.01
    assert hung.runs[0].fault == "ran out of time"
    assert [run.fault.split(" ")[0] for run in others.runs] == ["failed", "crashed:", "could", ""]
    assert others.runs[-1].log.read_text().strip() == str(tmp_path)
    # The pipe ends only when the command's own child has been killed too.
    assert select.select([held], [], [], 60)[0]
    assert os.read(held, 1) == b""
    os.close(held)


def test_without_opencl_it_describes_the_machine(tmp_path):
    settings = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHON": sys.executable}
    done = subprocess.run(
        [TOOLS / "gpu-report", "results", "--only", "^machine$"],
        cwd=tmp_path,
        env=os.environ | settings | {"OCL_ICD_VENDORS": os.devnull},
        check=False,
    )
    assert done.returncode == 1
    report = (tmp_path / "results" / "gpu-report.md").read_text()
    for text in "There is no GPU", "|ops|ok|", "|machine|ok|", "Registered OpenCL drivers:":
        assert text in report
    with tarfile.open(tmp_path / "results" / "gpu-report.tar.gz") as archive:
        assert b"embedding_bag" in archive.extractfile("gpu-report/ops.txt").read()


def test_the_gpu_peers_need_only_pytorch_and_agree_with_qrt(tmp_path):
    import_torch()
    ops = ["linear", "linear_4bit", "attention", "search", "row_updates"]
    arguments = ["gpu", "--quick", "--opencl=cpu", "--torch-device=cpu", "--threads=1"]
    arguments += [f"--only=^({'|'.join(ops)}),", f"--json={tmp_path / 'results.json'}"]
    run_python(f"""
        import runpy, sys
        absent = "PIL onnx onnxruntime transformers huggingface_hub safetensors fbgemm_gpu torchrec"
        sys.modules.update(dict.fromkeys(absent.split()))
        sys.argv[1:] = {arguments}
        runpy.run_path("{TOOLS / "peers"}", run_name="__main__")
    """)
    results = json.loads((tmp_path / "results.json").read_text())["gpu"]
    assert {result["tags"][0] for result in results} == set(ops)
    assert not any("did not run" in result["note"] for result in results)
