"""The onnx package's evaluator, which folds constants and stands for the file in comparisons."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from .amendments import amendments
from .reading import opsets_of


class CannotRunError(Exception):
    """The evaluator lacks an operator, or refuses these inputs."""


def run(
    proto: Any, feeds: Mapping[str, Any], opsets: dict[str, int] | None = None, **options: Any
) -> Any:
    ours = amendments((opsets or opsets_of(proto)).get("", 0))
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return ReferenceEvaluator(proto, opsets, new_ops=ours).run(None, dict(feeds), **options)
    except Exception as error:  # Each operator raises what it likes.
        raise CannotRunError(str(error).partition("\n")[0][:200]) from error


def evaluate(
    node: onnx.NodeProto, inputs: Sequence[NDArray[Any] | None], opsets: dict[str, int]
) -> list[NDArray[Any]] | None:
    """None if it cannot be run."""
    feeds = {name: x for name, x in zip(node.input, inputs, strict=True) if name}
    ports = [[onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, node.output)]
    try:
        return list(run(onnx.helper.make_graph([node], "node", *ports), feeds, opsets))
    except CannotRunError:
        return None
