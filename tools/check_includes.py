"""Checks that includes point one way. Run from the root of the repository."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "host/include"
# Each may include those before it.
STACK = [
    PUBLIC,
    "host/core",
    "host/ops",
    "host/backends",
    "host/runtime",
    "host/quant",
    "host/graph",
]
MAY_INCLUDE = {layer: set(STACK[:i]) for i, layer in enumerate(STACK)} | {
    "host/io": {PUBLIC, "host/core"},
    "cpu_kernels": set(),
    "cl_kernels": {"cpu_kernels"},
    "tools": {PUBLIC},
}
MAY_INCLUDE["host/backends"] |= {"cpu_kernels", "cl_kernels"}
for layer in ("host/backends", "host/runtime", "host/graph"):
    MAY_INCLUDE[layer] |= {"host/io"}
# It holds only names and constants.
LIST_OF_OPS = Path("host/ops/list.h")
# How a table lies in memory. The core writes what kernels read.
STORAGE = {f"cpu_kernels/{name}.h" for name in ("row_map", "key_index")}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])(.+?)[">]')


def layer_of(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] == "host" else 1])


def includes(source: Path) -> Iterator[tuple[int, Path]]:
    """Gives the line and the file of each include that names a file of this repository."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = [str(source.parent)] if match[1] == '"' else []
            for directory in (*beside, PUBLIC, "host", "tools", "tools/lib", "."):
                header = Path(os.path.normpath(Path(directory, match[2])))
                if header.is_file():
                    yield number, header
                    break


def faults() -> Iterator[str]:
    for top in ("host", "cpu_kernels", "cl_kernels", "tools"):
        for source in sorted(Path(top).rglob("*")):
            if source.suffix not in (".c", ".h", ".cl"):
                continue
            layer = layer_of(source)
            for number, header in includes(source):
                if header == LIST_OF_OPS and layer == "tools":
                    continue
                if layer == "host/core" and str(header) in STORAGE:
                    continue
                if layer_of(header) not in {layer, *MAY_INCLUDE.get(layer, ())}:
                    yield f"{source}:{number}: {layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
