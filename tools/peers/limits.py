"""The measured limits of tools/lib/limits, through ctypes."""

import ctypes
import os
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import qrt

# A table's packed rows, and the indices to touch in it.
Lookup = tuple[NDArray[Any], NDArray[Any]]


class _Lookup(ctypes.Structure):
    _fields_ = (
        ("rows", c_void_p),
        ("row_count", c_size_t),
        ("row_bytes", c_size_t),
        ("indices", c_void_p),
        ("index_count", c_size_t),
        ("index_bytes", c_size_t),
    )


def _load() -> ctypes.CDLL:
    """It lies in the build tree that qrt came from, or else on the library path."""
    beside = Path(qrt.__file__).parents[2] / "lib" / "libqrt_limits.so"
    library = ctypes.CDLL(os.fspath(beside) if beside.exists() else beside.name)
    for name, result, arguments in (
        ("on_host", c_void_p, [c_int]),
        ("on_opencl", c_void_p, [c_void_p]),
        ("release", None, [c_void_p]),
        ("copy", c_double, [c_void_p, c_size_t]),
        ("read", c_double, [c_void_p, c_size_t]),
        ("multiply", c_double, [c_void_p, c_size_t, c_int]),
        ("touch", c_double, [c_void_p, c_void_p, c_size_t, c_int]),
        ("touch_variants", c_int, [c_void_p]),
    ):
        function = getattr(library, f"qrt_limits_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _opencl_queue(device: str) -> c_void_p:
    """The stream that owns the queue lives as long as the process."""
    library = ctypes.CDLL(qrt._qrt.__file__)
    library.qrt_last_error.restype = c_char_p
    stream, context, queue, name = c_void_p(), c_void_p(), c_void_p(), device.encode()
    if library.qrt_stream_create(None, name, byref(stream)) or library.qrt_opencl_handles(
        stream, name, byref(context), byref(queue)
    ):
        raise qrt.Error(library.qrt_last_error().decode())
    return queue


class Limits:
    """Each method gives the ways to measure one limit, as Case.limits takes them."""

    def __init__(self, device: str, threads: int) -> None:
        self._library = library = _load()
        self._calls = 3 if threads > 1 else 1
        if device.startswith("opencl:"):
            self._handles = [library.qrt_limits_on_opencl(_opencl_queue(device))]
        else:  # On short work one thread beats several that must first wake up.
            self._handles = [library.qrt_limits_on_host(count) for count in {1, threads}]
        if not all(self._handles):
            raise qrt.Error(f"cannot measure the limits of {device}")

    def close(self) -> None:
        for handle in self._handles:
            self._library.qrt_limits_release(handle)

    def _ways(self, name: str, *arguments: int) -> list[Callable[[Any], float]]:
        """With threads, the best of a few calls back to back, so that they are awake."""
        function = getattr(self._library, f"qrt_limits_{name}")

        def run(handle: int, _drawn: Any) -> float:
            return min(float(function(handle, *arguments)) for _ in range(self._calls))

        return [partial(run, handle) for handle in self._handles]

    def copy(self, moved_bytes: int) -> list[Callable[[Any], float]]:
        """A copy that reads and writes `moved_bytes` in all."""
        return self._ways("copy", moved_bytes // 2)

    def read(self, read_bytes: int) -> list[Callable[[Any], float]]:
        return self._ways("read", read_bytes)

    def multiply(self, products: int, kind: str) -> list[Callable[[Any], float]]:
        return self._ways("multiply", products, ("float", "int8").index(kind))

    def touch(self, lookups_of: Callable[[Any], Sequence[Lookup]]) -> list[Callable[[Any], float]]:
        def run(handle: int, variant: int, drawn: Any) -> float:
            lookups = lookups_of(drawn)
            array = (_Lookup * len(lookups))()
            for i, (rows, indices) in enumerate(lookups):
                array[i] = _Lookup(
                    rows.ctypes.data,
                    *rows.shape,
                    indices.ctypes.data,
                    indices.size,
                    indices.itemsize,
                )
            return float(self._library.qrt_limits_touch(handle, array, len(array), variant))

        variants = self._library.qrt_limits_touch_variants(self._handles[0])
        return [partial(run, handle, v) for handle in self._handles for v in range(variants)]
