"""TorchRec's collections, with a forward() that tracing can follow.

Their own cut the ids of a KeyedJaggedTensor at places that depend on its lengths, and a graph's
shapes depend on its inputs' shapes alone. A table group needs no such cuts.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchrec import JaggedTensor, KeyedTensor
from torchrec.modules import embedding_modules as floats
from torchrec.modules.embedding_configs import DATA_TYPE_NUM_BITS, pooling_type_to_str

from .._importer.emit import refuse
from .._importer.values import Value
from .._qrt import Error, Table
from .builder import Builder
from .lowerings import lowers

_ROW_TYPES = ("FP32", "FP16", "INT8", "INT4", "INT2")


class _Reader(NamedTuple):
    """One feature's use of one table."""

    name: str
    feature: str
    table: torch.nn.Module


def adapt(module: torch.nn.Module) -> dict[str, Table]:
    """Changes attributes, so it belongs within tracing.restored(). Gives tables by their paths."""
    quantized = sys.modules.get("torchrec.quant.embedding_modules")
    tables = {}
    for path, part in list(module.named_modules()):
        forward = type(part).forward
        for source in filter(None, (floats, quantized)):
            is_pooled = forward is source.EmbeddingBagCollection.forward
            if not is_pooled and forward is not source.EmbeddingCollection.forward:
                continue
            holder = "embedding_bags" if is_pooled else "embeddings"
            configs = part.embedding_bag_configs() if is_pooled else part.embedding_configs()
            if source is quantized:
                configs = [config for group in part._key_to_tables.values() for config in group]
                for name, table in _unpack(part, path, holder).items():
                    tables[f"{path}.{holder}.{name}".lstrip(".")] = table
            readers = [
                _Reader(name, feature, getattr(part, holder)[config.name])
                for config, names in zip(
                    configs, floats.get_embedding_names_by_table(configs), strict=True
                )
                for feature, name in zip(config.feature_names, names, strict=True)
            ]
            vars(part)["forward"] = partial(_pool if is_pooled else _look_up, part, readers)
    return tables


def _unpack(collection: Any, path: str, holder: str) -> dict[str, Table]:
    """Takes the rows that TorchRec has quantized, and leaves float modules without values."""
    if not collection.output_dtype().is_floating_point:
        raise refuse([(f"embeddings of {collection.output_dtype()}", path)])
    tables, modules = {}, torch.nn.ModuleDict()
    groups = zip(collection._key_to_tables.values(), collection._emb_modules, strict=True)
    for configs, batched in groups:
        weights = batched.split_embedding_weights(split_scale_shifts=False)
        for config, (rows, _) in zip(configs, weights, strict=True):
            if config.use_virtual_table or config.data_type.value not in _ROW_TYPES:
                raise refuse([(f"a table that is virtual, or of {config.data_type}", path)])
            bits, dim = DATA_TYPE_NUM_BITS[config.data_type], config.embedding_dim
            tables[config.name] = table = Table.from_packed(rows.cpu(), bits, "tbe", dim=dim)
            options = {"device": "meta", "dtype": collection.output_dtype()}
            modules[config.name] = torch.nn.EmbeddingBag(*table.shape, **options)
            if holder == "embedding_bags":
                modules[config.name].mode = pooling_type_to_str(config.pooling)
    vars(collection).update(_modules={holder: modules}, _buffers={})
    return tables


def _position(features: Any, reader: _Reader) -> int:
    if features.variable_stride_per_key():
        raise refuse([("a KeyedJaggedTensor with a batch size for each key", "")])
    return int(features.keys().index(reader.feature))


def _runs(readers: Sequence[_Reader], position: Callable[[_Reader], int]) -> Iterator[Any]:
    """Lists of readers of consecutive keys. Usually there is one, with every key."""
    left = sorted(readers, key=position)
    while left:
        run = [left.pop(0)]
        for reader in list(left):
            if position(reader) == position(run[-1]) + 1:
                run.append(reader)
                left.remove(reader)
        yield run


def _pool(collection: Any, readers: Sequence[_Reader], features: Any) -> KeyedTensor:
    pooled: dict[_Reader, Tensor] = {}
    for run in _runs(readers, partial(_position, features)):
        weights = features.weights() if collection.is_weighted() else None
        pooled |= zip(run, _pool_run(run, features, weights), strict=True)
    values = torch.cat([pooled[reader] for reader in readers], 1)
    dims = [reader.table.embedding_dim for reader in readers]
    dtype = collection.output_dtype() if hasattr(collection, "output_dtype") else torch.float32
    return KeyedTensor([reader.name for reader in readers], dims, values.to(dtype))


def _pool_run(run: Sequence[_Reader], features: Any, weights: Tensor | None) -> list[Tensor]:
    ids, batch, first = features.values(), features.stride(), _position(features, run[0])
    lengths = features.lengths().reshape(len(features.keys()), batch)
    bounds, own = features.lengths(), lengths[first : first + len(run)]
    has_all = len(run) == len(features.keys())
    if not has_all:
        # The run's ids move to the front. What follows them lies in no bag, and is not read.
        bounds = torch.cat([bounds.new_zeros(1, dtype=torch.int64), own.flatten().cumsum(0)])
    if first:
        places = torch.arange(ids.shape[0], device=ids.device) + lengths[:first].sum()
        places = places.clamp(max=ids.shape[0] - 1)
        ids, weights = (x if x is None else x.index_select(0, places) for x in (ids, weights))
    modes = {reader.table.mode for reader in run}
    mode = "mean" if modes == {"mean"} else "sum"
    tables = [reader.table.weight for reader in run]
    pooled = torch.ops.qrt.bag_group(tables, ids, bounds, weights, mode, has_all, batch)
    pieces = pooled.split([table.shape[1] for table in tables], 1)
    return [
        piece if reader.table.mode == mode else piece / own[i, :, None].clamp(min=1)
        for i, (reader, piece) in enumerate(zip(run, pieces, strict=True))
    ]


def _look_up(collection: Any, readers: Sequence[_Reader], features: Any) -> dict[str, Any]:
    return {reader.name: _Rows(reader, features, collection.need_indices()) for reader in readers}


class _Rows(JaggedTensor):
    """The embeddings of one key. Its ids are cut out only if they are asked for."""

    def __init__(self, reader: _Reader, features: Any, keeps_ids: bool) -> None:
        self._reader, self._features, self._keeps_ids = reader, features, keeps_ids
        self._all_lengths = features.lengths().reshape(len(features.keys()), features.stride())
        self._lengths, self._offsets = self._all_lengths[_position(features, reader)], None

    def _ids(self) -> Tensor:
        features, key = self._features, self._reader.feature
        if len(features.keys()) == 1:
            return features.values()
        if features.length_per_key_or_none() is None:
            raise Error(
                f"the module reads the rows of the key {key!r} alone, and their number depends on "
                "the data. Make the KeyedJaggedTensor an argument, or use to_padded_dense(length)"
            )
        return features.to_dict()[key].values()

    def _rows(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self._reader.table.weight).float()

    @property
    def _values(self) -> Tensor:
        return self._rows(self._ids())

    @property
    def _weights(self) -> Tensor | None:
        return self._ids() if self._keeps_ids else None

    def to_padded_dense(self, desired_length: int | None = None, padding_value: float = 0) -> Any:
        if desired_length is None:
            raise refuse([("to_padded_dense() without a length", self._reader.name)])
        before = self._all_lengths[: _position(self._features, self._reader)].sum()
        starts = self._lengths.cumsum(0) - self._lengths + before
        ids, is_real = _padded(self._features.values(), starts, self._lengths, desired_length)
        return torch.where(is_real[..., None], self._rows(ids), padding_value)


def _padded(ids: Tensor, starts: Tensor, lengths: Tensor, length: int) -> tuple[Any, Any]:
    """Each sample's ids, with zeros after them."""
    steps = torch.arange(length, device=ids.device)
    is_real = steps < lengths[:, None]
    places = torch.where(is_real, starts[:, None] + steps + 1, 0)
    return torch.cat([ids.new_zeros(1), ids])[places], is_real


@torch.library.custom_op("qrt::bag_group", mutates_args=())
def _bag_group(
    tables: list[Tensor],
    ids: Tensor,
    bounds: Tensor,
    weights: Tensor | None,
    mode: str,
    are_lengths: bool,
    batch: int,
) -> Tensor:
    """The bags of the first table come first. `bounds` holds lengths, or offsets with an end."""
    offsets = functional.pad(bounds.cumsum(0), (1, 0)) if are_lengths else bounds
    pooled = []
    for i, table in enumerate(tables):
        own = offsets[i * batch : (i + 1) * batch + 1]
        part = slice(int(own[0]), int(own[-1]))
        sums = functional.embedding_bag(
            ids[part].long(),
            table.float(),
            own[:-1] - own[0],
            mode="sum",
            per_sample_weights=None if weights is None else weights[part].float(),
        )
        pooled.append(sums / own.diff()[:, None].clamp(min=1) if mode == "mean" else sums)
    return torch.cat(pooled, 1)


@_bag_group.register_fake
def _(tables: list[Tensor], *rest: Any) -> Tensor:
    return tables[0].new_empty(rest[-1], sum(x.shape[1] for x in tables), dtype=torch.float32)


@lowers("qrt::bag_group")
def _lower_group(b: Builder, tables: list[Value], *rest: Any) -> Value:
    ids, bounds, weights, mode, are_lengths, _ = rest
    inputs = [ids, bounds, weights, *map(b.table, tables)]
    kind = "lengths" if are_lengths else "offsets_with_end"
    return b.add("embedding_bag", inputs, b.shape, "float32", mode=mode, bounds=kind)


@lowers("fbgemm::asynchronous_complete_cumsum")
def _lower_offsets(b: Builder, lengths: Value) -> Value:
    return b.cat(
        [b.reshape(b.scalar(0, lengths.dtype), [1]), b.add("cumsum", [lengths], axis=0)], 0
    )


@lowers("fbgemm::jagged_to_padded_dense fbgemm::jagged_to_padded_dense_forward")
@lowers("fbgemm::jagged_2d_to_dense fbgemm::jagged_1d_to_dense")
def _lower_padding(b: Builder, values: Value, offsets: Any, _: Any, padding: float = 0) -> Value:
    (offsets,) = offsets if isinstance(offsets, list) else [offsets]
    batch, length = b.shape[:2]
    starts, ends = (b.unsqueeze(b.narrow(offsets, 0, i, batch), 1) for i in (0, 1))
    places = b.binary("add", starts, b.arange(length), "int64")
    places = b.where(b.binary("lt", places, ends), places, values.shape[0], "int64")
    row = b.expand(b.scalar(padding, values.dtype), (1, *values.shape[1:]))
    return b.take(b.cat([values, row], 0), 0, places)
