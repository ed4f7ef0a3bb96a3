/* Reuses large buffers, which saves page faults on the host and allocations on a device. */
#ifndef QRT_RUNTIME_STREAM_BUFFER_POOL_H
#define QRT_RUNTIME_STREAM_BUFFER_POOL_H

#include "core/buffer.h"

#define QRT_POOLED_BUFFERS 16
#define QRT_RECENT_SIZES 4

typedef struct qrt_pooled_buffer {
    qrt_buffer *buffer;
    unsigned idle_requests; /* Requests ended since it was handed out, up to QRT_PATIENCE. */
    bool is_reserved;       /* A warm-up has used it. */
} qrt_pooled_buffer;

/* Starts as zeros. A buffer is free for use when only this list still holds it. */
typedef struct qrt_buffer_pool {
    qrt_pooled_buffer items[QRT_POOLED_BUFFERS]; /* The least recently used comes first. */
    size_t count;
    size_t recent_sizes[QRT_RECENT_SIZES],
        next_size; /* A ring of the sizes of very large buffers that were not kept. */
} qrt_buffer_pool;

/* A buffer of at least `bytes` on `device`, or on the host if that is NULL. */
qrt_status qrt_buffer_pool_get(qrt_buffer_pool *spares, qrt_device *device, size_t bytes,
                               qrt_buffer **out);

bool qrt_buffer_pool_holds(const qrt_buffer_pool *spares, const qrt_buffer *buffer);

/* Ends a request, and lets go of buffers as core/demand.h describes. */
void qrt_buffer_pool_review(qrt_buffer_pool *spares, qrt_review review);

void qrt_buffer_pool_clear(qrt_buffer_pool *spares);

#endif
