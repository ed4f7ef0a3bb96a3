"""Signatures, and the exceptions that bad calls raise."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import assert_same

import qrt

ROWS = np.ones((3, 4), np.float32)
Q = qrt.QTensor(np.ones((2, 3), np.uint8), 0.5, 1)
ONES = np.ones(3, np.float32)


def bag(table, indices=(1, 2), offsets=(0,), **options):
    return qrt.embedding_bag(table, indices, offsets, **{"mode": "sum"} | options)


def norm(q=Q, mean=ONES, var=ONES, eps=1e-5, scale=0.1, zero_point=0):
    return qrt.batch_norm(q, None, None, mean, var, eps, scale, zero_point)


BAD_CALLS = [
    (lambda t: qrt.embedding_bag(t, [1], [0]), TypeError, "missing required argument 'mode'"),
    (lambda t: qrt.embedding_bag(t, [1], [0], "sum"), TypeError, "at most 3 positional"),
    (lambda t: qrt.embedding(t, [1], indices=[1]), TypeError, "multiple values.*'indices'"),
    (lambda t: bag(t, weight=1), TypeError, "unexpected keyword argument 'weight'"),
    (lambda t: qrt.TableGroup([t])([1], [0, 1]), TypeError, "missing required argument 'mode'"),
    (lambda t: bag(ROWS), TypeError, "table must be a qrt.Table, not ndarray"),
    (lambda t: bag(t, mode="avg"), ValueError, "mode is 'avg'; .* 'sum', 'mean' or 'max'"),
    (lambda t: bag(t, mode=None), TypeError, "mode must be a string, not NoneType"),
    (lambda t: bag(t, indices=None), TypeError, "indices must be an array, not NoneType"),
    (lambda t: bag(t, indices="12"), TypeError, "indices must be an array, not str"),
    (lambda t: bag(t, indices=[1.5]), TypeError, "indices.*float64"),
    (lambda t: bag(t, indices=np.uint64([2**63])), ValueError, "holds 9223372036854775808"),
    (lambda t: qrt.index_select(ROWS, 0, [True, False]), TypeError, "indices.*bool"),
    (lambda t: t.with_lookup(compressed_indices_mapping=[True]), TypeError, "mapping is bool"),
    (lambda t: bag(t, indices=[2**63]), ValueError, "indices holds 9223372036854775808"),
    (lambda t: bag(t, indices=[[1], [1, 2]]), ValueError, "indices is not an array"),
    (lambda t: bag(t, indices=np.zeros((1,) * 9, int)), ValueError, "indices has rank 9"),
    (lambda t: bag(t, lengths=[2]), ValueError, "offsets or lengths"),
    (lambda t: bag(t, offsets=None), ValueError, "indices"),
    (lambda t: bag(t, per_sample_weights=[1.0]), ValueError, "weights"),
    (lambda t: bag(t, per_sample_weights=[None, 1.0]), TypeError, "per_sample_weights"),
    (lambda t: bag(t, per_sample_weights=[1, 1], mode="max"), ValueError, "max"),
    (lambda t: bag(t, padding_idx=50), ValueError, "padding_idx"),
    (lambda t: bag(t, padding_idx=-(2**63)), ValueError, "padding_idx"),
    (lambda t: bag(t, padding_idx=2**70), ValueError, "padding_idx"),
    (lambda t: bag(t, padding_idx=[1, 2]), ValueError, "padding_idx has 2 entries for 1"),
    (lambda t: bag(t, out_dtype="float8"), TypeError, "out_dtype.*float8"),
    (lambda t: bag(t, out_dtype="int32"), TypeError, "int32"),
    (lambda t: bag(t, out_dtype="uint8"), ValueError, "needs scale and zero_point"),
    (lambda t: bag(t, scale=0.1), ValueError, "need out_dtype 'uint8'"),
    (lambda t: bag(t, device="opencl:99"), qrt.Error, "opencl:99"),
    (lambda t: bag(t, device="cpu\0x"), ValueError, "null character"),
    (lambda t: bag(t, device=0), TypeError, "device must be a string"),
    (lambda t: qrt.TableGroup([]), ValueError, "tables is empty"),
    (lambda t: qrt.TableGroup([t, ROWS]), TypeError, "qrt.Table, not ndarray"),
    (lambda t: qrt.Table(), TypeError, "qrt.Table"),
    (lambda t: qrt.Table.quantize(ROWS, 3), ValueError, "bits is 3"),
    (lambda t: qrt.Table.quantize(ROWS, 4, dtype="uint8"), ValueError, "bits is 4, but"),
    (lambda t: qrt.Table.quantize(ROWS, method="best"), ValueError, "'minmax' or 'mse'"),
    (lambda t: qrt.Table.quantize(ONES), ValueError, "weights"),
    (lambda t: qrt.Table.from_packed(t.to_packed()), TypeError, "needs 'bits'"),
    (lambda t: qrt.Table.from_packed(t.to_packed(), 4, dim=0), ValueError, "dim is 0"),
    (lambda t: qrt.Table.from_packed(t.to_packed(), 4, "tbe"), ValueError, "dim"),
    (lambda t: t.to_packed("tbe", row_alignment=-1), ValueError, "row_alignment is -1"),
    (lambda t: t.with_lookup(compressed_indices_mapping=[50]), (ValueError, IndexError), "50"),
    (lambda t: qrt.QTensor(ROWS, 0.1, 0), TypeError, "float32"),
    (lambda t: qrt.QTensor([256], 0.1, 0), ValueError, "codes holds 256"),
    (lambda t: qrt.QTensor([1], 0.0, 0), ValueError, "scale is 0.0"),
    (lambda t: qrt.quantize(ROWS, float("nan"), 0), ValueError, "scale"),
    (lambda t: qrt.quantize(ROWS, -1, 0), ValueError, "scale"),
    (lambda t: qrt.quantize(ROWS, 0.1, 256), ValueError, "256"),
    (lambda t: qrt.quantize(ROWS, 0.1, 2**32), ValueError, "zero_point is 4294967296"),
    (lambda t: qrt.quantize(ROWS, 0.1, 0.5), TypeError, "zero_point must be an integer"),
    (lambda t: qrt.quantize(ROWS, ONES, 0), TypeError, "axis="),
    (lambda t: qrt.quantize(ROWS, ONES, 0, axis=2), ValueError, "axis is 2"),
    (lambda t: qrt.quantize(ROWS, ONES, 0, axis=1), ValueError, "3"),
    (lambda t: qrt.quantize(ROWS, ONES, [0, 0], axis=0), ValueError, "zero_point has rank 1 and 2"),
    (lambda t: qrt.quantize(ROWS, ONES, [0, 0, 2**32], axis=0), ValueError, "2 of zero_point"),
    (lambda t: qrt.quantize(ROWS, ONES, ONES, axis=0), TypeError, "zero_point has dtype float32"),
    (lambda t: qrt.quantize(np.arange(3), 0.1, 0), TypeError, "x has dtype int64"),
    (lambda t: qrt.dequantize(Q.codes), TypeError, "q must be a qrt.QTensor"),
    (lambda t: norm(q=ROWS), TypeError, "q must be a qrt.QTensor"),
    (lambda t: norm(q=qrt.QTensor([1], 1, 0)), ValueError, "q has rank 1"),
    (lambda t: norm(mean=ONES[:2]), ValueError, "mean has 2 values; q has 3 channels"),
    (lambda t: norm(mean=ROWS), ValueError, "mean has rank 2"),
    (lambda t: norm(mean=None), TypeError, "mean must be an array"),
    (lambda t: norm(var=-ONES), ValueError, "var"),
    (lambda t: norm(scale=0), ValueError, "scale"),
    (lambda t: norm(eps="small"), TypeError, "eps must be a float, not str"),
    (lambda t: qrt.set_num_threads(-1), ValueError, "-1"),
]


@pytest.mark.parametrize(("call", "exception", "message"), BAD_CALLS, ids=[c[2] for c in BAD_CALLS])
def test_bad_call(table, call, exception, message):
    with pytest.raises(exception, match=message):
        call(table)


@pytest.mark.parametrize(
    ("indices", "offsets", "exception", "message"),
    [
        ([1, 50, 60], [0], IndexError, r"\[1\] is 50"),
        ([-1], [0], IndexError, "-1"),
        ([2**40], [0], IndexError, str(2**40)),
        ([], [0, 2, 0], ValueError, "offsets"),
        ([1, 2], [0, 3], ValueError, "offsets"),
        ([1, 2], [1], ValueError, "offsets"),
    ],
)
def test_bad_data_fails_alike_and_the_next_call_works(
    table, device, indices, offsets, exception, message
):
    with pytest.raises(exception, match=message) as here:
        bag(table, indices, offsets, device=device)
    with pytest.raises(exception) as on_the_oracle:
        bag(table, indices, offsets, device="reference")
    assert str(here.value) == str(on_the_oracle.value)
    assert_same(bag(table, [7], device=device)[0], table.dequantize()[7])


def test_keywords_need_not_be_interned(table):
    options = {"".join(["mo", "de"]): "max", "".join(["ind", "ices"]): [[3]]}
    assert_same(qrt.embedding_bag(table, **options), qrt.embedding(table, [3]))


def test_everything_public_is_documented():
    for owner in (qrt, qrt.Tensor, qrt.QTensor, qrt.Table, qrt.TableGroup, qrt.Graph, qrt.Model):
        for name, value in inspect.getmembers(owner):
            if not name.startswith("_"):
                assert value.__doc__, name
                if inspect.isroutine(value):
                    inspect.signature(value)


def test_stubs_match_the_extension(tmp_path):
    pytest.importorskip("mypy", reason="mypy is not installed")
    (tmp_path / "qrt").symlink_to(Path(qrt.__file__).resolve().parent)
    done = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "qrt._qrt"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
