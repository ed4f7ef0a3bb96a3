"""linear and conv2d against PyTorch's x86 engine, and ONNX Runtime where it is installed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

import qrt

from .harness import QRT, Case, Contender, Setting, check_close, check_codes
from .onnx_chain import Node, session_of

IN_SCALE, IN_ZERO_POINT, OUT_SCALE, OUT_ZERO_POINT = 0.02, 60, 0.03, 128


@dataclass
class Shape:
    """A linear layer if `side` is 0, and then `batch` counts its rows."""

    batch: int
    inputs: int
    outputs: int
    side: int = 0
    kernel: int = 1
    stride: int = 1
    groups: int = 1
    uniform: bool = False  # Weights are even over their whole range, as no training leaves them.
    rectified: bool = False  # Inputs are normal draws after a ReLU, with a zero point of 0.

    def name(self) -> str:
        notes = ", uniform weights" * self.uniform + ", after ReLU" * self.rectified
        return self.extents() + notes

    def extents(self) -> str:
        if not self.side:
            return f"{self.batch}x{self.inputs} to {self.outputs}"
        name = f"{self.batch}x{self.inputs}x{self.side}x{self.side} to {self.outputs}"
        name += f", {self.kernel}x{self.kernel}" + f"/{self.stride}" * (self.stride > 1)
        return name + f", {self.groups} groups" * (self.groups > 1)

    def weights(self) -> tuple[int, ...]:
        window = (self.kernel, self.kernel) if self.side else ()
        return (self.outputs, self.inputs // self.groups, *window)

    def products(self) -> int:
        side = (self.side - 1) // self.stride + 1 if self.side else 1
        return self.batch * side * side * math.prod(self.weights())


LINEAR = (Shape(1, 1024, 1024), Shape(16, 512, 256), Shape(256, 1024, 512))
FAMILY = {
    ("int8", "linear, 1 to 16 rows"): (
        *(Shape(1, 13, 512), Shape(1, 512, 256), Shape(1, 1024, 1024), Shape(1, 3456, 512)),
        *(Shape(2, 2048, 1000), Shape(4, 479, 1024), Shape(8, 1024, 1024), Shape(16, 512, 256)),
        Shape(16, 512, 3456),
    ),
    ("int8", "linear, large"): (
        *(Shape(128, 1024, 1024), Shape(512, 3456, 512), Shape(2048, 512, 256)),
        *(Shape(2048, 13, 512), Shape(333, 479, 1001)),
    ),
    ("int8", "1x1 and strided"): (
        *(Shape(1, 64, 256, 56), Shape(1, 256, 64, 56), Shape(1, 1024, 256, 14)),
        *(Shape(1, 512, 2048, 7), Shape(8, 128, 512, 28), Shape(1, 256, 512, 56, 1, 2)),
        *(Shape(1, 3, 64, 224, 7, 2), Shape(1, 64, 128, 56, 3, 2), Shape(1, 256, 512, 14, 3, 2)),
    ),
    ("int8", "after ReLU"): tuple(
        replace(shape, rectified=True)
        for shape in (
            *(Shape(2, 2048, 1000), Shape(8, 1024, 1024), Shape(16, 512, 3456)),
            *(Shape(32, 1024, 512), Shape(1, 1024, 256, 14), Shape(1, 512, 2048, 7)),
        )
    ),
    ("int8", "uniform weights"): (
        Shape(128, 1024, 1024, uniform=True),
        Shape(1, 256, 64, 56, uniform=True),
        Shape(1, 512, 2048, 7, uniform=True),
    ),
    ("int8", "3x3"): (
        *(Shape(1, 64, 64, 56, 3), Shape(1, 128, 128, 28, 3), Shape(1, 256, 256, 14, 3)),
        *(Shape(1, 512, 512, 7, 3), Shape(8, 256, 256, 14, 3), Shape(8, 512, 512, 7, 3)),
        *(Shape(1, 128, 32, 28, 3), Shape(2, 45, 75, 19, 3)),
    ),
    ("int8", "groups"): (Shape(1, 128, 128, 56, 3, 1, 32), Shape(1, 512, 512, 14, 3, 1, 32)),
    ("int8", "depthwise"): (
        *(Shape(1, 32, 32, 112, 3, 1, 32), Shape(1, 144, 144, 56, 3, 2, 144)),
        *(Shape(1, 384, 384, 14, 3, 1, 384), Shape(1, 240, 240, 28, 5, 1, 240)),
        *(Shape(1, 16, 16, 112, 3, 1, 16), Shape(1, 72, 72, 56, 5, 2, 72)),
        *(Shape(1, 184, 184, 14, 3, 1, 184), Shape(1, 960, 960, 7, 5, 1, 960)),
    ),
    ("int8", "thin"): (
        *(Shape(1, 3, 16, 224, 3, 2), Shape(1, 16, 64, 112), Shape(1, 72, 24, 56)),
        *(Shape(1, 40, 240, 28), Shape(1, 480, 112, 14)),
    ),
    ("dynamic", "dynamic"): LINEAR,
    ("float", "float"): (
        *LINEAR,
        *(Shape(1, 3, 64, 224, 7, 2), Shape(1, 64, 64, 56, 3), Shape(1, 512, 512, 7, 3)),
        *(Shape(1, 1024, 256, 14), Shape(1, 144, 144, 56, 3, 1, 144)),
    ),
    ("float", "small float"): (
        *(Shape(1, 64, 16), Shape(1, 256, 256), Shape(8, 16, 64), Shape(32, 128, 128)),
        *(Shape(256, 16, 16), Shape(256, 64, 32), Shape(256, 256, 256)),
    ),
}


def draw_weights(rng: np.random.Generator, shape: Shape) -> Any:
    """Normal draws, quantized for each output. Trained weights are mostly lighter still."""
    if shape.uniform:
        return rng.integers(-127, 128, shape.weights(), dtype=np.int8)
    values = rng.standard_normal(shape.weights(), dtype=np.float32).reshape(shape.outputs, -1)
    codes = np.rint(127 * values / np.abs(values).max(axis=1, keepdims=True))
    return codes.astype(np.int8).reshape(shape.weights())


class Layer:
    """Seeded data. Inputs keep to 7 bits, so that the peers' sums do not saturate."""

    def __init__(self, rng: np.random.Generator, shape: Shape, kind: str) -> None:
        self.shape, self.kind = shape, kind
        image = (shape.side, shape.side) if shape.side else ()
        codes = rng.integers(0, 128, (shape.batch, *image, shape.inputs), dtype=np.uint8)
        self.zero_point = 0 if shape.rectified else IN_ZERO_POINT
        if shape.rectified:
            # A range of 255 would be 4.5 deviations, which is about what an observer picks.
            codes = np.clip(np.rint(rng.normal(0, 57, codes.shape)), 0, 127).astype(np.uint8)
        self.x: Any = np.moveaxis(codes, -1, 1)
        self.weights: Any = draw_weights(rng, shape)
        usual = 1 / (32 * math.sqrt(self.weights[0].size))
        self.scales = rng.uniform(usual / 2, usual, shape.outputs).astype(np.float32)
        self.bias = rng.uniform(-1, 1, shape.outputs).astype(np.float32)
        if kind != "int8":
            self.x = (self.x.astype(np.float32) - IN_ZERO_POINT) * np.float32(IN_SCALE)
        if kind == "float":
            self.weights = self.weights * np.float32(usual)

    def ours(self, device: str) -> Contender:
        s = self.shape
        weights = (self.weights, None if self.kind == "float" else self.scales, self.bias)
        layer = (
            qrt.Conv2d(*weights, s.stride, s.kernel // 2, groups=s.groups)
            if s.side
            else qrt.Linear(*weights)
        )
        if self.kind != "int8":
            return Contender(lambda: layer(self.x, device=device))
        q = qrt.QTensor(self.x, IN_SCALE, self.zero_point)
        return Contender(lambda: layer(q, OUT_SCALE, OUT_ZERO_POINT, device=device))

    def torch(self) -> Contender:
        s, ops = self.shape, torch.ops.quantized
        x, w, bias = map(torch.from_numpy, (self.x, self.weights, self.bias))
        window = ([s.stride] * 2, [s.kernel // 2] * 2, [1, 1], s.groups)
        if self.kind == "float" and s.side:
            w = w.contiguous(memory_format=torch.channels_last)
            return Contender(lambda: torch.conv2d(x, w, bias, *window))
        if self.kind == "float":
            return Contender(lambda: torch.nn.functional.linear(x, w, bias))
        zeros = torch.zeros(s.outputs, dtype=torch.int64)
        w = torch._make_per_channel_quantized_tensor(w, torch.from_numpy(self.scales), zeros, 0)
        packed = ops.conv2d_prepack(w, bias, *window) if s.side else ops.linear_prepack(w, bias)
        if self.kind == "dynamic":
            dynamic = ops.linear_dynamic.default
            return Contender(lambda: dynamic(x, packed, True))
        q = torch._make_per_tensor_quantized_tensor(x, IN_SCALE, self.zero_point)
        op = ops.conv2d.new if s.side else ops.linear.default
        return Contender(lambda: op(q, packed, OUT_SCALE, OUT_ZERO_POINT))

    def onnx_nodes(self) -> list[Node]:
        s, zeros = self.shape, np.zeros(self.shape.outputs, np.int8)
        window = {"strides": [s.stride] * 2, "pads": [s.kernel // 2] * 4, "group": s.groups}
        if self.kind == "float":
            operands = [self.weights, self.bias]
            return [("Conv", operands, window) if s.side else ("Gemm", operands, {"transB": 1})]
        microsoft = {"domain": "com.microsoft"}
        if self.kind == "dynamic":
            # Its inputs take all 8 bits, so it needs 7-bit weights to stay correct.
            operands = [self.weights.T // 2, 2 * self.scales, zeros, self.bias]
            return [("DynamicQuantizeMatMul", operands, microsoft)]
        given = [np.float32(IN_SCALE), np.uint8(self.zero_point)]
        wanted = [np.float32(OUT_SCALE), np.uint8(OUT_ZERO_POINT)]
        bias = np.rint(self.bias / (IN_SCALE * self.scales)).astype(np.int32)
        if not s.side:
            return [
                ("QGemm", [*given, self.weights.T, self.scales, zeros, bias, *wanted], microsoft)
            ]
        # The optimizer moves convolutions to channels last, and these transposes then cancel.
        return [
            ("Transpose", [], {"perm": [0, 3, 1, 2]}),
            ("QLinearConv", [*given, self.weights, self.scales, zeros, *wanted, bias], window),
            ("Transpose", [], {"perm": [0, 2, 3, 1]}),
        ]

    def onnxruntime(self, threads: int) -> Contender:
        nodes = self.onnx_nodes()
        last = nodes[0][0] == "Transpose"
        x = np.ascontiguousarray(np.moveaxis(self.x, 1, -1) if last else self.x)
        run, feed = session_of(nodes, x, threads).run, {"x": x}
        if last:
            return Contender(lambda: run(["y"], feed)[0].transpose(0, 3, 1, 2))
        return Contender(lambda: run(["y"], feed)[0])


def cases(setting: Setting) -> Iterator[Case]:
    torch.backends.quantized.engine = "x86"
    checks = {"int8": check_codes, "dynamic": check_close(0.05), "float": check_close(1e-5)}
    for (kind, tag), shapes in FAMILY.items():
        for i, shape in enumerate(shapes[::4] if setting.quick else shapes):
            name = f"{kind} {shape.name()}"
            if not setting.wants(name):
                continue
            layer = Layer(setting.rng(i), shape, kind)
            contenders = {QRT: layer.ours(setting.device), "torch": layer.torch()}
            if find_spec("onnxruntime") and find_spec("onnx"):
                contenders["onnxruntime"] = layer.onnxruntime(setting.threads)
            limits = setting.limits.multiply(
                shape.products(), "float" if kind == "float" else "int8"
            )
            yield Case(name, contenders, checks[kind], limits=limits, tags=[tag])
