"""The install tree and the .deb."""

import re
from pathlib import Path

import pytest
from commands import BUILD, NOTICES, ROOT, assert_commands_work, libraries_of, run


def symbols(library, *options):
    lines = run("nm", "--extern-only", "--portability", *options, library).splitlines()
    return {line.split()[0] for line in lines if not line.endswith(":")}


def test_commands_run_on_the_installed_library(prefix, libdir, weights):
    assert_commands_work(prefix / "bin", weights)
    for command in (prefix / "bin").iterdir():
        assert libraries_of(command)["libqrt.so.0"].parent == libdir


def test_no_installed_text_names_the_checkout(prefix):
    for path in prefix.rglob("*"):
        if path.suffix in (".cmake", ".pc", ".h"):
            assert str(ROOT) not in path.read_text(), path


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++17"])
def test_each_header_compiles_alone(prefix, compiler):
    sources = []
    for header in (prefix / "include/qrt").iterdir():
        sources.append(Path(f"{header.stem}.c"))
        sources[-1].write_text(f"#include <qrt/{header.name}>\n" * 2)
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run(*compiler.split(), *warnings, "-fsyntax-only", f"-I{prefix}/include", *sources)


def test_shared_library_exports_exactly_what_qrt_h_declares(prefix, libdir):
    text = run("cc", "-E", "-P", f"-I{prefix}/include", prefix / "include/qrt/qrt.h")
    declared = set(re.findall(r'visibility\("default"\)\)\)[^;(]*\b(qrt_\w+)\s*\(', text))
    assert "qrt_embedding_bag" in declared
    assert symbols(libdir / "libqrt.so", "--dynamic", "--defined-only") == declared


def test_only_the_valkey_library_needs_hiredis(prefix, libdir):
    assert "hiredis" not in " ".join(libraries_of(libdir / "libqrt.so"))
    exported = symbols(libdir / "libqrt_valkey.so", "--dynamic", "--defined-only")
    assert exported == {"qrt_valkey_connect", "qrt_valkey_load_model", "qrt_valkey_push"}
    Path("app.c").write_text(
        "#include <qrt/valkey.h>\n"
        'int main(void) { return qrt_valkey_push("absent", "", NULL) != QRT_ERR_IO; }\n'
    )
    flags = run(
        "pkg-config", "--cflags", "--libs", "qrt-valkey", PKG_CONFIG_PATH=libdir / "pkgconfig"
    )
    run("cc", "app.c", *flags.split())
    run("./a.out")


def test_static_library_defines_only_qrt_names(libdir):
    defined = symbols(libdir / "libqrt.a", "--defined-only")
    assert "qrt_embedding_bag" in defined
    assert {name for name in defined if not name.startswith("qrt_")} == set()


@pytest.mark.parametrize("library, options", [("libqrt.so", ["--dynamic"]), ("libqrt.a", [])])
def test_an_apps_own_json_or_xxhash_functions_cannot_replace_ours(libdir, library, options):
    undefined = symbols(libdir / library, *options, "--undefined-only")
    assert {name for name in undefined if name.startswith(("json", "XXH"))} == set()


def assert_has_notices(prefix: Path) -> None:
    for name in ("jansson", "xxhash"):
        assert NOTICES[name] in (prefix / f"share/doc/qrt/licenses/{name}.txt").read_text()


def test_the_libraries_come_with_their_notices(prefix):
    assert_has_notices(prefix)


def test_configuring_names_every_missing_package(tmp_path):
    """pkg-config searches an empty directory, and so does the search for headers."""
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    with pytest.raises(AssertionError, match="apt-get install") as failure:
        run("cmake", ROOT, "-DQRT_PYTHON=ON", *hidden, PKG_CONFIG_LIBDIR=tmp_path)
    named = set(str(failure.value).partition("apt-get install")[2].split())
    libraries = ("jansson", "xxhash", "clblast", "cmocka", "dlpack", "hiredis")
    assert {f"lib{name}-dev" for name in libraries} | {"ocl-icd-opencl-dev"} <= named


def test_deb_names_its_dependencies_and_runs(tmp_path, weights):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("qrt_*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert {"libc6", "libclblast1", "libjansson4", "libopencl1"} <= set(
        re.split(r"[\s,|]+", depends)
    )
    assert "libhiredis" in depends
    run("dpkg-deb", "--extract", deb, "root")
    assert (tmp_path / "root/usr/include/qrt/qrt.h").is_file()
    assert "rpath" not in next(tmp_path.glob("root/usr/**/qrt.pc")).read_text()
    assert_has_notices(tmp_path / "root/usr")
    assert_commands_work(tmp_path / "root/usr/bin", weights)
