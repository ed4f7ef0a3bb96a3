"""The observers against torch.ao's. Those that keep ranges give the same bits."""

import numpy as np
import pytest
from support import assert_same, import_torch
from test_histogram_observer import DISTRIBUTIONS, error_of, exhaustive

import qrt

torch = import_torch()
ao = torch.ao.quantization
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:.*reduce_range")

CODES = [
    ({}, {}),
    ({"reduce_range": True}, {"reduce_range": True}),
    ({"dtype": "int8"}, {"dtype": torch.qint8}),
    ({"dtype": "int8", "reduce_range": True}, {"dtype": torch.qint8, "reduce_range": True}),
    ({"dtype": "int8", "bits": 4}, {"dtype": torch.qint8, "quant_min": -8, "quant_max": 7}),
    ({"dtype": "uint4"}, {"quant_min": 0, "quant_max": 15}),
    ({"symmetric": True}, {}),
    ({"dtype": "int8", "symmetric": True}, {"dtype": torch.qint8}),
]


def feed_both(ours, theirs, batches):
    for batch in torch.from_numpy(batches.astype(np.float32)):
        ours.observe(batch)
        theirs(batch)


def assert_same_qparams(ours, theirs, rng):
    for offset in (-9, 0, 9):
        theirs.reset_min_max_vals()
        fresh = qrt.Observer.from_bytes(ours.to_bytes())
        feed_both(fresh, theirs, rng.normal(offset, 1, (5, 30, 20, 7)))
        scale, zero_point = theirs.calculate_qparams()
        assert_same(np.float32(fresh.qparams()[0]).reshape(-1), scale.numpy())
        np.testing.assert_array_equal(fresh.qparams()[1], zero_point.numpy())


@pytest.mark.parametrize(("options", "their_options"), CODES)
def test_per_tensor(rng, options, their_options):
    scheme = torch.per_tensor_symmetric if "symmetric" in options else torch.per_tensor_affine
    theirs = ao.MinMaxObserver(qscheme=scheme, **their_options)
    assert_same_qparams(qrt.MinMaxObserver(**options), theirs, rng)
    theirs = ao.MovingAverageMinMaxObserver(0.3, qscheme=scheme, **their_options)
    assert_same_qparams(qrt.MovingAverageObserver(0.3, **options), theirs, rng)


@pytest.mark.parametrize(("options", "their_options"), CODES)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_per_channel(rng, options, their_options, axis):
    scheme = torch.per_channel_symmetric if "symmetric" in options else torch.per_channel_affine
    theirs = ao.PerChannelMinMaxObserver(axis, qscheme=scheme, **their_options)
    assert_same_qparams(qrt.PerChannelMinMaxObserver(axis, **options), theirs, rng)


@pytest.mark.parametrize(("dtype", "theirs"), [("uint8", torch.quint8), ("uint4", torch.quint4x2)])
def test_float_zero_points(rng, dtype, theirs):
    assert_same_qparams(
        qrt.PerChannelMinMaxObserver(dtype=dtype, float_zero_point=True),
        ao.PerChannelMinMaxObserver(dtype=theirs, qscheme=torch.per_channel_affine_float_qparams),
        rng,
    )


@pytest.mark.parametrize("distribution", exhaustive["DISTRIBUTIONS"])
def test_the_histogram_is_no_less_accurate(rng, distribution):
    values = DISTRIBUTIONS[distribution](rng, 400_000)
    ours, theirs = qrt.HistogramObserver(), ao.HistogramObserver()
    feed_both(ours, theirs, values.reshape(8, -1))
    scale, zero_point = theirs.calculate_qparams()
    their_error = exhaustive["squared_error"](values, float(scale), int(zero_point), (0, 255))
    assert error_of(ours, values) <= 1.005 * their_error


def test_parameters_and_bfloat16_are_read():
    x = torch.nn.Parameter(torch.tensor([[-2.0, 0.5], [1.0, 3.0]], dtype=torch.bfloat16))
    observer = qrt.PerChannelMinMaxObserver()
    observer.observe(x.T)
    assert (observer.min.tolist(), observer.max.tolist()) == ([-2, 0.5], [1, 3])
