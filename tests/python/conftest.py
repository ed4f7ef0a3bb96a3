import importlib.util
import os
import zlib

import numpy as np
import pytest

import qrt


def pytest_configure() -> None:
    # The `device` fixture would just give fewer cases, and no test would even skip.
    if os.environ.get("QRT_REQUIRE_OPENCL") == "1" and "opencl:0" not in qrt.devices():
        raise pytest.UsageError(f"QRT_REQUIRE_OPENCL is 1, but the devices are {qrt.devices()}")


@pytest.fixture(params=qrt.devices())
def device(request):
    return request.param


@pytest.fixture
def opencl():
    if "opencl:0" not in qrt.devices():
        pytest.skip("there is no OpenCL device")
    return "opencl:0"


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so each case has its own data and replays alone."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def table(rng):
    return qrt.Table.quantize(rng.standard_normal((50, 12), np.float32), bits=4, method="minmax")


def pytest_terminal_summary(terminalreporter):
    if not importlib.util.find_spec("torch"):
        terminalreporter.write_line("PyTorch is not installed, so its parity tests did not run.")
