/* The context's devices, and their names. */
#ifndef QRT_RUNTIME_CONTEXT_H
#define QRT_RUNTIME_CONTEXT_H

#include "backends/backend.h"

#define QRT_MAX_DEVICES 66
enum { QRT_REFERENCE_INDEX, QRT_CPU_INDEX, QRT_FIRST_OPENCL_INDEX };

struct qrt_context {
    qrt_refs refs;
    qrt_device *devices[QRT_MAX_DEVICES];
    atomic_size_t device_count; /* 0 until the OpenCL drivers have been asked. */
    pthread_mutex_t discovery_lock;
    qrt_device *forced; /* From QRT_DEVICE, or NULL. */
};

/* Looks up "reference", "cpu" or "opencl:N". The context keeps the reference. */
qrt_status qrt_context_device(qrt_context *context, const char *name, qrt_device **out);

#endif
