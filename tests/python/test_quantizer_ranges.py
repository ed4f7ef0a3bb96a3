"""What static codes make of little calibration, and of data that suits codes badly."""

import numpy as np
import pytest
from quantizer_graphs import Builder, batches, mlp, snr_db, static


@pytest.mark.parametrize("spread", [0, 2], ids=["plain", "equalized"])
def test_one_small_batch_leaves_room_for_later_ones(spread):
    b, sizes = Builder(), np.logspace(0, spread, 16)
    x = b.op("mul", b.input("x", 16), b.constant(sizes))
    model = b.model(b.linear(b.op("relu", b.linear(x, 32, columns=1 / sizes)), 1))
    small = static(model, batches(model, count=1, size=32))
    assert ("scale_channels" in small.op_counts()) == bool(spread)
    assert snr_db(model, small, batches(model, count=1, size=4096, seed=1)) > 28


def test_scores_above_all_that_calibration_saw_keep_their_order():
    b = Builder()
    model = b.model(b.op("linear", b.input("x", 2), b.constant([[1, 1]])))
    either = np.eye(2, dtype=np.float32)[np.arange(50_000) % 2]
    small = static(model, [(either * np.linspace(0, 1, len(either))[:, None],)])
    scores = np.asarray(small([[0.5, 0.5], [0.55, 0.55], [0.6, 0.6]]))
    np.testing.assert_allclose(scores[:, 0], [1, 1.1, 1.2], atol=0.01)


def test_an_output_far_from_zero_keeps_its_detail():
    b = Builder()
    model = b.model(b.op("linear", b.input("x", 2), b.constant([[1, -1]]), b.constant([1000])))
    small = static(model, batches(model))
    (x,) = batches(model, seed=1)[0]
    np.testing.assert_allclose(small(x), model(x), atol=0.1)


@pytest.mark.parametrize(("op", "attributes"), [("sigmoid", {}), ("clamp", {"min": -1})])
def test_masked_values_take_no_codes_before_a_flat_end(op, attributes):
    b = Builder()
    x = b.op("add", b.linear(b.input("x", 16), 8), b.constant([0] * 6 + [-1e9] * 2))
    model = b.model(b.linear(b.op(op, x, **attributes), 4))
    assert snr_db(model, static(model, batches(model))) > 30


@pytest.mark.filterwarnings("error")
def test_very_little_data_gets_a_warning():
    static(mlp(), batches(mlp()))
    with pytest.warns(UserWarning, match="only 16 input values"):
        static(mlp(), batches(mlp(), count=1, size=1))
