/* Launches the kernels of linear_4bit.cl. */
#include "ops/linear_4bit.h"

#include "backends/opencl/layers.h"
#include "cl_kernels/linear_4bit_layout.h"

#include <stdio.h>
#include <string.h>

extern const unsigned char qrt_cl_source_linear_4bit[];

/* Rows whose codes exceed this are processed in chunks. */
#define MAX_SCRATCH_BYTES ((size_t)64 << 20)

typedef struct prepared_layer {
    qrt_cached base;
    cl_mem weights, constants;
    qrt_cl_product_kind product;
} prepared_layer;

static void destroy(qrt_cached *cached)
{
    qrt_cl_free(((prepared_layer *)cached)->weights);
    qrt_cl_free(((prepared_layer *)cached)->constants);
    free(cached);
}

static qrt_status supports(const qrt_device *device, const qrt_op *op)
{
    const size_t bytes = qrt_4bit_strips_bytes((const qrt_linear_4bit_op *)op, QRT_4BIT_STRIP);
    if (bytes > device->info.max_buffer_bytes)
        return qrt_fail(QRT_ERR_MEMORY, "the weights take %zu bytes; a buffer of %s holds %" PRIu64,
                        bytes, device->info.name, (uint64_t)device->info.max_buffer_bytes);
    return QRT_OK;
}

static qrt_status upload(qrt_cl_device *device, const qrt_linear_4bit_op *op, prepared_layer *layer)
{
    const size_t outputs = (size_t)op->outputs, mapped = op->input_scale ? (size_t)op->inputs : 0;
    const size_t bytes = qrt_4bit_strips_bytes(op, QRT_4BIT_STRIP);
    const size_t constant_bytes = (outputs + 2 * mapped) * sizeof(float);
    uint32_t *strips = qrt_malloc(bytes + constant_bytes, 1);
    if (!strips)
        return QRT_ERR_MEMORY;
    qrt_pack_4bit_strips(op, QRT_4BIT_STRIP, strips);
    uint32_t *constants =
        memcpy(strips + bytes / sizeof *strips, op->bias, outputs * sizeof(float));
    if (mapped) {
        memcpy(constants + outputs, op->input_scale, mapped * sizeof(float));
        memcpy(constants + outputs + mapped, op->input_shift, mapped * sizeof(float));
    }
    qrt_status status = qrt_cl_alloc(device, bytes, strips, &layer->weights);
    if (status == QRT_OK)
        status = qrt_cl_alloc(device, constant_bytes, constants, &layer->constants);
    free(strips);
    return status;
}

static qrt_status prepare(qrt_queue *queue, const qrt_op *op, qrt_cached **out)
{
    qrt_cl_device *device = qrt_cl_device_of(queue);
    QRT_TRY(qrt_cl_try_assembly(queue));
    prepared_layer *layer = qrt_calloc(1, sizeof *layer);
    if (!layer)
        return QRT_ERR_MEMORY;
    layer->base.destroy = destroy;
    layer->product = device->has_product[QRT_CL_DP4A] ? QRT_CL_DP4A : QRT_CL_PORTABLE;
    const qrt_status status = upload(device, (const qrt_linear_4bit_op *)op, layer);
    if (status == QRT_OK)
        *out = &layer->base;
    else
        destroy(&layer->base);
    return status;
}

static qrt_status run_turn(qrt_queue *queue, const qrt_launch *launch, qrt_cl_4bit_call call,
                           cl_mem coded)
{
    const prepared_layer *layer = (const prepared_layer *)launch->prepared;
    const size_t tile_rows = call.rows == 1 ? 1 : QRT_4BIT_TILE_ROWS;
    qrt_cl_variant variant = {NULL, qrt_cl_source_linear_4bit, "quantize_groups", ""};
    snprintf(variant.options, sizeof variant.options, "-DROWS=%zu %s", tile_rows,
             qrt_cl_product_option(layer->product));
    const qrt_cl_arg coding[] = {QRT_CL_STRUCT(call),
                                 QRT_CL_ARG(cl_mem, launch->inputs[0]->buffer->memory),
                                 QRT_CL_ARG(cl_mem, layer->constants), QRT_CL_ARG(cl_mem, coded)};
    QRT_TRY(qrt_cl_launch(queue, &variant, coding, QRT_COUNTOF(coding),
                          (size_t)call.rows * call.groups));
    variant.kernel = "multiply_4bit";
    const qrt_cl_arg args[] = {
        QRT_CL_STRUCT(call),
        QRT_CL_ARG(cl_mem, coded),
        QRT_CL_ARG(cl_mem, layer->weights),
        QRT_CL_ARG(cl_mem, layer->constants),
        QRT_CL_ARG(cl_mem, launch->inputs[1] ? launch->inputs[1]->buffer->memory : NULL),
        QRT_CL_ARG(cl_mem, launch->output->buffer->memory)};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                         qrt_ceil_div(call.rows, tile_rows) *
                             qrt_ceil_div(call.outputs, QRT_4BIT_STRIP) *
                             qrt_cl_device_of(queue)->group_size);
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_linear_4bit_op *op = (const qrt_linear_4bit_op *)launch->op;
    const qrt_tensor *residual = launch->inputs[1];
    qrt_cl_4bit_call call = {.x_at = (size_t)launch->inputs[0]->offset / sizeof(float),
                             .residual_at = residual ? (size_t)residual->offset / sizeof(float) : 0,
                             .y_at = (size_t)launch->output->offset / sizeof(float),
                             .inputs = (uint32_t)op->inputs,
                             .outputs = (uint32_t)op->outputs,
                             .groups = (uint32_t)op->groups,
                             .group_size = (uint32_t)op->group_size,
                             .has_residual = residual != NULL,
                             .relu = op->relu,
                             .maps_inputs = op->input_scale != NULL};
    const size_t rows = (size_t)launch->output->info.count / call.outputs;
    const size_t pitch = (size_t)call.groups * (call.group_size + 2 * sizeof(float));
    const size_t room = QRT_MIN(MAX_SCRATCH_BYTES, queue->device->info.max_buffer_bytes);
    const size_t turn = QRT_MIN(rows, QRT_MAX(room / pitch, 1));
    cl_mem coded;
    QRT_TRY(qrt_cl_scratch(queue, turn * pitch, &coded));
    for (size_t first = 0; first < rows; first += turn) {
        call.rows = (uint32_t)QRT_MIN(turn, rows - first);
        QRT_TRY(run_turn(queue, launch, call, coded));
        call.x_at += turn * call.inputs;
        call.residual_at += turn * call.outputs;
        call.y_at += turn * call.outputs;
    }
    return QRT_OK;
}

const qrt_kernel_entry qrt_cl_linear_4bit_entry = {supports, prepare, .run = run};
