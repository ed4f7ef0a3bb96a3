/* Reads attention's masks. Sessions use it on every processor to find padding, so it is plain C,
 * in loops that a compiler can vectorize. */
#include "cpu_kernels/attention.h"
#include "cpu_kernels/functions.h"

#include <math.h>
#include <string.h>

static const char *row_of(const qrt_attention_operand *of, size_t size, size_t head, size_t query)
{
    return (const char *)of->data +
           ((ptrdiff_t)query * of->position + (ptrdiff_t)head * of->head) * (ptrdiff_t)size;
}

static inline void apply_mask(float *restrict biases, const char *restrict allowed, ptrdiff_t step,
                              ptrdiff_t count)
{
    for (ptrdiff_t key = 0; key < count; key++)
        biases[key] = allowed[key * step] ? biases[key] : -INFINITY;
}

static void hide_distant_keys(float *biases, size_t count)
{
    enum { LANES = 16 };
    float greatest[LANES];
    for (size_t i = 0; i < LANES; i++)
        greatest[i] = -INFINITY;
    for (size_t key = 0; key < count; key += LANES)
        for (size_t i = 0, lanes = count - key < LANES ? count - key : LANES; i < lanes; i++)
            greatest[i] = biases[key + i] > greatest[i] ? biases[key + i] : greatest[i];
    for (size_t i = 1; i < LANES; i++)
        greatest[0] = greatest[i] > greatest[0] ? greatest[i] : greatest[0];
    const float least = greatest[0] - QRT_ATTENTION_MASK_THRESHOLD;
    for (size_t key = 0; key < count; key++)
        biases[key] = biases[key] < least ? -INFINITY : biases[key];
}

qrt_key_range qrt_attention_biases(const qrt_attention_mask *mask, size_t head, size_t query,
                                   float *biases)
{
    qrt_key_range range = {0, mask->causal && query < mask->keys ? query + 1 : mask->keys};
    const ptrdiff_t count = (ptrdiff_t)range.end, step = mask->bias.column;
    const void *bias = mask->bias.data ? row_of(&mask->bias, sizeof(float), head, query) : NULL;
    if (!bias)
        memset(biases, 0, range.end * sizeof *biases);
    else if (step == 1)
        memcpy(biases, bias, range.end * sizeof *biases);
    for (ptrdiff_t key = 0; bias && step != 1 && key < count; key++)
        biases[key] = ((const float *)bias)[key * step];
    if (mask->allowed.data && mask->allowed.column == 1)
        apply_mask(biases, row_of(&mask->allowed, 1, head, query), 1, count);
    else if (mask->allowed.data)
        apply_mask(biases, row_of(&mask->allowed, 1, head, query), mask->allowed.column, count);
    if (bias && !mask->is_pointwise)
        hide_distant_keys(biases, range.end);
    for (size_t key = range.end; key < mask->keys; key++)
        biases[key] = -INFINITY;
    while (range.first < range.end && biases[range.end - 1] == -INFINITY)
        range.end--;
    while (range.first < range.end && biases[range.first] == -INFINITY)
        range.first++;
    return range;
}

static bool are_equal(const qrt_attention_operand *of, size_t size, size_t keys, size_t head,
                      size_t a, size_t b)
{
    return !of->data || !of->position ||
           ((of->column == 0 || of->column == 1) &&
            !memcmp(row_of(of, size, head, a), row_of(of, size, head, b),
                    of->column ? keys * size : size));
}

bool qrt_attention_rows_are_equal(const qrt_attention_mask *mask, size_t head, size_t a, size_t b)
{
    return !mask->causal && are_equal(&mask->allowed, 1, mask->keys, head, a, b) &&
           are_equal(&mask->bias, sizeof(float), mask->keys, head, a, b);
}
