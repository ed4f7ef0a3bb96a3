"""The histogram's counts, and the ranges that it chooses."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support import assert_same
from test_observers import CODES, MAX, fed

import qrt

exhaustive = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "peers" / "exhaustive.py"))
DISTRIBUTIONS = exhaustive["DISTRIBUTIONS"] | {
    "negative log-normal": lambda rng, count: -rng.lognormal(size=count),
    "far from zero": lambda rng, count: rng.normal(100, 10, count),
    "ReLU6": lambda rng, count: rng.normal(1, 4, count).clip(0, 6),
    "skewed": lambda rng, count: rng.gamma(2, size=count) - 0.5,
}


def error_of(observer, values):
    return exhaustive["squared_error"](values, *observer.qparams(), observer.code_range)


def test_a_lower_bound_of_zero_stays_zero(device):
    observer = qrt.HistogramObserver(bins=8, dtype="uint8", reduce_range=True)
    fed(observer, [0, 0.3, 1.2, 1.7], [0.1, 1.3, 2.0, 2.7], device=device)
    counts, edges = observer.histogram()
    assert (observer.min, edges[0], observer.qparams()[1]) == (0, 0, 0)
    assert counts.tolist() == [3, 0, 2, 1, 1, 1, 0, 0]
    assert edges.tolist() == [i / 2 for i in range(9)]


def test_memory_depends_on_the_bins_alone():
    observer = qrt.HistogramObserver()
    size = len(observer.to_bytes())
    counts, _ = fed(observer, [0, 1e-9], [0, 1e9]).histogram()
    assert (len(observer.to_bytes()), len(counts), counts[0], counts.sum()) == (size, 2048, 3, 4)
    assert observer.qparams() == (pytest.approx(1e9 / 255, rel=0.01), 0)


@pytest.mark.parametrize("bins", [2, 3, 8, 1000, 2048, 5001])
def test_counts_are_those_of_the_edges(rng, device, bins):
    observer, seen = qrt.HistogramObserver(bins), np.empty(0, np.float32)
    batches = [[-1e-45], [1e-45, 0], *(rng.normal(1, 2, (3, 700)) * [[1e-38], [1], [1.5]])]
    for batch in [*batches, np.arange(-16, 17) / 2, [-MAX, np.inf], [MAX, -np.inf]]:
        seen = np.append(seen, np.float32(batch))
        counts, edges = fed(observer, np.float32(batch), device=device).histogram()
        finite = seen[np.isfinite(seen)]
        assert_same(
            counts, np.bincount(np.searchsorted(edges, finite, "right") - 1, minlength=bins)
        )
        assert counts.sum() + sum(observer.infinities) == observer.count == len(seen)
        width = edges[1] - edges[0]
        halved = np.floor(np.append(finite, 0).astype(float) / (width / 2))
        assert np.frexp(width)[0] == 0.5
        assert width == 2.0**-126 or np.ptp(halved) + 1 > bins


def test_many_equal_values_are_all_counted(device):
    x = np.repeat(np.float32([0, 3]), 2_500_001)
    counts, _ = fed(qrt.HistogramObserver(4), x, device=device).histogram()
    assert counts.tolist() == [2_500_001, 0, 0, 2_500_001]


def test_counts_are_exact_past_32_bits():
    batch = [0.0, 1, 1, -3, np.inf]
    observer = fed(qrt.HistogramObserver(8), batch)
    for _ in range(60):
        observer.merge(qrt.Observer.from_bytes(observer.to_bytes()))
    counts, _ = fed(observer, [1.0, 11]).histogram()
    assert counts.tolist() == [2**60, 0, 3 * 2**60 + 1, 0, 0, 0, 0, 1]
    assert (observer.count, observer.infinities) == (5 * 2**60 + 2, (0, 2**60))
    assert observer.qparams()[0] > 0
    with pytest.raises(ValueError, match=r"would pass 2\^63 - 1"):
        observer.merge(qrt.Observer.from_bytes(observer.to_bytes()))


def test_the_exhaustive_search_is_a_plain_one(rng):
    values = rng.standard_t(3, 200) + 1
    scales = np.ptp(values) / 3 * np.geomspace(2, 1 / 500, 2000)
    errors = [exhaustive["squared_error"](values, s, z, (0, 3)) for s in scales for z in range(4)]
    assert exhaustive["least_squared_error"](values, (0, 3), False) == pytest.approx(min(errors))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_error_is_within_2_percent_of_exhaustive(rng, distribution):
    values = DISTRIBUTIONS[distribution](rng, 100_000).astype(np.float32)
    for options, codes in CODES[1:3] + CODES[4:]:
        for symmetric in (False, True):
            observer = qrt.HistogramObserver(symmetric=symmetric, **options)
            error = error_of(fed(observer, *values.reshape(10, -1)), values)
            assert error <= 1.02 * exhaustive["least_squared_error"](values, codes, symmetric)


def test_zeros_do_not_move_the_range(rng):
    x = np.abs(rng.standard_normal(10_000))
    for bins in (8, 2048):
        observer = fed(qrt.HistogramObserver(bins, "uint4"), x)
        assert observer.qparams() == fed(observer, np.zeros(100_000)).qparams()


def test_pixels_are_quantized_exactly(rng):
    pixels = np.append(rng.binomial(255, 0.4, 50_000), [0, 255]).astype(np.float32)
    assert fed(qrt.HistogramObserver(), pixels).qparams() == (1, 0)


@pytest.mark.parametrize("distribution", ["Laplace", "post-ReLU", "negative log-normal"])
@pytest.mark.parametrize("percentile", [90, 99.9, 100])
def test_percentile(rng, distribution, percentile):
    values = DISTRIBUTIONS[distribution](rng, 200_000).astype(np.float32)
    ends = np.percentile(values, [100 - percentile, percentile])
    for symmetric in (False, True):
        observer = fed(qrt.HistogramObserver(symmetric=symmetric, percentile=percentile), values)
        scale, zero_point = fed(qrt.MinMaxObserver(symmetric=symmetric), ends).qparams()
        assert observer.qparams() == (pytest.approx(scale, 0.01), pytest.approx(zero_point, abs=1))


def test_a_percentile_of_mostly_zeros_keeps_the_range():
    observer = fed(qrt.HistogramObserver(percentile=99), np.zeros(1000), [0.255])
    assert observer.qparams() == (pytest.approx(0.001), 0)
