"""Each file is a model.py for Triton's Python backend.

Tensors pass through DLPack, since the wheel's backend was built for NumPy 1.
"""
