"""What ops return, and `out=`."""

import copy
import gc
import pickle

import numpy as np
import pytest
from support import assert_same, unaligned

import qrt

INDICES = np.array([[1, 2], [3, 4], [5, 6]])


def bag(table, **options):
    return qrt.embedding_bag(table, INDICES, mode="sum", **options)


def test_description(table, device):
    result = bag(table, device=device)
    lies_on = "cpu" if device == "reference" else device
    assert (result.shape, result.ndim, len(result), result.device) == ((3, 12), 2, 3, lies_on)
    assert result.dtype == np.float32
    assert result.dtype == "float32"
    assert repr(result) == f"qrt.Tensor(shape=(3, 12), dtype='float32', device='{lies_on}')"
    assert repr(table) == "qrt.Table(rows=50, dim=12, dtype='uint4', nbytes=500)"
    assert repr(qrt.QTensor([1], 0.1, 2)) == (
        "qrt.QTensor(shape=(1,), dtype='uint8', scale=0.1, zero_point=2, device='cpu')"
    )
    with pytest.raises(TypeError, match="rank 0"):
        len(qrt.Tensor(1.0))


def test_every_way_out(table, device):
    want = np.array(bag(table, device="reference"))
    result = bag(table, device=device)
    for convert in (np.asarray, np.array, np.from_dlpack, qrt.Tensor.numpy, qrt.Tensor.__array__):
        assert_same(convert(result), want)
    for version in (None, (0, 8), (1, 0), (2, 0)):
        assert_same(qrt.Tensor(result.__dlpack__(max_version=version)), want)
    assert result.tolist() == want.tolist()
    assert_same(list(result), want)
    assert_same(result[1:, 2], want[1:, 2])
    assert (result == qrt.Tensor(want)).all()
    assert_same(np.asarray(result, np.float64), want.astype(np.float64))


def test_truth_is_that_of_the_value():
    assert [bool(qrt.Tensor(value)) for value in ([0.0], [2.0], 0.0)] == [False, True, False]


def test_host_results_are_shared_and_outlive_their_owner(table):
    result = bag(table, device="cpu")
    first, second = np.asarray(result), np.from_dlpack(result)
    assert not np.shares_memory(first, np.array(result))
    assert not np.shares_memory(first, qrt.Tensor(result.__dlpack__(copy=True)))
    del result
    gc.collect()
    first[...] = 7
    assert (second == 7).all()


def test_capsule_names_follow_the_version():
    tensor = qrt.Tensor([1.0])
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor_versioned"' in repr(tensor.__dlpack__(max_version=(1, 2)))
    with pytest.raises(BufferError, match="dl_device"):
        tensor.__dlpack__(dl_device=(2, 0))


def test_read_only_stays_read_only():
    source = b"\x01\x02"
    tensor = qrt.Tensor(source)
    assert not np.asarray(tensor).flags.writeable
    assert not np.asarray(qrt.Tensor(tensor.__dlpack__(max_version=(1, 0)))).flags.writeable
    np.asarray(qrt.Tensor(tensor.__dlpack__()))[0] = 9
    assert list(source) == [1, 2]
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i1", "i4", "i8"])
def test_numpy_gets_back_the_view_it_gave(dtype):
    whole = np.arange(24).astype(dtype).reshape(2, 3, 4)
    for view in (whole, whole.T, whole[::-1, :, ::2], whole[:, :0], unaligned(whole)):
        back = np.asarray(qrt.Tensor(view))
        assert_same(back, view)
        for flag in ("C_CONTIGUOUS", "F_CONTIGUOUS", "ALIGNED", "WRITEABLE"):
            assert back.flags[flag] == view.flags[flag]


def test_bfloat16_reaches_numpy_as_float32():
    narrow = qrt.cast(np.float32([1, 1 + 2**-8, 1 + 3 * 2**-8]), "bfloat16")
    assert narrow.dtype == "bfloat16"
    assert_same(narrow, np.float32([1, 1, 1 + 2**-6]))


def test_moving_to_a_device_and_back(opencl):
    q = qrt.QTensor(np.arange(6, dtype=np.int8).reshape(2, 3), [0.5, 2], [1, -1], axis=0)
    there = q.to(opencl)
    back = there.to("cpu")
    assert (there.device, back.device, back.axis) == (opencl, "cpu", 0)
    assert_same(back.dequantize(), q.dequantize())
    with pytest.raises(BufferError, match="not on the host"):
        there.__dlpack__(copy=False)
    with pytest.raises(ValueError, match="copy is False"):
        there.__array__(copy=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "where", [np.s_[:3, :12], np.s_[1:4, 5:17], np.s_[::2, ::2], np.s_[2::-1, 11::-1]]
)
def test_out_writes_only_its_slice(table, device, dtype, where):
    wide, want = np.full((2, 6, 24), 9, dtype)
    want[where] = np.asarray(bag(table))
    out = wide[where]
    assert bag(table, out=out, device=device) is out
    assert_same(wide, want)


def test_out_may_be_unaligned_or_on_a_device(table, device):
    zeros = np.zeros((3, 12), np.float32)
    for out in (unaligned(zeros), qrt.Tensor(zeros).to(qrt.devices()[-1])):
        assert bag(table, out=out, device=device) is out
        assert_same(out, bag(table))


def test_out_of_a_quantizing_op(table, device):
    want = qrt.quantize(bag(table), 0.05, 128)
    codes = np.zeros((3, 12), np.uint8)
    q = bag(table, scale=0.05, zero_point=128, out=codes, device=device)
    assert (q.scale, q.zero_point) == (want.scale, 128)
    assert np.shares_memory(q, codes)
    assert_same(codes, want)

    codes[...] = 0
    assert bag(table, out=q, device=device) is q
    assert_same(codes, want)

    plain = q.codes
    assert qrt.quantize(np.ones((3, 12)), 0.25, 1, out=plain, device=device).scale == 0.25
    assert q.scale == want.scale
    assert (codes == 5).all()
    assert not isinstance(plain, qrt.QTensor)


@pytest.mark.parametrize(
    ("out", "exception", "message"),
    [
        (np.zeros((3, 11), np.float32), ValueError, "11"),
        (np.zeros((3, 12), np.float64), TypeError, "float64"),
        (np.zeros((3, 12), np.dtype(np.float32).newbyteorder()), ValueError, "byte order"),
        (np.frombuffer(bytes(144), np.float32).reshape(3, 12), ValueError, "read-only"),
        ([[0.0] * 12] * 3, TypeError, "out must be a writable array, not list"),
    ],
)
def test_unusable_out(table, out, exception, message):
    with pytest.raises(exception, match=message):
        bag(table, out=out)


def test_a_failed_op_leaves_the_qparams_of_out(table):
    q = qrt.QTensor(np.zeros((1, 12), np.uint8), 0.5, 3)
    with pytest.raises(IndexError):
        qrt.embedding(table, [99], scale=0.1, zero_point=0, out=q)
    assert (q.scale, q.zero_point) == (0.5, 3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_tensors_pickle(table, device, clone):
    for tensor in (bag(table, device=device), bag(table, out_dtype="bfloat16", device=device)):
        assert clone(tensor).dtype == tensor.dtype
        assert_same(clone(tensor), tensor)
    for q in (qrt.QTensor([1, 2], 0.1, 3), qrt.QTensor([1, 2], [0.1, 0.2], [3, 4], axis=0)):
        assert_same(clone(q).dequantize(), q.dequantize())
