"""embedding, embedding_bag and TableGroup against their definitions."""

import pickle

import numpy as np
import pytest
from support import assert_close, assert_same, pool, ragged_bags

import qrt

MODES = ["sum", "mean", "max"]


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3), (2, 0, 3), (2, 1, 2, 2)])
def test_embedding_appends_the_dim(table, device, rng, shape):
    indices = np.asarray(rng.integers(0, 50, shape))
    assert_same(qrt.embedding(table, indices, device=device), table.dequantize()[indices])


@pytest.mark.parametrize("mode", MODES)
def test_every_way_to_cut_bags(table, device, rng, mode):
    def bag(*arrays, **options):
        return qrt.embedding_bag(table, *arrays, mode=mode, device=device, **options)

    indices, offsets = ragged_bags(rng, 50, 7)
    got = bag(indices, offsets[:-1])
    assert_close(got, pool(table.dequantize(), indices, offsets, mode))
    assert_same(bag(indices, offsets, include_last_offset=True), got)
    assert_same(bag(indices.astype(np.int32), lengths=np.diff(offsets)), got)
    square = rng.integers(0, 50, (3, 4))
    assert_same(bag(square), bag(square.ravel(), [0, 4, 8]))
    assert_same(bag(square, include_last_offset=True), bag(square))


@pytest.mark.parametrize("mode", MODES)
def test_options_do_not_leak_between_calls(table, device, rng, mode):
    """More paddings than a table keeps ops for, twice over."""
    indices, offsets = ragged_bags(rng, 12, 5)
    for padding in [None, *range(12), -50] * 2:
        got = qrt.embedding_bag(
            table, indices, offsets[:-1], mode=mode, padding_idx=padding, device=device
        )
        left_out = [] if padding is None else [padding % 50]
        assert_close(got, pool(table.dequantize(), indices, offsets, mode, left_out=left_out))
    assert not qrt.embedding(table, 3, padding_idx=3, device=device).numpy().any()


def test_output_types(table, device, rng):
    indices = rng.integers(0, 50, (6, 3))
    for lookup in (
        lambda **options: qrt.embedding(table, indices, device=device, **options),
        lambda **options: qrt.embedding_bag(table, indices, mode="sum", device=device, **options),
    ):
        assert_same(lookup(out_dtype=np.float16), np.asarray(lookup()).astype(np.float16))
        assert_same(lookup(out_dtype="bfloat16"), qrt.cast(lookup(), "bfloat16"))
        for scale, zero_point in [(0.25, 100), (0.25, 7), (0.03125, 7)]:
            q = lookup(out_dtype="uint8", scale=scale, zero_point=zero_point)
            assert (q.scale, q.zero_point) == (scale, zero_point)
            assert_same(q, qrt.quantize(lookup(), scale, zero_point))


@pytest.mark.parametrize("mode", MODES)
def test_skipped_indices_are_counted(table, device, mode):
    lenient = table.with_lookup(skip_bad_indices=True)
    got = qrt.embedding_bag(lenient, [1, 50, 2, -1], [0, 3], mode=mode, device=device)
    assert_same(got, qrt.embedding_bag(table, [1, 2], [0, 2], mode=mode))
    assert (lenient.skipped, table.skipped) == (2, 0)
    with pytest.raises(IndexError):
        qrt.embedding(lenient.with_lookup(skip_bad_indices=False), [50], device=device)


def test_with_lookup_keeps_the_rule_it_is_not_given(table):
    both = table.with_lookup(skip_bad_indices=True).with_lookup(compressed_indices_mapping=[4, -1])
    assert both.skip_bad_indices
    assert (both.rows, both.index_count, both.nbytes) == (50, 2, table.nbytes + 8)
    assert both.with_lookup(skip_bad_indices=False).index_count == 2
    assert table.compressed_indices_mapping is None


def test_a_removed_row_is_zero_and_counts_in_the_mean(table, device):
    pruned = table.with_lookup(compressed_indices_mapping=[4, -1])
    row = table.dequantize()[4]
    assert_same(qrt.embedding(pruned, [0, 1], device=device), [row, np.zeros_like(row)])
    assert_same(qrt.embedding_bag(pruned, [[0, 1]], mode="mean", device=device), [row / 2])
    assert_same(qrt.embedding_bag(pruned, [[0, 1]], mode="max", device=device), [row])
    with pytest.raises(IndexError, match="2"):
        qrt.embedding(pruned, [2], device=device)


@pytest.mark.parametrize("mode", MODES)
def test_a_group_is_its_tables_side_by_side(device, rng, mode):
    tables = [
        qrt.Table.quantize(rng.standard_normal((10, dim)), bits)
        for bits, dim in [(8, 5), (4, 32), (2, 9), (16, 3)]
    ]
    tables.append(tables[1])
    group, batch = qrt.TableGroup(iter(tables)), 3
    assert (group.tables, group.dim) == (tuple(tables), 81)
    indices, offsets = ragged_bags(rng, 10, len(tables) * batch)

    def apart(paddings):
        for t, (table, padding) in enumerate(zip(tables, paddings, strict=True)):
            cuts = offsets[t * batch : (t + 1) * batch + 1]
            own = indices[cuts[0] : cuts[-1]]
            yield qrt.embedding_bag(table, own, cuts[:-1] - cuts[0], mode=mode, padding_idx=padding)

    options = {"mode": mode, "device": device}
    want = np.hstack(list(apart([None] * 5)))
    assert_same(group(indices, offsets, **options), want)
    assert_same(group(indices, lengths=np.diff(offsets), **options), want)
    assert_same(group(indices, offsets[:-1], include_last_offset=False, **options), want)
    assert_same(pickle.loads(pickle.dumps(group))(indices, offsets, **options), want)
    for padding in (2, [0, None, 3, -1, 5], [0, None, 3, -1, 6]):
        each = padding if isinstance(padding, list) else [padding] * 5
        got = group(indices, offsets, padding_idx=padding, **options)
        assert_same(got, np.hstack(list(apart(each))))

    features = np.ones((batch, 100), np.float32)
    group(indices, offsets, out=features[:, 13:94], **options)
    assert_same(features, np.pad(want, [(0, 0), (13, 6)], constant_values=1))
