"""`qrt serve`, as its user runs it."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
from clients import ranker
from command import QRT, serving
from serving.triton import find_program

import qrt


def wide_model():
    """Its sample request is too long for one line, and must be zeros to be in range."""
    graph = qrt.Graph()
    graph.add_size("batch")
    x = graph.add_input("it's x", "float32", "batch, 2000")
    codes = graph.add_node("quantize", [x], {"checked": True}, dtype="uint8", scale=1e-6)
    graph.add_output("total", graph.add_node("dequantize", [codes]))
    return qrt.Model(graph)


def listening_addresses(ports):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    rows += [line.split() for line in Path("/proc/net/tcp6").read_text().splitlines()[1:]]
    local = [row[1].split(":") for row in rows if row[3] == "0A"]
    return [address for address, port in local if int(port, 16) in ports]


@pytest.mark.parametrize("make", [ranker, wide_model])
def test_the_curl_line_works(make, tmp_path):
    make().save(tmp_path / "my model.safetensors")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    options = ["--threads", "1", "--instances", "2", "--memory-limit", "100000000"]
    with serving(tmp_path / "my model.safetensors", *options, TMPDIR=str(scratch)) as server:
        direct = os.environ | {"no_proxy": "127.0.0.1"}
        reply = json.loads(subprocess.check_output(server.curl, shell=True, env=direct))
        assert reply["model_name"] == "my_model"
        assert "total" in [output["name"] for output in reply["outputs"]]
        ports = {int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", server.printed)}
        # gRPC listens on the IPv6 form of the same address.
        addresses = listening_addresses(ports)
        assert len(addresses) == 3
        assert all(address.endswith("0100007F") for address in addresses)
    assert not list(scratch.iterdir())
    assert not listening_addresses(ports)


def failure_of(*arguments, **environment):
    done = subprocess.run(
        [QRT, "serve", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode in (1, 2)
    assert not done.stdout
    return done.stderr


def test_failures_say_what_to_do(tmp_path):
    model = tmp_path / "model.safetensors"
    assert "No such file" in failure_of(model)
    ranker().save(model)
    assert "pip install --no-deps nvidia-pytriton" in failure_of(model, "--triton", tmp_path / "no")
    if not Path("/opt/tritonserver").exists():
        assert "pip install" in failure_of(model, PATH=str(tmp_path), QRT_PYTHON="false")
    assert "--name" in failure_of(model, "--name", "../up")
    assert "gpu" in failure_of(model, "--device", "gpu")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"cannot use {port}" in failure_of(model, "--port", port, "--triton", find_program())
    free = ["--port", "0", "--grpc-port", "0", "--metrics-port", "0", "--triton", find_program()]
    assert "Triton has stopped" in failure_of(model, "--memory-limit", "1", *free)
