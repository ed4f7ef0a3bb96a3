"""Tables in real servers on the loopback interface. The cluster's own faults are in
test_valkey_cluster.py."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import local_stores
import numpy as np
import pytest
from local_stores import wait_until
from support import assert_same, lookup_model, run_command

import qrt

pytestmark = pytest.mark.skipif(not local_stores.program("server"), reason="no server is installed")

ROWS, DIM = 3000, 24
EVERY_ROW = np.arange(ROWS)


@pytest.fixture
def store():
    with local_stores.server() as server:
        yield server


def weights(rng, rows=ROWS):
    return rng.standard_normal((rows, DIM), np.float32)


@pytest.fixture
def table(rng):
    return qrt.Table.quantize(weights(rng), method="minmax")


@pytest.fixture
def push(tmp_path):
    def push_it(what, url):
        what.save(tmp_path / "pushed")
        qrt.push(tmp_path / "pushed", url)

    return push_it


def connect(store, **options):
    return qrt.Table.connect(store.url, "table", **{"poll_interval": 0.02, **options})


def rows_of(table, ids=EVERY_ROW):
    return np.asarray(qrt.embedding(table, ids))


def wait_for_rows(remote, table, ids=EVERY_ROW):
    wait_until(lambda: np.array_equal(rows_of(remote, ids), rows_of(table, ids)))


def test_the_command_uploads_every_table_of_a_model(rng, table, store, tmp_path):
    other = qrt.Table.quantize(weights(rng), bits=4)
    path = tmp_path / "model.safetensors"
    lookup_model(table, other).save(path)
    printed = run_command("qrt", "push", path, store.url)
    assert printed == "table0: 93.8 KiB sent\ntable1: 46.9 KiB sent\n"
    assert "already there" in run_command("qrt", "push", path, store.url, "--table", "table1")
    run_command("qrt", "push", path, store.url, "--table", "table1", "--name", "other")
    assert "table0" in run_command("qrt", "push", path, store.url, "--table", "x", status=1)
    for name, want in {"table0": table, "table1": other, "other": other}.items():
        assert_same(rows_of(qrt.Table.connect(store.url, name, cache_bytes=50_000)), rows_of(want))
    with pytest.raises(ValueError, match='table "absent": the store has no such table'):
        qrt.Table.connect(store.url, "absent")


def test_a_model_file_refers_to_a_table_by_name(rng, table, store, push, tmp_path):
    push(table, store.url)
    model, path = lookup_model(table, table), tmp_path / "model.safetensors"
    remote = connect(store)
    model.with_table("table0", remote).with_table("table1", remote).save(path)
    assert path.stat().st_size < 4000
    bags = rng.integers(0, ROWS, (2, 16, 3))
    loaded = qrt.load(path, store=store.url, cache_bytes=1 << 20)
    assert_same(loaded(*bags), model(*bags))
    assert loaded.tables["table0"].cache_stats["rows_fetched"] == len(np.unique(bags))

    inputs = []
    for i, bag in enumerate(bags):
        np.save(tmp_path / f"{i}.npy", bag)
        inputs += ["--input", f"bags{i}={tmp_path}/{i}.npy"]
    run_command("qrt", "run", path, *inputs, "--store", store.url, "-o", tmp_path)
    assert_same(np.load(tmp_path / "pooled.npy"), model(*bags))
    assert "table1" in run_command("qrt", "inspect", path, "--store", store.url)

    connections = store("INFO", "stats").split(b"total_connections_received:")[1].split()[0]
    with pytest.raises(qrt.Error, match=f'table "table" in {store.url}'):
        qrt.load(path)
    assert b"received:%d\r" % (int(connections) + 1) in store("INFO", "stats")
    push(qrt.Table.quantize(np.ones((5, 3))), store.url)
    with pytest.raises(qrt.Error, match="dim 3"):
        qrt.load(path, store=store.url)


def test_passwords_stay_out_of_errors_and_files(table, push, tmp_path, monkeypatch):
    with local_stores.server(password="se@cret/1") as store:
        place = store.url.removeprefix("redis://")
        push(table, f"redis://:se%40cret%2F1@{place}/2")
        remote = qrt.Table.connect(f"valkey://default:se@cret/1@{place}/2", "table")
        assert_same(rows_of(remote), rows_of(table))
        lookup_model(remote).save(tmp_path / "model")
        said = [(tmp_path / "model").read_text("latin-1"), repr(remote), remote.location]
        for url, words in {
            store.url: "needs a password",
            f"redis://:no-secret@{place}": "refused the user or the password",
            f"redis://:secret@{place}x": "the URL must be",
            f"rediss://:secret@{place}": "TLS",
            f"http://:secret@{place}": "must start with",
        }.items():
            with pytest.raises((ValueError, qrt.Error), match=words) as error:
                qrt.Table.connect(url, "table")
            said += [
                str(error.value),
                run_command("qrt", "push", tmp_path / "pushed", url, status=1),
            ]
            said += [run_command("qrt", "push", url, tmp_path / "pushed", status=2)]
        assert not [text for text in said if "cret" in text]
        monkeypatch.setenv("QRT_VALKEY_PASSWORD", "se@cret/1")
        assert qrt.Table.connect(f"{store.url}/2").rows == ROWS


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda store, key: store("DEL", key), "row 1 is missing"),
        (lambda store, key: store("SET", key, store("GET", key)[:50]), "row 1 has 14 bytes"),
        (lambda store, key: store("SETRANGE", key, 36, bytes(36)), "row 1 is damaged"),
        (lambda store, key: store("SET", key, store("GET", key)[36:]), "row 1 is damaged"),
    ],
)
def test_a_lost_or_wrong_row_is_an_error(table, store, push, harm, words):
    push(table, store.url)
    (key,) = store("KEYS", "*:r0")
    remote = connect(store)
    harm(store, key)
    with pytest.raises(qrt.Error, match=words):
        rows_of(remote, [1, 2999])
    assert remote.cache_stats["failed_fetches"] == 1
    assert_same(rows_of(remote, [2999]), rows_of(table, [2999]))
    store("DEL", key)
    push(table, store.url)
    assert_same(rows_of(remote), rows_of(table))


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["stalled", "down"])
def test_hits_go_on_while_misses_meet_their_deadline(table, store, push, fault):
    push(table, store.url)
    remote = connect(store, deadline=1)
    hot = rows_of(remote, EVERY_ROW[:100])
    store.process.send_signal(fault)
    os.waitid(os.P_PID, store.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    with ThreadPoolExecutor() as pool:
        started, miss = time.monotonic(), pool.submit(rows_of, remote, [5, 2000])
        wait_until(lambda: remote.cache_stats["misses"] > 100)
        assert_same(rows_of(remote, EVERY_ROW[:100]), hot)
        assert not miss.done()
        with pytest.raises(qrt.Error, match=f"deadline of 1 s: 127.0.0.1:{store.port}"):
            miss.result()
    assert 1 <= time.monotonic() - started < 10
    if fault == signal.SIGSTOP:
        store.process.send_signal(signal.SIGCONT)
    else:
        store.start()
        with pytest.raises(qrt.Error, match="missing"):
            rows_of(remote)
        push(table, store.url)
        wait_until(lambda: not is_missing(remote))
    assert_same(rows_of(remote), rows_of(table))


def is_missing(remote):
    try:
        rows_of(remote)
    except qrt.Error as error:
        assert "missing" in str(error)
        return True
    return False


def test_another_kind_of_server_is_refused():
    def answer():
        with listener.accept()[0] as line:
            line.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            while line.recv(1000):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(qrt.Error, match="does not speak the protocol"):
            qrt.Table.connect(f"redis://127.0.0.1:{listener.getsockname()[1]}", deadline=5)


def test_an_upload_resumes_and_is_never_seen_half_done(rng, table, store, push, tmp_path):
    push(table, store.url)
    remote = connect(store, cache_bytes=40_000)
    larger = qrt.Table.quantize(weights(rng, 400_000), method="minmax")
    larger.save(tmp_path / "larger")
    store("CONFIG", "SET", "maxmemory", "8mb")
    assert "OOM" in run_command("qrt", "push", tmp_path / "larger", store.url, status=1)
    assert_same(rows_of(connect(store)), rows_of(table))
    store("CONFIG", "SET", "maxmemory", "0")

    old, new = rows_of(table), rows_of(larger)
    with ThreadPoolExecutor() as pool:
        pushing = pool.submit(run_command, "qrt", "push", tmp_path / "larger", store.url)
        while np.array_equal(got := rows_of(remote), old):
            assert not pushing.done() or pushing.result()
        assert_same(got, new)
        assert "already there" in pushing.result()
    assert connect(store).rows == 400_000
    retired = [key for key in store("KEYS", "*:r0") if store("TTL", key) > 0]
    assert len(retired) == 1


def test_deltas_reach_the_cache_and_tear_no_row(rng, table, store, push):
    push(table, store.url)
    remote, versions, stop = connect(store), [rows_of(table)], threading.Event()

    def read():
        while not stop.wait(0.002):
            got = rows_of(remote)
            assert np.any([(got == version).all(axis=1) for version in versions], axis=0).all()

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(5):
                updated = table.with_rows(rng.choice(ROWS, 100), weights(rng, 100))
                updated = updated.append(weights(rng, 200))
                versions.append(rows_of(updated))
                delta = qrt.Delta.between(table, updated)
                push(delta, store.url)
                wait_for_rows(remote, table := updated)
        finally:
            stop.set()
        for reader in readers:
            reader.result()
    fetched = remote.cache_stats["rows_fetched"]
    updated = table.with_rows([1, 2], weights(rng, 2))
    push(qrt.Delta.between(table, updated), store.url)
    wait_for_rows(remote, updated)
    assert remote.cache_stats["rows_fetched"] - fetched < 10
    assert remote.is_outdated
    assert_same(connect(store).dequantize(), updated.dequantize())
    with pytest.raises(ValueError, match="delta"):
        push(delta, store.url)


def test_a_stopped_delta_must_be_finished_before_another(rng, table, store, push):
    push(table, store.url)
    one, other = (table.with_rows([i, 2999], weights(rng, 2)) for i in (1, 2))
    store("ACL", "SETUSER", "default", "-setrange")
    with pytest.raises(qrt.Error, match="NOPERM"):
        push(qrt.Delta.between(table, one), store.url)
    store("ACL", "SETUSER", "default", "+setrange")
    with pytest.raises(ValueError, match="another delta is partly applied"):
        push(qrt.Delta.between(table, other), store.url)
    push(qrt.Delta.between(table, one), store.url)
    assert_same(rows_of(connect(store)), rows_of(one))


def test_keys_come_and_go(rng, table, store, push):
    keys = rng.permutation(np.unique(rng.integers(-(2**63), 2**63 - 1, 2 * ROWS)))
    table = table.with_lookup(keys=keys[:ROWS], default_row=2500)
    push(table, store.url)
    clients = [connect(store)]
    assert_same(rows_of(clients[0], keys), rows_of(table, keys))
    for first in (0, 100):
        written = np.r_[keys[1000:1050], keys[ROWS + first : ROWS + first + 100]]
        updated = table.without_keys(keys[first : first + 70]).with_rows(written, weights(rng, 150))
        push(qrt.Delta.between(table, updated), store.url)
        table = updated
        clients.append(connect(store))
        assert_same(rows_of(clients[-1], keys), rows_of(table, keys))
        assert clients[-1].version.digest == table.version.digest
        for client in clients:
            wait_for_rows(client, table, keys[200:ROWS])


def test_an_upload_with_other_keys_is_never_read_under_the_old_ones(table, store, push, tmp_path):
    push(table.with_lookup(keys=EVERY_ROW), store.url)
    remote = connect(store, cache_bytes=0)
    assert not remote.is_outdated
    push(table.with_lookup(keys=EVERY_ROW[::-1]), store.url)
    wait_until(lambda: remote.is_outdated)
    assert_same(rows_of(remote), rows_of(table))
    assert_same(rows_of(connect(store)), rows_of(table)[::-1])
    with pytest.raises(ValueError, match="other keys"):
        lookup_model(remote.with_lookup(keys=EVERY_ROW + 1)).save(tmp_path / "model")


def test_a_pruned_table_keeps_its_mapping(rng, table, store, push):
    table = table.with_lookup(compressed_indices_mapping=rng.integers(-1, ROWS, 9000))
    push(table, store.url)
    updated = table.append(weights(rng, 5))
    push(qrt.Delta.between(table, updated), store.url)
    assert_same(rows_of(connect(store), np.arange(9005)), rows_of(updated, np.arange(9005)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_has_its_own_connections_and_sees_updates(rng, table, store, push):
    push(table, store.url)
    remote, updated = connect(store), table.with_rows([7], weights(rng, 1))
    old, new = rows_of(remote, [7]), rows_of(updated)

    def rows():
        return np.asarray(qrt.embedding(remote, EVERY_ROW, device="cpu"))

    if not (child := os.fork()):
        try:
            wait_until(lambda: np.array_equal(rows(), new))
            os._exit(0)
        finally:
            os._exit(1)
    assert_same(rows()[7:8], old)
    push(qrt.Delta.between(table, updated), store.url)
    assert os.waitpid(child, 0)[1] == 0
