/* cast on the host. */
#include "backends/cpu_launch/launch.h"
#include "core/loops.h"

/* An input with gaps between shorter runs is quicker to copy first. */
#define MIN_RUN 32

typedef struct cast_job {
    qrt_range_kernel kernel;
    qrt_cast_args args;
    qrt_loops plan;
} cast_job;

/* Units are the runs of the input, which follow each other in the output. */
static void cast_runs(const void *arg, size_t begin, size_t end)
{
    const cast_job *job = arg;
    const qrt_loop *down = &job->plan.loops[job->plan.rank - 2];
    const int64_t in_size = (int64_t)qrt_elem_bits(job->args.from) / 8;
    const size_t length = (size_t)down[1].length, bytes = length * qrt_elem_bits(job->args.to) / 8;
    qrt_cast_args run = job->args;
    for (int64_t row = (int64_t)begin % down->length; begin < end; row = 0) {
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(&job->plan, (int64_t)begin / down->length, at);
        for (; row < down->length && begin < end; row++, begin++) {
            run.x = (const char *)job->args.x +
                    (at[QRT_FROM] + row * down->strides[QRT_FROM]) * in_size;
            run.y = (char *)job->args.y + begin * bytes;
            job->kernel(&run, 0, length);
        }
    }
}

static qrt_status run_cast(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_range_kernel kernel = qrt_host_of(queue)->kernels.cast;
    const qrt_cast_args args = {x->data, y->data, (qrt_elem)x->dtype, (qrt_elem)y->dtype};
    if (qrt_form_same_strides(x, y)) {
        qrt_host_run_range(queue, &launch->work, kernel, &args, (size_t)x->count,
                           QRT_ELEMENT_GRAIN);
        return QRT_OK;
    }
    cast_job job = {.kernel = kernel, .args = args};
    qrt_plan_loops(y, x, NULL, &job.plan);
    qrt_host_run_range(queue, &launch->work, cast_runs, &job,
                       (size_t)(x->count / job.plan.loops[job.plan.rank - 1].length), 1);
    return QRT_OK;
}

static bool has_long_runs(const qrt_device *device, const qrt_op *op, const qrt_form *input)
{
    (void)op;
    qrt_form result;
    qrt_loops plan;
    if (!((const qrt_host_device *)device)->kernels.prepare_map || !input->count ||
        qrt_form_gapless_like(input, input->dtype, &result) != QRT_OK)
        return false;
    qrt_plan_loops(&result, input, NULL, &plan);
    const qrt_loop *across = &plan.loops[plan.rank - 1];
    return across->strides[QRT_FROM] == 1 && across->length >= MIN_RUN;
}

const qrt_kernel_entry qrt_host_cast_entry = {.run = run_cast, .also_reads = has_long_runs};
