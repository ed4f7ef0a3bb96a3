"""C and C++ apps that link qrt."""

import importlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from commands import EXAMPLE, ROOT, assert_pools, libraries_of, run, settings_of_the_build

HERE = Path(__file__).parent


def assert_cmake_app_pools(table, *definitions, build="build"):
    shutil.copytree(HERE / "consumer", "app")
    shutil.copy(EXAMPLE, "app")
    run("cmake", "-S", "app", "-B", build, *definitions)
    run("cmake", "--build", build, "--parallel", os.cpu_count())
    assert "libqrt.so.0" in libraries_of(f"{build}/shared_app")
    assert "libqrt.so.0" not in libraries_of(f"{build}/static_app")
    assert_pools(f"{build}/shared_app", table)
    assert_pools(f"{build}/static_app", table)


def pkg_config(libdir, *options):
    return run("pkg-config", *options, "qrt", PKG_CONFIG_LIBDIR=libdir / "pkgconfig").split()


def test_find_package(prefix, table):
    assert_cmake_app_pools(table, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_add_subdirectory(table):
    settings = settings_of_the_build() | {"CMAKE_BUILD_TYPE": "Release", "SUBDIRECTORY": ROOT}
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    with tempfile.TemporaryDirectory(prefix="build-app-", dir=ROOT) as build:
        assert_cmake_app_pools(table, *definitions, build=build)


def test_fetch_content_leaves_the_app_its_own_settings(table):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    assert_cmake_app_pools(table, f"-DREPOSITORY={ROOT.as_uri()}", f"-DCOMMIT={commit}")
    assert "CMAKE_BUILD_TYPE:STRING=\n" in Path("build/CMakeCache.txt").read_text()
    assert not Path("build/_deps/qrt-build/bin").exists()
    run("cmake", "--install", "build", "--prefix", "installed")
    assert not Path("installed").exists()


def test_pkg_config(libdir, table):
    flags = pkg_config(libdir, "--cflags", "--libs")
    run("cc", shutil.copy(EXAMPLE, "."), "-o", "app", *flags)
    assert_pools("./app", table)


def test_pkg_config_static(libdir, table):
    flags = pkg_config(libdir, "--static", "--cflags", "--libs")
    flags[flags.index("-lqrt")] = "-l:libqrt.a"
    run("cc", shutil.copy(EXAMPLE, "."), "-o", "app", *flags)
    assert "libqrt.so.0" not in libraries_of("app")
    assert_pools("./app", table)


def test_libtorch_and_qrt_link_in_either_order(libdir):
    if os.environ.get("QRT_REQUIRE_TORCH") != "1":
        pytest.importorskip("torch", reason="PyTorch is not installed")
    torch_dir = Path(importlib.import_module("torch").__file__).parent
    torch_lib = (torch_dir / "lib/libtorch_cpu.so").resolve().parent
    includes = [f"-isystem{torch_lib.parent}/include", *pkg_config(libdir, "--cflags")]
    run("c++", "-std=c++20", *includes, "-c", HERE / "with_libtorch.cpp", "-o", "app.o")

    torch = [f"-L{torch_lib}", f"-Wl,-rpath,{torch_lib}", "-ltorch_cpu", "-lc10"]
    qrt = pkg_config(libdir, "--libs")
    for flags in (torch + qrt, qrt + torch):
        run("c++", "app.o", "-o", "app", *flags)
        assert run("./app", "cpu", "opencl:0") == "cpu agrees\nopencl:0 agrees\n"
