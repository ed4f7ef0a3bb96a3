/* Decides which static layers get an equalized input, from the error that calibration predicts. */
#include "graph/quantize/choices.h"
#include "graph/quantize/headroom.h"
#include "graph/quantize/layer_weights.h"
#include "quant/observer.h"

#include <qrt/equalization.h>

#include <math.h>

/* An equalized range is min/max of each channel, which new data passes more often. */
#define MIN_FOLDED_GAIN_DB 2
/* Unfolded equalization also costs a node, and floats where there could be codes. */
#define MIN_UNFOLDED_GAIN_DB 6

/* One float for each channel of the input. */
typedef struct columns {
    qrt_tensor *x_sizes, *w_sizes; /* The greatest magnitudes. */
    qrt_tensor *w_squares;         /* Summed over the column. */
} columns;

static float *floats_of(const qrt_tensor *tensor)
{
    return tensor->info.data;
}

static qrt_status create_row(size_t count, qrt_tensor **out)
{
    const int64_t shape[] = {1, (int64_t)count};
    return qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2, .shape = shape), out);
}

static qrt_status measure_columns(const qrt_layer *layer, columns *out)
{
    const size_t count = layer->channels->count;
    QRT_TRY(create_row(count, &out->x_sizes));
    QRT_TRY(create_row(count, &out->w_sizes));
    QRT_TRY(create_row(count, &out->w_squares));
    float *sizes = floats_of(out->w_sizes), *squares = floats_of(out->w_squares);
    for (size_t c = 0; c < count; c++) {
        floats_of(out->x_sizes)[c] = qrt_channel_size(&layer->channels->items[c]);
        sizes[c] = squares[c] = 0;
    }
    const float *w = layer->values;
    for (size_t o = 0; o < layer->outputs; o++) {
        const size_t first = qrt_first_channel(layer, o);
        for (size_t c = first; c < first + layer->inputs; c++)
            for (size_t t = 0; t < layer->taps; t++, w++) {
                sizes[c] = QRT_MAX(sizes[c], fabsf(*w));
                squares[c] += *w * *w;
            }
    }
    return QRT_OK;
}

/* The formula leaves S at 1 where a column is all zeros, which is arbitrary beside the others. Such
 * a column gets the least S that its weights allow, in case later inputs activate it. */
static void settle_idle_columns(const columns *sizes, size_t count, float *scales)
{
    const float *x = floats_of(sizes->x_sizes), *w = floats_of(sizes->w_sizes);
    float widest = 0;
    for (size_t c = 0; c < count; c++)
        widest = w[c] > 0 ? QRT_MAX(widest, x[c] * scales[c]) : widest;
    for (size_t c = 0; c < count && widest > 0; c++)
        if ((x[c] == 0) != (w[c] == 0))
            scales[c] = fminf(fmaxf(x[c] == 0 ? w[c] / widest : widest / x[c], 0x1p-60f), 0x1p60f);
}

/* The mean squared error of the outputs, summed, if roundings are independent and uniform. The
 * bias takes out the weights' share of each channel's mean. `scales` may be NULL. */
static double predict_noise(const qrt_layer *layer, const columns *sizes, const float *scales,
                            double x_step)
{
    const qrt_channels *x = layer->channels;
    double noise = 0, variance = 0;
    for (size_t c = 0; c < x->count; c++) {
        const double step = x_step / (scales ? scales[c] : 1);
        const double lost = fmin(step * step / 12 * x->items[c].nonzeros, x->items[c].squares);
        noise += lost / x->rows * floats_of(sizes->w_squares)[c];
    }
    const float *w = layer->values;
    for (size_t o = 0; o < layer->outputs; o++) {
        const size_t first = qrt_first_channel(layer, o);
        const bool new_group = o % (layer->outputs / layer->groups) == 0;
        float largest = 0;
        variance = new_group ? 0 : variance;
        for (size_t c = first; c < first + layer->inputs; c++) {
            const float scale = scales ? scales[c] : 1;
            float size = 0;
            for (size_t t = 0; t < layer->taps; t++, w++)
                size = QRT_MAX(size, fabsf(*w));
            largest = QRT_MAX(largest, size / scale);
            if (new_group)
                variance += (x->items[c].squares - x->items[c].sum * x->items[c].sum / x->rows) /
                            x->rows * scale * scale;
        }
        const double step = largest / 127.5;
        noise += step * step / 12 * (double)layer->taps * variance;
    }
    return noise;
}

static qrt_status propose(const qrt_quantizer *quantizer, const qrt_layer *layer,
                          const columns *sizes, float plain_step, qrt_balance *balance)
{
    QRT_TRY(
        qrt_equalization_scale(quantizer->host, sizes->x_sizes, sizes->w_sizes, &balance->scales));
    float *scales = floats_of(balance->scales), low = 0, high = 0;
    settle_idle_columns(sizes, layer->channels->count, scales);
    for (size_t c = 0; c < layer->channels->count; c++) {
        low = fminf(low, layer->channels->items[c].least * scales[c]);
        high = fmaxf(high, layer->channels->items[c].greatest * scales[c]);
    }
    const float reach = 1 + qrt_headroom(layer->channels->rows * (double)layer->channels->count);
    QRT_TRY(qrt_span_qparams(quantizer->host, low * reach, high * reach, &balance->qparams));
    balance->gain_db = 10 * log10(predict_noise(layer, sizes, NULL, plain_step) /
                                  predict_noise(layer, sizes, scales, balance->qparams.scale));
    return QRT_OK;
}

static bool can_fold(const qrt_quantizer *quantizer, const qrt_node *layer, const qrt_subject *x)
{
    const qrt_node *producer = x->node;
    if (x->uses > 1 || qrt_channel_axis(producer) != qrt_channel_axis(layer))
        return false;
    if (!qrt_node_is(producer, "layer_norm"))
        return qrt_scales_freely(x);
    const qrt_node *weight = qrt_node_input(quantizer->graph, producer, 1);
    const qrt_node *bias = qrt_node_input(quantizer->graph, producer, 2);
    return weight && weight->info.constant && weight->info.form->rank == 1 &&
           (!bias || bias->info.constant);
}

static qrt_status choose_balance(const qrt_quantizer *quantizer, qrt_subject *subject)
{
    const qrt_subject *x = &quantizer->subjects[subject->node->operands[0]];
    const bool always = subject->equalize == QRT_EQUALIZE_ALWAYS;
    qrt_balance balance = {.folded = can_fold(quantizer, subject->node, x)};
    /* An observer that a rule names takes precedence. */
    if (x->non_finite || x->qparams.scale == 0 || (x->has_own_observer && !always) ||
        !(balance.folded || qrt_node_is(subject->node, "linear")))
        return QRT_OK;
    qrt_layer layer;
    columns sizes = {0};
    qrt_status status = qrt_open_layer(quantizer, subject->node, &layer);
    if (status == QRT_OK && layer.channels)
        status = measure_columns(&layer, &sizes);
    if (status == QRT_OK && layer.channels)
        status = propose(quantizer, &layer, &sizes, x->qparams.scale, &balance);
    if (status == QRT_OK &&
        (always || balance.gain_db >= (balance.folded ? MIN_FOLDED_GAIN_DB : MIN_UNFOLDED_GAIN_DB)))
        subject->balance = balance;
    else
        qrt_tensor_release(balance.scales);
    qrt_tensor_release(sizes.x_sizes);
    qrt_tensor_release(sizes.w_sizes);
    qrt_tensor_release(sizes.w_squares);
    qrt_tensor_release(layer.weights);
    return status;
}

qrt_status qrt_choose_balances(qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (subject->is_static && subject->equalize != QRT_EQUALIZE_NEVER)
            QRT_TRY(qrt_in_node(&subject->node->info, choose_balance(quantizer, subject)));
    }
    return QRT_OK;
}
