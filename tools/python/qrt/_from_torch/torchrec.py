"""TorchRec's collections, with a forward() that tracing can follow.

Their own cut the ids of a KeyedJaggedTensor at places that depend on its lengths, and a graph's
shapes depend on its inputs' shapes alone. A table group needs no such cuts.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchrec import JaggedTensor, KeyedTensor
from torchrec.modules.embedding_configs import DATA_TYPE_NUM_BITS, pooling_type_to_str
from torchrec.modules.embedding_modules import get_embedding_names_by_table

from .._importer.emit import refuse
from .._importer.lowerings.sorting import searchsorted
from .._importer.values import Value
from .._qrt import Error, Table
from .builder import Builder
from .lowerings import lowers

_Maker = Callable[[Any], Table]  # Makes a table of the rows that an index chooses.
_NO_ID = torch.iinfo(torch.int64).max  # In the slots of a managed collision that are free.
_ROW_TYPES = ("FP32", "FP16", "INT8", "INT4", "INT2")


class _Reader(NamedTuple):
    """One feature's use of one table."""

    name: str
    feature: str
    table: torch.nn.Module


def adapt(module: torch.nn.Module) -> dict[str, Table]:
    """Changes attributes, so it belongs within tracing.restored(). Gives tables by their paths."""
    tables: dict[str, Table] = {}
    managers: dict[torch.nn.Module, Any] = {}  # The managed collisions of collections.
    for path, part in list(module.named_modules()):
        owner = type(part).forward.__qualname__.partition(".")[0]
        if not type(part).forward.__module__.startswith("torchrec."):
            continue
        if owner == "KTRegroupAsDict":
            vars(part)["forward"] = partial(_regroup, part)
        elif owner == "BaseManagedCollisionEmbeddingCollection":
            manager = managers[part._embedding_module] = part._managed_collision_collection
            vars(part)["forward"] = partial(_by_raw_ids, manager, part._embedding_module)
        elif owner in ("EmbeddingBagCollection", "EmbeddingCollection"):
            tables |= _adapt_collection(part, path, managers.get(part))
        elif owner.startswith("FeatureProcessed") and hasattr(part, "embedding_bags"):
            tables |= _adapt_collection(part, path, None)  # The quantized one is a collection too.
            vars(part)["forward"] = partial(_processed, part.feature_processor, part.forward)
        elif owner.startswith("QuantManagedCollision"):
            manager = part._managed_collision_collection
            tables |= _adapt_collection(part, path, manager)
            vars(part)["forward"] = partial(_by_raw_ids, manager, part.forward)
    return tables


def _adapt_collection(collection: Any, path: str, manager: Any) -> dict[str, Table]:
    is_pooled = hasattr(collection, "embedding_bags")
    holder = "embedding_bags" if is_pooled else "embeddings"
    configs = collection.embedding_bag_configs() if is_pooled else collection.embedding_configs()
    makers: dict[str, _Maker] = {}
    if is_quantized := hasattr(collection, "_key_to_tables"):
        configs = [config for group in collection._key_to_tables.values() for config in group]
        makers = _quantized_rows(collection, path)
    elif manager:
        makers = {name: partial(_float_table, x) for name, x in getattr(collection, holder).items()}
    tables = {
        name: _keyed(make, manager._managed_collision_modules[name], path) if manager else make(...)
        for name, make in makers.items()
    }
    if tables:
        dtype = collection.output_dtype() if is_quantized else torch.float32
        empty = {name: _without_values(table, dtype) for name, table in tables.items()}
        for config in configs if is_pooled else ():
            empty[config.name].mode = pooling_type_to_str(config.pooling)
        setattr(collection, holder, torch.nn.ModuleDict(empty))
        if hasattr(collection, "tbes"):  # FBGEMM's view of the same rows.
            collection.tbes = None
    readers = [
        _Reader(name, feature, getattr(collection, holder)[config.name])
        for config, names in zip(configs, get_embedding_names_by_table(configs), strict=True)
        for feature, name in zip(config.feature_names, names, strict=True)
    ]
    vars(collection)["forward"] = partial(_pool if is_pooled else _look_up, collection, readers)
    return {f"{path}.{holder}.{name}".lstrip("."): table for name, table in tables.items()}


def _without_values(table: Table, dtype: torch.dtype) -> Any:
    return torch.nn.EmbeddingBag(*table.shape, device="meta", dtype=dtype)


def _float_table(module: Any, chosen: Any) -> Table:
    return Table.quantize(module.weight.detach().cpu()[chosen], dtype=module.weight.dtype)


def _packed_table(rows: Tensor, config: Any, chosen: Any) -> Table:
    bits = DATA_TYPE_NUM_BITS[config.data_type]
    return Table.from_packed(rows.cpu()[chosen], bits, "tbe", dim=config.embedding_dim)


def _quantized_rows(collection: Any, path: str) -> dict[str, _Maker]:
    if not collection.output_dtype().is_floating_point:
        raise refuse([(f"embeddings of {collection.output_dtype()}", path)])
    makers: dict[str, _Maker] = {}
    groups = zip(collection._key_to_tables.values(), collection._emb_modules, strict=True)
    for configs, batched in groups:
        weights = batched.split_embedding_weights(split_scale_shifts=False)
        for config, (rows, _) in zip(configs, weights, strict=True):
            is_virtual = getattr(config, "use_virtual_table", False)
            if is_virtual or config.data_type.value not in _ROW_TYPES:
                raise refuse([(f"a table that is virtual, or of {config.data_type}", path)])
            makers[config.name] = partial(_packed_table, rows, config)
    return makers


def _keyed(make: _Maker, remapper: Any, path: str) -> Table:
    """The rows that ids have been given, and last the one that every other id reads."""
    if not hasattr(remapper, "_mch_sorted_raw_ids"):
        raise refuse([(f"{type(remapper).__name__}, which has no one row for unknown ids", path)])
    ids, rows = remapper._mch_sorted_raw_ids.cpu(), remapper._mch_remapped_ids_mapping.cpu()
    is_taken = ids != _NO_ID
    keys = torch.cat([ids[is_taken], torch.tensor([_NO_ID])])
    chosen = torch.cat([rows[is_taken], torch.tensor([len(ids) - 1])])
    return make(chosen).with_lookup(keys=keys, default_row=len(keys) - 1)


def _by_raw_ids(manager: Any, look_up: Any, features: Any, **_: Any) -> tuple[Any, None]:
    """The tables find the rows themselves, so there are no remapped ids to give."""
    remappers = manager._managed_collision_modules.values()
    hashes = {(x._input_hash_func, x._input_hash_func and x._input_hash_size) for x in remappers}
    if len(hashes) > 1:
        raise refuse([("managed collisions whose tables hash their inputs in different ways", "")])
    function, size = hashes.pop()
    if function:
        features = copy.copy(features)
        features._values, features._jt_dict = function(features.values(), size), None
    return look_up(features), None


def _processed(processor: Any, pool: Any, features: Any) -> Any:
    return pool(processor(features))


def _regroup(module: Any, keyed_tensors: Sequence[KeyedTensor]) -> dict[str, Tensor]:
    pieces = {key: piece for x in keyed_tensors for key, piece in x.to_dict().items()}
    axis = keyed_tensors[0].key_dim()
    groups = [torch.cat([pieces[key] for key in group], axis) for group in module._groups]
    return dict(zip(module._keys, module.embedding_cast(groups), strict=True))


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
        return features[key].values()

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


@lowers("fbgemm::offsets_range")
def _lower_positions(b: Builder, offsets: Value, _: Any) -> Value:
    """Each id's position in its bag, which position weights go by."""
    places = b.arange(b.shape[0])
    bags = b.binary("sub", searchsorted(b, offsets, places, right=True), 1)
    return b.binary("sub", places, b.take(offsets, 0, bags))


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


@lowers("fbgemm::permute_pooled_embs_auto_grad fbgemm::permute_pooled_embs")
def _lower_permutation(b: Builder, pooled: Value, offsets: Value, order: Value, *_: Any) -> Value:
    """What KeyedTensor.regroup() calls."""
    ends = offsets.array.tolist()
    return b.cat([b.narrow(pooled, 1, ends[i], ends[i + 1] - ends[i]) for i in order.array], 1)
