/* Joins the backends' rows. */
#ifndef QRT_RUNTIME_REGISTRY_H
#define QRT_RUNTIME_REGISTRY_H

#include "backends/backend.h"

/* Finds the row that runs `op` on `device`, or says why there is none. */
qrt_status qrt_registry_find(const qrt_device *device, const qrt_op *op, qrt_tensor *const *inputs,
                             const qrt_backend_row **out);

bool qrt_registry_is_inexact(const qrt_backend *backend, const qrt_op *op,
                             qrt_tensor *const *inputs);

/* The row that ends the list stands for a missing one. */
const qrt_backend_row *qrt_registry_row_of(const qrt_backend *backend, const qrt_op *op);

/* True if the op has constants to pack or upload before the device can run it. */
bool qrt_registry_must_prepare(const qrt_device *device, const qrt_op *op);

#endif
