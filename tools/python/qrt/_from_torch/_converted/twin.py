"""A second tree of modules that runs the same code. The user's modules are only read."""

import copy
from collections import defaultdict
from typing import Any

import torch
from torch.ao.nn import quantized
from torch.ao.nn.quantized.reference.modules.utils import ReferenceQuantizedModule
from torch.ao.quantization import FakeQuantizeBase, ObserverBase

from ..._importer.emit import refuse
from ..._qrt import Table
from ..kinds import is_converted_class, takes_qparams
from .lookups import float_lookup, table_of
from .ops import InFloats
from .prelu import PReLU
from .training import FrozenFakeQuantize
from .weights import Weights

_PACKED = ("LinearPackedParamsBase", "Conv2dPackedParamsBase", "Conv3dPackedParamsBase")


class Twin:
    def __init__(self, converted: torch.nn.Module, original: torch.nn.Module) -> None:
        """They differ if the original had fake quantization."""
        self.tables: dict[str, Table] = {}
        self.surprises: dict[str, list[str]] = defaultdict(list)  # The paths that each concerns.
        self.runs_in_pytorch = True  # Its 4-bit Embedding gives rows of no elements.
        self._originals = dict(original.named_modules())
        self._copies: dict[torch.nn.Module, torch.nn.Module] = {}
        self._problems: list[tuple[str, str]] = []
        self.module = self._twin_of(converted, "")
        if self._problems:
            raise refuse(self._problems)
        forward = self.module.forward

        def forward_in_floats(*args: Any, **kwargs: Any) -> Any:
            with InFloats():
                return forward(*args, **kwargs)

        self.module.forward = forward_in_floats

    def _twin_of(self, module: torch.nn.Module, path: str) -> torch.nn.Module:
        if module not in self._copies:
            self._copies[module] = self._make(module, path)
        return self._copies[module]

    def _make(self, module: torch.nn.Module, path: str) -> torch.nn.Module:
        if isinstance(module, quantized.Embedding):
            self.tables[path] = table_of(module, path)
            is_bag = isinstance(module, quantized.EmbeddingBag)
            self.runs_in_pytorch &= is_bag or self.tables[path].bits == 8
            twin = float_lookup(module, self.tables[path], self._originals.get(path))
            self._report(getattr(twin, "note", ""), path)
            return twin
        if isinstance(module, quantized.PReLU):
            twin = PReLU(module)
            self._report(twin.note, path)
            return twin
        if isinstance(module, FakeQuantizeBase):
            return FrozenFakeQuantize(module)
        if isinstance(module, ObserverBase):
            raise ValueError(
                f"{path} is an observer. Give from_torch what convert() or convert_fx() makes of "
                "the module, or the float module from before it was prepared"
            )
        if is_converted_class(type(module)) and type(module).__module__.endswith(".rnn"):
            self._problems.append((f"a quantized {type(module).__name__}", path))
            return module
        twin = _shallow_copy(module)
        if isinstance(module, ReferenceQuantizedModule):  # A float layer that rounds its weights.
            twin.weight = torch.nn.Parameter(module.get_weight().detach(), requires_grad=False)
            twin.get_weight = lambda: twin.weight
        for name, child in module._modules.items():
            twin._modules[name] = (
                None if child is None else self._twin_of(child, f"{path}.{name}".lstrip("."))
            )
        self._unpack_state(twin, path)
        for name in _qparam_buffers(module):
            vars(twin)[name] = twin._buffers.pop(name).item()
        return twin

    def _unpack_state(self, twin: torch.nn.Module, path: str) -> None:
        for holder in (vars(twin), twin._buffers, twin._parameters):
            for name, value in list(holder.items()):
                if isinstance(value, torch.Tensor) and value.is_quantized:
                    del holder[name]
                    twin._buffers[name] = value.dequantize()
                elif isinstance(value, torch.ScriptObject):
                    del holder[name]
                    self._unpack(twin, name, value, path.removesuffix("._packed_params"))

    def _unpack(self, twin: torch.nn.Module, name: str, packed: Any, path: str) -> None:
        if packed._type().name() in _PACKED:
            twin._modules[name] = weights = Weights(packed)
            self._report(weights.note, path or name)
        else:
            self._problems.append((packed._type().name(), path))

    def _report(self, text: str, path: str) -> None:
        if text:
            self.surprises[text].append(path or "the module")


def _shallow_copy(module: torch.nn.Module) -> torch.nn.Module:
    """Without the class's own ways to copy and save, which would unpack weights."""
    kind = type(module)
    if is_converted_class(kind):
        plain = {"_save_to_state_dict": torch.nn.Module._save_to_state_dict}
        kind = type(kind.__name__, (kind,), plain)
    twin = object.__new__(kind)
    for name, value in vars(module).items():
        is_registry = name.startswith("_") and isinstance(value, dict | set)
        vars(twin)[name] = copy.copy(value) if is_registry else value
    return twin


def _qparam_buffers(module: torch.nn.Module) -> set[str]:
    """Tracing hides the values of tensors, so these become numbers."""
    names = {"scale", "zero_point"} if is_converted_class(type(module)) else set()
    if isinstance(module, torch.fx.GraphModule):
        names |= {
            node.target
            for node in module.graph.find_nodes(op="get_attr")
            if all(takes_qparams(user.target) and user.args[:1] != (node,) for user in node.users)
            and getattr(module._buffers.get(node.target), "ndim", None) == 0
        }
    return names.intersection(module._buffers)
