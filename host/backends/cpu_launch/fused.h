/* Runs a layer's fused ops on its blocks of rows, while those are in the cache. */
#ifndef QRT_BACKENDS_CPU_LAUNCH_FUSED_H
#define QRT_BACKENDS_CPU_LAUNCH_FUSED_H

#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/dense.h"
#include "cpu_kernels/lines.h"
#include "cpu_kernels/pointwise.h"

typedef struct qrt_fused_map {
    qrt_map_args args;
    qrt_planes whole; /* Over all the rows and columns of the layer's output. */
} qrt_fused_map;

typedef struct qrt_fused_job {
    qrt_dense_hooks hooks;
    const qrt_kernels *kernels;
    const int32_t *row_map;
    qrt_lines_args norm;
    qrt_fused_map maps[QRT_MAX_FUSED_MAPS];
    size_t map_count, element_bytes;
} qrt_fused_job;

/* Each sets one of the job's hooks. The job starts as zeros. */
void qrt_fuse_norm(qrt_queue *queue, const qrt_fused_ops *ops, const qrt_dense_args *layer,
                   qrt_fused_job *job);
void qrt_fuse_maps(qrt_queue *queue, const qrt_fused_ops *ops, const qrt_dense_args *layer,
                   qrt_fused_job *job);

/* Each runs over whole tensors instead, for a layer that cannot call hooks. `ops` may be NULL. */
qrt_status qrt_run_norm_apart(qrt_queue *queue, const qrt_fused_ops *ops);
qrt_status qrt_run_maps_apart(qrt_queue *queue, const qrt_fused_ops *ops);

#endif
