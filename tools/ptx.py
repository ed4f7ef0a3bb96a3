"""Compiles the OpenCL kernels for an NVIDIA GPU, and reports what they would cost there.

Needs clang, libclc and ptxas, but no GPU. NVIDIA's own OpenCL compiler may differ.
Fails if a kernel spills or keeps an array in local memory.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from math import ceil, gcd
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GROUP_SIZE = 128
REGISTERS_PER_UNIT, THREADS_PER_UNIT, SECTOR_BYTES = 65536, 2048, 32
TABLE_TYPES = {"uint8": (5, 8), "uint4": (9, 4), "uint2": (10, 2), "f32": (1, 32), "f16": (2, 16)}
TILES = [
    ("128x64", "-DDOWN=16 -DACROSS=8 -DQUADS=2"),
    ("64x32", "-DDOWN=16 -DACROSS=8 -DQUADS=1"),
    ("32x32", "-DDOWN=8 -DACROSS=8 -DQUADS=1"),
]
LAYOUT_PRINTER = r"""
#include <stdint.h>
#include <stdio.h>

#include "backends/mirror_shape.h"

int main(void)
{
    const int dims[] = {32, 64, 100, 128, 256, 512};
    for (int bits = 8; bits >= 2; bits /= 2)
        for (size_t i = 0; i < QRT_COUNTOF(dims); i++) {
            qrt_rows rows = {.code_bytes = dims[i] * bits / 8, .param_bytes = bits < 8 ? 4 : 8};
            const qrt_mirror_shape m = qrt_shape_for_loads(&rows, QRT_SLICE_BYTES(bits));
            printf("%d %d %zu %zu\n", bits, dims[i], m.params_at + rows.param_bytes, m.stride);
        }
}
"""


@dataclass
class Program:
    name: str
    sources: list[str]
    options: str = ""


def bag_program(
    table: str, maximum: bool = False, indirect: bool = False, in_flight: int = 4
) -> Program:
    dtype, bits = TABLE_TYPES[table]
    return Program(
        table + " max" * maximum + " indirect" * indirect + f", {in_flight} rows",
        ["cl_kernels/bag_layout.h", "cl_kernels/bags.cl"],
        f"-DTYPE={dtype} -DBITS={bits} -DHALF_PARAMS={bits < 8:d} -DMAXIMUM={maximum:d} "
        f"-DINDIRECT={indirect:d} -DIN_FLIGHT={in_flight} -DBAG_GROUP={GROUP_SIZE}",
    )


PROGRAMS = [
    *(bag_program(table) for table in TABLE_TYPES),
    *(bag_program(table, in_flight=rows) for table in ("uint8", "uint4") for rows in (2, 8)),
    bag_program("uint4", maximum=True),
    bag_program("uint4", indirect=True),
    Program("", ["cl_kernels/lengths.cl"]),
    Program("batch_norm uint8", ["cl_kernels/channel_map.cl"], "-DNORMALIZE -DCODES=5 -DLANES=16"),
    Program("batch_norm int32", ["cl_kernels/channel_map.cl"], "-DNORMALIZE -DCODES=7 -DLANES=4"),
    Program("quantize uint8", ["cl_kernels/channel_map.cl"], "-DQUANTIZE -DCODES=5 -DLANES=4"),
    Program("checked quantize", ["cl_kernels/checked_quantize.cl"], ""),
    Program("saturation", ["cl_kernels/count_ends.cl"], "-DCODES=6"),
    Program("dequantize uint8", ["cl_kernels/channel_map.cl"], "-DDEQUANTIZE -DCODES=5 -DLANES=4"),
    *(Program("", [f"cl_kernels/{file}.cl"]) for file in ("convert", "map", "lines", "pool")),
    *(Program(name, ["cl_kernels/bmm.cl"], each) for name, each in TILES),
    *(
        Program(name + dp4a.replace("-D", "").lower(), [f"cl_kernels/{file}.cl"], options + dp4a)
        for file, shapes in (("layer_tiles", TILES), ("layer_rows", [("", "")]))
        for name, options in shapes
        for dp4a in (" -DDP4A", "")
    ),
    Program("128x64 mma", ["cl_kernels/layer_tiles.cl"], f"{TILES[0][1]} -DMMA"),
    Program("f32", ["cl_kernels/statistics.cl"], "-DTYPE=1 -DLOCAL_BINS=4096"),
    Program("", ["cpu_kernels/row_fit.h", "cl_kernels/packing.cl"]),
]


def compile_program(program: Program, folder: Path) -> tuple[str, str]:
    """Returns the PTX and what ptxas says of it."""
    source, ptx = folder / "program.cl", folder / "program.ptx"
    parts = ["cl_kernels/common.cl", *program.sources]
    source.write_text("\n".join((ROOT / part).read_text() for part in parts))
    front_end = "-mlink-builtin-bitcode /usr/lib/clc/nvptx64--nvidiacl.bc"
    clang = ["clang", "-w", "-x", "cl", "-cl-std=CL1.2", "-O3", "-S"]
    clang += ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80"]
    clang += ["-cl-no-stdinc", "-include", "opencl-c.h"]  # The short header lacks vload_half.
    clang += [word for flag in front_end.split() for word in ("-Xclang", flag)]
    clang += [f"-DGROUP_SIZE={GROUP_SIZE}", "-DEXACT_DIVIDE", *program.options.split()]
    subprocess.run([*clang, "-I", ROOT / "cl_kernels", source, "-o", ptx], check=True)
    ptxas = ["ptxas", "-v", "-arch=sm_90", str(ptx), "-o", str(folder / "program.cubin")]
    return ptx.read_text(), subprocess.run(ptxas, check=True, capture_output=True, text=True).stderr


def access_widths(body: str, kind: str) -> str:
    """Such as "4x16 2x4": four instructions of 16 bytes and two of 4."""
    pattern = rf"\b{kind}\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)"
    widths = Counter(int(lanes or 1) * int(bits) // 8 for lanes, bits in re.findall(pattern, body))
    return " ".join(f"{widths[width]}x{width}" for width in sorted(widths, reverse=True))


def report_kernels(program: Program, folder: Path) -> bool:
    """Returns whether all of them stay in registers."""
    ptx, log = compile_program(program, folder)
    clean = True
    for name, body in re.findall(r"\.entry (\w+)(.*?)\n}", ptx, re.DOTALL):
        found = re.search(rf"for {name}\s+(\d+) bytes stack.*?Used (\d+) reg", log, re.DOTALL)
        assert found, log
        stack, registers = map(int, found.groups())
        groups = REGISTERS_PER_UNIT // (ceil(registers / 8) * 8 * GROUP_SIZE)
        occupancy = min(groups * GROUP_SIZE / THREADS_PER_UNIT, 1)
        loads, stores = access_widths(body, "ld"), access_widths(body, "st")
        print(f"|{name} {program.name}|{registers}|{stack}|{occupancy:.0%}|{loads}|{stores}|")
        clean &= stack == 0
    return clean


def mean_sectors(row: int, stride: int) -> float:
    starts = range(0, SECTOR_BYTES, gcd(stride, SECTOR_BYTES))
    return sum(ceil((start + row) / SECTOR_BYTES) for start in starts) / len(starts)


def row_layouts(folder: Path) -> list[list[int]]:
    """Bits, dim, row bytes and stride, from the library's own rule."""
    source, program = folder / "layouts.c", folder / "layouts"
    source.write_text(LAYOUT_PRINTER)
    includes = [f"-I{ROOT / part}" for part in (".", "host", "host/include")]
    subprocess.run(["clang", "-w", *includes, source, "-o", program], check=True)
    lines = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return [[int(word) for word in line.split()] for line in lines.splitlines()]


def report_sectors(folder: Path) -> None:
    print(
        "\n|Bits|Dim|Row bytes|Stride|Sectors needed|Sectors requested|\n|---|---|---|---|---|---|"
    )
    for bits, dim, row, stride in row_layouts(folder):
        needed = ceil(row / SECTOR_BYTES)
        print(f"|{bits}|{dim}|{row}|{stride}|{needed}|{mean_sectors(row, stride):.2f}|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of a source file's name")
    only = parser.parse_args().only
    print("|Kernel|Registers|Stack bytes|Occupancy|Loads|Stores|\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        chosen = [program for program in PROGRAMS if only in program.sources[-1]]
        clean = [report_kernels(program, Path(folder)) for program in chosen]
        if only in "cl_kernels/bags.cl":
            report_sectors(Path(folder))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
