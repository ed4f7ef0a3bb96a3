/* The protocols by which memory comes in and goes out. */
#ifndef QRT_PYTHON_EXCHANGE_H
#define QRT_PYTHON_EXCHANGE_H

#include "binding.h"

/* Leaves `*out` NULL, and succeeds, if the buffer is refused or a tensor cannot describe it. */
bool view_buffer(PyObject *value, const char *name, qrt_tensor **out);

/* Consumes a legacy or a versioned capsule. */
bool view_dlpack_capsule(PyObject *capsule, const char *name, qrt_tensor **out);

/* Uses the C table that PyTorch's tensors offer, which is many times quicker than __dlpack__().
 * Leaves `*out` NULL, and succeeds, if the value has none or needs more care. */
bool view_dlpack_exchange(PyObject *value, const char *name, qrt_tensor **out);

typedef enum copy_policy { COPY_IF_NEEDED, COPY_ALWAYS, COPY_NEVER } copy_policy;

/* Makes a capsule of host memory. */
PyObject *export_dlpack(const qrt_tensor *tensor, bool versioned, copy_policy policy);

/* NumPy's __array_struct__, or AttributeError if NumPy cannot view the tensor. Tensors do not offer
 * the buffer protocol, because torch.asarray() takes any buffer for flat float32. */
PyObject *export_array_struct(const qrt_tensor *tensor);

/* A NumPy dtype, or the string "bfloat16". Borrowed. */
PyObject *numpy_dtype(qrt_dtype dtype);

#endif
