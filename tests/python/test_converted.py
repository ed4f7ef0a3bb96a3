"""Modules that PyTorch has quantized. Most tests put many layers side by side on one input, so that
each meets the same codes in both libraries and one export serves them all."""

import copy
import warnings

import numpy as np
import pytest
from support import assert_same, import_torch
from torch_support import Module, assert_like, torch

import qrt

nn, F = torch.nn, torch.nn.functional
ao = import_torch("torch.ao.quantization")
fx = import_torch("torch.ao.quantization.quantize_fx")
nnq = torch.ao.nn.quantized

pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*deprecated",
    "ignore:Please use quant_min",
    "ignore:must run observer",
    "ignore:All inputs of this cat",
    "ignore:PReLU's weight observer",
)

# With 7-bit activations PyTorch's products do not saturate.
ACTIVATIONS = ao.MinMaxObserver.with_args(reduce_range=True)
PER_CHANNEL = ao.QConfig(ACTIVATIONS, ao.default_per_channel_weight_observer)
PER_TENSOR = ao.QConfig(ACTIVATIONS, ao.default_weight_observer)
TABLES = {8: ao.float_qparams_weight_only_qconfig, 4: ao.float_qparams_weight_only_qconfig_4bit}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def eager(module, qconfig, *inputs):
    module.qconfig = qconfig
    prepared = ao.prepare(module.eval())
    prepared(*inputs)
    return ao.convert(prepared)


def through_fx(module, mapping, *inputs):
    prepared = fx.prepare_fx(module.eval(), mapping, inputs)
    prepared(*inputs)
    return fx.convert_fx(prepared)


def assert_within_a_step(model, converted, *inputs, mostly_equal=0.97):
    """The module gives a dict of quantized tensors."""
    got = model(*inputs)
    for name, want in converted(*inputs).items():
        steps = np.abs(np.asarray(got[name]) - want.dequantize().numpy()) / want.q_scale()
        assert steps.shape == want.shape, name
        assert want.int_repr().unique().numel() > 3, name
        assert steps.max() < 1.01, name
        assert np.mean(steps < 0.01) >= mostly_equal, name


class Branches(nn.Module):
    def __init__(self, **layers):
        super().__init__()
        self.stub, self.layers = ao.QuantStub(), nn.ModuleDict(layers)

    def forward(self, x):
        x = self.stub(x)
        return {name: layer(x) for name, layer in self.layers.items()}


def fused(*layers):
    return ao.fuse_modules(nn.Sequential(*layers).eval(), [str(i) for i in range(len(layers))])


def trained_norm(kind=nn.BatchNorm2d):
    norm = kind(4)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data.uniform_(0.5, 1.5)
    return norm


def weighted_layers():
    return {
        "linear": nn.Linear(6, 5),
        "linear_relu": fused(nn.Linear(6, 5, bias=False), nn.ReLU()),
        "conv": nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2)),
        "conv_norm_relu": fused(nn.Conv2d(4, 4, 3), trained_norm(), nn.ReLU()),
        "grouped": nn.Conv2d(4, 6, 3, groups=2),
        "depthwise": nn.Conv2d(4, 4, 3, groups=4, padding=1, padding_mode="reflect"),
        "conv1d": nn.Sequential(nn.Flatten(2), fused(nn.Conv1d(4, 3, 5, 2, 1), nn.ReLU())),
    }


@pytest.mark.parametrize("qconfig", [PER_CHANNEL, PER_TENSOR], ids=["channel", "tensor"])
def test_layers_keep_their_codes(qconfig):
    x = torch.randn(8, 4, 6, 6)
    converted = eager(Branches(**weighted_layers()), qconfig, x)
    before = repr(converted.state_dict())
    model = qrt.from_torch(converted, (x[:1],))
    assert repr(converted.state_dict()) == before
    assert_within_a_step(model, converted, x)
    assert_within_a_step(model, converted, x[:3])

    nodes = {(node.op, node.name): node for node in model.nodes()}
    for name, op in (("linear", "linear"), ("conv", "conv2d")):
        layer, node = converted.layers[name], nodes[op, f"layers.{name}"]
        weight = nodes["constant", f"layers.{name}.weight"].constant
        assert_same(weight.codes, layer.weight().int_repr())
        assert_same(weight.dequantize(), layer.weight().dequantize())
        assert (node.dtype, node.scale, node.zero_point) == ("uint8", layer.scale, layer.zero_point)
    assert (model.op_counts()["quantize"], model.op_counts()["dequantize"]) == (1, 7)


@pytest.mark.parametrize("observer", [ao.PerChannelMinMaxObserver, ao.MinMaxObserver])
def test_weights_with_zero_points_are_exact(observer):
    x, layers = torch.randn(8, 4, 6, 6), weighted_layers()
    layers["linear"].weight.data.abs_()  # Their zero point is -128, and their codes reach 127.
    weights = observer.with_args(dtype=torch.qint8)
    converted = eager(Branches(**layers), ao.QConfig(ACTIVATIONS, weights), x)
    with pytest.warns(UserWarning, match="zero points") as caught:
        model = qrt.from_torch(converted, (x,))
    assert any(str(w.message).startswith("layers.linear: ") for w in caught)
    assert any("3 times" in node.note for node in model.nodes() if node.name == "layers.linear")
    assert_within_a_step(model, converted, x)


class Functions(nn.Module):
    def __init__(self):
        super().__init__()
        self.stub, self.other = ao.QuantStub(), ao.QuantStub()
        names = ["add", "add_relu", "mul", "cat", "matmul", "scalar"]
        self.ops = nn.ModuleDict({name: nnq.FloatFunctional() for name in names})

    def forward(self, x, y):
        x, y, ops = self.stub(x), self.other(y), self.ops
        changed = x.clone()
        changed[:, :2].relu_()
        results = {name: getattr(ops[name], name)(x, y) for name in ("add", "add_relu", "mul")}
        results |= {f"plus {c}": ops.scalar.add_scalar(x, c) for c in (0.3, 9.0, -9.0)}
        results |= {f"times {c}": ops.scalar.mul_scalar(x, c) for c in (0.3, -2.0)}
        return results | {
            "cat": ops.cat.cat([x, y], 1),
            "matmul": ops.matmul.matmul(x, y.transpose(2, 3)),
            "torch.cat": torch.cat([x, y], 2),
            "mean": x.mean((2, 3)),
            "views": x.permute(0, 2, 3, 1).reshape(x.shape[0], -1).chunk(2, 1)[1][:, ::2],
            "pad": F.pad(x, (1, 2)),
            "upsample": F.interpolate(x, scale_factor=2),
            "changed": changed,
        }


def test_float_functionals_and_plain_functions():
    x, y = torch.randn(8, 4, 6, 6), 2 * torch.rand(8, 4, 6, 6)
    converted = eager(Functions(), PER_TENSOR, x, y)
    with torch.inference_mode():
        model = qrt.from_torch(converted, (x[:2], y[:2]))
    assert_within_a_step(model, converted, x, y, mostly_equal=0.9)
    for node in model.nodes():
        if node.op in ("add", "mul", "add_scalar", "mul_scalar", "pad"):
            assert node.dtype == "uint8", node


def test_activations_norms_and_pooling():
    x = 2 * torch.randn(8, 4, 6, 6)
    on_codes = {
        "norm": trained_norm(),
        "norm_relu": fused(trained_norm(), nn.ReLU()),
        "relu": nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True), nn.Dropout()),
        "relu6": nn.ReLU6(),
        "hardtanh": nn.Hardtanh(),
        "leaky_relu": nn.LeakyReLU(0.2),
        "hardswish": nn.Hardswish(),
        "hardsigmoid": nn.Hardsigmoid(),
        "sigmoid": nn.Sigmoid(),
        "tanh": nn.Tanh(),
        "gelu": nn.GELU(),
        "average": nn.AvgPool2d(3, 1, 1),
        "adaptive": nn.AdaptiveAvgPool2d(2),
    }
    in_floats = {
        "prelu": nn.PReLU(4),
        "elu": nn.ELU(),
        "layer_norm": nn.LayerNorm(6),
        "group_norm": nn.GroupNorm(2, 4),
    }
    converted = eager(Branches(**on_codes, **in_floats), PER_TENSOR, x)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = qrt.from_torch(converted, (x[:2],))
    reports = [node.note for node in model.nodes() if node.note]
    assert [f"layers.prelu: {note}" for note in reports] == [
        str(w.message) for w in caught if w.filename == __file__
    ]
    assert_within_a_step(model, converted, x, mostly_equal=0.9)
    again = {node.name for node in model.nodes() if node.op == "quantize"}
    assert again == {"stub", *(f"layers.{name}" for name in in_floats)}


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(50, 8, mode=m) for m in ("sum", "mean", "max"))
        self.bottom = nn.Sequential(nn.Linear(5, 8), nn.ReLU())
        self.weight, self.gain = nn.Parameter(torch.randn(6, 32)), nn.Parameter(torch.rand(6))

    def forward(self, dense, indices, offsets):
        vectors = [self.bottom(dense)] + [bag(indices, offsets) for bag in self.bags]
        hidden = F.relu(F.linear(torch.cat(vectors, 1), self.weight))
        return (hidden * self.gain + 1).view(hidden.size(0), 2, 3).sum(1)


def requests(batch):
    return torch.randn(batch, 5), torch.randint(50, (3 * batch,)), 3 * torch.arange(batch)


def test_convert_fx_with_bags_that_sum_whatever_their_mode(tmp_path):
    mapping = ao.QConfigMapping().set_global(PER_CHANNEL)
    mapping.set_object_type(nn.EmbeddingBag, TABLES[8]).set_module_name("bags.0", TABLES[4])
    converted = through_fx(Ranker(), mapping, *requests(64))
    with pytest.warns(UserWarning, match="sums whatever its mode") as caught:
        model = qrt.from_torch(converted, requests(1))
    told = [str(w.message)[:22] for w in caught if w.filename == __file__]
    assert told == ["bags.1: mode is 'mean'", "bags.2: mode is 'max',"]
    model.save(tmp_path / "model")
    model = qrt.load(tmp_path / "model")
    (group,) = (node for node in model.nodes() if node.op == "embedding_bag")
    assert "sums whatever its mode" in group.note
    assert {node.dtype for node in model.nodes() if node.op in ("linear", "mul")} == {"uint8"}
    for batch in (1, 200):
        inputs = requests(batch)
        want = converted(*inputs).numpy()
        close = np.isclose(model(*inputs), want, atol=1e-5)
        assert close.mean() > 0.97


@pytest.mark.parametrize("bits", [8, 4])
def test_tables_keep_their_codes(bits):
    def look_up(self, ids, offsets, weights):
        flat = ids.flatten()
        return self.bag(ids), self.bag(flat, offsets, weights), self.ends(flat, offsets)

    module = Module(
        look_up,
        bag=nn.EmbeddingBag(30, 8, mode="sum", padding_idx=2),
        ends=nn.EmbeddingBag(30, 8, mode="sum", include_last_offset=True),
    )
    inputs = torch.arange(30).reshape(10, 3), torch.tensor([0, 4, 4, 30]), torch.rand(30)
    converted = eager(module, TABLES[bits], *inputs)
    model = qrt.from_torch(converted, inputs)
    assert {table.bits for table in model.tables.values()} == {bits}
    assert_like(model(*inputs), converted(*inputs))

    # PyTorch cannot run its own 4-bit embedding, so that is compared with its weights.
    words = eager(nn.Sequential(nn.Embedding(30, 8)), TABLES[bits], inputs[0])[0]
    got = qrt.from_torch(words, inputs[:1])(inputs[0])
    assert_like(got, words.weight().dequantize()[inputs[0]], 2e-3 if bits == 4 else 2e-6)


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_quantize_dynamic(dtype):
    module = nn.Sequential(fused(nn.Linear(16, 32), nn.ReLU()), nn.Linear(32, 4))
    converted = ao.quantize_dynamic(module, {nn.Linear, torch.ao.nn.intrinsic.LinearReLU}, dtype)
    x = torch.randn(50, 16)
    model = qrt.from_torch(converted, (x[:1],))
    first, last = converted[0][0], converted[1]
    hidden = F.linear(x, first.weight().dequantize(), first.bias()).relu()
    exact = F.linear(hidden, last.weight().dequantize(), last.bias()).detach().numpy()
    ours, theirs = (np.abs(np.asarray(y) - exact).max() for y in (model(x), converted(x).detach()))
    assert ours <= max(theirs, 1e-5)
    if dtype == torch.qint8:
        nodes = {node.name: node for node in model.nodes()}
        assert_same(nodes["1.weight"].constant.codes, last.weight().int_repr())
        assert "each row" in nodes["1"].note


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.stub, self.dequantize = ao.QuantStub(), ao.DeQuantStub()
        self.body = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.bag = nn.EmbeddingBag(20, 4, mode="mean")

    def forward(self, x, ids):
        return self.dequantize(self.body(self.stub(x))), self.bag(ids)


@pytest.mark.parametrize("traced", [False, True], ids=["eager", "fx"])
def test_training_gives_its_ranges_and_is_left_alone(traced):
    inputs = torch.randn(16, 2, 5, 5), torch.randint(20, (16, 3))
    module, qconfig = Trained().train(), ao.get_default_qat_qconfig("x86")
    if traced:
        mapping = ao.QConfigMapping().set_global(qconfig)
        mapping.set_object_type(nn.EmbeddingBag, ao.default_embedding_qat_qconfig)
        module = fx.prepare_qat_fx(module, mapping, inputs)
    else:
        ao.fuse_modules_qat(module.body, ["0", "1", "2"], inplace=True)
        module.qconfig, module.bag.qconfig = qconfig, ao.default_embedding_qat_qconfig
        ao.prepare_qat(module, ao.get_embedding_qat_module_mappings(), inplace=True)
    for _ in range(3):
        module(*inputs)
    module.apply(ao.disable_observer)
    before = copy.deepcopy(module.state_dict()), repr(module)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sums whatever")
        model = qrt.from_torch(module, inputs)
    assert module.training
    assert repr(module) == before[1]
    assert_like(module.state_dict(), before[0], 0)

    (conv,) = (node for node in model.nodes() if node.op == "conv2d")
    learned = [
        part.scale.item()
        for part in module.modules()
        if hasattr(part, "fake_quant_enabled") and part.scale.numel() == 1
    ]
    assert conv.dtype == "uint8"
    assert np.isclose(learned, conv.scale, rtol=1e-6).any()
    inputs = inputs[0] / 2, inputs[1]  # Training clamps to 7 bits, and the converted module to 8.
    for got, want in zip(model(*inputs), module.eval()(*inputs), strict=True):
        assert np.abs(np.asarray(got) - want.detach().numpy()).max() <= 1.01 * conv.scale


def test_a_fake_quantizer_that_the_module_calls_itself():
    x = torch.randn(9, 4)
    module = Module(
        lambda self, x: F.linear(self.fake(x), self.by_row(self.weight)),
        fake=ao.default_fake_quant(),
        by_row=ao.default_per_channel_weight_fake_quant(),
        weight=nn.Parameter(torch.randn(3, 4)),
    )
    module(x)
    module.apply(ao.disable_observer)
    assert_like(qrt.from_torch(module, (x,))(2 * x), module(2 * x).detach())


def test_the_reference_form():
    x, mapping = torch.randn(20, 6), ao.QConfigMapping().set_global(PER_CHANNEL)
    prepared = fx.prepare_fx(nn.Sequential(nn.Linear(6, 5), nn.ReLU()).eval(), mapping, (x,))
    prepared(x)
    reference = fx.convert_to_reference_fx(prepared)
    assert_like(qrt.from_torch(reference, (x,))(x), reference(x).detach())


def test_transposed_convolution_keeps_its_output_padding():
    x = torch.randn(2, 4, 6, 6)
    converted = eager(Branches(up=nn.ConvTranspose2d(4, 2, 3, 2, 1, 1)), PER_TENSOR, x)
    assert_within_a_step(qrt.from_torch(converted, (x,)), converted, x)


def test_errors_name_what_cannot_be_imported():
    x = torch.randn(2, 4, 6, 6)
    layers = Branches(deep=nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 2, 2)))
    with pytest.raises(qrt.Error, match=r"(?s)three dim.*layers.deep.1"):
        qrt.from_torch(eager(layers, PER_TENSOR, x), (x,))
    with pytest.raises(qrt.Error, match="a quantized LSTM: in 0"):
        qrt.from_torch(ao.quantize_dynamic(nn.Sequential(nn.LSTM(6, 2))), (x[0],))
    layers.qconfig = PER_TENSOR
    with pytest.raises(ValueError, match=r"is an observer.*convert"):
        qrt.from_torch(ao.prepare(layers), (x,))
    with pytest.raises(TypeError, match="QuantStub"):
        qrt.from_torch(nnq.Linear(6, 2), (torch.quantize_per_tensor(x, 0.1, 0, torch.quint8),))
