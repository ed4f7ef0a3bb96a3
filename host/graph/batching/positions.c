/* Follows the integers that number the samples.
 *
 * `x[arange(batch), i]` and `gather` become one index into all of x: sample * length + i. Masks of
 * transformers are made so. The index depends on the rest of the batch, but what it selects does
 * not, as long as it stays within its own sample. */
#include "graph/batching/facts.h"

qrt_fact qrt_constant_fact(const qrt_prover *p, const qrt_tensor *constant)
{
    const qrt_form *form = &constant->info;
    if (form->dtype != QRT_INT64 || !form->count)
        return (qrt_fact){.relation = QRT_SHARED};
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (const int64_t *first = form->data, *at = first; at < first + form->count; at++) {
        low = QRT_MIN(low, *at);
        high = QRT_MAX(high, *at);
    }
    return (qrt_fact){.relation = QRT_SHARED,
                      .is_bounded = true,
                      .low = qrt_length_number(p->l, low),
                      .high = qrt_length_number(p->l, high)};
}

static qrt_fact bounded(qrt_fact fact, qrt_length step, qrt_length low, qrt_length high)
{
    if (fact.relation == QRT_SHARED || fact.relation == QRT_SAMPLED) {
        fact.is_bounded = true;
        fact.step = step;
        fact.low = low;
        fact.high = high;
    }
    return fact;
}

static qrt_fact bounded_like(qrt_fact fact, const qrt_fact *like)
{
    return like->is_bounded ? bounded(fact, like->step, like->low, like->high) : fact;
}

static bool is_at_most(const qrt_prover *p, qrt_length a, qrt_length b)
{
    return qrt_length_is_nonnegative(p->l, qrt_length_subtract(p->l, b, a));
}

static qrt_fact follow_arange(const qrt_prover *p, qrt_value value, qrt_fact fact)
{
    const qrt_node *node = p->graph->nodes[value];
    qrt_length ends[QRT_MAX_RANK];
    qrt_sizes_express(&node->sizes, p->l, ends);
    const json_t *step = json_object_get(node->attributes, "step");
    if (json_is_integer(step) && json_integer_value(step) != 1)
        return fact;
    if (ends[0] == 0 && ends[1] == p->batch)
        return bounded((qrt_fact){QRT_SAMPLED, .blocks = p->one}, p->one, 0, 0);
    return bounded(fact, 0, ends[0], qrt_length_plus(p->l, ends[1], -1));
}

static qrt_fact follow_selection(const qrt_prover *p, qrt_value value, qrt_fact fact,
                                 const qrt_fact *x, const qrt_fact *index)
{
    if (!index->step)
        return bounded_like(fact, x);
    const qrt_node *node = p->graph->nodes[value];
    const qrt_shape *shape = &p->shapes.of[node->operands[0]];
    const qrt_axis_query query = {1, 0, 1, shape->rank};
    const bool stays_within =
        x->relation == QRT_SAMPLED && !x->cut_by && x->blocks == p->one &&
        node->op->type->independent_axis(node->op, &query) == x->axis &&
        shape->lengths[x->axis] == qrt_length_multiply(p->l, index->step, p->batch) &&
        is_at_most(p, 0, index->low) &&
        is_at_most(p, qrt_length_plus(p->l, index->high, 1), index->step);
    return stays_within ? bounded_like((qrt_fact){QRT_SAMPLED, x->axis, .blocks = index->blocks}, x)
                        : qrt_not_proved(value);
}

static bool is_factor(const qrt_prover *p, const qrt_fact *fact)
{
    return !fact->step && fact->low == fact->high && is_at_most(p, 0, fact->low);
}

/* Interval arithmetic on two bounded operands. False if nothing is known of the result. */
static bool follow_arithmetic(const qrt_prover *p, const qrt_node *node, const qrt_fact *a,
                              const qrt_fact *b, qrt_fact *fact)
{
    qrt_lengths *l = p->l;
    if (json_is_true(json_object_get(node->attributes, "relu")))
        return false;
    if (qrt_node_is(node, "add"))
        *fact = bounded(*fact, qrt_length_add(l, a->step, b->step),
                        qrt_length_add(l, a->low, b->low), qrt_length_add(l, a->high, b->high));
    else if (qrt_node_is(node, "mul") && is_factor(p, b))
        *fact = bounded(*fact, qrt_length_multiply(l, a->step, b->low),
                        qrt_length_multiply(l, a->low, b->low),
                        qrt_length_multiply(l, a->high, b->low));
    else if (qrt_node_is(node, "lt") && !b->step && is_at_most(p, b->high, a->low))
        *fact = bounded(*fact, 0, 0, 0);
    else
        return false;
    return true;
}

qrt_fact qrt_follow_positions(const qrt_prover *p, qrt_value value, const qrt_fact **operands)
{
    const qrt_node *node = p->graph->nodes[value];
    for (size_t i = 0; i < QRT_MAX(node->operand_count, QRT_MAX_INPUTS); i++)
        operands[i] = &p->facts[qrt_operand(node, i)];
    /* Importers wrap negative indices with where(i < 0, i + length, i). If i is never negative, the
     * length does not matter, even when it is the batch. */
    const bool takes_last = qrt_node_is(node, "where") && operands[0]->is_bounded &&
                            !operands[0]->step && !operands[0]->low && !operands[0]->high &&
                            qrt_shapes_are_equal(&p->shapes, value, node->operands[2]);
    if (takes_last && node->info.form->dtype == QRT_INT64)
        return *operands[2];
    qrt_fact fact = qrt_follow_axes(p, value, operands);
    if (qrt_node_is(node, "arange"))
        return follow_arange(p, value, fact);
    if (node->info.is_view)
        return bounded_like(fact, operands[0]);
    if (qrt_node_is(node, "index_select"))
        return follow_selection(p, value, fact, operands[0], operands[1]);
    if (operands[0]->is_bounded && operands[1]->is_bounded &&
        follow_arithmetic(p, node, operands[0], operands[1], &fact))
        return fact;
    for (size_t i = 0; i < node->operand_count; i++)
        if (operands[i]->step)
            return qrt_not_proved(value);
    return fact;
}
