"""float64 and integer bit operations, in graphs, in files and from PyTorch."""

import numpy as np
import pytest
from torch_support import Module, assert_agrees, torch

import qrt

nn = torch.nn


def binary_model(op, dtype):
    graph = qrt.Graph()
    graph.add_size("n", 4)
    operands = [graph.add_input(name, dtype, "n") for name in "ab"]
    graph.add_output("y", graph.add_node(op, operands))
    return qrt.Model(graph)


@pytest.mark.parametrize(
    "op",
    ["add", "sub", "mul", "div", "remainder", "floor_divide", "maximum", "minimum", "lt", "eq"],
)
def test_arithmetic_is_exactly_that_of_pytorch(rng, device, op):
    edges = [0, 1, -1, 0.1, 0.3, -1e-30, 86400, 1_800_000_011, 1e14, np.inf, -np.inf, np.nan]
    values = np.concatenate([edges, rng.normal(size=20) * 10.0 ** rng.integers(-2, 10, 20)])
    a, b = (np.ravel(grid) for grid in np.meshgrid(values, values))
    got = np.asarray(binary_model(op, "float64")(a, b, device=device))
    want = getattr(torch, op)(torch.from_numpy(a), torch.from_numpy(b)).numpy()
    exact = ~(np.abs(want) > 2**50) | (op != "floor_divide")  # Beyond that, neither is the floor.
    np.testing.assert_array_equal(got[exact], want[exact])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_bit_operations_and_extremes_are_those_of_pytorch(rng, device, dtype):
    a = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, 75), dtype)
    b = np.arange(-5, 70, dtype=dtype)
    x, y = torch.from_numpy(a), torch.from_numpy(b)
    for function, operands, want in [
        (qrt.bitwise_and, (a, a[0]), x & x[0]),
        (qrt.bitwise_or, (a, b), x | y),
        (qrt.bitwise_xor, (a, 5), x ^ 5),
        (qrt.bitwise_not, (a,), ~x),
        (qrt.shift_left, (a, b), x << y),
        (qrt.shift_right, (a, b), x >> y),
        (qrt.amax, (a, 0), x.amax(0)),
        (qrt.amin, (a, 1), x.amin(1)),
    ]:
        np.testing.assert_array_equal(function(*operands, device=device), want.numpy(), strict=True)


def test_casts_keep_every_digit(device):
    ids = np.array([987_654_321, -(2**53) - 1, 2**63 - 1, -(2**63), 2**60 + 129])
    np.testing.assert_array_equal(qrt.cast(ids, "float64", device=device), ids.astype(float))
    got = qrt.cast(np.array([987_654_321.9, -1.9, 1e30, np.nan]), "int64", device=device)
    np.testing.assert_array_equal(got, [987_654_321, -1, 2**63 - 1, 0])


def test_functions_keep_a_tensor_of_float64():
    now = qrt.cast(np.array([1_800_000_011, 1_800_000_007]), "float64")
    assert np.asarray(qrt.sub(now, 1_800_000_000.5)).tolist() == [10.5, 6.5]
    assert np.asarray(qrt.remainder(now, [10, 4])).tolist() == [1, 3]
    assert np.asarray(qrt.amin(now)) == 1_800_000_007
    assert (qrt.log(now).dtype, qrt.add(np.asarray(now), 1).dtype) == ("float32", "float32")


def test_rearranging_keeps_a_tensor_of_float64():
    x = np.full((1, 1, 1, 1), 1_800_000_011.5)
    now = qrt.Tensor(x)
    for result in (
        qrt.cat([x, now]),
        qrt.stack([now, x]),
        qrt.index_select(now, 0, [0, 0]),
        qrt.pad(now, (0, 1), 1_800_000_011.5),
        qrt.upsample_nearest2d(now, (1, 2)),
    ):
        assert np.asarray(result).ravel().tolist() == [1_800_000_011.5] * 2


def test_a_numpy_example_stays_float64_if_the_module_takes_that():
    x = 1.8e9 + np.arange(6.0).reshape(3, 2)
    model = qrt.from_torch(Module(lambda m, t: (t[:, 1] - t[:, 0]).float()), (x,))
    assert np.asarray(model(x)).tolist() == [1, 1, 1]
    assert qrt.from_torch(nn.Linear(2, 2), (x,)).nodes()[0].dtype == "float32"


def test_a_float64_input_takes_any_numbers():
    got = binary_model("sub", "float64")([1_800_000_011], np.float32([0.5]))
    assert np.asarray(got).tolist() == [1_800_000_010.5]


def test_times_and_ids_survive_quantizing_and_saving(tmp_path):
    def forward(m, x):
        age = (x[:, 1:] - m.epoch).float().log1p()
        return m.layer(torch.cat([m.items(x[:, 0].long() % 1000), age], 1))

    torch.manual_seed(0)
    epoch = torch.tensor([899_999_999.5], dtype=torch.float64)
    module = Module(forward, items=nn.Embedding(1000, 8), layer=nn.Linear(10, 4), epoch=epoch)
    x = 900_000_000 + torch.randint(90, (64, 3)).double()
    model = qrt.from_torch(module, (x,))
    assert_agrees(model, module, x)
    small = qrt.quantize_model(model, [(x,)])
    small.save(tmp_path / "model.safetensors")
    got = np.asarray(qrt.load(tmp_path / "model.safetensors")(x))
    np.testing.assert_array_equal(got, small(x))
    np.testing.assert_allclose(got, module(x).detach(), atol=0.1)


def test_a_float64_module_stays_float32_after_its_first_layer():
    layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2), nn.Sigmoid())
    module = Module(lambda m, t: m.layers(t - 1.8e9) * 2, layers=layers).double()
    x = 1.8e9 + torch.randn(5, 4, dtype=torch.float64)
    model = qrt.from_torch(module, (x,))
    assert [node.op for node in model.nodes()].count("cast") == 1
    np.testing.assert_allclose(model(x), module(x).detach(), rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 3), (5, 7), (9, 13), (3, 1030), (1, 70_001), (40_003, 3)])
def test_a_sum_is_taken_in_blocks_and_lanes(rng, device, shape):
    def in_blocks(line):
        total = 0.0
        for block in np.split(line, range(1024, len(line), 1024)):
            s = [np.cumsum([0.0, *block[lane::8]])[-1] for lane in range(8)]
            total += ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
        return total

    whole, axis = rng.integers(-(2**60), 2**60, shape), int(np.argmax(shape))
    got = qrt.sum(qrt.cast(whole, "float64"), axis, device=device)
    assert np.array_equal(got, np.apply_along_axis(in_blocks, axis, whole.astype(float)))
