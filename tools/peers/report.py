"""Prints results as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import product

from .harness import QRT, Result

SIZES = (("under 20 us", 0, 20e-6), ("20 us to 1 ms", 20e-6, 1e-3), ("over 1 ms", 1e-3, 1e9))


def print_row(cells: Iterable[object]) -> None:
    print("|" + "|".join(map(str, cells)) + "|", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(titles)
    print_row("---" for _ in titles)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} us" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def print_case_head() -> None:
    print_head("Case", "Threads", "qrt", "Peers", "Ratio (range)", "Of limit", "Note")


def print_case(result: Result) -> None:
    peers = ", ".join(f"{name} {duration(s)}" for name, s in result.seconds.items() if name != QRT)
    ratio = "{:.2f}x ({:.2f}-{:.2f})".format(result.ratio, *result.ratio_range)
    share = "" if result.share_of_limit is None else f"{result.share_of_limit:.0%}"
    ours = duration(result.seconds[QRT])
    print_row([result.name, result.threads, ours, peers, ratio, share, result.note])


def print_summary(results: Sequence[Result]) -> None:
    print_head("Cases", "Count", "Threads", "Geometric mean", "Worst", "Of limit: median (worst)")
    tags = dict.fromkeys(tag for result in results for tag in result.tags)
    for tag in ("all", *tags):
        for threads in sorted({result.threads for result in results}):
            chosen = [r for r in results if r.threads == threads and tag in ("all", *r.tags)]
            ratios = [result.ratio for result in chosen]
            shares = [r.share_of_limit for r in chosen if r.share_of_limit is not None]
            share = f"{statistics.median(shares):.0%} ({min(shares):.0%})" if shares else ""
            mean = statistics.geometric_mean(ratios)
            print_row([tag, len(chosen), threads, f"{mean:.2f}x", f"{min(ratios):.2f}x", share])


def print_scaling(results: Sequence[Result]) -> None:
    """qrt on more threads against itself on one, in the same rounds."""
    shared = [(r.threads, r.alone_seconds, r.gain_from_threads) for r in results]
    thread_counts = sorted({threads for threads, alone, _ in shared if alone})
    if thread_counts:
        print_head("One thread takes", "Count", "Threads", "Speed-up: median", "Worst")
    for count, (title, low, high) in product(thread_counts, SIZES):
        gains = [g for t, alone, g in shared if t == count and alone and g and low <= alone < high]
        if gains:
            median = statistics.median(gains)
            print_row([title, len(gains), count, f"{median:.2f}x", f"{min(gains):.2f}x"])
