"""Each op that from_torch translates, against PyTorch, at other sizes than the example's.

The cases of one family are the outputs of one module, since each export takes a while.
"""

import math

import numpy as np
import pytest
from torch_support import Module, assert_agrees, torch

import qrt

nn, F, S = torch.nn, torch.nn.functional, np.s_


def ids(*shape):
    return torch.randint(-9, 10, shape)


def arithmetic(m, x, y, i):
    return {
        "broadcast": (x + y[:, :1], torch.sub(x, y, alpha=2), x * m.row, x / (y.abs() + 1)),
        "numbers": (2 - x, x - 1, 3 / (x * x + 1), -x, x**3, 2**x, x.square(), x + math.inf),
        "sizes": (x / x.size(0), x * x.size(0) ** -0.5, i + x.size(0), x / len(x)),
        "unary": (x.tanh(), x.exp(), x.abs().log1p(), (x * x + 1).rsqrt(), (x * x + 1).log2()),
        "angles": (x.sin(), (x * 1e5).cos(), i.sin(), (x.double() * 1e9).cos().float()),
        "more": (x.erf(), (x / 300).erf(), x.expm1(), x.sign(), (3 * x).floor(), (3 * x).ceil()),
        "rounded": ((x * 3).round(), (i / 2).round(), (1 / i).isinf(), torch.bucketize(i, m.steps)),
        "activations": (F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.hardswish(3 * x)),
        "slopes": (F.hardsigmoid(x), F.relu6(9 * x), F.leaky_relu(x, 0.2), m.prelu(x)),
        "clamps": (x.clamp(-0.5, 0.5), x.clamp(min=y), i.clamp(max=3), F.hardtanh(x), x.max(y)),
        "integers": (i + 2, i * i, i % 4, i // -4, i.div(4, rounding_mode="trunc"), i.fmod(4)),
        "bits": (i & 6, i | i[:1], i ^ (i >> 1), ~i, i << 60, 1 << i, i.int() >> i.int(), i >> 70),
        "rests": (x % 0.3, x % y, x // y, x.fmod(y), x.div(y, rounding_mode="trunc")),
        "extremes": (i.amax(), i.amin(1), i.int().argmax(1), i.argmin(), *(i > 0).max(0)),
        "mixed": (i / 2, i * 0.5, i + x, i.abs(), i.int() + 1, x.long(), (i > 0) * x, i == 0.5),
        "logic": ((i > 0) & (x < y), (i != 0) | (x >= 0), ~(i <= 2), (i > 0) ^ (x > 0), i.bool()),
        "choices": (x.where(i > 0, y), torch.where(i > 0, 1.0, 0), i.masked_fill(x > 0, -1)),
        "in place": (x.clone().mul_(2).relu_(), F.dropout(x, 0.5, m.training), x.type_as(y)),
        "made": (torch.zeros_like(x), x.new_ones(len(x), 2), torch.full((len(x),), 7)),
        "ranges": (
            torch.arange(len(x)),
            torch.arange(1, 3 * len(x), 3),
            torch.arange(len(x), dtype=x.dtype),
        ),
    }


def views(m, x, i):
    batch, rows = x.size(0), torch.arange(x.size(0))
    return {
        "shapes": (
            x.view(batch, -1),
            x.reshape(-1, 2),
            x.unflatten(2, (2, 3)),
            x[:, :1].squeeze(1),
        ),
        "axes": (x.permute(2, 0, 1), x.mT, x.movedim(0, 2), x[:, 0].T, x[None, ..., None]),
        "slices": (x[:, 1:], x[..., -4:-1:2], x[:, -1], x[:, :, 2], x.narrow(2, -3, 2), x[1:]),
        "computed slices": (x[:, : x.size(1) - 1].flatten(1), x[:, x.size(1) - 2 :], x[:, -batch:]),
        "pieces": (x.split([1, 5], 2), x.chunk(4, 2), x.unbind(2), x.tensor_split(4, -1)),
        "joins": (torch.cat([x, i[..., None]], 2), torch.stack([x, x], -2), torch.cat([x, x])),
        "copies": (x.repeat(2, 1, 2, 1), x.repeat_interleave(2, 1), m.row.expand(batch, -1)),
        "constant indices": (x[..., [4, -1, 0]], x.view(-1, 2, 3)[:, [1, 0], [2, -3]]),
        "indices": (x[rows, i[:, 0] % 2 - 1], x[rows, :, i[:, 0] % 6], m.row[i % 12 - 6]),
        "gathers": (x.gather(2, i[..., None] % 6), x.index_select(2, i[0] % 6), x[..., m.row > 0]),
        "masks": (x.view(-1, 2, 3).masked_select(m.mask).view(batch, -1), x * m.row[0].item()),
        "windows": (x.unfold(2, 3, 2), x.view(-1, 2, 3).diagonal(1, 1, 2), x.diagonal(-1, 2, 1)),
        "others": (x.flip(0, 2), F.one_hot(i % 3, 3), x.triu(1), x.tril(), x * m.row),
    }


def reductions(m, x, i):
    return {
        "sums": (x.sum(), x.sum((0, 2)), x.mean(1, keepdim=True), (i > 0).sum(1), i.cumsum(1)),
        "extremes": (x.amax(1), x.min(), tuple(x.max(2)), x.argmin(1), x.argmax()),
        "flags": ((i > 5).any(1), (i > -8).all(), x.cumsum(0)),
        "norms": (x.norm(dim=1), x.norm(1, 2), x.norm(3, -1), x.norm(math.inf), F.normalize(x)),
        "spread": (x.var(2), x.std((1, 2), correction=0), F.cosine_similarity(x, m.row, -1)),
        "products": (x.prod(2), torch.cdist(x, m.matrix.T)),
        "softmax": (x.softmax(1), x.log_softmax(-1)),
        "layers": (m.norm(x), F.layer_norm(x, x.shape[1:]), F.rms_norm(x, [6], m.row)),
    }


def products(m, x, i):
    heads, kept = x.unflatten(2, (2, 3)).transpose(1, 2), (i > 0)[:, None, :, None]
    attention = F.scaled_dot_product_attention
    return {
        "constant": (
            x @ m.matrix,
            x @ m.row,
            m.matrix.T @ x.mT,
            m.row[:4].addmm(x[:, 0], m.matrix),
        ),
        "computed": (
            x @ x.mT,
            x @ x[0].T,
            x[0, 0] @ x.mT,
            heads @ heads[:, :1].mT,
            F.linear(x, x[0]),
        ),
        "einsum": (
            torch.einsum("bid,bjd->bij", x, x),
            torch.einsum("...d,de", x, m.matrix),
            torch.einsum("bt,btd,de->eb", x[..., 0], x, m.matrix),
            torch.einsum("bid,bj->bjd", x[:1], x[..., 0]),
            m.bilinear(x, x),
        ),
        "attention": (
            attention(heads, heads, heads, is_causal=True),
            attention(heads, heads, heads, kept & kept.mT, scale=0.3),
            attention(heads, heads[:, :1], heads[:, :1], enable_gqa=True),
        ),
        "transformer": (
            m.attention(x, x, x, key_padding_mask=i.cumsum(1) < i[:, :1]),
            m.encoder(x),
        ),
    }


def images(m, x):
    line = x[:, :, 0]
    return {
        "convolutions": (m.grouped(x), m.same(x), m.line(line), m.reflected(x), m.same(x[0])),
        "transposed": (
            m.doubling(x),
            m.spread(x),
            m.unstrided(x),
            m.sparse(line),
            m.sparse(line[0]),
        ),
        "norms": (m.norm(x), m.norm1d(line), F.group_norm(x, 2, m.row[:4]), F.instance_norm(x)),
        "pools": (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, (3, 2), 1, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (2, None)),
            F.adaptive_max_pool2d(x, 1),
            x.mean((2, 3)),
        ),
        "lines": (F.max_pool1d(line, 2), F.avg_pool1d(line, 3, 1), F.adaptive_avg_pool1d(line, 1)),
        "global": (F.avg_pool2d(x, x.shape[2:]), F.max_pool1d(line, line.size(2))),
        "pads": [F.pad(x, (1, 2, 2, 0), mode) for mode in ("constant", "replicate", "circular")],
        "filled": (F.pad(x, (1, -1), value=2), F.pad(x, (0, 1, 0, 1), value=-math.inf)),
        "upsampled": (F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 3))),
    }


def resized(m, x):
    """These fix the image's sides."""
    return (
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, (3, 11), mode="bilinear", align_corners=True),
        F.pad(x, (0, -x.size(3) % 4, 0, -x.size(2) % 4)),
    )


def rewritten(m, x, i):
    """Writes through views, and ops that PyTorch decomposes for us."""
    y = x.clone()
    before = y[:, :, 2:]
    y[:, :, 1:4] *= 2
    y[:, :, -1] = i
    y[y > 1] = 0.5
    with torch.no_grad():
        z = F.softplus(x)
    return {
        "writes": (y, before),
        "decomposed": (z, F.elu(x), F.mish(x), F.glu(x), x.roll(1, 2), x.logsumexp(2)),
        "kept whole": (m.norm(x), F.batch_norm(x[:, 0], m.row, m.row.abs()), m.bag(i + 9)),
    }


def layers():
    return {
        "row": torch.randn(6),
        "steps": torch.tensor([-2, 0, 5]),
        "mask": torch.tensor([[True, False, True], [False, True, True]]),
        "matrix": torch.randn(6, 4),
        "prelu": nn.PReLU(6),
        "norm": nn.LayerNorm(6),
        "bag": nn.EmbeddingBag(19, 3),
        "bilinear": nn.Bilinear(6, 6, 2),
        "attention": nn.MultiheadAttention(6, 2, batch_first=True),
        "encoder": nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
    }


def image_layers():
    return {
        "doubling": nn.ConvTranspose2d(4, 3, 4, 2, 1),
        "spread": nn.ConvTranspose2d(4, 6, (3, 2), (2, 3), (2, 0), (1, 2), 2, dilation=(3, 2)),
        "unstrided": nn.ConvTranspose2d(4, 4, (2, 3), 1, (0, 3), (0, 1), 4, False, (1, 2)),
        "sparse": nn.ConvTranspose1d(4, 2, 2, 5, 1, 3),
        "row": torch.randn(6),
        "grouped": nn.Conv2d(4, 6, (3, 2), (2, 1), 1, (1, 2), groups=2),
        "same": nn.Conv2d(4, 2, (2, 3), padding="same", bias=False),
        "reflected": nn.Conv2d(4, 2, 3, padding=(2, 1), padding_mode="reflect"),
        "line": nn.Conv1d(4, 3, 3, 2, 1),
        "norm": nn.BatchNorm2d(4, 0.1),
        "norm1d": nn.BatchNorm1d(4, affine=False),
    }


def doubles(m, t, i):
    """Times in seconds, whose differences float32 would lose."""
    age = t.amax(1, keepdim=True) - t
    return {
        "ages": (age, age.float().log1p(), age.log1p(), t.max(1)[1], (t - t.mean(0)) / 60),
        "clock": (t % 86400, t // 3600, t.fmod(-7), (t / 60).floor(), (t + 0.5).round() % 2),
        "ordered": (t.sort(stable=True)[1], t.topk(2)[0] % 99, torch.searchsorted(t.sort()[0], t)),
        "ids": (t.long() % 1000, (i + 10**12).double() - 10**12, (t + i).int(), t.cumsum(1) % 9),
        "tests": (t > 1_800_000_040, t == t[:, :1], t.clamp(max=1_800_000_040) % 100, age.abs()),
        "moved": (torch.cat([t, i], 1) % 99, F.pad(t, (1, 0), value=1e300) % 99, t.flip(1) - t),
        "choices": (t.where(i > 0, m.epoch) - m.epoch, age**2, 1 / (age + 1), t.sum(1) % 99),
    }


def assigned(m, x, i):
    def written(index, value):
        y = x.clone()
        y[index] = value
        return y

    def added():
        y = x.clone()
        y[:, 1:] += x[:, :-1]
        y[:, 0][:, 3:] = 1
        return y

    return {
        "ends": (written(S[:, 0], 0), written(S[:, -1], x[:, 0]), written(S[:, 1:], x[:, :-1])),
        "in place": added(),
        "bounds": (
            written(S[:2], 6),
            written(S[:, : len(x) - 1], 7),
            written(S[-1, -2:], i[:1, :1]),
        ),
        "ranges": (written(S[:, -3:], 2), written(S[:, 1:3, 2:], 3), written(S[2:], 4)),
        "steps": (
            written(S[..., ::2], 1),
            written(S[:, 1::2], -x[:, 1::2]),
            written(S[:, 2:9:3], 5),
        ),
    }


def divided(m, x, i):
    """Cuts and repeats along axes whose lengths vary."""
    batch, counts = x.size(0), torch.tensor([2, 0, 1, 1, 3, 1])
    both = torch.cat([x, -x])
    return {
        "halves": (*both.chunk(2), *both.split(batch), *both.split([batch, batch])),
        "uneven": (*x.chunk(2, 1), *x.tensor_split(3, 1), *x.split([1, x.size(1) - 1], 1)),
        "thirds": torch.cat([x, x, x], 1).chunk(3, 1),
        "repeats": (
            x.repeat_interleave(batch, 0),
            x.repeat_interleave(counts, 2),
            i.repeat_interleave(2),
        ),
    }


def times(batch, length):
    return 1_800_000_000 + torch.randint(360, (batch, length)).double() / 4, ids(batch, length)


def rows(batch, _):
    return torch.randn(batch, 6), torch.randn(batch, 6), ids(batch, 6)


def sequences(batch, length):
    return torch.randn(batch, length, 6), ids(batch, length)


def pictures(batch, side):
    return (torch.randn(batch, 4, side + 3, 2 * side + 1),)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("family", "parts", "inputs"),
    [
        (arithmetic, layers, rows),
        (views, layers, sequences),
        (reductions, layers, sequences),
        (doubles, lambda: {"epoch": torch.tensor(1_800_000_001.0, dtype=torch.float64)}, times),
        (assigned, dict, sequences),
        (divided, layers, sequences),
        (products, layers, sequences),
        (rewritten, layers, sequences),
        (images, image_layers, pictures),
        (resized, dict, lambda batch, _: pictures(batch, 3)),
    ],
    ids=lambda function: function.__name__,
)
def test_family(family, parts, inputs):
    torch.manual_seed(0)
    module = Module(family, **parts())
    model = qrt.from_torch(module, inputs(3, 4))
    for sizes in ((3, 4), (1, 2), (5, 27)):
        assert_agrees(model, module, *inputs(*sizes))


def test_users_are_repeated_for_their_items():
    def forward(m, users, counts, items):
        return users.repeat_interleave(counts, 0, output_size=items.size(0)) * items

    module = Module(forward)
    model = qrt.from_torch(module, (torch.randn(2, 4), torch.tensor([2, 3]), torch.randn(5, 4)))
    users, items = torch.randn(4, 4), torch.randn(9, 4)
    assert_agrees(model, module, users, torch.tensor([3, 0, 1, 5]), items)
    for wrong in ([3, 0, 1, 6], [3, 0, 1, 4], [3, -1, 2, 5]):
        with pytest.raises(IndexError, match="repeats that are 0 or more, and add up"):
            model(users, np.array(wrong), items)
    with pytest.raises(qrt.Error, match="pass it output_size"):
        qrt.from_torch(Module(lambda m, x, n: x.repeat_interleave(n, 0)), (users, ids(4).abs()))
