/* Which GPU takes each table of a group. */
#ifndef QRT_RUNTIME_SPREAD_TABLE_PLAN_H
#define QRT_RUNTIME_SPREAD_TABLE_PLAN_H

#include "ops/embedding.h"
#include "runtime/context.h"

#include <qrt/table_plan.h>

struct qrt_table_plan {
    size_t table_count;
    char *text;
    int gpus[]; /* For each table; -1 is the CPU. */
};

/* The GPUs that a plan may use. Bit and place N stand for "opencl:N". */
typedef struct qrt_gpu_set {
    uint64_t members;
    size_t count; /* The length of the arrays below. */
    qrt_device *devices[QRT_MAX_GPUS];
    uint64_t room[QRT_MAX_GPUS];
    double speed[QRT_MAX_GPUS];
} qrt_gpu_set;

static inline bool qrt_gpu_set_has(const qrt_gpu_set *set, size_t gpu)
{
    return set->members >> gpu & 1;
}

qrt_status qrt_check_lookups(double lookups, size_t table);

/* Plans for real tables. Those that a GPU already has stay there, and features that share rows stay
 * together. Unless told to spread, it prefers one GPU that has room for all. NULL `lookups` means
 * the same number for each. The caller holds every member's `prepare_lock`. */
qrt_status qrt_plan_group(const qrt_group_op *group, const double *lookups, const qrt_gpu_set *set,
                          bool must_spread, qrt_table_plan **out);

#endif
