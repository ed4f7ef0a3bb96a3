import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import (
    Any,
    ClassVar,
    Final,
    Literal,
    Protocol,
    Self,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

import numpy as np
from _typeshed import structseq
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Buffer, disjoint_base

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_Writable: TypeAlias = NDArray[Any] | Buffer | _SupportsDLPack
_Array: TypeAlias = ArrayLike | Buffer | _SupportsDLPack
_DType: TypeAlias = object  # A name, or a dtype of NumPy or PyTorch.
_Mode: TypeAlias = Literal["sum", "mean", "max"]
_Layout: TypeAlias = Literal["torch", "tbe", "native"]
_TableBits: TypeAlias = Literal[8, 4, 2, "keep"]
_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Padding: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None] | None
_Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None]
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Out = TypeVar("_Out", bound=_Writable)

__version__: Final[str]

class Error(RuntimeError): ...

@final
class Placement(structseq[str], tuple[str, str]):
    __match_args__: Final = ("device", "reason")
    @property
    def device(self) -> str: ...
    @property
    def reason(self) -> str: ...

@final
class Health(structseq[int], tuple[bool, int, int, int, int]):
    __match_args__: Final = (
        "failed",
        "fallbacks",
        "missed_deadlines",
        "table_bytes",
        "table_budget",
    )
    @property
    def failed(self) -> bool: ...
    @property
    def fallbacks(self) -> int: ...
    @property
    def missed_deadlines(self) -> int: ...
    @property
    def table_bytes(self) -> int: ...
    @property
    def table_budget(self) -> int: ...

@final
class TablePlan:
    @property
    def devices(self) -> tuple[str, ...]: ...

def devices() -> list[str]: ...
def set_num_threads(n: SupportsIndex) -> None: ...
def get_num_threads() -> int: ...
def set_allow_inexact(allow: bool) -> None: ...
def get_allow_inexact() -> bool: ...
def last_placement() -> Placement: ...
def set_deadline(seconds: SupportsFloat) -> None: ...
def set_log_callback(callback: Callable[[str], object] | None) -> None: ...
def device_health(device: str) -> Health: ...
def revive_device(device: str) -> None: ...
def set_table_budget(nbytes: SupportsFloat | None, device: str | None = None) -> None: ...
def plan_tables(
    tables: Iterable[tuple[SupportsIndex, SupportsIndex, SupportsIndex, SupportsFloat]],
    gpus: Iterable[SupportsFloat],
    *,
    budget: SupportsFloat | None = None,
) -> TablePlan: ...
def set_label(label: str | None) -> None: ...

@final
class Trace:
    def __new__(cls, max_events: SupportsIndex = 500000) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def save(self, path: _Path) -> None: ...
    @property
    def dropped(self) -> int: ...

@disjoint_base
class Tensor:
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(cls, data: _Array) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any] | Literal["bfloat16"]: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> NDArray[Any]: ...
    def tolist(self) -> Any: ...
    def to(self, device: str) -> Self: ...
    def __bool__(self) -> bool: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __eq__(self, other: object, /) -> Any: ...
    def __ne__(self, other: object, /) -> Any: ...
    def __lt__(self, other: _Array, /) -> Any: ...
    def __le__(self, other: _Array, /) -> Any: ...
    def __gt__(self, other: _Array, /) -> Any: ...
    def __ge__(self, other: _Array, /) -> Any: ...
    def __array__(self, dtype: _DType = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def __array_struct__(self) -> object: ...

@final
class QTensor(Tensor):
    def __new__(
        cls,
        codes: _Array,
        scale: SupportsFloat | _Array,
        zero_point: SupportsIndex | _Array,
        *,
        axis: SupportsIndex | None = None,
    ) -> Self: ...
    @property
    def codes(self) -> Tensor: ...
    @property
    def scale(self) -> float | Any: ...
    @property
    def zero_point(self) -> int | Any: ...
    @property
    def axis(self) -> int | None: ...
    @overload
    def dequantize(self, *, out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def dequantize(self, *, out: _Out, device: str = "auto") -> _Out: ...

def quantize(
    x: _Array,
    scale: SupportsFloat | _Array,
    zero_point: SupportsIndex | _Array,
    dtype: _DType = "uint8",
    *,
    axis: SupportsIndex | None = None,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def dequantize(q: QTensor, *, out: None = None, device: str = "auto") -> Tensor: ...
@overload
def dequantize(q: QTensor, *, out: _Out, device: str = "auto") -> _Out: ...
@overload
def cast(x: _Array, dtype: _DType, *, out: None = None, device: str = "auto") -> Tensor: ...
@overload
def cast(x: _Array, dtype: _DType, *, out: _Out, device: str = "auto") -> _Out: ...
@overload
def batch_norm(
    q: QTensor,
    weight: _Array | None,
    bias: _Array | None,
    mean: _Array,
    var: _Array,
    eps: SupportsFloat,
    scale: SupportsFloat,
    zero_point: SupportsIndex,
    relu: bool = False,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def batch_norm(
    q: _Array,
    weight: _Array | None,
    bias: _Array | None,
    mean: _Array,
    var: _Array,
    eps: SupportsFloat,
    scale: None = None,
    zero_point: None = None,
    relu: bool = False,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...

class _Binary(Protocol):
    @overload
    def __call__(
        self,
        a: QTensor | float,
        b: QTensor | float,
        scale: SupportsFloat,
        zero_point: SupportsIndex,
        relu: bool = False,
        *,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> QTensor: ...
    @overload
    def __call__(
        self,
        a: _Array,
        b: _Array,
        scale: None = None,
        zero_point: None = None,
        relu: bool = False,
        *,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> Tensor: ...

add: _Binary
sub: _Binary
mul: _Binary
div: _Binary
pow: _Binary

def _op_schemas() -> list[dict[str, Any]]: ...

# tools/describe_ops.py writes this part from the ops' schemas.
# fmt: off
class _LikeBmm(Protocol):
    @overload
    def __call__(self, a: _Array, b: _Array, *, out: None = None,
        device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, a: _Array, b: _Array, *, out: _Out, device: str = "auto") -> _Out: ...

bmm: _LikeBmm
prelu: _LikeBmm
maximum: _LikeBmm
minimum: _LikeBmm
remainder: _LikeBmm
floor_divide: _LikeBmm
bitwise_and: _LikeBmm
bitwise_or: _LikeBmm
bitwise_xor: _LikeBmm
shift_left: _LikeBmm
shift_right: _LikeBmm
eq: _LikeBmm
ne: _LikeBmm
lt: _LikeBmm
le: _LikeBmm
gt: _LikeBmm
ge: _LikeBmm
logical_and: _LikeBmm
logical_or: _LikeBmm

class _LikeAttention(Protocol):
    @overload
    def __call__(self, query: QTensor, key: _Array, value: _Array, mask: _Array | None = None,
        bias: _Array | None = None, scale: SupportsFloat | None = None, causal: bool = False,
        weights: str = "softmax", int16: bool = False, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, query: _Array, key: _Array, value: _Array, mask: _Array | None = None,
        bias: _Array | None = None, scale: SupportsFloat | None = None, causal: bool = False,
        weights: str = "softmax", int16: bool = False, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

attention: _LikeAttention

class _LikeMaxPool2D(Protocol):
    @overload
    def __call__(self, x: QTensor, kernel_size: _Sizes, stride: _Sizes | None = None,
        padding: _Sizes = 0, dilation: _Sizes = 1, ceil_mode: bool = False, *,
        out: _Writable | None = None, device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, kernel_size: _Sizes, stride: _Sizes | None = None,
        padding: _Sizes = 0, dilation: _Sizes = 1, ceil_mode: bool = False, *,
        out: _Writable | None = None, device: str = "auto") -> Tensor: ...

max_pool2d: _LikeMaxPool2D

class _LikeAvgPool2D(Protocol):
    @overload
    def __call__(self, x: QTensor, kernel_size: _Sizes, stride: _Sizes | None = None,
        padding: _Sizes = 0, ceil_mode: bool = False, count_include_pad: bool = True,
        divisor_override: SupportsIndex | None = None, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, kernel_size: _Sizes, stride: _Sizes | None = None,
        padding: _Sizes = 0, ceil_mode: bool = False, count_include_pad: bool = True,
        divisor_override: SupportsIndex | None = None, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

avg_pool2d: _LikeAvgPool2D

class _LikeAdaptiveMaxPool2D(Protocol):
    @overload
    def __call__(self, x: QTensor, output_size: _Sizes, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, output_size: _Sizes, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

adaptive_max_pool2d: _LikeAdaptiveMaxPool2D

class _LikeAdaptiveAvgPool2D(Protocol):
    @overload
    def __call__(self, x: QTensor, output_size: _Sizes, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, output_size: _Sizes, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

adaptive_avg_pool2d: _LikeAdaptiveAvgPool2D

class _LikeTakeAlongAxis(Protocol):
    @overload
    def __call__(self, x: QTensor, indices: _Array, axis: SupportsIndex = -1, *,
        out: _Writable | None = None, device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, indices: _Array, axis: SupportsIndex = -1, *,
        out: _Writable | None = None, device: str = "auto") -> Tensor: ...

take_along_axis: _LikeTakeAlongAxis

class _LikeTopk(Protocol):
    def __call__(self, x: _Array, k: SupportsIndex, axis: SupportsIndex = -1, largest: bool = True,
        *, device: str = "auto") -> tuple[Tensor, Tensor]: ...

topk: _LikeTopk

class _LikeArgsort(Protocol):
    @overload
    def __call__(self, x: _Array, axis: SupportsIndex = -1, descending: bool = False, *,
        out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, axis: SupportsIndex = -1, descending: bool = False, *, out: _Out,
        device: str = "auto") -> _Out: ...

argsort: _LikeArgsort

class _LikeSort(Protocol):
    def __call__(self, x: _Array, axis: SupportsIndex = -1, descending: bool = False, *,
        device: str = "auto") -> tuple[Tensor, Tensor]: ...

sort: _LikeSort

class _LikeSearchsorted(Protocol):
    @overload
    def __call__(self, sorted: _Array, values: _Array, right: bool = False, *, out: None = None,
        device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, sorted: _Array, values: _Array, right: bool = False, *, out: _Out,
        device: str = "auto") -> _Out: ...

searchsorted: _LikeSearchsorted

class _LikeBucketize(Protocol):
    @overload
    def __call__(self, x: _Array, boundaries: _Array, right: bool = False, *, out: None = None,
        device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, boundaries: _Array, right: bool = False, *, out: _Out,
        device: str = "auto") -> _Out: ...

bucketize: _LikeBucketize

class _LikeSum(Protocol):
    @overload
    def __call__(self, x: _Array, axis: _Axes | None = None, keepdim: bool = False, *,
        out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, axis: _Axes | None = None, keepdim: bool = False, *, out: _Out,
        device: str = "auto") -> _Out: ...

sum: _LikeSum
mean: _LikeSum
amax: _LikeSum
amin: _LikeSum

class _LikeNorm(Protocol):
    @overload
    def __call__(self, x: _Array, p: SupportsIndex = 2, axis: _Axes | None = None,
        keepdim: bool = False, *, out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, p: SupportsIndex = 2, axis: _Axes | None = None,
        keepdim: bool = False, *, out: _Out, device: str = "auto") -> _Out: ...

norm: _LikeNorm

class _LikeCumsum(Protocol):
    @overload
    def __call__(self, x: _Array, axis: SupportsIndex, *, out: None = None,
        device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, axis: SupportsIndex, *, out: _Out,
        device: str = "auto") -> _Out: ...

cumsum: _LikeCumsum
softmax: _LikeCumsum

class _LikeCopy(Protocol):
    @overload
    def __call__(self, x: QTensor, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

copy: _LikeCopy
relu: _LikeCopy
relu6: _LikeCopy
abs: _LikeCopy
exp: _LikeCopy
log: _LikeCopy
log1p: _LikeCopy
sqrt: _LikeCopy
rsqrt: _LikeCopy
sigmoid: _LikeCopy
tanh: _LikeCopy
sin: _LikeCopy
cos: _LikeCopy
gelu: _LikeCopy
gelu_tanh: _LikeCopy
silu: _LikeCopy
hardswish: _LikeCopy
hardsigmoid: _LikeCopy

class _LikeBitwiseNot(Protocol):
    @overload
    def __call__(self, x: _Array, *, out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def __call__(self, x: _Array, *, out: _Out, device: str = "auto") -> _Out: ...

bitwise_not: _LikeBitwiseNot

class _LikeClamp(Protocol):
    @overload
    def __call__(self, x: QTensor, min: SupportsFloat | None = None,
        max: SupportsFloat | None = None, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> QTensor: ...
    @overload
    def __call__(self, x: _Array, min: SupportsFloat | None = None,
        max: SupportsFloat | None = None, scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None, *, out: _Writable | None = None,
        device: str = "auto") -> Tensor: ...

clamp: _LikeClamp

# fmt: on
# End of the generated part.

@overload
def leaky_relu(
    x: QTensor,
    slope: SupportsFloat = 0.01,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex | None = None,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def leaky_relu(
    x: _Array,
    slope: SupportsFloat = 0.01,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex | None = None,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
def where(
    condition: _Array, a: _Array, b: _Array, *, out: _Writable | None = None, device: str = "auto"
) -> Tensor: ...
def layer_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: SupportsFloat = 1e-05,
    *,
    axes: SupportsIndex | None = None,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
@overload
def pad(
    x: QTensor,
    amounts: Sequence[SupportsIndex],
    value: SupportsFloat = 0,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def pad(
    x: _Array,
    amounts: Sequence[SupportsIndex],
    value: SupportsFloat = 0,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
@overload
def upsample_nearest2d(
    x: QTensor,
    size: _Sizes | None = None,
    scale_factor: SupportsFloat | Sequence[SupportsFloat] | None = None,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def upsample_nearest2d(
    x: _Array,
    size: _Sizes | None = None,
    scale_factor: SupportsFloat | Sequence[SupportsFloat] | None = None,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...

class _Join(Protocol):
    @overload
    def __call__(
        self,
        tensors: Sequence[QTensor],
        axis: SupportsIndex = 0,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        *,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> QTensor: ...
    @overload
    def __call__(
        self,
        tensors: Sequence[_Array],
        axis: SupportsIndex = 0,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        *,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> Tensor: ...

cat: _Join
stack: _Join

@overload
def index_select(
    x: QTensor,
    axis: SupportsIndex,
    indices: _Array,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def index_select(
    x: _Array,
    axis: SupportsIndex,
    indices: _Array,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
@overload
def reshape(
    x: QTensor,
    shape: SupportsIndex | Sequence[SupportsIndex],
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def reshape(
    x: _Array,
    shape: SupportsIndex | Sequence[SupportsIndex],
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
@overload
def transpose(
    x: QTensor,
    axis0: SupportsIndex,
    axis1: SupportsIndex,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def transpose(
    x: _Array,
    axis0: SupportsIndex,
    axis1: SupportsIndex,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...
@overload
def slice(
    x: QTensor,
    axis: SupportsIndex,
    start: SupportsIndex | None = None,
    stop: SupportsIndex | None = None,
    step: SupportsIndex = 1,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> QTensor: ...
@overload
def slice(
    x: _Array,
    axis: SupportsIndex,
    start: SupportsIndex | None = None,
    stop: SupportsIndex | None = None,
    step: SupportsIndex = 1,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor: ...

@final
class Linear:
    def __new__(
        cls,
        weight_codes: _Array,
        weight_scales: _Array | None = None,
        bias: _Array | None = None,
    ) -> Self: ...
    def __call__(
        self,
        q: _Array,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        relu: bool = False,
        *,
        residual: _Array | None = None,
        out_dtype: _DType = None,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> Tensor | Any: ...

@final
class Conv2d:
    def __new__(
        cls,
        weight_codes: _Array,
        weight_scales: _Array | None = None,
        bias: _Array | None = None,
        stride: _Array = 1,
        padding: _Array = 0,
        dilation: _Array = 1,
        groups: SupportsIndex = 1,
    ) -> Self: ...
    def __call__(
        self,
        q: _Array,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        relu: bool = False,
        *,
        residual: _Array | None = None,
        out_dtype: _DType = None,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> Tensor | Any: ...

def recurrent(
    cell: str,
    x: _Array,
    layer: Linear,
    state: _Array | None = None,
    lengths: _Array | None = None,
    reverse: bool = False,
    batch_first: bool = False,
    *,
    device: str = "auto",
) -> tuple[Tensor, Tensor]: ...

@final
class RowCache:
    def __new__(cls, nbytes: SupportsIndex) -> Self: ...

def push(
    path: _Path,
    url: str,
    *,
    table: str | None = None,
    name: str | None = None,
    deadline: SupportsFloat | None = None,
) -> None: ...

@final
class Table:
    @staticmethod
    def quantize(
        weights: _Array,
        bits: int | None = None,
        method: Literal["mse", "minmax"] | None = None,
        *,
        dtype: _DType = None,
        scale_dtype: _DType = None,
        device: str = "auto",
    ) -> Table: ...
    @staticmethod
    def from_packed(
        rows: _Array,
        bits: int | None = None,
        layout: _Layout = "torch",
        *,
        dim: int | None = None,
        dtype: _DType = None,
        scale_dtype: _DType = None,
    ) -> Table: ...
    @staticmethod
    def from_codes(
        codes: _Array,
        scales: _Array,
        zero_points: _Array,
        bits: int = 8,
        *,
        dim: int | None = None,
        scale_dtype: _DType = "float32",
    ) -> Table: ...
    @staticmethod
    def load(
        path: _Path,
        name: str | None = None,
        *,
        mmap: bool = False,
        cache_bytes: SupportsIndex | None = None,
        cache: RowCache | None = None,
    ) -> Table: ...
    @staticmethod
    def connect(
        url: str,
        name: str = "table",
        *,
        cache_bytes: SupportsIndex | None = None,
        cache: RowCache | None = None,
        deadline: SupportsFloat | None = None,
        poll_interval: SupportsFloat | None = None,
    ) -> Table: ...
    def save(self, path: _Path, name: str | None = None) -> None: ...
    def with_lookup(
        self,
        *,
        compressed_indices_mapping: _Array | None = None,
        skip_bad_indices: bool | None = None,
        keys: _Array | None = None,
        default_row: SupportsIndex | None = None,
    ) -> Table: ...
    def with_rows(self, ids: _Array, rows: _Array | Table, *, device: str = "auto") -> Table: ...
    def append(
        self, rows: _Array, keys: _Array | None = None, *, device: str = "auto"
    ) -> Table: ...
    def without_keys(self, keys: _Array) -> Table: ...
    def apply(self, delta: Delta) -> Table: ...
    def compact(self) -> Table: ...
    def find_rows(self, ids: _Array) -> NDArray[np.int64]: ...
    def to_packed(self, layout: _Layout = "torch", *, row_alignment: int = 1) -> Tensor: ...
    @overload
    def dequantize(self, *, out: None = None, device: str = "auto") -> Tensor: ...
    @overload
    def dequantize(self, *, out: _Out, device: str = "auto") -> _Out: ...
    @property
    def rows(self) -> int: ...
    @property
    def dim(self) -> int: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def bits(self) -> int: ...
    @property
    def dtype(self) -> str: ...
    @property
    def scale_dtype(self) -> str | None: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def index_count(self) -> int: ...
    @property
    def compressed_indices_mapping(self) -> NDArray[np.int32] | None: ...
    @property
    def skip_bad_indices(self) -> bool: ...
    @property
    def skipped(self) -> int: ...
    @property
    def location(self) -> str | None: ...
    @property
    def is_outdated(self) -> bool: ...
    @property
    def cache_stats(self) -> dict[str, float] | None: ...
    @property
    def keys(self) -> NDArray[np.int64] | None: ...
    @property
    def default_row(self) -> int | None: ...
    @property
    def unknown_keys(self) -> int: ...
    @property
    def version(self) -> TableVersion: ...

@final
class TableVersion(structseq[int], tuple[int, int]):
    __match_args__: Final = ("updates", "digest")
    @property
    def updates(self) -> int: ...
    @property
    def digest(self) -> int: ...

@final
class Delta:
    @staticmethod
    def between(base: Table, result: Table, name: str = "table") -> Delta: ...
    @staticmethod
    def load(path: _Path) -> Delta: ...
    def save(self, path: _Path) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def base(self) -> TableVersion: ...
    @property
    def result(self) -> TableVersion: ...
    @property
    def ids(self) -> NDArray[np.int64]: ...
    @property
    def rows(self) -> Table: ...
    @property
    def removed(self) -> NDArray[np.int64]: ...

@overload
def table_product(
    table: Table, queries: _Array, *, out: None = None, device: str = "auto"
) -> Tensor: ...
@overload
def table_product(table: Table, queries: _Array, *, out: _Out, device: str = "auto") -> _Out: ...
def search(
    table: Table,
    queries: _Array,
    k: SupportsIndex,
    exclude: _Array | Sequence[Iterable[SupportsIndex]] | None = None,
    *,
    device: str = "auto",
) -> tuple[Tensor, Tensor]: ...

# A lookup gives a Tensor, a QTensor or `out`, as its options say; hence `Tensor | Any`.
def embedding(
    table: Table,
    indices: _Array,
    *,
    padding_idx: SupportsIndex | None = None,
    out_dtype: _DType = None,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex | None = None,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor | Any: ...
def embedding_bag(
    table: Table,
    indices: _Array,
    offsets: _Array | None = None,
    *,
    mode: _Mode,
    per_sample_weights: _Array | None = None,
    include_last_offset: bool = False,
    padding_idx: SupportsIndex | None = None,
    lengths: _Array | None = None,
    out_dtype: _DType = None,
    scale: SupportsFloat | None = None,
    zero_point: SupportsIndex | None = None,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor | Any: ...

@final
class TableGroup:
    def __new__(cls, tables: Iterable[Table]) -> Self: ...
    @property
    def tables(self) -> tuple[Table, ...]: ...
    @property
    def dim(self) -> int: ...
    def __call__(
        self,
        indices: _Array,
        offsets: _Array | None = None,
        *,
        mode: _Mode,
        per_sample_weights: _Array | None = None,
        include_last_offset: bool = True,
        padding_idx: _Padding = None,
        lengths: _Array | None = None,
        out_dtype: _DType = None,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> Tensor | Any: ...
    def warm_up(
        self,
        indices: _Array,
        offsets: _Array | None = None,
        *,
        mode: _Mode,
        per_sample_weights: _Array | None = None,
        include_last_offset: bool = True,
        padding_idx: _Padding = None,
        lengths: _Array | None = None,
        out_dtype: _DType = None,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        out: _Writable | None = None,
        device: str = "auto",
    ) -> None: ...
    def plan(self) -> TablePlan: ...
    def spread(self, lookups: Iterable[SupportsFloat] | None = None) -> None: ...

@disjoint_base
class Observer:
    def observe(self, x: _Array, *, device: str = "auto") -> None: ...
    def merge(self, other: Self) -> None: ...
    def qparams(self) -> tuple[Any, Any]: ...
    def to_bytes(self) -> bytes: ...
    @classmethod
    def from_bytes(cls, state: Buffer) -> Self: ...
    @property
    def min(self) -> Any: ...
    @property
    def max(self) -> Any: ...
    @property
    def count(self) -> int: ...
    @property
    def infinities(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def code_range(self) -> tuple[int, int]: ...

@final
class MinMaxObserver(Observer):
    def __new__(
        cls,
        dtype: _DType = "uint8",
        reduce_range: bool = False,
        *,
        symmetric: bool = False,
        bits: SupportsIndex | None = None,
    ) -> Self: ...

@final
class MovingAverageObserver(Observer):
    def __new__(
        cls,
        averaging_constant: SupportsFloat = 0.01,
        dtype: _DType = "uint8",
        reduce_range: bool = False,
        *,
        symmetric: bool = False,
        bits: SupportsIndex | None = None,
    ) -> Self: ...

@final
class PerChannelMinMaxObserver(Observer):
    def __new__(
        cls,
        axis: SupportsIndex = 0,
        dtype: _DType = "uint8",
        reduce_range: bool = False,
        *,
        symmetric: bool = False,
        bits: SupportsIndex | None = None,
        float_zero_point: bool = False,
    ) -> Self: ...

@final
class HistogramObserver(Observer):
    def __new__(
        cls,
        bins: SupportsIndex = 2048,
        dtype: _DType = "uint8",
        reduce_range: bool = False,
        *,
        symmetric: bool = False,
        bits: SupportsIndex | None = None,
        percentile: SupportsFloat | None = None,
    ) -> Self: ...
    def histogram(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...

def equalization_scale(
    x: _Array | PerChannelMinMaxObserver,
    w: _Array,
    *,
    out: _Writable | None = None,
    device: str = "auto",
) -> Tensor | Any: ...
def equalize_input(
    x: _Array, scale: _Array, *, out: _Writable | None = None, device: str = "auto"
) -> Tensor | Any: ...
def equalize_weights(
    w: _Array, scale: _Array, *, out: _Writable | None = None, device: str = "auto"
) -> Tensor | Any: ...

@final
class Node(structseq[Any], tuple[Any, ...]):
    __match_args__: Final = (
        "value",
        "op",
        "name",
        "inputs",
        "attributes",
        "dtype",
        "shape",
        "scale",
        "zero_point",
        "is_view",
        "note",
        "snr_db",
        "constant",
        "table",
    )
    @property
    def value(self) -> int: ...
    @property
    def op(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> tuple[int | None, ...]: ...
    @property
    def attributes(self) -> dict[str, Any]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def scale(self) -> float | None: ...
    @property
    def zero_point(self) -> int | None: ...
    @property
    def is_view(self) -> bool: ...
    @property
    def note(self) -> str: ...
    @property
    def snr_db(self) -> float | None: ...
    @property
    def constant(self) -> Tensor | None: ...
    @property
    def table(self) -> Table | None: ...

@final
class NodeRun(structseq[Any], tuple[Any, ...]):
    __match_args__: Final = ("name", "op", "dtype", "shape", "device", "reason", "seconds")
    @property
    def name(self) -> str: ...
    @property
    def op(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def seconds(self) -> float: ...

@final
class Saturation(structseq[int], tuple[int, int]):
    __match_args__: Final = ("saturated", "total")
    @property
    def saturated(self) -> int: ...
    @property
    def total(self) -> int: ...

@final
class Graph:
    def __new__(cls) -> Self: ...
    def add_size(self, name: str, example: SupportsIndex = 2) -> None: ...
    def add_input(self, name: str, dtype: _DType, shape: str) -> int: ...
    def add_constant(self, name: str, data: _Array, dtype: str | None = None) -> int: ...
    def add_table(self, name: str, table: Table) -> int: ...
    def add_node(
        self,
        op: str,
        inputs: Iterable[int | None],
        attributes: dict[str, Any] | None = None,
        *,
        name: str | None = None,
        dtype: _DType = None,
        scale: SupportsFloat | None = None,
        zero_point: SupportsIndex | None = None,
        note: str | None = None,
    ) -> int: ...
    def add_output(self, name: str, value: int) -> None: ...
    def set_metadata(self, key: str, value: str) -> None: ...
    def node(self, value: int) -> Node: ...

@final
class Model:
    def __new__(cls, graph: Graph) -> Self: ...
    def __call__(self, *inputs: Any, device: str = "auto", **named_inputs: Any) -> Any: ...
    @property
    def inputs(self) -> dict[str, tuple[str, str]]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    @property
    def tables(self) -> dict[str, Table]: ...
    @property
    def unknown_keys(self) -> int: ...
    def nodes(self) -> list[Node]: ...
    def op_counts(self) -> dict[str, int]: ...
    def report(self) -> list[Node]: ...
    def reference(self) -> Model: ...
    def metadata(self, key: str) -> str | None: ...
    def with_table(self, name: str, table: Table) -> Model: ...
    def apply(self, delta: Delta) -> Model: ...
    def with_placement(self, devices: dict[str, str]) -> Model: ...
    def save(self, path: _Path) -> None: ...
    def warm_up(self, /, *inputs: Any, device: str = "auto", **named_inputs: Any) -> None: ...
    def profile(
        self, /, *inputs: Any, device: str = "auto", runs: SupportsIndex = 10, **named_inputs: Any
    ) -> list[NodeRun]: ...
    def saturation(self, *, reset: bool = False) -> dict[str, Saturation]: ...

def set_memory_limit(nbytes: SupportsIndex | None) -> None: ...
def load(
    path: _Path,
    *,
    mmap: bool = False,
    cache_bytes: SupportsIndex | None = None,
    cache: RowCache | None = None,
    store: str | None = None,
) -> Model: ...

@final
class LiveModel:
    def __new__(cls, model: Model) -> Self: ...
    def __call__(self, *inputs: Any, device: str = "auto", **named_inputs: Any) -> Any: ...
    @property
    def model(self) -> Model: ...
    def swap(self, model: Model) -> Model: ...
    def apply(self, delta: Delta) -> None: ...

@final
class Rule:
    def __new__(
        cls,
        name: str | None = None,
        *,
        op: str | None = None,
        precision: Literal["auto", "float", "int8", "dynamic"] | None = None,
        observer: Observer | None = None,
        table_bits: _TableBits | None = None,
        equalize: Literal["auto", "never", "always"] | None = None,
        weight_bits: Literal[8, 4] | None = None,
        group_size: SupportsIndex | None = None,
    ) -> Self: ...

@final
class Quantizer:
    def __new__(
        cls,
        model: Model,
        table_bits: _TableBits = 8,
        *,
        rules: Iterable[Rule] | None = None,
        min_snr_db: SupportsFloat | None = None,
        float_outputs: bool = True,
        sample_bytes: SupportsIndex | None = None,
        device: str = "auto",
    ) -> Self: ...
    def observed(self) -> list[Node]: ...
    def calibrate(self, /, *inputs: Any, **named_inputs: Any) -> None: ...
    def convert(self) -> Model: ...

@final
class Comparison(structseq[Any], tuple[Any, ...]):
    __match_args__: Final = (
        "name",
        "snr_db",
        "cosine",
        "worst_cosine",
        "top_1",
        "top_k",
        "worst_sample",
        "worst_snr_db",
    )
    @property
    def name(self) -> str: ...
    @property
    def snr_db(self) -> float: ...
    @property
    def cosine(self) -> float: ...
    @property
    def worst_cosine(self) -> float: ...
    @property
    def top_1(self) -> float: ...
    @property
    def top_k(self) -> float: ...
    @property
    def worst_sample(self) -> tuple[int, int]: ...
    @property
    def worst_snr_db(self) -> float: ...

def compare(
    reference: Model,
    model: Model,
    batches: Iterable[Any],
    *,
    k: SupportsIndex = 10,
    device: str = "auto",
) -> list[Comparison]: ...
def quantize_model(
    model: Model,
    batches: Iterable[Any],
    table_bits: _TableBits = 8,
    *,
    rules: Iterable[Rule] | None = None,
    min_snr_db: SupportsFloat | None = None,
    float_outputs: bool = True,
    sample_bytes: SupportsIndex | None = None,
    device: str = "auto",
) -> Model: ...
