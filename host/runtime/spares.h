/* Uses large buffers again, which saves page faults on the host and allocations on a device. */
#ifndef QRT_RUNTIME_SPARES_H
#define QRT_RUNTIME_SPARES_H

#include "core/buffer.h"

#define QRT_SPARE_BUFFERS 16
#define QRT_RECENT_SIZES 4

typedef struct qrt_spare {
    qrt_buffer *buffer;
    unsigned idle_requests; /* That have ended since it was handed out, up to QRT_PATIENCE. */
    bool is_reserved;       /* A warm-up has used it. */
} qrt_spare;

/* Starts as zeros. A buffer is free for use when only this list still holds it. */
typedef struct qrt_spares {
    qrt_spare items[QRT_SPARE_BUFFERS]; /* The least recently used comes first. */
    size_t count;
    size_t recent_sizes[QRT_RECENT_SIZES],
        next_size; /* Of very large buffers that were not kept. */
} qrt_spares;

/* A buffer of at least `bytes` on `device`, or on the host if that is NULL. */
qrt_status qrt_spares_get(qrt_spares *spares, qrt_device *device, size_t bytes, qrt_buffer **out);

bool qrt_spares_hold(const qrt_spares *spares, const qrt_buffer *buffer);

/* Ends a request, and lets go of buffers as core/demand.h describes. */
void qrt_spares_review(qrt_spares *spares, qrt_review review);

void qrt_spares_clear(qrt_spares *spares);

#endif
