#ifndef QRT_OPS_ATTENTION_H
#define QRT_OPS_ATTENTION_H

#include "ops/op.h"

enum { QRT_INPUT_QUERY, QRT_INPUT_KEY, QRT_INPUT_VALUE, QRT_INPUT_MASK, QRT_INPUT_BIAS };

/* What turns the scores into weights. */
enum { QRT_WEIGH_BY_SOFTMAX, QRT_WEIGH_BY_SILU };

typedef struct qrt_attention_op {
    qrt_op base;
    float scale; /* Infinity means the default. */
    bool causal, int16;
    int weights;
} qrt_attention_op;

extern const qrt_op_class qrt_attention_class;

/* The op's scale, or by default 1 / sqrt(depth). */
float qrt_attention_scale(const qrt_op *op, int64_t depth);

/* An operand's strides along the batch, positions, heads and columns. A mask or a bias has queries
 * for positions and keys for columns, and a stride of 0 where it is broadcast. */
void qrt_attention_strides(size_t input, const qrt_form *form, int64_t strides[4]);

#endif
