"""Runs a chain of ONNX nodes on ONNX Runtime."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

# A node's type, its constant inputs, and its attributes. Its first input is the previous output.
Node = tuple[str, list[Any], dict[str, Any]]


def session_of(nodes: Sequence[Node], x: Any, threads: int) -> Any:
    """A session from "x" to "y", which has the same dtype."""
    onnx, runtime = import_module("onnx"), import_module("onnxruntime")
    helper, names = onnx.helper, ["x", *map(str, range(1, len(nodes))), "y"]
    made, constants = [], []
    for i, (kind, operands, attributes) in enumerate(nodes):
        own = [
            onnx.numpy_helper.from_array(np.asarray(each), f"{i}.{j}")
            for j, each in enumerate(operands)
        ]
        inputs = [names[i], *(each.name for each in own)]
        made.append(helper.make_node(kind, inputs, [names[i + 1]], **attributes))
        constants += own
    dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
    ends = [
        [helper.make_tensor_value_info(*end)] for end in (("x", dtype, x.shape), ("y", dtype, None))
    ]
    model = helper.make_model(
        helper.make_graph(made, "chain", *ends, constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
