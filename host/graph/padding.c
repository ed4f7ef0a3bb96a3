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

static const token_axes everywhere = {EVERYWHERE, EVERYWHERE}, leading = {0, 1}, merged = {0, 0};

typedef struct value_state {
    token_axes axes; /* Of the tokens that are needed. */
    bool is_late; /* It follows a node like the anchor, so it cannot tell that node what to skip. */
    bool is_read_unsummed; /* Something other than a sum over the length reads it. */
} value_state;

typedef struct analysis {
    const qrt_graph *graph;
    qrt_shapes shapes;
    qrt_length batch, length, tokens;
    value_state *states;
    qrt_padding *padding;
    unsigned reader_count;
} analysis;

static bool are_same(token_axes a, token_axes b)
{
    return a.batch == b.batch && a.length == b.length;
}

static void add_need(analysis *a, qrt_value value, token_axes axes, qrt_need need)
{
    token_axes *known = &a->states[value].axes;
    axes = axes.batch < 0 || axes.length < 0 ? everywhere : axes;
    *known = known->batch == UNREAD || are_same(*known, axes) ? axes : everywhere;
    a->padding->of[value].need |= need;
}

/* Whether the rows of a row-major value are the tokens in order. */
static bool come_first(token_axes axes)
{
    return axes.batch == 0 && axes.length <= 1;
}

static bool leads_with_tokens(const analysis *a, qrt_value value)
{
    const qrt_shape *shape = &a->shapes.of[value];
    return shape->rank >= 2 && shape->lengths[0] == a->batch && shape->lengths[1] == a->length;
}

/* The axis that has this length, and this many elements before it. */
static int find_axis(analysis *a, const qrt_shape *shape, qrt_length before, qrt_length length)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->lengths[axis] == length &&
            qrt_count_before(&a->shapes.lengths, *shape, axis) == before)
            return axis;
    return EVERYWHERE;
}

static token_axes through_reshape(analysis *a, const qrt_shape *from, const qrt_shape *to,
                                  token_axes axes)
{
    qrt_lengths *l = &a->shapes.lengths;
    const qrt_length before = qrt_count_before(l, *to, axes.batch);
    const qrt_length with_batch = qrt_length_multiply(l, before, a->batch);
    const qrt_length before_length =
        axes.length == axes.batch ? with_batch : qrt_count_before(l, *to, axes.length);
    const token_axes apart = {find_axis(a, from, before, a->batch),
                              find_axis(a, from, before_length, a->length)};
    if ((apart.batch >= 0 && apart.length >= 0) || before_length != with_batch)
        return apart;
    const int both = find_axis(a, from, before, a->tokens);
    return (token_axes){both, both};
}

/* Whether the value is the first samples of another, as PyTorch's gather takes them. */
static bool keeps_first_samples(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    const json_t *begin = json_object_get(node->attributes, "begin");
    return qrt_node_is(node, "slice") && qrt_sliced_axis(node) == 0 && json_is_integer(begin) &&
           !json_integer_value(begin) && !json_object_get(node->attributes, "step") &&
           leads_with_tokens(a, node->operands[0]);
}

/* The operand's axis that alone gives each position of the result's `axis`. */
static int source_axis(const analysis *a, qrt_value value, size_t operand, int axis)
{
    const qrt_node *node = a->graph->nodes[value];
    const qrt_shape *from = &a->shapes.of[node->operands[operand]];
    for (int own = 0; own < from->rank; own++)
        if (from->lengths[own] == a->shapes.of[value].lengths[axis] &&
            qrt_result_axis(a->graph, node, operand, own) == axis)
            return own;
    return EVERYWHERE;
}

static bool holds_reals(const qrt_node *node)
{
    return node->info.form->dtype == QRT_FLOAT32 || qrt_qparams_present(&node->info.form->qparams);
}

/* Stale memory must not reach an op that checks its data, which is one that keeps records. */
static bool takes_any_values(const analysis *a, qrt_value value, size_t operand)
{
    const qrt_node *node = a->graph->nodes[value];
    return !(node->op && node->op->record_count) && holds_reals(node) &&
           holds_reals(a->graph->nodes[node->operands[operand]]);
}

static token_axes axes_of_operand(analysis *a, qrt_value value, size_t operand)
{
    const qrt_node *node = a->graph->nodes[value];
    const token_axes axes = a->states[value].axes;
    /* The session counts saturated codes, and can leave out the padding only by rows. */
    const bool is_counted = node->op && qrt_qparams_present(&node->info.form->qparams);
    if (axes.batch < 0 || !takes_any_values(a, value, operand) || (is_counted && !come_first(axes)))
        return everywhere;
    if (are_same(axes, leading) && keeps_first_samples(a, value))
        return leading;
    if (qrt_node_is(node, "reshape"))
        return through_reshape(a, &a->shapes.of[node->operands[0]], &a->shapes.of[value], axes);
    return (token_axes){source_axis(a, value, operand, axes.batch),
                        source_axis(a, value, operand, axes.length)};
}

static qrt_value operand_at(const qrt_node *node, size_t operand)
{
    return operand < node->operand_count ? node->operands[operand] : QRT_NO_VALUE;
}

static bool is_late(const analysis *a, qrt_value value)
{
    return a->states[value].is_late;
}

/* Whether the node is self-attention within one sequence, with masks that can be known before the
 * first attention. */
static bool attends_to_own_tokens(const analysis *a, const qrt_node *node)
{
    return qrt_class_of(node) == &qrt_attention_class &&
           leads_with_tokens(a, node->operands[QRT_INPUT_QUERY]) &&
           leads_with_tokens(a, node->operands[QRT_INPUT_KEY]) &&
           !is_late(a, operand_at(node, QRT_INPUT_MASK)) &&
           !is_late(a, operand_at(node, QRT_INPUT_BIAS));
}

/* Whether operand `selector` says, early enough, which tokens of another count. */
static bool selects(const analysis *a, qrt_value value, size_t selector, size_t operand)
{
    const qrt_value *operands = a->graph->nodes[value]->operands;
    const int rank = a->shapes.of[value].rank;
    const bool has_work = is_late(a, operands[operand]) || a->states[value].axes.batch >= 0;
    return !is_late(a, operands[selector]) && has_work &&
           a->graph->nodes[value]->info.form->dtype == QRT_FLOAT32 && rank <= 3 &&
           a->shapes.of[operands[selector]].rank == rank &&
           leads_with_tokens(a, operands[selector]) &&
           qrt_shapes_are_equal(&a->shapes, value, operands[operand]);
}

/* How a node reads its first operand, if it takes tokens by their positions. */
static qrt_reader_kind find_picker(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    const qrt_value x = operand_at(node, 0);
    const int rank = node->info.form->rank;
    const json_t *attribute = json_object_get(node->attributes, "axis");
    const int axis = attribute ? qrt_axis_attribute(attribute, rank) : QRT_NO_AXIS;
    if (!is_late(a, x) || is_late(a, operand_at(node, 1)) || !holds_reals(node))
        return QRT_READS_ALL;
    if (qrt_node_is(node, "index_select") && axis == 0 && a->shapes.of[x].lengths[0] == a->tokens)
        return QRT_READS_ROWS;
    if (axis != 1 || !(leads_with_tokens(a, x) || keeps_first_samples(a, x)))
        return QRT_READS_ALL;
    if (qrt_node_is(node, "take_along_axis") && rank == 3)
        return QRT_READS_POSITIONS;
    return qrt_node_is(node, "slice") ? QRT_READS_SLICE : QRT_READS_ALL;
}

/* Gives the operand of which the node reads only some tokens, or SIZE_MAX. */
static size_t find_reader(const analysis *a, qrt_value value, qrt_token_use *use)
{
    const qrt_node *node = a->graph->nodes[value];
    const token_axes axes = a->states[value].axes;
    /* A "where" between blocks keeps fewer tokens than the next block's keys. */
    const bool is_whole = axes.batch < 0,
               has_keys = are_same(axes, leading) && use->need & QRT_NEEDS_KEYS;
    if (is_whole && (use->reads = find_picker(a, value))) {
        use->selector = operand_at(node, 1);
        return 0;
    }
    for (size_t i = 1; i < 3 && qrt_node_is(node, "where") && (is_whole || has_keys); i++)
        if (selects(a, value, 0, i)) {
            use->reads = i == 1 ? QRT_READS_IF_TRUE : QRT_READS_IF_FALSE;
            use->selector = node->operands[0];
            return i;
        }
    /* Padding times zero may be -0, which only a sum does not tell from 0. It may also be NaN, and
     * a stored model from before the attention op must go on giving that. */
    const bool is_summed =
        is_whole && node->info.form->rank == 3 && !a->states[value].is_read_unsummed &&
        qrt_class_of(a->graph->nodes[a->padding->anchor]) == &qrt_attention_class;
    for (size_t i = 0; i < 2 && qrt_node_is(node, "mul") && is_summed; i++)
        if (selects(a, value, !i, i)) {
            use->reads = QRT_READS_WEIGHTED;
            use->selector = node->operands[!i];
            return i;
        }
    return SIZE_MAX;
}

/* Readers of one selector share their bit, so that what comes before them has one need. */
static qrt_need choose_bit(analysis *a, qrt_value value)
{
    const qrt_token_use *of = a->padding->of;
    for (size_t later = value + 1; of[value].selector && later <= a->graph->info.node_count;
         later++)
        if (of[later].selector == of[value].selector && of[later].reads == of[value].reads)
            return of[later].reader_bit;
    return (qrt_need)1 << a->reader_count++ % 63;
}

static bool sums_the_length(const analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    return qrt_node_is(node, "sum") && a->shapes.of[node->operands[0]].rank == 3 &&
           qrt_result_axis(a->graph, node, 0, 1) == QRT_NO_AXIS;
}

static void visit(analysis *a, qrt_value value)
{
    const qrt_node *node = a->graph->nodes[value];
    const token_axes axes = a->states[value].axes;
    qrt_token_use *use = &a->padding->of[value];
    const bool attends = are_same(axes, leading) && attends_to_own_tokens(a, node);
    const size_t partly_read = find_reader(a, value, use);
    if (partly_read != SIZE_MAX)
        use->reader_bit = choose_bit(a, value);
    if (attends)
        use->reads = QRT_READS_KEYS;
    use->has_gaps = axes.batch >= 0;
    use->skips =
        node->op && come_first(axes) && (attends || qrt_class_of(node) != &qrt_attention_class);
    if (use->reads == QRT_READS_WEIGHTED) {
        use->skips = true;
        use->need = use->reader_bit;
    }
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_value x = node->operands[i];
        if (!x)
            continue;
        if (i == partly_read)
            add_need(a, x, use->reads == QRT_READS_ROWS ? merged : leading, use->reader_bit);
        else if (attends && i < QRT_INPUT_MASK)
            add_need(a, x, leading, i == QRT_INPUT_QUERY ? use->need : use->need | QRT_NEEDS_KEYS);
        else
            add_need(a, x, axes_of_operand(a, value, i), use->need);
        a->states[x].is_read_unsummed |= !sums_the_length(a, value);
    }
}

static bool have_same_masks(const qrt_node *a, const qrt_node *b)
{
    const qrt_attention_op *first = (const qrt_attention_op *)a->op;
    const qrt_attention_op *second = (const qrt_attention_op *)b->op;
    return operand_at(a, QRT_INPUT_MASK) == operand_at(b, QRT_INPUT_MASK) &&
           operand_at(a, QRT_INPUT_BIAS) == operand_at(b, QRT_INPUT_BIAS) &&
           first->causal == second->causal && first->weights == second->weights;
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
    bool follows_masks = true;
    for (qrt_value value = (qrt_value)graph->info.node_count; value; value--) {
        follows_masks &= !p->of[value].is_mask || !graph->nodes[value]->kind;
        p->of[value].skips &= follows_masks;
        p->first_to_skip = p->of[value].skips ? value : p->first_to_skip;
    }
}

static void number_needs(const analysis *a)
{
    qrt_token_use *of = a->padding->of;
    for (qrt_value value = 1; value <= a->graph->info.node_count; value++) {
        if (!of[value].skips)
            continue;
        qrt_value same = value - 1;
        while (same && !(of[same].skips && of[same].need == of[value].need))
            same--;
        of[value].need_number = same ? of[same].need_number : (uint32_t)a->padding->need_count++;
    }
}

/* The tokens are those of attention. A graph without it may still score each with linear layers. */
static int merit_as_anchor(const qrt_node *node)
{
    if (qrt_class_of(node) == &qrt_attention_class)
        return 2;
    return (qrt_node_is(node, "linear") || qrt_node_is(node, "linear_4bit")) &&
           node->info.form->rank == 3;
}

static qrt_value find_anchor(const qrt_graph *graph)
{
    qrt_value anchor = QRT_NO_VALUE;
    int best = 1;
    for (qrt_value value = 1; value <= graph->info.node_count; value++)
        if (merit_as_anchor(graph->nodes[value]) >= best)
            best = merit_as_anchor(graph->nodes[anchor = value]);
    return anchor;
}

static void analyse(analysis *a)
{
    const qrt_graph_info *info = &a->graph->info;
    const qrt_node *anchor = a->graph->nodes[a->padding->anchor];
    a->batch = a->shapes.of[a->padding->anchor].lengths[0];
    a->length = a->shapes.of[a->padding->anchor].lengths[1];
    a->tokens = qrt_length_multiply(&a->shapes.lengths, a->batch, a->length);
    for (qrt_value value = 1; value <= info->node_count; value++) {
        const qrt_node *node = a->graph->nodes[value];
        bool follows = merit_as_anchor(node) == merit_as_anchor(anchor);
        for (size_t i = 0; i < node->operand_count; i++)
            follows |= is_late(a, node->operands[i]);
        a->states[value] = (value_state){{UNREAD, UNREAD}, .is_late = follows};
    }
    const bool is_masked = operand_at(anchor, QRT_INPUT_MASK) || operand_at(anchor, QRT_INPUT_BIAS);
    for (size_t i = info->output_count; i--;) {
        const qrt_value value = info->outputs[i].value;
        a->states[value].axes = everywhere;
        a->states[value].is_read_unsummed = true;
        if (is_masked && is_late(a, value) && leads_with_tokens(a, value))
            a->padding->kept_by = value;
    }
    for (qrt_value value = (qrt_value)info->node_count; value; value--)
        if (a->graph->nodes[value]->kind)
            visit(a, value);
    conclude(a);
    number_needs(a);
}

qrt_status qrt_find_padding(const qrt_graph *graph, qrt_padding **out)
{
    const size_t values = graph->info.node_count + 1;
    const qrt_value anchor = find_anchor(graph);
    *out = NULL;
    if (!anchor)
        return QRT_OK;
    analysis a = {.graph = graph,
                  .states = qrt_calloc(values, sizeof *a.states),
                  .padding = qrt_calloc(1, sizeof *a.padding + values * sizeof *a.padding->of)};
    qrt_status status =
        a.states && a.padding ? qrt_shapes_infer(graph, NULL, &a.shapes) : QRT_ERR_MEMORY;
    if (status == QRT_OK) {
        a.padding->anchor = anchor;
        analyse(&a);
        status = a.shapes.lengths.lacks_memory ? qrt_fail_memory() : QRT_OK;
    }
    qrt_shapes_clear(&a.shapes);
    free(a.states);
    if (status == QRT_OK && (a.reader_count || a.padding->kept_by))
        *out = a.padding;
    else
        free(a.padding);
    return status;
}
