"""Running programs as a user would, away from the checkout."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
EXAMPLE = ROOT / "tools/examples/pool_bags.c"
# Words that each project's licence notice must have.
NOTICES = {
    "jansson": "Permission is hereby granted",
    "xxhash": "Redistributions in binary form",
    "ocl-icd": "Redistributions in binary form",
    "hiredis": "Redistributions in binary form",
    "clblast": "END OF TERMS AND CONDITIONS",
    "dlpack": "END OF TERMS AND CONDITIONS",
}


def run(*command, **environment):
    """Gives the output of a command, which must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, f"{done.args}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def settings_of_the_build():
    """The CMake definitions under which ccache finds the objects of build/, from beside it."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^(CMAKE_C_COMPILER|QRT_WERROR):\w+=(.*)$", cache, re.MULTILINE))


def libraries_of(binary):
    """Maps each library that the loader would load to its file."""
    lines = (line.split() for line in run("ldd", binary).splitlines())
    return {words[0]: Path(words[2]).resolve() for words in lines if words[1] == "=>"}


def assert_pools(app, table):
    """`app` is a build of the example."""
    assert run(app, table, "reference", "cpu", "opencl:0").count("the bytes are equal") == 2


def assert_serves(directory):
    """The backend is where the command looks for it, and finds its libraries."""
    ports = ["--port", "0", "--grpc-port", "0", "--metrics-port", "0"]
    command = [directory / "qrt", "serve", ROOT / "tests/data/version-2.safetensors", *ports]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            curl = next(line for line in server.stdout if line.startswith("curl"))
            assert json.loads(run("sh", "-c", curl, no_proxy="127.0.0.1"))["outputs"]
        finally:
            server.terminate()


def assert_commands_work(directory, weights):
    """Leaves the quantized table in the working directory, and gives its name."""
    table = "table.safetensors"
    assert "opencl:0" in run(directory / "qrt", "devices")
    run(directory / "qrt", "quantize", weights, "-o", table, "--bits", "4")
    run(directory / "qconform", "embedding_bag", "--dtype", "uint4", "--cases", "2")
    options = ["--device", "opencl:0", "--batch", "64", "--repeats", "2", "--no-limits", "--json"]
    assert json.loads(run(directory / "qbench", "embedding_bag", "--table", table, *options))
    assert_serves(directory)
    return table
