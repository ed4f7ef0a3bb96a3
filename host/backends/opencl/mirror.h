/* A mirror is a device's copy of a table's rows or mapping, padded for aligned wide loads. */
#ifndef QRT_BACKENDS_OPENCL_MIRROR_H
#define QRT_BACKENDS_OPENCL_MIRROR_H

#include "backends/opencl/opencl.h"
#include "cl_kernels/bag_layout.h"
#include "ops/embedding.h"

typedef struct qrt_cl_mirror {
    qrt_cached base;
    /* One buffer, which it may share, or else several of its own with 2^shift rows each. */
    cl_mem segments[QRT_MAX_SEGMENTS];
    struct qrt_cl_slab *slab; /* The shared one, or NULL. */
    size_t segment_count, offset;
    unsigned shift;
    size_t stride, params_at, bytes;
    size_t own_bytes; /* `bytes` if its buffers are its own. */
} qrt_cl_mirror;

static inline const qrt_cl_mirror *qrt_cl_mirror_of(const qrt_rows *rows, const qrt_device *device)
{
    return (const qrt_cl_mirror *)qrt_cache_find(&rows->mirrors, device);
}

/* Mirrors whatever the group lacks, in as few buffers as it can, so that one launch reaches all. */
qrt_status qrt_cl_mirror_group(qrt_queue *queue, const qrt_group_op *group);

#endif
