/* Launches the kernel of channel_map.cl. */
#include "ops/channel_map.h"

#include "backends/opencl/opencl.h"

#include <stdio.h>

typedef struct prepared_map {
    qrt_cached base;
    qrt_cl_variant variant;
    size_t lanes;
    cl_mem constants;
} prepared_map;

static size_t terms_at(const qrt_channel_op *map)
{
    return (size_t)((const float *)map->terms.items - (const float *)map->factors.items);
}

static void destroy(qrt_cached *cached)
{
    qrt_cl_free(((prepared_map *)cached)->constants);
    free(cached);
}

qrt_status qrt_cl_prepare_channel_map(qrt_queue *queue, const qrt_op *op, qrt_cached **out)
{
    const qrt_channel_op *map = (const qrt_channel_op *)op;
    prepared_map *prepared = qrt_calloc(1, sizeof *prepared);
    if (!prepared)
        return QRT_ERR_MEMORY;
    const bool normalizes = op->type == &qrt_batch_norm_class;
    const char *direction = op->type == &qrt_quantize_class ? "QUANTIZE" : "DEQUANTIZE";
    if (op->type == &qrt_scale_channels_class)
        direction = "SCALE";
    prepared->base.destroy = destroy;
    prepared->lanes = normalizes && qrt_dtype_bytes(map->dtype) == 1 ? 16 : 4;
    prepared->variant = (qrt_cl_variant){NULL, qrt_cl_source_channel_map, "map_channels", ""};
    snprintf(prepared->variant.options, sizeof prepared->variant.options,
             "-D%s -DCODES=%d -DLANES=%zu", normalizes ? "NORMALIZE" : direction, (int)map->dtype,
             prepared->lanes);
    const size_t bytes = 2 * terms_at(map) * sizeof(float);
    const qrt_status status =
        qrt_cl_alloc(qrt_cl_device_of(queue), bytes, map->factors.items, &prepared->constants);
    if (status == QRT_OK)
        *out = &prepared->base;
    else
        free(prepared);
    return status;
}

qrt_status qrt_cl_run_channel_map(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_channel_op *map = (const qrt_channel_op *)launch->op;
    const prepared_map *prepared = (const prepared_map *)launch->prepared;
    const qrt_tensor *x = launch->inputs[0];
    const size_t count = (size_t)x->info.count, run = (size_t)qrt_channel_run(map, &x->info);
    const size_t channels = map->factors.count, lanes = prepared->lanes;

    size_t items = (size_t)QRT_MAX(queue->device->info.compute_units, 1) *
                   (size_t)qrt_tuned(&queue->device->tuning, QRT_TUNE_CHANNEL_MAP_ITEMS);
    if (run < lanes)
        items = qrt_round_up(items, run * channels);
    items = QRT_MIN(items, qrt_ceil_div(count, lanes));
    const cl_int4 points = {{map->in_qparams.zero_point, map->base.out_qparams.zero_point,
                             qrt_channel_op_lowest(map), 0}};
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(launch->output, 1),
        QRT_CL_ARG(cl_ulong, count),
        QRT_CL_ARG(cl_ulong, run),
        QRT_CL_ARG(cl_uint, channels),
        QRT_CL_ARG(cl_ulong, items),
        QRT_CL_ARG(cl_mem, prepared->constants),
        QRT_CL_ARG(cl_ulong, terms_at(map)),
        QRT_CL_STRUCT(points),
        QRT_CL_ARG(cl_ulong, items * lanes % run),
        QRT_CL_ARG(cl_uint, items * lanes / run % channels),
    };
    return qrt_cl_launch(queue, &prepared->variant, args, QRT_COUNTOF(args), items);
}

const qrt_kernel_entry qrt_cl_channel_map_entry = {.prepare = qrt_cl_prepare_channel_map,
                                                   .run = qrt_cl_run_channel_map};
