"""Quantized inference with the same bits on every device.

>>> table = qrt.Table.quantize(weights, bits=4)
>>> pooled = np.asarray(qrt.embedding_bag(table, indices, offsets, mode="sum"))

Inputs are NumPy arrays, PyTorch tensors, lists, or anything with the buffer protocol or DLPack.
Bad arguments raise ValueError, IndexError or TypeError; other failures raise qrt.Error.
"""

from ._onnx_entry import from_onnx as from_onnx
from ._qrt import *  # noqa: F403
from ._qrt import __version__ as __version__
from ._torch_entry import from_torch as from_torch
