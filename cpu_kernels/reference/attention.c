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
    float greatest_bias = -INFINITY, greatest = -FLT_MAX, total = 0;
    for (size_t key = 0; key < keys && !a->mask.is_pointwise; key++)
        if (bias_of(&a->mask, query, head, key) > greatest_bias)
            greatest_bias = bias_of(&a->mask, query, head, key);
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

void qrt_attention_scalar(const qrt_attention_args *args)
{
    for (size_t query = args->first_query; query < args->end_query; query++)
        for (size_t head = args->first_head; head < args->end_head; head++)
            attend(args, query, head);
}
