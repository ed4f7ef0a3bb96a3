"""from_torch of an ExportedProgram, and of its .pt2 file."""

import zipfile

import pytest
from torch_support import Module, assert_agrees, assert_like, torch

import qrt

nn, randn, Dim = torch.nn, torch.randn, torch.export.Dim


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.items, self.top = nn.Embedding(50, 12), nn.Linear(12 + 3, 2)

    def forward(self, dense, twice, *, ids, extra):
        y = self.top(torch.cat([dense + extra["b"] - extra["a"], self.items(ids).mean(1)], 1))
        y[:, 0] += 1
        return {"scores": y * (2 if twice else 1), "rest": (y, None, 7)}


def request(batch, length):
    ids, extra = torch.randint(50, (batch, length)), {"b": randn(3), "a": randn(3)}
    return (randn(batch, 3), True), {"ids": ids, "extra": extra}


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    module, batch = Ranker().eval(), Dim("batch", max=64)
    shapes = {"dense": {0: batch}, "twice": None, "ids": {0: batch, 1: Dim.AUTO}}
    shapes["extra"] = {"b": None, "a": None}
    return module, torch.export.export(module, *request(4, 5), dynamic_shapes=shapes)


def saved(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


@pytest.mark.filterwarnings("ignore::FutureWarning", "error:the model was not compared")
@pytest.mark.parametrize("form", ["program", "file", "decomposed", "without example"])
def test_a_program_keeps_its_arguments_and_its_dynamic_lengths(exported, form, tmp_path):
    module, program = exported
    if form == "decomposed":
        program = program.run_decompositions()
    elif form != "program":
        program = saved(program, tmp_path)
    if form == "without example":
        program = torch.export.load(program)
        program._example_inputs = None
    model = qrt.from_torch(program)
    assert model.inputs["ids"] == ("int64", "batch, ids_axis1; batch <= 64")
    assert list(model.tables) == ["items"]
    assert [node.name for node in model.nodes() if node.op == "linear"] == ["top"]
    for sizes in ((1, 1), (7, 9)):
        args, kwargs = request(*sizes)
        with torch.no_grad():
            assert_like(model(args[0], **kwargs), module(*args, **kwargs))
    args, kwargs = request(65, 2)
    with pytest.raises(ValueError, match="at most 64"):
        model(*args, **kwargs)


def test_a_program_takes_tables_outputs_and_another_example(exported, table):
    args, kwargs = request(2, 3)
    model = qrt.from_torch(
        exported[1],
        (args[0].numpy(), True),
        example_kwargs=kwargs,
        tables={"items": table},
        outputs=["scores"],
    )
    assert (model.outputs, model.tables["items"].bits) == (("scores",), 4)


def test_a_static_program_stays_static():
    module = nn.Linear(3, 2)
    with pytest.warns(UserWarning, match="without dynamic_shapes"):
        model = qrt.from_torch(torch.export.export(module, (randn(4, 3),)))
    assert_agrees(model, module, randn(4, 3))
    with pytest.raises(ValueError, match=r"must be \[4, 3\]"):
        model(randn(5, 3))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_branch_on_a_length_is_still_guarded(from_file, tmp_path):
    module = Module(lambda m, x: x + 1 if len(x.shape) and x.shape[0] % 3 == 0 else x)
    program = torch.export.export(module, (randn(6),), dynamic_shapes=(({0: Dim.AUTO},),))
    if from_file and not hasattr(program, "_guards_code"):
        return  # This release of PyTorch saves no guards.
    model = qrt.from_torch(saved(program, tmp_path) if from_file else program)
    assert_agrees(model, module, randn(9))
    with pytest.raises(ValueError, match="% 3"):
        model(randn(4))


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model.pt2"
    with pytest.raises(FileNotFoundError):
        qrt.from_torch(path)
    path.write_text("text")
    with pytest.raises(qrt.Error, match=r"is no \.pt2 file"):
        qrt.from_torch(str(path))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/b", "text")
    with pytest.raises(qrt.Error, match=r"cannot load .*model\.pt2 as an exported program"):
        qrt.from_torch(path)
