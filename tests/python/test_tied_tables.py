"""A model multiplies by a table's own rows, and a topk of that product is a search."""

import numpy as np
import pytest
from support import assert_same
from torch_support import Module, assert_agrees, assert_like, torch

import qrt

nn = torch.nn
IDS = torch.randint(1, 300, (16, 4), generator=torch.Generator().manual_seed(0))


def tied(function, rows=2000, dim=32, **parts):
    torch.manual_seed(0)
    return Module(function, items=nn.Embedding(rows, dim), **parts)


def scores(m, ids):
    return m.items(ids).mean(1) @ m.items.weight.T


def ops_of(model):
    return set(model.op_counts())


def refreshed(module, bits=32):
    with torch.no_grad():
        module.items.weight[:200].normal_()
    return qrt.Table.quantize(module.items.weight, bits=bits)


USES = {
    "matmul": scores,
    "bias and relu": lambda m, ids: nn.functional.linear(m.items(ids), m.items.weight, m.b).relu(),
    "einsum": lambda m, ids: torch.einsum("btd,nd->btn", m.items(ids), m.items.weight),
    "table first": lambda m, ids: m.items.weight @ m.items(ids).mean(1).T,
    "some rows": lambda m, ids: nn.functional.linear(m.items(ids), m.items.weight[1:-2], m.b[3:]),
}


@pytest.mark.parametrize("use", USES)
def test_a_new_table_reaches_the_product(use):
    module = tied(USES[use], b=torch.linspace(-1, 1, 2000))
    model = qrt.from_torch(module, (IDS,))
    assert "linear" not in ops_of(model)
    assert_agrees(model, module, IDS)
    assert_agrees(model.with_table("items", refreshed(module)), module, IDS)


@pytest.mark.parametrize("use", list(USES)[:4])
def test_a_packed_table_can_stand_for_the_weight(use):
    module = tied(USES[use], b=torch.linspace(-1, 1, 2000))
    table = qrt.Table.quantize(module.items.weight, bits=4)
    model = qrt.from_torch(module, (IDS,), tables={"items": table})
    module.items.weight.data = torch.from_dlpack(table.dequantize())
    with torch.no_grad():
        assert_like(model(IDS), module(IDS), 2e-3)


def test_a_graph_keeps_its_bits_when_its_layer_is_tied(rng):
    weights, bias = rng.standard_normal((70, 9), np.float32), rng.standard_normal(70, np.float32)
    ids, residual = rng.integers(0, 70, 5), rng.standard_normal((5, 70), np.float32)
    graph = qrt.Graph()
    given = graph.add_input("ids", "int64", "5"), graph.add_input("residual", "float32", "5, 70")
    constants = graph.add_constant("w", weights), graph.add_constant("b", bias)
    table = graph.add_table("items", qrt.Table.quantize(weights, bits=32))
    rows = graph.add_node("embedding", [given[0], table])
    graph.add_output("y", graph.add_node("linear", [rows, *constants, given[1]], {"relu": True}))
    model = qrt.Model(graph)
    assert "table_product" in ops_of(model)
    layer = qrt.Linear(weights, None, bias)
    assert_same(model(ids, residual), layer(weights[ids], residual=residual, relu=True))


def test_the_quantized_file_holds_the_rows_once(tmp_path, device):
    module = tied(scores, dim=64)
    small = qrt.quantize_model(qrt.from_torch(module, (IDS,)), [(IDS,)])
    small.save(path := tmp_path / "model.safetensors")
    assert path.stat().st_size < 1.2 * module.items.weight.numel()
    loaded = qrt.load(path)
    assert_same(loaded(IDS, device=device), small(IDS))
    newer = loaded.with_table("items", refreshed(module, bits=8))
    with torch.no_grad():
        assert_like(newer(IDS, device=device), module(IDS), 0.2)


def test_the_head_of_a_language_model_keeps_its_own_int8_weights():
    module = tied(lambda m, ids: m.items(ids) @ m.items.weight.T / 16, rows=300, dim=256)
    model = qrt.from_torch(module, (IDS,))
    small = qrt.quantize_model(model, [(IDS,)])
    assert "linear" in ops_of(small)
    table = refreshed(module)
    with pytest.raises(qrt.Error, match=r'"items".*stale'):
        small.with_table("items", table)
    assert_agrees(model.with_table("items", table), module, IDS)


def test_a_constant_folded_from_the_weight_is_not_left_stale():
    module = tied(lambda m, ids: m.items(ids) @ nn.functional.normalize(m.items.weight).T)
    with pytest.raises(qrt.Error, match="stale"):
        qrt.from_torch(module, (IDS,)).with_table("items", refreshed(module))


def test_a_two_tower_model_is_one_file_from_features_to_ids(tmp_path, device):
    module = tied(
        lambda m, x: tuple((m.user(x) @ m.items.weight.T).topk(10)), user=nn.Linear(8, 32)
    )
    x = torch.randn(64, 8)
    model = qrt.from_torch(module, (x,))
    assert not {"topk", "table_product"} & ops_of(model)
    assert_agrees(model, module, x, device=device)
    qrt.quantize_model(model, [(x,)]).save(path := tmp_path / "model.safetensors")
    small = qrt.load(path)
    assert small.tables["items"].bits == 8
    keyed = small.with_table("items", small.tables["items"].with_lookup(keys=np.arange(2000) * 7))
    found, wanted = np.asarray(keyed(x, device=device)[1]), 7 * module(x)[1].numpy()
    assert np.mean([np.isin(a, b) for a, b in zip(wanted, found, strict=True)]) > 0.9


@pytest.mark.parametrize(
    ("ending", "searches"),
    [
        (lambda s: s.topk(5).indices, True),
        (lambda s: s.topk(5).values, True),
        (lambda s: s.topk(5, largest=False).indices, False),
        (lambda s: s.topk(1, dim=0).values, False),
        (lambda s: (s.topk(5).indices, s), False),
        (lambda s: s.topk(5).values.sum(1) + s.mean(1), False),
    ],
)
def test_only_the_greatest_of_scores_that_nothing_else_reads_are_a_search(ending, searches):
    module = tied(lambda m, ids: ending(scores(m, ids)))
    model = qrt.from_torch(module, (IDS,))
    assert ("search" in ops_of(model)) == searches
    assert_agrees(model, module, IDS)
    assert "dB" in qrt.quantize_model(model, [(IDS,)]).report().summary[0]


def test_a_wide_tied_table_is_searched_itself():
    module = tied(lambda m, ids: scores(m, ids).topk(3).indices, rows=300, dim=512)
    assert list(qrt.from_torch(module, (IDS,)).tables) == ["items"]


def test_a_head_is_known_for_a_copy_whatever_its_name(rng):
    weights = rng.standard_normal((300, 512), np.float32)
    table, graph = qrt.Table.quantize(weights, bits=32), qrt.Graph()
    ids = graph.add_input("ids", "int64", "16, 4")
    rows = graph.add_node("embedding", [ids, graph.add_table("tokens", table)])
    graph.add_output("y", graph.add_node("linear", [rows, graph.add_constant("head", weights)]))
    with pytest.raises(qrt.Error, match="stale"):
        qrt.quantize_model(qrt.Model(graph), [(IDS,)]).with_table("tokens", table)
