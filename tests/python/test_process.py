"""Threads, forks, placement and the lifetime of objects."""

import contextlib
import ctypes
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, run_python
from test_arguments import BAD_CALLS

import qrt


def test_devices_and_threads():
    assert qrt.devices()[:2] == ["reference", "cpu"]
    before = qrt.get_num_threads()
    try:
        qrt.set_num_threads(3)
        assert qrt.get_num_threads() == 3
    finally:
        qrt.set_num_threads(before)


def test_placement_is_per_call_and_per_thread(table, device):
    qrt.embedding(table, [1], device=device)
    with ThreadPoolExecutor() as pool:
        pool.submit(qrt.embedding, table, [1], device="reference").result()
    assert qrt.last_placement().device == device
    qrt.embedding(table, [1])
    ran_on, reason = qrt.last_placement()
    assert ran_on == "cpu"
    assert reason


def test_the_environment_is_read_at_first_use_and_torch_is_never_imported():
    printed = run_python("""
        import os, sys, qrt
        os.environ["QRT_DEVICE"] = "reference"
        qrt.quantize([1.0], 1, 0).numpy()
        print(qrt.last_placement().device, "torch" in sys.modules)
    """)
    assert printed == "reference False"


def test_threads_share_a_table(table, device, rng):
    indices = rng.integers(0, 12, (64, 20))

    def bag(padding):
        options = {"mode": "mean", "padding_idx": padding, "device": device}
        return np.asarray(qrt.embedding_bag(table, indices, **options))

    want = [bag(padding) for padding in range(12)] * 20
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(bag, list(range(12)) * 20)), want)


def test_calls_release_the_gil(table):
    """With switching off, another thread can run only while a call has let go."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    indices = np.zeros((1, 100_000), np.int32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                qrt.embedding_bag(table, indices, mode="sum", device="reference")
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_can_work():
    printed = run_python("""
        import multiprocessing, numpy as np, qrt
        qrt.set_num_threads(2)
        table = qrt.Table.quantize(np.random.default_rng(0).random((1000, 64)))
        indices = np.arange(1_000_000).reshape(-1, 50) % 1000

        def bag(device):
            return qrt.embedding_bag(table, indices, mode="sum", device=device)

        want = [bag(device) for device in qrt.devices()][0]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map_async(bag, ["cpu", "auto"] * 2).get(60)
        print(all((result == want).all() for result in results))
    """)
    assert printed == "True"


def test_exit_with_live_objects_and_a_busy_daemon_thread():
    printed = run_python("""
        import threading, numpy as np, qrt
        q = qrt.QTensor(np.ones(9, np.uint8), 1, 0)
        kept = [np.from_dlpack(q), q.__dlpack__(), q.to(qrt.devices()[-1])]
        started = threading.Event()

        def work():
            while True:
                qrt.quantize(np.ones(9, np.float32), 1, 0)
                started.set()

        threading.Thread(target=work, daemon=True).start()
        print(started.wait())
    """)
    assert printed == "True"


# Files in PoCL's cache show how far it is: the program is parsed, or its kernel is being compiled.
@pytest.mark.parametrize("progress", ["program.bc", "map_channels"])
def test_exit_while_daemon_threads_wait_on_a_first_compile(opencl, tmp_path, progress):
    script = f"""
        import ctypes, glob, threading, numpy as np, qrt
        # A slow exit handler, which runs after the driver's own, gives the threads time to crash.
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.sleep, ctypes.c_void_p(2), None)
        qrt.devices()

        has_run = threading.Event()

        def work():
            while True:
                qrt.quantize(np.ones(9, np.float32), 1, 0, device="{opencl}")
                has_run.set()

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        while not glob.glob("{tmp_path}/*/*/{progress}") and not has_run.wait(0.002):
            pass
    """
    run_python(script, POCL_CACHE_DIR=str(tmp_path))


SMALL_WORK = """
    import numpy as np, qrt
    from pathlib import Path

    def libraries():
        return {line.split()[-1] for line in Path("/proc/self/maps").open() if ".so" in line}

    qrt.set_num_threads(1)
    graph, x = qrt.Graph(), np.ones((32, 1024), np.float32)
    weights = graph.add_constant("w", qrt.QTensor(np.ones((1024, 1024), np.int8), 1, 0))
    inputs = [graph.add_input("x", "float32", "32, 1024"), weights]
    graph.add_output("y", graph.add_node("linear", inputs))
    model = qrt.Model(graph)
    table = qrt.Table.quantize(x, method="minmax", device="cpu")
    group, indices = qrt.TableGroup([table, table]), np.zeros((64, 50), np.int32)
    before = libraries()
"""


@pytest.mark.parametrize(
    "call", ["model(x)", "qrt.embedding(table, indices)", "group(indices, mode='sum')"]
)
def test_auto_loads_no_driver_until_small_requests_add_up(opencl, call):
    script = f"""
    def loads_a_driver(requests):
        for _ in range(requests):
            {call}
        return libraries() != before

    print(loads_a_driver(3), loads_a_driver(2000))
    """
    assert run_python(SMALL_WORK + script) == "False True"


@pytest.mark.parametrize("call", ["model.warm_up(x)", "group.warm_up([[0], [0]], mode='sum')"])
def test_a_warm_up_loads_the_drivers_at_once(opencl, call):
    assert run_python(f"{SMALL_WORK}\n    {call}\n    print(libraries() != before)") == "True"


@pytest.mark.parametrize(("parent", "child"), [("cpu", "opencl:0"), ("auto", "before a fork")])
def test_a_child_has_opencl_only_if_the_parent_kept_to_the_cpu(opencl, parent, child):
    printed = run_python(f"""
        import os, numpy as np, qrt
        table = qrt.Table.quantize(np.ones((20_000, 64), np.float32), device="{parent}")
        for _ in range(200):
            qrt.embedding_bag(table, np.zeros((5000, 50), np.int32), mode="sum", device="{parent}")
        if os.fork() == 0:
            try:
                qrt.embedding(table, [1], device="{opencl}")
                print(qrt.last_placement().device)
            except Exception as error:
                print(error)
        else:
            os.wait()
    """)
    assert child in printed
    assert ("fork" in printed) == (parent == "auto")


@pytest.mark.parametrize("view", [lambda q: q.codes, np.asarray, np.from_dlpack])
def test_a_view_keeps_the_array_alive_and_no_longer(view):
    codes = np.arange(4, dtype=np.uint8)
    alive = weakref.ref(codes)
    kept = view(qrt.QTensor(codes, 1, 0))
    del codes
    assert alive() is not None
    del kept
    assert alive() is None


def bytes_from_malloc():
    class Info(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if not mallinfo2:
        pytest.skip("the C library has no mallinfo2")
    mallinfo2.restype = Info
    counts = mallinfo2().counts
    return counts[4] + counts[7]


def growth(measure, work, repeats):
    """Bytes kept for each repeat, once caches are warm."""
    sizes = []
    for _ in range(3):
        for _ in range(repeats):
            work()
        gc.collect()
        # Python keeps thousands of attribute names in a cache that fills slowly.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        sizes.append(measure())
    return np.diff(sizes).min() / repeats


def test_calls_leak_nothing(table):
    indices, weights, x = np.arange(4), np.ones(4), np.ones((2, 4), np.float32)
    out, padding = np.zeros((1, 12), np.float32), np.int64(3)
    in_place = qrt.quantize(x, 0.5, 0)

    def work():
        options = {"mode": "sum", "per_sample_weights": weights, "padding_idx": padding}
        qrt.embedding_bag(table, indices, [0], out=out, **options)
        qrt.TableGroup([table, table])(indices, [0, 1, 4], **options).tolist()
        q = qrt.quantize(x, weights, indices, np.int8, axis=1)
        repr((q.scale, q.zero_point, q.codes, q.to("cpu"), q.dequantize()[0], table))
        qrt.batch_norm(in_place, weights, None, weights, weights, 0, 1, 0, out=in_place)
        for version in (None, (1, 0)):
            q.__dlpack__(max_version=version)
            qrt.Tensor(qrt.Tensor(x).__dlpack__(max_version=version))
        pickle.loads(pickle.dumps(table.with_lookup(compressed_indices_mapping=indices)))
        repr((qrt.Table.quantize(x), qrt.devices(), qrt.last_placement()))
        for call, exception, _ in BAD_CALLS:
            with contextlib.suppress(exception):
                call(table)

    def counts():
        gc.collect()
        watched = (indices, weights, x, out, padding, in_place, table, qrt.Tensor, qrt.QTensor)
        return [sys.getrefcount(item) for item in (*watched, qrt.Table, qrt.TableGroup)]

    work()
    before = counts()
    assert growth(bytes_from_malloc, work, 100) < 16
    tracemalloc.start()
    try:
        assert growth(lambda: tracemalloc.get_traced_memory()[0], work, 100) < 16
    finally:
        tracemalloc.stop()
    assert counts() == before


def test_a_thread_takes_its_stream_with_it(table):
    def work():
        thread = threading.Thread(target=qrt.embedding, args=(table, [1]))
        thread.start()
        thread.join()

    assert growth(bytes_from_malloc, work, 200) < 64
