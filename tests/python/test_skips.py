"""What CI requires cannot go missing in silence."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]


def pytest_status(path: Path, **environment: str) -> int:
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", path]
    return subprocess.run(
        command, env=os.environ | environment, timeout=120, check=False
    ).returncode


@pytest.mark.parametrize(
    ("source", "is_expected"),
    [
        ("def test_it(): pytest.skip()", False),
        ("@pytest.mark.skip\ndef test_it(): pass", False),
        ("pytest.importorskip('absent')", False),
        ("def test_a_cuda_tensor(): pytest.skip()", True),
    ],
)
def test_only_a_listed_test_may_skip(tmp_path: Path, source: str, is_expected: bool) -> None:
    for name in ("conftest.py", "expected_skips.txt"):
        shutil.copy(TESTS / name, tmp_path)
    (tmp_path / "test_passes.py").write_text("def test_it(): pass")
    (tmp_path / "test_skips.py").write_text(f"import pytest\n{source}")
    assert pytest_status(tmp_path, QRT_FAIL_ON_SKIP="0") == 0
    assert (pytest_status(tmp_path, QRT_FAIL_ON_SKIP="1") == 0) == is_expected


def test_a_required_opencl_device_must_be_there(tmp_path: Path) -> None:
    path = TESTS / "python/test_public_functions.py"
    status = pytest_status(path, OCL_ICD_VENDORS=str(tmp_path), QRT_REQUIRE_OPENCL="1")
    assert status == pytest.ExitCode.USAGE_ERROR
