"""These tests install what `tools/dev package` has built in build/."""

import pytest
from commands import BUILD, run


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An install tree that has been moved since it was installed."""
    parent = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", parent / "first")
    return (parent / "first").rename(parent / "moved")


@pytest.fixture(scope="session")
def libdir(prefix):
    return next(prefix.rglob("libqrt.so")).parent


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "weights.npy"
    run(BUILD / "bin/demo_weights", path)
    return path


@pytest.fixture(scope="session")
def table(weights):
    path = weights.with_name("table.safetensors")
    run(BUILD / "bin/qrt", "quantize", weights, "-o", path, "--bits", "4")
    return path
