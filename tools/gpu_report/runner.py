"""Runs commands under time limits, so that one that fails or hangs costs only its own step."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# A step may use time that earlier ones have left, up to this many times its own share.
MOST_SHARES = 3
POLL_SECONDS = 0.02
MAX_OUTPUT_BYTES = 1 << 20
# A signal only sets this. An exception during the start of a command would leave it running.
stop = threading.Event()


@dataclass
class Step:
    """`seconds` is its share of the time. Several commands run side by side, one on each core."""

    name: str
    seconds: float
    commands: Sequence[Sequence[str]]
    results: str = ""  # A file for the standard output, which otherwise goes to the log.
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Run:
    """`fault` is empty if the command succeeded."""

    command: Sequence[str]
    log: Path
    fault: str = "was not started in time"


@dataclass
class Outcome:
    """What became of a step."""

    step: Step
    runs: list[Run]
    seconds: float
    limit: float


def read_output(path: Path) -> str:
    """What a command printed, or the start of that. One that never started has no file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(MAX_OUTPUT_BYTES).decode(errors="replace")
    return ""


def start(step: Step, run: Run, folder: Path) -> subprocess.Popen[bytes]:
    """Output goes to files, since a process that cannot be killed would keep a pipe open."""
    results = folder / step.results if step.results else run.log
    with run.log.open("ab") as log, results.open("ab") as output:
        return subprocess.Popen(
            run.command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=log,
            cwd=folder,
            env={**os.environ, **step.environment},
            start_new_session=True,
        )


def kill(process: subprocess.Popen[bytes]) -> None:
    """With all that it has started. Nothing waits, as a process in a hung driver may never end."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def fault_of(status: int) -> str:
    """A negative status is a signal."""
    if status < 0:
        return f"crashed: {signal.strsignal(-status)}"
    return f"failed with status {status}" if status else ""


def run_step(step: Step, limit: float, folder: Path) -> Outcome:
    """The commands run in `folder`, and their logs are kept there."""
    begun, cores = time.monotonic(), len(os.sched_getaffinity(0))
    runs = [Run(each, folder / f"{step.name}.{i}.log") for i, each in enumerate(step.commands)]
    waiting = runs[::-1]
    running: dict[subprocess.Popen[bytes], Run] = {}
    try:
        while (waiting or running) and time.monotonic() - begun < limit and not stop.is_set():
            # With two at the least, one that hangs cannot hold up all the others.
            while waiting and len(running) < max(cores, 2):
                run = waiting.pop()
                try:
                    running[start(step, run, folder)] = run
                    run.fault = "ran out of time"
                except OSError as error:
                    run.fault = f"could not start: {error.strerror}"
            time.sleep(POLL_SECONDS)
            for process in [each for each in running if each.poll() is not None]:
                running.pop(process).fault = fault_of(process.returncode)
                kill(process)
    finally:
        for process in running:
            kill(process)
    return Outcome(step, runs, time.monotonic() - begun, limit)


def run_steps(steps: Sequence[Step], deadline: float, folder: Path) -> Iterator[Outcome]:
    """Scales the shares to fill the time until `deadline`. No step can take a later one's share."""
    later = sum(step.seconds for step in steps)
    scale = (deadline - time.monotonic()) / (later or 1)
    for step in steps:
        if stop.is_set():
            return
        later -= step.seconds
        free = deadline - time.monotonic() - later * scale
        yield run_step(step, min(free, MOST_SHARES * step.seconds * scale), folder)
