/* Attention over a part of one sample. docs/attention.md has the formula. */
#ifndef QRT_CPU_KERNELS_ATTENTION_H
#define QRT_CPU_KERNELS_ATTENTION_H

#include "cpu_kernels/functions.h"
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
    bool int16;                                          /* The products are of rounded rows. */
    size_t first_query, end_query, first_head, end_head; /* The part. */
    float *scratch; /* qrt_attention_scratch() floats, aligned to 64 bytes. */
} qrt_attention_args;

/* The vector kernels take up to this many queries at once. */
#define QRT_ATTENTION_BLOCK ((size_t)64)
/* The vector kernels compute the biases of this many queries before they transpose them. */
#define QRT_ATTENTION_BIAS_ROWS ((size_t)16)

/* A count of floats, rounded up to whole cache lines. */
static inline size_t qrt_whole_lines(size_t floats)
{
    return (floats + 15) / 16 * 16;
}

static inline size_t qrt_attention_widest_row(const qrt_attention_args *a)
{
    return qrt_whole_lines(a->depth > a->value_depth ? a->depth : a->value_depth);
}

/* The floats that one block of queries works in. */
static inline size_t qrt_attention_block_scratch(const qrt_attention_args *a)
{
    return (2 * a->mask.keys + a->depth + qrt_attention_widest_row(a)) * QRT_ATTENTION_BLOCK +
           a->mask.keys * QRT_ATTENTION_BIAS_ROWS;
}

/* With int16, the scratch goes on with `spare` words, and then `group` for each head of keys. */
typedef struct qrt_int16_layout {
    size_t pairs;                  /* Of keys. */
    size_t key_pitch, value_pitch; /* The words of one key, and of one pair's values. */
    size_t spare, group;
} qrt_int16_layout;

static inline qrt_int16_layout qrt_int16_layout_of(const qrt_attention_args *a)
{
    qrt_int16_layout l = {(a->mask.keys + 1) / 2, qrt_whole_lines((a->depth + 1) / 2),
                          qrt_whole_lines(a->value_depth),
                          .spare = 2 * qrt_attention_widest_row(a)};
    l.group = qrt_whole_lines(l.pairs * (2 * l.key_pitch + l.value_pitch + 4));
    return l;
}

/* The floats for a part of so many heads. */
static inline size_t qrt_attention_scratch(const qrt_attention_args *a, size_t heads)
{
    const qrt_int16_layout l = qrt_int16_layout_of(a);
    return qrt_attention_block_scratch(a) + (a->int16 ? l.spare + heads * l.group : 0);
}

/* The codes of queries and keys reach 2 to this power, so that no score leaves int32. */
static inline int qrt_score_bits(size_t depth)
{
    int bits = QRT_MOST_SCORE_BITS;
    while (bits > 1 && depth > (size_t)1 << (30 - 2 * bits))
        bits--;
    return bits;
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
