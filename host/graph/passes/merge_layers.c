#include "graph/passes/merge_layers.h"

#include "core/text.h"
#include "graph/node.h"
#include "graph/passes/passes.h"
#include "ops/attention.h"
#include "ops/dense.h"

#include <math.h>
#include <string.h>

static bool is_projection_of(const qrt_graph *graph, const qrt_node *node, qrt_value x)
{
    return qrt_node_is(node, "linear") && node->operands[0] == x &&
           !qrt_node_input(graph, node, QRT_DENSE_RESIDUAL);
}

static bool ends_siblings(const qrt_graph *graph, qrt_value value, qrt_value x)
{
    const qrt_node *node = graph->nodes[value];
    return qrt_node_is(node, "attention") ||
           (qrt_node_is_layer(node) && !is_projection_of(graph, node, x));
}

qrt_siblings qrt_find_siblings(const qrt_graph *graph, qrt_value layer)
{
    const qrt_siblings alone = {{layer}, .count = 1};
    if (!qrt_node_is(graph->nodes[layer], "linear"))
        return alone;
    const qrt_value x = graph->nodes[layer]->operands[0];
    qrt_value value = layer;
    while (value > x && !ends_siblings(graph, value, x))
        value--;
    if (value == layer)
        return alone;
    qrt_siblings found = {0};
    while (++value <= graph->info.node_count && !ends_siblings(graph, value, x)) {
        if (!qrt_node_is_layer(graph->nodes[value]))
            continue;
        if (found.count == QRT_MAX_SIBLINGS)
            return alone;
        found.layers[found.count++] = value;
    }
    if (value > graph->info.node_count || !qrt_node_is(graph->nodes[value], "attention"))
        return alone;
    qrt_value source = graph->nodes[value]->operands[QRT_INPUT_VALUE];
    while (graph->nodes[source]->info.is_view)
        source = graph->nodes[source]->operands[0];
    for (size_t i = 0; i < found.count; i++)
        found.of_values = found.layers[i] == source ? source : found.of_values;
    return found;
}

static const qrt_dense_op *op_of(const qrt_graph *graph, qrt_value layer)
{
    return (const qrt_dense_op *)graph->nodes[layer]->op;
}

static qrt_status add_scales(const qrt_graph *graph, const qrt_siblings *siblings,
                             const qrt_tensor *codes, qrt_tensor **out)
{
    float *scales = qrt_malloc((size_t)codes->info.shape[0], sizeof *scales);
    if (!scales)
        return QRT_ERR_MEMORY;
    qrt_qparams qparams = {.scales = scales};
    for (size_t i = 0; i < siblings->count; i++) {
        const qrt_weights_info *own = &op_of(graph, siblings->layers[i])->weights->info;
        memcpy(scales + qparams.channels, own->scales, (size_t)own->outputs * sizeof *scales);
        qparams.channels += own->outputs;
    }
    const qrt_status status = qrt_tensor_with_qparams(codes, &qparams, out);
    free(scales);
    return status;
}

/* Concatenates their weights, or their biases, where an absent one is zeros. */
static qrt_status stack_constants(const qrt_graph *graph, const qrt_siblings *siblings,
                                  size_t input, qrt_tensor **out)
{
    const qrt_weights_info *first = &op_of(graph, siblings->layers[0])->weights->info;
    const bool is_bias = input == QRT_DENSE_BIAS;
    int64_t shape[] = {0, first->inputs};
    for (size_t i = 0; i < siblings->count; i++)
        shape[0] += op_of(graph, siblings->layers[i])->weights->info.outputs;
    qrt_form form;
    qrt_form_init(&form, is_bias ? QRT_FLOAT32 : QRT_INT8, is_bias ? 1 : 2, shape);
    QRT_TRY(qrt_form_row_major(&form));
    qrt_tensor *stacked;
    QRT_TRY(qrt_tensor_alloc(NULL, &form, &stacked));
    stacked->info.read_only = true;
    char *to = stacked->info.data;
    for (size_t i = 0; i < siblings->count; i++) {
        const qrt_weights_info *own = &op_of(graph, siblings->layers[i])->weights->info;
        const size_t bytes =
            (size_t)(own->outputs * (is_bias ? 1 : own->inputs)) * qrt_dtype_bytes(form.dtype);
        to = (char *)memcpy(to, is_bias ? own->bias : own->values, bytes) + bytes;
    }
    if (is_bias) {
        *out = stacked;
        return QRT_OK;
    }
    const qrt_status status = add_scales(graph, siblings, stacked, out);
    qrt_tensor_release(stacked);
    return status;
}

static bool are_equal(qrt_array a, qrt_array b)
{
    return a.count == b.count && (!a.count || !memcmp(a.items, b.items, a.count * sizeof(float)));
}

/* A weight that other layers share would be copied for each. */
static bool can_merge(const qrt_rewrite *rewrite, const qrt_siblings *siblings)
{
    const qrt_dense_op *first = op_of(rewrite->from, siblings->layers[0]);
    bool can = siblings->count > 1;
    for (size_t i = 0; can && i < siblings->count; i++) {
        const qrt_value layer = siblings->layers[i];
        const qrt_dense_op *op = op_of(rewrite->from, layer);
        can = op->base.type == &qrt_dynamic_linear_class && op->out_dtype == QRT_FLOAT32 &&
              !op->relu && are_equal(op->input_scale, first->input_scale) &&
              are_equal(op->input_shift, first->input_shift) && rewrite->uses[layer] &&
              rewrite->uses[rewrite->from->nodes[layer]->info.inputs[QRT_DENSE_WEIGHT]] == 1;
    }
    return can;
}

/* "block.query" and "block.key" give "block.query+key". */
static const char *join_names(const qrt_graph *graph, const qrt_siblings *siblings, qrt_text *text)
{
    const char *first = graph->nodes[siblings->layers[0]]->info.name, *dot = strrchr(first, '.');
    const size_t prefix = dot ? (size_t)(dot + 1 - first) : 0;
    qrt_text_add(text, "%s", first);
    for (size_t i = 1; i < siblings->count; i++) {
        const char *name = graph->nodes[siblings->layers[i]]->info.name;
        qrt_text_add(text, "+%s", name + (strncmp(name, first, prefix) ? 0 : prefix));
    }
    return strlen(text->data) <= QRT_MAX_NAME_BYTES ? text->data : first;
}

static qrt_status add_stacked(qrt_rewrite *rewrite, const qrt_siblings *siblings, size_t input,
                              const char *name)
{
    qrt_tensor *stacked;
    QRT_TRY(stack_constants(rewrite->from, siblings, input, &stacked));
    const qrt_status status =
        qrt_graph_share_constant(rewrite->to, name, stacked, &rewrite->scratch[input]);
    qrt_tensor_release(stacked);
    return status;
}

/* Each layer becomes a slice, which keeps its name and its ratio. */
static qrt_status merge(qrt_rewrite *rewrite, const qrt_siblings *siblings)
{
    char room[QRT_MAX_NAME_BYTES + 2];
    qrt_text text = qrt_text_over(room, sizeof room);
    qrt_node_spec spec = qrt_rewrite_spec(rewrite, siblings->layers[0]);
    spec.name = join_names(rewrite->from, siblings, &text);
    spec.input_count = QRT_MAX(spec.input_count, QRT_DENSE_BIAS + 1);
    QRT_TRY(add_stacked(rewrite, siblings, QRT_DENSE_WEIGHT, spec.name));
    QRT_TRY(add_stacked(rewrite, siblings, QRT_DENSE_BIAS, spec.name));
    qrt_value whole;
    QRT_TRY(qrt_graph_add(rewrite->to, &spec, &whole));
    qrt_node_info *merged = &rewrite->to->nodes[whole]->info;
    json_int_t begin = 0;
    for (size_t i = 0; i < siblings->count; i++) {
        const qrt_value layer = siblings->layers[i];
        const qrt_node_info *own = &rewrite->from->nodes[layer]->info;
        const json_int_t end = begin + own->form->shape[own->form->rank - 1];
        QRT_TRY(qrt_graph_add_with(
            rewrite->to, (qrt_node_spec){"slice", own->name, .inputs = &whole, .input_count = 1},
            json_pack("{sisIsI}", "axis", own->form->rank - 1, "begin", begin, "end", end),
            &rewrite->map[layer]));
        rewrite->to->nodes[rewrite->map[layer]]->info.snr_db = own->snr_db;
        merged->snr_db = fmin(merged->snr_db, own->snr_db);
        begin = end;
    }
    return QRT_OK;
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *has_merged)
{
    if (rewrite->map[value])
        return QRT_OK;
    const qrt_siblings siblings = qrt_find_siblings(rewrite->from, value);
    if (!can_merge(rewrite, &siblings))
        return qrt_rewrite_copy(rewrite, value);
    *(bool *)has_merged = true;
    return merge(rewrite, &siblings);
}

qrt_status qrt_graph_merge_layers(const qrt_graph *graph, qrt_graph **out)
{
    bool has_attention = false, has_merged = false;
    *out = NULL;
    for (qrt_value value = 1; value <= graph->info.node_count; value++)
        has_attention |= qrt_node_is(graph->nodes[value], "attention");
    if (!has_attention)
        return QRT_OK;
    qrt_graph *merged;
    QRT_TRY(qrt_rewrite_each(graph, visit, &has_merged, &merged));
    const qrt_status status = has_merged ? qrt_graph_prune(merged, out) : QRT_OK;
    qrt_graph_release(merged);
    return status;
}
