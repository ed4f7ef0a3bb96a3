/* DLPack, in both directions. */
#ifndef QRT_PYTHON_DLPACK_PROTOCOL_H
#define QRT_PYTHON_DLPACK_PROTOCOL_H

#include "binding.h"

/* Consumes a legacy or a versioned capsule. */
bool view_dlpack_capsule(PyObject *capsule, const char *name, qrt_tensor **out);

/* Uses the C table that PyTorch's tensors offer, which is many times quicker than __dlpack__().
 * Leaves `*out` NULL, and succeeds, if the value has none or needs more care. */
bool view_dlpack_exchange(PyObject *value, const char *name, qrt_tensor **out);

typedef enum copy_policy { COPY_IF_NEEDED, COPY_ALWAYS, COPY_NEVER } copy_policy;

/* Makes a capsule of host memory. */
PyObject *export_dlpack(const qrt_tensor *tensor, bool versioned, copy_policy policy);

#endif
