"""Tables and lookups against PyTorch's quantized ops and torch.nn.functional."""

import numpy as np
import pytest
from support import assert_close, assert_same, import_torch, pool, ragged_bags

import qrt

torch = import_torch()
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

BITS = [8, 4, 2]


def torch_op(bits, name):
    width = "byte" if bits == 8 else f"{bits}bit"
    return getattr(torch.ops.quantized, f"embedding_bag_{width}_{name}")


def packed_by_torch(rng, bits, rows, dim):
    packed = torch_op(bits, "prepack")(torch.from_numpy(rng.standard_normal((rows, dim), "f4")))
    return packed, qrt.Table.from_packed(packed, bits=bits, layout="torch")


def random_bags(rng, index_count):
    """Indices and offsets of mixed types, and the keywords that both libraries take."""
    indices, offsets = ragged_bags(rng, index_count, rng.integers(1, 20), rng.choice([1, 20, 200]))
    options = {"include_last_offset": bool(rng.integers(2))}
    if rng.integers(2):
        options["per_sample_weights"] = torch.from_numpy(rng.uniform(-1, 1, len(indices))).float()
    offsets = offsets if options["include_last_offset"] else offsets[:-1]
    arrays = [torch.from_numpy(a.astype(rng.choice(["i4", "i8"]))) for a in (indices, offsets)]
    return arrays, options


@pytest.mark.parametrize("bits", BITS)
def test_minmax_gives_the_bytes_of_torch(rng, device, bits):
    for dim in (4, 8, 20, 36, 64, 100, 512):
        weights = rng.standard_normal((200, dim), np.float32) * rng.uniform(0.05, 20, (200, 1))
        weights[0], weights[1] = 0, 1.5
        weights = torch.from_numpy(weights).float()
        table = qrt.Table.quantize(weights, bits=bits, method="minmax", device=device)
        assert_same(table.to_packed(layout="torch"), torch_op(bits, "prepack")(weights))


@pytest.mark.parametrize("bits", BITS)
def test_tables_of_torch_round_trip(rng, device, bits):
    for dim in (4, 24, 132):
        packed, table = packed_by_torch(rng, bits, 40, dim)
        assert_same(table.to_packed(), packed)
        assert_close(table.dequantize(device=device), torch_op(bits, "unpack")(packed))


@pytest.mark.parametrize("bits", [4, 2])
def test_tables_from_the_greedy_search_of_torch_round_trip(rng, bits):
    weights = torch.from_numpy(rng.standard_normal((30, 16), np.float32))
    packed = torch_op(bits, "prepack")(weights, True)
    assert_same(qrt.Table.from_packed(packed, bits).to_packed(), packed)


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("bits", BITS)
def test_bags_match_the_quantized_op(rng, device, bits, pruned):
    for _ in range(25):
        rows = rng.integers(1, 100)
        packed, table = packed_by_torch(rng, bits, rows, 4 * rng.integers(1, 70))
        pruning = {}
        if pruned:
            mapping = np.where(rng.random(150) < 0.4, -1, rng.integers(0, rows, 150))
            pruning = {"compressed_indices_mapping": torch.from_numpy(mapping).int()}
            table = table.with_lookup(**pruning)
        arrays, options = random_bags(rng, table.index_count)
        lookup = torch_op(bits, "rowwise_offsets")
        want = lookup(packed, *arrays, pruned_weights=pruned, **pruning, **options)
        assert_close(qrt.embedding_bag(table, *arrays, mode="sum", device=device, **options), want)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("dtype", ["uint8", "uint4", "uint2", "float32", "float16", "bfloat16"])
def test_bags_match_functional(rng, device, dtype, mode):
    for case in range(12):
        rows = rng.integers(1, 30)
        table = qrt.Table.quantize(rng.standard_normal((rows, rng.integers(1, 140))), dtype=dtype)
        arrays, options = random_bags(rng, rows)
        if case % 4 == 0:
            arrays, options = [torch.from_numpy(rng.integers(0, rows, (5, 7)))], {}
        if mode != "sum":
            options.pop("per_sample_weights", None)
        options |= {"mode": mode, "padding_idx": rng.integers(-rows, rows) if case % 3 else None}
        weight = torch.from_dlpack(table.dequantize()).double()
        wide = {k: v.double() if torch.is_tensor(v) else v for k, v in options.items()}
        want = torch.nn.functional.embedding_bag(arrays[0], weight, *arrays[1:], **wide)
        assert_close(qrt.embedding_bag(table, *arrays, device=device, **options), want)


@pytest.mark.parametrize(
    ("bits", "dtype", "width"), [(8, torch.quint8, "byte"), (4, torch.quint4x2, "4bit")]
)
def test_quantized_weights_of_torch(rng, device, bits, dtype, width):
    weights = torch.from_numpy(rng.standard_normal((40, 24), np.float32))
    scales = (weights.amax(1) - weights.amin(1)) / (2**bits - 1)
    q = torch.quantize_per_channel(weights, scales, -weights.amin(1) / scales, 0, dtype)
    table = qrt.Table.from_codes(
        q.int_repr().reshape(len(q), -1),
        q.q_per_channel_scales(),
        q.q_per_channel_zero_points(),
        bits,
        scale_dtype="float32" if bits == 8 else "float16",
    )
    packed = torch.ops.quantized.embedding_bag_prepack(q)
    indices, offsets = map(torch.from_numpy, ragged_bags(rng, 40, 9))

    want = getattr(torch.ops.quantized, f"embedding_{width}")(packed, indices)
    assert_close(qrt.embedding(table, indices, device=device), want)
    want = getattr(torch.ops.quantized, f"embedding_bag_{width}")(packed, indices, offsets)
    assert_close(qrt.embedding_bag(table, indices, offsets, mode="sum", device=device), want)


class TestDeliberateDifferences:
    """Each holds the right value. docs/from-pytorch.md says what PyTorch does instead."""

    @pytest.mark.parametrize("weighted", [False, True])
    def test_mean_averages_with_or_without_weights(self, rng, device, weighted):
        packed, table = packed_by_torch(rng, 8, 20, 8)
        indices, offsets = ragged_bags(rng, 20, 6)
        weights = rng.random(len(indices), np.float32) if weighted else None
        got = qrt.embedding_bag(
            table, indices, offsets[:-1], mode="mean", per_sample_weights=weights, device=device
        )
        assert_close(got, pool(torch_op(8, "unpack")(packed), indices, offsets, "mean", weights))

    @pytest.mark.parametrize("bad", [np.nan, np.inf])
    def test_per_sample_weights_must_be_finite(self, table, device, bad):
        with pytest.raises(ValueError, match="finite"):
            qrt.embedding_bag(
                table, [[1, 2]], mode="sum", per_sample_weights=[[1, bad]], device=device
            )

    def test_rows_that_torch_packed_to_infinity_are_refused(self):
        packed = torch_op(4, "prepack")(torch.tensor([[-1e5, 0, 1, 1e5]]))
        with pytest.raises(ValueError, match="finite"):
            qrt.Table.from_packed(packed, 4)

    @pytest.mark.parametrize("row", [[0, 1e-7, 2e-7, 3e-7], [1000.30, 1000.31, 1000.32, 1000.33]])
    def test_rows_that_torch_flattens_keep_their_order(self, row):
        flat = torch_op(4, "unpack")(torch_op(4, "prepack")(torch.tensor([row])))
        assert len(flat.unique()) == 1
        assert (np.diff(qrt.Table.quantize([row], 4, "minmax").dequantize()) > 0).all()

    def test_a_tiny_8_bit_range_uses_every_code(self, device):
        row = np.linspace(0, 1e-8, 256, dtype=np.float32)[None]
        codes = qrt.Table.quantize(row, 8, "minmax", device=device).to_packed()[0, :256]
        assert codes.tolist() == list(range(256))
