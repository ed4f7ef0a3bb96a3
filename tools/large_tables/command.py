"""Each part prints a table of docs/large-tables.md."""

import argparse
import tempfile
from pathlib import Path

from . import cached, disk, mlperf, uncached

PARTS = {"cached": cached.run, "uncached": uncached.run, "disk": disk.run, "mlperf": mlperf.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="large_tables", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument(
        "--directory", help="for the table files; it must be on the disk to measure"
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
            PARTS[part](Path(directory))
        print(flush=True)
