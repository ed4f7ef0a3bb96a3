"""Linear layers with 4-bit weights against ONNX Runtime's MatMulNBits, on the same codes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import qrt

from .harness import QRT, Case, Contender, Setting, check_close
from .onnx_chain import session_of

# Inputs, outputs and the group size. The first outgrows the caches.
SHAPES = ((8192, 16384, 128), (4096, 4096, 128), (4096, 4096, 32), (1024, 1024, 128))
INT8_ACCURACY_LEVEL = 4  # ONNX Runtime then also quantizes the input, which is its fastest way.


def case(setting: Setting, name: str, batch: int, inputs: int, outputs: int, size: int) -> Case:
    rng, groups = setting.rng(inputs, size), inputs // size
    codes = rng.integers(0, 256, (outputs, groups, size // 2), np.uint8)
    scales = rng.uniform(0.01, 0.02, (outputs, groups)).astype(np.float32)
    weights = np.concatenate([codes, np.stack([scales, -8 * scales], 2).view(np.uint8)], 2)
    x = rng.standard_normal((batch, inputs), np.float32)

    graph = qrt.Graph()
    operands = [
        graph.add_input("x", "float32", f"{batch}, {inputs}"),
        graph.add_constant("weights", weights),
    ]
    graph.add_output("y", graph.add_node("linear_4bit", operands))
    options = {"K": inputs, "N": outputs, "block_size": size, "bits": 4}
    node = options | {"domain": "com.microsoft", "accuracy_level": INT8_ACCURACY_LEVEL}
    session = session_of([("MatMulNBits", [codes, scales], node)], x, setting.threads)
    contenders = {
        QRT: Contender(partial(qrt.Model(graph), x, device=setting.device)),
        "onnxruntime": Contender(lambda: session.run(None, {"x": x})[0]),
    }
    limits = setting.limits.read(weights.nbytes) if batch == 1 else ()
    return Case(name, contenders, check_close(0.02), limits=limits, tags=[f"batch {batch}"])


def cases(setting: Setting) -> Iterator[Case]:
    for inputs, outputs, size in SHAPES[1::2] if setting.quick else SHAPES:
        for batch in (1, 32):
            name = f"{inputs} to {outputs} in groups of {size}, batch {batch}"
            if setting.wants(name):
                yield case(setting, name, batch, inputs, outputs, size)
