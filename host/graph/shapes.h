/* The shape of each of a graph's values, as expressions of its sizes. */
#ifndef QRT_GRAPH_SHAPES_H
#define QRT_GRAPH_SHAPES_H

#include "graph/graph.h"
#include "graph/lengths.h"

typedef struct qrt_shape {
    int rank;
    qrt_length lengths[QRT_MAX_RANK];
} qrt_shape;

/* Starts as zeros. */
typedef struct qrt_shapes {
    qrt_lengths lengths;
    qrt_shape *of; /* By value. */
} qrt_shapes;

/* Infers the values whose `uses` are not 0. Clear the shapes afterwards, also on failure. */
qrt_status qrt_shapes_infer(const qrt_graph *graph, const uint32_t *uses, qrt_shapes *shapes);
void qrt_shapes_clear(qrt_shapes *shapes);

/* True only if they are equal in every run that succeeds. */
bool qrt_shapes_are_equal(const qrt_shapes *shapes, qrt_value a, qrt_value b);

/* What a kind's `shape` works from. */
typedef struct qrt_shaping {
    qrt_lengths *lengths;
    const qrt_node *node;
    const qrt_shape *of;
    qrt_length sizes[QRT_MAX_RANK]; /* The node's own. */
} qrt_shaping;

/* An absent operand has rank 0. */
static inline const qrt_shape *qrt_operand_shape(const qrt_shaping *s, size_t operand)
{
    return &s->of[operand < s->node->operand_count ? s->node->operands[operand] : QRT_NO_VALUE];
}

/* The number of elements. */
qrt_length qrt_shape_count(qrt_lengths *l, const qrt_shape *shape);

/* The `shape` of a kind whose result has that of its first operand. */
void qrt_keep_shape(const qrt_shaping *s, qrt_length *out);

/* The same, but the result's last axis has the length that it has in the example. */
void qrt_fix_last_axis(const qrt_shaping *s, qrt_length *out);

#endif
