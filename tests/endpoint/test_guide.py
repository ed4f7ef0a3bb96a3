"""Runs docs/endpoints.md from top to bottom, on free ports."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from command import serving

GUIDE = Path(__file__).parents[2] / "docs/endpoints.md"


@pytest.mark.filterwarnings("ignore")
def test_the_guide_leads_to_two_endpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, address = {}, ""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", GUIDE.read_text(), re.M | re.S)
    with ExitStack() as running:
        for language, code in blocks:
            if language == "python":
                exec(code.replace("127.0.0.1:8001", address), names)
            elif code.startswith("qrt serve"):
                running.close()
                address = running.enter_context(serving(*code.split()[2:])).grpc
    assert names["vectors"].shape == (3, 384)
    assert names["scores"].shape == (2, 1)
