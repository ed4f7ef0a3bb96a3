"""Plans, budgets, warm-up, deadlines and the log. What changes the process runs in a new one."""

import json
import textwrap

import pytest
from support import run_python

import qrt

SET_UP = """
import logging, math, sys, time
import numpy as np
import qrt

rng = np.random.default_rng(0)
tables = [qrt.Table.quantize(rng.standard_normal((256, 24), np.float32), device="cpu")
          for _ in range(4)]
group = qrt.TableGroup(tables)
lengths = np.repeat([1, 9, 1, 5], 50)
call = {"indices": rng.integers(0, 256, lengths.sum()), "lengths": lengths, "mode": "sum"}
want = np.asarray(group(**call, device="reference"))
"""


@pytest.fixture
def serve(opencl, tmp_path):
    """Runs a script with two OpenCL devices, which a slow CPU makes attractive."""
    profile = tmp_path / "profile.json"
    profile.write_text(json.dumps({"cpu": {"values_per_second": 1}}))
    settings = {"QRT_PROFILE": str(profile), "POCL_DEVICES": "pthread pthread"}
    if run_python("import qrt; print(len(qrt.devices()))", **settings) != "4":
        pytest.skip("there are not two OpenCL devices")
    return lambda source: run_python(SET_UP + textwrap.dedent(source), **settings).splitlines()


def test_a_plan_for_described_gpus():
    tables = [(40_000_000, 128, 8, 3), (1000, 128, 8, 1), (40_000_000, 128, 8, 100)]
    plan = qrt.plan_tables(tables, [8e9])
    assert plan.devices == ("cpu", "opencl:0", "opencl:0")
    assert str(plan).splitlines()[-1].split() == ["cpu", "5.8", "GB", "2.9%", "0"]
    assert "cpu" not in qrt.plan_tables(tables, [8e9, 8e9]).devices
    assert set(qrt.plan_tables(tables, [80e9], budget=0).devices) == {"cpu"}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: qrt.plan_tables([(1, 2, 8)], []), TypeError, "rows, dim, bits, lookups"),
        (lambda: qrt.plan_tables([(1, 2, 7, 1)], []), ValueError, "bits is 7"),
        (lambda: qrt.plan_tables([], []), ValueError, "0 tables"),
        (lambda: qrt.plan_tables([(1, 2, 8, 1)], [1] * 65), ValueError, "65 GPUs"),
        (lambda: qrt.set_table_budget(-1), ValueError, "nbytes is -1"),
        (lambda: qrt.set_table_budget(1, "cpu"), ValueError, "must be opencl:N"),
        (lambda: qrt.set_deadline(0), ValueError, "deadline is 0"),
        (lambda: qrt.set_log_callback(3), TypeError, "callable"),
        (lambda: qrt.device_health("opencl:99"), qrt.Error, "opencl:99|without OpenCL"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_bad_lookups(table):
    group = qrt.TableGroup([table, table])
    with pytest.raises(ValueError, match="1 entries for 2 tables"):
        group.spread([1])
    with pytest.raises(ValueError, match="table 1 has -1 lookups"):
        group.spread([1, -1])


def test_updated_tables_with_keys_stay_on_their_devices(serve):
    assert serve("""
        keys = np.arange(256) << 33
        tables = [table.with_lookup(keys=keys) for table in tables]
        call["indices"] = keys[call["indices"]]
        qrt.set_table_budget(256 * 80)
        for step in range(3):
            group = qrt.TableGroup(tables)
            got, spread = group(**call), "spread" in qrt.last_placement().reason
            same = np.array_equal(got, group(**call, device="reference"))
            print(*group.plan().devices, spread, same)
            rows = rng.standard_normal((8, 24), np.float32)
            tables = [table.with_rows(keys[step::32], rows, device="cpu") for table in tables]
    """) == 3 * ["cpu opencl:0 cpu opencl:1 True True"]


def test_a_budget_spreads_a_group(serve):
    assert serve("""
        qrt.set_table_budget(256 * 32)
        group.warm_up(**call)
        print(*group.plan().devices, qrt.device_health("opencl:1").table_bytes)
        print(np.array_equal(group(**call), want), "spread" in qrt.last_placement().reason)
        qrt.set_table_budget(None)
        other = qrt.TableGroup([tables[0], tables[2]])
        print(*other.plan().devices)
        other.spread([5, 1])
        print(*other.plan().devices)
    """) == [
        "cpu opencl:0 cpu opencl:1 8192",
        "True True",
        "opencl:0 opencl:0",
        "opencl:0 opencl:1",
    ]


def test_a_missed_deadline_is_logged_and_counted(serve):
    """No device pools two million rows within a nanosecond."""
    lines = serve("""
        def fail_and_revive():
            qrt.set_deadline(1e-9)
            assert np.array_equal(group(**call), want)
            health = qrt.device_health("opencl:0")
            print(health.failed, health.fallbacks, health.missed_deadlines)
            qrt.set_deadline(math.inf)
            while qrt.device_health("opencl:0").failed:
                try:
                    qrt.revive_device("opencl:0")
                except qrt.Error:
                    time.sleep(0.01)

        call = {"indices": rng.integers(0, 256, (400, 5000)), "mode": "sum"}
        want = np.asarray(group(**call, device="cpu"))
        logging.basicConfig(stream=sys.stdout, format="%(name)s: %(message)s")
        fail_and_revive()
        sys.unraisablehook = lambda raised: print(raised.exc_value)
        qrt.set_log_callback(lambda message: group(**call))
        fail_and_revive()
    """)
    assert lines[0].startswith("qrt: cpu takes over from opencl:0")
    assert lines[0].endswith("missed its deadline of 1e-09 s")
    assert lines[1:] == ["True 1 1", "qrt's log callback cannot run ops", "True 2 2"]
