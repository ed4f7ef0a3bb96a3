"""The backend in a real Triton."""

import subprocess
import sys

import numpy as np
import pytest
from clients import (
    ROWS,
    WAIT,
    bits,
    eventually,
    infer,
    infer_together,
    oracle,
    ranker,
    ranker_request,
)
from serving.triton import BUILD, RefusedError, parameters

import qrt


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def one_node(op, attributes, shape="batch, 3", **options):
    graph = qrt.Graph()
    if "batch" in shape:
        graph.add_size("batch")
    x = graph.add_input("x", "float32", shape)
    graph.add_output("y", graph.add_node(op, [x], attributes, **options))
    return qrt.Model(graph)


def test_the_configuration_comes_from_the_file(triton, serve):
    metadata = triton.call(f"models/{serve(ranker())}")
    assert [tuple(port.values()) for port in metadata["inputs"] + metadata["outputs"]] == [
        ("dense", "FP32", [-1, 8]),
        ("values", "INT64", [-1]),
        ("lengths", "INT32", [-1]),
        ("scores", "FP32", [-1, 56]),
        ("total", "FP32", [-1]),
    ]


@pytest.mark.parametrize("batch", [0, 1, 7, 5000])
def test_a_reply_has_the_oracles_bits(triton, serve, protocol, rng, batch):
    model, request = ranker(), ranker_request(rng, batch)
    name, wanted = serve(model), oracle(model, **request)
    assert bits(infer(triton, protocol, name, request)) == bits(wanted)
    assert bits(infer(triton, protocol, name, request, ["total"])) == bits(
        {"total": wanted["total"]}
    )


def test_requests_are_joined_and_a_bad_one_fails_alone(triton, serve, protocol, rng):
    model, requests = ranker(), [ranker_request(rng) for _ in range(16)]
    requests[3]["values"][0] = ROWS
    requests[6]["lengths"][0] += 1
    requests[7]["values"] = np.append(requests[7]["values"], 0)
    requests[9]["dense"] = np.zeros((99, 8), np.float32)
    name = serve(model, WAIT)
    for i, reply in enumerate(infer_together(triton, protocol, name, requests)):
        if i in (3, 6, 7, 9):
            with pytest.raises((IndexError, ValueError)) as alone:
                oracle(model, **requests[i])
            assert str(alone.value) in reply.message()
            assert reply.status() in ("400", "StatusCode.INVALID_ARGUMENT")
        else:
            assert bits(reply) == bits(oracle(model, **requests[i]))
    statistics = triton.statistics(name)
    assert statistics["inference_stats"]["fail"]["count"] == 4
    assert statistics["execution_count"] < statistics["inference_count"] == 12


def test_a_model_that_mixes_its_samples_runs_requests_one_by_one(triton, serve, rng):
    model = one_node("softmax", {"axis": 0}, name="across")
    name = serve(model, WAIT)
    requests = [{"x": rng.standard_normal((2, 3), np.float32)} for _ in range(6)]
    for request, reply in zip(
        requests, infer_together(triton, "grpc", name, requests), strict=True
    ):
        assert bits(reply) == bits(oracle(model, **request))
    assert triton.statistics(name)["execution_count"] == 6
    assert r"the softmax \"across\" is not proved" in triton.log.read_text()


def test_tritons_own_batcher_can_be_chosen(triton, serve, protocol, rng):
    model = one_node("sum", {"axes": [1]})
    name = serve(model, f"max_batch_size: 64\n{WAIT}")
    requests = [{"x": rng.standard_normal((n, 3), np.float32)} for n in range(1, 7)]
    replies = infer_together(triton, protocol, name, requests)
    for request, reply in zip(requests, replies, strict=True):
        assert bits(reply) == bits({"y": oracle(model, **request)["y"][:, None]})
    assert triton.statistics(name)["execution_count"] < 6


def test_scalars_have_one_element_and_codes_become_floats(triton, serve, protocol):
    name = serve(one_node("quantize", {}, "", dtype="uint8", scale=0.5, zero_point=3))
    reply = infer(triton, protocol, name, {"x": np.float32([1.4])})
    assert bits(reply) == bits({"y": np.float32([1.5])})


@pytest.mark.parametrize(
    "config, words",
    [
        (parameters(thread=2), 'unknown parameter "thread"'),
        (parameters(threads="many"), 'threads is "many"; it must be a whole number from 1 to 1024'),
        (parameters(deadline=0), "positive number of seconds"),
        (parameters(device="opencl:63"), "opencl:63"),
        ('input { name: "z" data_type: TYPE_FP32 dims: 1 }', 'lists the input "z"'),
        ('default_model_filename: "missing"', "No such file"),
        ("max_batch_size: 8", "remove max_batch_size"),
        (parameters(store="redis://:secret@127.0.0.1:0"), "set QRT_VALKEY_PASSWORD"),
    ],
    ids=range(8),
)
def test_a_wrong_configuration_is_refused(serve, config, words):
    with pytest.raises(RefusedError, match=words):
        serve(one_node("relu", {}, "2, 3"), config)


def test_a_damaged_version_leaves_the_last_one_serving(triton, serve, rng):
    model, request = ranker(), ranker_request(rng)
    name = serve(model)
    file = triton.save(name, ranker(1), version=2) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(RefusedError, match=r"model\.safetensors"):
        triton.load(name)
    assert bits(infer(triton, "http", name, request)) == bits(oracle(model, **request))


def test_the_memory_limit_refuses_only_the_large_request(triton, serve, rng):
    model = ranker()
    name = serve(model, parameters(memory_limit=20_000, threads=1) + WAIT)
    requests = [ranker_request(rng, batch) for batch in (20, 20, 200, 20, 20)]
    replies = infer_together(triton, "http", name, requests)
    assert "limit" in replies.pop(2).message()
    del requests[2]
    assert [bits(reply) for reply in replies] == [bits(oracle(model, **x)) for x in requests]


def test_instances_share_the_tables(triton, serve, rng):
    model = ranker(rows=400_000)
    before = triton.resident_bytes()
    name = serve(model, "instance_group { kind: KIND_CPU count: 6 }" + parameters(device="cpu"))
    requests = [ranker_request(rng) for _ in range(24)]
    replies = infer_together(triton, "grpc", name, requests)
    assert [bits(reply) for reply in replies] == [bits(oracle(model, **x)) for x in requests]
    assert triton.resident_bytes() - before < 2 * sum(t.nbytes for t in model.tables.values())


def test_metrics_count_time_saturation_and_unknown_ids(triton, serve, rng):
    name = serve(ranker(skip_bad_indices=True))
    request = ranker_request(rng, 2)
    request["lengths"][:] = 1
    request["values"] = np.int64([0, 1, -1, ROWS, 2, 3])
    request["dense"][0, :3] = 100
    for _ in range(2):
        infer(triton, "http", name, request)
    eventually(lambda: triton.counts("qrt_unknown_ids_total", model=name, table="item") == [4])
    assert sum(triton.counts("qrt_unknown_ids_total", model=name)) == 4
    assert triton.counts("qrt_saturated_values_total", model=name, node="dense_codes") == [6]
    assert triton.counts("qrt_quantized_values_total", model=name, node="dense_codes") == [32]
    assert 0 < triton.counts("qrt_device_seconds_total", model=name, device="cpu")[0] < 10
    assert triton.counts("qrt_device_seconds_total", model=name, device="reference") == [0]


def test_a_device_is_timed_and_its_failure_loses_no_request(triton, serve, rng):
    """No driver can meet a deadline of a nanosecond."""
    model, requests = ranker(), [ranker_request(rng, 2000) for _ in range(6)]
    wanted = [bits(oracle(model, **request)) for request in requests]
    sound = serve(model, parameters(device="opencl:0"))
    failing = serve(model, parameters(device="opencl:0", deadline=1e-9))
    for name in (sound, failing):
        assert [bits(reply) for reply in infer_together(triton, "grpc", name, requests)] == wanted
    eventually(lambda: triton.counts("qrt_fallbacks_total", model=failing, device="opencl:0")[0])
    assert triton.counts("qrt_device_seconds_total", model=sound, device="opencl:0")[0] > 0
    assert triton.counts("qrt_fallbacks_total", model=sound, device="opencl:0") == [0]
    assert "cpu takes over from opencl:0" in triton.log.read_text()


OLD_TRITON = r"""
#include <stdio.h>
void *TRITONBACKEND_ApiVersion(unsigned *major, unsigned *minor)
{ *major = 1; *minor = 9; return 0; }
void *TRITONSERVER_ErrorNew(int code, const char *message) { puts(message); return stdout; }
"""
INITIALIZE = """
import ctypes, sys
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
# ctypes itself would insist on every function of the API.
backend = ctypes.CDLL(sys.argv[2], handle=libc.dlopen(sys.argv[2].encode(), 1))
backend.TRITONBACKEND_Initialize(None)
"""


def test_an_older_api_is_refused(tmp_path):
    old, backend = tmp_path / "old.so", BUILD / "lib/triton/qrt/libtriton_qrt.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", old], input=OLD_TRITON.encode(), check=True
    )
    said = subprocess.check_output([sys.executable, "-c", INITIALIZE, old, backend], text=True)
    assert "this Triton has backend API 1.9; qrt needs 1.19" in said
