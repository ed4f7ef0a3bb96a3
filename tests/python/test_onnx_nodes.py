"""The onnx package's own node tests: each passes or is refused by name, and none is wrong."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import import_onnx

import qrt

onnx = import_onnx()


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return import_onnx("onnx.backend.test.case.node").collect_testcases(None)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_constants(model, inputs):
    """Real models have constant weights, axes and shapes, where the tests have further inputs."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for port, array in list(zip(model.graph.input, inputs, strict=True))[1:]:
        copy.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), port.name))
    return copy, inputs[:1]


def outcome(case, path, constants):
    """ "passes", "refused", or what is wrong."""
    model, (inputs, expected) = case.model, case.data_sets[0]
    inputs = [as_array(x) for x in inputs]
    if constants and all(isinstance(x, np.ndarray | np.generic) for x in inputs):
        model, inputs = with_constants(model, inputs)
    onnx.save(model, path)
    try:
        imported = qrt.from_onnx(path, check=False)
    except qrt.Error as error:
        named = re.search(r"does not support:\n  \S|has type \w+, which", str(error))
        return "refused" if named and "do not fit" not in str(error) else str(error)
    results = imported(*inputs, device="cpu")
    for got, want in zip(results if len(expected) > 1 else [results], expected, strict=True):
        ours, theirs = np.asarray(got), np.asarray(as_array(want))
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{ours.shape} for {theirs.dtype}{theirs.shape}"
        if not np.allclose(ours, theirs, case.rtol, case.atol, equal_nan=True):
            return f"an error of {np.abs(ours.astype(float) - theirs).max()}"
    return "passes"


@pytest.mark.parametrize("constants", [False, True], ids=["as they are", "with constants"])
def test_each_passes_or_is_refused(cases, tmp_path, constants):
    outcomes = {case.name: outcome(case, tmp_path / "case.onnx", constants) for case in cases}
    assert {
        name: text for name, text in outcomes.items() if text not in ("passes", "refused")
    } == {}
    counts = Counter(outcomes.values())
    guide = (Path(__file__).parents[2] / "docs/from-onnx.md").read_text()
    assert f"|{counts['passes']:,}|{counts['refused']:,}|0|" in guide, counts
