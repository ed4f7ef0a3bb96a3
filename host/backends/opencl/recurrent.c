/* Launches the kernel of recurrent.cl. */
#include "ops/recurrent.h"

#include "backends/opencl/opencl.h"

#include <stdio.h>
#include <string.h>

extern const unsigned char qrt_cl_source_recurrent[];

typedef struct prepared_layer {
    qrt_cached base;
    qrt_cl_variant variant;
    cl_mem weights, factors;
} prepared_layer;

static void destroy(qrt_cached *cached)
{
    qrt_cl_free(((prepared_layer *)cached)->weights);
    qrt_cl_free(((prepared_layer *)cached)->factors);
    free(cached);
}

/* The weights are transposed, so that neighbouring work-items read neighbouring ones. */
static qrt_status upload(qrt_cl_device *device, const qrt_recurrent_op *op, prepared_layer *to)
{
    const qrt_dense_op *product = (const qrt_dense_op *)op->product;
    const qrt_weights_info *w = &op->weights->info;
    const size_t size = qrt_dtype_bytes(w->dtype), width = (size_t)w->outputs;
    const size_t hidden = (size_t)w->inputs, floats = width * sizeof(float);
    char *staged = qrt_malloc(width, QRT_MAX(hidden * size, 2 * sizeof(float)));
    if (!staged)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < width * hidden; i++)
        memcpy(staged + (i % hidden * width + i / hidden) * size,
               (const char *)w->values + i * size, size);
    qrt_status status = qrt_cl_alloc(device, width * hidden * size, staged, &to->weights);
    memcpy(staged, product->alpha, floats);
    memcpy(staged + floats, product->beta, floats);
    if (status == QRT_OK)
        status = qrt_cl_alloc(device, 2 * floats, staged, &to->factors);
    free(staged);
    return status;
}

static qrt_status prepare(qrt_queue *queue, const qrt_op *base, qrt_cached **out)
{
    const qrt_recurrent_op *op = (const qrt_recurrent_op *)base;
    prepared_layer *prepared = qrt_calloc(1, sizeof *prepared);
    if (!prepared)
        return QRT_ERR_MEMORY;
    prepared->base.destroy = destroy;
    prepared->variant = (qrt_cl_variant){NULL, qrt_cl_source_recurrent, "recur", ""};
    snprintf(prepared->variant.options, sizeof prepared->variant.options, "%s%s",
             op->weights->info.dtype == QRT_INT8 ? "-DCODES " : "",
             op->cell == QRT_CELL_GRU_RESET_FIRST ? "-DRESET_FIRST" : "");
    const qrt_status status = upload(qrt_cl_device_of(queue), op, prepared);
    if (status == QRT_OK)
        *out = &prepared->base;
    else
        destroy(&prepared->base);
    return status;
}

static cl_long4 form_of(const qrt_recurrent_op *op, const qrt_tensor *tensor)
{
    if (!tensor)
        return (cl_long4){{-1}};
    const qrt_step_strides strides = qrt_step_strides_of(op, &tensor->info);
    return (cl_long4){{tensor->offset / (int64_t)sizeof(float), strides.step, strides.sample}};
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_recurrent_op *op = (const qrt_recurrent_op *)launch->op;
    const prepared_layer *prepared = (const prepared_layer *)launch->prepared;
    const qrt_tensor *y = launch->output, *state = launch->inputs[QRT_RECURRENT_STATE];
    const qrt_tensor *lengths = launch->inputs[QRT_RECURRENT_LENGTHS];
    const int64_t steps = y->info.shape[op->batch_first] - op->states;
    const qrt_tensor *x = steps ? launch->inputs[0] : y; /* An empty input may have no memory. */
    const size_t batch = (size_t)y->info.shape[!op->batch_first];
    cl_mem sums, records;
    QRT_TRY(qrt_cl_scratch(queue, batch * (size_t)((op->gates + 1) * op->hidden) * sizeof(float),
                           &sums));
    QRT_TRY(qrt_cl_records(queue, &records));
    const cl_long4 x_form = form_of(op, x), state_form = form_of(op, state),
                   y_form = form_of(op, y);
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, x->buffer->memory),
        QRT_CL_STRUCT(x_form),
        QRT_CL_ARG(cl_mem, (state ? state : y)->buffer->memory),
        QRT_CL_STRUCT(state_form),
        QRT_CL_ARG(cl_mem, y->buffer->memory),
        QRT_CL_STRUCT(y_form),
        QRT_CL_TENSOR(lengths ? lengths : y, 1),
        QRT_CL_ARG(cl_uint, lengths ? lengths->info.dtype : QRT_DTYPE_DEFAULT),
        QRT_CL_ARG(cl_mem, prepared->weights),
        QRT_CL_ARG(cl_mem, prepared->factors),
        QRT_CL_ARG(cl_mem, sums),
        QRT_CL_ARG(cl_ulong, batch),
        QRT_CL_ARG(cl_uint, steps),
        QRT_CL_ARG(cl_uint, op->hidden),
        QRT_CL_ARG(cl_uint, op->gates),
        QRT_CL_ARG(cl_uint, op->cell),
        QRT_CL_ARG(cl_uint, op->reverse),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
    };
    return qrt_cl_launch(queue, &prepared->variant, args, QRT_COUNTOF(args),
                         batch * qrt_cl_device_of(queue)->group_size);
}

const qrt_kernel_entry qrt_cl_recurrent_entry = {.prepare = prepare, .run = run};
