"""from_onnx and `qrt convert` on small graphs, without PyTorch."""

import sys
import warnings

import numpy as np
import pytest
from support import assert_close, assert_same, import_onnx, run_command, run_python

import qrt

onnx = import_onnx()
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QRT_PYTHON", sys.executable)


def save(text, opset=18, options=None, **weights):
    """Writes m.onnx from the signature and the body of a graph, in ONNX's own syntax."""
    imports = f'["": {opset}, "ai.onnx.ml": 3, "own": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {imports}> g {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, k) for k, a in weights.items())
    onnx.save(model, "m.onnx", **options or {})
    return "m.onnx"


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def save_ranker(rng, **options):
    weights = {"rows": floats(rng, 3000, 400), "w": floats(rng, 404, 8), "c": floats(rng, 8)}
    text = """(float[n, 4] dense, int64[m] ids) => (float[n, 8] scores, float[n, 404] joined) {
        found = Gather(rows, ids)
        joined = Concat<axis = 1>(dense, found)
        product = MatMul(joined, w)
        scores = Add(product, c) }"""
    return save(text, options=options, **weights), weights


def test_inputs_by_position_or_name_and_outputs_in_a_tuple(rng, device):
    path, w = save_ranker(rng)
    model, dense, ids = qrt.from_onnx(path), floats(rng, 3, 4), np.array([7, -1, 0])
    assert model.inputs == {"dense": ("float32", "batch, 4"), "ids": ("int64", "batch")}
    scores, joined = model(dense, ids=ids, device=device)
    assert_same(joined, np.concatenate([dense, w["rows"][ids]], 1))
    assert_close(scores, np.asarray(joined) @ w["w"] + w["c"])
    assert_same(qrt.from_onnx(path, outputs=["joined"])(dense, ids), joined)
    with pytest.raises(ValueError, match=r"some of \['scores', 'joined'\]"):
        qrt.from_onnx(path, outputs=["logits"])
    with pytest.raises(IndexError):
        model(dense, np.array([0, 1, 3000]))


def test_neither_pytorch_nor_onnx_runtime_is_needed(rng):
    save_ranker(rng)
    hidden = "import sys; sys.modules.update(torch=None, onnxruntime=None); import qrt\n"
    assert run_python(hidden + "print(qrt.from_onnx('m.onnx').outputs)") == "('scores', 'joined')"


def test_external_data(rng, tmp_path):
    path, w = save_ranker(rng, save_as_external_data=True, location="weights.bin")
    inputs = np.zeros((1, 4), np.float32), [5]
    assert_same(np.asarray(qrt.from_onnx(tmp_path / path)(*inputs)[1])[0, 4:], w["rows"][5])
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(qrt.Error, match="keeps its weights in another file"):
        qrt.from_onnx(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(qrt.Error, match=r"weights\.bin"):
        qrt.from_onnx(path)


def test_external_data_may_be_linked_into_the_models_own_folder_only(rng, tmp_path):
    path, w = save_ranker(rng, save_as_external_data=True, location="weights.bin")
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    for name, blob in (path, "a"), ("weights.bin", "b"):
        (tmp_path / "snapshot" / name).symlink_to(
            (tmp_path / name).rename(tmp_path / "blobs" / blob)
        )
    model = qrt.from_onnx(tmp_path / "snapshot" / path)
    assert_same(np.asarray(model(np.zeros((1, 4), np.float32), [5])[1])[0, 4:], w["rows"][5])
    (tmp_path / "blobs/b").symlink_to((tmp_path / "blobs/b").rename(tmp_path / "elsewhere"))
    with pytest.raises(qrt.Error, match="must lie beside it"):
        qrt.from_onnx(tmp_path / "snapshot" / path)


def test_nodes_in_any_order():
    model = qrt.from_onnx(save("(float[n] x) => (float[n] y) { y = Relu(a) a = Neg(x) }"))
    assert_same(model(np.float32([-2, 3])), np.float32([2, 0]))


def test_one_error_lists_all_that_is_missing():
    text = """(float[n] x) => (float[n] y, float[n] z) {
        [first] a = own.Special(x)
        b = Relu(a)
        [second] y = Det(b)
        [third] z = NonZero(x)
        unused = own.Other(x) }"""
    with pytest.raises(qrt.Error) as error:
        qrt.from_onnx(save(text))
    assert str(error.value).splitlines() == [
        "the ONNX graph uses what qrt does not support:",
        "  own.Special: in first",
        "  Det: in second",
        "  NonZero: in third",
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Relu<slope = 2>(x)", "Relu in this form .*slope"),
        ("y = Add(x)", "Add with fewer than 2 inputs"),
        ("y = Softmax<axis = 5>(x)", r"axes \[5\] for a rank of 2"),
        ("y = Relu(missing)", "'missing' is read before"),
        ("y = Relu(a) a = Neg(y)", "form a cycle"),
        ("y = MatMul(x, x)", "do not fit together, 3 and 2"),
    ],
)
def test_a_faulty_graph_gets_a_plain_error(body, words):
    with pytest.raises(qrt.Error, match=words):
        qrt.from_onnx(save(f"(float[2, 3] x) => (float[2, 3] y) {{ {body} }}"))


def test_no_damage_to_a_file_gives_an_internal_exception(rng, tmp_path):
    text = """(float[n, 2, 6, 6] x) => (float[n, 4] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, k)
        b = MaxPool<kernel_shape = [2, 2]>(a)
        c = Reshape(b, s)
        y = Softmax<axis = 1>(c) }"""
    path = tmp_path / save(text, k=floats(rng, 1, 2, 1, 1), s=np.array([0, -1]))
    warnings.filterwarnings("ignore", "the model was not compared")
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        flipped = bytes([whole[place] ^ 1 << rng.integers(8)])
        for data in (whole[:place], whole[:place] + flipped + whole[place + 1 :]):
            path.write_bytes(data)
            try:
                qrt.from_onnx(path)
            except qrt.Error:
                refused += 1
    assert refused > len(whole)


def test_a_wrong_lowering_is_named(rng, monkeypatch):
    from qrt._from_onnx.lowerings import registry

    monkeypatch.setitem(registry._lowerings, ("", "Tanh"), registry._lowerings["", "Sigmoid"])
    text = "(float[n, 3] x) => (float[n, 3] y) { a = Neg(x) [gate] b = Tanh(a) y = Mul(b, x) }"
    with pytest.raises(
        qrt.Error, match=r"output 'y' has .* first node that differs is Tanh 'gate'"
    ):
        qrt.from_onnx(save(text))
    assert qrt.from_onnx("m.onnx", check=False).op_counts()["sigmoid"] == 1


def test_a_length_that_qrt_must_know_needs_an_example(rng):
    text = """(float[n, 1, h, w] x) => (float[n, 1, a, b] y) {
        y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x) }"""
    with pytest.raises(qrt.Error, match=r"MaxPool with a length that varies \(example_inputs"):
        qrt.from_onnx(save(text))
    model = qrt.from_onnx("m.onnx", floats(rng, 1, 1, 8, 9))
    assert model.inputs["x"] == ("float32", "batch, 1, 8, 9")
    with pytest.raises(ValueError, match=r"the example of 'x' has shape \[8, 9\]"):
        qrt.from_onnx("m.onnx", floats(rng, 8, 9))


def test_a_branch_on_a_size_refuses_the_other_sizes(rng):
    text = """(float[n, 2] x) => (float[n, 2] y) {
        n = Shape<end = 1>(x)
        long = Greater(n, three)
        y = If(long) <then_branch = a () => (r) { r = Neg(x) },
                      else_branch = b () => (r) { r = Abs(x) }> }"""
    short, long = floats(rng, 3, 2), floats(rng, 4, 2)
    model = qrt.from_onnx(save(text, three=np.array(3)))
    assert_same(model(long), -long)
    with pytest.raises(ValueError, match="batch"):
        model(short)
    assert_same(qrt.from_onnx("m.onnx", short)(short), abs(short))


def test_functions_loops_and_branches_on_data(rng):
    text = """(float[n, 2] x, bool flag) => (float[n, 2] y) {
        grown = own.Grow<by = 0.5>(x)
        summed = Loop(three, going, grown) <body = step (i, c, s) => (c2, t) {
            c2 = Identity(c)
            t = Add(s, grown) }>
        y = If(flag) <then_branch = a () => (r) { r = Identity(summed) },
                      else_branch = b () => (r) { r = Neg(summed) }> }
        <domain: "own", opset_import: ["": 18]>
        Grow <by> (a) => (b) { slope = LeakyRelu<alpha: float = @by>(a) b = Add(a, slope) }"""
    model, x = qrt.from_onnx(save(text, three=np.array(3), going=np.array(True))), floats(rng, 5, 2)
    for flag in (True, False):
        assert_close(model(x, np.array(flag)), x * np.where(x > 0, 8, 6) * (1 if flag else -1))


def test_operators_keep_the_meaning_of_their_opset(rng):
    text = """(float[n, 3, 4] x) => (float[n, 3, 4] y) {
        normed = BatchNormalization<momentum = 0.9>(x, one, zero, zero, one)
        y = Softmax(normed) }"""
    x, one = floats(rng, 2, 3, 4), np.ones(3, np.float32)
    for opset, axes in ((11, (1, 2)), (13, 2)):
        model = qrt.from_onnx(save(text, opset, one=one, zero=one * 0))
        assert_close(model(x), np.exp(x) / np.exp(x).sum(axes, keepdims=True))


def test_float64_keeps_its_digits():
    text = """(double[n] now, double[n] then) => (float[n] age) {
        difference = Sub(now, then)
        age = Cast<to = 1>(difference) }"""
    model = qrt.from_onnx(save(text))
    assert_same(model(np.array([1_800_000_011.0]), np.array([1_800_000_004.0])), np.float32([7]))


def test_a_classifier_from_scikit_learn(rng):
    text = """(float[?, 2] x) => (int64[?] label, seq(map(int64, float)) shares) {
        scaled = ai.onnx.ml.Scaler<offset = [1.0, 0.0], scale = [2.0, 1.0]>(x)
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_ints = [5, 9],
            coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0],
            post_transform = "SOFTMAX">(scaled)
        shares = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 9]>(scores) }"""
    label, shares = qrt.from_onnx(save(text))(np.float32([[2, 0], [1, 3]]))
    assert_same(label, np.array([5, 9]))
    assert_close(np.asarray(shares)[:, 0], 1 / (1 + np.exp([-2, 3])))


def test_a_bias_that_is_added_to_the_integer_product(rng):
    text = """(float[n, 300, 5] x) => (float[n, 4, 5] y) {
        codes, scale, zero = DynamicQuantizeLinear(x)
        sums = ConvInteger(codes, w, zero)
        scales = Mul(scale, w_scale)
        ratio = Div(bias, scales)
        below = Floor(ratio)
        whole = Cast<to = 6>(below)
        steps = Reshape(whole, channels)
        biased = Add(sums, steps)
        numbers = Cast<to = 1>(biased)
        y = Mul(numbers, scales) }"""
    w, bias = rng.integers(-99, 99, (4, 300, 1), np.int8), floats(rng, 4)
    path = save(text, w=w, w_scale=np.array(2**-12, "f"), bias=bias, channels=np.array([1, -1, 1]))
    model, x = qrt.from_onnx(path), floats(rng, 2, 300, 5)
    assert "amax" not in model.op_counts()
    assert_close(model(x), w[..., 0] / 2**12 @ x + bias[:, None])


def test_inverse_functions_over_their_whole_range():
    x = np.float32([0, 1e-30, 1e-4, 0.3, 0.99999, 1, 1.00001, 7, 1e12, 3e30, np.inf])
    x = np.concatenate([x, -x])
    for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh"):
        model = qrt.from_onnx(save(f"(float[n] x) => (float[n] y) {{ y = {name.title()}(x) }}"))
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(model(x), getattr(np, name.replace("a", "arc", 1))(x), 2e-6)


def test_convert_writes_a_quantized_model_and_prints_its_accuracy(rng):
    path, _ = save_ranker(rng)
    data = {"dense": floats(rng, 200, 4), "ids": rng.integers(3000, size=200)}
    np.savez("data.npz", **data)
    options = "--calibration", "data.npz", "--table-bits", 4
    lines = run_command("qrt", "convert", path, "-o", "out", *options).splitlines()
    assert lines[0] == "1 of 1 layers have 8-bit weights"
    assert "dB against the float model, on held-out batches" in lines[1]
    small = qrt.load("out")
    assert small.tables["rows"].dtype == "uint4"
    found, _ = qrt.compare(qrt.from_onnx(path), small, [data])
    assert lines[3].startswith(f"scores: cosine {found.cosine:.4f}")
    assert "not measured" in run_command("qrt", "convert", path, "-o", "out")
    assert qrt.load("out").tables["rows"].dtype == "uint8"


def test_convert_says_what_is_wrong(rng, tmp_path, monkeypatch):
    path, _ = save_ranker(rng)
    np.savez("data.npz", dense=floats(rng, 8, 4))

    def error(*arguments, status=1):
        text = run_command("qrt", "convert", *arguments, status=status)
        assert "Traceback" not in text
        assert not (tmp_path / "out").exists()
        return text

    assert "inputs are ['dense', 'ids']" in error(path, "-o", "out", "--calibration", "data.npz")
    assert "no npz file" in error(path, "-o", "out", "--calibration", path)
    assert "No such file" in error("missing.onnx", "-o", "out")
    assert "needs -o OUT" in error(path, status=2)
    assert "is an input" in error(path, "-o", path, status=2)
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    for python, words in (("bare", "needs the qrt package"), ("missing", "cannot run")):
        monkeypatch.setenv("QRT_PYTHON", str(tmp_path / python))
        assert words in error(path, "-o", "out")


def test_other_commands_name_the_format(rng):
    path, _ = save_ranker(rng)
    with pytest.raises(qrt.Error, match=r'an ONNX model; .* "qrt convert'):
        qrt.load(path)
    for arguments in (["inspect"], ["run", "-o", "out"], ["quantize", "-o", "out"]):
        assert "qrt convert" in run_command("qrt", *arguments, path, status=1)
