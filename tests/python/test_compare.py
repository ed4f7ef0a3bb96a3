"""qrt.compare, and the measure that it shares with the floor, on errors of a known size."""

import numpy as np
import pytest

import qrt


def picking(which, shape):
    graph = qrt.Graph()
    graph.add_size("batch")
    sizes = ", ".join(["batch", *map(str, shape[1:])])
    inputs = [graph.add_input(name, "float32", sizes) for name in ("exact", "got")]
    graph.add_output("y", graph.add_node("mul_scalar", [inputs[which]], {"scalar": 1}))
    return qrt.Model(graph)


def compare(exact, got, parts=1, **settings):
    pieces = (np.array_split(np.asarray(x, np.float32), parts) for x in (exact, got))
    models = (picking(which, np.shape(exact)) for which in (0, 1))
    (found,) = qrt.compare(*models, zip(*pieces, strict=True), **settings)
    return found


def draw(*shape):
    return np.random.default_rng(0).normal(size=(2, *shape))


@pytest.mark.parametrize("shape", [(900,), (900, 1), (900, 3), (2, 900), (40, 500), (9, 20, 30)])
def test_ordinary_noise_gives_the_usual_ratio(shape):
    exact, noise = draw(*shape)
    assert compare(exact, exact + noise / 10).snr_db == pytest.approx(19.5, abs=1.5)


def one_outlier(x):
    x[5] = 1e6


def common_offset(x):
    x += 1000


def offset_for_each_row(x):
    x += 100 * np.sin(np.arange(len(x)))[:, None]


def large_neighbours(x):
    x[:, 2:] *= 1000


def large_samples(x):
    x[::20] *= 1000


@pytest.mark.parametrize("columns", [5, 50])
@pytest.mark.parametrize(
    "hide", [one_outlier, common_offset, offset_for_each_row, large_neighbours, large_samples]
)
def test_nothing_large_hides_an_error(hide, columns):
    exact, noise = draw(400, columns)
    hide(exact)
    assert 4 < compare(exact, exact + noise / 3).snr_db < 13


@pytest.mark.parametrize("level", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
@pytest.mark.parametrize("share", [0.1, 0.8])
@pytest.mark.parametrize("shape", [(400, 50), (1, 2000)])
def test_masked_scores_are_left_out(level, share, shape):
    exact, noise = draw(*shape)
    mask = np.where(np.random.default_rng(1).random(shape) < share, level, 0)
    found = compare(exact + mask, exact + noise / 3 + mask)
    assert 6 < found.snr_db < 11
    assert found.cosine == pytest.approx(0.945, abs=0.02)


def test_a_lost_mask_and_a_nan_are_errors():
    exact, _ = draw(100, 20)
    masked = np.where(exact < -1, -1e9, exact)
    assert compare(masked, exact).snr_db < 3
    assert compare(exact, np.where(exact > 3, np.nan, exact)).snr_db == -np.inf


def test_agreement_and_the_worst_sample():
    exact, _ = draw(40, 3, 20)
    got = exact.copy()
    got[27, 1] = -exact[27, 1]
    found = compare(exact, got, parts=4, k=5)
    assert found.worst_sample == (2, 7)
    assert found.worst_cosine == pytest.approx(-1)
    assert found.top_1 == found.top_k == pytest.approx(119 / 120)
    assert found.worst_snr_db < 0 < found.snr_db
    same = compare(exact, exact)
    assert (same.name, same.snr_db, same.top_1, same.top_k) == ("y", np.inf, 1, 1)


def test_single_scores_are_ranked_within_their_batch():
    exact = np.arange(20.0)[:, None]
    found = compare(exact, np.minimum(exact, 12), k=4)
    assert (found.top_1, found.top_k) == (0, 0)
    assert compare(exact, np.minimum(exact, 14), k=4).top_k == 0.5


def test_models_that_do_not_match_are_refused():
    x = np.ones((2, 4), np.float32)
    model, graph = picking(0, x.shape), qrt.Graph()
    first, _ = (graph.add_input(name, "float32", "2, 4") for name in "ab")
    graph.add_output("y", graph.add_node("sum", [first], {"axes": [1]}))
    with pytest.raises(ValueError, match=r"shape \[2\].*\[2, 4\]"):
        qrt.compare(model, qrt.Model(graph), [(x, x)])
    with pytest.raises(ValueError, match="no batch"):
        qrt.compare(model, model, [])
    with pytest.raises(ValueError, match="k is 0"):
        qrt.compare(model, model, [(x, x)], k=0)
