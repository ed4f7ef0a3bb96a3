"""Making tables, and their layouts against the layouts' definitions."""

import pickle

import numpy as np
import pytest
from support import assert_same, pack_codes, run_python

import qrt

ROWS_THAT_HALF_HARMS = [
    [-1e5, 0, 1, 1e5],
    [0, 1e-7, 2e-7, 3e-7],
    [1000.30, 1000.31, 1000.32, 1000.33],
]


def random_rows(rng, bits, dim, scale_dtype):
    """Packed codes, the bytes of their scales and biases, and the values they stand for."""
    codes = rng.integers(0, 2**bits, (9, dim))
    scale_bias = rng.standard_normal((9, 2)).astype(scale_dtype)
    scale_bias[0, 0] = 0
    wide = scale_bias.astype(np.float32)
    values = wide[:, :1] * codes.astype(np.float32) + wide[:, 1:]
    return pack_codes(codes, bits), scale_bias.view(np.uint8), values


@pytest.mark.parametrize("dim", [4, 20, 64])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_torch_layout(rng, device, bits, dim):
    codes, scale_bias, values = random_rows(rng, bits, dim, "f4" if bits == 8 else "f2")
    rows = np.hstack([codes, scale_bias])
    table = qrt.Table.from_packed(rows, bits=bits, layout="torch")
    assert (table.shape, table.bits, table.nbytes) == ((9, dim), bits, rows.nbytes)
    assert_same(table.dequantize(device=device), values)
    assert_same(table.to_packed(layout="torch"), rows)


@pytest.mark.parametrize("alignment", [1, 16])
@pytest.mark.parametrize("dim", [4, 7, 64])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_tbe_layout(rng, device, bits, dim, alignment):
    codes, scale_bias, values = random_rows(rng, bits, dim, "f2")
    rows = np.hstack([scale_bias, codes])
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % alignment)])
    table = qrt.Table.from_packed(rows, bits=bits, layout="tbe", dim=dim)
    assert_same(table.dequantize(device=device), values)
    assert_same(table.to_packed(layout="tbe", row_alignment=alignment), rows)


@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_rows_in_another_layout_are_refused_and_it_is_named(rng, bits, shift):
    weights = rng.standard_normal((100, 64), np.float32) + shift
    halves = qrt.Table.quantize(weights, bits, scale_dtype="float16")
    for alignment in (1, 8, 16, 128):
        rows = halves.to_packed("tbe", row_alignment=alignment)
        for claim in ({"layout": "torch"}, {"layout": "torch", "dim": 64}, {"layout": "native"}):
            with pytest.raises(ValueError, match="fit FBGEMM's tbe layout"):
                qrt.Table.from_packed(rows, bits, **claim)

    rows = qrt.Table.quantize(weights, bits).to_packed("torch")
    named = "fit the torch layout of 8" if bits == 8 else "fit the torch layout of 4 or 2"
    with pytest.raises(ValueError, match=named):
        qrt.Table.from_packed(rows, bits, "tbe", dim=64)
    with pytest.raises(ValueError, match=named):
        qrt.Table.from_packed(rows, 4 if bits == 8 else 8)


def test_padding_is_never_taken_for_scales(rng):
    table = qrt.Table.quantize(rng.standard_normal((1, 64), np.float32), scale_dtype="float16")
    with pytest.raises(ValueError, match=r"a scale and a bias of 0.*tbe"):
        qrt.Table.from_packed(table.to_packed("tbe", row_alignment=16), 8)
    with pytest.raises(ValueError, match="a scale and a bias of 0"):
        qrt.Table.from_packed(np.pad(table.to_packed("native"), [(0, 0), (0, 12)]), 8)


@pytest.mark.parametrize("layout", ["torch", "tbe"])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_unusual_rows_in_the_right_layout_are_taken(rng, bits, layout):
    normal = rng.standard_normal((64, 16), np.float32)
    mostly_zero = normal * (np.arange(64) == 63)[:, None]
    scale_dtype = "float32" if (bits, layout) == (8, "torch") else "float16"
    for weights in (0 * normal, 0 * normal + 3, np.eye(64, 16), mostly_zero, normal + 500):
        table = qrt.Table.quantize(weights, bits, scale_dtype=scale_dtype)
        back = qrt.Table.from_packed(table.to_packed(layout), bits, layout, dim=16)
        assert_same(back.dequantize(), table.dequantize())


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_from_codes(rng, bits):
    codes = rng.integers(0, 2**bits, (9, 7))
    scales, zero_points = rng.uniform(0.1, 2, (2, 9, 1)).astype(np.float32)
    packed = pack_codes(codes, bits)
    table = qrt.Table.from_codes(packed, scales[:, 0], zero_points[:, 0], bits, dim=7)
    assert_same(table.dequantize(), scales * codes.astype(np.float32) - zero_points * scales)


@pytest.mark.parametrize("method", [None, "minmax"])
@pytest.mark.parametrize("dim", [1, 7, 33])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_quantize_stays_near_the_weights(rng, device, bits, dim, method):
    weights = rng.standard_normal((30, dim), np.float32)
    table = qrt.Table.quantize(weights, bits=bits, method=method, device=device)
    assert (table.dtype, table.rows, table.dim) == (f"uint{bits}", 30, dim)
    step = np.ptp(weights, axis=1) / (2**bits - 1)
    error = np.sqrt(((table.dequantize() - weights) ** 2).mean(axis=1))
    assert (error <= step / 2 + 4e-3).all()
    on_the_oracle = qrt.Table.quantize(weights, bits, method, device="reference")
    assert_same(table.to_packed("native"), on_the_oracle.to_packed("native"))


def test_float64_weights_reach_a_device_without_float64(opencl):
    script = "import qrt; qrt.Table.quantize([[0.0, 1.0]]); print(qrt.last_placement().device)"
    assert run_python(script, QRT_DEVICE=opencl) == opencl


def test_defaults_and_scale_dtype(rng):
    weights = rng.standard_normal((3, 8))
    for options, bits, scale_dtype in [
        ({}, 8, "float32"),
        ({"bits": 4}, 4, "float16"),
        ({"dtype": "uint2", "scale_dtype": np.float32}, 2, "float32"),
        ({"scale_dtype": "float16"}, 8, "float16"),
    ]:
        table = qrt.Table.quantize(weights, **options)
        assert (table.bits, table.scale_dtype) == (bits, scale_dtype)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [({"bits": 32}, "float32"), ({"bits": 16}, "float16"), ({"dtype": "bfloat16"}, "bfloat16")],
)
def test_float_tables(rng, device, options, dtype):
    weights = rng.standard_normal((5, 9), np.float32)
    table = qrt.Table.quantize(weights, **options)
    assert (table.dtype, table.scale_dtype, table.nbytes) == (dtype, None, 45 * table.bits // 8)
    want = np.asarray(qrt.cast(weights, dtype), np.float32)
    assert_same(qrt.embedding(table, range(5), device=device), want)
    assert_same(pickle.loads(pickle.dumps(table)).dequantize(), want)


@pytest.mark.parametrize("bits", [4, 2])
@pytest.mark.parametrize("row", ROWS_THAT_HALF_HARMS)
def test_rows_that_float16_cannot_describe(device, bits, row):
    weights = np.float32([row])
    table = qrt.Table.quantize(weights, bits, "minmax", device=device)
    assert table.scale_dtype == "float32"
    assert np.abs(table.dequantize() - weights).max() <= np.ptp(weights) / (2**bits - 1)
    for layout in ("torch", "tbe"):
        with pytest.raises(ValueError, match="float16"):
            table.to_packed(layout)


def test_constant_and_negligible_rows_keep_float16(rng):
    weights = rng.standard_normal((20, 8), np.float32)
    weights[3], weights[4], weights[5] = 0, 0.3, weights[5] * 1e-9
    assert qrt.Table.quantize(weights, 4, "minmax").scale_dtype == "float16"


def test_exports_that_would_change_the_table_are_refused(rng):
    weights = rng.standard_normal((4, 7), np.float32)
    with pytest.raises(ValueError, match="float16"):
        qrt.Table.quantize(weights, 8).to_packed("tbe")
    with pytest.raises(ValueError, match="dim"):
        qrt.Table.quantize(weights, 4).to_packed("torch")


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_weights_must_be_finite(device, bad):
    with pytest.raises(ValueError, match="finite"):
        qrt.Table.quantize([[0, 1], [2, bad]], device=device)


@pytest.mark.parametrize("name", [None, "user ids"])
def test_saving_and_pickling_keep_rows_and_rules(table, tmp_path, name):
    table = table.with_lookup(compressed_indices_mapping=[3, -1, 0], skip_bad_indices=True)
    path = tmp_path / "tablé.safetensors"
    table.save(path, name)
    copies = [qrt.Table.load(str(path)), qrt.Table.load(path, name, mmap=True)]
    for copy in [*copies, pickle.loads(pickle.dumps(table))]:
        assert_same(copy.to_packed(), table.to_packed())
        assert copy.compressed_indices_mapping.tolist() == [3, -1, 0]
        assert copy.skip_bad_indices


def test_file_errors(table, tmp_path):
    with pytest.raises(qrt.Error, match="missing"):
        qrt.Table.load(tmp_path / "missing")
    with pytest.raises(qrt.Error, match="missing"):
        table.save(tmp_path / "missing" / "table")
    (tmp_path / "notes").write_text("not a table")
    with pytest.raises(qrt.Error, match="notes"):
        qrt.Table.load(tmp_path / "notes")
