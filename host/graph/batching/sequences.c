/* Proves that zeros at the end of a sequence, in every input that has it, change no bit.
 *
 * It compares a request's run with that of the padded request. An axis is *long* if it grows with
 * the padding. A value is *known* if the padded one starts with the unpadded one along each long
 * axis. Only attention and sums may mix the positions, and only where a mask hides the padding. */
#include "graph/batching/facts.h"
#include "graph/padding.h"
#include "ops/attention.h"

/* The masks of transformers are read at row * length + position, which the padding changes. */
typedef enum meaning { UNKNOWN, KNOWN, POSITION, LENGTH, ROW_START, TOKEN } meaning;

typedef struct state {
    meaning meaning;
    unsigned zeros; /* A bit for each long axis whose padding is zero. */
} state;

typedef struct analysis {
    const qrt_prover *p;
    const qrt_padding *padding;
    qrt_length length, first; /* `first` is min(length, 1), which is 1 in a padded run. */
    state *states;            /* By value. */
} analysis;

static const state unknown = {UNKNOWN, 0}, known = {KNOWN, 0};

static bool is_known(state s)
{
    return s.meaning == KNOWN || s.meaning == POSITION;
}

static const qrt_shape *shape_of(const analysis *a, qrt_value value)
{
    return &a->p->shapes.of[value];
}

static unsigned long_axes(const analysis *a, qrt_value value)
{
    const qrt_shape *shape = shape_of(a, value);
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->lengths[axis] != a->first &&
            qrt_length_depends(a->p->l, shape->lengths[axis], a->p->varies))
            axes |= 1u << axis;
    return axes;
}

static bool has_sequence_at(const analysis *a, qrt_value value, int axis)
{
    return long_axes(a, value) == 1u << axis && shape_of(a, value)->lengths[axis] == a->length;
}

static qrt_length count_after(const analysis *a, const qrt_shape *shape, int axis)
{
    qrt_length count = a->p->one;
    while (++axis < shape->rank)
        count = qrt_length_multiply(a->p->l, count, shape->lengths[axis]);
    return count;
}

/* A long axis may also hold several sequences, one after another. */
static int reshaped_axis(const analysis *a, qrt_value value, qrt_value x, int axis)
{
    const qrt_shape *from = shape_of(a, x), *to = shape_of(a, value);
    qrt_length rows;
    for (int own = 0; own < to->rank; own++)
        if (count_after(a, to, own) == count_after(a, from, axis) &&
            (to->lengths[own] == from->lengths[axis] ||
             (qrt_is_multiple(a->p, to->lengths[own], a->length, &rows) &&
              qrt_is_multiple(a->p, from->lengths[axis], a->length, &rows))))
            return own;
    return QRT_NO_AXIS;
}

/* Where a long axis of an operand lies in the result, if the padding stays at its end. */
static int result_axis(const analysis *a, qrt_value value, size_t operand, int axis)
{
    const qrt_node *node = a->p->graph->nodes[value];
    const qrt_value x = node->operands[operand];
    if (qrt_node_is(node, "reshape"))
        return reshaped_axis(a, value, x, axis);
    if (qrt_node_is(node, "cumsum") && has_sequence_at(a, x, axis))
        return axis;
    return qrt_result_axis(a->p->graph, node, operand, axis);
}

static bool keeps_zeros(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    /* Infinity times zero is not zero, so a float product counts only if the session clears it. */
    if (qrt_node_is(node, "mul"))
        return node->info.form->dtype == QRT_INT64 ||
               (a->padding->of[value].reads == QRT_READS_WEIGHTED && a->padding->of[value].skips);
    return node->info.is_view || qrt_node_is(node, "cast") || qrt_node_is(node, "logical_and");
}

/* For a node that treats each position by itself. `made` has the long axes that it adds. */
static state follow_long_axes(const analysis *a, qrt_value value, unsigned made)
{
    const qrt_node *node = a->p->graph->nodes[value];
    const unsigned wanted = long_axes(a, value);
    state result = known;
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_shape *shape = shape_of(a, node->operands[i]);
        const unsigned own = long_axes(a, node->operands[i]);
        for (int axis = 0; axis < shape->rank; axis++) {
            const bool is_long = own >> axis & 1;
            if (!is_long && (node->info.is_view || shape->lengths[axis] == a->p->one))
                continue;
            const int to = result_axis(a, value, i, axis);
            if (is_long != (to >= 0 && wanted >> to & 1))
                return unknown;
            if (is_long)
                made |= 1u << to;
            if (is_long && a->states[node->operands[i]].zeros >> axis & 1 && keeps_zeros(a, value))
                result.zeros |= 1u << to;
        }
    }
    /* The session would count the saturated codes of the padding. */
    return made == wanted && !(wanted && qrt_qparams_present(&node->info.form->qparams)) ? result
                                                                                         : unknown;
}

/* Along the sequence it may take the first position, or as many as there are from a fixed table. */
static state follow_slice(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    const int axis = qrt_sliced_axis(node);
    const unsigned own = long_axes(a, node->operands[0]);
    qrt_length ends[QRT_MAX_RANK];
    qrt_sizes_express(&node->sizes, a->p->l, ends);
    if (!(own >> axis & 1) && !qrt_names_varying_size(a->p, node))
        return follow_long_axes(a, value, 0);
    if (ends[0] != 0 || json_integer_value(json_object_get(node->attributes, "step")) > 1)
        return unknown;
    if (!own && ends[1] == a->length)
        return follow_long_axes(a, value, 1u << axis);
    return has_sequence_at(a, node->operands[0], axis) && ends[1] == a->p->one ? known : unknown;
}

/* The long axes that an expand makes of single values. */
static unsigned expanded_axes(const analysis *a, qrt_value value, qrt_value x)
{
    const qrt_shape *from = shape_of(a, x), *to = shape_of(a, value);
    unsigned axes = 0;
    for (int axis = 0, own = from->rank - to->rank; axis < to->rank; axis++, own++)
        if (to->lengths[axis] == a->length && (own < 0 || from->lengths[own] == a->p->one))
            axes |= 1u << axis;
    return axes;
}

static state follow_view(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    const qrt_value x = node->operands[0];
    const bool expands = qrt_node_is(node, "expand");
    if (qrt_node_is(node, "slice"))
        return is_known(a->states[x]) ? follow_slice(a, value) : unknown;
    state result = follow_long_axes(a, value, expands ? expanded_axes(a, value, x) : 0);
    if (result.meaning && expands)
        return is_known(a->states[x]) ? result : unknown;
    if (result.meaning)
        result.meaning = a->states[x].meaning;
    return result;
}

static state follow_attention(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_value x = node->operands[i];
        const int rank = shape_of(a, x)->rank;
        if (i < QRT_INPUT_MASK ? !has_sequence_at(a, x, 1)
                               : rank > 2 && long_axes(a, x) & ((1u << (rank - 2)) - 1))
            return unknown;
    }
    const qrt_value mask = qrt_operand(node, QRT_INPUT_MASK);
    const int keys = shape_of(a, mask)->rank - 1;
    const bool hides = keys >= 0 && a->states[mask].zeros >> keys & 1;
    return hides || ((const qrt_attention_op *)node->op)->causal ? known : unknown;
}

/* Zeros at the end of a line change none of its partial sums. */
static bool sums_padding_of_zeros(const analysis *a, qrt_value value)
{
    const qrt_value x = a->p->graph->nodes[value]->operands[0];
    for (int axis = 0; axis < shape_of(a, x)->rank; axis++)
        if (result_axis(a, value, 0, axis) == QRT_NO_AXIS &&
            !(has_sequence_at(a, x, axis) && a->states[x].zeros))
            return false;
    return !long_axes(a, value);
}

static bool is_zero(const analysis *a, qrt_value value)
{
    const qrt_fact *fact = &a->p->facts[value];
    return fact->is_bounded && !fact->step && !fact->low && !fact->high;
}

static state follow_indices(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    const qrt_value x = qrt_operand(node, 0), y = qrt_operand(node, 1);
    const meaning first = a->states[x].meaning, second = a->states[y].meaning;
    qrt_length ends[QRT_MAX_RANK], rows;
    qrt_sizes_express(&node->sizes, a->p->l, ends);
    if (qrt_node_is(node, "arange") &&
        !json_is_integer(json_object_get(node->attributes, "step"))) {
        if (ends[0] == 0 && ends[1] == a->length)
            return (state){POSITION, 0};
        if (ends[0] == a->length && ends[1] == qrt_length_plus(a->p->l, a->length, 1))
            return (state){LENGTH, 0};
    }
    if (qrt_node_is(node, "where") && is_zero(a, x) &&
        qrt_shapes_are_equal(&a->p->shapes, value, node->operands[2]))
        return a->states[node->operands[2]];
    if (qrt_node_is(node, "add") && first == POSITION && is_zero(a, y))
        return (state){POSITION, 0};
    if (qrt_node_is(node, "mul") && first == KNOWN && second == LENGTH && !long_axes(a, value))
        return (state){ROW_START, 0};
    if (qrt_node_is(node, "add") && first == ROW_START && second == POSITION &&
        follow_long_axes(a, value, 0).meaning)
        return (state){TOKEN, 0};
    if (qrt_node_is(node, "index_select") && shape_of(a, x)->rank == 1 &&
        ((second == POSITION && is_known(a->states[x]) && has_sequence_at(a, x, 0)) ||
         (second == TOKEN && first == KNOWN &&
          qrt_is_multiple(a->p, shape_of(a, x)->lengths[0], a->length, &rows))))
        return a->states[x];
    return unknown;
}

static state follow_node(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->p->graph->nodes[value];
    if (node->info.is_view)
        return follow_view(a, value);
    const state index = follow_indices(a, value);
    if (index.meaning || qrt_names_varying_size(a->p, node))
        return index;
    for (size_t i = 0; i < node->operand_count; i++)
        if (!is_known(a->states[node->operands[i]]))
            return unknown;
    if (node->op && node->op->type == &qrt_attention_class && long_axes(a, node->operands[1]))
        return follow_attention(a, value);
    if (qrt_node_is(node, "sum") && sums_padding_of_zeros(a, value))
        return known;
    return follow_long_axes(a, value, 0);
}

static bool holds(const analysis *a)
{
    const qrt_graph_info *info = &a->p->graph->info;
    for (size_t value = 0; value <= info->node_count; value++)
        a->states[value] = known;
    for (size_t i = 0; i < info->input_count; i++) {
        qrt_port_layout *layout = &a->p->proof->inputs[i];
        const qrt_value value = info->inputs[i].value;
        layout->is_padded = long_axes(a, value);
        if (layout->is_padded && (!has_sequence_at(a, value, 1) || layout->axis != 0 ||
                                  layout->blocks != 1 || layout->cut_by != QRT_NOT_CUT))
            return false;
        a->states[value].zeros = long_axes(a, value);
    }
    for (qrt_value value = 1; value <= info->node_count; value++)
        if (a->p->graph->nodes[value]->kind)
            a->states[value] = follow_node(a, value);
    for (size_t i = 0; i < info->output_count; i++)
        if (!is_known(a->states[info->outputs[i].value]) || long_axes(a, info->outputs[i].value))
            return false;
    return true;
}

qrt_status qrt_prove_padding(const qrt_prover *p)
{
    const qrt_padding *padding = p->padding;
    const qrt_graph_info *info = &p->graph->info;
    /* Padding pays only where the session skips it. */
    if (!padding || !padding->first_to_skip)
        return QRT_OK;
    const qrt_length length = p->shapes.of[padding->anchor].lengths[1];
    size_t sequence = SIZE_MAX;
    for (size_t size = 0; size < info->size_count; size++) {
        p->varies[size] = p->proof->size_roles[size] == QRT_KEPT_SIZE &&
                          qrt_length_of_size(p->l, (int64_t)size) == length;
        sequence = p->varies[size] ? size : sequence;
    }
    if (sequence == SIZE_MAX)
        return QRT_OK;
    const analysis a = {p, padding, length, qrt_length_min(p->l, p->one, length),
                        qrt_calloc(info->node_count + 1, sizeof(state))};
    if (!a.states)
        return QRT_ERR_MEMORY;
    p->proof->pads = holds(&a);
    p->proof->sequence = sequence;
    free(a.states);
    return QRT_OK;
}
