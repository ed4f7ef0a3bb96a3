/* The lookups themselves are copied too, and die once the group has replaced them. */
#include "graph/kind.h"
#include "graph/node.h"
#include "graph/passes/passes.h"
#include "io/json.h"
#include "ops/embedding.h"
#include "ops/rearrange.h"

#include <stdio.h>

static const qrt_group_op *op_of(const qrt_node *lookup)
{
    return (const qrt_group_op *)lookup->op;
}

/* True if the value is [batch, 1, ..., 1, dim] at all sizes. */
static bool is_row_per_sample(const qrt_shapes *shapes, qrt_value value, int64_t dim)
{
    const qrt_shape *shape = &shapes->of[value];
    for (int i = 1; i < shape->rank; i++)
        if (!qrt_length_is(&shapes->lengths, shape->lengths[i], i < shape->rank - 1 ? 1 : dim))
            return false;
    return shape->rank >= 2;
}

/* The lookup of one table that gives a row for each sample of `given`, and serves nothing else. */
static qrt_value lookup_behind(const qrt_rewrite *rewrite, qrt_value given)
{
    qrt_value value = given;
    const qrt_node *node = rewrite->from->nodes[value];
    while (rewrite->uses[value] == 1 && qrt_node_is(node, "reshape"))
        node = rewrite->from->nodes[value = node->info.inputs[0]];
    if (rewrite->uses[value] != 1 || qrt_class_of(node)->role != QRT_ROLE_LOOKUP ||
        op_of(node)->tables.count != 1)
        return QRT_NO_VALUE;
    const int64_t dim = op_of(node)->columns[1];
    return is_row_per_sample(&rewrite->shapes, value, dim) &&
                   is_row_per_sample(&rewrite->shapes, given, dim)
               ? value
               : QRT_NO_VALUE;
}

static bool is_weighted(const qrt_node *lookup)
{
    return lookup->operand_count > QRT_INPUT_WEIGHTS && lookup->operands[QRT_INPUT_WEIGHTS];
}

static bool are_siblings(const qrt_node *a, const qrt_node *b)
{
    return a && b && op_of(a)->pooling == op_of(b)->pooling && is_weighted(a) == is_weighted(b) &&
           qrt_qparams_equal(&a->info.form->qparams, &b->info.form->qparams);
}

/* `shape` is the example's, and its first length is left open. */
static qrt_status add_reshape(qrt_graph *graph, const char *name, int rank, const int64_t *shape,
                              qrt_value *value)
{
    json_t *lengths = qrt_json_from_sizes(shape, (size_t)rank);
    lengths = qrt_json_unless(json_array_set_new(lengths, 0, json_integer(-1)), lengths);
    const qrt_value input = *value;
    const qrt_node_spec spec = {.op = "reshape", .name = name, .inputs = &input, .input_count = 1};
    return qrt_graph_add_with(graph, spec, json_pack("{so}", "shape", lengths), value);
}

typedef struct group {
    size_t count;
    qrt_value *joined; /* Three inputs of each lookup, then each one's table. */
    json_t *bags, *padding;
    char name[QRT_MAX_NAME_BYTES];
} group;

static qrt_status add_member(qrt_rewrite *rewrite, group *g, size_t i, const qrt_node *lookup)
{
    qrt_value *inputs = g->joined + QRT_BAG_TABLES * i;
    for (size_t k = 0; k < lookup->operand_count; k++)
        inputs[k] = rewrite->map[lookup->operands[k]];
    g->joined[QRT_BAG_TABLES * g->count + i] =
        rewrite->map[lookup->info.inputs[lookup->info.input_count - 1]];
    if (qrt_node_is(lookup, "embedding"))
        QRT_TRY(add_reshape(rewrite->to, lookup->info.name, 2, (int64_t[]){0, 1}, &inputs[0]));
    const int64_t padding = qrt_group_padding(op_of(lookup), 0);
    if (json_array_append_new(g->padding, padding < 0 ? json_null() : json_integer(padding)) ||
        json_array_append_new(g->bags, json_pack("{ssss}", "name", lookup->info.name, "bounds",
                                                 qrt_bounds_names[op_of(lookup)->bounds])))
        return qrt_fail_memory();
    return QRT_OK;
}

static qrt_status add_group(qrt_rewrite *rewrite, group *g, const qrt_value *values, qrt_value *out)
{
    const qrt_node *first = rewrite->from->nodes[lookup_behind(rewrite, values[0])], *last = first;
    const char *note = "";
    for (size_t i = 0; i < g->count; i++) {
        last = rewrite->from->nodes[lookup_behind(rewrite, values[i])];
        QRT_TRY(add_member(rewrite, g, i, last));
        note = *note ? note : last->info.note;
    }
    const bool fits = (size_t)snprintf(g->name, sizeof g->name, "%s to %s", first->info.name,
                                       last->info.name) < sizeof g->name;
    qrt_node_spec spec = {.op = "join_bags",
                          .name = fits ? g->name : first->info.name,
                          .inputs = g->joined,
                          .input_count = (QRT_BAG_TABLES + 1) * g->count};
    static const char *const parts[] = {"indices", "offsets", "weights"};
    qrt_value made[QRT_BAG_TABLES] = {0};
    for (size_t part = 0; part < (size_t)QRT_INPUT_WEIGHTS + is_weighted(first); part++)
        QRT_TRY(qrt_graph_add_with(rewrite->to, spec,
                                   json_pack("{sssO}", "part", parts[part], "bags", g->bags),
                                   &made[part]));
    qrt_value *inputs = g->joined + QRT_BAG_TABLES * (g->count - 1); /* Just before the tables. */
    for (size_t part = 0; part < QRT_BAG_TABLES; part++)
        inputs[part] = made[part];
    spec.op = "embedding_bag";
    spec.inputs = inputs;
    spec.input_count = QRT_BAG_TABLES + g->count;
    spec.dtype = first->info.form->dtype;
    spec.qparams = first->info.form->qparams;
    spec.note = note;
    return qrt_graph_add_with(
        rewrite->to, spec,
        json_pack("{sssssO}", "mode", qrt_pooling_names[op_of(first)->pooling], "bounds",
                  qrt_bounds_names[QRT_BOUNDS_OFFSETS_WITH_END], "padding_idx", g->padding),
        out);
}

/* Gives [batch, sum of dims] for these inputs of a concatenation. */
static qrt_status group_run(qrt_rewrite *rewrite, const qrt_value *values, size_t count,
                            qrt_value *out)
{
    group g = {.count = count,
               .joined = qrt_calloc(count, (QRT_BAG_TABLES + 1) * sizeof(qrt_value)),
               .bags = json_array(),
               .padding = json_array()};
    const qrt_status status = g.joined ? add_group(rewrite, &g, values, out) : QRT_ERR_MEMORY;
    free(g.joined);
    json_decref(g.bags);
    json_decref(g.padding);
    return status;
}

static size_t run_length(const qrt_rewrite *rewrite, const qrt_node_info *cat, size_t start)
{
    qrt_node *const *nodes = rewrite->from->nodes;
    const qrt_node *first = nodes[lookup_behind(rewrite, cat->inputs[start])];
    size_t end = start + 1;
    while (end < cat->input_count &&
           are_siblings(first, nodes[lookup_behind(rewrite, cat->inputs[end])]))
        end++;
    return end - start;
}

/* Writes the new inputs to `scratch`. The inputs of a stack all stay [batch, width]. */
static qrt_status group_inputs(qrt_rewrite *rewrite, const qrt_node *cat, int axis, size_t *count)
{
    const qrt_node_info *info = &cat->info;
    *count = 0;
    for (size_t start = 0, length; start < info->input_count; start += length) {
        qrt_value *input = &rewrite->scratch[(*count)++];
        *input = rewrite->map[info->inputs[start]];
        if ((length = run_length(rewrite, info, start)) == 1)
            continue;
        QRT_TRY(group_run(rewrite, info->inputs + start, length, input));
        qrt_form form = *rewrite->from->nodes[info->inputs[start]]->info.form;
        if (form.rank == 2)
            continue;
        const qrt_node_info *made = &rewrite->to->nodes[*input]->info;
        form.shape[axis] = axis == form.rank - 1 ? made->form->shape[1] : (int64_t)length;
        QRT_TRY(add_reshape(rewrite->to, made->name, form.rank, form.shape, input));
    }
    return QRT_OK;
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    (void)user;
    const qrt_node *node = rewrite->from->nodes[value];
    const qrt_form *form = node->info.form;
    const bool stacks = qrt_node_is(node, "stack");
    if (!stacks && !qrt_node_is(node, "cat"))
        return qrt_rewrite_copy(rewrite, value);
    QRT_TRY(qrt_rewrite_infer_shapes(rewrite));
    const int axis = qrt_cat_axis(node->op, form->rank);
    size_t count = node->info.input_count;
    if (stacks ? axis == 1 && form->rank == 3 : axis > 0)
        QRT_TRY(group_inputs(rewrite, node, axis, &count));
    if (count == node->info.input_count)
        return qrt_rewrite_copy(rewrite, value);
    qrt_value *out = &rewrite->map[value];
    *out = rewrite->scratch[0];
    qrt_node_spec spec = qrt_spec_of(node);
    spec.op = "cat";
    spec.inputs = rewrite->scratch;
    spec.input_count = count;
    if (count > 1 ||
        !qrt_qparams_equal(&form->qparams, &rewrite->to->nodes[*out]->info.form->qparams))
        QRT_TRY(qrt_graph_add_with(rewrite->to, spec, json_pack("{si}", "axis", axis), out));
    return stacks ? add_reshape(rewrite->to, node->info.name, form->rank, form->shape, out)
                  : QRT_OK;
}

qrt_status qrt_graph_group_bags(const qrt_graph *graph, qrt_graph **out)
{
    return qrt_rewrite_each(graph, visit, NULL, out);
}
