"""qrt.search and qrt.table_product, against float64 products with the dequantized table."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_same

import qrt


def exact_scores(table, queries):
    return np.asarray(queries, np.float64) @ np.asarray(table.dequantize(), np.float64).T


def best_of(scores, k):
    ids = np.argsort(-np.asarray(scores), axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(np.asarray(scores), ids, -1), ids


def random_table(rng, rows=500, dim=24):
    return qrt.Table.quantize(rng.standard_normal((rows, dim), np.float32), method="minmax")


@pytest.mark.parametrize("dtype", ["uint8", "uint4", "uint2", "float32", "float16", "bfloat16"])
def test_a_search_is_the_top_of_the_product(rng, dtype):
    weights = rng.standard_normal((700, 37), np.float32)
    weights[400:] = weights[:300]  # Ties.
    table = qrt.Table.quantize(weights, dtype=dtype)
    queries = rng.standard_normal((2, 5, 37), np.float32)
    scores = qrt.table_product(table, queries)
    np.testing.assert_allclose(scores, exact_scores(table, queries), atol=2e-3)
    for got, want in zip(qrt.search(table, queries, 20), best_of(scores, 20), strict=True):
        assert_same(got, want)
    assert_same(qrt.search(table, queries[1, 2], 20)[1], best_of(scores, 20)[1][1, 2])


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_recall_holds_where_all_vectors_point_one_way(rng, bits):
    """As in many text encoders. The scores then differ little, and a few columns dominate."""
    shared = 3 * rng.standard_normal(128)
    shared[:2] = 30
    vectors = (shared + rng.standard_normal((20064, 128))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    table = qrt.Table.quantize(vectors[64:], bits=bits, method="minmax")
    found = np.asarray(qrt.search(table, vectors[:64], 100)[1])
    wanted = best_of(exact_scores(table, vectors[:64]), 100)[1]
    assert np.mean([np.isin(a, b) for a, b in zip(wanted, found, strict=True)]) >= 0.995


def test_the_widest_rows_do_not_overflow():
    weights = np.ones((2, 65536), np.float32)
    weights[0, 0], weights[1, 1:] = -1, -1
    table = qrt.Table.quantize(weights, method="minmax")
    scores = qrt.table_product(table, np.ones(65536, np.float32))
    np.testing.assert_allclose(scores, [65534, -65534], rtol=1e-5)
    with pytest.raises(ValueError, match="dim is 65537; the limit is 65536"):
        qrt.search(qrt.Table.quantize(np.ones((1, 65537))), np.ones(65537), 1)


def test_exclusions_are_lists_of_any_length_or_an_array(rng, device):
    table, queries = random_table(rng), rng.standard_normal((3, 24), np.float32)
    scores = np.array(qrt.table_product(table, queries))
    top = best_of(scores, 10)[1]
    lists = [set(top[0, :4].tolist()), [], np.append(top[2], 10**12)]
    scores[0, top[0, :4]] = scores[2, top[2]] = -np.inf
    want = best_of(scores, 10)[1]
    assert_same(qrt.search(table, queries, 10, lists, device=device)[1], want)
    top[0, 4:] = top[1] = -1
    assert_same(qrt.search(table, queries, 10, exclude=top, device=device)[1], want)
    assert_same(qrt.search(table, queries[2], 10, top[2].tolist(), device=device)[1], want[2])


def test_a_keyed_table_gives_and_excludes_keys(rng, device):
    plain, queries = random_table(rng), rng.standard_normal((6, 24), np.float32)
    keys = rng.integers(-(2**63), 2**63, 500)
    keyed = plain.with_lookup(keys=keys)
    scores, rows = map(np.asarray, qrt.search(plain, queries, 9))
    got = qrt.search(keyed, queries, 7, keys[rows[:, :2]].view(np.uint64), device=device)
    assert_same(got[0], scores[:, 2:])
    assert_same(got[1], keys[rows[:, 2:]])
    newer = keyed.without_keys(keys[rows[0, :1]]).with_rows([77], 9 * queries[:1])
    assert_same(qrt.search(newer, queries[0], 3, device=device)[1], [77, *keys[rows[0, 1:3]]])


def test_each_version_of_a_table_has_its_own_best_rows(rng, device):
    old, queries = random_table(rng), rng.standard_normal((6, 24), np.float32)
    before = qrt.search(old, queries, 5, device=device)[1]
    changed = np.array([3, 64, 65, 300, 499])
    new = old.with_rows(changed, 9 * queries[:5]).append(9 * queries[5:])
    want = qrt.search(qrt.Table.from_packed(new.to_packed(), 8), queries, 5)
    assert_same(np.asarray(want[1])[:, 0], [*changed, 500])
    for got, wanted in zip(qrt.search(new, queries, 5, device=device), want, strict=True):
        assert_same(got, wanted)
    assert_same(qrt.search(old, queries, 5, device=device)[1], before)


def test_a_pruned_table_gives_indices_and_no_removed_row(device):
    rows = qrt.Table.quantize([[-1.0], [-2.0], [-3.0]], bits=32)
    table = rows.with_lookup(compressed_indices_mapping=[2, -1, 0, 0, -1])
    assert_same(qrt.table_product(table, [1.0], device=device), np.float32([-3, 0, -1, -1, 0]))
    scores, ids = qrt.search(table, [1.0], 4, device=device)
    assert_same(scores, np.float32([-1, -1, -3, -np.inf]))
    assert_same(ids, [2, 3, 0, -1])


def test_a_query_that_is_not_finite_spoils_only_its_own_scores(rng):
    table, queries = random_table(rng), rng.standard_normal((3, 24), np.float32)
    want = np.asarray(qrt.search(table, queries, 4)[0])
    queries[1, 5] = np.inf
    got = np.asarray(qrt.search(table, queries, 4)[0])
    assert np.isnan(got[1]).all()
    assert_same(got[::2], want[::2])


@pytest.mark.parametrize(
    ("exclude", "error", "message"),
    [
        ([[1], [2]], ValueError, "one list for each query"),
        ([1, 2, 3], ValueError, "one list for each query"),
        ([[1.5], [], []], TypeError, "a list of integers"),
        (np.ones((3, 50), bool), TypeError, "exclude"),
    ],
)
def test_bad_exclusions_are_refused(table, exclude, error, message):
    with pytest.raises(error, match=message):
        qrt.search(table, np.ones((3, 12)), 2, exclude)


def test_a_stored_model_keeps_its_bits(device):
    """It holds a 4-bit layer, and a search and a product that follow it."""
    model = qrt.load(Path(__file__).parents[1] / "data" / "search-and-4-bit-layer.safetensors")
    scores, ids, every_score = model(np.arange(20, dtype=np.float32) - 9, device=device)
    assert_same(ids, [17, 14, 29])
    assert np.asarray(scores).tobytes().hex() == "aab60743f521b442dcb69542"
    assert_same(np.asarray(every_score)[np.asarray(ids)], scores)
