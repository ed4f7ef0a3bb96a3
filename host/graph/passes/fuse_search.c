/* A product with a table, of which only the greatest scores are read, becomes a search. */
#include "graph/node.h"
#include "graph/passes/passes.h"
#include "ops/search.h"
#include "ops/sort.h"
#include "ops/take_along_axis.h"
#include "runtime/stream/stream.h"

/* The state of one product of the old graph. */
typedef struct search {
    qrt_value topk;
    uint32_t readers;      /* The topk, and the nodes that gather its values. */
    qrt_value table, hits; /* In the new graph. */
} search;

static bool is_last_axis(const qrt_node *node, int32_t axis)
{
    return axis == -1 || axis == node->info.form->rank - 1;
}

/* A layer's weight can become a table, which holds floats. */
static bool is_plain_product(const qrt_graph *graph, const qrt_node *node)
{
    for (size_t i = QRT_DENSE_BIAS; i < node->info.input_count; i++)
        if (node->info.inputs[i])
            return false;
    if (!qrt_node_is(node, "linear"))
        return qrt_node_is(node, "table_product");
    const qrt_form *weight = qrt_node_input(graph, node, QRT_DENSE_WEIGHT)->info.form;
    return weight->dtype == QRT_FLOAT32 && node->info.form->dtype == QRT_FLOAT32 &&
           weight->shape[1] <= QRT_MAX_SEARCH_DIM && !json_is_true(qrt_attribute_of(node, "relu"));
}

static void count_readers(const qrt_rewrite *rewrite, search *searches)
{
    const qrt_graph *graph = rewrite->from;
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        if (!rewrite->uses[value] || !node->op || !node->operand_count)
            continue;
        search *s = &searches[node->operands[0]];
        if (qrt_node_is(node, "topk")) {
            const qrt_sort_op *op = (const qrt_sort_op *)node->op;
            if (!s->topk && op->descending && is_last_axis(node, op->axis) &&
                is_plain_product(graph, graph->nodes[node->operands[0]]))
                *s = (search){.topk = value, .readers = 1};
        } else if (qrt_node_is(node, "take_along_axis")) {
            s->readers += node->operands[1] == s->topk &&
                          is_last_axis(node, ((const qrt_take_op *)node->op)->axis);
        }
    }
}

/* The table is named as an embedding's would be, unless another has that name. */
static qrt_status add_weight_as_table(qrt_rewrite *rewrite, const qrt_node *weight, qrt_value *out)
{
    static const char suffix[] = QRT_WEIGHT_SUFFIX;
    char name[QRT_MAX_NAME_BYTES + 1];
    size_t length = strlen(weight->info.name);
    if (length >= sizeof suffix && strcmp(weight->info.name + length - strlen(suffix), suffix) == 0)
        length -= strlen(suffix);
    memcpy(name, weight->info.name, length);
    name[length] = 0;
    while (length < QRT_MAX_NAME_BYTES && (json_object_get(rewrite->from->table_values, name) ||
                                           json_object_get(rewrite->to->table_values, name))) {
        name[length++] = '_';
        name[length] = 0;
    }
    qrt_stream *stream;
    qrt_table *table = NULL;
    QRT_TRY(qrt_stream_create_serial(&stream));
    qrt_status status = qrt_table_quantize(
        stream, weight->info.constant, QRT_PARAMS(qrt_table_params, .dtype = QRT_FLOAT32), &table);
    if (status == QRT_OK)
        status = qrt_graph_add_table(rewrite->to, name, table, out);
    qrt_table_release(table);
    qrt_stream_release(stream);
    return status;
}

static qrt_status add_search(qrt_rewrite *rewrite, const qrt_node *product, search *s)
{
    const qrt_graph *from = rewrite->from;
    s->table = rewrite->map[product->info.inputs[QRT_SCAN_TABLE]];
    if (qrt_node_is(product, "linear"))
        QRT_TRY(add_weight_as_table(rewrite, qrt_node_input(from, product, QRT_DENSE_WEIGHT),
                                    &s->table));
    const qrt_value inputs[] = {rewrite->map[product->info.inputs[0]], s->table};
    const qrt_node_spec spec = {
        .op = "search", .name = product->info.name, .inputs = inputs, .input_count = 2};
    const int32_t k = ((const qrt_sort_op *)from->nodes[s->topk]->op)->k;
    return qrt_graph_add_with(rewrite->to, spec, json_pack("{si}", "k", k), &s->hits);
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    search *searches = user;
    const qrt_node *node = rewrite->from->nodes[value];
    /* The unused entry 0 records that the readers have been counted. */
    if (!searches[QRT_NO_VALUE].topk) {
        count_readers(rewrite, searches);
        searches[QRT_NO_VALUE].topk = value;
    }
    if (searches[value].topk && searches[value].readers == rewrite->uses[value])
        return add_search(rewrite, node, &searches[value]);
    const search *s = &searches[node->operand_count ? node->operands[0] : QRT_NO_VALUE];
    if (!s->hits)
        return qrt_rewrite_copy(rewrite, value);
    const qrt_value inputs[] = {s->hits, s->table};
    const qrt_node_spec spec = {
        .op = "read_hits", .name = node->info.name, .inputs = inputs, .input_count = 2};
    const char *part = qrt_hit_part_names[value == s->topk ? QRT_HIT_IDS : QRT_HIT_SCORES];
    return qrt_graph_add_with(rewrite->to, spec, json_pack("{ss}", "part", part),
                              &rewrite->map[value]);
}

qrt_status qrt_graph_fuse_search(const qrt_graph *graph, qrt_graph **out)
{
    search *searches = qrt_calloc(graph->info.node_count + 1, sizeof *searches);
    const qrt_status status =
        searches ? qrt_rewrite_each(graph, visit, searches, out) : QRT_ERR_MEMORY;
    free(searches);
    return status;
}
