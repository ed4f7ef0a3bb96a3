/* Attention over a part of one sample. docs/attention.md has the formula. */
#ifndef QRT_CPU_KERNELS_ATTENTION_H
#define QRT_CPU_KERNELS_ATTENTION_H

#include "cpu_kernels/kernels.h"

/* Strides are in elements. In a mask or a bias, `position` is the query and `column` the key. */
typedef struct qrt_attention_operand {
    const void *data; /* NULL for an absent mask or bias. */
    ptrdiff_t position, head, column;
} qrt_attention_operand;

/* Which keys each query of one sample sees. */
typedef struct qrt_attention_mask {
    qrt_attention_operand allowed, bias;
    size_t keys;
    bool causal;
    bool is_pointwise; /* The weights are SiLUs, so one key's bias cannot hide another key. */
} qrt_attention_mask;

typedef struct qrt_attention_args {
    qrt_attention_operand query, key, value;
    qrt_attention_mask mask;
    float *y; /* [query][head][value_depth] */
    size_t heads, kv_group_size, depth, value_depth;
    float scale;
    size_t first_query, end_query, first_head, end_head; /* The part. */
    float *scratch; /* qrt_attention_scratch() floats, aligned to 64 bytes. */
} qrt_attention_args;

/* The vector kernels take up to this many queries at once. */
#define QRT_ATTENTION_BLOCK ((size_t)64)
/* The vector kernels compute the biases of this many queries before they transpose them. */
#define QRT_ATTENTION_BIAS_ROWS ((size_t)16)

static inline size_t qrt_attention_scratch(size_t keys, size_t depth, size_t value_depth)
{
    return (2 * keys + depth + value_depth) * QRT_ATTENTION_BLOCK + keys * QRT_ATTENTION_BIAS_ROWS;
}

void qrt_attention_scalar(const qrt_attention_args *args);
void qrt_attention_vector(const qrt_attention_args *args);
void qrt_attention_avx512(const qrt_attention_args *args);

typedef struct qrt_key_range {
    size_t first, end; /* Equal if there is no key. */
} qrt_key_range;

/* Writes each key's bias for one query, or minus infinity if the key is hidden from it. Returns the
 * range that holds the other keys. */
qrt_key_range qrt_attention_biases(const qrt_attention_mask *mask, size_t head, size_t query,
                                   float *biases);

/* Whether qrt_attention_biases() is sure to give the same for queries `a` and `b`. */
bool qrt_attention_rows_are_equal(const qrt_attention_mask *mask, size_t head, size_t a, size_t b);

#endif
