"""Writes one Markdown file, and beside it one archive of the logs and raw results."""

import shlex
import sys
import tarfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from . import targets
from .runner import Outcome, Run, read_output

MAX_QUOTED_CHARACTERS = 30_000
KEPT_SUFFIXES = (".json", ".log", ".txt", ".svg")  # Compiled programs are large, and are left out.


def verdict(outcome: Outcome) -> str:
    """Of a step as a whole."""
    faults = [run.fault for run in outcome.runs if run.fault]
    if len(outcome.runs) == 1:
        return faults[0] if faults else "ok"
    return f"{len(outcome.runs) - len(faults)} of {len(outcome.runs)} ok"


def quote(run: Run) -> str:
    """The command and its output."""
    output = read_output(run.log).rstrip()
    if len(output) > MAX_QUOTED_CHARACTERS:
        output = f"{output[:MAX_QUOTED_CHARACTERS]}\n[{run.log.name} has the rest]"
    if run.fault and not output:
        return f"`{shlex.join(run.command)}` **{run.fault}.**\n"
    fault = f"\n**It {run.fault}.**\n" if run.fault else ""
    return f"```\n$ {shlex.join(run.command)}\n{output}\n```\n{fault}"


def section(outcome: Outcome) -> str:
    """Of several commands, only those with a fault are quoted."""
    quoted = [quote(run) for run in outcome.runs if run.fault or len(outcome.runs) == 1]
    return "\n".join([f"### {outcome.step.name}\n", *(quoted or [f"{verdict(outcome)}.\n"])])


@dataclass
class Report:
    """`data` is the folder in which the steps run."""

    path: Path
    data: Path
    title: str = f"qrt, {datetime.now(UTC):%F}"
    faults: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        """A missed target is no fault."""
        return not self.faults and not any(run.fault for o in self.outcomes for run in o.runs)

    def add_fault(self, fault: str) -> None:
        """For one that belongs to no step."""
        print(f"gpu-report: {fault}", file=sys.stderr)
        self.faults.append(fault)
        self.save()

    def add(self, outcome: Outcome) -> None:
        """Also shows progress."""
        progress = f"{outcome.step.name}: {verdict(outcome)}, {outcome.seconds:.0f} s"
        print(f"gpu-report: {progress}", file=sys.stderr)
        self.outcomes.append(outcome)
        self.save()

    def save(self) -> None:
        """Replaces both files."""
        lines = [f"# {self.title}\n", *(f"**{fault}**\n" for fault in self.faults)]
        lines += ["## Targets\n", targets.table(self.data)]
        lines += ["## Steps\n", "|Step|Result|Seconds|Of|", "|---|---|---|---|"]
        for o in self.outcomes:
            lines.append(f"|{o.step.name}|{verdict(o)}|{o.seconds:.1f}|{o.limit:.0f}|")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("\n".join([*lines, "", *map(section, self.outcomes)]), "utf-8")
        with tarfile.open(self.path.with_suffix(".tar.gz"), "w:gz", compresslevel=1) as archive:
            for file in sorted(self.data.rglob("*")):
                if file.suffix in KEPT_SUFFIXES:
                    archive.add(file, Path(self.path.stem, file.relative_to(self.data)))
