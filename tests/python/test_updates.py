"""Versions, keys and deltas, against tables that are made whole from the same weights."""

import json
import pickle

import numpy as np
import pytest
from support import assert_same, run_command, run_python

import qrt


def floats(rng, rows, dim=12):
    return rng.standard_normal((rows, dim), np.float32)


def bags(table, ids, device="cpu"):
    return np.asarray(qrt.embedding_bag(table, ids, mode="sum", device=device))


def two_table_model(users, items):
    graph = qrt.Graph()
    graph.add_size("batch", 2)
    pooled = [
        graph.add_node(
            "embedding_bag",
            [
                graph.add_input(f"{name}_ids", "int64", "batch, 3"),
                None,
                None,
                graph.add_table(name, table),
            ],
            {"mode": "sum"},
        )
        for name, table in (("users", users), ("items", items))
    ]
    graph.add_output("y", graph.add_node("cat", pooled, {"axis": 1}))
    return qrt.Model(graph)


@pytest.mark.parametrize("bits", [32, 16, 8, 4, 2])
def test_an_updated_table_is_the_table_of_the_updated_weights(rng, bits):
    weights, more = floats(rng, 300), floats(rng, 5)
    table = qrt.Table.quantize(weights, bits).with_lookup(skip_bad_indices=True)
    before = table.to_packed("native")
    ids, rows = [7, 299, 0, 7], floats(rng, 4)
    new = table.with_rows(ids, rows).append(more)
    weights[ids] = rows
    whole = qrt.Table.quantize(np.vstack([weights, more]), bits)
    assert_same(new.to_packed("native"), whole.to_packed("native"))
    assert_same(new.compact().dequantize(), whole.dequantize())
    assert_same(table.to_packed("native"), before)
    assert new.skip_bad_indices
    assert new.version == (2, whole.version.digest)
    packed = table.with_rows(ids, qrt.Table.quantize(rows, bits))
    assert packed.version == table.with_rows(ids, rows).version


def test_uint64_keys_keep_their_bits(rng, device):
    keys = rng.integers(0, 2**64, 100, np.uint64)
    plain = qrt.Table.quantize(floats(rng, 100))
    table = plain.with_lookup(keys=keys)
    picks = rng.integers(0, 100, (6, 4))
    for ids in keys[picks], keys[picks].view(np.int64), keys[picks].tolist():
        assert_same(bags(table, ids, device), bags(plain, picks))
    assert_same(table.keys.view(np.uint64), keys)
    assert_same(table.find_rows([int(keys[3]), 5]), np.int64([3, -1]))
    with pytest.raises(IndexError, match=r"indices\[0, 1\] is 5, an unknown key"):
        bags(table, [[int(keys[0]), 5]], device)
    lenient = table.with_lookup(default_row=9)
    assert_same(bags(lenient, [[int(keys[0]), 5]], device), bags(plain, [[0, 9]]))
    assert (lenient.unknown_keys, lenient.default_row, table.default_row) == (1, 9, None)


def test_keys_come_and_go_through_pickles_and_files(rng, tmp_path):
    table = qrt.Table.quantize(floats(rng, 3), 32).with_lookup(keys=[10, 20, 30], default_row=2)
    rows = floats(rng, 3)
    new = table.with_rows([20, 40], rows[:2]).append(rows[2:], [50]).without_keys([10])
    new.save(tmp_path / "table")
    for copy in new, pickle.loads(pickle.dumps(new)), qrt.Table.load(tmp_path / "table"):
        assert (sorted(copy.keys), copy.version) == ([20, 30, 40, 50], new.version)
        assert_same(qrt.embedding(copy, [20, 40, 50]), rows)
        assert_same(qrt.embedding(copy, [10]), qrt.embedding(table, [30]))
    copy = pickle.loads(pickle.dumps(table))
    assert (copy.keys.tolist(), copy.default_row) == ([10, 20, 30], 2)


def test_a_model_takes_deltas_and_saves_them(rng, device, tmp_path):
    keys = rng.integers(2**63, 2**64, 50, np.uint64)
    users = qrt.Table.quantize(floats(rng, 50), 32).with_lookup(keys=keys, default_row=0)
    items = qrt.Table.quantize(floats(rng, 40))
    model = two_table_model(users, items)
    trained = users.with_rows(keys[:9], floats(rng, 9)).without_keys(keys[9:10])
    qrt.Delta.between(users, trained, "users").save(path := tmp_path / "delta")
    delta = qrt.Delta.load(path)
    assert (delta.name, delta.base, delta.result) == ("users", users.version, trained.version)
    assert (len(delta.ids), delta.rows.rows) == (9, 9)
    assert_same(delta.removed.view(np.uint64), keys[9:10])

    request = keys[:12].reshape(4, 3), np.arange(12).reshape(4, 3)
    live = qrt.LiveModel(model)
    live.apply(delta)
    with pytest.raises(ValueError, match="applied already"):
        live.apply(delta)
    got = live(*request, device=device)
    assert live.model.unknown_keys == 1
    assert_same(got, np.hstack([bags(trained, request[0]), bags(items, request[1])]))

    model.save(tmp_path / "model")
    run_command("qrt", "apply", tmp_path / "model", path, "-o", tmp_path / "model")
    assert_same(qrt.load(tmp_path / "model")(*request), got)
    assert "unknown keys read row 0" in run_command("qrt", "inspect", tmp_path / "model")

    packed = qrt.quantize_model(live.model, [request], table_bits=8).tables["users"]
    assert (packed.bits, packed.default_row) == (8, trained.default_row)
    assert_same(packed.keys, trained.keys)


def test_memory_follows_the_changed_rows():
    script = """
        import numpy as np, qrt
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        rng = np.random.default_rng(0)
        rows = qrt.Table.quantize(np.ones((500, 256), np.float32), 32, device="cpu")
        table = qrt.Table.quantize(np.ones((50_000, 256), np.float32), 32, device="cpu")
        before, versions = resident(), [table]
        for _ in range(10):
            versions.append(versions[-1].with_rows(rng.integers(0, 50_000, 500), rows))
        print((resident() - before) / table.nbytes)
    """
    assert float(run_python(script)) < 0.4


def test_a_device_receives_only_the_changed_rows(rng, opencl, tmp_path):
    table = qrt.Table.quantize(floats(rng, 20_000, 24))
    ids = rng.integers(0, 20_000, (50, 40))
    bags(table, ids, opencl)
    resident = qrt.device_health(opencl).table_bytes
    for _ in range(12):
        table = table.with_rows(ids[rng.integers(50)], floats(rng, 40, 24), device="cpu")
        with qrt.Trace() as trace:
            assert_same(bags(table, ids, opencl), bags(table, ids))
        trace.save(tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        sent = sum(e["args"]["bytes"] for e in events if e["name"] == "send changed rows")
        assert 0 < sent <= 40 * (2 * (32 + 4) + 8)
        assert qrt.device_health(opencl).table_bytes < resident + table.nbytes / 20
