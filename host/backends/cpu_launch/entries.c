/* The scalar kernels, and the ops that are one kernel over a range. */
#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/lines.h"
#include "cpu_kernels/pointwise.h"
#include "ops/channel_map.h"
#include "ops/embedding.h"
#include "ops/packing.h"

#define SAME(a, b) ((int)(a) == (int)(b))
_Static_assert(SAME(QRT_F32, QRT_FLOAT32) && SAME(QRT_F16, QRT_FLOAT16) &&
                   SAME(QRT_BF16, QRT_BFLOAT16) && SAME(QRT_F64, QRT_FLOAT64) &&
                   SAME(QRT_U8, QRT_UINT8) && SAME(QRT_I8, QRT_INT8) && SAME(QRT_I32, QRT_INT32) &&
                   SAME(QRT_I64, QRT_INT64) && SAME(QRT_U4, QRT_UINT4) && SAME(QRT_U2, QRT_UINT2) &&
                   SAME(QRT_B8, QRT_BOOL),
               "qrt_elem must have the values of qrt_dtype");
_Static_assert(SAME(QRT_SUM, QRT_POOL_SUM) && SAME(QRT_MEAN, QRT_POOL_MEAN) &&
                   SAME(QRT_MAXIMUM, QRT_POOL_MAX),
               "qrt_pool must have the values of qrt_pooling");

const qrt_kernels qrt_scalar_kernels = {
    .bags = qrt_bags_scalar,
    .bmm = qrt_bmm_scalar,
    .quantize = qrt_quantize_scalar,
    .excess = qrt_excess_scalar,
    .dequantize = qrt_dequantize_scalar,
    .batch_norm = qrt_batch_norm_scalar,
    .cast = qrt_cast_scalar,
    .map = qrt_map_scalar,
    .pool = qrt_pool_scalar,
    .select = qrt_select_scalar,
    .resize = qrt_resize_scalar,
    .reduce = qrt_reduce_scalar,
    .cumsum = qrt_cumsum_scalar,
    .softmax = qrt_softmax_scalar,
    .layer_norm = qrt_layer_norm_scalar,
    .row_range = qrt_row_range_scalar,
    .pack_rows = qrt_pack_rows_scalar,
    .scale_channels = qrt_scale_channels_scalar,
    .value_range = qrt_value_range_scalar,
    .histogram = qrt_histogram_scalar,
    .count_ends = qrt_count_ends_scalar,
};

static qrt_status run_channel_map(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_channel_op *op = (const qrt_channel_op *)launch->op;
    const qrt_kernels *kernels = &qrt_host_of(queue)->kernels;
    const qrt_tensor_info *x = &launch->inputs[0]->info;
    atomic_bool clipped = false;
    const qrt_channel_args args = {.x = x->data,
                                   .y = launch->output->info.data,
                                   .codes = (qrt_elem)op->dtype,
                                   .channels = op->factors.count,
                                   .run = (size_t)qrt_channel_run(op, x),
                                   .factors = op->factors.items,
                                   .terms = op->terms.items,
                                   .in_zero_point = op->in_qparams.zero_point,
                                   .out_zero_point = op->base.out_qparams.zero_point,
                                   .lowest = qrt_channel_op_lowest(op),
                                   .fits_int32 = op->fits_int32,
                                   .clipped = op->checked ? &clipped : NULL};
    qrt_range_kernel kernel = kernels->batch_norm;
    if (op->base.type == &qrt_scale_channels_class)
        kernel = kernels->scale_channels;
    else if (op->base.type != &qrt_batch_norm_class)
        kernel = op->base.type == &qrt_quantize_class ? kernels->quantize : kernels->dequantize;
    qrt_host_run_range(queue, &launch->work, kernel, &args, (size_t)x->count, QRT_ELEMENT_GRAIN);
    if (clipped)
        qrt_host_check_samples(queue, launch);
    return QRT_OK;
}

static qrt_status run_row_range(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *weights = &launch->inputs[0]->info;
    const qrt_rows_args args = {.weights = weights->data,
                                .dim = (size_t)weights->shape[1],
                                .ranges = launch->output->info.data};
    qrt_host_run_range(queue, &launch->work, qrt_host_of(queue)->kernels.row_range, &args,
                       (size_t)weights->shape[0], 1);
    return QRT_OK;
}

static qrt_status run_pack_rows(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_pack_op *op = (const qrt_pack_op *)launch->op;
    const qrt_tensor_info *weights = &launch->inputs[0]->info;
    const qrt_rows_args args = {.weights = weights->data,
                                .dim = (size_t)weights->shape[1],
                                .packed = launch->output->info.data,
                                .stride = (size_t)launch->output->info.shape[1],
                                .codes = (qrt_elem)op->dtype,
                                .half_params = op->scale_dtype == QRT_FLOAT16,
                                .search = op->rounding == QRT_ROUNDING_MSE};
    qrt_host_run_range(queue, &launch->work, qrt_host_of(queue)->kernels.pack_rows, &args,
                       (size_t)weights->shape[0], 1);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_channel_map_entry = {.run = run_channel_map};
const qrt_kernel_entry qrt_host_quantize_entry = {.run = run_channel_map};
const qrt_kernel_entry qrt_host_row_range_entry = {.run = run_row_range};
const qrt_kernel_entry qrt_host_pack_rows_entry = {.run = run_pack_rows};
