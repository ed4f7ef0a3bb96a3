import importlib.util
import zlib

import numpy as np
import pytest

import qrt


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
