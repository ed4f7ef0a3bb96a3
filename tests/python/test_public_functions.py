"""No public C function goes untested."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# CTest runs all of these. The conformance test runs the case generators.
TEST_FOLDERS = ["tests/unit", "tests/faults", "tests/conformance", "tests/soak", "tools/lib/cases"]


def test_a_c_test_names_every_public_function() -> None:
    headers = "".join(path.read_text() for path in ROOT.glob("host/include/qrt/*.h"))
    public = set(re.findall(r"^QRT_API[^;(]*\b(qrt_\w+)\s*\(", headers, re.M))
    assert "qrt_embedding_bag" in public
    sources = (path for folder in TEST_FOLDERS for path in (ROOT / folder).rglob("*.[ch]"))
    code = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in sources), flags=re.S)
    assert sorted(public - set(re.findall(r"\w+", code))) == []
