"""Tables that stay in their file or in a store."""

from contextlib import closing

import numpy as np
import pytest
from clients import KEYS, bits, eventually, infer, oracle, ranker, ranker_request
from command import serving
from local_stores import Server
from serving.triton import parameters

import qrt

REQUEST = ranker_request(np.random.default_rng(0), 2) | {
    "values": np.arange(10, 16),
    "lengths": np.ones(6, np.int32),
}


@pytest.fixture
def stored(tmp_path):
    """A store, and a ranker that has its tables there."""
    model = ranker()
    model.save(tmp_path / "whole")
    with closing(Server()) as store:
        qrt.push(tmp_path / "whole", store.url)
        for key in KEYS:
            model = model.with_table(key, qrt.Table.connect(store.url, key))
        yield store, model


def assert_second_request_hits(triton, name):
    for _ in range(2):
        assert bits(infer(triton, "grpc", name, REQUEST)) == bits(oracle(ranker(), **REQUEST))
    eventually(lambda: triton.counts("qrt_cache_hits_total", model=name) == [2, 2, 2])
    assert triton.counts("qrt_cache_misses_total", model=name) == [2, 2, 2]


def test_tables_stay_in_the_file(triton, serve):
    assert_second_request_hits(triton, serve(ranker(), parameters(cache_bytes=1 << 20)))


def test_tables_come_from_a_store_whose_loss_fails_only_what_needs_it(triton, serve, stored):
    store, model = stored
    name = serve(model, parameters(store=store.url))
    assert_second_request_hits(triton, name)
    store.kill()
    uncached = infer(triton, "grpc", name, REQUEST | {"values": np.arange(20, 26)})
    assert uncached.status() == "StatusCode.UNAVAILABLE"
    assert bits(infer(triton, "grpc", name, REQUEST)) == bits(oracle(ranker(), **REQUEST))


def test_the_command_takes_a_store(stored, tmp_path):
    store, model = stored
    model.save(tmp_path / "r")
    with serving(tmp_path / "r", "--store", store.url, "--cache-bytes", "1000000") as server:
        assert bits(infer(server, "http", "r", REQUEST)) == bits(oracle(ranker(), **REQUEST))
