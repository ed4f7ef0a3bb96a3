"""New versions and delta files, in a server that keeps answering."""

import numpy as np
from clients import ROWS, bits, eventually, infer, oracle, ranker, ranker_request, write_delta
from command import serving
from hold_load import hold_load
from serving.triton import Triton, parameters

REQUEST = ranker_request(np.random.default_rng(0), 5, rows=50)


def answers_as(server, name, model):
    return bits(infer(server, "http", name, REQUEST)) == bits(oracle(model, **REQUEST))


def test_no_request_is_lost_under_load(triton):
    counts, _ = hold_load(triton, seconds=8, rate=400, change_seconds=0.05)
    triton.unload("ranker")
    assert all(counts[key] for key in ("answered", "refused", "deltas", "versions")), counts


def test_deltas_apply_in_their_own_order_and_again_after_a_reload(triton, serve, tmp_path):
    def count(outcome):
        return triton.counts("qrt_deltas_total", model=name, outcome=outcome)[0]

    (deltas := tmp_path / "deltas").mkdir()
    first = ranker()
    name = serve(first, parameters(deltas=deltas))
    second = write_delta(first, "item", tmp_path / "late.safetensors", 1)
    third = write_delta(second, "item", deltas / "early.safetensors", 2)
    whole = (tmp_path / "late.safetensors").read_bytes()
    (deltas / "late.safetensors").write_bytes(whole[:-9])
    eventually(lambda: count("refused") >= 2)
    assert answers_as(triton, name, first)
    (deltas / "late.safetensors").write_bytes(whole)
    eventually(lambda: count("applied") == 2)
    assert answers_as(triton, name, third)
    triton.unload(name)
    eventually(lambda: not triton.counts("qrt_deltas_total", model=name))
    triton.load(name)
    assert answers_as(triton, name, third)


def test_unknown_keys_are_counted_across_deltas(triton, serve, tmp_path):
    model = ranker(keys=np.arange(ROWS) + 50, default_row=0)
    name = serve(model, parameters(deltas=tmp_path))
    assert answers_as(triton, name, model)
    unknown = len(REQUEST["values"])
    eventually(lambda: sum(triton.counts("qrt_unknown_ids_total", model=name)) == unknown)
    model = write_delta(model, "user", tmp_path / "1.safetensors")
    eventually(lambda: triton.counts("qrt_deltas_total", model=name, outcome="applied") == [1])
    assert answers_as(triton, name, model)
    unknown += REQUEST["lengths"][5:].sum()
    eventually(lambda: sum(triton.counts("qrt_unknown_ids_total", model=name)) == unknown)


def test_a_polling_server_takes_up_a_new_version(tmp_path):
    with Triton(tmp_path, "--model-control-mode=poll", "--repository-poll-secs=1") as server:
        old, new = ranker(1), ranker(2)
        server.save("ranker", old)
        eventually(lambda: server.counts("qrt_device_seconds_total", model="ranker"))
        eventually(lambda: isinstance(infer(server, "http", "ranker", REQUEST), dict))
        assert answers_as(server, "ranker", old)
        server.save("ranker", new, version=2)
        eventually(lambda: answers_as(server, "ranker", new))


def test_the_command_watches_for_deltas(tmp_path):
    (tmp_path / "deltas").mkdir()
    model = ranker()
    model.save(tmp_path / "file")
    with serving(tmp_path / "file", "--name", "r", "--deltas", tmp_path / "deltas") as server:
        model = write_delta(model, "tag", tmp_path / "deltas/1.safetensors")
        eventually(lambda: answers_as(server, "r", model))
