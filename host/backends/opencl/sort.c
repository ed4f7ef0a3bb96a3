/* Launches the kernels of sort.cl. */
#include "ops/sort.h"

#include "backends/opencl/opencl.h"

extern const unsigned char qrt_cl_source_sort[];

/* Every pair of values is compared within a first run, so it is no longer than this. */
#define MAX_FIRST_SPAN 64

enum { LINES, LENGTH, KEPT, INNER };
enum { SPAN, RUNS, SLOTS, OFFSET };

static cl_ulong4 runs_of(const cl_ulong4 *shape, size_t span, size_t offset)
{
    return (cl_ulong4){
        {span, qrt_ceil_div(shape->s[LENGTH], span), QRT_MIN(span, shape->s[KEPT]), offset}};
}

static size_t pairs_of(const cl_ulong4 *shape, cl_ulong4 runs)
{
    return shape->s[LINES] * runs.s[RUNS] * runs.s[SLOTS];
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_sort_op *op = (const qrt_sort_op *)launch->op;
    const qrt_tensor *x = launch->inputs[0], *y = launch->output;
    const qrt_along_axis view = qrt_view_along(&x->info, op->axis);
    const cl_ulong4 shape = {{view.outer * view.inner, view.length,
                              qrt_view_along(&y->info, op->axis).length, view.inner}};
    size_t span = 1, half = 1; /* The merges go back and forth between the halves of the scratch. */
    while (span < QRT_MIN(view.length, MAX_FIRST_SPAN) &&
           qrt_cl_device_of(queue)->group_size % (2 * span) == 0)
        span *= 2;
    for (size_t each = span; each < view.length; each *= 2)
        half = QRT_MAX(half, pairs_of(&shape, runs_of(&shape, each, 0)));
    cl_mem scratch;
    QRT_TRY(qrt_cl_scratch(queue, 2 * half * sizeof(cl_long2), &scratch));

    cl_ulong4 runs = runs_of(&shape, span, 0);
#define SHARED_ARGS                                                                                \
    QRT_CL_TENSOR(y, sizeof(int64_t)), QRT_CL_ARG(cl_mem, scratch), QRT_CL_STRUCT(shape),          \
        QRT_CL_STRUCT(runs)
    const qrt_cl_arg rank_args[] = {SHARED_ARGS, QRT_CL_TENSOR(x, 1),
                                    QRT_CL_ARG(cl_uint, x->info.dtype),
                                    QRT_CL_ARG(cl_uint, op->descending)};
    QRT_TRY(qrt_cl_launch(queue, &(qrt_cl_variant){NULL, qrt_cl_source_sort, "rank_runs", ""},
                          rank_args, QRT_COUNTOF(rank_args), shape.s[LINES] * runs.s[RUNS] * span));
    while (runs.s[RUNS] > 1) {
        const cl_ulong4 from = runs;
        runs = runs_of(&shape, 2 * from.s[SPAN], half - from.s[OFFSET]);
        const qrt_cl_arg args[] = {SHARED_ARGS, QRT_CL_STRUCT(from)};
        QRT_TRY(qrt_cl_launch(queue, &(qrt_cl_variant){NULL, qrt_cl_source_sort, "merge_runs", ""},
                              args, QRT_COUNTOF(args), pairs_of(&shape, from)));
    }
    return QRT_OK;
}

const qrt_kernel_entry qrt_cl_sort_entry = {.run = run, .emulates_float64 = true};
