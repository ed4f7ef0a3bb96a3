"""Keeps len(x) symbolic. Python's own len() must give a plain int, which would fix the length.

The user's functions and globals stay as they are. The modules run copies of their methods, which
see another len(), as do copies of the functions that those call. A call that no copy reaches, such
as one in a class that is no module, fixes its length.
"""

import inspect
import sys
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "qrt", "sympy", "torch"}


def use_symbolic_len(module: torch.nn.Module) -> None:
    """Sets attributes of the module and its parts, so it belongs within tracing.restored()."""
    copies = _Copies()
    for part in module.modules():
        classes = [kind for kind in type(part).__mro__ if not _is_library(kind.__module__)]
        for name in {name for holder in (part, *classes) for name in vars(holder)}:
            found = inspect.getattr_static(part, name)
            if isinstance(found, FunctionType | MethodType | staticmethod) and name[:2] != "__":
                vars(part)[name] = copies.of(getattr(part, name))


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)


class _Copies:
    def __init__(self) -> None:
        self._made: dict[FunctionType, FunctionType] = {}

    def of(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return MethodType(self.of(value.__func__), value.__self__)
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            return _Attributes(value, self)
        if not isinstance(value, FunctionType):
            return value
        if value not in self._made:
            self._made[value] = value  # A function may refer to itself.
            self._made[value] = self._copy(value)
        return self._made[value]

    def _copy(self, function: FunctionType) -> FunctionType:
        # A decorator's wrapper keeps the function that it wraps in a cell.
        cells = tuple(map(self._cell, function.__closure__ or ()))
        names = function.__globals__
        if not _is_library(names.get("__name__")):
            names = _Globals(names, self)
        elif not hasattr(function, "__wrapped__"):
            return function
        copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy).update(vars(function))
        return copy

    def _cell(self, cell: CellType) -> CellType:
        if cell == CellType():
            return cell
        copy = self.of(cell.cell_contents)
        return cell if copy is cell.cell_contents else CellType(copy)

    def super(self, *arguments: Any) -> Any:
        if not arguments:
            caller = sys._getframe(1)
            arguments = caller.f_locals["__class__"], caller.f_locals[caller.f_code.co_varnames[0]]
        return _Attributes(super(*arguments), self)


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any], copies: _Copies) -> None:
        # Python reads these without __missing__.
        super().__init__({name: value for name, value in real.items() if name[:2] == "__"})
        self._real, self._copies = real, copies

    def __missing__(self, name: str) -> Any:
        if name in self._real:
            return self._copies.of(self._real[name])
        return {"len": _len, "super": self._copies.super}[name]


class _Attributes:
    """Stands for a Python module, or for what super() gives."""

    def __init__(self, real: object, copies: _Copies) -> None:
        self._parts = real, copies

    def __getattribute__(self, name: str) -> Any:
        real, copies = object.__getattribute__(self, "_parts")
        return copies.of(getattr(real, name))
