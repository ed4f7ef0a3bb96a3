/* The oracle of attention. */
#include "cpu_kernels/attention.h"

#include "cpu_kernels/reference/float_math.h"

#include <float.h>
#include <math.h>

static ptrdiff_t index_of(const qrt_attention_operand *of, size_t position, size_t head,
                          size_t column)
{
    return (ptrdiff_t)position * of->position + (ptrdiff_t)head * of->head +
           (ptrdiff_t)column * of->column;
}

static float element(const qrt_attention_operand *of, size_t position, size_t head, size_t column)
{
    return ((const float *)of->data)[index_of(of, position, head, column)];
}

/* Minus infinity for a key that the masks hide. */
static float bias_of(const qrt_attention_mask *m, size_t query, size_t head, size_t key)
{
    const uint8_t *allowed = m->allowed.data;
    if ((m->causal && key > query) ||
        (allowed && !allowed[index_of(&m->allowed, query, head, key)]))
        return -INFINITY;
    return m->bias.data ? element(&m->bias, query, head, key) : 0;
}

static float greatest_bias_of(const qrt_attention_mask *m, size_t query, size_t head)
{
    float greatest = -INFINITY;
    for (size_t key = 0; key < m->keys && !m->is_pointwise; key++)
        if (bias_of(m, query, head, key) > greatest)
            greatest = bias_of(m, query, head, key);
    return greatest;
}

static bool is_hidden(float bias, float greatest_bias)
{
    return bias == -INFINITY || bias < greatest_bias - QRT_ATTENTION_MASK_THRESHOLD;
}

static float softmax_weight(float below)
{
    return below < -QRT_EXP_LIMIT ? 0 : qrt_scalar_exponential(below);
}

static void attend(const qrt_attention_args *a, size_t query, size_t head)
{
    const size_t keys = a->mask.keys, key_head = head / a->kv_group_size;
    float *scores = a->scratch, *y = a->y + (query * a->heads + head) * a->value_depth;
    const float greatest_bias = greatest_bias_of(&a->mask, query, head);
    float greatest = -FLT_MAX, total = 0;
    for (size_t key = 0; key < keys; key++) {
        const float bias = bias_of(&a->mask, query, head, key);
        if (is_hidden(bias, greatest_bias))
            continue;
        float sum = 0;
        for (size_t i = 0; i < a->depth; i++)
            sum = fmaf(element(&a->query, query, head, i), element(&a->key, key, key_head, i), sum);
        scores[key] = fmaf(sum, a->scale, bias);
        if (scores[key] > greatest)
            greatest = scores[key];
    }
    for (size_t i = 0; i < a->value_depth; i++)
        y[i] = 0;
    for (size_t key = 0; key < keys; key++) {
        if (is_hidden(bias_of(&a->mask, query, head, key), greatest_bias))
            continue;
        const float weight = a->mask.is_pointwise ? qrt_scalar_apply(QRT_FN_SILU, scores[key], 0, 0)
                                                  : softmax_weight(scores[key] - greatest);
        total += weight;
        for (size_t i = 0; i < a->value_depth; i++)
            y[i] = fmaf(weight, element(&a->value, key, key_head, i), y[i]);
    }
    const float inverse = 1 / (total < 1 || a->mask.is_pointwise ? 1 : total);
    for (size_t i = 0; i < a->value_depth; i++)
        y[i] = fmaf(y[i], inverse, 0);
}

/* The value of one step of a row's codes, or NaN if the row is not finite. */
static float unit_of(const qrt_attention_operand *of, size_t position, size_t head, size_t columns,
                     int bits)
{
    float greatest = QRT_LEAST_ROW_BINADE;
    for (size_t i = 0; i < columns; i++) {
        if (!isfinite(element(of, position, head, i)))
            return NAN;
        greatest = fmaxf(greatest, fabsf(element(of, position, head, i)));
    }
    return ldexpf(1, ilogbf(greatest) + 1 - bits);
}

static int32_t code_of(float value, float unit)
{
    return isnan(unit) ? 0 : (int32_t)rintf(value / unit);
}

static float score_codes(const qrt_attention_args *a, size_t query, size_t head, size_t key,
                         float bias)
{
    const int bits = qrt_score_bits(a->depth);
    const size_t key_head = head / a->kv_group_size;
    const float query_unit = unit_of(&a->query, query, head, a->depth, bits);
    const float key_unit = unit_of(&a->key, key, key_head, a->depth, bits);
    int32_t sum = 0;
    for (size_t i = 0; i < a->depth; i++)
        sum += code_of(element(&a->query, query, head, i), query_unit) *
               code_of(element(&a->key, key, key_head, i), key_unit);
    return fmaf((float)sum * key_unit, query_unit * a->scale, bias);
}

static void attend_on_codes(const qrt_attention_args *a, size_t query, size_t head)
{
    const size_t keys = a->mask.keys, key_head = head / a->kv_group_size;
    float *scores = a->scratch, *units = scores + keys, *steps = units + keys;
    float *y = a->y + (query * a->heads + head) * a->value_depth;
    const float greatest_bias = greatest_bias_of(&a->mask, query, head);
    float greatest = -FLT_MAX, total = 0, running = 0, heaviest = 0;
    for (size_t key = 0; key < keys; key++) {
        const float bias = bias_of(&a->mask, query, head, key);
        const bool hides = is_hidden(bias, greatest_bias);
        scores[key] = hides ? -INFINITY : score_codes(a, query, head, key, bias);
        units[key] = hides ? 0 : unit_of(&a->value, key, key_head, a->value_depth, QRT_VALUE_BITS);
        greatest = scores[key] > greatest ? scores[key] : greatest;
    }
    for (size_t key = 0; key < keys; key++) {
        const float below = scores[key] - greatest;
        const float weight = below < -QRT_LEAST_WEIGHT_LOG ? 0 : qrt_scalar_exponential(below);
        total += weight;
        heaviest = fmaxf(heaviest, weight * units[key]);
        steps[key] = running += weight * units[key];
    }
    const float step =
        fmaxf(fmaxf(heaviest * QRT_STEP_OF_GREATEST, running * QRT_STEP_OF_SUM), FLT_MIN);
    for (size_t key = 0; key < keys; key++)
        steps[key] = (float)rint((double)steps[key] * (1 / step));
    for (size_t i = 0; i < a->value_depth; i++) {
        int32_t sum = 0;
        for (size_t key = 0; key < keys && isfinite(running); key++) {
            const int32_t weight = (int32_t)(steps[key] - (key ? steps[key - 1] : 0));
            if (weight)
                sum += weight * code_of(element(&a->value, key, key_head, i), units[key]);
        }
        y[i] = isfinite(running) ? (float)sum * (step / fmaxf(total, 1)) : NAN;
    }
}

void qrt_attention_scalar(const qrt_attention_args *args)
{
    for (size_t query = args->first_query; query < args->end_query; query++)
        for (size_t head = args->first_head; head < args->end_head; head++)
            (args->int16 ? attend_on_codes : attend)(args, query, head);
}
