"""Table groups against FBGEMM's table-batched op."""

import ctypes
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

import qrt

from .data import MLPERF_LENGTHS, MLPERF_ROW_CAP, MLPERF_ROWS, draw_indices, packed_rows
from .harness import QRT, Case, Contender, Setting, check_close

DIM = 128


def fbgemm_module(tables: Sequence[qrt.Table], out_dtype: str) -> Any:
    # Beside some builds of PyTorch, FBGEMM's wheel misreads the processor's features and runs its
    # scalar reference, ten times slower. This gives it the generated kernels in PyTorch's copy.
    ctypes.CDLL("libtorch_cpu.so", ctypes.RTLD_GLOBAL)
    from fbgemm_gpu.split_embedding_configs import SparseType
    from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
    from fbgemm_gpu.split_table_batched_embeddings_ops_inference import (
        IntNBitTableBatchedEmbeddingBagsCodegen,
    )

    specs = [
        ("", t.rows, t.dim, SparseType(f"int{t.bits}"), EmbeddingLocation.HOST) for t in tables
    ]
    output = SparseType.FP16 if out_dtype == "float16" else SparseType.FP32
    module = IntNBitTableBatchedEmbeddingBagsCodegen(specs, device="cpu", output_dtype=output)
    module.initialize_weights()
    storage = module.split_embedding_weights(split_scale_shifts=False)
    for (rows, _), table in zip(storage, tables, strict=True):
        rows.copy_(torch.from_dlpack(table.to_packed("tbe")))
    return module


def make_table(rng: np.random.Generator, rows: int, bits: int) -> qrt.Table:
    """FBGEMM has float16 scales at every width, as PyTorch's 4-bit rows do."""
    packed = packed_rows(rng, rows, DIM * bits // 4, 4)
    return qrt.Table.from_packed(packed, bits, "native", scale_dtype="float16")


class Workload:
    def __init__(self, setting: Setting, rows: Sequence[int], bits: int, out_dtype: str) -> None:
        self.setting, self.out_dtype = setting, out_dtype
        self.tables = [make_table(setting.rng(i), count, bits) for i, count in enumerate(rows)]
        self.module = fbgemm_module(self.tables, out_dtype)
        self.rows = [np.array(table.to_packed("native")) for table in self.tables]

    def case(self, name: str, lengths: Sequence[int], batch: int, zipf: bool) -> Case:
        rng, group, device = (
            self.setting.rng(batch),
            qrt.TableGroup(self.tables),
            self.setting.device,
        )
        offsets = np.concatenate([[0], np.cumsum(np.repeat(lengths, batch))]).astype(np.int32)

        def draw() -> Any:
            pairs = zip(self.tables, lengths, strict=True)
            parts = [draw_indices(rng, table.rows, batch * n, zipf) for table, n in pairs]
            return np.concatenate(parts).astype(np.int32)

        def ours(indices: Any) -> Any:
            return group(indices, offsets, mode="sum", out_dtype=self.out_dtype, device=device)

        def lookups(indices: Any) -> Any:
            return list(zip(self.rows, np.split(indices, offsets[batch:-1:batch]), strict=True))

        return Case(
            name,
            {
                QRT: Contender(ours, lambda indices: [indices]),
                "fbgemm": Contender(
                    self.module, lambda indices: [torch.from_numpy(a) for a in (indices, offsets)]
                ),
            },
            check_close(2e-3),
            draw,
            self.setting.limits.touch(lookups),
        )


def cases(setting: Setting) -> Iterator[Case]:
    if not find_spec("fbgemm_gpu"):
        return
    capped = [min(rows, MLPERF_ROW_CAP) for rows in MLPERF_ROWS]
    batches = (2048,) if setting.quick else (32, 2048, 16384)
    for title, rows, lengths, out_dtype, sizes in (
        ("32 tables", [100_000] * 32, [20] * 32, "float16", (512,)),
        ("MLPerf, 2M-row cap", capped, MLPERF_LENGTHS, "float32", batches),
    ):
        for bits in (4,) if setting.quick else (4, 8):
            workload = None
            for batch, zipf in [(size, zipf) for size in sizes for zipf in (False, True)]:
                name = f"{title}, {bits} bits, batch {batch}{' zipf' if zipf else ''}"
                if setting.wants(name):
                    workload = workload or Workload(setting, rows, bits, out_dtype)
                    yield workload.case(name, lengths, batch, zipf)
