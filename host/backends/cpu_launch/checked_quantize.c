/* Finds out whether a checked quantize has clipped any sample too far. */
#include "ops/checked_quantize.h"

#include "backends/cpu_launch/launch.h"

typedef struct check_job {
    const qrt_kernels *kernels;
    qrt_sample_check check;
    const float *x;
    atomic_bool refuses;
} check_job;

static void check_samples(const void *arg, size_t begin, size_t end)
{
    check_job *job = (check_job *)arg;
    const qrt_sample_check *check = &job->check;
    const qrt_excess_args args = {check->inverse_scale, check->least_steps, check->most_steps,
                                  QRT_REFUSED_EXCESS};
    for (size_t sample = begin; sample < end; sample++) {
        uint64_t squares = 0;
        for (size_t r = 0; r < check->runs; r++) {
            const qrt_excess excess = job->kernels->excess(
                &args, job->x + (r * check->samples + sample) * check->run, check->run);
            squares += excess.squares;
            if (excess.reaches_limit || squares > check->most_squares) {
                job->refuses = true;
                return;
            }
        }
    }
}

void qrt_host_check_samples(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info;
    check_job job = {&qrt_host_of(queue)->kernels, qrt_sample_check_of(launch->op, x), x->data,
                     false};
    qrt_host_run_range(queue, &launch->work, check_samples, &job, job.check.samples, 1);
    if (job.refuses)
        queue->records[launch->first_record] = 1;
}
