"""Runs `qrt serve` on free ports."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from serving.triton import BUILD

QRT = BUILD / "bin/qrt"


@contextmanager
def serving(*arguments, **environment):
    ports = ["--port", "0", "--grpc-port", "0", "--metrics-port", "0"]
    with subprocess.Popen(
        [QRT, "serve", *arguments, *ports],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    ) as process:
        try:
            printed = ""
            while not (line := process.stdout.readline()).startswith("curl"):
                assert line, "qrt serve has ended"
                printed += line
            http, grpc, _ = re.findall(r"127\.0\.0\.1:\d+", printed)
            yield SimpleNamespace(http=http, grpc=grpc, curl=line, printed=printed)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
