#include "graph/shapes.h"

#include "graph/kind.h"
#include "io/errors.h"

#include <string.h>

static bool has_example_shape(const qrt_shapes *shapes, const qrt_graph *graph, qrt_value value)
{
    const qrt_shape *shape = &shapes->of[value];
    for (int i = 0; i < shape->rank; i++)
        if (!qrt_length_is(&shapes->lengths, shape->lengths[i],
                           graph->nodes[value]->info.form->shape[i]))
            return false;
    return true;
}

/* Nothing that the node reads varies, so neither does its shape. */
static bool is_fixed(const qrt_shapes *shapes, const qrt_graph *graph, const qrt_node *node)
{
    for (size_t i = 0; i < node->operand_count; i++)
        if (!has_example_shape(shapes, graph, node->operands[i]))
            return false;
    return !node->sizes.varies;
}

static void infer_node(qrt_shapes *shapes, const qrt_graph *graph, qrt_value value)
{
    qrt_lengths *l = &shapes->lengths;
    const qrt_node *node = graph->nodes[value];
    qrt_shape *shape = &shapes->of[value];
    qrt_shaping s = {l,           node->op,       node->info.form,
                     shapes->of,  node->operands, node->operand_count,
                     .node = node};
    qrt_sizes_express(&node->sizes, l, s.sizes);
    shape->rank = node->info.form->rank;
    if (is_fixed(shapes, graph, node))
        for (int i = 0; i < shape->rank; i++)
            shape->lengths[i] = qrt_length_number(l, node->info.form->shape[i]);
    else if (!node->kind)
        memcpy(shape->lengths, s.sizes, sizeof s.sizes);
    else if (node->kind->shape)
        node->kind->shape(&s, shape->lengths);
    else if (qrt_class_of(node)->shape)
        qrt_class_of(node)->shape(&s, shape->lengths);
    else
        for (int i = 0; i < shape->rank; i++)
            shape->lengths[i] = qrt_length_unknown(l);
    for (int i = 0; i < shape->rank; i++)
        qrt_length_assume_nonnegative(l, shape->lengths[i]);
}

qrt_status qrt_shapes_infer(const qrt_graph *graph, const uint32_t *uses, qrt_shapes *shapes)
{
    if (!(shapes->of = qrt_calloc(graph->info.node_count + 1, sizeof *shapes->of)))
        return QRT_ERR_MEMORY;
    for (qrt_value value = 1; value <= graph->info.node_count; value++)
        if (!uses || uses[value])
            infer_node(shapes, graph, value);
    return shapes->lengths.lacks_memory ? qrt_fail_memory() : QRT_OK;
}

void qrt_shapes_clear(qrt_shapes *shapes)
{
    qrt_lengths_clear(&shapes->lengths);
    free(shapes->of);
    shapes->of = NULL;
}

bool qrt_shapes_are_equal(const qrt_shapes *shapes, qrt_value a, qrt_value b)
{
    const qrt_shape *first = &shapes->of[a], *second = &shapes->of[b];
    return first->rank == second->rank &&
           !memcmp(first->lengths, second->lengths, (size_t)first->rank * sizeof(qrt_length));
}

int qrt_result_axis(const qrt_graph *graph, const qrt_node *node, size_t operand, int axis)
{
    const qrt_axis_query query = {operand, axis,
                                  graph->nodes[node->operands[operand]]->info.form->rank,
                                  node->info.form->rank};
    if (qrt_node_is(node, "permute")) {
        const qrt_axis_list *order = node->plan;
        int to = 0;
        while (order->items[to] != axis)
            to++;
        return to;
    }
    if (node->info.is_view)
        return qrt_node_is(node, "reshape") ? QRT_NO_AXIS : qrt_every_axis(NULL, &query);
    return qrt_class_of(node)->independent_axis ? node->op->type->independent_axis(node->op, &query)
                                                : QRT_NO_AXIS;
}
