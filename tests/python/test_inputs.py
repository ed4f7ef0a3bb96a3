"""Every way to pass an array gives the result of a contiguous one."""

import array
import ctypes

import numpy as np
import pytest
from support import assert_same, unaligned

import qrt


class DLPackOnly:
    def __init__(self, wrapped, device=(1, 0)):
        self.wrapped, self.device = wrapped, device

    def __dlpack__(self, **options):
        return self.wrapped.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class LegacyDLPackOnly(DLPackOnly):
    def __dlpack__(self, stream=None):
        return self.wrapped.__dlpack__()


class ArrayMethodOnly:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __array__(self, dtype=None, copy=None):
        return self.wrapped


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def field_of_records(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


FORMS = {
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "field": field_of_records,
    "list": lambda a: a.tolist(),
    "memoryview": memoryview,
    "ctypes": np.ctypeslib.as_ctypes,
    "dlpack": DLPackOnly,
    "legacy dlpack": LegacyDLPackOnly,
    "capsule": lambda a: a.__dlpack__(),
    "__array__": ArrayMethodOnly,
    "qrt": qrt.Tensor,
    "last device": lambda a: qrt.Tensor(a).to(qrt.devices()[-1]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_form_does_not_change_results(form, device, rng):
    weights = rng.standard_normal((20, 6), np.float32)
    indices, offsets = rng.integers(0, 20, 9), np.array([0, 4, 4], np.int32)
    factors = rng.standard_normal(9, np.float32)
    codes = rng.integers(0, 256, (4, 6, 5), np.uint8)
    statistics = rng.uniform(0.5, 2, (4, 6)).astype(np.float32)
    zero_points, mapping = rng.integers(0, 9, 6), rng.integers(-1, 20, 20)

    def results(f):
        table = qrt.Table.quantize(f(weights), 4, device=device)
        table = qrt.Table.from_packed(f(np.asarray(table.to_packed())), 4)
        table = table.with_lookup(compressed_indices_mapping=f(mapping))
        yield table.dequantize(device=device)
        yield qrt.embedding(table, f(indices.reshape(3, 3)), device=device)
        yield qrt.embedding_bag(
            table, f(indices), f(offsets), mode="sum", per_sample_weights=f(factors), device=device
        )
        yield qrt.quantize(f(weights), f(statistics[0]), f(zero_points), axis=1, device=device)
        q = qrt.QTensor(f(codes), 0.05, 120)
        yield q.dequantize(device=device)
        yield qrt.batch_norm(q, *map(f, statistics), 1e-5, 0.1, 128, device=device)

    for got, want in zip(results(form), results(lambda a: a), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_are_converted(table, dtype, rng):
    x = rng.uniform(0.5, 2, (4, 6)).astype(dtype)
    q = qrt.quantize(x, 0.01, 3)

    def results(x):
        yield qrt.quantize(x, 0.01, 3)
        yield qrt.quantize(x, x[0], 0, axis=1)
        yield qrt.Table.quantize(x).to_packed()
        yield qrt.batch_norm(q, *x, 1e-5, 0.02, 100)
        yield qrt.embedding_bag(table, np.ones(x.shape, int), mode="sum", per_sample_weights=x)

    for got, want in zip(results(x), results(x.astype(np.float32)), strict=True):
        assert_same(got, want)


def test_python_values(table):
    rows = np.asarray(table.dequantize())
    for index in (3, np.int64(3), np.array(3, np.int32)):
        assert_same(qrt.embedding(table, index), rows[3])
    for indices in (range(1, 3), (1, 2), array.array("i", [1, 2]), (ctypes.c_long * 2)(1, 2)):
        assert_same(qrt.embedding(table, indices), rows[1:3])
    assert_same(qrt.embedding_bag(table, [], [0], mode="sum"), np.zeros((1, 12), np.float32))
    assert qrt.quantize([1, 2], np.float32(0.5), np.int64(1)).tolist() == [3, 5]
    assert qrt.quantize(1.0, 0.5, 1).tolist() == 3
    assert qrt.QTensor(b"\x01\x03", 0.5, 1).dequantize().tolist() == [0, 1]


def test_broadcast_indices(table):
    assert_same(qrt.embedding(table, np.broadcast_to(4, 3)), qrt.embedding(table, [4, 4, 4]))


@pytest.mark.parametrize("lend", [lambda a: a, memoryview, DLPackOnly, LegacyDLPackOnly])
def test_arrays_are_not_copied(lend):
    codes = np.zeros((4, 6), np.uint8)
    q = qrt.QTensor(lend(codes[:, ::2]), 1.0, 0)
    codes[1, 2] = 9
    assert q.dequantize()[1, 1] == 9
    assert np.shares_memory(np.asarray(q.codes), codes)


def test_a_capsule_serves_once():
    capsule = np.zeros(2).__dlpack__()
    qrt.Tensor(capsule)
    with pytest.raises(TypeError, match="consumed"):
        qrt.Tensor(capsule)


def test_cuda_memory_is_refused(table):
    with pytest.raises(TypeError, match=r"indices is on CUDA device 1.*\.cpu\(\)"):
        qrt.embedding(table, DLPackOnly(np.arange(3), device=(2, 1)))
