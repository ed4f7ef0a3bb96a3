/* One run of a table group on the host. */
#ifndef QRT_BACKENDS_CPU_LAUNCH_BAGS_H
#define QRT_BACKENDS_CPU_LAUNCH_BAGS_H

#include "backends/cpu_launch/launch.h"
#include "ops/embedding.h"

#define QRT_MAX_LONG_BAGS 64

typedef struct qrt_bag_job {
    const qrt_group_op *group;
    const qrt_kernels *kernels;
    qrt_bag_batch batch;
    int64_t bags_per_feature, bag_count;
    size_t task_count;
    char *out;
    size_t out_stride, out_size;
    uint32_t *records;
    /* The bags with more than one thread's share of the rows, in order. Each is split across all
     * threads. */
    const int64_t *long_bags;
    size_t long_count;
} qrt_bag_job;

/* Describes a run of one feature's bags, from `bag` on. `table` is filled in for it. */
qrt_bag_args qrt_describe_bags(const qrt_bag_job *job, int64_t bag, int64_t count,
                               qrt_bag_table *table);

/* Runs the kernel, and records its outcome for the feature of `bag`. False for bad data. */
bool qrt_pool_and_record(const qrt_bag_job *job, int64_t bag, const qrt_bag_args *args);

static inline int64_t qrt_bag_length(const qrt_bag_job *job, int64_t bag)
{
    return qrt_bag_start(&job->batch, bag + 1) - qrt_bag_start(&job->batch, bag);
}

/* Sets the job's long bags, which `list` holds. Returns the working memory that they need. */
size_t qrt_find_long_bags(qrt_bag_job *job, size_t threads, int64_t list[QRT_MAX_LONG_BAGS]);

void qrt_pool_long_bags(qrt_queue *queue, const qrt_bag_job *job, void *memory);

/* Runs a group whose rows are all in memory. */
qrt_status qrt_host_pool_bags(qrt_queue *queue, const qrt_launch *launch);

/* Runs a group with row sources: finds their rows, and then runs a group of tables in memory. */
qrt_status qrt_host_run_sourced_bags(qrt_queue *queue, const qrt_launch *launch);

#endif
