/* Equalizes and centres the input of a dynamic layer. A row's step follows its largest value, and a
 * weight's step the largest weight of its output, so both are finest when all channels are alike.
 * Scaling a channel by sqrt(rms(w) / rms(x)) makes them so, at the least predicted noise. */
#include "graph/quantize/layer_weights.h"
#include "graph/quantize/order.h"
#include "quant/observer.h"

#include <math.h>
#include <string.h>

#define MIN_ROWS 16
/* One value in this many, at each end of a channel, is winsorized as a possible outlier. */
#define ROWS_FOR_ONE_TRIMMED 64
/* A channel is taken to add at least this share of what the average one adds to the result. A
 * channel that was almost inactive in calibration then keeps its weights, and does not swamp the
 * row when it becomes active. */
#define MIN_SHARE 0.0625
/* Scaling costs little. Centring also fills in the zeros of a ReLU, which some kernels skip. */
#define MIN_SCALING_GAIN_DB 0.25
#define MIN_CENTRING_GAIN_DB 1
/* A weight that layers share would need a copy for each. */
#define MIN_SHARED_GAIN_DB 3
#define MAX_PREDICTED_OUTPUTS 256

typedef struct survey {
    const qrt_layer *layer;
    const float **rows;
    size_t count;
    double *scratch;
    float *means, *deviations, *weight_squares; /* By channel. The last is a mean over outputs. */
} survey;

static void measure_channel(const survey *s, size_t c)
{
    for (size_t r = 0; r < s->count; r++)
        s->scratch[r] = s->rows[r][c];
    const size_t trimmed = qrt_ceil_div(s->count, ROWS_FOR_ONE_TRIMMED);
    const double low = qrt_select(s->scratch, s->count, trimmed);
    const double high = qrt_select(s->scratch, s->count, s->count - 1 - trimmed);
    double sum = 0, squares = 0;
    for (size_t r = 0; r < s->count; r++) {
        const double x = QRT_MIN(QRT_MAX(s->scratch[r], low), high) - low;
        sum += x;
        squares += x * x;
    }
    const double mean = sum / (double)s->count;
    s->means[c] = (float)(low + mean);
    s->deviations[c] = (float)sqrt(fmax(squares / (double)s->count - mean * mean, 0));
}

static void measure_weights(const survey *s)
{
    const qrt_layer *layer = s->layer;
    memset(s->scratch, 0, layer->inputs * sizeof *s->scratch);
    for (size_t o = 0; o < layer->outputs; o++) {
        const float *w = layer->values + o * layer->inputs;
        for (size_t c = 0; c < layer->inputs; c++)
            s->scratch[c] += (double)w[c] * w[c];
    }
    for (size_t c = 0; c < layer->inputs; c++)
        s->weight_squares[c] = (float)(s->scratch[c] / (double)layer->outputs);
}

static double size_of(const survey *s, size_t c, bool centred)
{
    return centred ? s->deviations[c] : hypot((double)s->deviations[c], (double)s->means[c]);
}

/* Returns false if calibration shows nothing to go by. */
static bool propose(const survey *s, bool centred, float *scales, float *shifts)
{
    const size_t channels = s->layer->inputs;
    double average = 0;
    for (size_t c = 0; c < channels; c++)
        average += size_of(s, c, centred) * sqrt((double)s->weight_squares[c]) / (double)channels;
    bool usable = average > 0 && isfinite(average);
    for (size_t c = 0; c < channels && usable; c++) {
        const double weight = sqrt((double)s->weight_squares[c]);
        const double share = fmax(size_of(s, c, centred) * weight / average, MIN_SHARE);
        scales[c] = (float)fmin(fmax(weight / sqrt(share * average), 0x1p-60), 0x1p60);
        shifts[c] = centred ? -s->means[c] * scales[c] : 0;
        usable = isfinite(shifts[c]);
    }
    return usable;
}

static double mean_squared_weight_step(const qrt_layer *layer, const float *scales)
{
    const size_t count = QRT_MIN(layer->outputs, MAX_PREDICTED_OUTPUTS);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const float *w =
            layer->values + qrt_spread_position(i, count, layer->outputs) * layer->inputs;
        float largest = 0;
        for (size_t c = 0; c < layer->inputs; c++)
            largest = QRT_MAX(largest, fabsf(w[c]) / scales[c]);
        sum += (double)largest * largest;
    }
    return sum / (double)count / (INT8_MAX * INT8_MAX);
}

/* The noise of an output, in decibels, if roundings are independent. It is a mean of logarithms,
 * so that every row counts alike. The bias takes out the weights' error on each channel's mean. */
static double predict_noise_db(const survey *s, const float *scales, const float *shifts)
{
    const double weight_step = mean_squared_weight_step(s->layer, scales);
    double sum = 0;
    for (size_t c = 0; c < s->layer->inputs; c++)
        s->scratch[c] = s->weight_squares[c] / ((double)scales[c] * scales[c]);
    for (size_t r = 0; r < s->count; r++) {
        double least = 0, greatest = 0, rounded_weights = 0, squares = 0;
        for (size_t c = 0; c < s->layer->inputs; c++) {
            const double x = (double)s->rows[r][c] * scales[c] + shifts[c];
            const double deviation = ((double)s->rows[r][c] - s->means[c]) * scales[c];
            least = QRT_MIN(least, x);
            greatest = QRT_MAX(greatest, x);
            rounded_weights += x != 0 ? s->scratch[c] : 0;
            squares += deviation * deviation;
        }
        const double step = (greatest - least) / UINT8_MAX;
        sum += log10(step * step * rounded_weights + weight_step * squares + 0x1p-900);
    }
    return 10 * sum / (double)s->count;
}

static void choose(const survey *s, double least_gain_db, float *candidate, qrt_row_balance *out)
{
    const size_t channels = s->layer->inputs;
    float *scales = candidate, *shifts = candidate + channels;
    for (size_t c = 0; c < channels; c++) {
        scales[c] = 1;
        shifts[c] = 0;
    }
    const double plain_db = predict_noise_db(s, scales, shifts);
    for (int centred = 0; centred < 2; centred++) {
        if (!propose(s, centred, scales, shifts))
            continue;
        const double gain_db = plain_db - predict_noise_db(s, scales, shifts);
        if (gain_db <
            fmax(least_gain_db, centred ? out->gain_db + MIN_CENTRING_GAIN_DB : -INFINITY))
            continue;
        memcpy(out->scales->info.data, scales, channels * sizeof *scales);
        memcpy(out->shifts->info.data, shifts, channels * sizeof *shifts);
        out->applies = true;
        out->centred = centred;
        out->gain_db = gain_db;
    }
}

static double least_gain_db(const qrt_quantizer *quantizer, const qrt_subject *subject)
{
    if (subject->equalize != QRT_EQUALIZE_AUTO)
        return subject->equalize == QRT_EQUALIZE_ALWAYS ? -INFINITY : INFINITY;
    const bool shared = quantizer->subjects[qrt_input_of(subject->node, QRT_DENSE_WEIGHT)].uses > 1;
    return shared ? MIN_SHARED_GAIN_DB : MIN_SCALING_GAIN_DB;
}

static qrt_status balance(const qrt_quantizer *quantizer, qrt_subject *subject, survey *s)
{
    const size_t channels = s->layer->inputs;
    qrt_row_balance *out = &subject->row_balance;
    QRT_TRY(qrt_host_vector(QRT_FLOAT32, channels, &out->means));
    QRT_TRY(
        qrt_vector_pair(QRT_FLOAT32, channels, &out->scales, QRT_FLOAT32, channels, &out->shifts));
    out->scales->info.read_only = out->shifts->info.read_only = true;
    const size_t length = QRT_MAX(s->count, channels);
    s->scratch = qrt_calloc(length + 2 * channels, sizeof *s->scratch);
    if (!s->scratch)
        return QRT_ERR_MEMORY;
    s->means = out->means->info.data;
    s->deviations = (float *)(s->scratch + length);
    s->weight_squares = s->deviations + channels;
    for (size_t c = 0; c < channels; c++)
        measure_channel(s, c);
    measure_weights(s);
    choose(s, least_gain_db(quantizer, subject), s->weight_squares + channels, out);
    free(s->scratch);
    return QRT_OK;
}

qrt_status qrt_balance_rows(const qrt_quantizer *quantizer, qrt_subject *subject,
                            const qrt_layer *layer)
{
    const qrt_reservoir *reservoir = &quantizer->subjects[subject->node->operands[0]].reservoir;
    if (subject->row_balance.means || reservoir->axis != qrt_channel_axis(subject->node) ||
        !quantizer->subjects[subject->node->operands[0]].varies)
        return QRT_OK;
    survey s = {.layer = layer, .rows = qrt_calloc(reservoir->count + 1, sizeof(float *))};
    if (!s.rows)
        return QRT_ERR_MEMORY;
    for (size_t r = 0; r < reservoir->count; r++)
        if (!(reservoir->tags[r].held_out && quantizer->holds_out))
            s.rows[s.count++] = reservoir->rows + r * reservoir->columns;
    const qrt_status status = s.count >= MIN_ROWS ? balance(quantizer, subject, &s) : QRT_OK;
    free((void *)s.rows);
    return status;
}
