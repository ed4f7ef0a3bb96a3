/* A buffer is the memory that tensors view. */
#ifndef QRT_CORE_BUFFER_H
#define QRT_CORE_BUFFER_H

#include "core/device.h"

struct qrt_buffer {
    qrt_refs refs;
    qrt_device *device; /* NULL for host memory. */
    void *memory;       /* A host address, or the device's handle. */
    size_t bytes;
    bool owns_host_memory;
    void (*release)(void *user);
    void *user;
};

qrt_status qrt_buffer_create(qrt_device *device, size_t bytes, qrt_buffer **out);

/* Borrows host memory, or retains a device's. */
qrt_status qrt_buffer_wrap(qrt_device *device, void *memory, qrt_buffer **out);

qrt_buffer *qrt_buffer_retain(const qrt_buffer *buffer);
void qrt_buffer_release(qrt_buffer *buffer);

#endif
