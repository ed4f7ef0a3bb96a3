"""The functions of floats, integer arithmetic, comparisons and casts against PyTorch."""

import numpy as np
import pytest
from support import assert_same, import_torch

import qrt

torch = import_torch()
F = torch.nn.functional
T = torch.from_numpy

SPECIALS = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan, 1e-40])
# Floats of every magnitude and both signs, and many more where activations lie.
SWEEP = np.concatenate(
    [
        np.arange(0, 2**32, 2**18 + 1).astype(np.uint32).view(np.float32),
        np.linspace(-12, 12, 8001, dtype=np.float32),
        np.linspace(-110, 95, 2001, dtype=np.float32),
    ]
)
SWEEP = np.concatenate([SWEEP[~np.isnan(SWEEP)], SPECIALS])

# The op, its truth, and the relative and absolute errors that docs/pointwise.md allows.
FUNCTIONS = [
    ("abs", torch.abs, 0, 0),
    ("sqrt", torch.sqrt, 6e-8, 0),
    ("rsqrt", torch.rsqrt, 1.2e-7, 0),
    ("exp", torch.exp, 3e-7, 2e-45),
    ("log", torch.log, 2e-7, 0),
    ("log1p", torch.log1p, 3e-7, 0),
    ("tanh", torch.tanh, 3e-7, 0),
    ("sin", torch.sin, 3e-7, 0),
    ("cos", torch.cos, 3e-7, 0),
    ("silu", F.silu, 4e-7, 2e-36),
    ("gelu", F.gelu, 3e-7, 1e-7),
    ("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), 4e-7, 1e-7),
    ("hardsigmoid", F.hardsigmoid, 2e-7, 0),
    ("hardswish", F.hardswish, 3e-7, 2e-45),
]


def assert_near(got, truth, relative, absolute):
    truth = truth.numpy()
    with np.errstate(over="ignore"):
        rounded = truth.astype(np.float32)
    want = np.where(np.isinf(rounded), rounded, truth)
    np.testing.assert_allclose(np.asarray(got, np.float64), want, relative, absolute)


@pytest.mark.parametrize(("op", "truth", "relative", "absolute"), FUNCTIONS)
def test_error_bounds(device, op, truth, relative, absolute):
    # PyTorch multiplies an infinity by zero there, where the limit is 0 or x.
    x = SWEEP[~np.isinf(SWEEP)] if op.startswith(("gelu", "silu")) else SWEEP
    assert_near(getattr(qrt, op)(x, device=device), truth(T(x).double()), relative, absolute)


def test_angles_near_multiples_of_a_quarter_turn(device):
    """There the result is tiny, and shows each bit of pi that is missing."""
    turns = np.concatenate([np.arange(3000), np.geomspace(3000, 1e7, 20_000).round()])
    nearest_of_all = [
        16367173 * 2.0**72,
        16367173 * 2.0**73,
        10741887 * 2.0**11,
        16573937 * 2.0**-16,
    ]
    x = np.float32([*(turns * np.pi / 2), *nearest_of_all, 2**20, 2**20 - 0.0625])
    for op, truth in ((qrt.sin, torch.sin), (qrt.cos, torch.cos)):
        got = op(x, device=device)
        assert_near(got, truth(T(x).double()), 3e-7, 0)
        assert np.abs(got).max() == 1
        assert_same(got, op(x, device="reference"))
    zeros = np.float32([0, -0.0])
    assert_same(np.signbit(qrt.sin(zeros, device=device)), np.signbit(zeros))
    assert qrt.cos(zeros, device=device).tolist() == [1, 1]


def test_gates_at_infinity(device):
    for op in qrt.gelu, qrt.gelu_tanh, qrt.silu:
        assert_same(op(np.float32([-np.inf, np.inf]), device=device), np.float32([0, np.inf]))


def test_pow(device):
    a, b = SPECIALS[:, None], SPECIALS
    got, want = np.asarray(qrt.pow(a, b, device=device)), torch.pow(T(a), T(b)).numpy()
    np.testing.assert_allclose(got, want, 6e-7, 2e-45)
    assert_same(np.signbit(got[want == want]), np.signbit(want[want == want]))
    for exponent in map(np.float32, (2, 3, 1, 0, 0.5, -0.5, -1, -2, 0.3, -7, 20.7)):
        truth = torch.pow(T(SWEEP).double(), float(exponent))
        assert_near(
            qrt.pow(SWEEP, exponent, device=device), truth, 3e-7 + 1e-7 * abs(exponent), 2e-45
        )
    assert_same(
        qrt.pow(2, np.float32([-149, 0, 10, 127]), device=device),
        2 ** np.float32([-149, 0, 10, 127]),
    )


def test_exact_functions(rng, device):
    a, b = SPECIALS[:, None], SPECIALS
    x, slopes = rng.standard_normal((3, 5, 41), np.float32), rng.standard_normal(5, np.float32)
    for got, want in (
        (qrt.div(a, b, device=device), T(a) / T(b)),
        (qrt.div(x, 0.3, device=device), x / np.float32(0.3)),
        (qrt.div(0.3, x, device=device), np.float32(0.3) / x),
        (qrt.pow(x, 2, device=device), T(x) ** 2),
        (qrt.maximum(a, b, device=device), torch.maximum(T(a), T(b))),
        (qrt.minimum(a, b, device=device), torch.minimum(T(a), T(b))),
        (qrt.prelu(x, slopes[:, None], device=device), F.prelu(T(x), T(slopes))),
        (qrt.leaky_relu(x, device=device), F.leaky_relu(T(x))),
        (qrt.clamp(b, max=0, device=device), T(b).clamp(max=0)),
        (qrt.clamp(b, -0.7, 2.5, device=device), T(b).clamp(-0.7, 2.5)),
        (qrt.clamp(b, 2, 1, device=device), T(b).clamp(2, 1)),
    ):
        np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_functions_of_codes(device, dtype):
    q = qrt.QTensor(np.arange(256, dtype=np.uint8).view(dtype), 0.0371, 100)
    x = T(np.asarray(q.dequantize())).double()
    for got, want in (
        *(
            (getattr(qrt, op)(q, 0.0213, 9, device=device), truth(x))
            for op, truth, _, _ in FUNCTIONS
        ),
        (qrt.tanh(q, device=device), x.tanh()),
        (qrt.hardsigmoid(q, device=device), F.hardsigmoid(x)),
        (qrt.clamp(q, -1, 0.5, device=device), x.clamp(-1, 0.5)),
        (qrt.leaky_relu(q, 0.2, 0.03, 50, device=device), F.leaky_relu(x, 0.2)),
        (qrt.div(1.7, q, 0.03, 50, device=device), 1.7 / x),
        (qrt.pow(q, 2, 0.11, 0, device=device), x**2),
    ):
        steps = np.nan_to_num(want.numpy() / got.scale) + got.zero_point
        steps = steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        assert np.abs(np.asarray(got) - steps).max() <= 0.5001
    tanh = qrt.tanh(q, device=device)
    assert (tanh.scale, tanh.zero_point) == (2 / 256, np.iinfo(dtype).min + 128)


def awkward_integers(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(
        [least, least + 1, -(most >> 12), -7, -2, -1, 1, 2, 3, 1000003, most >> 14, most], dtype
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    "op", ["add", "sub", "mul", "maximum", "minimum", "remainder", "floor_divide"]
)
def test_integer_arithmetic(device, op, dtype):
    b = awkward_integers(dtype)
    a = np.append(b, dtype(0))[:, None]
    theirs = getattr(np, {"sub": "subtract", "mul": "multiply"}.get(op, op))
    with np.errstate(over="ignore"):  # PyTorch traps on the least integer over -1.
        assert_same(getattr(qrt, op)(a, b, device=device), theirs(a, b))
        assert_same(getattr(qrt, op)(-9, b, device=device), theirs(dtype(-9), b))
    assert_same(
        getattr(qrt, op)(a, 7, device=device), getattr(torch, op)(T(a), T(np.array(7, dtype)))
    )


@pytest.mark.parametrize("op", [qrt.remainder, qrt.floor_divide])
def test_a_zero_divisor_is_an_error(device, op):
    with pytest.raises(ValueError, match="element 2 of input b is 0"):
        np.asarray(op(np.arange(4), np.array([5, 1, 0, 0]), device=device))


@pytest.mark.parametrize(
    "x",
    [SPECIALS, awkward_integers(np.int32), awkward_integers(np.int64), np.array([True, False])],
    ids=lambda x: x.dtype.name,
)
def test_comparisons_where_and_casts(device, x):
    a = x[:, None]
    for op in "eq", "ne", "lt", "le", "gt", "ge":
        assert_same(getattr(qrt, op)(a, x, device=device), getattr(torch, op)(T(a), T(x)))
        assert_same(
            getattr(qrt, op)(x, x[1].item(), device=device), getattr(torch, op)(T(x), x[1].item())
        )
    less, nonzero = a < x, x != 0
    assert_same(qrt.where(less, a, x, device=device), torch.where(T(less), T(a), T(x)))
    assert_same(qrt.where(less, x[0].item(), x, device=device), np.where(less, x[0], x))
    assert_same(qrt.logical_and(less, nonzero, device=device), less & nonzero)
    assert_same(qrt.logical_or(less, nonzero, device=device), less | nonzero)
    finite = x[np.isfinite(x)]
    for dtype in torch.float32, torch.int32, torch.int64, torch.bool:
        assert_same(
            torch.from_dlpack(qrt.cast(T(finite), dtype, device=device).to("cpu")),
            T(finite).to(dtype),
        )


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_casts_saturate(device, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, -least, least, -2.9, 2.9])
    want = np.array([0, most, least, most, least, most, least, -2, 2], dtype)
    assert_same(qrt.cast(x, dtype, device=device), want)
    for codes in np.uint8([0, 200]), np.int8([-100, 5]):
        assert_same(qrt.cast(codes, dtype, device=device), codes.astype(dtype))


def test_any_byte_but_zero_is_true(device):
    a, b = (np.uint8(bytes_ * 20).view(bool) for bytes_ in ([2, 0, 128], [1, 0, 0]))
    assert_same(qrt.eq(a, b, device=device), np.array([True, True, False] * 20))
    assert_same(qrt.cast(a, "int32", device=device), np.int32([1, 0, 1] * 20))
