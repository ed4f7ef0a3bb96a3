"""TableGroup and the "tbe" layout against FBGEMM's table-batched op."""

import numpy as np
import pytest
from support import assert_close, assert_same, import_torch, ragged_bags

import qrt

torch = import_torch()
tbe = import_torch("fbgemm_gpu.split_table_batched_embeddings_ops_inference")

ROWS = 30
SPECS = [(8, 24), (4, 40), (2, 16), (4, 128), (16, 12), (32, 8)]
FEATURES = [0, 1, 1, 2, 3, 4, 5]


def fbgemm_module(**options):
    def sparse_type(bits):
        return tbe.SparseType[f"INT{bits}" if bits <= 8 else f"FP{bits}"]

    module = tbe.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", ROWS, dim, sparse_type(bits), tbe.EmbeddingLocation.HOST) for bits, dim in SPECS],
        feature_table_map=FEATURES,
        device="cpu",
        output_dtype=tbe.SparseType.FP32,
        **options,
    )
    module.initialize_weights()
    return module


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("bits", [4, 2])
def test_rows_that_fbgemm_packed(rng, bits):
    from fbgemm_gpu.tbe.utils import quantize_embs

    weights = torch.from_numpy(rng.standard_normal((ROWS, 32), np.float32))
    codes, scale_bias = quantize_embs(weights, tbe.SparseType[f"INT{bits}"])
    rows = torch.cat([scale_bias, codes], dim=1)
    assert_same(qrt.Table.quantize(weights, bits, "minmax").to_packed("tbe"), rows)
    assert_same(qrt.Table.from_packed(rows, bits, "tbe", dim=32).to_packed("tbe"), rows)


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("alignment", [1, 16])
@pytest.mark.parametrize(("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False)])
def test_fbgemm_pools_our_rows_as_we_do(rng, device, mode, weighted, alignment, pruned):
    mappings = [torch.from_numpy(rng.integers(-10, ROWS, ROWS).clip(-1)).int() for _ in SPECS]
    module = fbgemm_module(
        pooling_mode=tbe.PoolingMode[mode.upper()],
        row_alignment=alignment,
        index_remapping=[mappings[t] for t in FEATURES] if pruned else None,
    )
    tables = []
    storage = module.split_embedding_weights(split_scale_shifts=False)
    for (bits, dim), (rows, _), mapping in zip(SPECS, storage, mappings, strict=True):
        scale_dtype = "float16" if bits <= 8 else None
        ours = qrt.Table.quantize(rng.standard_normal((ROWS, dim)), bits, scale_dtype=scale_dtype)
        rows.copy_(torch.from_dlpack(ours.to_packed("tbe", row_alignment=alignment)))
        table = qrt.Table.from_packed(rows, bits, "tbe", dim=dim)
        assert_same(table.to_packed("native"), ours.to_packed("native"))
        tables.append(table.with_lookup(compressed_indices_mapping=mapping if pruned else None))

    indices, offsets = (
        torch.from_numpy(a).int() for a in ragged_bags(rng, ROWS, len(FEATURES) * 5)
    )
    weights = torch.from_numpy(rng.random(len(indices), np.float32)) if weighted else None
    group = qrt.TableGroup([tables[t] for t in FEATURES])
    got = group(indices, offsets, mode=mode, per_sample_weights=weights, device=device)
    assert_close(got, module(indices, offsets, weights))
