"""Rules, the separate steps, and what the quantizer refuses."""

import numpy as np
import pytest
from quantizer_graphs import STATIC, Builder, bags, batches, mlp, nodes_of, snr_db, weight_dtypes

import qrt
from qrt import Rule


def quantize(model, *rules, **settings):
    return qrt.quantize_model(model, batches(model), rules=rules, **settings)


def outputs(model):
    return np.asarray(model(*batches(model, seed=5)[0]))


def test_later_rules_win():
    small = quantize(mlp(), Rule(op="linear", precision="float"), Rule("fc[02]", precision="int8"))
    assert weight_dtypes(small) == ["int8", "float32", "int8"]
    assert small.op_counts() == {"quantize": 2, "linear": 3}
    assert "rule" in nodes_of(small, "linear")[1].note


def test_all_float_changes_no_bit():
    model = bags("cat")
    assert np.array_equal(outputs(quantize(model, Rule(precision="float"))), outputs(model))


def test_dynamic_layers_and_tables_need_no_batch():
    model = bags("cat")
    small = qrt.quantize_model(model, [], rules=[Rule(precision="dynamic")])
    assert small.op_counts() == model.op_counts()
    assert set(weight_dtypes(small)) == {"int8"}
    assert {node.dtype for node in nodes_of(small, "table")} == {"uint8"}
    assert snr_db(model, small) > 35


def test_int8_overrides_the_choice_for_a_final_sigmoid():
    small = quantize(bags("cat"), Rule(op="sigmoid", precision="int8"))
    assert nodes_of(small, "sigmoid")[0].dtype == "uint8"
    assert small.op_counts()["dequantize"] == 1


@pytest.mark.parametrize(
    "make",
    [
        qrt.MinMaxObserver,
        lambda: qrt.MinMaxObserver(symmetric=True),
        lambda: qrt.MovingAverageObserver(averaging_constant=0.3),
        lambda: qrt.HistogramObserver(percentile=95),
    ],
)
def test_a_rule_names_the_observer(make):
    model, observer = mlp(), make()
    for (x,) in batches(model):
        observer.observe(x)
    (codes,) = nodes_of(quantize(model, *STATIC, Rule("x", observer=make())), "quantize")
    assert (codes.scale, codes.zero_point) == observer.qparams()


def test_each_table_has_its_own_bits():
    model = bags("cat")
    small = quantize(
        model, Rule("table0", table_bits=2), Rule("table2", table_bits="keep"), table_bits=4
    )
    tables = nodes_of(small, "table")
    assert [table.dtype for table in tables] == ["uint2", "uint4", "float32"]
    assert 5 < tables[0].snr_db < 14 < tables[1].snr_db < 26
    again = quantize(model.with_table("table1", small.tables["table0"]))
    assert [table.dtype for table in nodes_of(again, "table")] == ["uint8", "uint2", "uint8"]
    assert np.array_equal(again.tables["table1"].to_packed(), small.tables["table0"].to_packed())


def test_a_quantized_model_stays_as_it_is():
    small = quantize(bags("cat"))
    assert np.array_equal(outputs(quantize(small)), outputs(small))


def test_layers_share_their_quantized_weights():
    b = Builder()
    weight = b.constant(np.eye(8) + 0.1)
    small = quantize(b.model(b.op("linear", b.op("linear", b.input("x", 8), weight), weight)))
    assert len({layer.inputs[1] for layer in nodes_of(small, "linear")}) == 1


@pytest.mark.parametrize("rules", [[], STATIC], ids=["dynamic", "static"])
def test_a_failed_batch_changes_nothing(rules):
    model = bags("cat")
    quantizer = qrt.Quantizer(model, rules=rules)
    for dense, *indices in batches(model):
        quantizer.calibrate(dense, *indices)
        with pytest.raises(IndexError):
            quantizer.calibrate(dense * 100, *(i + 1000 for i in indices))
        if rules:
            with pytest.raises(ValueError, match=r'"dense".*NaN'):
                quantizer.calibrate(dense * np.nan, *indices)
        quantizer.convert()
    assert np.array_equal(outputs(quantizer.convert()), outputs(quantize(model, *rules)))


def test_batches_are_read_once_and_copied():
    model = mlp()
    data = batches(model, count=100, size=2)
    reused = np.empty_like(data[0][0])

    def stream():
        for (x,) in data:
            reused[...] = x
            yield (reused,)

    streamed, listed = qrt.quantize_model(model, stream()), qrt.quantize_model(model, data)
    assert [n.snr_db for n in streamed.report()] == [n.snr_db for n in listed.report()]
    held_out = qrt.compare(model, listed, data[3::4])[0].snr_db
    assert nodes_of(listed, "linear")[-1].snr_db == pytest.approx(held_out)
    tiny = qrt.quantize_model(model, data, sample_bytes=1)
    first = qrt.compare(model, tiny, data[:1])[0].snr_db
    assert nodes_of(tiny, "linear")[-1].snr_db == pytest.approx(first)


def test_calibration_on_zeros_gives_a_working_model():
    model = mlp()
    zeros = np.zeros((4, 16), np.float32)
    small = qrt.quantize_model(model, [(zeros,)])
    assert snr_db(model, small, [(zeros,)]) > 25


def test_every_device_gives_the_same_model():
    model = bags("dot")
    assert np.array_equal(outputs(quantize(model, device="reference")), outputs(quantize(model)))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: quantize(m, Rule("fc9*", precision="float")), ValueError, r"no node.*fc9\*"),
        (lambda m: quantize(m, Rule(op="conv2d", precision="float")), ValueError, "conv2d"),
        (lambda m: quantize(m, Rule("fc0", table_bits=4)), ValueError, "no table"),
        (lambda m: quantize(m, table_bits=3), ValueError, "table_bits is 3"),
        (lambda m: quantize(m, min_snr_db=float("nan")), ValueError, "min_snr_db is nan"),
        (lambda m: quantize(m, sample_bytes=-1), ValueError, "sample_bytes is -1"),
        (
            lambda m: quantize(m, Rule(observer=qrt.PerChannelMinMaxObserver())),
            ValueError,
            "per channel",
        ),
        (
            lambda m: quantize(m, Rule(observer=qrt.MinMaxObserver(dtype="int8"))),
            TypeError,
            "uint8",
        ),
        (lambda m: quantize(m, {"precision": "float"}), TypeError, "qrt.Rule"),
        (lambda m: Rule(precision="half"), ValueError, "precision"),
        (lambda m: qrt.quantize_model(m, []), ValueError, "no batch"),
        (
            lambda m: qrt.quantize_model(m, [(np.zeros((0, 16), np.float32),)]),
            ValueError,
            "no batch",
        ),
        (lambda m: qrt.quantize_model(m, [(np.zeros((2, 5), np.float32),)]), ValueError, '"x"'),
        (lambda m: qrt.quantize_model(None, []), TypeError, "qrt.Model"),
    ],
)
def test_bad_settings_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(mlp())


def test_a_saved_model_keeps_its_report_and_no_calibration_data(tmp_path):
    model = bags("cat")
    data = batches(model)
    small = qrt.quantize_model(model, data)
    small.save(tmp_path / "model.safetensors")
    loaded = qrt.load(tmp_path / "model.safetensors")
    assert str(loaded.report()) == str(small.report())
    assert np.array_equal(outputs(loaded), outputs(small))
    saved = (tmp_path / "model.safetensors").read_bytes()
    assert not any(row.tobytes() in saved for dense, *_ in data for row in dense)
