"""Saved models, from Python and through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, run_command

import qrt

KEPT = Path(__file__).parents[1] / "data" / "version-2.safetensors"
ODD_NAME = '../a"\\N&lt;\x1b[2J'


def bench(model, *options):
    return json.loads(
        run_command("qbench", model, "--json", "--repeats", 20, "--device", "cpu", *options)
    )


def rows(count):
    """Row i holds i."""
    return qrt.Table.quantize(np.arange(count, dtype=np.float32)[:, None], dtype="float32")


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A model of a float and an int32 input, with names that must stay plain text."""
    monkeypatch.chdir(tmp_path)
    graph = qrt.Graph()
    graph.add_size("batch", 3)
    x, ids = graph.add_input("x", "float32", "batch, 1"), graph.add_input("i=d", "int32", "batch")
    found = graph.add_node("embedding", [ids, graph.add_table(ODD_NAME, rows(9))], name=ODD_NAME)
    total = graph.add_node("add", [x, found], note=ODD_NAME)
    graph.add_output(ODD_NAME, total)
    graph.add_output("x", graph.add_node("quantize", [total], dtype="uint8", scale=0.5))
    graph.add_output("é" * 1000, ids)
    qrt.Model(graph).save("model")
    np.save("x.npy", [[0.25], [1.0]])
    np.save("ids.npy", [8, 2])
    return ["model", "--input", "x=x.npy", "--input", "i=d=ids.npy"]


@pytest.mark.parametrize("mmap", [False, True])
def test_a_model_comes_back(tmp_path, rng, mmap):
    model = qrt.load(KEPT, mmap=mmap)
    model.save(tmp_path / "modèle 1")
    loaded = qrt.load(str(tmp_path / "modèle 1"))
    inputs = [rng.random((2, 13), np.float32), *[np.array([0, 1, 3]), np.array([0, 2])] * 3]
    assert_same(loaded(*inputs), model(*inputs))
    assert repr(loaded.nodes()) == repr(model.nodes())
    assert loaded.metadata("trained") == "déjà"


def test_errors_say_what_a_file_is(tmp_path, table):
    table.save(tmp_path / "table")
    with pytest.raises(qrt.Error, match="a table file, not a model"):
        qrt.load(tmp_path / "table")
    with pytest.raises(ValueError, match="this is a model"):
        qrt.Table.load(KEPT)


def test_the_safetensors_package_opens_it():
    tensors = pytest.importorskip("safetensors.numpy").load_file(KEPT)
    assert (tensors["weight"].dtype, tensors["weight"].shape) == (np.int8, (4, 13))
    assert_same(tensors["weight.scales"], np.float32([1e-3, 2e-3, 3e-3, 7e-3]))


def test_run_converts_inputs_and_keeps_outputs_in_the_directory(saved):
    run_command("qrt", "run", *saved, "-o", "new/out")
    odd, codes, long = sorted(Path("new/out").iterdir())
    assert odd.name == '%2E.%2Fa"\\N&lt;%1B[2J.npy'
    assert_same(np.load(odd), np.float32([[8.25], [3]]))
    assert_same(np.load(codes), np.float32([[8], [3]]))
    assert_same(np.load(long), np.int32([8, 2]))
    assert list(Path("new").iterdir()) == [Path("new/out")]


@pytest.mark.parametrize(
    ("ids", "words"),
    [([2**32, 1], "4294967296"), ([1.0, 2.0], "float64"), ([9, 1], "9"), ([1], "i=d")],
)
def test_run_writes_nothing_for_a_bad_input(saved, ids, words):
    np.save("ids.npy", ids)
    assert words in run_command("qrt", "run", *saved, "-o", "out", status=1)
    assert not Path("out").exists()


def test_run_keeps_the_links_and_modes_of_its_outputs(saved):
    Path("out").mkdir()
    Path("kept").touch(0o600)
    Path("out/x.npy").symlink_to("../kept")
    run_command("qrt", "run", *saved, "-o", "out")
    assert_same(np.load("kept"), np.float32([[8], [3]]))
    assert Path("kept").stat().st_mode & 0o777 == 0o600


def test_run_loses_no_input(saved):
    assert "would replace" in run_command("qrt", "run", *saved, "-o", ".", status=1)
    assert "would replace" in run_command("qbench", "model", "--trace", "./model", status=1)
    assert "i=d" in run_command("qrt", "run", *saved[:3], "-o", "out", status=2)
    assert "x, i=d" in run_command(
        "qrt", "run", "model", "--input", "y=x.npy", "-o", "out", status=2
    )


def test_names_stay_plain_text(saved):
    assert '../a"\\N&lt;\\x1b[2J' in run_command("qrt", "inspect", "model")
    assert r'"../a\"\\N&amp;lt;\\x1b[2J\n' in run_command("qrt", "inspect", "model", "--dot")
    assert "\\x1b[2J" in run_command("qbench", "model", "--repeats", 1, "--device", "cpu")
    assert bench(*saved, "--trace", "trace")["results"][0]["nodes"][0]["name"] == ODD_NAME
    assert json.dumps(ODD_NAME)[1:-1] in json.dumps(json.loads(Path("trace").read_text()))


def test_qbench_scales_bags_and_counts_every_client():
    report = bench(KEPT, "--batch", 12, "--size", "count2=5", "--clients", 3)
    assert report["sizes"] == {"batch": 12, "count0": 24, "count1": 48, "count2": 5}
    (result,) = report["results"]
    assert (result["clients"], result["repeats"], result["same_bits"]) == (3, 60, True)
    assert 0 < result["median_seconds"] <= result["p99_seconds"]
    assert all(node["seconds"] > 0 for node in result["nodes"] if node["op"] == "linear")
    assert "batch, count0" in run_command("qbench", KEPT, "--size", "n=1", status=2)
    assert "--rows" in run_command("qbench", KEPT, "--rows", 1, status=2)


def columns_of_floats(graph, look_up):
    ids = graph.add_node("cast", [graph.add_input("x", "float32", "batch, 3")], dtype="int64")
    for column, count in enumerate([1000, 2]):
        look_up(
            graph.add_node("slice", [ids], {"axis": 1, "begin": column, "end": column + 1}), count
        )


def fields_in_one_table(graph, look_up):
    starts = graph.add_constant("starts", np.array([0, 990]))
    look_up(graph.add_node("add", [graph.add_input("x", "int64", "batch, 2"), starts]), 1000)


def hashed(graph, look_up):
    count = graph.add_constant("count", np.array(7))
    look_up(graph.add_node("remainder", [graph.add_input("x", "int64", "batch"), count]), 7)


@pytest.mark.parametrize("build", [columns_of_floats, fields_in_one_table, hashed])
def test_qbench_draws_indices_within_their_tables(tmp_path, build):
    graph = qrt.Graph()
    graph.add_size("batch", 50)

    def look_up(ids, count):
        table = graph.add_table(str(count), rows(count))
        graph.add_output(str(count), graph.add_node("embedding", [ids, table]))

    build(graph, look_up)
    qrt.Model(graph).save(tmp_path / "model")
    assert bench(tmp_path / "model")["inputs"][0]["values"] == "random indices"


@pytest.mark.parametrize("bounds", ["offsets", "offsets_with_end", "lengths", "summed"])
def test_qbench_cuts_a_group_into_valid_bags(tmp_path, bounds):
    graph = qrt.Graph()
    graph.add_size("batch", 3)
    graph.add_size("count", 101)
    ids = graph.add_input("ids", "int32", "count")
    cuts = graph.add_input("cuts", "int64", "2 * batch" + " + 1" * (bounds == "offsets_with_end"))
    if bounds == "summed":
        cuts = graph.add_node("sub", [graph.add_node("cumsum", [cuts], {"axis": 0}), cuts])
    tables = [graph.add_table(str(count), rows(count)) for count in (1000, 2)]
    attributes = {"mode": "sum", "bounds": bounds.replace("summed", "offsets")}
    graph.add_output("y", graph.add_node("embedding_bag", [ids, cuts, None, *tables], attributes))
    qrt.Model(graph).save(tmp_path / "model")
    report = bench(tmp_path / "model", "--batch", 7)
    assert [port["values"] for port in report["inputs"]] == ["random indices", "even bags"]
