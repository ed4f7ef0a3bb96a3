"""qrt.search against faiss's flat and scalar-quantized indexes, by inner product."""

import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import qrt

from .harness import QRT, Case, Contender, Setting

K = 100
# Rows, dim and bits. Any other is a matter of memory: faiss's flat index holds floats.
SHAPES = (
    *((1_000_000, dim, bits) for dim in (64, 128, 384) for bits in (8, 4)),
    *((1_000_000, 128, 2), (10_000_000, 64, 8)),
)
CHUNK_ROWS = 100_000

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = Path("/usr/share/games/fortunes")  # From Debian's package "fortunes".
SENTENCES, REAL_QUERIES = 6000, 256

Floats = NDArray[np.float32]


def faiss_indexes(sample: Floats, bits: int) -> dict[str, Any]:
    """faiss has no plain quantizer of 2 bits, so those tables meet its 4-bit one."""
    faiss = import_module("faiss")
    bits, dim = max(bits, 4), sample.shape[1]
    kind = getattr(faiss.ScalarQuantizer, f"QT_{bits}bit")
    quantized = faiss.IndexScalarQuantizer(dim, kind, faiss.METRIC_INNER_PRODUCT)
    quantized.train(sample)
    return {"faiss flat": faiss.IndexFlatIP(dim), f"faiss SQ{bits}": quantized}


def recall(found: Any, wanted: Any) -> float:
    pairs = zip(np.asarray(found), np.asarray(wanted), strict=True)
    return float(np.mean([np.isin(truth, ids).mean() for ids, truth in pairs]))


def search_case(setting: Setting, name: str, table: Any, indexes: Any, queries: Floats) -> Case:
    import_module("faiss").omp_set_num_threads(setting.threads)
    searches: dict[str, Callable[[], Any]] = {
        QRT: partial(qrt.search, table, queries, K, device=setting.device),
        **{peer: partial(index.search, queries, K) for peer, index in indexes.items()},
    }

    def check(ours: Any, theirs: Any) -> None:
        """Each side rounds the rows in its own way, which costs much at 2 bits."""
        if recall(ours[1], theirs[1]) < {8: 0.9, 4: 0.5, 2: 0.15}[table.bits]:
            raise AssertionError("the ids differ")

    alone = len(queries) == 1
    return Case(
        name,
        {who: Contender(search) for who, search in searches.items()},
        check,
        limits=setting.limits.read(table.nbytes) if alone else (),
        tags=["one query" if alone else f"{len(queries)} queries"],
    )


def random_rows(setting: Setting, rows: int, dim: int, bits: int) -> tuple[Any, Any]:
    """Each chunk is the first with its columns in another order, which is quick to draw."""
    rng = setting.rng(rows, dim)
    first = rng.standard_normal((CHUNK_ROWS, dim), dtype=np.float32)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    indexes, packed = faiss_indexes(first, bits), []
    for _ in range(rows // CHUNK_ROWS):
        chunk = first.take(rng.permutation(dim), axis=1)
        packed.append(qrt.Table.quantize(chunk, bits=bits, method="minmax").to_packed().numpy())
        for index in indexes.values():
            index.add(chunk)
    return qrt.Table.from_packed(np.concatenate(packed), bits), indexes


def cases(setting: Setting) -> Iterator[Case]:
    for rows, dim, bits in SHAPES[:2] if setting.quick else SHAPES:
        names = {n: f"{rows // 1_000_000}M x {dim}, {bits} bits, batch {n}" for n in (1, 64)}
        if any(map(setting.wants, names.values())):
            table, indexes = random_rows(setting, rows, dim, bits)
            for count, name in names.items():
                queries = setting.rng(count).standard_normal((count, dim), dtype=np.float32)
                yield search_case(setting, name, table, indexes, queries)


@cache
def sentence_embeddings() -> Floats:
    """Unit vectors of real sentences. They take a minute, so they are kept between runs."""
    kept = Path(tempfile.gettempdir(), f"qrt-peers-{SENTENCES}-sentences.npy")
    if not kept.exists():
        files = [path for path in sorted(TEXTS.iterdir()) if not path.suffix]
        items = [item for path in files for item in path.read_text("latin-1").split("\n%\n")]
        unique = sorted({re.sub(r"\s+", " ", item).strip() for item in items if len(item) > 30})
        texts = sorted(unique, key=len)[:SENTENCES]
        transformers = import_module("transformers")
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        model = transformers.AutoModel.from_pretrained(ENCODER)
        parts = []
        for first in range(0, len(texts), 64):
            tokens = tokenizer(texts[first : first + 64], padding=True, return_tensors="pt")
            with torch.no_grad():
                states = model(**tokens).last_hidden_state
            parts.append((states * tokens.attention_mask[..., None]).sum(1))
        np.save(kept, torch.nn.functional.normalize(torch.cat(parts)).numpy())
    return np.asarray(np.random.default_rng(0).permutation(np.load(kept)))


def recall_cases(setting: Setting) -> Iterator[Case]:
    """The note has the share of the true top 100 that each finds."""
    queries, rows = np.split(sentence_embeddings(), [REAL_QUERIES])

    def best(weights: Any) -> Any:
        return np.argsort(-(queries.astype(np.float64) @ np.asarray(weights).T))[:, :K]

    for bits in (8, 4, 2):
        table, indexes = qrt.Table.quantize(rows, bits=bits), faiss_indexes(rows, bits)
        for index in indexes.values():
            index.add(rows)
        name = f"{len(rows)} sentences, {bits} bits"
        case = search_case(setting, name, table, indexes, queries)
        found = {who: each.call()[1] for who, each in case.contenders.items()}
        shares = ", ".join(f"{who} {recall(ids, best(rows)):.1%}" for who, ids in found.items())
        own = recall(found[QRT], best(table.dequantize()))
        case.note = f"of the float rows' ids: {shares}; of the dequantized rows': qrt {own:.2%}"
        yield case
