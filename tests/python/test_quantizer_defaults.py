"""With default settings, a quantized model stays close to its float model or says why not."""

import signal

import numpy as np
import pytest
from quantizer_graphs import (
    ROWS,
    STATIC,
    Builder,
    bags,
    batches,
    mlp,
    nodes_of,
    snr_db,
    weight_dtypes,
)

import qrt
from qrt import _progress

UNEVEN = np.logspace(-3, 3, 16)


def changed(data, change):
    return [(change(x).astype(np.float32), *rest) for x, *rest in data]


def convnet():
    b = Builder()
    return b.model(b.conv(b.op("relu", b.conv(b.input("image", 3, 8, 8), 8)), 4))


def all_int8(model):
    return set(weight_dtypes(model)) == {"int8"}


def test_linear_layers_quantize_each_row_and_give_floats():
    model = mlp()
    small = qrt.quantize_model(model, batches(model))
    assert small.op_counts() == {"linear": 3}
    assert all_int8(small)
    (x,) = batches(model, size=500, seed=1)[0]
    assert len(np.unique(small(x))) > 3950
    assert np.array_equal(np.asarray(small(x))[7:9], small(x[7:9]))
    x[1, 9] = np.nan
    assert np.isnan(small(x[:3])).all(1).tolist() == [False, True, False]


@pytest.mark.parametrize("gain", [3, 1000])
def test_traffic_beyond_calibration_is_not_clipped(gain):
    model = mlp()
    small = qrt.quantize_model(model, batches(model))
    assert snr_db(model, small, changed(batches(model, seed=1), lambda x: x * gain)) > 33


@pytest.mark.parametrize("make", [mlp, convnet])
@pytest.mark.parametrize("batch", range(8))
@pytest.mark.parametrize("spike", [-99999, 60, 1e30])
def test_a_spike_in_any_batch_changes_little(make, batch, spike):
    model = make()
    data = batches(model, count=8, size=16)
    clean = snr_db(model, qrt.quantize_model(model, data))
    data[batch][0].flat[37] = spike
    small = qrt.quantize_model(model, data)
    assert all_int8(small)
    assert snr_db(model, small) > clean - 3


def test_raw_features_are_equalized_and_centred():
    b = Builder()
    model = b.model(b.linear(b.input("x", 16), 32, columns=1 / UNEVEN))
    data, unseen = (
        changed(batches(model, seed=seed), lambda x: (x + 500) * UNEVEN) for seed in (0, 1)
    )
    small = qrt.quantize_model(model, data)
    assert all_int8(small)
    assert "equalized and centred" in nodes_of(small, "linear")[0].note
    assert qrt.compare(model, small, unseen)[0].snr_db > 35


def test_a_feature_that_calibration_never_woke_still_counts():
    b = Builder()
    model = b.model(b.linear(b.input("x", 16), 32, columns=1 / UNEVEN))
    data = changed(batches(model), lambda x: x * UNEVEN * (np.arange(16) % 4 > 0))
    unseen = changed(batches(model, seed=1), lambda x: x * UNEVEN)
    assert snr_db(model, qrt.quantize_model(model, data), unseen) > 30


def test_a_model_without_layers_stays_float():
    b = Builder()
    image = b.batch_norm(b.op("add_scalar", b.input("x", 4, 3, 3), scalar=1))
    model = b.model(b.op("relu", image))
    small = qrt.quantize_model(model, batches(model))
    assert snr_db(model, small) == np.inf
    assert small.report().summary == ["y: equal to the float model, on held-out batches"]


def test_a_table_with_larger_values_can_be_swapped_in():
    model = bags("cat")
    rows = np.random.default_rng(1).normal(size=(ROWS, 16)).astype(np.float32) * 2
    small = qrt.quantize_model(model, batches(model)).with_table("table0", qrt.Table.quantize(rows))
    assert snr_db(model.with_table("table0", qrt.Table.quantize(rows, dtype="float32")), small) > 35


def test_a_small_table_with_a_huge_column_stays_float():
    model = bags("cat")
    rows = np.random.default_rng(1).normal(size=(ROWS, 16)) + 100 * (np.arange(16) == 0)
    model = model.with_table("table0", qrt.Table.quantize(rows, dtype="float32"))
    small = qrt.quantize_model(model, batches(model))
    assert [table.dtype for table in nodes_of(small, "table")] == ["float32", "uint8", "uint8"]


@pytest.mark.parametrize("change", [lambda x: x * 3, lambda x: x * 255, lambda x: x + np.nan])
def test_a_convolution_refuses_what_it_would_get_wrong(change):
    model = convnet()
    small = qrt.quantize_model(model, batches(model))
    with pytest.raises(ValueError, match='"image"'):
        small(*changed(batches(model, seed=1), change)[0])


def test_a_refusal_names_the_input_behind_a_float_node():
    b = Builder()
    model = b.model(b.conv(b.op("sub_scalar", b.input("image", 3, 8, 8), scalar=0.5), 4))
    small = qrt.quantize_model(model, batches(model))
    with pytest.raises(ValueError, match="from image"):
        small(batches(model)[0][0] * 255)


def test_static_codes_that_a_rule_asks_for_clip():
    model = convnet()
    small = qrt.quantize_model(model, batches(model), rules=[qrt.Rule(precision="int8")])
    assert snr_db(model, small, changed(batches(model), lambda x: x * 255)) < 1


@pytest.mark.parametrize("value", [0, 1, np.reshape([-2.1, -2, -1.8], (3, 1, 1))])
def test_constant_calibration_data_is_refused_for_static_codes(value):
    model = convnet()
    with pytest.raises(ValueError, match='"image" is constant'):
        qrt.quantize_model(model, changed(batches(model), lambda x: 0 * x + value))


def test_constant_calibration_data_does_not_harm_dynamic_layers():
    model = mlp()
    assert snr_db(model, qrt.quantize_model(model, changed(batches(model), np.ones_like))) > 33


@pytest.mark.parametrize("pooled", [True, False])
def test_a_large_padding_constant_sets_no_range(pooled):
    b = Builder()
    x = b.conv(b.input("x", 3, 16, 16), 8)
    x = b.op("pad", x, before=[0] * 4, after=[0, 0, 1, 1], value=-1e4)
    model = b.model(b.conv(b.op("max_pool2d", x, kernel=3, stride=2) if pooled else x, 4))
    small = qrt.quantize_model(model, batches(model, size=16))
    (x,) = batches(model, seed=1)[0]
    want, got = (np.asarray(m(x))[..., :6, :6] for m in (model, small))
    assert np.abs(got - want).mean() < 0.05 * want.std()
    assert all_int8(small) == pooled


@pytest.mark.parametrize("rules", [[], STATIC], ids=["dynamic", "static"])
def test_nan_that_the_model_discards_does_not_stop_calibration(rules):
    b = Builder()
    x = b.input("x", 1)
    scores = b.linear(b.op("sqrt", x), 4)
    model = b.model(b.op("where", b.op("gt", x, b.constant(0)), scores, b.constant(0)))
    assert snr_db(model, qrt.quantize_model(model, batches(model), rules=rules)) > 30


def test_the_floor_gives_a_pointwise_convolution_a_scale_for_each_pixel():
    b = Builder()
    x = b.input("x", 16, 4, 4)
    weight = b.constant(b.random.normal(size=(16, 16, 1, 1)) / UNEVEN[:, None, None])
    model = b.model(b.op("conv2d", x, weight, None, b.op("tanh", x), relu=True))
    data, unseen = (
        changed(batches(model, seed=seed), lambda x: x * UNEVEN[:, None, None]) for seed in (0, 1)
    )
    small = qrt.quantize_model(model, data)
    assert all_int8(small)
    assert "each pixel" in nodes_of(small, "linear")[0].note
    assert snr_db(model, small, unseen) > 35


@pytest.mark.parametrize(("octaves", "least_db", "raised"), [(4.8, 21, 3), (5.4, 26, 12)])
def test_a_convolutional_model_is_lifted_by_as_much_as_it_missed(octaves, least_db, raised):
    b = Builder()
    uneven = np.geomspace(1, 2**octaves, 16)[:, None, None]
    x = b.input("x", 16, 4, 4)
    weights = b.random.normal(size=(12, 4, 16, 1, 1)) / uneven
    model = b.model(b.op("cat", *(b.op("conv2d", x, b.constant(w)) for w in weights), axis=1))
    small = qrt.quantize_model(model, changed(batches(model), lambda x: x * uneven))
    assert nodes_of(small, "cat")[0].snr_db >= least_db
    assert len(nodes_of(small, "linear")) == raised


def test_the_default_floor_keeps_what_was_asked_for():
    model = bags("cat")
    small = qrt.quantize_model(model, batches(model), table_bits=2)
    assert {table.dtype for table in nodes_of(small, "table")} == {"uint2"}
    assert all_int8(small)
    assert nodes_of(small, "sigmoid")[0].snr_db < 15
    assert "the error starts at table" in str(small.report()).splitlines()[0]
    floored = qrt.quantize_model(model, batches(model), table_bits=2, min_snr_db=30)
    assert qrt.compare(model, floored, batches(model, seed=1))[0].snr_db > 28


def test_the_default_floor_still_covers_its_own_choices_beside_those():
    b = Builder()
    x = b.op("mul", b.linear(b.input("x", 16), 16, name="asked"), b.constant(UNEVEN))
    model = b.model(b.linear(x, 16, columns=1 / UNEVEN))
    rules = [qrt.Rule(equalize="never"), qrt.Rule("asked", precision="int8")]
    small = qrt.quantize_model(model, batches(model), rules=rules)
    assert weight_dtypes(small) == ["int8", "float32"]


def test_the_floor_looks_behind_an_output_that_is_not_float():
    b = Builder()
    x = b.linear(b.op("mul", b.input("x", 16), b.constant(UNEVEN)), 16, columns=1 / UNEVEN)
    model = b.model(b.op("gt", x, b.constant(0)))
    small = qrt.quantize_model(model, batches(model), rules=[qrt.Rule(equalize="never")])
    assert weight_dtypes(small) == ["float32"]


def test_held_out_batches_set_no_range_unless_they_must():
    def input_scale(gain):
        data = batches(model)
        data[3:] = changed(data[3:], lambda x: x * gain)
        small = qrt.quantize_model(model, data)
        return nodes_of(small, "quantize")[0].scale, small.report().summary[0]

    model = convnet()
    assert input_scale(1)[0] == input_scale(1.2)[0] < input_scale(4)[0] / 2
    assert "on held-out batches" in input_scale(1)[1]
    assert "on the calibration batches" in input_scale(4)[1]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, terminal):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    qrt.quantize_model(mlp(), batches(mlp()))
    shown = capsys.readouterr().err
    assert ("4/4" in shown and "measuring" in shown) if terminal else not shown


def test_ctrl_c_ends_a_conversion(monkeypatch, request):
    # A shell starts a background job with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    quantizer = qrt.Quantizer(mlp())
    quantizer.calibrate(*batches(mlp())[0])
    with monkeypatch.context() as patch:
        patch.setattr(_progress.Bar, "draw", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            quantizer.convert()
    assert all_int8(quantizer.convert())


def test_behind_a_float_layer_one_check_will_do():
    b = Builder()
    x = b.op("conv2d", b.input("image", 3, 8, 8), b.constant(np.eye(3)[..., None, None]), name="a")
    model = b.model(b.op("add", b.conv(x, 4), b.conv(b.op("sub_scalar", x, scalar=1), 4)))
    small = qrt.quantize_model(model, batches(model), rules=[qrt.Rule("a", precision="float")])
    assert [n.attributes.get("checked") for n in nodes_of(small, "quantize")] == [True, None]


def test_an_index_in_floats_is_judged_by_its_scores():
    b = Builder()
    signs = b.op("gt", b.linear(b.input("x", 16), 4), b.constant(0))
    model = b.model(b.op("where", signs, b.constant(1), b.constant(0)))
    small = qrt.quantize_model(model, batches(model, size=1024), min_snr_db=35)
    assert all_int8(small)
    assert f"{nodes_of(small, 'linear')[0].snr_db:.1f} dB against" in small.report().summary[0]


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_held_out_batch_that_shows_nothing_is_not_relied_on(value):
    model, data = mlp(), batches(mlp())
    data[3][0][:] = value
    assert snr_db(model, qrt.quantize_model(model, data, min_snr_db=60)) > 58


def test_loud_samples_that_are_part_of_the_traffic_are_served():
    model, data = convnet(), batches(convnet(), count=8)
    for (x,) in data[:3]:
        x[:8] *= 8
    assert snr_db(model, qrt.quantize_model(model, data), data) > 20


def test_data_that_varies_anywhere_is_not_constant():
    b = Builder()
    model = b.model(b.linear(b.input("x", 512), 4))
    data = changed(batches(model), lambda x: x * (np.arange(512) == 0))
    data[0][0][:] = 0
    assert all_int8(qrt.quantize_model(model, data, rules=STATIC, sample_bytes=1))


def test_a_second_quantization_says_what_it_was_measured_against():
    small = qrt.quantize_model(mlp(), batches(mlp()))
    assert "already quantized" in qrt.quantize_model(small, batches(small)).report().summary[0]
