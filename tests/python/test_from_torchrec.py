"""TorchRec's models and collections, as they are."""

import pytest
from support import import_torch
from torch_support import Module, assert_agrees, assert_like, torch

import qrt

rec = import_torch("torchrec")
dlrm, deepfm = import_torch("torchrec.models.dlrm"), import_torch("torchrec.models.deepfm")
nn, randn = torch.nn, torch.randn
MEAN, ROWS = rec.PoolingType.MEAN, 20


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def features(keys, batch, most=3, weighted=False):
    lengths = torch.randint(most + 1, (len(keys) * batch,), dtype=torch.int32)
    values = torch.randint(ROWS, (int(lengths.sum()),))
    weights = randn(len(values)) if weighted else None
    return rec.KeyedJaggedTensor(list(keys), values, weights, lengths)


def bags(*readers, weighted=False, dim=8, means=""):
    """A table for each string, which has a letter for each of its features."""
    configs = [
        rec.EmbeddingBagConfig(
            ROWS, dim, f"t_{keys}", feature_names=list(keys), init_fn=nn.init.normal_
        )
        for keys in readers
    ]
    for config in configs:
        config.pooling = MEAN if config.feature_names[0] in means else config.pooling
    return rec.EmbeddingBagCollection(configs, weighted)


def rows(*readers):
    configs = [rec.EmbeddingConfig(ROWS, 8, f"t_{k}", feature_names=list(k)) for k in readers]
    return rec.EmbeddingCollection(configs)


def quantized(module, dtype, mapping=None):
    inference = import_torch("torchrec.inference.modules")
    kinds = {"int8": torch.int8, "int4": torch.quint4x2, "int2": torch.quint2x4}
    return inference.quantize_inference_model(
        module, mapping, quantization_dtype=kinds.get(dtype, torch.float16)
    )


MODELS = {
    "dlrm": lambda b: dlrm.DLRM(b, 4, [16, 8], [16, 1]),
    "dlrm_dcn": lambda b: dlrm.DLRM_DCN(b, 4, [16, 8], [16, 1], 2, 4),
    "deepfm": lambda b: deepfm.SimpleDeepFMNN(4, b, 16, 5),
}


@pytest.mark.parametrize(("name", "batch"), [("dlrm", 1), ("dlrm_dcn", 4), ("deepfm", 4)])
def test_a_model_takes_the_same_arguments(name, batch, tmp_path):
    module = MODELS[name](bags("ab", "c")).eval()
    model = qrt.from_torch(module, (randn(batch, 4), features("abc", batch)))
    assert model.inputs["sparse_features.lengths"] == ("int32", "3 * batch")
    assert list(model.inputs) == [
        "dense_features",
        *(f"sparse_features.{x}" for x in ("values", "lengths")),
    ]
    (group,) = (node for node in model.nodes() if node.op == "embedding_bag")
    assert {model.nodes()[i - 1].op for i in group.inputs if i} == {"input", "table"}
    assert len(model.tables) == 2
    assert not {"slice", "join_bags"} & {node.op for node in model.nodes()}
    model.save(tmp_path / "model.safetensors")
    model = qrt.load(tmp_path / "model.safetensors")
    for keys, size, most in (("abc", 7, 3), ("cxab", 2, 3), ("abc", 1, 0)):
        assert_agrees(model, module, randn(size, 4), features(keys, size, most))

    batches = [(randn(32, 4), features("abc", 32)) for _ in range(4)]
    small = qrt.quantize_model(model, batches)
    dense, sparse = batches[0]
    parts = {"values": sparse.values().numpy(), "lengths": sparse.lengths().numpy()}
    assert_like(small(dense, parts), module(dense, sparse).detach(), 0.1)


COLLECTIONS = {
    "weighted": lambda: bags("a", "bc", weighted=True),
    "reordered": lambda: bags("c", "ba"),
    "mean": lambda: bags("a", "b", "c", means="abc"),
    "mixed": lambda: bags("a", "b", "c", means="b"),
    "some keys": lambda: bags("c", "a", weighted=True),
    "one key twice": lambda: bags("ab", "bc", means="b"),
}


@pytest.mark.parametrize("name", COLLECTIONS)
def test_a_collection_gives_a_keyed_tensor(name):
    module = COLLECTIONS[name]()
    model = qrt.from_torch(module, features("abc", 3, weighted=module.is_weighted()))
    assert "features.values" in model.inputs
    for batch, most in ((5, 4), (2, 0)):
        x = features("abc", batch, most, weighted=True)
        got, want = model(x), module(x)
        assert (got.keys(), got.length_per_key()) == (want.keys(), want.length_per_key())
        assert_like(got.values(), want.values().detach())
        assert_like(got[want.keys()[1]], want[want.keys()[1]].detach())


@pytest.mark.parametrize("dtype", ["int8", "int4", "int2", "float16"])
def test_quantized_tables_keep_their_rows(dtype):
    module = quantized(MODELS["dlrm"](bags("a", "b", "c", means="b")).eval(), dtype)
    model = qrt.from_torch(module, (randn(4, 4), features("abc", 4)))
    assert {table.bits for table in model.tables.values()} == {
        16 if "f" in dtype else int(dtype[3])
    }
    assert_agrees(model, module, randn(9, 4), features("abc", 9))


def test_a_keyed_jagged_tensor_that_the_module_makes():
    def forward(m, values, lengths):
        x = rec.KeyedJaggedTensor(["a", "b"], values, lengths=lengths)
        return m.bags(x).values(), m.rows(x)["b"].to_padded_dense(2, -1.0)

    module = Module(forward, bags=bags("a", "b"), rows=rows("a", "b"))
    model = qrt.from_torch(module, (torch.arange(7), torch.tensor([2, 1, 2, 2])))
    assert_agrees(model, module, torch.arange(9), torch.tensor([0, 3, 1, 3, 0, 2]))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_rows_of_each_key_come_from_an_input_of_their_own(dtype):
    module = nn.Sequential(rows("ab", "c"))
    module = module if dtype == "float32" else quantized(module, dtype)
    model = qrt.from_torch(module, features("abc", 4))
    assert list(model.inputs) == [*(f"input.values.{key}" for key in "abc"), "input.lengths"]
    x = features("cab", 6)
    got, want = model(x), module(x)
    assert list(got) == list(want)
    for key, part in want.items():
        assert_like(got[key].values(), part.values().detach())
        assert got[key].offsets().tolist() == part.offsets().tolist()


def test_code_that_reads_one_key():
    def forward(m, x):
        history = m.rows(x)["b"]
        padded = torch.ops.fbgemm.jagged_2d_to_dense(history.values(), history.offsets(), 2)
        return padded + m.bags(x)["a"][:, None], x["a"].weights() * 2

    module = Module(forward, bags=bags("a", weighted=True), rows=rows("b"))
    model = qrt.from_torch(module, features("ab", 4, weighted=True))
    assert_agrees(model, module, features("ab", 7, weighted=True))


def test_tables_on_the_meta_device(table):
    config = rec.EmbeddingBagConfig(*table.shape, "ads")
    module = rec.EmbeddingBagCollection([config], device=torch.device("meta"))
    x = features(["ads"], 3)
    model = qrt.from_torch(module, x, tables={"embedding_bags.ads": table})
    assert_like(
        model(x).values(), qrt.embedding_bag(table, x.values(), x.offsets()[:-1], mode="sum")
    )


def test_bad_arguments():
    model = qrt.from_torch(bags("a", "b", weighted=True), features("ab", 3, weighted=True))
    with pytest.raises(ValueError, match=r"features lacks the keys \['b'\]"):
        model(features("ac", 3, weighted=True))
    with pytest.raises(ValueError, match="features has no weights"):
        model(features("ab", 3))
    with pytest.raises(TypeError, match="features must be a KeyedJaggedTensor"):
        model(randn(3))
    uneven = rec.KeyedJaggedTensor(
        ["a", "b"],
        torch.arange(4),
        randn(4),
        torch.ones(4).int(),
        stride_per_key_per_rank=[[1], [3]],
    )
    with pytest.raises(ValueError, match="a batch size for each key"):
        model(uneven)


def test_pooled_embeddings_are_regrouped():
    def forward(m, x):
        pooled = [m.first(x), m.second(x)]
        return m.regroup(pooled), rec.KeyedTensor.regroup(pooled, [["c", "a"], ["b"]])

    regroup = import_torch("torchrec.modules.regroup").KTRegroupAsDict(
        [["b", "c"], ["a"]], ["x", "y"]
    )
    module = Module(forward, first=bags("a", "b"), second=bags("c", dim=4), regroup=regroup)
    assert_agrees(qrt.from_torch(module, features("abc", 3)), module, features("abc", 5))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_position_weights(dtype):
    processors = import_torch("torchrec.modules.feature_processor_")
    wrappers = import_torch("torchrec.modules.fp_embedding_modules")
    weights = processors.PositionWeightedModuleCollection({"a": 3, "b": 3})
    for weight in weights.parameters():
        nn.init.normal_(weight)
    pooled = wrappers.FeatureProcessedEmbeddingBagCollection(bags("a", "b", weighted=True), weights)
    module = Module(lambda m, x: m.sparse(x).values(), sparse=nn.Sequential(pooled))
    module = module if dtype == "float32" else quantized(module, dtype)
    assert_agrees(qrt.from_torch(module, features("ab", 4)), module, features("ab", 7))


def raw_ids(batch):
    """Some of 12 ids, far beyond the tables' rows."""
    x = features("abc", batch)
    return rec.KeyedJaggedTensor(x.keys(), x.values() % 12 * 10**15 + 7, lengths=x.lengths())


def managed(collection, hashes):
    mc, wrappers = (import_torch(f"torchrec.modules.mc_{x}modules") for x in ("", "embedding_"))
    is_pooled = isinstance(collection, rec.EmbeddingBagCollection)
    configs = collection.embedding_bag_configs() if is_pooled else collection.embedding_configs()
    function = (lambda ids, size: ids % size) if hashes else None
    remappers = {
        config.name: mc.MCHManagedCollisionModule(
            ROWS, torch.device("cpu"), mc.LFU_EvictionPolicy(), 1, 1009, function
        )
        for config in configs
    }
    kind = f"ManagedCollisionEmbedding{'Bag' * is_pooled}Collection"
    module = getattr(wrappers, kind)(collection, mc.ManagedCollisionCollection(remappers, configs))
    with torch.no_grad():
        module.train()(raw_ids(2))
    return module.eval()


@pytest.mark.parametrize("kind", ["bags", "hashed", "rows", "quantized bags", "quantized rows"])
def test_managed_collisions_become_keyed_tables(kind):
    def forward(m, x):
        found = m.managed(x)[0]
        return found["b"].values() if "rows" in kind else found.values()

    collection = rows("ab", "c") if "rows" in kind else bags("ab", "c")
    module = Module(forward, managed=managed(collection, hashes=kind == "hashed"))
    if kind == "quantized bags":
        module = quantized(module, "int4")
    elif kind == "quantized rows":  # TorchRec also has a class for both steps.
        whole = import_torch(
            "torchrec.quant.embedding_modules"
        ).QuantManagedCollisionEmbeddingCollection
        name = f"{type(module.managed).__module__}.{type(module.managed).__name__}"
        module = quantized(module, "int8", {name: whole})
        assert "Quant" in type(module.managed).__name__
    model = qrt.from_torch(module, raw_ids(3))
    table = next(iter(model.tables.values()))
    assert 1 < len(table.keys) <= 12
    unknown = table.unknown_keys
    assert_agrees(model, module, raw_ids(40))
    assert table.unknown_keys > unknown
