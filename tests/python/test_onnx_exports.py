"""Models that PyTorch's two exporters write, and that ONNX Runtime's tools quantize."""

import sys
import warnings
from collections import Counter

import numpy as np
import pytest
from support import import_onnx, run_command
from test_architectures import ARCHITECTURES, models, snr_db
from torch_support import Module, torch

import qrt

onnx, runtime = import_onnx(), import_onnx("onnxruntime")
tools = import_onnx("onnxruntime.quantization")
nn, functional = torch.nn, torch.nn.functional

either_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])
pytestmark = pytest.mark.filterwarnings("error:the .*model (was not compared|differs)")


def flat(arguments):
    return [x.numpy() for x in torch.utils._pytree.tree_leaves(arguments)]


def export(module, example, path, dynamo=False, axes=(0,), **options):
    """Each input's `axes` vary, under names that do not say which of them must be equal."""
    names = [f"x{i}" for i in range(len(flat(example)))]
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for x in torch.utils._pytree.tree_leaves(example):
            shapes[x] = {axis: torch.export.Dim.AUTO for axis in axes if x.shape[axis] > 1}
        options["dynamic_shapes"] = shapes.dynamic_shapes(module, example)
    else:
        options.setdefault("dynamic_axes", {n: {i: f"{n}_{i}" for i in axes} for n in names})
    if isinstance(example[-1], dict):  # It would be taken for the keywords.
        example = (*example, {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), example, path, input_names=names, dynamo=dynamo, verbose=False, **options
        )
    return path


def assert_agrees(model, module, inputs):
    got = model(*flat(inputs))
    with torch.no_grad():
        wanted = flat(module(*inputs))
    for ours, theirs in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-4, 1e-4, strict=True)


def work_of(model):
    """The nodes that take the time."""
    kinds = (
        "linear",
        "conv2d",
        "embedding_bag",
        "layer_norm",
        "gelu",
        "hardswish",
        "bmm",
        "attention",
        "silu",
    )
    return Counter({op: n for op, n in model.op_counts().items() if op.startswith(kinds)})


@either_exporter
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_example_models(name, dynamo, tmp_path):
    make, least_snr = ARCHITECTURES[name]
    module = models.seeded(make)
    model = qrt.from_onnx(export(module, module.inputs(3), tmp_path / "model.onnx", dynamo))
    for batch in (1, 5):
        assert_agrees(model, module, module.inputs(batch, 1))
    assert work_of(model) == work_of(qrt.from_torch(module, module.inputs(3)))
    small = qrt.quantize_model(model, (tuple(flat(module.inputs(8, seed))) for seed in range(16)))
    inputs = flat(module.inputs(32, 99))
    first = [np.asarray(torch.utils._pytree.tree_leaves(m(*inputs))[0]) for m in (small, model)]
    assert snr_db(*first) > least_snr - 4


IDS, OFFSETS = torch.tensor([4, 0, 9, 0, 2, 7, 1]), torch.tensor([0, 2, 5])


@either_exporter
def test_bags_of_every_kind(dynamo, tmp_path):
    def forward(m, ids, offsets, ends, weights, rows):
        pooled = [m.weighed(ids, offsets, weights), m.mean(ids, ends), m.most(rows)]
        return *pooled, *([m.padded(ids, offsets)] if dynamo else [])

    module = Module(
        forward,
        weighed=nn.EmbeddingBag(10, 4, mode="sum"),
        mean=nn.EmbeddingBag(10, 4, mode="mean", include_last_offset=True),
        most=nn.EmbeddingBag(10, 4, mode="max"),
        padded=nn.EmbeddingBag(10, 4, mode="mean", padding_idx=0),
    )
    example = IDS, OFFSETS, torch.tensor([0, 1, 3, 7]), torch.rand(7), IDS[:6].reshape(3, 2).clone()
    model = qrt.from_onnx(export(module, example, tmp_path / "bags.onnx", dynamo))
    assert model.op_counts()["embedding_bag"] == 3 + dynamo
    others = IDS[:4], torch.tensor([0, 4]), torch.tensor([0, 0, 4]), torch.rand(4), IDS[None, :2]
    assert_agrees(model, module, others)


def spelled_out(m, x):
    centred = x - x.mean(-1, keepdim=True)
    y = centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * m.gain
    y = 0.5 * y * (1 + torch.tanh(0.7978845608 * y * (1 + 0.044715 * y * y)))
    y = functional.gelu(functional.gelu(m.norm(m.layer(y))), approximate="tanh")
    return functional.hardswish(functional.silu(y))


def test_layers_are_found_in_their_parts(tmp_path):
    parts = {"gain": torch.rand(8), "layer": nn.Linear(8, 6), "norm": nn.LayerNorm(6)}
    module = models.seeded(lambda: Module(spelled_out, **parts))
    nn.init.normal_(module.norm.weight), nn.init.normal_(module.norm.bias)
    path = export(
        module, (torch.randn(2, 3, 8),), tmp_path / "m.onnx", axes=(0, 1), opset_version=13
    )
    model = qrt.from_onnx(path)
    assert_agrees(model, module, (torch.randn(4, 1, 8),))
    counts = {op: n for op, n in model.op_counts().items() if op not in ("input", "constant")}
    assert counts == {"layer_norm": 2, "linear": 1, "gelu_tanh": 2} | dict.fromkeys(
        ["gelu", "silu", "hardswish"], 1
    )


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (True, 18), (True, 23)])
def test_attention_is_one_op(dynamo, opset, tmp_path):
    def forward(m, x, mask):
        parts = (part.unflatten(2, (2, 4)).transpose(1, 2) for part in m.layer(x).split(8, 2))
        allowed = mask[:, None, None].expand(-1, 1, mask.shape[1], -1)
        return functional.scaled_dot_product_attention(*parts, allowed)

    def inputs(batch, length):
        return torch.randn(batch, length, 8), torch.arange(length).repeat(batch, 1) < 4

    module = Module(forward, layer=nn.Linear(8, 24))
    path = export(module, inputs(2, 5), tmp_path / "m.onnx", dynamo, (0, 1), opset_version=opset)
    model = qrt.from_onnx(path)
    assert model.op_counts()["attention"] == 1
    assert_agrees(model, module, inputs(3, 9))


def resized(m, x):
    y = m.pool(m.conv(x))
    y = functional.interpolate(y, scale_factor=2.0) + 1
    y = functional.interpolate(y, size=x.shape[2:], mode="bilinear")
    return functional.pad(y, (1, 2, 0, 1), mode="reflect")[:, :, 1:-1:2].flip(3).flatten(2)


@either_exporter
def test_an_images_sides_may_vary(dynamo, tmp_path):
    module = Module(resized, conv=nn.Conv2d(3, 4, 7, 2), pool=nn.MaxPool2d(3, 2, 1, ceil_mode=True))
    path = export(module, (torch.randn(2, 3, 30, 40),), tmp_path / "m.onnx", dynamo, (0, 2, 3))
    model = qrt.from_onnx(path)
    for shape in ((1, 3, 17, 24), (3, 3, 33, 19)):
        assert_agrees(model, module, (torch.randn(shape),))


def test_recurrent_layers_of_any_length(tmp_path):
    def forward(m, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(m.gru(x)[0], lengths, batch_first=True)
        steps, (h, c) = m.lstm(packed)
        return nn.utils.rnn.pad_packed_sequence(steps, batch_first=True)[0].sum(1), h, c

    lstm = nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)
    module = Module(forward, gru=nn.GRU(3, 4, batch_first=True), lstm=lstm)
    example, path = (torch.randn(2, 4, 3), torch.tensor([4, 2])), tmp_path / "m.onnx"
    axes = {"x0": {0: "batch", 1: "steps"}, "x1": {0: "batch"}}
    model = qrt.from_onnx(export(module, example, path, dynamic_axes=axes), flat(example))
    assert_agrees(model, module, (torch.randn(3, 9, 3), torch.tensor([9, 5, 1])))


@either_exporter
def test_assignment_to_slices(dynamo, tmp_path):
    def forward(m, x):
        y = x * 2
        y[:, 1:3] = x[:, :2] + 1
        y[:, 0, ::2] = 0
        return y

    module = Module(forward)
    model = qrt.from_onnx(export(module, (torch.randn(2, 4, 5),), tmp_path / "m.onnx", dynamo))
    assert_agrees(model, module, (torch.randn(3, 4, 5),))


def test_convert_takes_a_pt2_file_with_nested_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QRT_PYTHON", sys.executable)
    module = models.seeded(ARCHITECTURES["dlrm_dot"][0])
    example = module.inputs(4)
    shapes = torch.utils._pytree.tree_map(lambda _: {0: torch.export.Dim.AUTO}, example)
    torch.export.save(torch.export.export(module, example, dynamic_shapes=shapes), "model.pt2")
    with pytest.raises(qrt.Error, match=r"a \.pt2 file .*qrt convert"):
        qrt.load("model.pt2")
    # Indices cannot be cut apart from their offsets, so each array holds eight whole batches.
    np.savez(
        "data.npz",
        *map(np.stack, zip(*(flat(module.inputs(32, i)) for i in range(8)), strict=True)),
    )
    printed = run_command("qrt", "convert", "model.pt2", "-o", "out", "--calibration", "data.npz")
    assert "on held-out batches" in printed
    assert snr_db(np.asarray(qrt.load("out")(*example)), module(*example).detach().numpy()) > 35


def quantized_statically(path, batches, **options):
    feeds = iter({f"x{i}": x for i, x in enumerate(flat(batch))} for batch in batches)
    reader = type(
        "Reader", (tools.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)}
    )
    tools.quantize_static(path, path, reader(), **options)


def run_file(path, inputs):
    """Unoptimized, since the integer kernels of some processors saturate."""
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    return runtime.InferenceSession(path, options).run(None, feeds)[0]


INT8, UINT8 = tools.QuantType.QInt8, tools.QuantType.QUInt8


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet", {"activation_type": UINT8, "per_channel": True}),
        ("resnet", {"activation_type": UINT8, "weight_type": UINT8}),
        ("mobilenet", {"activation_type": INT8, "per_channel": True}),
        ("deepfm", {"activation_type": INT8}),
    ],
)
def test_qdq_files_keep_their_codes(name, options, tmp_path):
    module = models.seeded(ARCHITECTURES[name][0])
    path = export(module, module.inputs(2), tmp_path / "model.onnx")
    quantized_statically(path, [module.inputs(8, seed) for seed in range(4)], **options)
    model, inputs = qrt.from_onnx(path), flat(module.inputs(8, 9))
    assert snr_db(np.asarray(model(*inputs)), run_file(path, inputs)) > 35
    layers = [node for node in model.nodes() if node.op in ("conv2d", "linear")]
    assert layers
    assert {node.dtype for node in layers} <= {"uint8", "int8"}


@pytest.mark.filterwarnings("ignore:(?s).*deprecated", "ignore:Please use quant_min")
@pytest.mark.parametrize("converted", [False, True], ids=["fake", "converted"])
def test_modules_that_pytorch_quantized(converted, tmp_path):
    ao, x = torch.ao.quantization, torch.randn(8, 3, 6, 6)
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 16)
    module = nn.Sequential(ao.QuantStub(), *layers, ao.DeQuantStub())
    module.qconfig = ao.get_default_qat_qconfig("fbgemm", version=0)
    ao.prepare_qat(module, inplace=True)(x)
    module = ao.convert(module.eval()) if converted else module.apply(ao.disable_observer)
    model = qrt.from_onnx(export(module, (x,), tmp_path / "model.onnx"))
    assert snr_db(np.asarray(model(x)), module(x).detach().numpy()) > 35
    assert {node.dtype for node in model.nodes() if node.op in ("conv2d", "linear")} == {"uint8"}


def test_operators_on_codes(tmp_path):
    module = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.Flatten(2), nn.Linear(9, 4, False)
    )
    batches = [(torch.randn(4, 3, 8, 8),) for _ in range(4)]
    path = export(module, batches[0], tmp_path / "model.onnx")
    form = tools.QuantFormat.QOperator
    quantized_statically(path, batches, quant_format=form, activation_type=UINT8, reduce_range=True)
    model, inputs = qrt.from_onnx(path), flat(batches[0])
    assert snr_db(np.asarray(model(*inputs)), run_file(path, inputs)) > 45
    assert model.op_counts()["quantize"] == model.op_counts()["dequantize"] == 1


@pytest.mark.parametrize(
    "options",
    [{"weight_type": INT8, "per_channel": True}, {"weight_type": INT8}, {"weight_type": UINT8}],
)
def test_dynamically_quantized_files_keep_their_codes(options, tmp_path):
    def forward(m, ids):
        return m.head(m.conv(m.layer(m.words(ids).tanh()).relu().transpose(1, 2)).mean(2))

    layers = {"layer": nn.Linear(16, 32), "conv": nn.Conv1d(32, 8, 2), "head": nn.Linear(8, 4)}
    module = Module(forward, words=nn.Embedding(50, 16), **layers)
    ids = torch.randint(50, (6, 5))
    path = export(module, (ids,), tmp_path / "model.onnx", axes=(0, 1))
    tools.quantize_dynamic(path, path, **options)
    model = qrt.from_onnx(path)
    assert snr_db(np.asarray(model(ids)), module(ids).detach().numpy()) > 30
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    steps = stored["words.weight_quantized"].astype(int) - stored["words.weight_zero_point"]
    rows = qrt.embedding(model.tables["words"], np.arange(50))
    np.testing.assert_allclose(rows, steps * stored["words.weight_scale"], atol=1e-6)
    notes = [node.note for node in model.nodes() if node.op == "linear"]
    assert [note.startswith("keeps the file's weights") for note in notes] == [True, True]


def test_recurrent_layers_take_any_length(tmp_path):
    module = Module(
        lambda m, x: (m.lstm(x)[0], *m.gru(x), m.plain(x)[1]),
        lstm=nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(4, 5, batch_first=True),
        plain=nn.RNN(4, 3, batch_first=True),
    )
    model = qrt.from_onnx(export(module, (torch.randn(2, 3, 4),), tmp_path / "m.onnx", axes=(0, 1)))
    x = torch.randn(5, 17, 4)
    for got, want in zip(model(x), module(x), strict=True):
        np.testing.assert_allclose(got, want.detach(), atol=1e-5)


def test_the_default_gru_stops_at_each_length(tmp_path, rng, device):
    text = """<ir_version: 8, opset_import: ["": 18]>
        g (float[t, n, 4] x, int32[n] lengths, float[2, n, 5] h)
            => (float[t, 2, n, 5] y, float[2, n, 5] last) {
            y, last = GRU<hidden_size = 5, direction = "bidirectional">(x, w, r, c, lengths, h) }"""
    source, path = onnx.parser.parse_model(text), tmp_path / "m.onnx"
    for name, shape in {"w": (2, 15, 4), "r": (2, 15, 5), "c": (2, 30)}.items():
        weights = rng.standard_normal(shape, np.float32)
        source.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(source, path)
    x, h = rng.standard_normal((7, 3, 4), np.float32), rng.standard_normal((2, 3, 5), np.float32)
    inputs = {"x": x, "lengths": np.int32([7, 1, 4]), "h": h}
    wanted = runtime.InferenceSession(path).run(None, inputs)
    for got, want in zip(qrt.from_onnx(path, inputs)(**inputs, device=device), wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
