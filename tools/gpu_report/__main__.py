"""Checks and measures this machine's GPU and processor, offline, within a time limit.

The commands come from PATH, or else from build/bin. The peers need PYTHON, by default python3, to
have PyTorch. The exit status is 1 if there is no GPU, or if a step failed or ran out of time.
"""

import argparse
import os
import re
import signal
import sys
import time
from pathlib import Path

from . import plan
from .report import Report
from .runner import Step, read_output, run_step, run_steps, stop


def parse_arguments() -> argparse.Namespace:
    """tools/gpu-report adds --work, a temporary folder whose bin/ is on the PATH."""
    parser = argparse.ArgumentParser(prog="tools/gpu-report", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), help="for the results, or FILE.md")
    add("device", nargs="?", help="default: opencl:0, if that is a GPU")
    add("--only", type=re.compile, default="", metavar="REGEX", help="the steps whose names match")
    add("--seconds", type=float, default=450, help="for all steps together; default 450")
    add("--work", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 0 < options.seconds < float("inf"):
        parser.error(f"--seconds is {options.seconds}; it must be positive and finite")
    return options


def choose_device(listing: str, named: str | None, report: Report) -> plan.Device | None:
    """`listing` is the output of `qrt devices`."""
    name = named or "opencl:0"
    found = re.search(rf"^{re.escape(name)} +(CPU|GPU) ", listing, re.MULTILINE)
    if found and found[1] == "GPU":
        report.title += f" on {name}"
        return plan.Device(name, is_gpu=True)
    if found and named:
        report.title += f" on {name}, which is no GPU. This run only tries out the steps"
        return plan.Device(name, is_gpu=False)
    if named:
        report.add_fault(f"{name} is not among the devices, so only the processor is measured.")
    else:
        report.add_fault(
            "There is no GPU, so only the processor is measured. To try the other steps on an "
            "OpenCL device that is the CPU, name that device."
        )
    return None


def main() -> int:
    """Saves the report after each step, so a run that is cut short keeps what it has."""
    options = parse_arguments()
    deadline = time.monotonic() + options.seconds
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    path = options.folder if options.folder.suffix == ".md" else options.folder / "gpu-report.md"
    data = options.work / "data"
    data.mkdir()
    report = Report(path, data)
    try:
        report.save()
    except OSError as error:
        sys.exit(f"gpu-report: cannot write {path}: {error}")
    # These start empty, so the first sweep has no profile, and the user's caches are left alone.
    caches = {"QRT_CACHE_DIR": data / "cache", "TORCHINDUCTOR_CACHE_DIR": options.work / "torch"}
    os.environ.update({name: str(folder) for name, folder in caches.items()}, PYTHONUNBUFFERED="1")

    def ask(step: Step) -> str:
        outcome = run_step(step, min(step.seconds, options.seconds / 4), data)
        report.add(outcome)
        return read_output(data / step.results if step.results else outcome.runs[0].log)

    device = choose_device(ask(plan.DEVICES), options.device, report)
    steps = plan.steps(device, ask(plan.OPS), options.work)
    chosen = [step for step in steps if options.only.search(step.name)]
    if not chosen:
        names = ", ".join(step.name for step in steps)
        report.add_fault(f"--only {options.only.pattern} matches none of {names}.")
    for outcome in run_steps(chosen, deadline, data):
        report.add(outcome)
    if stop.is_set():
        report.add_fault("A signal stopped the run.")
    print(f"gpu-report: wrote {path}", file=sys.stderr)
    return 0 if report.is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
