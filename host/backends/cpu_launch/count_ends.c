/* Shares out the counting of the codes at the ends of their range. */
#include "backends/cpu_launch/launch.h"

typedef struct count_job {
    size_t (*kernel)(const qrt_count_args *args);
    qrt_count_args args;
    size_t code_bytes;
    _Atomic uint64_t found;
} count_job;

/* Takes a range of the rows, or of the codes if there is only one row. */
static void count_part(const void *arg, size_t begin, size_t end)
{
    count_job *job = (count_job *)arg;
    qrt_count_args part = job->args;
    const bool by_rows = part.rows > 1;
    part.x = (const char *)part.x + begin * (by_rows ? part.pitch : 1) * job->code_bytes;
    *(by_rows ? &part.rows : &part.length) = end - begin;
    const size_t found = job->kernel(&part);
    if (found)
        job->found += found;
}

uint64_t qrt_host_count_ends(qrt_queue *queue, const qrt_end_count *count)
{
    const qrt_tensor_info *codes = &count->codes->info;
    const size_t size = qrt_dtype_bytes(codes->dtype);
    count_job job = {.kernel = qrt_host_of(queue)->kernels.count_ends,
                     .args = {(const char *)codes->data + count->first * size,
                              (qrt_elem)codes->dtype,
                              count->rows,
                              count->length,
                              count->pitch,
                              {count->ends[0], count->ends[1]}},
                     .code_bytes = size};
    const qrt_work work = {.bytes = (double)(count->rows * count->length * size)};
    qrt_host_run_range(queue, &work, count_part, &job,
                       count->rows > 1 ? count->rows : count->length, 1);
    return job.found;
}
