"""What the extension asks of NumPy and of foreign objects. Ordinary arrays never come here."""

import tempfile
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _qrt

Role = Literal["any", "floats", "numbers", "indices", "keys", "bytes", "output"]
Reduced = tuple[Callable[..., object], tuple[object, ...]]

_DTYPES = ("float32", "float16", "bfloat16", "float64", "uint8", "int8", "int32", "int64", "bool")
OTHER_INTEGERS = ("int16", "uint16", "uint32", "uint64")
_TORCH_CODES = {"quint8": "uint8", "qint8": "int8", "qint32": "int32", "quint4x2": "uint4"}
_DLPACK_HOST_MEMORY = (1, 3, 11)  # Plain, and pinned by CUDA or by ROCm.
_DLPACK_DEVICES = {2: "CUDA", 4: "OpenCL", 8: "Metal", 10: "ROCm", 13: "CUDA", 14: "oneAPI"}


def adapt(value: Any, name: str, role: Role) -> object:
    """Turns an argument that the extension cannot view into an array or a DLPack capsule."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        if not (_is_widened(value, role) and value.__dlpack_device__()[0] in _DLPACK_HOST_MEMORY):
            return _to_capsule(value, name, role)
        value = np.from_dlpack(value)
    if role == "output" and not isinstance(value, np.ndarray):
        raise TypeError(f"{name} must be a writable array, not {type(value).__name__}")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    if role == "keys":
        array, role = _as_key_bits(value, array), "indices"
    if isinstance(value, list | tuple | range | int | float):
        array = _settle_dtype(array, name, role)
    elif array.dtype.kind in "OU" and array is not value:
        raise TypeError(f"{name} must be an array, not {type(value).__name__}")
    elif _is_widened(array, role):
        array = _convert_exactly(array, name, np.int64)
    _check_dtype(array.dtype.name, name)
    if role == "output":
        raise ValueError(
            f"{name} has dtype {array.dtype.str} and strides {array.strides}; writing in place "
            "needs one of NumPy's own dtypes, in native byte order, and strides of whole elements"
        )
    # bfloat16 is an add-on dtype that NumPy cannot export.
    native = "float32" if array.dtype.name == "bfloat16" else array.dtype.name
    return np.require(array, native, "C")


def _as_key_bits(value: Any, array: NDArray[Any]) -> NDArray[Any]:
    """Turns uint64 into the int64 of the same bits."""
    if isinstance(value, list | tuple) and array.dtype.kind == "f":
        # NumPy makes floats of a list that has integers on both sides of 2**63.
        numbers = np.array(value, object)
        if all(isinstance(number, int | np.integer) for number in numbers.flat):
            bits = [int(number) % 2**64 for number in numbers.flat]
            array = np.array(bits, np.uint64).reshape(array.shape)
    return array.astype(np.int64) if array.dtype.name == "uint64" else array


def pad_lists(value: Any, name: str) -> tuple[Any, NDArray[np.int64] | None]:
    """Gives lists of ids as one padded array, with their lengths. Anything else is left alone."""
    if not isinstance(value, list | tuple) or not value or not all(map(_is_list_of_ids, value)):
        return value, None
    lengths = np.array([len(ids) for ids in value], np.int64)
    padded = np.zeros((len(value), lengths.max()), np.int64)
    for row, ids in zip(padded, value, strict=True):
        listed = list(ids) if isinstance(ids, Set) else ids
        array = _as_key_bits(listed, np.asarray(listed))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise TypeError(f"{name} must hold a list of integers for each query")
        row[: array.size] = array
    return padded, lengths


def _is_list_of_ids(value: Any) -> bool:
    return isinstance(value, list | tuple | range | Set) or np.ndim(value) > 0


def _settle_dtype(array: NDArray[Any], name: str, role: Role) -> NDArray[Any]:
    """Gives Python's numbers the dtype that the argument wants, if that loses nothing."""
    integers = array.dtype.kind in "iu" or array.size == 0
    if role in ("floats", "numbers") and integers:
        return array.astype(np.float64)
    if role in ("indices", "bytes") and integers:
        return _convert_exactly(array, name, np.int64 if role == "indices" else np.uint8)
    return array


def _is_widened(array: Any, role: Role) -> bool:
    """Whether these are ids or a mask in an integer type that qrt lacks."""
    dtype = getattr(array, "dtype", "")
    spelled = getattr(dtype, "name", str(dtype).removeprefix("torch."))
    return role in ("numbers", "indices", "keys") and spelled in OTHER_INTEGERS


def _convert_exactly(array: NDArray[Any], name: str, dtype: type) -> NDArray[Any]:
    converted: NDArray[Any] = array.astype(dtype)
    lost = array[converted != array]
    if lost.size:
        raise ValueError(f"{name} holds {lost[0]}, which does not fit in {converted.dtype}")
    return converted


def _check_dtype(dtype: str, name: str) -> None:
    if dtype not in _DTYPES:
        raise TypeError(f"{name} has dtype {dtype}; qrt has {', '.join(_DTYPES)}")


def _to_capsule(value: Any, name: str, role: Role) -> object:
    if getattr(value, "is_quantized", False):
        raise TypeError(
            f"{name} is a quantized PyTorch tensor; pass its int_repr(), scale and zero point to "
            "qrt.QTensor or qrt.Table.from_codes"
        )
    if str(getattr(value, "dtype", "")).startswith("torch."):
        _check_dtype(dtype_name(value.dtype, name), name)
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if role != "output" and hasattr(value, "resolve_neg"):
        value = value.resolve_neg()
    try:
        device_type, device_index = value.__dlpack_device__()
        if device_type in _DLPACK_HOST_MEMORY:
            return _export(value)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(f"{name} cannot lend its memory through DLPack: {error}") from error
    kind = _DLPACK_DEVICES.get(device_type, f"DLPack type {int(device_type)}")
    raise TypeError(
        f"{name} is on {kind} device {device_index}, and qrt takes host memory; "
        "copy it to the host first, as with tensor.cpu()"
    )


def _export(value: Any) -> object:
    if hasattr(value, "is_neg") and value.is_neg():
        raise BufferError("it is a lazily negated view")
    try:
        return value.__dlpack__(max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        return value.__dlpack__()


def dtype_name(dtype: Any, name: str) -> str:
    """qrt's name for a dtype of NumPy or PyTorch."""
    if type(dtype).__module__ == "torch":
        spelled = str(dtype).removeprefix("torch.")
        return _TORCH_CODES.get(spelled, spelled)
    try:
        return str(np.dtype(dtype).name)
    except TypeError:
        raise TypeError(f"{name} must be a dtype or its name, not {dtype!r}") from None


def dtype_object(name: str) -> np.dtype[Any] | str:
    """A NumPy dtype equals both its name and its scalar type, so it suits either habit."""
    return name if name == "bfloat16" else np.dtype(name)


def to_numpy(tensor: _qrt.Tensor, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    """Views a host tensor, and fetches or widens any other."""
    if copy is False and (tensor.device != "cpu" or tensor.dtype == "bfloat16"):
        raise ValueError(f"copy is False, but NumPy cannot view {tensor!r}")
    if tensor.dtype == "bfloat16":
        tensor = _qrt.cast(tensor, "float32", device="cpu")
    elif tensor.device != "cpu":
        tensor = tensor.to("cpu")
    array = np.asarray(tensor, dtype)
    return array.copy("K") if copy else array


def describe_qtensor(q: _qrt.QTensor) -> str:
    """The repr of a QTensor."""
    if q.axis is None:
        qparams = f"scale={np.float32(q.scale)!s}, zero_point={q.zero_point}"
    else:
        qparams = f"axis={q.axis}"
    return f"qrt.QTensor(shape={q.shape}, dtype='{q.dtype}', {qparams}, device='{q.device}')"


def reduce_tensor(tensor: _qrt.Tensor) -> Reduced:
    """How pickle and copy rebuild a Tensor or a QTensor."""
    if isinstance(tensor, _qrt.QTensor):
        return _rebuild_qtensor, (tensor.numpy(), tensor.scale, tensor.zero_point, tensor.axis)
    if tensor.dtype == "bfloat16":
        return _rebuild_bfloat16, (tensor.numpy(),)
    return _qrt.Tensor, (tensor.numpy(),)


def _rebuild_qtensor(codes: NDArray[Any], scale: Any, zero_point: Any, axis: int | None) -> object:
    return _qrt.QTensor(codes, scale, zero_point, axis=axis)


def _rebuild_bfloat16(widened: NDArray[np.float32]) -> object:
    return _qrt.cast(widened, "bfloat16", device="cpu")


def reduce_table(table: _qrt.Table) -> Reduced:
    """How pickle and copy rebuild a Table."""
    if table.version.updates:  # Only a file carries this count, by which deltas know their base.
        with tempfile.TemporaryDirectory() as folder:
            table.save(path := Path(folder, "table"))
            return _load_table, (path.read_bytes(),)
    layout = {"dim": table.dim, "dtype": table.dtype, "scale_dtype": table.scale_dtype}
    lookup = {
        "compressed_indices_mapping": table.compressed_indices_mapping,
        "skip_bad_indices": table.skip_bad_indices,
        "keys": table.keys,
        "default_row": table.default_row,
    }
    return _rebuild_table, (table.to_packed("native"), layout, lookup)


def _load_table(contents: bytes) -> object:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table")).write_bytes(contents)
        return _qrt.Table.load(path)


def _rebuild_table(rows: _qrt.Tensor, layout: dict[str, Any], lookup: dict[str, Any]) -> object:
    return _qrt.Table.from_packed(rows, layout="native", **layout).with_lookup(**lookup)
