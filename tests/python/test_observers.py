"""What all four observers share, and the three that keep only ranges."""

import copy
import pickle
import threading

import numpy as np
import pytest
from support import assert_same, unaligned

import qrt

MAX = np.finfo(np.float32).max
KINDS = {
    "min_max": qrt.MinMaxObserver,
    "moving_average": lambda **options: qrt.MovingAverageObserver(0.25, **options),
    "per_channel": lambda **options: qrt.PerChannelMinMaxObserver(-1, **options),
    "histogram": qrt.HistogramObserver,
    "three_bins": lambda **options: qrt.HistogramObserver(3, **options),
    "percentile": lambda **options: qrt.HistogramObserver(percentile=99, **options),
}
DTYPE_CODES = {"uint8": (0, 255), "int8": (-128, 127), "uint4": (0, 15), "uint2": (0, 3)}
CODES = [
    ({}, (0, 255)),
    ({"reduce_range": True}, (0, 127)),
    ({"dtype": "int8"}, (-128, 127)),
    ({"dtype": "int8", "reduce_range": True}, (-64, 63)),
    ({"dtype": "int8", "bits": 4}, (-8, 7)),
    ({"dtype": "uint4"}, (0, 15)),
    ({"dtype": "uint2"}, (0, 3)),
]
CORNERS = {
    "empty": [],
    "zeros": [0, -0.0, 0],
    "one value": [3.5],
    "constant": [-7.25] * 100,
    "constant far from zero": [1e30] * 100,
    "all negative": [-3, -2, -1],
    "denormal": [1e-45, -3e-42, 1e-39],
    "tiny": [0, 1e-9],
    "only infinite": [np.inf, -np.inf],
    "widest": [-MAX, MAX],
    "largest": [MAX],
    "lopsided": [-MAX, MAX / 3],
}


@pytest.fixture(params=KINDS)
def make(request):
    return KINDS[request.param]


def fed(observer, *batches, device="auto"):
    for batch in batches:
        observer.observe(batch, device=device)
    return observer


def column(values):
    return np.array(values, np.float32).reshape(-1, 1)


def single_qparams(observer):
    return tuple(np.asarray(part).item() for part in observer.qparams())


@pytest.mark.parametrize("corner", CORNERS)
def test_corners_give_valid_qparams(make, corner):
    for options, codes in CODES:
        for symmetric in (False, True):
            observer = fed(make(symmetric=symmetric, **options), column(CORNERS[corner]))
            scale, zero_point = single_qparams(observer)
            assert observer.code_range == codes
            assert codes[0] <= zero_point <= codes[1]
            assert not symmetric or zero_point == (codes[0] + codes[1] + 1) // 2
            ends = np.array(DTYPE_CODES[observer.dtype], np.int32)
            assert np.isfinite(qrt.QTensor(ends, scale, zero_point).dequantize()).all()
            qrt.quantize([0.0], scale, zero_point, "int32")  # Refuses an infinite reciprocal.


@pytest.mark.parametrize(
    "corner", ["zeros", "one value", "constant", "constant far from zero", "tiny", "widest"]
)
def test_corners_survive_quantization(make, corner):
    x = column(CORNERS[corner])
    restored = qrt.quantize(x, *single_qparams(fed(make(), x))).dequantize()
    spread = make is KINDS["three_bins"] or make is KINDS["percentile"]
    np.testing.assert_allclose(restored, x, rtol=0.04 if spread else 0.01)


def test_nothing_seen_gives_scale_one():
    assert qrt.HistogramObserver().qparams() == qrt.MinMaxObserver().qparams() == (1, 0)
    assert (qrt.MinMaxObserver().min, qrt.MinMaxObserver().max) == (np.inf, -np.inf)
    assert [len(part) for part in qrt.PerChannelMinMaxObserver().qparams()] == [0, 0]


def test_one_sided_data_gets_an_end_code(make, rng):
    x = np.abs(rng.standard_normal((500, 1))) + 5
    for options, codes in CODES:
        assert single_qparams(fed(make(**options), x))[1] == codes[0]
        assert single_qparams(fed(make(**options), -x))[1] == codes[1]


def test_infinities_are_counted_and_left_out(make, rng, device):
    x = column(rng.standard_normal(301))
    spoiled = np.insert(x, [0, 50, 50, 299, 301], column([1, -1, -1, 1, -1]) * np.inf, axis=0)
    observer = fed(make(), spoiled, column([np.inf]), device=device)
    assert (observer.count, observer.infinities) == (307, (3, 3))
    assert (observer.min, observer.max) == (x.min(), x.max())
    assert single_qparams(observer) == single_qparams(fed(make(), x))


@pytest.mark.parametrize("earlier", [0, 1])
def test_nan_changes_nothing(make, rng, device, earlier):
    observer = fed(make(), *rng.standard_normal((earlier, 20, 3)))
    before = observer.to_bytes()
    for position in (0, 1500, 3002):
        x = 1e6 * rng.standard_normal((1001, 3))
        x.flat[position] = np.nan
        with pytest.raises(ValueError, match="x is NaN in 1 of its 3003 values"):
            observer.observe(x, device=device)
    assert observer.to_bytes() == before
    assert fed(observer, np.ones((1, 3))).count == 60 * earlier + 3


def test_dtype_layout_and_device_do_not_matter(make, rng, device):
    x = (rng.integers(-128, 128, (37, 5, 24)) / 16).astype(np.float32)  # Exact in every dtype.
    want = fed(make(), x, device="reference").to_bytes()
    forms = [
        x,
        x.astype(np.float16),
        x.astype(np.float64),
        qrt.cast(x, "bfloat16"),
        x.tolist(),
        x[::-1],
        np.asfortranarray(x),
        np.repeat(x, 2, axis=2)[..., ::2],
        unaligned(x),
        qrt.Tensor(x).to(device),
        qrt.Tensor(np.asfortranarray(x, np.float64)).to(device),
    ]
    for form in forms:
        for where in (device, "auto"):
            assert fed(make(), form, device=where).to_bytes() == want


def test_float64_is_rounded_to_float32(device):
    observer = fed(qrt.MinMaxObserver(), np.array([0.1, 1e-50, 1e39]), device=device)
    assert (observer.min, observer.max, observer.infinities) == (0, np.float32(0.1), (0, 1))


def test_state_round_trips(make, rng):
    first, second = rng.standard_normal((2, 50, 4))
    for observer in (
        make(),
        fed(make(dtype="int8", bits=5, symmetric=True), first, [[np.inf] * 4]),
    ):
        state = observer.to_bytes()
        copies = [
            qrt.Observer.from_bytes(state),
            type(observer).from_bytes(bytearray(state)),
            pickle.loads(pickle.dumps(observer)),
            copy.deepcopy(observer),
        ]
        fed(observer, 9 * second)
        for restored in copies:
            assert type(restored) is type(observer)
            assert restored.to_bytes() == state
            assert fed(restored, 9 * second).to_bytes() == observer.to_bytes()
            np.testing.assert_array_equal(restored.qparams(), observer.qparams())


def test_wrong_state_is_refused():
    state = fed(qrt.HistogramObserver(8), [1.0]).to_bytes()
    with pytest.raises(qrt.Error, match="checksum"):
        qrt.Observer.from_bytes(state[:-1])
    with pytest.raises(TypeError, match="HistogramObserver"):
        qrt.MinMaxObserver.from_bytes(state)
    with pytest.raises(TypeError, match="state must be bytes"):
        qrt.Observer.from_bytes("text")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "moving_average"])
def test_order_and_merging_do_not_matter(kind, rng):
    make = KINDS[kind]
    batches = [rng.standard_normal((40, 3)) * 10.0 ** rng.integers(-44, 30) for _ in range(6)]
    batches += [np.zeros((2, 3)), np.empty((0, 3)), np.full((1, 3), -np.inf)]
    want = fed(make(), np.concatenate(batches)).to_bytes()
    for _ in range(5):
        rng.shuffle(batches)
        assert fed(make(), *batches).to_bytes() == want
        workers = [make(), make(), *(fed(make(), batch) for batch in batches)]
        while len(workers) > 1:
            other = workers.pop(rng.integers(len(workers)))
            workers[rng.integers(len(workers))].merge(other)
        assert workers[0].to_bytes() == want


def test_merge_refuses_other_arguments():
    observer = fed(qrt.HistogramObserver(), [1.0])
    before = observer.to_bytes()
    for other, error, message in [
        (
            qrt.HistogramObserver(100),
            ValueError,
            "bins is 100 in the other observer; it must be 2048",
        ),
        (qrt.HistogramObserver(dtype="int8"), ValueError, "dtype is int8"),
        (qrt.HistogramObserver(symmetric=True), ValueError, "scheme"),
        (qrt.MinMaxObserver(), TypeError, "another kind"),
        (observer, ValueError, "itself"),
        (None, TypeError, "other must be an observer"),
    ]:
        with pytest.raises(error, match=message):
            observer.merge(other)
    assert observer.to_bytes() == before


def test_threads_can_share_an_observer(rng):
    batches = rng.standard_normal((4, 50, 5000)) * np.geomspace(1, 1e6, 50)[:, None]
    shared = qrt.HistogramObserver()
    threads = [threading.Thread(target=fed, args=(shared, *part)) for part in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert shared.to_bytes() == fed(qrt.HistogramObserver(), batches).to_bytes()


def test_moving_average():
    observer = fed(qrt.MovingAverageObserver(0.25), [], [np.inf], [-4.0, 8], [], [0.0, 16])
    assert (observer.min, observer.max) == (-3, 10)
    observer.merge(qrt.MovingAverageObserver(0.25))
    observer.merge(fed(qrt.MovingAverageObserver(0.25), [-8.0, 2], [-8.0, 2]))
    assert (observer.min, observer.max) == (-5.5, 6)
    swinging = fed(qrt.MovingAverageObserver(0.5), [-MAX], [MAX])
    assert (swinging.min, swinging.max) == (0, 0)


@pytest.mark.parametrize("shape", [(3, 5, 7, 2), (70, 3, 9, 130), (1, 1, 1, 1)])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_per_channel_on_any_axis(rng, device, shape, axis):
    x = rng.standard_normal(shape, np.float32)
    rows = np.moveaxis(x, axis, 0).reshape(shape[axis], -1)
    channels_last = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for form in (x, channels_last):
        observer = fed(qrt.PerChannelMinMaxObserver(axis), form, device=device)
        assert_same(observer.min, rows.min(1))
        assert_same(observer.max, rows.max(1))
    qrt.quantize(x, *observer.qparams(), axis=axis)


def test_per_channel_refuses_other_shapes():
    observer = fed(qrt.PerChannelMinMaxObserver(1), np.ones((2, 3)))
    before = observer.to_bytes()
    with pytest.raises(ValueError, match="4 channels on axis 1; the observer has 3"):
        observer.observe(np.ones((2, 4)))
    with pytest.raises(ValueError, match="4 channels on axis 1; the observer has 3"):
        observer.merge(fed(qrt.PerChannelMinMaxObserver(1), np.ones((2, 4))))
    with pytest.raises(ValueError, match=r"axis is 1; the tensor has shape \[3\]"):
        observer.observe(np.ones(3))
    assert observer.to_bytes() == before


def test_float_zero_points_make_a_table(rng):
    corners = [[0, 0], [5, 5], [1e6, 1e6 + 1], [-MAX, MAX], [MAX, MAX], [-MAX, 0], [0, 1e-44]]
    weights = np.vstack([rng.standard_normal((20, 2)) + 3, corners]).astype(np.float32)
    observer = fed(qrt.PerChannelMinMaxObserver(float_zero_point=True), weights)
    scales, zero_points = observer.qparams()
    codes = np.rint(weights.astype(float) / scales[:, None] + zero_points[:, None]).clip(0, 255)
    table = qrt.Table.from_codes(codes.astype(np.uint8), scales, zero_points)
    np.testing.assert_allclose(
        table.dequantize(), weights.clip(-MAX / 2, MAX / 2), rtol=1e-5, atol=1e-38
    )
    ends = qrt.Table.from_codes(np.tile(np.uint8([0, 255]), (27, 1)), scales, zero_points)
    assert np.isfinite(ends.dequantize()).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: qrt.HistogramObserver(0), ValueError, "bins is 0"),
        (lambda: qrt.HistogramObserver(1), ValueError, "bins is 1; it must be 2 to 1048576"),
        (lambda: qrt.HistogramObserver(2**20 + 1), ValueError, "bins is 1048577"),
        (lambda: qrt.HistogramObserver(percentile=0.999), ValueError, "percentile is 0.999"),
        (lambda: qrt.HistogramObserver(percentile=np.nan), ValueError, "percentile is nan"),
        (lambda: qrt.MovingAverageObserver(0), ValueError, "averaging_constant is 0"),
        (lambda: qrt.MovingAverageObserver(1.5), ValueError, "averaging_constant is 1.5"),
        (lambda: qrt.MinMaxObserver("float32"), TypeError, "float32"),
        (lambda: qrt.MinMaxObserver("uint4", bits=5), ValueError, "bits is 5; it must be 2 to 4"),
        (lambda: qrt.MinMaxObserver("uint2", True), ValueError, "reduce_range needs at least 3"),
        (lambda: qrt.PerChannelMinMaxObserver(8), ValueError, "axis is 8"),
        (
            lambda: qrt.PerChannelMinMaxObserver(symmetric=True, float_zero_point=True),
            ValueError,
            "exclude each other",
        ),
        (lambda: qrt.MinMaxObserver().observe(np.arange(3)), TypeError, "int64"),
        (qrt.Observer, TypeError, "cannot create"),
        (type("Mine", (qrt.Observer,), {}), TypeError, "cannot create"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
