"""The Python package, installed into new virtual environments."""

import sys
import zipfile
from pathlib import Path

import pytest
from commands import NOTICES, ROOT, assert_commands_work, libraries_of, run, settings_of_the_build

PIP = (sys.executable, "-m", "pip")
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}
CXX_RUNTIME = {"libstdc++.so.6", "libgcc_s.so.1"}  # For CLBlast. Every manylinux system has it.
BUILD_OPTIONS = [
    "-Cbuild-dir=build-wheel",
    *(f"-Ccmake.define.{name}={value}" for name, value in settings_of_the_build().items()),
]

POOL = """
import sys, numpy as np, qrt
table, weights = qrt.Table.load(sys.argv[1]), np.load(sys.argv[2])
bags = np.arange(600).reshape(30, 20) * 83
cpu, opencl = (
    np.asarray(qrt.embedding_bag(table, bags, mode="mean", device=d)) for d in ("cpu", "opencl:0")
)
assert cpu.tobytes() == opencl.tobytes()
np.testing.assert_allclose(cpu, weights[bags].mean(1), atol=0.02)
"""


def install(requirement, *options, **environment):
    """Gives the root of a new environment that has `requirement`."""
    venv = Path("venv").resolve()
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    command = (*PIP, "--python", venv, "install", "--no-compile", requirement, *options)
    run(*command, **environment)
    return venv


def assert_main_job_works(venv, weights):
    table = assert_commands_work(venv / "bin", weights)
    run(venv / "bin/python", "-c", POOL, table, weights)


@pytest.fixture(scope="module")
def repaired_wheel(tmp_path_factory):
    work = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", ROOT, "--no-deps", "-w", work, *BUILD_OPTIONS)
    run(sys.executable, "-m", "auditwheel", "repair", *work.glob("*.whl"), "-w", work / "repaired")
    (wheel,) = (work / "repaired").iterdir()
    return wheel


def test_wheel_is_abi3_typed_and_holds_one_libqrt(repaired_wheel):
    assert "-cp311-abi3-manylinux" in repaired_wheel.name
    with zipfile.ZipFile(repaired_wheel) as wheel:
        names = wheel.namelist()
    ours = ["qrt/lib/libqrt.so.0", "qrt/lib/libqrt_valkey.so.0"]
    assert sorted(name for name in names if "libqrt" in name) == ours
    assert {"qrt/_qrt.pyi", "qrt/py.typed"} <= set(names)


def test_wheel_has_the_notice_of_all_that_it_holds(repaired_wheel):
    with zipfile.ZipFile(repaired_wheel) as wheel:
        notices = {Path(n).stem: wheel.read(n) for n in wheel.namelist() if "-info/licenses/" in n}
        bundled = {Path(n).name.split("-")[0] for n in wheel.namelist() if "qrt.libs/lib" in n}
    assert bundled <= {"libclblast", "libOpenCL", "libjansson", "libhiredis"}
    for name, words in NOTICES.items():
        assert words in notices[name].decode()


def test_repaired_wheel_needs_only_system_runtimes_and_finds_the_systems_driver(
    repaired_wheel, weights
):
    venv = install(repaired_wheel)
    (package,) = venv.glob("lib/python*/site-packages/qrt")
    for binary in (package / "_qrt.abi3.so", *(package / "bin").iterdir()):
        libraries = libraries_of(binary)
        outside = {name for name, path in libraries.items() if venv not in path.parents}
        assert outside <= GLIBC | CXX_RUNTIME
    assert_main_job_works(venv, weights)
    clblast = ["linear", "--dtype", "float32", "--device", "opencl:0", "--cases", "3"]
    run(venv / "bin/qconform", *clblast)


def test_install_from_a_git_url(tmp_path, weights):
    url = f"git+{ROOT.as_uri()}"
    venv = install(url, *BUILD_OPTIONS, TMPDIR=tmp_path, CCACHE_BASEDIR=tmp_path)
    assert_main_job_works(venv, weights)
