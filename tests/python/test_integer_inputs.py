"""Ids and masks of any integer type, or of bools, are converted where no value changes."""

import numpy as np
import pytest
from support import assert_same, import_torch, run_command

import qrt

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DECLARED = ["bool", "int8", "uint8", "int32", "int64", "float32"]
MASK = np.array([[1, 0, 1], [0, 0, 1]])
TOO_LARGE = [
    ("bool", np.int64(2)),
    ("uint8", np.int8(-1)),
    ("int8", np.uint16(128)),
    ("int32", np.int64(2**31)),
    ("int64", np.uint64(2**63)),
]


def echo(dtypes: list[str]) -> qrt.Model:
    """Gives back as float32 each input, which is named after its dtype."""
    graph = qrt.Graph()
    for dtype in dtypes:
        x = graph.add_input(dtype, dtype, "2, 3")
        graph.add_output(dtype, graph.add_node("cast", [x], dtype="float32"))
    return qrt.Model(graph)


@pytest.mark.parametrize("given", [*TYPES, ">i2", ">u4"])
def test_a_model(given: str) -> None:
    for output in echo(DECLARED)(*[np.asfortranarray(MASK, given)] * len(DECLARED)):
        assert_same(output, np.float32(MASK))


@pytest.mark.parametrize("given", TYPES)
def test_a_model_given_torch_tensors(given: str) -> None:
    mask = import_torch().from_numpy(MASK.astype(given))
    for output in echo(DECLARED)(*[mask] * len(DECLARED)):
        assert_same(output, np.float32(MASK))


@pytest.mark.parametrize("given", ["int16", "uint64"])
def test_the_example_for_from_torch(given: str) -> None:
    torch = import_torch()

    class Pool(torch.nn.Embedding):
        def forward(self, ids, mask):
            return super().forward(ids.long()) * mask[..., None]

    module = Pool(2, 4).eval()
    example = torch.from_numpy(MASK[::-1].astype(given)), torch.from_numpy(MASK.astype(given))
    assert_same(qrt.from_torch(module, example)(*example), module(*example).detach())


@pytest.mark.parametrize(("declared", "value"), [*TOO_LARGE, ("float32", np.uint32(2**24 + 1))])
def test_a_model_refuses_a_value_that_would_change(declared: str, value: np.integer) -> None:
    with pytest.raises(ValueError, match=f"{value}, which does not fit in {declared}"):
        echo([declared])(np.full((2, 3), value))


@pytest.mark.parametrize("given", TYPES)
def test_a_models_ids_keep_their_tables_rules(table: qrt.Table, given: str) -> None:
    graph = qrt.Graph()
    ids = graph.add_input("ids", "int32", "2, 3")
    lenient = graph.add_table("table", table.with_lookup(skip_bad_indices=True))
    graph.add_output("rows", graph.add_node("embedding", [ids, lenient]))
    model = qrt.Model(graph)
    assert_same(model(MASK.astype(given)), qrt.embedding(table, MASK))
    assert not np.any(model(MASK + 2**32))


@pytest.mark.parametrize("given", TYPES)
def test_ops(table: qrt.Table, given: str) -> None:
    def pooled(dtype: str) -> qrt.Tensor:
        ids, lengths, weights = (np.array(v, dtype) for v in ([1, 1], [1, 0, 1], [0, 1]))
        return qrt.embedding_bag(
            table, ids, lengths=lengths, per_sample_weights=weights, mode="sum"
        )

    assert_same(pooled(given), pooled("int64"))
    assert_same(qrt.embedding(table, MASK.astype(given)), qrt.embedding(table, MASK))
    x = np.float32([[1, 2, 3]])
    assert_same(qrt.where(MASK.astype(given), x, -x), np.where(MASK, x, -x))
    if given != "bool":
        assert_same(qrt.index_select(x, 1, np.array([2, 0], given)), x[:, [2, 0]])


@pytest.mark.parametrize("given", [*TYPES, ">i2", ">u4"])
def test_qrt_run(tmp_path, monkeypatch, given: str) -> None:
    monkeypatch.chdir(tmp_path)
    echo(DECLARED).save("model")
    np.save("mask.npy", np.asfortranarray(MASK, given))
    run_command("qrt", "run", "model", *(f"--input={n}=mask.npy" for n in DECLARED), "-o", "out")
    for name in DECLARED:
        assert_same(np.load(f"out/{name}.npy"), np.float32(MASK))


@pytest.mark.parametrize(("declared", "value"), TOO_LARGE)
def test_qrt_run_refuses_a_value_that_would_change(
    tmp_path, monkeypatch, declared: str, value: np.integer
) -> None:
    monkeypatch.chdir(tmp_path)
    echo([declared]).save("model")
    np.save("ids.npy", np.full((2, 3), value))
    error = run_command("qrt", "run", "model", "--input", "ids.npy", "-o", "out", status=1)
    assert f"{value}, which does not fit in {declared}" in error
