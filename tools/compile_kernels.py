"""Compiles the OpenCL programs for NVIDIA, AMD and Intel GPUs, with no GPU present.

Fails if one does not compile, uses a name that OpenCL C reserves, or spills registers.
`tools/dev gpu-compilers` installs the compilers and runs this.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "cl_kernels"
NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
# Clang accepts these as names, but a driver's compiler need not.
RESERVED = re.compile(
    r"\b(?:quad\d*|complex|imaginary|bool\d+|(?:float|double)\d+x\d+|generic|pipe|uniform"
    r"|(?:u?char|u?short|u?int|u?long|half|float|double)(?!(?:2|3|4|8|16)\b)\d+)\b"
)


@dataclass(frozen=True)
class Program:
    file: str
    options: tuple[str, ...]
    source: str = field(repr=False)
    is_rare: bool  # Only a calibration, or a launch of over 2^30 work-items, would choose it.

    def __str__(self) -> str:
        common = ("-DGROUP_SIZE", "-DEXACT_DIVIDE")
        own = [each for each in self.options if each[:2] == "-D" and not each.startswith(common)]
        return " ".join([self.file, *own])


# Each compiler must be seen to spill on this, or its silence about the others would mean nothing.
# The first array overflows Intel's registers. The second, with its variable index, has to lie in
# memory, which the other two compilers report as they do a spill.
TOO_MANY_VALUES = """
__kernel void hoard(__global volatile float *x, int at)
{
    typedef int quad;
    float held[140];
    volatile float indexed[256];
    x += get_global_id(0) * 140;
#pragma unroll
    for (int i = 0; i < 140; i++)
        held[i] = x[i];
    indexed[at] = x[0];
#pragma unroll
    for (int i = 0; i < 140; i++)
        x[i] = held[139 - i];
    x[0] = indexed[at + 1];
}
"""


class CompileError(Exception):
    pass


def run(*command: str | Path) -> str:
    """Returns all that the command printed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CompileError(done.stdout + done.stderr)
    return done.stdout + done.stderr


def file_of(source: str) -> str:
    """The file that a program's main source starts with."""
    for path in sorted(KERNELS.glob("*.cl")):
        if source.startswith(path.read_text().partition("#include")[0]):
            return path.name
    sys.exit("build/ is older than cl_kernels/; build list_programs again")


def expanded(path: Path) -> str:
    return re.sub(r'#include "(.+)"', lambda m: expanded(path.parent / m[1]), path.read_text())


def unreached(listed: list[Program]) -> list[Program]:
    """The kernels that only a model launches, and so no op's case.

    If such a file takes options, a comment in it lists them, as in `Variants: -DA=1, -DA=2 -DB`.
    """
    sources = {program.source for program in listed}
    common = tuple(each for each in listed[0].options if all(each in p.options for p in listed))
    programs = []
    for path in sorted(KERNELS.glob("*.cl")):
        text = expanded(path)
        if re.search("^KERNEL ", text, re.MULTILINE) and not any(text in each for each in sources):
            variants = re.search(r"Variants:([-\w=, ]*)", text)
            source = expanded(KERNELS / "common.cl") + text
            for options in variants[1].split(",") if variants else [""]:
                programs.append(Program(path.name, (*common, *options.split()), source, False))
    return programs


@cache
def programs_for(vendor: int, divides_exactly: bool) -> list[Program]:
    """What the library builds on such a GPU, with the very sources and options."""
    division = "exact" if divides_exactly else "inexact"
    command = [str(ROOT / "build/bin/list_programs"), str(vendor), division]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    programs = [
        Program(
            file_of(each["sources"][-1]),
            tuple(each["options"].split()),
            "".join(each["sources"]),
            each["tuned"],
        )
        for each in map(json.loads, lines.splitlines())
    ]
    if not programs:
        sys.exit("list_programs found no program")
    programs += unreached(programs)
    one_of_each = {program.file: program for program in reversed(programs)}
    programs += [
        replace(each, options=(*each.options, f"-DLAUNCH_ITEMS={2**30}"), is_rare=True)
        for each in one_of_each.values()
    ]
    return sorted(programs, key=str)


def covering(programs: list[Program]) -> list[Program]:
    """A few of them, in which each option of each file still occurs."""
    words = {each: {(each.file, option) for option in each.options} for each in programs}
    chosen: list[Program] = []
    unseen = set().union(*words.values())
    while unseen:
        chosen.append(max(programs, key=lambda each: len(words[each] & unseen)))
        unseen -= words[chosen[-1]]
    return chosen


def write_source(program: Program, folder: Path) -> Path:
    path = folder / "program.cl"
    path.write_text(program.source)
    return path


def compile_for_nvidia(program: Program, folder: Path, model: str) -> tuple[str, str]:
    """Returns the PTX and what ptxas says of it. NVIDIA's own compiler may differ."""
    ptx = folder / "program.ptx"
    clang = ["clang-14", "-x", "cl", "-O3", "-S", "-target", "nvptx64-nvidia-nvcl", "-march=sm_80"]
    clang += ["-cl-no-stdinc", "-include", "opencl-c.h"]  # The short header lacks vload_half.
    clang += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", "/usr/lib/clc/nvptx64--nvidiacl.bc"]
    run(*clang, *program.options, write_source(program, folder), "-o", ptx)
    return ptx.read_text(), run("ptxas", "-v", f"-arch={model}", ptx, "-o", folder / "cubin")


def nvidia_spills(program: Program, folder: Path, model: str) -> list[str]:
    """An array that is kept on the stack counts too."""
    _, log = compile_for_nvidia(program, folder, model)
    frames = re.findall(r"properties for (\w+)\s+(\d+) bytes stack", log)
    assert frames, log
    return [f"{name} has {size} bytes of stack" for name, size in frames if int(size)]


def amd_spills(program: Program, folder: Path, model: str) -> list[str]:
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    clang = ["clang-15", "-x", "cl", "-O3", "-S", "-target", "amdgcn-amd-amdhsa", f"-mcpu={model}"]
    clang += [f"--rocm-device-lib-path={libraries}", *program.options]
    assembly = run(*clang, write_source(program, folder), "-o", "-")
    frames = re.findall(r"\.name: +(\w+)\s+\.private_segment_fixed_size: (\d+)", assembly)
    assert frames, assembly
    return [f"{name} has {size} bytes of scratch" for name, size in frames if int(size)]


def intel_spills(program: Program, folder: Path, model: str) -> list[str]:
    options = " ".join(option for option in program.options if option != "-w")
    source = write_source(program, folder)
    log = run("ocloc", "-file", source, "-device", model, "-options", options, "-out_dir", folder)
    return [line for line in log.splitlines() if "spill" in line]


@dataclass(frozen=True)
class Target:
    vendor: int
    find_spills: Callable[[Program, Path, str], list[str]]
    divides_exactly: bool = True
    is_main: bool = True  # A vendor's second model gets only a few variants, to save time.


TARGETS = {
    "sm_90": Target(NVIDIA, nvidia_spills),  # H100
    "gfx90a": Target(AMD, amd_spills),  # MI200
    "gfx1030": Target(AMD, amd_spills, is_main=False),  # RDNA 2
    "dg2-g10": Target(INTEL, intel_spills),  # Arc A770
    "tgllp": Target(INTEL, intel_spills, divides_exactly=False, is_main=False),  # Iris Xe
}


def reserved_names(source: str) -> list[str]:
    code = re.sub(r'/\*.*?\*/|//[^\n]*|"[^"\n]*"', " ", source, flags=re.DOTALL)
    return sorted(set(RESERVED.findall(code)))


def faults_of(program: Program, model: str) -> list[str]:
    faults = [f"{name} is a reserved name" for name in reserved_names(program.source)]
    with tempfile.TemporaryDirectory() as folder:
        try:
            faults += TARGETS[model].find_spills(program, Path(folder), model)
        except CompileError as error:
            faults.append(str(error))
    return [f"{model}, {program}: {fault}" for fault in faults]


def check(model: str, only: str) -> bool:
    target = TARGETS[model]
    noticed = faults_of(Program("", ("-cl-std=CL1.2",), TOO_MANY_VALUES, False), model)
    if len(noticed) != 2 or "hoard" not in noticed[1]:
        sys.exit(f"a spill and a reserved name were planted, but {model} gave {noticed}")
    known = [
        each for each in programs_for(target.vendor, target.divides_exactly) if only in each.file
    ]
    if target.vendor == INTEL:  # These two models lack float64, so they are never given such ops.
        known = [each for each in known if "-DFLOAT64" not in each.options]
    usual = [each for each in known if not each.is_rare]
    chosen = known if target.is_main else covering(usual)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = [f for found in pool.map(lambda p: faults_of(p, model), chosen) for f in found]
    print(
        *faults,
        f"{model}: {len(chosen)} of {len(known)} variants, {len(faults)} faults",
        sep="\n",
        flush=True,
    )
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", choices=TARGETS, action="append", help="by default each one")
    parser.add_argument("--only", default="", help="a part of a source file's name")
    arguments = parser.parse_args()
    results = [check(model, arguments.only) for model in arguments.gpu or TARGETS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
