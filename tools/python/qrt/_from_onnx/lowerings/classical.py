"""The operators of scikit-learn's preprocessing and linear models."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._importer.lowerings import products
from ..._importer.lowerings.reductions import norm, position
from ..._importer.values import UnsupportedError, Value
from ..builder import Builder
from .layers import divided_by
from .registry import lowers

Floats = Sequence[float]
_lowers = partial(lowers, domain="ai.onnx.ml")


def _floats(b: Builder, numbers: Any) -> Value:
    return b.constant(np.asarray(numbers, np.float32))


@_lowers("Scaler")
def scaler(b: Builder, x: Value, *, offset: Floats = (0,), scale: Floats = (1,)) -> Value:
    return b.binary("mul", b.binary("sub", x, _floats(b, offset), "float32"), _floats(b, scale))


@_lowers("Binarizer")
def binarizer(b: Builder, x: Value, *, threshold: float = 0) -> Value:
    return b.cast(b.binary("gt", x, threshold, "float32"), x.dtype)


@_lowers("Imputer")
def imputer(
    b: Builder, x: Value, *, imputed_value_floats: Floats, replaced_value_float: float = 0
) -> Value:
    is_nan = math.isnan(replaced_value_float)
    missing = b.binary("ne", x, x) if is_nan else b.binary("eq", x, replaced_value_float)
    return b.where(missing, _floats(b, imputed_value_floats), x)


@_lowers("Normalizer")
def normalizer(b: Builder, x: Value, **options: str) -> Value:
    order = {"MAX": math.inf, "L1": 1, "L2": 2}[options.get("norm", "MAX")]
    x = b.cast(x, "float32")
    return divided_by(b, x, norm(b, x, order, -1, True))


@_lowers("ArrayFeatureExtractor")
def features(b: Builder, x: Value, indices: Value) -> Value:
    return b.take(b.unsqueeze(x, 0) if x.rank == 1 else x, -1, b.flatten(indices))


@_lowers("OneHotEncoder")
def one_hot(b: Builder, x: Value, *, cats_int64s: Sequence[int], zeros: int = 1) -> Value:
    if not zeros:
        raise UnsupportedError("that fails on unknown categories")
    categories = b.constant(np.asarray(cats_int64s, np.int64))
    return b.cast(b.binary("eq", b.unsqueeze(x, -1), categories, "int64"), "float32")


@_lowers("LinearRegressor")
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Value:
    weight = _floats(b, np.reshape(coefficients, (targets, -1)))
    b.equate(x.shape[-1], weight.shape[1])
    bias = _floats(b, intercepts) if intercepts else None
    return _transformed(b, products.linear(b, b.cast(x, "float32"), weight, bias), post_transform)


def _transformed(b: Builder, scores: Value, transform: str) -> Value:
    if transform == "SOFTMAX":
        return b.add("softmax", [scores], axis=-1)
    if transform not in ("NONE", "LOGISTIC"):
        raise UnsupportedError(f"with post_transform {transform}")
    return scores if transform == "NONE" else b.add("sigmoid", [scores])


@_lowers("LinearClassifier")
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Value, Value]:
    count = len(classlabels_ints or classlabels_strings)
    if len(intercepts) != count:
        raise UnsupportedError("without a score for each class")
    scores = linear_regressor(b, x, coefficients=coefficients, intercepts=intercepts, targets=count)
    if classlabels_strings:
        labels = b.unsupported("labels that are strings (choose the scores with `outputs`)")
    else:
        labels = b.take(
            b.constant(np.array(classlabels_ints, np.int64)), 0, position("amax", b, scores, -1)
        )
    return labels, _transformed(b, scores, post_transform)
