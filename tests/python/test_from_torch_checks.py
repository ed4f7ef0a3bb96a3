"""from_torch compares a model with its module, explains its failures, and leaves no trace."""

import builtins
import dataclasses
import enum
import pickle
import types
from collections import namedtuple

import numpy as np
import pytest
from support import run_python
from torch_support import Module, assert_agrees, assert_like, torch

import qrt
from qrt._from_torch.lowerings import registry

nn, randn = torch.nn, torch.randn


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_an_old_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.7.1+cu126")
    with pytest.raises(qrt.Error, match=r"PyTorch is 2\.7\.1\+cu126, and from_torch needs 2\.8"):
        qrt.from_torch(nn.ReLU(), randn(2))


def test_a_float_module_needs_no_other_front_end():
    printed = run_python("""
        import sys, torch, qrt
        qrt.from_torch(torch.nn.Linear(2, 2), torch.ones(3, 2))
        print([name for name in sys.modules if name.endswith(("_converted", "torchrec", "torchao"))
               and not name.startswith("qrt._from_torch.torchao")])
    """)
    assert printed.strip() == "[]"


def test_a_wrong_node_is_named(monkeypatch):
    monkeypatch.setitem(registry._lowerings, "aten::tanh", registry._lowerings["aten::sigmoid"])
    module = nn.Sequential(nn.Linear(3, 4), nn.Sequential(nn.ReLU(), nn.Tanh()), nn.Linear(4, 2))
    with pytest.raises(
        qrt.Error, match=r"first node that differs is tanh \(aten.tanh.*, in 1\.1\)"
    ):
        qrt.from_torch(module, randn(5, 3))


def test_what_tracing_misses_is_found():
    module = Module(lambda m, x: x * (1 if torch.compiler.is_exporting() else 2))
    with pytest.raises(qrt.Error, match=r"differs from the module.*leaves something out"):
        qrt.from_torch(module, randn(5, 3))


def test_an_assignment_to_data_is_refused():
    def forward(m, x):
        y = x * 1
        y.data = y * 2
        return y

    with pytest.raises(qrt.Error, match=r"assignment to a tensor's `\.data`"):
        qrt.from_torch(Module(forward), randn(3, 8))


def test_an_example_that_cannot_run_gives_a_warning():
    module = nn.Embedding(5, 2)
    with pytest.warns(UserWarning, match="not compared.*IndexError"):
        assert_agrees(qrt.from_torch(module, torch.tensor([9, 9])), module, torch.tensor([4]))


def test_the_run_on_the_example_leaves_no_trace():
    def forward(m, x, ids):
        m.calls += 1
        return x.mul_(2) + m.rows(ids)

    module = Module(forward, calls=torch.zeros(()), rows=nn.Embedding(5, 3, max_norm=0.1))
    weight, x = module.rows.weight.clone(), torch.ones(2, 3)
    qrt.from_torch(module, (x, torch.tensor([1, 2])))
    assert (module.calls, x.sum()) == (0, 6)
    assert torch.equal(module.rows.weight, weight)


def test_a_hook_that_forward_adds_once_is_not_added_twice():
    def forward(m, x):
        if not hasattr(m, "is_hooked"):
            m.is_hooked = m.layer.register_forward_hook(lambda *call: call[2] + 1)
        return m.layer(x)

    module = Module(forward, layer=nn.Linear(3, 2))
    model = qrt.from_torch(module, randn(2, 3))
    assert not module.layer._forward_hooks
    assert_agrees(model, module, randn(4, 3))


UNTRACEABLE = {
    "numpy": (lambda x: torch.from_numpy(x.numpy() + 1), r"cannot trace.*checks\.py:\d+"),
    "slice": (lambda x: x[: x.long().sum().item()], "item|depends on the values"),
    "scale": (lambda x: x * x.max().item(), "item|_local_scalar_dense"),
    "clamp": (lambda x: x.clamp(max=x.min().item()), "item|_local_scalar_dense"),
    "zeros": (lambda x: torch.zeros(x.long().max().item()), "item|_local_scalar_dense"),
    "split": (lambda x: x.split(x[:, 0].long().tolist())[0], "_local_scalar_dense"),
    "unique": (lambda x: x.unique().sum(), "unique"),
    "nonzero": (lambda x: x.nonzero().float().mean(0), "nonzero"),
    "complex": (lambda x: torch.fft.fft(x).real, "fft"),
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_no_internal_exception_reaches_the_user(name):
    function, message = UNTRACEABLE[name]
    with pytest.raises(qrt.Error, match=message):
        qrt.from_torch(Module(lambda m, x: function(x)), torch.ones(2, 3))


def count_rows(x):
    return len(x)


helpers = types.ModuleType("helpers")
helpers.count_rows = count_rows


class Counting(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


class CountingMore(Counting):
    decide, plain_len = torch.SymBool.__bool__, len

    @staticmethod
    def count(x):
        return count_rows(x)

    @torch.no_grad()
    def forward(self, x):
        assert "len" not in vars(__import__("sys").modules[__name__])
        assert (torch.SymBool.__bool__, builtins.len) == (CountingMore.decide, self.plain_len)
        return super().forward(x) * self.count(x) + helpers.count_rows(x)


def test_len_fixes_nothing_and_patches_nothing():
    module = CountingMore()
    attributes = set(vars(module))
    assert_agrees(qrt.from_torch(module, randn(3, 2, 2)), module, randn(5, 2, 2))
    assert set(vars(module)) == attributes


@dataclasses.dataclass
class Request:
    x: torch.Tensor
    gain: float


@dataclasses.dataclass
class Answer:
    logits: torch.Tensor
    hidden: tuple
    best: tuple
    cache: object = None


class Mode(enum.Enum):
    FAST = enum.auto()
    SLOW = enum.auto()


class DynamicCache:
    pass


class Encoder(nn.Module):
    def forward(self, request, axes, options, mode=Mode.SLOW, dtype=None):
        y = request.x.sum(axes).to(dtype) * request.gain + options["shift"] * options["times"]
        return Answer(
            y, (y + 1, y.cumprod(0) if mode is Mode.SLOW else y), y.max(1), DynamicCache()
        )


def test_constants_are_not_repeated_and_results_keep_their_attributes(tmp_path):
    x, shift = randn(2, 3, 4), randn(3)
    options = {"shift": shift, "times": np.float32(2)}
    arguments = Request(x, 0.5), (2,), options, Mode.FAST, torch.float32
    qrt.from_torch(Encoder(), arguments).save(tmp_path / "model.safetensors")
    model, want = qrt.load(tmp_path / "model.safetensors"), Encoder()(*arguments)
    for got in (model(*arguments), model({"x": x}, options={"shift": shift})):
        copy = pickle.loads(pickle.dumps(got))
        for logits in (got.logits, got["logits"], got[0], copy.logits):
            assert_like(logits, want.logits)
        assert_like((got.best.indices, copy.best.values), (want.best[1], want.best[0]))
        assert got.cache is None
    with pytest.raises(AttributeError, match=r"no 'loss'; it has \['logits'"):
        _ = got.loss
    with pytest.raises(ValueError, match=r"mode is 'Mode\.SLOW' here, but was 'Mode\.FAST'"):
        model(*arguments[:3], Mode.SLOW)
    with pytest.raises(ValueError, match="options lacks the key 'shift'"):
        model(*arguments[:2], {"times": 2})


def test_outputs_selects_and_what_is_left_out_need_not_be_supported():
    arguments = Request(randn(2, 3, 4), 0.5), (2,), {"shift": 1, "times": 2}
    model = qrt.from_torch(Encoder(), arguments, outputs=["hidden.0", "logits"])
    assert model.outputs == ("logits", "hidden.0")
    want = Encoder()(*arguments)
    assert_like(model(*arguments), {"logits": want.logits, "hidden": (want.hidden[0], None)})
    with pytest.raises(ValueError, match=r"outputs has 'logit', but the result has \['logits'"):
        qrt.from_torch(Encoder(), arguments, outputs=["logit"])
    with pytest.raises(ValueError, match="must be a list"):
        qrt.from_torch(Encoder(), arguments, outputs="logits")


def test_outputs_of_a_tuple_go_by_position_or_by_field():
    pair = namedtuple("pair", "a b")
    x = randn(2)
    model = qrt.from_torch(Module(lambda m, x: (x + 1, x + 2)), x, outputs=[1])
    assert_like(model(x), (None, x + 2))
    model = qrt.from_torch(Module(lambda m, x: pair(x + 1, x + 2)), x, outputs=["b"])
    assert_like(model(x).b, x + 2)


def with_shortcut(shortcut):
    """As if it were Hugging Face's code."""
    names = {"__name__": "transformers.models.example"}
    exec(f"forward = lambda m, x: x.softmax(1) if x.shape[1] > 1 else {shortcut}", names)
    return Module(names["forward"])


@pytest.mark.parametrize("length", [1, 3])
def test_a_shortcut_for_one_token_is_dropped_if_it_gives_the_same(length):
    module = with_shortcut("x * 0 + 1")
    model = qrt.from_torch(module, randn(2, length, 2))
    for shape in ((3, 1, 2), (1, 4, 2)):
        assert_agrees(model, module, randn(shape))


def test_a_shortcut_that_differs_is_kept():
    with pytest.raises(ValueError, match="at least 2"):
        qrt.from_torch(with_shortcut("x"), randn(2, 3))(randn(2, 1))
    module = with_shortcut("x")
    assert_agrees(qrt.from_torch(module, randn(2, 1, 2)), module, randn(3, 1, 2))
