import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from serving.triton import Triton


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    with Triton(tmp_path_factory.mktemp("triton")) as server:
        yield server


@pytest.fixture
def serve(triton, request):
    """Loads a model under a new name, and gives that."""
    names = []

    def load(model, config=""):
        test = "".join(c if c.isalnum() else "_" for c in request.node.name)
        names.append(f"{test}_{len(names)}")
        triton.save(names[-1], model, config)
        triton.load(names[-1])
        return names[-1]

    yield load
    for name in names:
        triton.unload(name)


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param
