/* Chooses and launches the kernels of a linear or convolution layer. */
#include "backends/opencl/layers.h"

#include <stdio.h>
#include <string.h>

/* Scratch holds this much of the im2col input and the sums, or else one pixel's. */
#define SLAB_BYTES ((size_t)128 << 20)
/* The kernels count pixels and channels in 32 bits, and CLBlast counts floats so. */
#define MAX_COUNTED ((int64_t)INT32_MAX)
#define MAX_PIXEL_FLOATS ((int64_t)1 << 24)
/* The work-items that share a sum in dot_rows_f32. */
#define ITEMS_PER_DOT ((size_t)8)

typedef struct prepared_layer {
    qrt_cached base;
    const qrt_cl_weights *weights;
    cl_mem constants;
    size_t map_at; /* Where input_scale and input_shift start, in fours of floats; 0 if absent. */
    qrt_cl_product_kind product, largest_tiles_product;
} prepared_layer;

/* One run, or a slab of its pixels. */
typedef struct layer_run {
    qrt_queue *queue;
    const prepared_layer *layer;
    const qrt_weights_info *weights;
    cl_mem x, residual, y;
    qrt_cl_source source;
    qrt_cl_result result;
} layer_run;

static qrt_status supports_layer(const qrt_device *device, const qrt_op *op)
{
    const qrt_weights_info *w = &((const qrt_dense_op *)op)->weights->info;
    const double bytes = qrt_cl_weights_bytes(w);
    const double most = (double)QRT_MIN(device->info.max_buffer_bytes, (uint64_t)MAX_COUNTED);
    if (bytes > most)
        return qrt_fail(QRT_ERR_UNSUPPORTED, "the weights take %.0f bytes; %s allows %.0f", bytes,
                        device->info.name, most);
    const int64_t values = w->groups * w->depth + w->outputs;
    if (values > MAX_PIXEL_FLOATS)
        return qrt_fail(QRT_ERR_UNSUPPORTED,
                        "a pixel reads and writes %" PRId64 " values; %s allows %" PRId64, values,
                        device->info.name, MAX_PIXEL_FLOATS);
    return QRT_OK;
}

static void destroy(qrt_cached *cached)
{
    qrt_cl_free(((prepared_layer *)cached)->constants);
    free(cached);
}

/* alpha, beta, and then any input_scale and input_shift interleaved, each padded to a multiple of
 * four. */
static qrt_status upload_constants(qrt_cl_device *device, const qrt_dense_op *op,
                                   prepared_layer *layer)
{
    const size_t outputs = (size_t)op->weights->info.outputs;
    const size_t betas = qrt_round_up(outputs, 4), inputs = op->input_scale.count;
    const size_t count = 2 * (betas + qrt_round_up(inputs, 4));
    float *constants = qrt_calloc(count, sizeof *constants);
    if (!constants)
        return QRT_ERR_MEMORY;
    memcpy(constants, op->alpha, outputs * sizeof *constants);
    memcpy(constants + betas, op->beta, outputs * sizeof *constants);
    for (size_t k = 0; k < inputs; k++) {
        float *pair = constants + 2 * betas + k / 4 * 8 + k % 4;
        pair[0] = ((const float *)op->input_scale.items)[k];
        pair[4] = ((const float *)op->input_shift.items)[k];
    }
    layer->map_at = inputs ? 2 * betas / 4 : 0;
    const qrt_status status =
        qrt_cl_alloc(device, count * sizeof *constants, constants, &layer->constants);
    free(constants);
    return status;
}

static qrt_status prepare_layer(qrt_queue *queue, const qrt_op *base, qrt_cached **out)
{
    const qrt_dense_op *op = (const qrt_dense_op *)base;
    qrt_cl_device *device = qrt_cl_device_of(queue);
    prepared_layer layer = {.base.destroy = destroy};
    if (op->weights->info.dtype == QRT_INT8) {
        QRT_TRY(qrt_cl_try_assembly(queue));
        layer.product = device->has_product[QRT_CL_DP4A] ? QRT_CL_DP4A : QRT_CL_PORTABLE;
        const bool mma = device->has_product[QRT_CL_MMA] &&
                         qrt_tuned(&queue->device->tuning, QRT_TUNE_TENSOR_CORES);
        layer.largest_tiles_product = mma ? QRT_CL_MMA : layer.product;
    } else if (!op->sums_in_lanes) {
        QRT_TRY(qrt_cl_prepare_clblast(device));
    }
    QRT_TRY(qrt_cl_weights_for(device, op->weights, &layer.weights));
    QRT_TRY(upload_constants(device, op, &layer));
    prepared_layer *prepared = qrt_malloc(1, sizeof *prepared);
    if (!prepared) {
        qrt_cl_free(layer.constants);
        return QRT_ERR_MEMORY;
    }
    *prepared = layer;
    *out = &prepared->base;
    return QRT_OK;
}

static qrt_cl_variant variant_of(const layer_run *run, const char *kernel)
{
    qrt_cl_variant variant = {NULL, qrt_cl_source_layer_rows, kernel, ""};
    snprintf(variant.options, sizeof variant.options, "%s",
             qrt_cl_product_option(run->layer->product));
    return variant;
}

static qrt_status launch_layer(const layer_run *run, qrt_cl_variant variant, size_t items)
{
    const prepared_layer *layer = run->layer;
    const qrt_cl_arg args[] = {QRT_CL_LAYER_ARGS(run->x, run->source, layer->weights->values,
                                                 layer->weights->words, layer->constants,
                                                 run->residual, run->y, run->result)};
    return qrt_cl_launch(run->queue, &variant, args, QRT_COUNTOF(args), items);
}

/* Launches a kernel whose work-items each compute four outputs of `pixels` pixels. */
static qrt_status launch_quads(const layer_run *run, const char *kernel, size_t pixels)
{
    return launch_layer(run, variant_of(run, kernel),
                        qrt_ceil_div(run->result.pixels, pixels) *
                            qrt_ceil_div(run->result.channels, 4));
}

static qrt_status gemm_int8(const layer_run *run)
{
    const size_t groups = run->source.groups, pixels = run->result.pixels;
    const size_t outputs = run->result.outputs;
    if (pixels <= (size_t)qrt_tuned(&run->queue->device->tuning, QRT_TUNE_INT8_FEW_ROWS))
        return launch_layer(run, variant_of(run, "gemv_int8"),
                            groups * qrt_ceil_div(pixels, QRT_FEW_ROWS) *
                                qrt_ceil_div(outputs, QRT_FEW_OUTPUTS) *
                                qrt_cl_device_of(run->queue)->group_size);
    const qrt_cl_tiles tiles =
        qrt_cl_choose_tiles(run->queue, QRT_TUNE_INT8_TILE_ROWS, groups, pixels, outputs);
    qrt_cl_variant variant;
    const size_t items = qrt_cl_tiled_variant(qrt_cl_tile_rows(tiles) == QRT_CL_MAX_TILE_ROWS
                                                  ? run->layer->largest_tiles_product
                                                  : run->layer->product,
                                              tiles, &variant);
    return launch_layer(run, variant, items);
}

/* From now on the run reads rows of `inputs` elements for each group. */
static void read_rows(layer_run *run, cl_mem rows, size_t at, size_t inputs)
{
    qrt_cl_source *source = &run->source;
    const uint32_t pixels = run->result.pixels;
    run->x = rows;
    source->at = at;
    source->inputs = (uint32_t)inputs;
    source->pitch = source->groups * inputs;
    source->height = (qrt_cl_axis){1, 1, 1, 1, 0, 1};
    source->width = (qrt_cl_axis){pixels, pixels, 1, 1, 0, 1};
    source->first_pixel = 0;
}

/* Each row of `inputs` elements is made of whole chunks. */
static qrt_status im2col_rows(layer_run *run, cl_mem rows, size_t at, size_t inputs)
{
    const qrt_cl_variant variant = variant_of(run, "im2col_rows");
    const size_t chunks = inputs * qrt_dtype_bytes(run->weights->dtype) / QRT_CHUNK;
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, run->x),
        QRT_CL_STRUCT(run->source),
        QRT_CL_ARG(cl_uint, run->weights->dtype == QRT_FLOAT32),
        QRT_CL_ARG(cl_mem, rows),
        QRT_CL_ARG(cl_ulong, at / QRT_CHUNK),
        QRT_CL_ARG(cl_uint, run->result.pixels),
        QRT_CL_ARG(cl_uint, chunks),
    };
    QRT_TRY(qrt_cl_launch(run->queue, &variant, args, QRT_COUNTOF(args),
                          chunks * run->source.groups * run->result.pixels));
    read_rows(run, rows, at, inputs);
    return QRT_OK;
}

static qrt_status quantize_rows_dynamic(layer_run *run, cl_mem rows, size_t fours)
{
    const qrt_cl_variant variant = variant_of(run, "quantize_rows_dynamic");
    size_t lanes = qrt_cl_device_of(run->queue)->group_size;
    while (lanes > 1 && lanes * 2 > fours)
        lanes /= 2;
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, run->x),
        QRT_CL_STRUCT(run->source),
        QRT_CL_ARG(cl_mem, rows),
        QRT_CL_ARG(cl_ulong, run->result.row_qparams_at),
        QRT_CL_ARG(cl_uint, run->result.pixels),
        QRT_CL_ARG(cl_uint, fours),
        QRT_CL_ARG(cl_uint, lanes),
        QRT_CL_ARG(cl_mem, run->layer->constants),
        QRT_CL_ARG(cl_uint, run->layer->map_at),
    };
    QRT_TRY(
        qrt_cl_launch(run->queue, &variant, args, QRT_COUNTOF(args), lanes * run->result.pixels));
    read_rows(run, rows, 0, 4 * fours);
    return QRT_OK;
}

/* Scratch holds the rows of codes, then their codings. */
static qrt_status run_codes_slab(layer_run *run)
{
    const size_t fours = run->layer->weights->words, pixels = run->result.pixels;
    run->result.row_qparams_at = 4 * fours * run->source.groups * pixels;
    cl_mem rows;
    QRT_TRY(
        qrt_cl_scratch(run->queue, run->result.row_qparams_at + pixels * sizeof(cl_uint2), &rows));
    QRT_TRY(run->result.coded_rows ? quantize_rows_dynamic(run, rows, fours)
                                   : im2col_rows(run, rows, 0, 4 * fours));
    return gemm_int8(run);
}

static bool is_pointwise(const qrt_cl_axis *axis)
{
    return axis->kernel_size == 1 && axis->stride == 1 && !axis->padding;
}

/* Scratch holds CLBlast's working memory, the sums, then any gathered rows. */
static qrt_status run_floats_slab(layer_run *run)
{
    const qrt_cl_source *source = &run->source;
    const size_t pixels = run->result.pixels, channels = run->result.channels;
    const size_t depth = (size_t)run->weights->depth, pitch = run->layer->weights->pitch;
    const size_t x_at = source->at / sizeof(float) + source->first_pixel * source->pitch;
    const bool in_place = is_pointwise(&source->height) && is_pointwise(&source->width) &&
                          x_at + pixels * source->pitch <= (size_t)MAX_COUNTED;
    const size_t inputs = in_place ? depth : qrt_round_up(depth, 4);
    qrt_cl_product product = {pixels,
                              run->result.outputs,
                              depth,
                              {run->x, in_place && source->groups == 1 ? x_at : 1,
                               in_place ? source->pitch : source->groups * inputs},
                              {run->layer->weights->values, source->groups > 1, pitch},
                              {NULL, 1, channels}};
    size_t working;
    QRT_TRY(qrt_cl_product_bytes(run->queue, &product, &working));
    if (working) {
        QRT_TRY(qrt_cl_prove_clblast(run->queue));
        QRT_TRY(qrt_cl_product_bytes(run->queue, &product, &working));
    }
    const size_t sums_at = qrt_round_up(working + 1, 4 * QRT_CACHE_LINE) / sizeof(float);
    const size_t rows_at = sums_at + qrt_round_up(pixels * channels, QRT_CACHE_LINE);
    const size_t floats = rows_at + (in_place ? 0 : pixels * product.a.pitch);
    if (floats > (size_t)MAX_COUNTED)
        return qrt_fail(QRT_ERR_MEMORY,
                        "CLBlast needs %zu floats of scratch; it can reach %" PRId64, floats,
                        MAX_COUNTED);
    QRT_TRY(qrt_cl_scratch(run->queue, floats * sizeof(float), &product.c.memory));
    if (!in_place)
        QRT_TRY(im2col_rows(run, product.c.memory, rows_at * sizeof(float), inputs));
    product.a.memory = run->x;
    for (size_t group = 0; group < source->groups; group++) {
        product.a.at = (in_place ? x_at : rows_at) + group * inputs;
        product.b.at = group * depth * pitch;
        product.c.at = sums_at + group * product.columns;
        QRT_TRY(qrt_cl_multiply(run->queue, &product, product.c.memory));
    }
    read_rows(run, product.c.memory, sums_at * sizeof(float), product.columns);
    return launch_quads(run, "finish_floats", 1);
}

static qrt_status run_slabs(const layer_run *whole, qrt_status (*run_slab)(layer_run *run))
{
    const qrt_weights_info *w = whole->weights;
    const size_t inputs = (size_t)w->groups * qrt_round_up((size_t)w->depth, QRT_CHUNK);
    const size_t pixel_bytes = w->dtype == QRT_FLOAT32
                                   ? sizeof(float) * (inputs + (size_t)w->outputs)
                                   : inputs + sizeof(cl_uint2);
    const size_t bytes = QRT_MIN(SLAB_BYTES, whole->queue->device->info.max_buffer_bytes / 4);
    const size_t pixels = whole->result.pixels;
    const size_t step = qrt_ceil_div(pixels, qrt_ceil_div(pixels, QRT_MAX(bytes / pixel_bytes, 1)));
    for (size_t first = 0; first < pixels; first += step) {
        layer_run slab = *whole;
        slab.source.first_pixel = (uint32_t)first;
        slab.result.pixels = (uint32_t)QRT_MIN(step, pixels - first);
        slab.result.at += first * slab.result.pitch;
        slab.result.residual_at += first * slab.result.channels;
        QRT_TRY(run_slab(&slab));
    }
    return QRT_OK;
}

static qrt_cl_axis axis_of(const qrt_dense_op *op, const qrt_dense_extents *extents, int i)
{
    return (qrt_cl_axis){
        (uint32_t)extents->in[i], (uint32_t)extents->out[i], (uint32_t)op->weights->info.kernel[i],
        (uint32_t)op->stride[i],  (uint32_t)op->padding[i],  (uint32_t)op->dilation[i]};
}

static qrt_cl_source source_of(const qrt_dense_op *op, const qrt_dense_extents *extents,
                               const qrt_tensor *x)
{
    const qrt_weights_info *w = &op->weights->info;
    const uint32_t each_byte = 0x01010101;
    return (qrt_cl_source){.at = (uint64_t)x->offset,
                           .pitch = (uint64_t)extents->in_stride,
                           .height = axis_of(op, extents, 0),
                           .width = axis_of(op, extents, 1),
                           .groups = (uint32_t)w->groups,
                           .inputs = (uint32_t)w->inputs,
                           .flip = op->in_dtype == QRT_INT8 ? 0x80 * each_byte : 0,
                           .zero = (uint8_t)op->in_qparams.zero_point * each_byte};
}

static qrt_cl_result result_of(const qrt_dense_op *op, const qrt_dense_extents *extents,
                               const qrt_tensor *residual, const qrt_tensor *y)
{
    const qrt_weights_info *w = &op->weights->info;
    const uint64_t size = qrt_dtype_bytes(op->out_dtype);
    return (qrt_cl_result){.at = (uint64_t)y->offset / size,
                           .residual_at = residual ? (uint64_t)residual->offset / size : 0,
                           .pitch = (uint64_t)extents->out_stride,
                           .pixels = (uint32_t)extents->pixels,
                           .channels = (uint32_t)w->outputs,
                           .outputs = (uint32_t)(w->outputs / w->groups),
                           .type = op->out_dtype,
                           .has_residual = residual != NULL,
                           .relu = op->relu,
                           .coded_rows = op->base.type == &qrt_dynamic_linear_class,
                           .gamma = op->gamma,
                           .zero_point = op->base.out_qparams.zero_point,
                           .residual_zero_point = op->residual_qparams.zero_point};
}

static qrt_status run_layer(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_dense_op *op = (const qrt_dense_op *)launch->op;
    const qrt_tensor *x = launch->inputs[0], *residual = launch->inputs[1], *y = launch->output;
    const qrt_dense_extents extents = qrt_dense_extents_of(op, &x->info, &y->info);
    const int64_t pixels = QRT_MAX(extents.pixels, extents.images * extents.in[0] * extents.in[1]);
    if (pixels > MAX_COUNTED)
        return qrt_fail(QRT_ERR_UNSUPPORTED,
                        "the layer has %" PRId64 " rows or pixels; %s allows %" PRId64, pixels,
                        queue->device->info.name, MAX_COUNTED);
    const layer_run run = {.queue = queue,
                           .layer = (const prepared_layer *)launch->prepared,
                           .weights = &op->weights->info,
                           .x = x->buffer->memory,
                           .residual = (residual ? residual : x)->buffer->memory,
                           .y = y->buffer->memory,
                           .source = source_of(op, &extents, x),
                           .result = result_of(op, &extents, residual, y)};
    const bool floats = run.weights->dtype == QRT_FLOAT32;
    if (op->sums_in_lanes)
        return launch_layer(&run, variant_of(&run, "dot_rows_f32"),
                            ITEMS_PER_DOT * run.result.pixels *
                                qrt_ceil_div(run.result.channels, 4));
    if (run.layer->weights->direct)
        return floats ? launch_quads(&run, "direct_conv_f32", 1)
                      : launch_quads(&run, "direct_conv_int8", QRT_DIRECT_PIXELS);
    if (floats)
        return run_slabs(&run, run_floats_slab);
    if (run.result.coded_rows || (run.source.at | run.source.pitch | run.source.inputs) % QRT_CHUNK)
        return run_slabs(&run, run_codes_slab);
    return gemm_int8(&run);
}

/* Float layers are CLBlast's, which sums in an order of its own. */
static qrt_dtype_set inexact(const qrt_op_class *type)
{
    return type == &qrt_dynamic_linear_class ? 0 : QRT_SET(QRT_FLOAT32);
}

const qrt_kernel_entry qrt_cl_dense_entry = {supports_layer, prepare_layer, .inexact = inexact,
                                             .run = run_layer};
