"""One ONNX Runtime node as a contender."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .harness import Contender

CONTRIBUTED = "com.microsoft"


def node(op: str, operands: Sequence[Any], threads: int, **attributes: Any) -> dict[str, Contender]:
    """Empty if ONNX Runtime is not installed. NumPy scalars among the operands are constants.

    Inputs and the output are bound once, which is its fastest way to be called.
    """
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return {}
    onnx, runtime = import_module("onnx"), import_module("onnxruntime")
    helper = onnx.helper
    named = {f"x{i}": each for i, each in enumerate(operands)}
    fed = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
    types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in fed.items()}
    domain = CONTRIBUTED if op.startswith(("QLinear", "Nhwc")) else ""
    graph = helper.make_graph(
        [helper.make_node(op, list(named), ["y"], domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(name, types[name], x.shape) for name, x in fed.items()],
        [helper.make_tensor_value_info("y", next(iter(types.values())), None)],
        [onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in named.items() if n not in fed],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIBUTED, 1)]
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    session = runtime.InferenceSession(model.SerializeToString(), options)
    output = session.run(None, fed)[0]
    binding = session.io_binding()
    for name, x in fed.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output("y", "cpu", 0, output.dtype.type, output.shape, output.ctypes.data)

    def call() -> Any:
        session.run_with_iobinding(binding)
        return output

    return {"onnxruntime": Contender(call)}
