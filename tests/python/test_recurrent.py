"""Recurrent layers against PyTorch: the op, and imported modules at other lengths."""

import numpy as np
import pytest
from torch_support import Module, assert_agrees, assert_like, torch

import qrt

nn = torch.nn
MODULES = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *args, **options: nn.RNN(*args, nonlinearity="relu", **options),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("cell", MODULES)
def test_both_directions_stop_at_each_length(device, cell):
    module, x = MODULES[cell](5, 11, bidirectional=True), torch.randn(7, 3, 5)
    lengths, first = [7, 4, 1], torch.randn(2 if cell == "lstm" else 1, 2, 3, 11)
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
    y, last = module(packed, tuple(first) if cell == "lstm" else first[0])
    y, last = nn.utils.rnn.pad_packed_sequence(y)[0], last if cell == "lstm" else [last]
    for i, (w_ih, w_hh, b_ih, b_hh) in enumerate(module.all_weights):
        gates, layer = qrt.Linear(w_ih, None, b_ih)(x), qrt.Linear(w_hh, None, b_hh)
        got = qrt.recurrent(cell, gates, layer, first[:, i], lengths, i == 1, device=device)
        assert_like(got, (y[..., 11 * i : 11 * i + 11], torch.stack([s[i] for s in last])))


def test_errors_name_the_argument(device):
    layer, x = qrt.Linear(np.ones((12, 3))), np.ones((5, 2, 12))
    for arguments, message in [
        (("gru", x, layer), r'12 outputs and 3 inputs; the cell "gru" takes \[3 \* H, H\]'),
        (("lstm", x[..., :9], layer), r"shape \[5, 2, 9\]; it must be \[T, B, 12\]"),
        (("lstm", x, layer, np.ones((1, 2, 3))), r"state has shape \[1, 2, 3\].* \[2, 2, 3\]"),
        (("lstm", x, layer, None, [1, 6]), r"lengths\[1\] is 6; it must be 0 to 5"),
        (("lstm", x, layer, None, [1]), r"lengths have shape \[1\]; it must be \[2\]"),
        (("clock", x, layer), "cell is 'clock'"),
    ]:
        with pytest.raises(ValueError, match=message):
            qrt.recurrent(*arguments, device=device)
    with pytest.raises(TypeError, match="layer"):
        qrt.recurrent("lstm", x, np.ones((12, 3)))


def test_modules_take_any_length():
    def forward(m, x, h):
        return {
            "deep": m.deep(x),
            "given": m.given(x.transpose(0, 1), (h, -h)),
            "gru": m.gru(x, h.repeat(2, 1, 1)),
            "one sequence": m.gru(x[0]),
            "plain": m.plain(x)[0][:, -1],
        }

    module = Module(
        forward,
        deep=nn.LSTM(4, 9, 2, batch_first=True, dropout=0.5, bidirectional=True),
        given=nn.LSTM(4, 6, bias=False),
        gru=nn.GRU(4, 6, 2, batch_first=True),
        plain=nn.RNN(4, 3, batch_first=True),
    )
    model = qrt.from_torch(module, (torch.randn(3, 5, 4), torch.randn(1, 3, 6)))
    assert [node.op for node in model.nodes()].count("recurrent") == 10
    for batch, steps in ((1, 1), (2, 40)):
        assert_agrees(model, module, torch.randn(batch, steps, 4), torch.randn(1, batch, 6))


@pytest.mark.filterwarnings("ignore:The tensor attributes", "ignore:the module fixes")
def test_an_exported_program_is_not_unrolled():
    module, x = Module(lambda m, x: m.cell(x), cell=nn.GRU(4, 6)), torch.randn(5, 3, 4)
    model = qrt.from_torch(torch.export.export(module, (x,)))
    assert [node.op for node in model.nodes()].count("recurrent") == 1
    assert_agrees(model, module, x)


def test_a_projection_is_refused_by_name():
    module = Module(lambda m, x: m.cell(x), cell=nn.LSTM(4, 6, proj_size=2))
    with pytest.warns(UserWarning), pytest.raises(qrt.Error, match="proj_size: in cell"):
        qrt.from_torch(module, (torch.randn(5, 3, 4),))


def test_both_products_are_quantized_unless_a_rule_says_float(tmp_path, device):
    module = Module(lambda m, x: m.cell(x)[0], cell=nn.LSTM(16, 32, batch_first=True))
    data, x = [(torch.randn(16, 6, 16),) for _ in range(4)], torch.randn(3, 200, 16)
    model = qrt.from_torch(module, data[0])

    def weight_dtypes(model):
        layers = [node for node in model.nodes() if node.op in ("linear", "recurrent")]
        dtypes = {node.value: node.dtype for node in model.nodes()}
        return [dtypes[node.inputs[1]] for node in layers]

    small = qrt.quantize_model(model, data)
    assert weight_dtypes(small) == ["int8", "int8"]
    assert_like(small(x), module(x), 0.03)
    small.save(tmp_path / "model.safetensors")
    loaded = qrt.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded(x[1:2], device=device), np.asarray(small(x))[1:2])
    rules = [qrt.Rule(op="recurrent", precision="float")]
    assert weight_dtypes(qrt.quantize_model(model, data, rules=rules)) == ["int8", "float32"]
