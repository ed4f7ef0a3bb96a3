"""PyTorch's tensors as inputs and outputs."""

import sys

import numpy as np
import pytest
from support import assert_same, import_torch, run_python

import qrt

torch = import_torch()


class WithoutExchangeApi(torch.Tensor):
    """Takes the path of PyTorch before 2.10, through __dlpack__()."""

    __dlpack_c_exchange_api__ = None


@pytest.fixture(params=[torch.Tensor, WithoutExchangeApi])
def lend(request):
    return lambda tensor: tensor.as_subclass(request.param)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_parameters_of_any_float_dtype(rng, lend, dtype):
    weight = torch.nn.Parameter(torch.from_numpy(rng.uniform(0.5, 2, (8, 4))).to(dtype))
    indices = torch.tensor([[1, 2, 3, 7]] * 8)

    def results(weight, indices):
        table = qrt.Table.quantize(weight, bits=4)
        yield table.to_packed()
        yield qrt.embedding_bag(table, indices, mode="sum", per_sample_weights=weight)
        q = qrt.quantize(weight.T, 0.01, 0)
        yield qrt.batch_norm(q, *weight.T, 1e-5, 0.02, 100)

    want = list(results(weight.detach().float().numpy(), indices.numpy()))
    for given in (weight, lend(weight)):
        for got, expected in zip(results(given, lend(indices)), want, strict=True):
            assert_same(got, expected)


def test_scalars_and_dtypes_of_torch():
    q = qrt.quantize(torch.ones(2), torch.tensor([0.5]), torch.tensor([-1]), torch.qint8)
    assert_same(q, np.int8([1, 1]))
    assert qrt.cast(torch.ones(2), torch.bfloat16).dtype == "bfloat16"


def test_empty_tensors(table, lend):
    assert qrt.embedding(table, lend(torch.zeros(0, 3, dtype=torch.int64))).shape == (0, 3, 12)
    assert torch.from_dlpack(qrt.embedding(table, [])).shape == (0, 12)


def test_memory_is_shared_both_ways(lend):
    codes = torch.zeros(4, 6, dtype=torch.uint8)[1:, 2:]
    assert torch.from_dlpack(qrt.QTensor(lend(codes), 1, 0)).data_ptr() == codes.data_ptr()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_results_and_out(table, device, lend, dtype):
    want = torch.from_numpy(qrt.embedding(table, [1, 2]).numpy()).to(dtype)
    result = qrt.embedding(table, [1, 2], out_dtype=dtype, device=device)
    for convert in (torch.from_dlpack, torch.as_tensor, torch.asarray):
        assert torch.equal(convert(result), want)
    assert torch.equal(torch.from_dlpack(result.__dlpack__()), want)
    wide = torch.zeros(2, 20, dtype=dtype)
    out = lend(wide[:, 3:15])
    assert qrt.embedding(table, [1, 2], out=out, device=device) is out
    assert torch.equal(wide, torch.nn.functional.pad(want, (3, 5)))


def test_an_expanded_out_is_refused(table):
    with pytest.raises(ValueError, match="overlap"):
        qrt.embedding(table, [1, 2], out=torch.zeros(12).expand(2, 12))


def test_negative_strides_reach_torch_as_a_copy():
    assert torch.from_dlpack(qrt.Tensor(np.arange(3)[::-1])).tolist() == [2, 1, 0]


def test_a_lazily_negated_view(lend):
    negated = lend(torch.tensor([2j, 3j]).conj().imag)
    assert qrt.quantize(negated, 1, 0, "int8").tolist() == [-2, -3]
    with pytest.raises(TypeError, match="negated"):
        qrt.cast([1.0, 2.0], "float32", out=negated)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: x.to("meta"), "x cannot lend"),
        (lambda x: x.to_sparse(), "x cannot lend"),
        (lambda x: x.bool(), "x has dtype bool"),
        (lambda x: torch.quantize_per_tensor(x, 1, 0, torch.quint8), r"int_repr\(\)"),
    ],
)
def test_tensors_without_plain_host_memory(make, message):
    with pytest.raises(TypeError, match=message):
        qrt.quantize(make(torch.ones(3)), 1, 0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
def test_a_cuda_tensor(table):
    with pytest.raises(TypeError, match="indices is on CUDA device 0"):
        qrt.embedding(table, torch.arange(3, device="cuda:0"))


def test_tensors_are_let_go(table, lend):
    indices, floats = lend(torch.arange(3)), lend(torch.ones(3))
    before = [(sys.getrefcount(t), t._use_count()) for t in (indices, floats)]
    qrt.embedding_bag(table, indices, [0], mode="sum", per_sample_weights=floats)
    with pytest.raises(TypeError):
        qrt.embedding(table, floats)
    assert [(sys.getrefcount(t), t._use_count()) for t in (indices, floats)] == before


@pytest.mark.parametrize("modules", ["qrt, torch", "torch, qrt"])
def test_either_import_order(modules):
    printed = run_python(f"""
        import {modules}
        x = torch.ones(2000, 500) @ torch.eye(500)
        results = [qrt.quantize(x, 0.5, 1, device=device) for device in qrt.devices()]
        print({{torch.from_dlpack(q).sum().item() for q in results}})
    """)
    assert printed == "{3000000}"
