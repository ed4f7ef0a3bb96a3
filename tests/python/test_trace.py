import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import qrt


def ops_in(trace, path):
    trace.save(path)
    return [e for e in json.loads(path.read_text())["traceEvents"] if e.get("cat") == "op"]


def pool(table, label=None, device="cpu"):
    qrt.set_label(label)
    qrt.embedding_bag(table, [[1, 2]], mode="sum", device=device)
    qrt.set_label(None)


def test_a_trace_holds_the_ops_of_its_block_on_every_thread(table, device, tmp_path):
    label = 'a "name"\n\N{SNOWMAN}'
    pool(table, "before")
    with qrt.Trace() as trace, ThreadPoolExecutor(1) as other:
        pool(table, device=device)
        other.submit(pool, table, label).result()
    pool(table, "after")
    ours, theirs = ops_in(trace, tmp_path / "trace.json")
    assert (ours["name"], ours["args"]["device"]) == ("embedding_bag", device)
    assert (theirs["name"], theirs["args"]["op"]) == (label, "embedding_bag")
    assert ours["pid"] != theirs["pid"]
    assert trace.dropped == 0


def test_a_trace_that_is_full_or_misused_says_so(table, tmp_path):
    with qrt.Trace(max_events=1) as trace:
        pool(table)
        with pytest.raises(ValueError, match="already recording"), qrt.Trace():
            pass
    assert trace.dropped > 0
    with pytest.raises(ValueError, match="max_events is -1"):
        qrt.Trace(-1)
    with pytest.raises(qrt.Error, match="missing"):
        trace.save(tmp_path / "missing" / "trace.json")
