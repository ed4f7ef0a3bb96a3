"""A real Triton on free ports of 127.0.0.1, with a model repository of its own."""

import importlib.util
import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import qrt

# The package lies in a build tree.
BUILD = Path(qrt.__file__).parents[2]
_SAMPLE = re.compile(r"^(\w+)\{(.*)\} (\S+)$", re.M)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_program() -> Path:
    if program := shutil.which("tritonserver"):
        return Path(program)
    wheel = importlib.util.find_spec("pytriton")
    if not wheel or not wheel.origin:
        raise SystemExit("Triton is missing: pip install --no-deps nvidia-pytriton")
    return Path(wheel.origin).parent / "tritonserver/bin/tritonserver"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def parameters(**values: object) -> str:
    """Lines of config.pbtxt."""
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'
        for key, value in values.items()
    )


class RefusedError(Exception):
    """Triton's message."""


class Triton:
    """Models are loaded when asked for, unless `options` choose another mode of control."""

    def __init__(
        self,
        directory: Path,
        *options: str,
        backends: Path = BUILD / "lib/triton",
    ) -> None:
        self.models, self.log = directory / "models", directory / "triton.log"
        self.models.mkdir(parents=True, exist_ok=True)
        ports = dict(zip(("http", "grpc", "metrics"), free_ports(3), strict=True))
        self.http, self.grpc, self.metrics = (f"127.0.0.1:{port}" for port in ports.values())
        command = [
            *("setpriv", "--pdeathsig", "TERM"),  # It ends even if this process is killed.
            str(find_program()),
            f"--model-repository={self.models}",
            f"--backend-directory={backends}",
            "--pinned-memory-pool-byte-size=0",
            *(options or ["--model-control-mode=explicit"]),
            *(f"--{name}-address=127.0.0.1" for name in ports),
            *(f"--{name}-port={port}" for name, port in ports.items()),
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def __enter__(self) -> Self:
        end = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < end:
            try:
                self.counts()
                return self
            except OSError:
                time.sleep(0.05)
        self.process.kill()
        raise RuntimeError(f"Triton did not start:\n{self.log.read_text()}")

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        if status:
            raise RuntimeError(f"Triton ended with {status}:\n{self.log.read_text()[-4000:]}")

    def call(self, path: str, body: bytes | None = None) -> Any:
        try:
            with _DIRECT.open(f"http://{self.http}/v2/{path}", body, 120) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise RefusedError(json.load(error)["error"]) from None

    def save(self, name: str, model: qrt.Model, config: str = "", version: int = 1) -> Path:
        """Gives the version's directory, which appears with its file in it."""
        staged = self.models.parent / f"{name}-{version}"
        staged.mkdir()
        model.save(staged / "model.safetensors")
        settings = self.models / name / "config.pbtxt"
        if not settings.exists():
            settings.parent.mkdir()
            settings.write_text(f'backend: "qrt"\n{config}')
        return staged.rename(settings.parent / str(version))

    def load(self, name: str) -> None:
        self.call(f"repository/models/{name}/load", b"")

    def unload(self, name: str) -> None:
        self.call(f"repository/models/{name}/unload", b"")

    def statistics(self, name: str) -> Any:
        return self.call(f"models/{name}/stats")["model_stats"][-1]

    def counts(self, family: str = "", **labels: str) -> list[float]:
        """The samples on the metrics endpoint that have this name and these labels."""
        with _DIRECT.open(f"http://{self.metrics}/metrics", timeout=60) as response:
            samples = _SAMPLE.findall(response.read().decode())
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return [
            float(value)
            for name, given, value in samples
            if name == family and all(label in given for label in wanted)
        ]

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")
