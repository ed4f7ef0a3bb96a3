"""A cluster of three primaries and three replicas, which the tests reshard and then break."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import local_stores
import numpy as np
import pytest
from local_stores import HOST
from support import assert_same

import qrt

pytestmark = pytest.mark.skipif(not local_stores.program("server"), reason="no server is installed")


@pytest.fixture(scope="module")
def table():
    weights = np.random.default_rng(0).standard_normal((20_000, 64), np.float32)
    return qrt.Table.quantize(weights, method="minmax")


@pytest.fixture(scope="module")
def cluster(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "table.safetensors"
    table.save(path)
    with local_stores.cluster() as started:
        qrt.push(path, started.url)
        yield started


def check(remote, table):
    ids = np.arange(0, table.rows, 50)
    assert_same(qrt.embedding(remote, ids), qrt.embedding(table, ids))


def errors_of(node, code):
    stats = node("INFO", "errorstats").split(b"errorstat_%b:count=" % code)
    return int(stats[1].split()[0]) if stats[1:] else 0


def test_each_row_is_asked_of_its_owner(cluster, table):
    for node in (*cluster.primaries, cluster.replicas[0]):
        check(qrt.Table.connect(node.url, cache_bytes=0, deadline=20), table)
    assert all(node("DBSIZE") > 5 for node in cluster.primaries)
    assert not any(errors_of(node, b"MOVED") for node in cluster.primaries)


def test_redirections_are_followed_while_slots_move(cluster, table, tmp_path):
    remote = qrt.Table.connect(cluster.url, cache_bytes=0, deadline=20)
    source = next(node for node in cluster.primaries if node("KEYS", "*:head"))
    target = next(node for node in cluster.primaries if node is not source)
    source_id, target_id = source("CLUSTER", "MYID"), target("CLUSTER", "MYID")
    for key in [*source("KEYS", "*:r*")[:3], *source("KEYS", "*:head")]:
        slot = source("CLUSTER", "KEYSLOT", key)
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        check(remote, table)
        keys = source("CLUSTER", "GETKEYSINSLOT", slot, 100)
        source("MIGRATE", HOST, target.port, "", 0, 5000, "KEYS", *keys)
        check(remote, table)
        check(qrt.Table.connect(cluster.url, cache_bytes=0, deadline=20), table)
        for node in (target, source):
            node("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        check(remote, table)
    assert errors_of(source, b"ASK") > 0
    assert errors_of(source, b"MOVED") > 0

    updated = table.with_rows([1, 7001], np.ones((2, 64), np.float32))
    qrt.Delta.between(table, updated).save(tmp_path / "delta")
    qrt.push(tmp_path / "delta", cluster.url)
    assert_same(qrt.embedding(remote, [1, 7001]), qrt.embedding(updated, [1, 7001]))


def test_a_request_leaves_a_silent_primary_for_its_replica(cluster, table):
    remote = qrt.Table.connect(cluster.url, cache_bytes=0, deadline=60)
    check(remote, table)
    cluster.primaries[1].process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, cluster.primaries[1].process.pid, os.WSTOPPED)
    check(remote, table)
    assert cluster.replicas[1]("ROLE")[0] == b"master"


def test_requests_wait_for_the_replica_of_a_killed_primary(cluster, table):
    """This primary is the one in the URL."""
    remote = qrt.Table.connect(cluster.url, cache_bytes=0, deadline=60)
    check(remote, table)
    cluster.primaries[0].kill()
    with ThreadPoolExecutor() as pool:
        for request in [pool.submit(check, remote, table) for _ in range(3)]:
            request.result()
    assert cluster.replicas[0]("ROLE")[0] == b"master"
    both = f"{cluster.url},{cluster.primaries[2].url.removeprefix('redis://')}"
    check(qrt.Table.connect(both, cache_bytes=0, deadline=20), table)
