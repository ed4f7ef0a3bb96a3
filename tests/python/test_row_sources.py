"""Tables that stay in their file, behind a cache."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, lookup_model, ragged_bags

import qrt

DATA = Path(__file__).parents[1] / "data"


def make_table(rng, rows, dim=12, **options):
    return qrt.Table.quantize(rng.standard_normal((rows, dim), np.float32), **options)


@pytest.fixture
def from_file(tmp_path):
    def reopen(table, **cache):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors"
        table.save(path)
        return qrt.Table.load(path, **cache)

    return reopen


@pytest.mark.parametrize("cache_bytes", [0, 6000, 1 << 20])
@pytest.mark.parametrize("bits", [2, 4, 8, 16, 32])
def test_bags_have_the_bits_of_a_table_in_memory(rng, from_file, bits, cache_bytes, device):
    table = make_table(rng, 500, 21, bits=bits)
    cached = from_file(table, cache_bytes=cache_bytes)
    for mode in ["sum", "mean", "max"] * 2:
        indices, offsets = ragged_bags(rng, 500, 40)
        options = {"mode": mode, "include_last_offset": True, "padding_idx": int(indices[0])}
        if mode == "sum":
            options["per_sample_weights"] = rng.standard_normal(len(indices), np.float32)
        for width in (np.int64, np.int32):
            got = qrt.embedding_bag(
                cached, indices.astype(width), offsets, **options, device=device
            )
            assert_same(got, qrt.embedding_bag(table, indices, offsets, **options))
    assert_same(cached.dequantize(), table.dequantize())


@pytest.mark.parametrize("cache_bytes", [0, 20000, 1 << 20])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_group_mixes_every_kind_of_table(rng, from_file, mode, cache_bytes):
    keys = rng.permutation(np.r_[np.arange(200), rng.integers(-(2**62), 2**62, 100)])
    tables = [
        make_table(rng, 300, 5, bits=4).with_lookup(skip_bad_indices=True),
        make_table(rng, 90).with_lookup(
            compressed_indices_mapping=rng.integers(-1, 90, 300), skip_bad_indices=True
        ),
        make_table(rng, 300).with_lookup(keys=keys, default_row=3),
        make_table(rng, 300).with_lookup(keys=keys, skip_bad_indices=True),
    ]
    cache = qrt.RowCache(cache_bytes)
    cached = [from_file(table, cache=cache) for table in tables]
    plain = make_table(rng, 10).with_lookup(keys=keys[:10], default_row=0)
    groups = [qrt.TableGroup([*each, plain, each[0]]) for each in (cached, tables)]
    lengths = rng.integers(0, 9, 6 * 20)
    ids = rng.choice(np.r_[keys, np.arange(-5, 310)], lengths.sum())
    for _ in range(2):
        options = {"lengths": lengths, "mode": mode, "padding_idx": 7}
        assert_same(groups[0](ids, **options), groups[1](ids, **options))
    for a, b in zip(cached, tables, strict=True):
        assert (a.skipped, a.unknown_keys) == (b.skipped, b.unknown_keys)
        assert a.skipped + a.unknown_keys > 0


def test_bad_input_is_named_as_for_a_table_in_memory(table, from_file):
    cached = from_file(table, cache_bytes=1 << 20)
    with pytest.raises(IndexError, match=r"indices\[1\] is 50, out of range"):
        qrt.embedding(cached, [3, 50])
    with pytest.raises(IndexError, match=r"indices\[0\] is -4294967293"):
        qrt.embedding(cached, [3 - 2**32])
    with pytest.raises(ValueError, match=r"offsets\[1\] is 9, past the end"):
        qrt.TableGroup([cached, cached])([1, 2], [0, 9], mode="sum", include_last_offset=False)
    with pytest.raises(ValueError, match="cache_bytes is -1"):
        from_file(table, cache_bytes=-1)
    with pytest.raises(ValueError, match="not both"):
        from_file(table, cache_bytes=1, mmap=True)


def test_hits_and_misses_are_counted(table, from_file):
    cached = from_file(table, cache_bytes=1 << 20)
    assert table.cache_stats is None
    qrt.embedding(cached, [1, 2, 2, 3])
    qrt.embedding(cached, [1, 2, 4])
    stats = cached.cache_stats
    counts = [stats[name] for name in ("hits", "misses", "rows_fetched", "fetches")]
    assert counts == [2, 5, 4, 2]
    assert 0 < stats["longest_fetch_seconds"] < stats["fetch_seconds"]


def test_what_needs_every_row_says_so_and_compact_provides_them(table, from_file):
    cached = from_file(table, cache_bytes=1 << 20)
    row = np.ones((1, table.dim), np.float32)
    for call in (
        cached.to_packed,
        lambda: pickle.dumps(cached),
        lambda: cached.with_rows([0], row),
        lambda: cached.append(row),
        lambda: qrt.search(cached, row, 1),
        lambda: qrt.Delta.between(table, cached),
    ):
        with pytest.raises(qrt.Error, match="rows in memory"):
            call()
    assert_same(cached.compact().to_packed(), table.to_packed())
    assert_same(from_file(cached).to_packed(), table.to_packed())
    assert cached.version == table.version


@pytest.fixture(scope="module")
def large():
    """Three blocks of checksums, in rows that straddle pages."""
    return make_table(np.random.default_rng(0), 70_000, 128, method="minmax")


def header_of(path):
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return json.loads(file.read(length)), 8 + length


def flip_a_bit(path, tensor, offset):
    header, start = header_of(path)
    data = np.memmap(path, np.uint8, "r+")
    data[start + header[tensor]["data_offsets"][0] + offset] ^= 1
    data.flush()


def test_damage_is_found_in_the_page_that_has_it(large, tmp_path):
    path = tmp_path / "table.safetensors"
    large.save(path)
    cached = qrt.Table.load(path, cache_bytes=0)
    assert_same(cached.dequantize(), large.dequantize())
    flip_a_bit(path, "table", 40_000 * 136 + 5)
    for table in (cached, qrt.Table.load(path, cache_bytes=1 << 20)):
        for _ in range(2):
            with pytest.raises(qrt.Error, match=r"table\.safetensors: the file is damaged"):
                qrt.embedding(table, [0, 40_000])
        near = [0, 40_000 - 32, 40_000 + 32, 69_999]
        assert_same(qrt.embedding(table, near), qrt.embedding(large, near))
    with path.open("r+b") as file:
        file.truncate(1 << 20)
    with pytest.raises(qrt.Error, match="truncated"):
        qrt.embedding(cached, [69_999])


def test_a_file_without_page_checksums_is_verified_by_blocks_and_then_by_pages(rng, tmp_path):
    table, path = make_table(rng, 1000, 128), tmp_path / "table.safetensors"
    table.save(path)
    assert list(header_of(path)[0]) == ["__metadata__", "table"]
    cached = qrt.Table.load(path, cache_bytes=0)
    assert_same(qrt.embedding(cached, [999]), qrt.embedding(table, [999]))
    flip_a_bit(path, "table", 5)
    assert_same(qrt.embedding(cached, [999]), qrt.embedding(table, [999]))
    for damaged, row in ((cached, 0), (qrt.Table.load(path, cache_bytes=0), 999)):
        with pytest.raises(qrt.Error, match="damaged"):
            qrt.embedding(damaged, [row])


@pytest.mark.parametrize("file", ["version-1", "version-1-pages", "version-2", "version-3"])
def test_stored_files_open(file):
    file += ".safetensors"
    manifest = json.loads(header_of(DATA / file)[0]["__metadata__"]["qrt.manifest"])
    assert manifest["tables"]
    for name in (table["name"] for table in manifest["tables"]):
        cached = qrt.Table.load(DATA / file, name, cache_bytes=1 << 16)
        assert cached.location == str(DATA / file)
        indices = np.arange(cached.index_count)
        want = qrt.embedding(qrt.Table.load(DATA / file, name), indices)
        assert_same(qrt.embedding(cached, indices), want)


def test_a_model_reads_its_tables_from_its_file(rng, tmp_path, device):
    model = lookup_model(make_table(rng, 300), make_table(rng, 300))
    path = tmp_path / "model.safetensors"
    model.save(path)
    cached = qrt.load(path, cache_bytes=1 << 16)
    cached.save(path)
    bags = rng.integers(0, 300, (2, 16, 3))
    for each in (cached, qrt.load(path)):
        assert_same(each(*bags, device=device), model(*bags))
    assert all(table.cache_stats["misses"] for table in cached.tables.values())
