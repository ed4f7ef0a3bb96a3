"""Compiles the OpenCL kernels for an NVIDIA GPU, and reports what they would cost there.

Needs what `tools/dev gpu-compilers` installs and builds, and ptxas on the PATH, but no GPU.
NVIDIA's own OpenCL compiler may differ.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from math import ceil, gcd
from pathlib import Path

from compile_kernels import NVIDIA, ROOT, Program, compile_for_nvidia, programs_for

GROUP_SIZE = 128
REGISTERS_PER_UNIT, THREADS_PER_UNIT, SECTOR_BYTES = 65536, 2048, 32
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


def access_widths(body: str, kind: str) -> str:
    """Such as "4x16 2x4": four instructions of 16 bytes and two of 4."""
    pattern = rf"\b{kind}\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)"
    widths = Counter(int(lanes or 1) * int(bits) // 8 for lanes, bits in re.findall(pattern, body))
    return " ".join(f"{widths[width]}x{width}" for width in sorted(widths, reverse=True))


def report_kernels(program: Program, folder: Path) -> None:
    ptx, log = compile_for_nvidia(program, folder, "sm_90")
    for name, body in re.findall(r"\.entry (\w+)(.*?)\n}", ptx, re.DOTALL):
        found = re.search(rf"for {name}\s+(\d+) bytes stack.*?Used (\d+) reg", log, re.DOTALL)
        assert found, log
        stack, registers = map(int, found.groups())
        groups = REGISTERS_PER_UNIT // (ceil(registers / 8) * 8 * GROUP_SIZE)
        occupancy = min(groups * GROUP_SIZE / THREADS_PER_UNIT, 1)
        loads, stores = access_widths(body, "ld"), access_widths(body, "st")
        print(f"|{name} in {program}|{registers}|{stack}|{occupancy:.0%}|{loads}|{stores}|")


def mean_sectors(row: int, stride: int) -> float:
    starts = range(0, SECTOR_BYTES, gcd(stride, SECTOR_BYTES))
    return sum(ceil((start + row) / SECTOR_BYTES) for start in starts) / len(starts)


def row_layouts(folder: Path) -> list[list[int]]:
    """Bits, dim, row bytes and stride, from the library's own rule."""
    source, program = folder / "layouts.c", folder / "layouts"
    source.write_text(LAYOUT_PRINTER)
    includes = [f"-I{ROOT / part}" for part in (".", "host", "host/include")]
    subprocess.run(["clang-14", "-w", *includes, source, "-o", program], check=True)
    lines = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return [[int(word) for word in line.split()] for line in lines.splitlines()]


def report_sectors(folder: Path) -> None:
    print(
        "\n|Bits|Dim|Row bytes|Stride|Sectors needed|Sectors requested|\n|---|---|---|---|---|---|"
    )
    for bits, dim, row, stride in row_layouts(folder):
        needed = ceil(row / SECTOR_BYTES)
        print(f"|{bits}|{dim}|{row}|{stride}|{needed}|{mean_sectors(row, stride):.2f}|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of a source file's name")
    only = parser.parse_args().only
    print("|Kernel|Registers|Stack bytes|Occupancy|Loads|Stores|\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for program in programs_for(NVIDIA, True):
            if only in program.file and not program.is_rare:
                report_kernels(program, Path(folder))
        if only in "bags.cl":
            report_sectors(Path(folder))


if __name__ == "__main__":
    main()
