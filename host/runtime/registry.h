/* Joins the backends' entries. */
#ifndef QRT_RUNTIME_REGISTRY_H
#define QRT_RUNTIME_REGISTRY_H

#include "backends/backend.h"

/* Finds the entry that runs `op` on `device`, or says why there is none. */
qrt_status qrt_registry_find(const qrt_device *device, const qrt_op *op, qrt_tensor *const *inputs,
                             const qrt_kernel_entry **out);

/* Whether the op needs float64, and the device has none. */
bool qrt_registry_lacks_float64(const qrt_device *device, const qrt_op *op,
                                qrt_tensor *const *inputs);

bool qrt_registry_is_inexact(const qrt_backend *backend, const qrt_op *op,
                             qrt_tensor *const *inputs);

/* The entry that ends the list stands for a missing one. */
const qrt_kernel_entry *qrt_registry_entry_of(const qrt_backend *backend, const qrt_op *op);

/* Whether the device's kernels take this layout of an input, with no copy. */
bool qrt_registry_reads(const qrt_device *device, const qrt_op *op, size_t index,
                        const qrt_form *input, const qrt_form *result);

/* True if the op has constants to pack or upload before the device can run it. */
bool qrt_registry_must_prepare(const qrt_device *device, const qrt_op *op);

#endif
