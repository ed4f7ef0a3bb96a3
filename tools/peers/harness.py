"""Times the contenders of a case in turn, on the same inputs."""

import gc
import re
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

import qrt

from .limits import Limits

ROUND_SECONDS = 0.004
MAX_CALLS_PER_ROUND = 500
QRT = "qrt"
ALONE = "qrt on one thread"


@dataclass
class Setting:
    """What a family of cases is run under."""

    threads: int
    device: str
    torch_device: str
    seed: int
    quick: bool
    limits: Limits
    only: str = ""
    cache: Path | None = None

    def wants(self, name: str) -> bool:
        """Lets a family skip building the data of a case that is left out."""
        return re.search(self.only, name) is not None

    def store(self, name: str) -> Path | None:
        """The folder that keeps a model's quantized forms from run to run, if any."""
        if not self.cache:
            return None
        (self.cache / name).mkdir(parents=True, exist_ok=True)
        return self.cache / name

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])


@dataclass
class Contender:
    call: Callable[..., Any]
    # Turns one drawn input into the call's arguments, outside the timing.
    arguments: Callable[[Any], Sequence[Any]] = lambda _: ()
    # Waits for calls that return before their work is done.
    finish: Callable[[], None] = lambda: None


@dataclass
class Case:
    """`contenders` holds QRT and its peers. `check` raises if a peer's output differs."""

    name: str
    contenders: dict[str, Contender]
    check: Callable[[Any, Any], None]
    draw: Callable[[], Any] = lambda: None
    # Ways to move the case's bytes and do nothing else. The fastest is the limit.
    limits: Sequence[Callable[[Any], float]] = ()
    tags: Sequence[str] = ()
    note: str = ""


@dataclass
class Result:
    name: str
    threads: int
    tags: Sequence[str]
    note: str
    seconds: dict[str, float] = field(default_factory=dict)
    peer: str = ""
    ratio: float = 0.0
    ratio_range: tuple[float, float] = (0.0, 0.0)
    share_of_limit: float | None = None
    alone_seconds: float | None = None
    gain_from_threads: float | None = None


def to_numpy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.int_repr() if value.is_quantized else value).cpu().numpy()
    return np.asarray(value.codes if isinstance(value, qrt.QTensor) else value)


def check_close(tolerance: float) -> Callable[[Any, Any], None]:
    """The tolerance is a share of the largest magnitude in the output."""

    def check(ours: Any, theirs: Any) -> None:
        a, b = to_numpy(ours).astype(np.float32), to_numpy(theirs).astype(np.float32)
        if a.shape != b.shape or not np.abs(a - b).max() <= tolerance * np.abs(b).max():
            raise AssertionError("the outputs differ")

    return check


def check_codes(ours: Any, theirs: Any) -> None:
    """Codes may differ by a rare step of one."""
    steps = np.abs(to_numpy(ours).astype(np.int64) - to_numpy(theirs))
    if steps.max() > 1 or np.count_nonzero(steps) > 1 + steps.size / 100:
        raise AssertionError("the codes differ")


def running_threads() -> int:
    """By their state: the CPU time of a thread on another core advances only at timer ticks."""
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has just ended.
            count += (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    return count


def wait_until_idle() -> None:
    """The last contender's threads may still be spinning on cores that the next one needs."""
    for _ in range(600):
        time.sleep(0.002)
        if running_threads() <= 1:
            return


def seconds_per_call(contender: Contender, inputs: Sequence[Any]) -> float:
    call, calls = contender.call, [contender.arguments(each) for each in inputs]
    contender.finish()
    start = time.perf_counter()
    for arguments in calls:
        call(*arguments)
    contender.finish()
    return (time.perf_counter() - start) / len(calls)


def check_outputs(case: Case) -> None:
    drawn = case.draw()
    outputs = {name: c.call(*c.arguments(drawn)) for name, c in case.contenders.items()}
    ours = outputs.pop(QRT)
    for name, theirs in outputs.items():
        try:
            case.check(ours, theirs)
        except AssertionError as error:
            raise AssertionError(f"{case.name}: qrt against {name}: {error}") from None


def time_rounds(case: Case, setting: Setting) -> tuple[dict[str, list[float]], list[float]]:
    """Each turn begins with untimed calls, which wake the threads and refill the caches.

    L3 takes several passes to keep a model's weights, so those calls go on for a fixed time.
    """
    slowest = max(seconds_per_call(c, [case.draw()]) for c in case.contenders.values())
    calls = max(1, min(int(ROUND_SECONDS / slowest), MAX_CALLS_PER_ROUND))
    rounds = 3 if setting.quick or slowest > 0.5 else 7
    contenders = dict(case.contenders)
    if setting.threads > 1 and setting.device == "cpu":
        contenders[ALONE] = contenders[QRT]
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        warm_up = [case.draw() for _ in range(calls if slowest < 0.1 else 0)]
        inputs = [case.draw() for _ in range(calls)]
        for name, contender in contenders.items():
            if setting.threads > 1:
                qrt.set_num_threads(1 if name == ALONE else setting.threads)
                wait_until_idle()
            warm_until = time.perf_counter() + ROUND_SECONDS
            while warm_up and time.perf_counter() < warm_until:
                seconds_per_call(contender, warm_up)
            times[name].append(seconds_per_call(contender, inputs))
    qrt.set_num_threads(setting.threads)
    wait_until_idle()
    return times, [
        statistics.median(limit(case.draw()) for _ in range(rounds)) for limit in case.limits
    ]


def measure(case: Case, setting: Setting) -> Result:
    check_outputs(case)
    gc.disable()
    times, limits = time_rounds(case, setting)
    gc.enable()
    result = Result(case.name, setting.threads, case.tags, case.note)
    if alone := times.pop(ALONE, None):
        result.alone_seconds = statistics.median(alone)
        result.gain_from_threads = result.alone_seconds / statistics.median(times[QRT])
    result.seconds = {name: statistics.median(each) for name, each in times.items()}
    result.peer = min((name for name in times if name != QRT), key=result.seconds.__getitem__)
    ratios = [peer / ours for peer, ours in zip(times[result.peer], times[QRT], strict=True)]
    result.ratio, result.ratio_range = statistics.median(ratios), (min(ratios), max(ratios))
    if limits and min(limits) > 0:
        result.share_of_limit = min(limits) / result.seconds[QRT]
    return result
