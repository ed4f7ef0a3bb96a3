"""The ops that sort, search or take along an axis, against PyTorch."""

import numpy as np
import pytest
from support import assert_same
from torch_support import Module, assert_agrees, torch

import qrt

T = torch.from_numpy
DTYPES = [np.float32, np.float64, np.int32, np.int64]


def lines(rng, dtype, shape):
    """Values that all differ, values with many ties, and sorted ones."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        spread = rng.integers(limits.min, limits.max, shape, dtype)
        specials = np.array([limits.min, limits.max, 0, -1, 1], dtype)
    else:
        spread = rng.standard_normal(shape).astype(dtype)
        specials = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40], dtype)
    yield spread
    yield np.sort(spread)
    for share in (0.02, 0.99):
        yield np.where(rng.random(shape) < share, rng.choice(specials, shape), spread)
    for value in specials[:4]:
        yield np.where(rng.random(shape) < 0.99, value, spread)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "k", "axis"),
    [((9, 8), 2, 1), ((3, 1001), 10, -1), ((2, 300, 3), 7, 1), ((7000,), 300, 0), ((5, 5), 5, 0)],
)
def test_topk_is_the_start_of_a_stable_sort(rng, device, dtype, shape, k, axis):
    for x in lines(rng, dtype, shape):
        for largest in (True, False):
            values, indices = qrt.topk(x, k, axis, largest, device=device)
            want = T(x).sort(dim=axis, descending=largest, stable=True)
            assert_same(indices, want.indices.narrow(axis, 0, k).numpy())
            np.testing.assert_array_equal(values, T(x).topk(k, axis, largest).values, strict=True)


def test_topk_of_nothing_and_of_too_many(device):
    x = np.ones((2, 3), np.float32)
    assert [part.shape for part in qrt.topk(x, 0, device=device)] == [(2, 0)] * 2
    assert [part.shape for part in qrt.topk(x[:0], 2, device=device)] == [(0, 2)] * 2
    for k in (4, -1):
        with pytest.raises(ValueError, match=f"k is {k}; it must be 0 to 3"):
            qrt.topk(x, k, device=device)
    with pytest.raises(ValueError, match="the axis is 2"):
        qrt.topk(x, 1, 2, device=device)
    with pytest.raises(TypeError, match="bool"):
        qrt.topk(x > 0, 1, device=device)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "axis"), [((9, 1), 1), ((4, 27), -1), ((2, 230, 3), 1), ((3500,), 0), ((2, 0), 1)]
)
def test_sort_is_stable(rng, device, dtype, shape, axis):
    for x in lines(rng, dtype, shape):
        for descending in (False, True):
            values, indices = qrt.sort(x, axis, descending, device=device)
            want = T(x).sort(dim=axis, descending=descending, stable=True)
            assert_same(indices, want.indices.numpy())
            assert_same(qrt.argsort(x, axis, descending, device=device), indices)
            np.testing.assert_array_equal(values, want.values, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [0, 1, 7, 16, 17, 1000])
def test_searchsorted(rng, device, dtype, length):
    for x in lines(rng, dtype, (3, length + 45)):
        sequences, values = np.sort(x[:, :length]), x[:, ::-1].copy()
        for side in ("left", "right"):
            right = side == "right"
            got = qrt.searchsorted(sequences, values, right, device=device)
            # NumPy has the order of a sort. PyTorch's search takes a wrong turn at a NaN.
            want = [
                row.searchsorted(each, side) for row, each in zip(sequences, values, strict=True)
            ]
            assert_same(got, np.array(want))
            if not np.isnan(sequences).any():
                assert_same(got, torch.searchsorted(T(sequences), T(values), side=side).numpy())
            got = qrt.bucketize(values, sequences[0], right, device=device)
            assert_same(got, sequences[0].searchsorted(values, side))


def test_operands_of_a_search():
    assert qrt.bucketize(np.float32([0.1, 2, 9]), [0.1, 5], right=True).tolist() == [1, 1, 2]
    assert qrt.bucketize(np.float64([1e9 + 1.5]), [1e9 + 1, 1e9 + 2]).tolist() == [1]
    assert qrt.searchsorted(np.int32([1, 3, 5]), 4).tolist() == 2
    assert qrt.searchsorted([1, 3, 5], 3.5).tolist() == 2
    assert qrt.searchsorted([1.5, 3.5], [2, 4]).tolist() == [1, 2]
    with pytest.raises(TypeError, match="sorted is int32 and values is float32"):
        qrt.searchsorted(np.int32([1]), np.float32([1]))
    with pytest.raises(ValueError, match=r"sorted has shape \[2, 3\] and values has \[3, 3\]"):
        qrt.searchsorted(np.ones((2, 3)), np.ones((3, 3)))
    with pytest.raises(ValueError, match="boundaries must have one axis"):
        qrt.bucketize(np.ones(3), np.ones(()))


def test_take_along_axis(rng, device):
    x = rng.standard_normal((3, 4, 5))
    for axis in range(-1, 3):
        shape = list(x.shape)
        shape[axis] = 7
        indices = rng.integers(0, x.shape[axis], shape)
        got = qrt.take_along_axis(x, indices, axis, device=device)
        assert_same(got, T(x).gather(axis, T(indices)).numpy())
    codes = qrt.take_along_axis(qrt.QTensor([5, 6, 7], 0.5, 1), [2, 0], device=device)
    assert (codes.tolist(), codes.scale, codes.zero_point) == ([7, 5], 0.5, 1)
    with pytest.raises(IndexError, match="element 1 of indices is 3; the axis has length 3"):
        qrt.take_along_axis([1, 2, 3], [0, 3], device=device)
    with pytest.raises(ValueError, match="differ only along axis 2"):
        qrt.take_along_axis(x, np.zeros((3, 1, 2), int), device=device)


def check_import(forward, tmp_path, **parts):
    """At other sizes than the example's, and after saving."""
    torch.manual_seed(0)
    module = Module(forward, **parts)
    model = qrt.from_torch(module, torch.randn(3, 5, 6))
    model.save(tmp_path / "model.safetensors")
    for shape in ((3, 5, 6), (1, 4, 6), (4, 70, 6)):
        assert_agrees(qrt.load(tmp_path / "model.safetensors"), module, torch.randn(shape))
    return model


def test_topk_is_imported(tmp_path):
    def forward(m, x):
        return tuple(x.topk(2)), tuple(x.topk(3, 1, False)), (x * 9).long().topk(2, 1).values

    assert check_import(forward, tmp_path).op_counts()["topk"] == 3


def test_sort_is_imported(tmp_path):
    def forward(m, x):
        flags = (x > 0).sort(dim=1, descending=True, stable=True)
        rounded = (x * 2).long().argsort(dim=1, stable=True)
        return tuple(x.sort()), x.argsort(0, True), tuple(flags), rounded, x.msort()

    assert check_import(forward, tmp_path).op_counts()["argsort"] == 5


def test_searches_are_imported(tmp_path):
    def forward(m, x):
        return (
            torch.bucketize(x, m.edges),
            torch.bucketize((x * 3).long(), m.edges, right=True, out_int32=True),
            torch.searchsorted(x.sort().values, x[..., :2] * 1, side="right"),
            torch.searchsorted(x, -x, sorter=x.argsort()),
            torch.searchsorted(x[0, 0].sort().values, 0.5),
        )

    model = check_import(forward, tmp_path, edges=torch.linspace(-2, 2, 9))
    assert model.op_counts()["searchsorted"] == 5


def test_a_quantized_router_still_picks_by_its_own_scores():
    def forward(m, x):
        scores = m.gate(x.sin())
        return scores, *scores.topk(2)

    torch.manual_seed(0)
    batches = [torch.randn(64, 16) for _ in range(4)]
    model = qrt.from_torch(Module(forward, gate=torch.nn.Linear(16, 8)), batches[0])
    small = qrt.quantize_model(model, batches, rules=[qrt.Rule(op="linear", precision="int8")])
    scores, values, indices = map(np.asarray, small(batches[0]))
    assert not np.array_equal(scores, model(batches[0])[0])
    assert_same(indices, np.argsort(-scores, kind="stable")[:, :2])
    assert_same(values, np.take_along_axis(scores, indices, 1))
