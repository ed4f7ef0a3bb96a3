/* Works backwards from the outputs, and carries to each value the axes that its tokens lie along.
 */
#include "graph/padding.h"

#include "graph/kind.h"
#include "io/errors.h"
#include "ops/attention.h"

enum { UNREAD = -2, EVERYWHERE = QRT_NO_AXIS };

/* Equal axes mean one of batch * length. */
typedef struct token_axes {
    int batch, length;
} token_axes;

static const token_axes everywhere = {EVERYWHERE, EVERYWHERE}, leading = {0, 1};

typedef struct value_state {
    token_axes need;
    bool follows_attention;
    bool is_read_unsummed; /* Something other than a sum over the length reads it. */
} value_state;

typedef struct analysis {
    const qrt_graph *graph;
    qrt_shapes shapes;
    qrt_length batch, length, tokens;
    value_state *states;
    qrt_padding *padding;
} analysis;

static bool are_same(token_axes a, token_axes b)
{
    return a.batch == b.batch && a.length == b.length;
}

static void add_need(analysis *a, qrt_value value, token_axes need)
{
    token_axes *known = &a->states[value].need;
    need = need.batch < 0 || need.length < 0 ? everywhere : need;
    *known = known->batch == UNREAD || are_same(*known, need) ? need : everywhere;
}

static bool leads_with_tokens(const analysis *a, qrt_value value)
{
    const qrt_shape *shape = &a->shapes.of[value];
    return shape->rank >= 2 && shape->lengths[0] == a->batch && shape->lengths[1] == a->length;
}

/* The axis of `from` that has this length, and as many elements before it as `axis` has in `to`. */
static int find_axis(analysis *a, const qrt_shape *from, const qrt_shape *to, int axis,
                     qrt_length length)
{
    const qrt_length before = qrt_count_before(&a->shapes.lengths, *to, axis);
    for (int own = 0; own < from->rank; own++)
        if (from->lengths[own] == length &&
            qrt_count_before(&a->shapes.lengths, *from, own) == before)
            return own;
    return EVERYWHERE;
}

static token_axes through_reshape(analysis *a, const qrt_shape *from, const qrt_shape *to,
                                  token_axes need)
{
    if (need.length != need.batch && need.length != need.batch + 1)
        return (token_axes){find_axis(a, from, to, need.batch, a->batch),
                            find_axis(a, from, to, need.length, a->length)};
    const int batch = find_axis(a, from, to, need.batch, a->batch);
    if (batch >= 0 && batch + 1 < from->rank && from->lengths[batch + 1] == a->length)
        return (token_axes){batch, batch + 1};
    const int merged = find_axis(a, from, to, need.batch, a->tokens);
    return (token_axes){merged, merged};
}

/* The operand's axis that alone gives each position of the result's `axis`. */
static int source_axis(const analysis *a, qrt_value value, size_t operand, int axis)
{
    const qrt_node *node = a->graph->nodes[value];
    const qrt_shape *from = &a->shapes.of[node->operands[operand]], *to = &a->shapes.of[value];
    int own = EVERYWHERE;
    if (qrt_node_is(node, "permute")) {
        own = qrt_axis_attribute(
            json_array_get(json_object_get(node->attributes, "order"), (size_t)axis), to->rank);
    } else if (qrt_node_is(node, "slice")) {
        if (qrt_axis_attribute(json_object_get(node->attributes, "axis"), to->rank) != axis)
            own = axis;
    } else if (qrt_node_is(node, "expand") || qrt_node_is(node, "require")) {
        own = axis - (to->rank - from->rank);
    } else if (qrt_class_of(node)->independent_axis) {
        for (int i = 0; i < from->rank; i++)
            if (node->op->type->independent_axis(
                    node->op, &(qrt_axis_query){operand, i, from->rank, to->rank}) == axis)
                own = i;
    }
    return own >= 0 && from->lengths[own] == to->lengths[axis] ? own : EVERYWHERE;
}

/* Stale memory must not reach an op that checks its data, or codes whose saturation is counted. */
static bool takes_any_values(const analysis *a, qrt_value value, size_t operand)
{
    const qrt_node *node = a->graph->nodes[value];
    return !qrt_class_of(node)->diagnose && node->info.form->dtype == QRT_FLOAT32 &&
           a->graph->nodes[node->operands[operand]]->info.form->dtype == QRT_FLOAT32;
}

static token_axes need_of_operand(analysis *a, qrt_value value, size_t operand)
{
    const qrt_node *node = a->graph->nodes[value];
    const token_axes need = a->states[value].need;
    if (need.batch < 0 || !takes_any_values(a, value, operand))
        return everywhere;
    if (qrt_node_is(node, "reshape"))
        return through_reshape(a, &a->shapes.of[node->operands[0]], &a->shapes.of[value], need);
    return (token_axes){source_axis(a, value, operand, need.batch),
                        source_axis(a, value, operand, need.length)};
}

static qrt_value operand_at(const qrt_node *node, size_t operand)
{
    return operand < node->operand_count ? node->operands[operand] : QRT_NO_VALUE;
}

static bool follows_attention(const analysis *a, qrt_value value)
{
    return a->states[value].follows_attention;
}

/* Whether the node is self-attention within one sequence, with masks that can be known before the
 * first attention. */
static bool attends_to_own_tokens(const analysis *a, const qrt_node *node)
{
    return qrt_class_of(node) == &qrt_attention_class &&
           leads_with_tokens(a, node->operands[QRT_INPUT_QUERY]) &&
           leads_with_tokens(a, node->operands[QRT_INPUT_KEY]) &&
           !follows_attention(a, operand_at(node, QRT_INPUT_MASK)) &&
           !follows_attention(a, operand_at(node, QRT_INPUT_BIAS));
}

/* Whether operand `selector` says, before the first attention, which tokens of another count. */
static bool selects(const analysis *a, qrt_value value, size_t selector, size_t operand)
{
    const qrt_value *operands = a->graph->nodes[value]->operands;
    const int rank = a->shapes.of[value].rank;
    return !follows_attention(a, operands[selector]) && follows_attention(a, operands[operand]) &&
           takes_any_values(a, value, operand) && rank == 3 &&
           a->shapes.of[operands[selector]].rank == rank &&
           leads_with_tokens(a, operands[selector]) &&
           qrt_shapes_are_equal(&a->shapes, value, operands[operand]);
}

/* Gives the operand of which the node reads only some tokens, or SIZE_MAX. */
static size_t find_reader(const analysis *a, qrt_value value, qrt_token_use *use)
{
    const qrt_node *node = a->graph->nodes[value];
    if (qrt_node_is(node, "slice") && follows_attention(a, value) &&
        takes_any_values(a, value, 0) && leads_with_tokens(a, node->operands[0]) &&
        qrt_axis_attribute(json_object_get(node->attributes, "axis"), node->info.form->rank) == 1) {
        use->reads = QRT_READS_SLICE;
        return 0;
    }
    for (size_t i = 1; i < 3 && qrt_node_is(node, "where"); i++)
        if (selects(a, value, 0, i)) {
            *use = (qrt_token_use){i == 1 ? QRT_READS_IF_TRUE : QRT_READS_IF_FALSE,
                                   .selector = node->operands[0]};
            return i;
        }
    /* Padding times zero may be -0, which only a sum does not tell from 0. */
    for (size_t i = 0; i < 2 && qrt_node_is(node, "mul") && !a->states[value].is_read_unsummed; i++)
        if (selects(a, value, !i, i)) {
            *use = (qrt_token_use){QRT_READS_WEIGHTED, node->operands[!i], .skips = true};
            return i;
        }
    return SIZE_MAX;
}

static bool sums_the_length(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    const qrt_axis_query length = {0, 1, 3, a->shapes.of[value].rank};
    return qrt_node_is(node, "sum") && a->shapes.of[node->operands[0]].rank == 3 &&
           node->op->type->independent_axis(node->op, &length) == QRT_NO_AXIS;
}

static void visit(analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    const token_axes need = a->states[value].need;
    qrt_token_use *use = &a->padding->of[value];
    const bool attends = are_same(need, leading) && attends_to_own_tokens(a, node);
    const size_t partly_read = need.batch < 0 ? find_reader(a, value, use) : SIZE_MAX;
    if (attends)
        use->reads = QRT_READS_KEYS;
    use->has_gaps = need.batch >= 0;
    use->skips |= node->op && need.batch == 0 && need.length <= 1 &&
                  (attends || qrt_class_of(node) != &qrt_attention_class);
    for (size_t i = 0; i < node->operand_count; i++) {
        if (!node->operands[i])
            continue;
        add_need(a, node->operands[i],
                 i == partly_read || (attends && i < QRT_INPUT_MASK)
                     ? leading
                     : need_of_operand(a, value, i));
        a->states[node->operands[i]].is_read_unsummed |= !sums_the_length(a, value);
    }
}

static bool have_same_masks(const qrt_node *a, const qrt_node *b)
{
    return operand_at(a, QRT_INPUT_MASK) == operand_at(b, QRT_INPUT_MASK) &&
           operand_at(a, QRT_INPUT_BIAS) == operand_at(b, QRT_INPUT_BIAS) &&
           ((const qrt_attention_op *)a->op)->causal == ((const qrt_attention_op *)b->op)->causal;
}

/* Marks the masks, and leaves skipping to the nodes that follow them all. */
static void conclude(const analysis *a)
{
    const qrt_graph *graph = a->graph;
    qrt_padding *p = a->padding;
    const qrt_node *earlier = NULL;
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        p->of[p->of[value].selector].is_mask = true;
        if (p->of[value].reads != QRT_READS_KEYS)
            continue;
        p->of[operand_at(node, QRT_INPUT_MASK)].is_mask = true;
        p->of[operand_at(node, QRT_INPUT_BIAS)].is_mask = true;
        if (earlier && have_same_masks(earlier, node))
            p->of[value].reads = QRT_READS_ALL;
        earlier = node;
    }
    p->of[QRT_NO_VALUE].is_mask = false;
    bool follows_masks = earlier;
    for (qrt_value value = (qrt_value)graph->info.node_count; value; value--) {
        follows_masks &= !p->of[value].is_mask;
        p->of[value].skips &= follows_masks;
        p->first_to_skip = p->of[value].skips ? value : p->first_to_skip;
    }
}

static void analyse(analysis *a)
{
    const qrt_graph_info *info = &a->graph->info;
    const qrt_node *attention = a->graph->nodes[a->padding->attention];
    a->batch = a->shapes.of[a->padding->attention].lengths[0];
    a->length = a->shapes.of[a->padding->attention].lengths[1];
    a->tokens = qrt_length_multiply(&a->shapes.lengths, a->batch, a->length);
    for (qrt_value value = 1; value <= info->node_count; value++) {
        const qrt_node *node = a->graph->nodes[value];
        bool follows = qrt_class_of(node) == &qrt_attention_class;
        for (size_t i = 0; i < node->operand_count; i++)
            follows |= follows_attention(a, node->operands[i]);
        a->states[value] = (value_state){{UNREAD, UNREAD}, .follows_attention = follows};
    }
    const bool is_masked =
        operand_at(attention, QRT_INPUT_MASK) || operand_at(attention, QRT_INPUT_BIAS);
    for (size_t i = info->output_count; i--;) {
        const qrt_value value = info->outputs[i].value;
        a->states[value].need = everywhere;
        a->states[value].is_read_unsummed = true;
        if (is_masked && follows_attention(a, value) && leads_with_tokens(a, value))
            a->padding->kept_by = value;
    }
    for (qrt_value value = (qrt_value)info->node_count; value; value--)
        if (a->graph->nodes[value]->kind)
            visit(a, value);
    conclude(a);
}

qrt_status qrt_find_padding(const qrt_graph *graph, qrt_padding **out)
{
    const size_t values = graph->info.node_count + 1;
    qrt_value attention = (qrt_value)graph->info.node_count;
    while (attention && qrt_class_of(graph->nodes[attention]) != &qrt_attention_class)
        attention--;
    *out = NULL;
    if (!attention)
        return QRT_OK;
    analysis a = {.graph = graph,
                  .states = qrt_calloc(values, sizeof *a.states),
                  .padding = qrt_calloc(1, sizeof *a.padding + values * sizeof *a.padding->of)};
    qrt_status status =
        a.states && a.padding ? qrt_shapes_infer(graph, NULL, &a.shapes) : QRT_ERR_MEMORY;
    if (status == QRT_OK) {
        a.padding->attention = attention;
        analyse(&a);
        status = a.shapes.lengths.lacks_memory ? qrt_fail_memory() : QRT_OK;
    }
    qrt_shapes_clear(&a.shapes);
    free(a.states);
    if (status == QRT_OK)
        *out = a.padding;
    else
        free(a.padding);
    return status;
}
