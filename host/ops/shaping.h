/* What a shape rule works from. It gives a result's lengths as expressions of a graph's sizes. */
#ifndef QRT_OPS_SHAPING_H
#define QRT_OPS_SHAPING_H

#include "ops/lengths.h"
#include "ops/op.h"

typedef struct qrt_shape {
    int rank;
    qrt_length lengths[QRT_MAX_RANK];
} qrt_shape;

struct qrt_shaping {
    qrt_lengths *lengths;
    const qrt_op *op;
    const qrt_form *example; /* The result at the example sizes, which `infer` has accepted. */
    const qrt_shape *of;     /* By value. That of value 0 has rank 0. */
    const uint32_t *operands;
    size_t operand_count;
    /* For the rule of a graph's kind. */
    const struct qrt_node *node;
    qrt_length sizes[QRT_MAX_RANK]; /* The node's own. */
};

/* An absent operand has rank 0. */
static inline const qrt_shape *qrt_operand_shape(const qrt_shaping *s, size_t operand)
{
    return &s->of[operand < s->operand_count ? s->operands[operand] : 0];
}

/* The number of elements. */
qrt_length qrt_shape_count(qrt_lengths *l, const qrt_shape *shape);

/* The rule for a result that has the shape of the first operand. */
void qrt_keep_shape(const qrt_shaping *s, qrt_length *out);

/* As qrt_keep_shape(), but the result's last axis has the length that it has in the example. */
void qrt_fix_last_axis(const qrt_shaping *s, qrt_length *out);

/* For a class's `independent_axis`: every axis keeps its place, except the one that the op
 * mixes. */
static inline int qrt_axis_unless(const qrt_axis_query *query, int mixed)
{
    return query->axis == mixed || query->axis == mixed + query->rank ? QRT_NO_AXIS : query->axis;
}

/* The rule for operands that broadcast. */
void qrt_broadcast_shape(const qrt_shaping *s, qrt_length *out);

#endif
