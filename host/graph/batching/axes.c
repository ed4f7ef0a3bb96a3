/* Follows the axis of samples through the views, and through ops by their classes'
 * `independent_axis`. */
#include "graph/batching/facts.h"

bool qrt_names_varying_size(const qrt_prover *p, const qrt_node *node)
{
    for (size_t size = 0; node->sizes.varies && size < p->graph->info.size_count; size++)
        if (p->varies[size] && qrt_sizes_name(&node->sizes, size))
            return true;
    return false;
}

/* -1 unless exactly one axis has a length that grows as requests are joined. */
static int varying_axis(const qrt_prover *p, const qrt_shape *shape)
{
    int found = -1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (qrt_length_depends(p->l, shape->lengths[axis], p->varies)) {
            if (found >= 0)
                return -1;
            found = axis;
        }
    return found;
}

static qrt_fact along(const qrt_fact *from, int axis, qrt_length blocks)
{
    return (qrt_fact){QRT_SAMPLED, axis, blocks, .cut_by = from->cut_by};
}

/* What a view is and what it views. */
typedef struct view {
    qrt_value value;
    const qrt_node *node;
    const qrt_fact *x;
    const qrt_shape *from, *to;
} view;

/* Whatever the shape, the row-major elements are a sequence of blocks, each with one run per
 * request. */
static qrt_fact follow_reshape(const qrt_prover *p, const view *v)
{
    const int axis = varying_axis(p, v->to);
    const qrt_length runs =
        qrt_length_multiply(p->l, qrt_count_before(p->l, *v->from, v->x->axis), v->x->blocks);
    qrt_length blocks, inner;
    if (axis < 0 || !qrt_is_multiple(p, runs, qrt_count_before(p->l, *v->to, axis), &blocks))
        return qrt_not_proved(v->value);
    const bool fits = v->x->cut_by
                          ? blocks == p->one && v->to->lengths[axis] == v->from->lengths[v->x->axis]
                          : qrt_is_multiple(p, v->to->lengths[axis],
                                            qrt_length_multiply(p->l, blocks, p->batch), &inner);
    return fits ? along(v->x, axis, blocks) : qrt_not_proved(v->value);
}

static qrt_fact follow_expand(const qrt_prover *p, const view *v)
{
    const int axis = varying_axis(p, v->to), source = axis - (v->to->rank - v->from->rank);
    qrt_length inner;
    if (axis < 0)
        return qrt_not_proved(v->value);
    if (v->x->relation == QRT_SAMPLED)
        return source == v->x->axis && v->from->lengths[source] == v->to->lengths[axis]
                   ? along(v->x, axis, v->x->blocks)
                   : qrt_not_proved(v->value);
    /* Every sample gets the same copy of a shared value. */
    return (source < 0 || v->from->lengths[source] == p->one) &&
                   qrt_is_multiple(p, v->to->lengths[axis], p->batch, &inner)
               ? along(v->x, axis, p->one)
               : qrt_not_proved(v->value);
}

/* Along the samples, it may take whole blocks. */
static qrt_fact follow_slice(const qrt_prover *p, const view *v)
{
    const json_t *attributes = v->node->attributes;
    const int axis = v->x->axis;
    if (qrt_sliced_axis(v->node) != axis)
        return qrt_names_varying_size(p, v->node) ? qrt_not_proved(v->value)
                                                  : along(v->x, axis, v->x->blocks);
    qrt_length ends[QRT_MAX_RANK], skipped, taken;
    qrt_sizes_express(&v->node->sizes, p->l, ends);
    const qrt_length block = qrt_length_divide(p->l, v->from->lengths[axis], v->x->blocks);
    return json_integer_value(json_object_get(attributes, "step")) <= 1 &&
                   qrt_is_multiple(p, ends[0], block, &skipped) &&
                   qrt_is_multiple(p, v->to->lengths[axis], block, &taken)
               ? along(v->x, axis, taken)
               : qrt_not_proved(v->value);
}

static qrt_fact follow_view(const qrt_prover *p, qrt_value value, const qrt_fact *x)
{
    const qrt_node *node = p->graph->nodes[value];
    const view v = {value, node, x, &p->shapes.of[node->operands[0]], &p->shapes.of[value]};
    if (qrt_node_is(node, "expand"))
        return follow_expand(p, &v);
    if (x->relation != QRT_SAMPLED)
        return qrt_not_proved(value);
    if (qrt_node_is(node, "reshape"))
        return follow_reshape(p, &v);
    if (qrt_node_is(node, "permute"))
        return along(x, qrt_result_axis(p->graph, node, 0, x->axis), x->blocks);
    return qrt_node_is(node, "slice") ? follow_slice(p, &v) : qrt_not_proved(value);
}

/* A shared operand must not differ from one position of the result's axis to the next. */
static bool is_same_along(const qrt_prover *p, qrt_value value, size_t operand, int axis)
{
    const qrt_shape *shape = &p->shapes.of[p->graph->nodes[value]->operands[operand]];
    for (int own = 0; own < shape->rank; own++)
        if (qrt_result_axis(p->graph, p->graph->nodes[value], operand, own) == axis &&
            shape->lengths[own] != p->one)
            return false;
    return true;
}

static qrt_fact follow_op(const qrt_prover *p, qrt_value value, const qrt_fact *const *operands)
{
    const qrt_node *node = p->graph->nodes[value];
    qrt_fact fact = qrt_not_proved(value);
    if (!node->op || !node->op->type->independent_axis || qrt_names_varying_size(p, node))
        return fact;
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_fact *x = operands[i];
        if (x->relation != QRT_SAMPLED)
            continue;
        const int axis = qrt_result_axis(p->graph, node, i, x->axis);
        if (axis < 0 ||
            p->shapes.of[node->operands[i]].lengths[x->axis] != p->shapes.of[value].lengths[axis])
            return qrt_not_proved(value);
        if (fact.relation == QRT_SAMPLED &&
            (axis != fact.axis || x->blocks != fact.blocks || x->cut_by != fact.cut_by))
            return qrt_not_proved(value);
        fact = along(x, axis, x->blocks);
    }
    for (size_t i = 0; i < node->operand_count; i++)
        if (operands[i]->relation == QRT_SHARED && !is_same_along(p, value, i, fact.axis))
            return qrt_not_proved(value);
    return fact;
}

bool qrt_keeps_vector(const qrt_graph *graph, const qrt_node *node)
{
    if (node->operand_count != 1 || node->info.form->rank != 1)
        return false;
    const qrt_form *x = graph->nodes[node->operands[0]]->info.form;
    const bool widens =
        qrt_node_is(node, "cast") && x->dtype == QRT_INT32 && node->info.form->dtype == QRT_INT64;
    return x->rank == 1 && (widens || qrt_node_is(node, "reshape") || qrt_node_is(node, "require"));
}

qrt_fact qrt_follow_axes(const qrt_prover *p, qrt_value value, const qrt_fact *const *operands)
{
    const qrt_node *node = p->graph->nodes[value];
    /* Each request is checked against the conditions before it is joined. */
    if (qrt_node_is(node, "require") ||
        (qrt_keeps_vector(p->graph, node) && operands[0]->relation != QRT_SHARED))
        return *operands[0];
    bool is_shared = !qrt_names_varying_size(p, node);
    for (size_t i = 0; i < node->operand_count; i++) {
        if (operands[i]->relation == QRT_MIXED)
            return *operands[i];
        if (operands[i]->relation != QRT_SHARED && operands[i]->relation != QRT_SAMPLED)
            return qrt_not_proved(value);
        is_shared &= operands[i]->relation == QRT_SHARED;
    }
    if (is_shared)
        return (qrt_fact){.relation = QRT_SHARED};
    return node->info.is_view ? follow_view(p, value, operands[0]) : follow_op(p, value, operands);
}
