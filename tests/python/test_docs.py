"""The examples and links of README.md and docs/. docs/development.md says how to write one."""

import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, import_onnx, import_torch

import qrt

ROOT = Path(__file__).parents[2]
LIBRARIES = Path(qrt.__file__).parents[2] / "lib"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|c|cpp)\n(.*?)^```\n(?:\nIt prints `(.*?)`)?", re.M | re.S)
COMPILERS = {
    "c": ["cc", "-std=c11"],
    "cpp": ["c++", "-std=c++17", "-Wextra", "-Wpedantic"],
}

pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*deprecated", "ignore:Please use quant_min", "ignore:must run observer"
)


def run_c(code, language):
    """Gives what a program prints. Functions without a main() are only compiled."""
    if not (LIBRARIES / "libqrt.so").exists():
        pytest.skip("the package is not in a build tree")
    source = Path(f"example.{language}")
    source.write_text(code)
    compiler = [*COMPILERS[language], "-Wall", "-Werror", f"-I{ROOT}/host/include", source]
    if "int main(" not in code:
        subprocess.run([*compiler, "-include", "qrt/qrt.h", "-fsyntax-only"], check=True)
        return None
    subprocess.run([*compiler, f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lqrt"], check=True)
    return subprocess.check_output(["./a.out"], env={"QRT_CACHE_DIR": "off"}, text=True).strip()


def run_python(code, names, where):
    program = compile(code, where, "exec")
    if code.startswith("# Fragment"):
        return
    for library in re.findall(r"^(?:import|from) (torch\w*|transformers)", code, re.M):
        import_torch(library)
    if "import onnx" in code:
        import_onnx()
    if "from safetensors" in code:
        pytest.importorskip("safetensors")
    exec(program, names)


def check_moved_model(names, printed):
    torch = names["torch"]
    scores = np.float32(printed.split())
    dense = torch.tensor([[0.5, -1, 0, 2], [1, 1, -0.5, 0]])
    request = dense, torch.tensor([7, 42, 999]), torch.tensor([0, 2])
    assert_same(scores[:, None], names["model"](*request))
    step = names["converted"].get_submodule("top.2").scale
    assert np.abs(scores - names["converted"](*request).numpy()[:, 0]).max() < 1.01 * step


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names, printed = page.read_text(), {"__name__": "page"}, None
    for example in EXAMPLE.finditer(text):
        language, code, expected = example.groups()
        if language in COMPILERS:
            printed = run_c(code, language)
            assert expected in (None, printed)
        else:
            line = text.count("\n", 0, example.start()) + 1
            run_python(code, names, f"{page.name}, the example at line {line}")
    if page.name == "moving-a-model.md":
        check_moved_model(names, printed)


def test_the_stub_and_the_table_of_ops_are_current():
    current_texts = runpy.run_path(str(ROOT / "tools/describe_ops.py"))["current_texts"]
    for path, text in current_texts():
        assert path.read_text() == text, "run tools/describe_ops.py"


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
