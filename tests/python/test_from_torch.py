"""What from_torch makes of a module's arguments, sizes, modes, tables and faults."""

import warnings
from collections import namedtuple

import numpy as np
import pytest
from torch_support import Module, assert_agrees, assert_like, torch

import qrt

nn, F = torch.nn, torch.nn.functional
randn = torch.randn


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def bags(lengths):
    lengths = torch.tensor(lengths, dtype=torch.int64)
    ends = lengths.cumsum(0)
    return torch.randint(5, (int(lengths.sum()),)), ends - lengths, F.pad(ends, (1, 0))


class Arguments(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout(), nn.Tanh())

    def forward(self, pair, named, absent=None, *, twice=False):
        self.latest = total = pair.a + pair.b * (2 if twice else 1)
        return {"y": self.head(total), "more": (named["k"][0], [absent, 3])}


@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_arguments_names_and_training_mode():
    pair, module, x = namedtuple("pair", "a b"), Arguments(), randn(1, 3)
    model = qrt.from_torch(
        module, (pair(x, x), {"k": [np.ones(2, np.float32)]}), example_kwargs={"twice": True}
    )
    assert module.head[1].training
    assert module.head[1].num_batches_tracked == 0
    assert not hasattr(module, "latest")
    assert model.inputs == {
        "pair.0": ("float32", "batch, 3"),
        "pair.1": ("float32", "batch, 3"),
        "named.k.0": ("float32", "named_k_0_length"),
    }
    assert model.outputs == ("y", "more.0")
    assert {"head.0", "head.3"} <= {node.name for node in model.nodes()}
    inputs = pair(randn(4, 3), randn(4, 3)), {"k": [randn(5)]}
    assert_agrees(model, lambda *x: module.eval()(*x, twice=True), *inputs)
    with pytest.raises(ValueError, match="twice is False here, but was True"):
        model(*inputs, twice=False)


@pytest.mark.parametrize("example", [[0], [1]])
def test_bags_stay_dynamic_whatever_the_example(example):
    def forward(m, indices, offsets, with_end, weights, rows, row_weights):
        pooled = [
            m.mean(indices, offsets),
            m.max(indices, with_end),
            m.sum(rows, None, row_weights),
        ]
        return m.top(torch.cat([*pooled, m.sum(indices, offsets, weights)], 1)), m.each(rows)

    def inputs(lengths, width):
        indices, offsets, with_end = bags(lengths)
        rows = torch.randint(5, (len(lengths), width))
        return indices, offsets, with_end, randn(len(indices)), rows, randn(rows.shape)

    module = Module(
        forward,
        mean=nn.EmbeddingBag(5, 4, padding_idx=-1),
        max=nn.EmbeddingBag(5, 4, mode="max", include_last_offset=True),
        sum=nn.EmbeddingBag(5, 4, mode="sum", padding_idx=2),
        each=nn.Embedding.from_pretrained(randn(5, 3), padding_idx=1, max_norm=1.5),
        top=nn.Linear(16, 2),
    )
    model = qrt.from_torch(module, inputs(example, 1))
    assert model.tables.keys() == {"mean", "max", "sum", "each"}
    for lengths, width in (([3, 0, 7, 1], 5), ([0], 1), ([0, 0], 2)):
        assert_agrees(model, module, *inputs(lengths, width))


def test_table_major_offsets_at_batch_1():
    def forward(m, indices, offsets, dense):
        return m.bag(indices, offsets).view(3, -1, 4).transpose(0, 1).flatten(1) + dense

    def inputs(batch):
        return *bags([2, 0, 1] * batch)[::2], randn(batch, 12)

    module = Module(forward, bag=nn.EmbeddingBag(5, 4, include_last_offset=True))
    model = qrt.from_torch(module, inputs(1))
    for batch in (1, 6):
        assert_agrees(model, module, *inputs(batch))
    with pytest.raises(ValueError, match=r"batch|do not broadcast"):
        model(*inputs(3)[:2], inputs(2)[2])


def test_bags_keep_their_lengths_in_the_example_of_a_batch_of_1():
    model = qrt.from_torch(nn.EmbeddingBag(5, 4), bags([20])[:2])
    indices, offsets = (node.shape[0] for node in model.nodes() if node.op == "input")
    assert indices == 20 * offsets


def test_a_batch_that_a_view_computes_may_be_1():
    def forward(m, x):
        x = x.view(-1, 16)
        padded = torch.zeros(x.size(0), 8)
        padded[:, :4] = m.layer(x)
        return padded

    module = Module(forward, layer=nn.Linear(16, 4))
    model = qrt.from_torch(module, (randn(1, 4, 4),))
    for batch in (1, 3):
        assert_agrees(model, module, randn(batch, 4, 4))


def test_a_module_in_the_old_style_with_a_train_of_its_own():
    class Scaled(nn.Linear):
        def train(self, mode=True):
            self.gain = 1 if mode else 5
            return super().train(mode)

        def forward(self, x):
            return F.linear(x.data, self.weight.data) * self.gain

    module, x = Scaled(3, 2).train(), randn(2, 3)
    with pytest.warns(UserWarning, match=r"Call eval\(\) first"):
        qrt.from_torch(module, (x,))
    assert_agrees(qrt.from_torch(module.eval(), (x,)), module, x)


JOINS = {
    "product": (lambda user, items: (user * items).sum(-1), True),
    "sum": (lambda user, items: user + items, True),
    "expand": (lambda user, items: torch.cat([user.expand(len(items), -1), items], 1), True),
    "repeat": (lambda user, items: torch.cat([user.repeat(len(items), 1), items], 1), False),
    "squeeze": (lambda user, items: user.squeeze(0) * items, False),
}


@pytest.mark.parametrize("join", JOINS)
def test_one_user_and_one_item_stand_for_one_against_many(join):
    function, takes_pairs = JOINS[join]
    module = Module(
        lambda m, user, ids, dense: function(m.user(user), m.item(ids) * dense),
        user=nn.Linear(3, 4),
        item=nn.Embedding(5, 4),
    )

    def inputs(users, items):
        return randn(users, 3), torch.randint(5, (items,)), randn(items, 4)

    model = qrt.from_torch(module, inputs(1, 1))
    for sizes in [(1, 1), (1, 6), (2, 2)][: 3 if takes_pairs else 2]:
        assert_agrees(model, module, *inputs(*sizes))
    with pytest.raises(ValueError, match="2"):
        model(*inputs(2, 3))


def test_squeezing_keeps_the_batch_and_fixes_other_axes():
    module = Module(
        lambda m, ids: m.top(m.each(ids).squeeze(1)).squeeze(),
        each=nn.Embedding(5, 3),
        top=nn.Linear(3, 1),
    )
    model = qrt.from_torch(module, torch.tensor([[2]]))
    assert model.inputs == {"inputs.0": ("int64", "batch, 1")}
    assert_agrees(model, module, torch.tensor([[2], [4], [0]]))


def test_squeezing_a_pooled_image_fixes_its_sides():
    module = Module(lambda m, x: F.avg_pool2d(x, 3).squeeze(3).squeeze())
    model = qrt.from_torch(module, randn(1, 2, 4, 3))
    assert model.inputs["inputs.0"][1].endswith("4, 3")
    assert_agrees(model, module, randn(5, 2, 4, 3))


def test_a_batch_of_1_is_squeezed_where_later_ops_would_notice():
    module = Module(lambda m, x: x.squeeze().cumsum(1))
    with pytest.warns(UserWarning, match="no other batch size"):
        assert_agrees(qrt.from_torch(module, randn(1, 2, 3)), module, randn(1, 4, 2))
    with pytest.raises(ValueError, match="batch != 1"):
        qrt.from_torch(module, randn(4, 2, 3))(randn(1, 2, 3))


def test_squeezing_the_scores_of_one_user_keeps_the_items():
    module = Module(lambda m, user, items: (user @ items.T).squeeze())
    model = qrt.from_torch(module, (randn(1, 3), randn(4, 3)))
    assert_agrees(model, module, randn(1, 3), randn(6, 3))
    assert model(randn(1, 3), randn(1, 3)).shape == (1,)


def test_offsets_in_rows_at_batch_1():
    def forward(m, dense, indices, offsets):
        return torch.cat([dense, m.bag(indices[0], offsets[0]), m.bag(indices[1], offsets[1])], 1)

    def inputs(batch):
        indices, offsets, _ = bags([2] * batch)
        return randn(batch, 3), [indices, 4 - indices], offsets.repeat(2, 1)

    module = Module(forward, bag=nn.EmbeddingBag(5, 4))
    assert_agrees(qrt.from_torch(module, inputs(1)), module, *inputs(5))


def test_a_branch_on_a_size_is_refused_where_it_would_differ():
    def forward(m, x):
        y = m.top(x.transpose(0, 1))  # PyTorch has settled here that the batch is not 1.
        return y + 1 if x.size(0) == 1 else y[: x.size(1) // 2] if x.size(1) > 3 else y

    module = Module(forward, top=nn.Linear(2, 2))
    model = qrt.from_torch(module, randn(3, 6, 2))
    assert_agrees(model, module, randn(2, 4, 2))
    for shape, condition in (((1, 6, 2), "!= 1.*condition"), ((3, 3, 2), "at least 4")):
        with pytest.raises(ValueError, match=condition):
            model(randn(shape))

    with pytest.warns(UserWarning, match="no other batch size"):
        model = qrt.from_torch(module, randn(1, 6, 2))
    assert_agrees(model, module, randn(1, 2, 2))
    with pytest.raises(ValueError, match=r"shape is \[2, 6, 2\]; it must be \[1, "):
        model(randn(2, 6, 2))


def test_a_reshape_takes_any_lengths_that_divide():
    module = Module(lambda m, x: x.view(-1, 30))
    model = qrt.from_torch(module, randn(1, 5, 6))
    assert_agrees(model, module, randn(2, 10, 3))
    with pytest.raises(ValueError, match="30"):
        model(randn(2, 4, 4))


def test_a_length_that_gives_fewer_chunks_is_refused():
    module = Module(lambda m, x: x.chunk(2, 1)[-1][:, 1:].squeeze(0))
    model = qrt.from_torch(module, randn(3, 5))
    assert_agrees(model, module, randn(2, 8))
    with pytest.raises(ValueError, match="condition"):
        model(randn(3, 1))


def test_a_size_that_python_consumes_is_fixed():
    module = Module(lambda m, x: sum(x[:, i] * i for i in range(x.size(1))))
    model = qrt.from_torch(module, randn(2, 3))
    assert_agrees(model, module, randn(5, 3))
    with pytest.raises(ValueError, match=r"must be \[batch, 3\]"):
        model(randn(2, 4))


def test_a_size_that_must_be_a_plain_int_is_fixed():
    module = Module(lambda m, x: x * {3: 2.0}[x.size(2)] / np.sqrt(x.size(2)))
    model = qrt.from_torch(module, randn(1, 2, 3))
    assert_agrees(model, module, randn(5, 4, 3))


def test_half_precision_modules_compute_in_float32():
    module = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 2)).bfloat16()
    ids = torch.tensor([1, 4], dtype=torch.int32)
    model = qrt.from_torch(module, ids)
    assert model.tables["0"].dtype == "bfloat16"
    assert_agrees(model, module.float(), ids)


def test_one_error_lists_every_unsupported_op():
    def forward(m, x):
        m.calls += 1
        x.sin().cumprod(0)  # Unused, so harmless.
        return m.body(x)[x > 0], F.dropout(x).cummax(0).values * m.calls

    body = nn.Sequential(
        nn.Conv3d(3, 3, 1),
        nn.BatchNorm2d(2, track_running_stats=False),
        nn.Sequential(nn.Conv3d(3, 3, 1)),
    )
    with pytest.raises(qrt.Error) as caught:
        qrt.from_torch(Module(forward, body=body, calls=torch.zeros(())), randn(3, 2, 4, 4))
    lines = str(caught.value).splitlines()[1:]
    expected = [
        ("changes", "calls"),
        ("three dimensions", "body.0, body.2.0"),
        ("statistics from the batch", "body.1"),
        ("with a mask", "the top module"),
        ("stays on in eval mode", "the top module"),
        ("aten.cummax", "the top module"),
    ]
    assert len(lines) == len(expected), lines
    for line, (problem, paths) in zip(lines, expected, strict=True):
        assert problem in line
        assert line.endswith(f": in {paths}")


def scripted():
    with warnings.catch_warnings(action="ignore"):
        return nn.Sequential(torch.jit.trace(nn.ReLU(), randn(2)))


def on_meta():
    return nn.Sequential(nn.Embedding(50, 12, device="meta"), nn.Linear(12, 2))


IDS = torch.tensor([1, 2])
BAD_CALLS = [
    (lambda t: qrt.from_torch(len, IDS), TypeError, "must be a torch.nn.Module"),
    (lambda t: qrt.from_torch(scripted(), IDS), TypeError, "0 is TorchScript.*load_state_dict"),
    (lambda t: qrt.from_torch(nn.ReLU(), (IDS, IDS)), TypeError, r"do not fit forward\(input\)"),
    (lambda t: qrt.from_torch(nn.ReLU(), ({IDS},)), TypeError, "input is a set"),
    (lambda t: qrt.from_torch(nn.Linear(5, 3), randn(2, 4)), RuntimeError, r"\[2, 4\]"),
    (lambda t: qrt.from_torch(on_meta(), IDS), ValueError, "0.weight: on the meta device"),
    (lambda t: qrt.from_torch(on_meta(), IDS, tables={"2": t}), ValueError, r"are \['0', '1'\]"),
    (lambda t: qrt.from_torch(on_meta(), IDS, tables={"1": t}), ValueError, r"is \[2, 12\]"),
    (lambda t: qrt.from_torch(on_meta(), IDS, tables={"0": IDS}), TypeError, "must be a qrt.Table"),
    (
        lambda t: qrt.from_torch(Module(lambda m, x: x if x.any() else -x), IDS),
        qrt.Error,
        "depends on the values",
    ),
    (
        lambda t: qrt.from_torch(
            Module(lambda m, x: m.net[0](x) + m.net[0].weight.sum(), net=on_meta()),
            IDS,
            tables={"net.0": t},
        ),
        qrt.Error,
        "other than lookups and products.*net.0.weight",
    ),
]


@pytest.mark.parametrize(("call", "exception", "message"), BAD_CALLS, ids=[c[2] for c in BAD_CALLS])
def test_bad_call(table, call, exception, message):
    with pytest.raises(exception, match=message):
        call(table)


def test_packed_tables_stand_for_weights(table):
    module = on_meta()
    model = qrt.from_torch(module, IDS, tables={"0": table})
    assert module[0].weight.is_meta
    assert model.tables["0"].bits == 4
    rows = torch.from_dlpack(table.dequantize())
    assert_like(model([7, 49, 0]), module[1](rows[[7, 49, 0]]).detach())


def test_too_long_a_sequence_is_told_its_limit():
    class Positions(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Parameter(torch.randn(16, 4))

        def forward(self, x):
            return x + self.table[: x.shape[1]]

    model = qrt.from_torch(Positions(), (torch.randn(2, 5, 4),))
    assert model(torch.randn(2, 16, 4)).shape == (2, 16, 4)
    with pytest.raises(ValueError, match=r"x_axis1 is 17; it must be at most 16"):
        model(torch.randn(2, 17, 4))
