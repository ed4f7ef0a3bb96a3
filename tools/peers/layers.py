"""Recurrent layers and transposed convolutions, imported, against PyTorch and ONNX Runtime."""

import io
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn

import qrt

from .harness import QRT, Case, Contender, Setting, check_close

# Steps, batch, and the units of both the input and the state.
SEQUENCES = ((50, 1, 64), (50, 1, 256), (50, 32, 128), (50, 64, 256))
# Batch, input and output channels, side, kernel, stride, padding and output padding.
IMAGES = (
    (1, 128, 64, 56, 2, 2, 0, 0),
    (1, 128, 64, 32, 4, 2, 1, 0),
    (8, 256, 128, 16, 4, 2, 1, 0),
    (1, 64, 64, 56, 3, 2, 1, 1),
)


class Outputs(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor) -> Any:
        return self.layer(x)[0]


def onnx_runtime(module: nn.Module, x: torch.Tensor, threads: int, int8: bool) -> dict[str, Any]:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return {}
    runtime, file = import_module("onnxruntime"), io.BytesIO()
    torch.onnx.export(module, (x,), file, input_names=["x"], dynamo=False)
    data = file.getvalue()
    if int8:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(data)
            import_module("onnxruntime.quantization").quantize_dynamic(path, path)
            data = path.read_bytes()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session, fed = runtime.InferenceSession(data, options), {"x": x.contiguous().numpy()}
    return {"onnxruntime": Contender(lambda: session.run(None, fed)[0])}


def case(setting: Setting, name: str, module: nn.Module, x: torch.Tensor, int8: bool) -> Case:
    """The peers run in int8 too where they can, and in float32 as well."""
    module.eval().requires_grad_(False)
    model = qrt.from_torch(module, (x,))
    model = qrt.quantize_model(model, [(x,)]) if int8 else model
    contenders = {
        QRT: Contender(lambda: model(x, device=setting.device)),
        "torch": Contender(lambda: module(x)),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        contenders |= onnx_runtime(module, x, setting.threads, False)
        if int8 and isinstance(module, Outputs):
            small = torch.ao.quantization.quantize_dynamic(module)
            contenders["torch int8"] = Contender(lambda: small(x))
            for peer, contender in onnx_runtime(module, x, setting.threads, True).items():
                contenders[f"{peer} int8"] = contender
    tag = "int8" if int8 else "float32"
    return Case(f"{name}, {tag}", contenders, check_close(0.1 if int8 else 1e-4), tags=[tag])


def recurrent_cases(setting: Setting) -> Iterator[Case]:
    for steps, batch, units in SEQUENCES[:1] if setting.quick else SEQUENCES:
        for kind in (nn.LSTM, nn.GRU):
            name = f"{kind.__name__} of {units}, {steps} steps, batch {batch}"
            torch.manual_seed(setting.seed)
            module, x = Outputs(kind(units, units)), torch.randn(steps, batch, units)
            for int8 in (False, True) if setting.wants(name) else ():
                yield case(setting, name, module, x, int8)


def transposed_cases(setting: Setting) -> Iterator[Case]:
    for batch, inputs, outputs, side, *window in IMAGES[:1] if setting.quick else IMAGES:
        name = (
            f"{batch}x{inputs}x{side}x{side} to {outputs}, kernel {window[0]}, stride {window[1]}"
        )
        torch.manual_seed(setting.seed)
        layer = nn.ConvTranspose2d(inputs, outputs, *window).to(memory_format=torch.channels_last)
        x = torch.randn(batch, inputs, side, side).contiguous(memory_format=torch.channels_last)
        for int8 in (False, True) if setting.wants(name) else ():
            yield case(setting, name, layer, x, int8)
