/* Launches the kernels of lines.cl. */
#include "backends/opencl/opencl.h"
#include "backends/totals.h"

/* A tensor's first element, or a place in the scratch. */
typedef struct place {
    cl_mem memory;
    size_t offset;
} place;

static place place_of(const qrt_tensor *tensor)
{
    return (place){tensor->buffer->memory, (size_t)tensor->offset};
}

#define MAX_OWN_ARGS 6

typedef struct lines_launch {
    const char *kernel;
    place x, y;
    size_t items_per_line;
    const qrt_cl_arg *own_args; /* Arguments after those that all the kernels take. */
    size_t own_count;
} lines_launch;

static qrt_status start(qrt_queue *queue, const qrt_lines *lines, qrt_dtype dtype, lines_launch l)
{
    enum { SHARED_ARGS = 7 };
    const size_t count = lines->outer * lines->inner;
    const cl_long4 shape = {
        {(cl_long)lines->length, (cl_long)lines->inner, lines->outer_stride, lines->step}};
    qrt_cl_arg args[SHARED_ARGS + MAX_OWN_ARGS] = {
        QRT_CL_ARG(cl_mem, l.x.memory), QRT_CL_ARG(cl_ulong, l.x.offset),
        QRT_CL_ARG(cl_mem, l.y.memory), QRT_CL_ARG(cl_ulong, l.y.offset),
        QRT_CL_ARG(cl_ulong, count),    QRT_CL_STRUCT(shape),
        QRT_CL_ARG(cl_uint, dtype),
    };
    for (size_t i = 0; i < l.own_count; i++)
        args[SHARED_ARGS + i] = l.own_args[i];
    const qrt_cl_variant variant =
        qrt_cl_typed_variant(qrt_cl_source_lines, l.kernel, dtype == QRT_FLOAT64);
    return qrt_cl_launch(queue, &variant, args, SHARED_ARGS + l.own_count,
                         count * l.items_per_line);
}

/* The scratch holds the totals of the blocks, and then the input if that has to be gathered. */
static qrt_status reduce(qrt_queue *queue, const qrt_launch *launch, const qrt_lines *lines,
                         const qrt_form *gathered)
{
    const qrt_lines_op *op = (const qrt_lines_op *)launch->op;
    const size_t blocks = QRT_MAX(qrt_ceil_div(lines->length, QRT_TOTAL_BLOCK), 1);
    const size_t total_bytes = blocks > 1 ? blocks * qrt_form_bytes(&launch->output->info) : 0;
    place x = place_of(launch->inputs[0]), y = place_of(launch->output), totals = {0};
    if (total_bytes || gathered)
        QRT_TRY(qrt_cl_scratch(queue, total_bytes + (gathered ? qrt_form_bytes(gathered) : 0),
                               &totals.memory));
    if (gathered) {
        qrt_buffer buffer = {.device = queue->device, .memory = totals.memory};
        const qrt_tensor copy = {
            .info = *gathered, .buffer = &buffer, .offset = (int64_t)total_bytes};
        QRT_TRY(qrt_cl_copy(queue, launch->inputs[0], &copy));
        x = place_of(&copy);
    }
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_uint, qrt_total_of(op)), QRT_CL_ARG(cl_ulong, blocks)};
    QRT_TRY(start(queue, lines, op->dtype,
                  (lines_launch){"reduce_blocks", x, blocks > 1 ? totals : y, blocks, args,
                                 QRT_COUNTOF(args)}));
    if (blocks == 1)
        return QRT_OK;
    return start(queue, lines, op->dtype,
                 (lines_launch){"join_blocks", totals, y, 1, args, QRT_COUNTOF(args)});
}

static qrt_status run_lines(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_lines_op *op = (const qrt_lines_op *)launch->op;
    const qrt_tensor *x = launch->inputs[0], *weight = launch->inputs[1], *bias = launch->inputs[2];
    qrt_lines lines;
    qrt_form gathered;
    const bool in_place = qrt_plan_lines(launch->op, &x->info, &lines, &gathered);
    if (op->reduces)
        return reduce(queue, launch, &lines, in_place ? NULL : &gathered);
    const qrt_cl_arg norm_args[MAX_OWN_ARGS] = {
        QRT_CL_TENSOR(weight ? weight : x, 4),
        QRT_CL_TENSOR(bias ? bias : x, 4),
        QRT_CL_ARG(cl_uint, (weight ? 1 : 0) | (bias ? 2 : 0)),
        QRT_CL_ARG(cl_float, op->eps),
    };
    /* These kernels have the names of their ops. */
    return start(queue, &lines, op->dtype,
                 (lines_launch){op->base.type->name, place_of(x), place_of(launch->output), 1,
                                norm_args,
                                op->base.type == &qrt_layer_norm_class ? MAX_OWN_ARGS : 0});
}

const qrt_kernel_entry qrt_cl_lines_entry = {.run = run_lines};
