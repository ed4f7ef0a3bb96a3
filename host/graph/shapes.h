/* The shape of each of a graph's values, as expressions of its sizes. */
#ifndef QRT_GRAPH_SHAPES_H
#define QRT_GRAPH_SHAPES_H

#include "graph/graph.h"
#include "ops/shaping.h"

/* Starts as zeros. */
typedef struct qrt_shapes {
    qrt_lengths lengths;
    qrt_shape *of; /* By value. */
} qrt_shapes;

/* Infers the values whose `uses` are not 0, or all for NULL. Clear the shapes afterwards, also on
 * failure. */
qrt_status qrt_shapes_infer(const qrt_graph *graph, const uint32_t *uses, qrt_shapes *shapes);
void qrt_shapes_clear(qrt_shapes *shapes);

/* True only if they are equal in every run that succeeds. */
bool qrt_shapes_are_equal(const qrt_shapes *shapes, qrt_value a, qrt_value b);

/* The product of the lengths that come before `axis`. */
static inline qrt_length qrt_count_before(qrt_lengths *l, qrt_shape shape, int axis)
{
    shape.rank = axis;
    return qrt_shape_count(l, &shape);
}

/* The axis that a node's attribute names. A negative one counts from the end. */
static inline int qrt_axis_attribute(const json_t *value, int rank)
{
    const int axis = (int)json_integer_value(value);
    return axis < 0 ? axis + rank : axis;
}

static inline int qrt_sliced_axis(const qrt_node *node)
{
    return qrt_axis_attribute(json_object_get(node->attributes, "axis"), node->info.form->rank);
}

/* The axis of the node's result that an axis of an operand becomes, as an op's `independent_axis`
 * says, or QRT_NO_AXIS. A slice may shorten it. A reshape has no such rule. */
int qrt_result_axis(const qrt_graph *graph, const qrt_node *node, size_t operand, int axis);

#endif
