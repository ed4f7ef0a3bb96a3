#include "graph/quantize/layer_weights.h"

#include "quant/observer.h"

#include <qrt/equalization.h>
#include <qrt/quantize.h>

#include <float.h>
#include <math.h>

qrt_status qrt_open_layer(const qrt_quantizer *quantizer, const qrt_node *node, qrt_layer *layer)
{
    const qrt_tensor *weights =
        qrt_node_input(quantizer->graph, node, QRT_DENSE_WEIGHT)->info.constant;
    const qrt_subject *x = &quantizer->subjects[node->operands[0]];
    const int axis = qrt_channel_axis(node);
    const int64_t *shape = weights->info.shape;
    *layer = (qrt_layer){
        .outputs = (size_t)shape[0],
        .inputs = (size_t)shape[1],
        .taps = weights->info.rank == 4 ? (size_t)(shape[2] * shape[3]) : 1,
        .groups = (size_t)(x->node->info.form->shape[axis] / shape[1]),
        .channels =
            x->channels && x->channels->axis == axis && x->channels->rows > 0 ? x->channels : NULL};
    QRT_TRY(qrt_tensor_host_array("weight", weights, weights->info.rank, QRT_SET(QRT_FLOAT32),
                                  &layer->weights));
    layer->values = layer->weights->info.data;
    return QRT_OK;
}

static qrt_status divide_columns(const qrt_layer *layer, const float *scales, qrt_tensor **out)
{
    QRT_TRY(qrt_tensor_alloc(NULL, &layer->weights->info, out));
    const float *from = layer->values;
    float *to = (*out)->info.data;
    for (size_t o = 0; o < layer->outputs; o++) {
        const float *own = scales + qrt_first_channel(layer, o);
        for (size_t i = 0; i < layer->inputs; i++)
            for (size_t t = 0; t < layer->taps; t++)
                *to++ = *from++ / own[i];
    }
    return QRT_OK;
}

static qrt_status round_rows(qrt_stream *stream, const qrt_tensor *weights, bool unclipped,
                             qrt_tensor **out)
{
    qrt_observer *rows;
    qrt_tensor *scales = NULL, *zero_points = NULL;
    QRT_TRY(qrt_observer_create(QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_PER_CHANNEL,
                                           .scheme = QRT_SCHEME_SYMMETRIC, .dtype = QRT_INT8),
                                &rows));
    qrt_status status = qrt_observer_observe(stream, rows, weights);
    if (status == QRT_OK)
        status = qrt_observer_channel_qparams(rows, &scales, &zero_points);
    for (int64_t o = 0; status == QRT_OK && unclipped && o < scales->info.count; o++)
        ((float *)scales->info.data)[o] *= (INT8_MAX + 0.5f) / INT8_MAX;
    if (status == QRT_OK) {
        const qrt_qparams qparams = {.channels = scales->info.count, .scales = scales->info.data};
        status = qrt_quantize(stream, weights, QRT_INT8, &qparams, out);
    }
    qrt_tensor_release(scales);
    qrt_tensor_release(zero_points);
    qrt_observer_release(rows);
    return status;
}

/* Rounds the other way those weights of one window that lie nearest a tie, until the window's
 * errors add up to at most half a step. */
static void cancel_errors(const float *weights, int8_t *codes, size_t taps, double step)
{
    double sum = 0;
    for (size_t t = 0; t < taps; t++)
        sum += codes[t] - weights[t] / step;
    const int sign = sum > 0 ? 1 : -1;
    for (int flips = 0; flips + 0.5 < fabs(sum); flips++) {
        int8_t *chosen = NULL;
        double greatest = 0;
        for (size_t t = 0; t < taps; t++) {
            const double error = sign * (codes[t] - weights[t] / step);
            if (error > greatest && codes[t] != (sign > 0 ? INT8_MIN : INT8_MAX)) {
                greatest = error;
                chosen = codes + t;
            }
        }
        if (!chosen)
            return;
        *chosen = (int8_t)(*chosen - sign);
    }
}

/* Neighbouring pixels are much alike, so most of a convolution's error is its input times the sum
 * of a window's rounding errors. A filter that finds edges leaves little signal beside that. */
static void cancel_window_errors(const qrt_layer *layer, const float *weights,
                                 const qrt_tensor *codes)
{
    for (size_t i = 0; layer->taps > 1 && i < layer->outputs * layer->inputs; i++)
        cancel_errors(weights + i * layer->taps, (int8_t *)codes->info.data + i * layer->taps,
                      layer->taps, codes->info.qparams.scales[i / layer->inputs]);
}

qrt_status qrt_quantize_weights(qrt_stream *stream, const qrt_layer *layer,
                                const qrt_tensor *scales, bool unclipped, qrt_tensor **out)
{
    qrt_tensor *divided = NULL;
    *out = NULL;
    if (scales)
        QRT_TRY(divide_columns(layer, scales->info.data, &divided));
    const qrt_tensor *weights = divided ? divided : layer->weights;
    const qrt_status status = round_rows(stream, weights, unclipped, out);
    if (status == QRT_OK)
        cancel_window_errors(layer, weights->info.data, *out);
    qrt_tensor_release(divided);
    return status;
}

static double mean_error(const qrt_layer *layer, const qrt_tensor *codes, qrt_layer_input input,
                         size_t output)
{
    const size_t first = qrt_first_channel(layer, output), depth = layer->inputs * layer->taps;
    const float *weight = layer->values + output * depth;
    const int8_t *code = (const int8_t *)codes->info.data + output * depth;
    const double step = codes->info.qparams.scales[output];
    double error = 0;
    for (size_t c = first; c < first + layer->inputs; c++) {
        double weights = 0;
        int32_t steps = 0;
        for (size_t t = 0; t < layer->taps; t++) {
            weights += *weight++;
            steps += *code++;
        }
        const double mean = input.means ? qrt_element_or(input.means, c, 0)
                                        : layer->channels->items[c].sum / layer->channels->rows;
        const double prepared =
            mean * qrt_element_or(input.scales, c, 1) + qrt_element_or(input.shifts, c, 0);
        error += step * steps * prepared - weights * mean;
    }
    return error;
}

qrt_status qrt_correct_bias(const qrt_layer *layer, const qrt_tensor *codes, qrt_layer_input input,
                            const qrt_tensor *bias, qrt_tensor **out)
{
    QRT_TRY(qrt_host_vector(QRT_FLOAT32, layer->outputs, out));
    float *corrected = (*out)->info.data;
    for (size_t o = 0; o < layer->outputs; o++) {
        const float given =
            bias ? ((float *)bias->info.data)[(int64_t)o * bias->info.strides[0]] : 0;
        corrected[o] = (float)(given - mean_error(layer, codes, input, o));
    }
    return QRT_OK;
}

static qrt_status scale_steps(const qrt_tensor *codes, const float *scales, qrt_tensor **out)
{
    qrt_qparams qparams = codes->info.qparams;
    float *steps = qrt_malloc((size_t)qparams.channels, sizeof *steps);
    if (!steps)
        return QRT_ERR_MEMORY;
    for (int64_t o = 0; o < qparams.channels; o++)
        steps[o] = QRT_MAX(qparams.scales[o] * scales[o], FLT_MIN);
    qparams.scales = steps;
    const qrt_status status = qrt_tensor_with_qparams(codes, &qparams, out);
    free(steps);
    return status;
}

qrt_status qrt_scale_outputs(qrt_stream *stream, const qrt_tensor *constant,
                             const qrt_tensor *times, const qrt_tensor *over, qrt_tensor **out)
{
    *out = NULL;
    if (constant->info.dtype == QRT_INT8)
        return scale_steps(constant, times->info.data, out);
    qrt_op *op;
    QRT_TRY(qrt_scale_channels_create(0, constant->info.shape[0], times ? times->info.data : NULL,
                                      over ? over->info.data : NULL, &op));
    const qrt_status status =
        qrt_op_run(stream, op, (qrt_tensor *[]){(qrt_tensor *)constant}, 1, out);
    qrt_op_release(op);
    return status;
}
