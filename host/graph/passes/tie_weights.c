/* A linear layer whose weight is a copy of a float table becomes a product with that table. The
 * rows are then stored once, and a new table reaches every use. The float results keep their bits.
 * Weights are matched by value, since exporters write a tied one twice. */
#include "core/table.h"
#include "graph/node.h"
#include "graph/passes/passes.h"

#include <qrt/search.h>

#include <stdio.h>

/* A layer may leave out this many of the table's rows, such as those of padding and masks. */
#define MAX_OMITTED_ROWS 256

/* A language model's head stays a linear layer. Quantized, it has int8 weights of its own that are
 * equalized and packed for its input, and is faster and more accurate than the shared table. */
#define LARGEST_VOCABULARY (1 << 18)
#define MIN_MODEL_WIDTH 512
#define MIN_SEQUENCE_MODEL_WIDTH 256

typedef struct tie {
    qrt_value table;
    int64_t first_row;
} tie;

/* Scores that go to a topk are for a search, which needs the table. */
static bool is_vocabulary_head(const qrt_rewrite *rewrite, qrt_value value)
{
    const qrt_node *layer = rewrite->from->nodes[value];
    const qrt_node *reader = rewrite->from->nodes[rewrite->last_user[value]];
    if (reader && (qrt_node_is(reader, "topk") || qrt_node_is(reader, "take_along_axis")))
        return false;
    const qrt_form *weight = qrt_node_input(rewrite->from, layer, QRT_DENSE_WEIGHT)->info.form;
    const bool scores_sequences = layer->info.form->rank > 2;
    return weight->shape[0] <= LARGEST_VOCABULARY &&
           weight->shape[1] >= (scores_sequences ? MIN_SEQUENCE_MODEL_WIDTH : MIN_MODEL_WIDTH);
}

static bool holds_row(const qrt_table *table, int64_t row, const float *values)
{
    const uint8_t *stored = qrt_row_at(&table->rows->map, (size_t)row);
    if (table->info.dtype == QRT_FLOAT32)
        return memcmp(stored, values, table->info.row_bytes) == 0;
    for (int64_t j = 0; j < table->info.dim; j++) {
        uint16_t bits;
        memcpy(&bits, stored + j * sizeof bits, sizeof bits);
        if (values[j] != (table->info.dtype == QRT_FLOAT16
                              ? qrt_half_to_float(bits)
                              : qrt_float_from_bits((uint32_t)bits << 16)))
            return false;
    }
    return true;
}

/* The table's row at which the weight starts, or -1. */
static int64_t find_weight(const qrt_table *table, const qrt_form *weight)
{
    const qrt_table_info *info = &table->info;
    const int64_t rows = weight->shape[0], omitted = info->rows - rows;
    if (!qrt_dtype_in(info->dtype, QRT_STORED_FLOATS) || table->mapping || table->rows->source ||
        info->dim != weight->shape[1] || info->dim > QRT_MAX_SEARCH_DIM ||
        omitted > QRT_MIN(rows, MAX_OMITTED_ROWS))
        return -1;
    for (int64_t first = 0; first <= omitted; first++) {
        int64_t row = 0;
        while (row < rows &&
               holds_row(table, first + row, (const float *)weight->data + row * info->dim))
            row++;
        if (row == rows)
            return first;
    }
    return -1;
}

static bool is_float(const qrt_node *node)
{
    return node->info.form->dtype == QRT_FLOAT32;
}

/* `only` is the one table to tie, with heads too, or QRT_NO_VALUE for all. */
static tie find_tie(const qrt_rewrite *rewrite, const qrt_node *layer, qrt_value only)
{
    const qrt_graph *graph = rewrite->from;
    if (!qrt_node_is(layer, "linear"))
        return (tie){0};
    const qrt_node *weight = qrt_node_input(graph, layer, QRT_DENSE_WEIGHT);
    if (!is_float(layer) || !is_float(weight))
        return (tie){0};
    const char *name;
    const json_t *number;
    json_object_foreach (graph->table_values, name, number) {
        const qrt_value table = (qrt_value)json_integer_value(number);
        if (!rewrite->uses[table] || (only && table != only))
            continue;
        const int64_t first_row = find_weight(graph->nodes[table]->info.table, weight->info.form);
        if (first_row >= 0)
            return (tie){table, first_row};
    }
    return (tie){0};
}

/* Replaces `*x` with the result of an op on it, and on `other` if there is one. */
static qrt_status apply(qrt_graph *to, const char *op, const char *name, qrt_value other,
                        json_t *attributes, qrt_value *x)
{
    const qrt_value inputs[] = {*x, other};
    const qrt_node_spec spec = {
        .op = op, .name = name, .inputs = inputs, .input_count = other ? 2 : 1};
    return qrt_graph_add_with(to, spec, attributes, x);
}

static qrt_status add_product(qrt_rewrite *rewrite, qrt_value value, tie t)
{
    qrt_graph *to = rewrite->to;
    const qrt_node *layer = rewrite->from->nodes[value];
    const char *name = layer->info.name;
    if (!rewrite->map[t.table])
        QRT_TRY(qrt_rewrite_copy(rewrite, t.table));
    const qrt_value *mapped = qrt_rewrite_spec(rewrite, value).inputs;
    const qrt_value bias = mapped[QRT_DENSE_BIAS], residual = mapped[QRT_DENSE_RESIDUAL];
    const int64_t rows = layer->info.form->shape[layer->info.form->rank - 1];
    const bool is_whole = rows == rewrite->from->nodes[t.table]->info.table->info.rows;
    const qrt_value inputs[] = {mapped[0], rewrite->map[t.table], bias};
    const qrt_node_spec spec = {.op = "table_product",
                                .name = name,
                                .inputs = inputs,
                                .input_count = is_whole && bias ? 3 : 2};
    qrt_value *x = &rewrite->map[value];
    QRT_TRY(qrt_graph_add(to, &spec, x));
    if (!is_whole)
        QRT_TRY(apply(to, "slice", name, QRT_NO_VALUE,
                      json_pack("{sisIsI}", "axis", -1, "begin", (json_int_t)t.first_row, "end",
                                (json_int_t)(t.first_row + rows)),
                      x));
    if (!is_whole && bias)
        QRT_TRY(apply(to, "add", name, bias, json_object(), x));
    if (residual)
        QRT_TRY(apply(to, "add", name, residual, json_object(), x));
    return json_is_true(qrt_attribute_of(layer, "relu"))
               ? apply(to, "relu", name, QRT_NO_VALUE, json_object(), x)
               : QRT_OK;
}

/* Names a head's weight after its table, by which qrt_model_with_table() recognizes it as a
 * copy. */
static qrt_status name_as_copy(qrt_rewrite *rewrite, qrt_value weight, qrt_value table)
{
    char name[QRT_MAX_NAME_BYTES + sizeof QRT_WEIGHT_SUFFIX];
    (void)snprintf(name, sizeof name, "%s" QRT_WEIGHT_SUFFIX,
                   rewrite->from->nodes[table]->info.name);
    return qrt_graph_share_constant(rewrite->to, name, rewrite->from->nodes[weight]->info.constant,
                                    &rewrite->map[weight]);
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    const qrt_value only = *(const qrt_value *)user;
    const qrt_node *node = rewrite->from->nodes[value];
    if (rewrite->map[value]) /* A table that an earlier layer needed. */
        return QRT_OK;
    const tie t = find_tie(rewrite, node, only);
    if (t.table && (only || !is_vocabulary_head(rewrite, value)))
        return add_product(rewrite, value, t);
    if (t.table)
        QRT_TRY(name_as_copy(rewrite, node->info.inputs[QRT_DENSE_WEIGHT], t.table));
    return qrt_rewrite_copy(rewrite, value);
}

qrt_status qrt_graph_tie_table(const qrt_graph *graph, qrt_value table, qrt_graph **out)
{
    return qrt_rewrite_each(graph, visit, &table, out);
}

qrt_status qrt_graph_tie_weights(const qrt_graph *graph, qrt_graph **out)
{
    return qrt_graph_tie_table(graph, QRT_NO_VALUE, out);
}
