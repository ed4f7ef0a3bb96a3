/* Tables that no one GPU has room for. "auto" spreads such a group over all GPUs, pools what fits
 * nowhere on the CPU, and runs them all at once. A table stays whole, so the bits never change. */
#ifndef QRT_TABLE_PLAN_H
#define QRT_TABLE_PLAN_H

#include <qrt/embedding.h>

QRT_BEGIN_DECLS

/* 85% of the device's memory. The rest is for tensors, and for other programs. */
#define QRT_DEFAULT_BUDGET UINT64_MAX

/* Limits the bytes that tables take on "opencl:N", or on each OpenCL device if `device` is NULL.
 * The budget is shared by all contexts that use the device. Tables that are already there stay. */
QRT_API qrt_status qrt_device_set_table_budget(qrt_context *context, const char *device,
                                               uint64_t bytes);

typedef struct qrt_table_plan qrt_table_plan;

typedef struct qrt_described_table {
    int64_t rows, dim;
    qrt_dtype dtype, scale_dtype; /* With the defaults of qrt_packed_params. */
    double lookups;               /* The mean number of lookups per sample. */
} qrt_described_table;

typedef struct qrt_described_gpu {
    uint64_t memory_bytes;
    uint64_t budget_bytes; /* 0 means the default. */
    double speed;          /* Relative to the other GPUs. 0 means 1. */
} qrt_described_gpu;

#define QRT_MAX_GPUS 64

/* Plans for any machine, from descriptions alone. It leaves as little traffic as it can to the CPU,
 * then evens out the GPUs' load. The same descriptions give the same plan. */
QRT_API qrt_status qrt_table_plan_create(const qrt_described_table *tables, size_t table_count,
                                         const qrt_described_gpu *gpus, size_t gpu_count,
                                         qrt_table_plan **out);

/* The plan that "auto" would follow now for a large batch of this group. It uploads nothing. */
QRT_API qrt_status qrt_table_group_plan(qrt_stream *stream, const qrt_op *group,
                                        qrt_table_plan **out);

/* Has "auto" spread the group even if one GPU could hold it. `lookups` gives each table's mean
 * lookups per sample; NULL leaves them to be counted in the first batch. Call it before the group
 * runs, since a table stays on the GPU that has it. */
QRT_API qrt_status qrt_table_group_spread(const qrt_op *group, const double *lookups);

/* The table's GPU, which is the N of "opencl:N", or -1 for the CPU or past the last table. */
QRT_API int qrt_table_plan_gpu(const qrt_table_plan *plan, size_t table);

/* A heading, and a line for each GPU and the CPU. Valid as long as the plan. */
QRT_API const char *qrt_table_plan_text(const qrt_table_plan *plan);

QRT_API void qrt_table_plan_release(qrt_table_plan *plan);

QRT_END_DECLS

#endif
