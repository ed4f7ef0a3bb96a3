import os
from collections.abc import Generator
from pathlib import Path

import pytest

# No test reads or writes the user's saved profiles and compiled programs.
os.environ["QRT_CACHE_DIR"] = "off"

EXPECTED_SKIPS = Path(__file__).with_name("expected_skips.txt").read_text().splitlines()

Report = pytest.TestReport | pytest.CollectReport


def fail_if_skipped(report: Report, name: str) -> Report:
    """A test that stops running must not leave CI green."""
    is_unexpected = (
        report.skipped and not hasattr(report, "wasxfail") and name not in EXPECTED_SKIPS
    )
    if is_unexpected and os.environ.get("QRT_FAIL_ON_SKIP") == "1":
        report.outcome = "failed"
        report.longrepr = f"{name} is not in tests/expected_skips.txt. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Report, Report]:
    return fail_if_skipped((yield), item.name)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Report, Report]:
    return fail_if_skipped((yield), collector.name)
