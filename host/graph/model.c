#include "graph/model.h"

#include "core/table.h"
#include "graph/kind.h"
#include "graph/passes/passes.h"
#include "io/errors.h"

void qrt_solve_sizes(const qrt_graph *graph, qrt_shape_source shape_of, const void *source,
                     int64_t *sizes)
{
    const qrt_graph_info *info = &graph->info;
    for (size_t i = 0; i < info->size_count; i++)
        sizes[i] = QRT_UNKNOWN_SIZE;
    /* The second round is for lengths that name several sizes. */
    size_t unknown = info->size_count;
    for (int round = 0; round < 2 && unknown; round++)
        for (size_t i = 0; i < info->input_count && unknown; i++) {
            const qrt_size_list *declared = &graph->nodes[info->inputs[i].value]->sizes;
            const qrt_form *given = shape_of(source, info->inputs[i].value);
            for (int axis = 0; given->rank == declared->count && axis < given->rank; axis++)
                unknown -= qrt_sizes_solve(declared, axis, given->shape[axis], sizes);
        }
}

static const qrt_form *example_shape(const void *graph, qrt_value input)
{
    return ((const qrt_graph *)graph)->nodes[input]->info.form;
}

static qrt_status check_complete(const qrt_graph *graph)
{
    if (!graph->info.output_count)
        return qrt_fail(QRT_ERR_ARGUMENT, "the graph has no output");
    int64_t *sizes = qrt_malloc(graph->info.size_count + 1, sizeof *sizes);
    if (!sizes)
        return QRT_ERR_MEMORY;
    qrt_solve_sizes(graph, example_shape, graph, sizes);
    qrt_status status = QRT_OK;
    for (size_t value = 1; status == QRT_OK && value <= graph->info.node_count; value++)
        if (!qrt_sizes_are_known(&graph->nodes[value]->sizes, sizes))
            status = qrt_in_node(
                &graph->nodes[value]->info,
                qrt_fail(QRT_ERR_ARGUMENT, "it names a size that no input's shape settles"));
    free(sizes);
    return status;
}

static void find_index_values(const qrt_graph *graph, bool *takes_any_width)
{
    const qrt_graph_info *info = &graph->info;
    for (size_t value = 1; value <= info->node_count; value++)
        takes_any_width[value] =
            qrt_dtype_in(graph->nodes[value]->info.form->dtype, QRT_INDEX_DTYPES);
    for (size_t i = 0; i < info->output_count; i++)
        takes_any_width[info->outputs[i].value] = false;
    /* Backwards, since a view passes on what its own readers need. */
    for (size_t value = info->node_count; value; value--) {
        const qrt_node *node = graph->nodes[value];
        for (size_t i = 0; i < node->operand_count; i++)
            takes_any_width[node->operands[i]] &= node->info.is_view ? takes_any_width[value]
                                                  : qrt_class_of(node)->index_inputs
                                                      ? qrt_class_of(node)->index_inputs >> i & 1
                                                      : node->kind->takes_tables;
    }
}

qrt_status qrt_model_adopt(qrt_graph *graph, qrt_model **out)
{
    qrt_status status = check_complete(graph);
    qrt_padding *padding = NULL;
    *out = NULL;
    if (status == QRT_OK)
        status = qrt_find_padding(graph, &padding);
    const size_t bytes = sizeof **out + (graph->info.node_count + 1) * sizeof(bool);
    if (status == QRT_OK && !(*out = qrt_calloc(1, bytes)))
        status = QRT_ERR_MEMORY;
    if (status != QRT_OK) {
        qrt_graph_release(graph);
        free(padding);
        return status;
    }
    **out = (qrt_model){.refs = 1, .graph = graph, .padding = padding};
    find_index_values(graph, (*out)->takes_any_width);
    return QRT_OK;
}

qrt_status qrt_model_create(const qrt_graph *graph, qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(graph);
    qrt_graph *simpler;
    QRT_TRY(check_complete(graph));
    QRT_TRY(qrt_graph_simplify(graph, &simpler));
    return qrt_model_adopt(simpler, out);
}

qrt_model *qrt_model_retain(const qrt_model *model)
{
    if (model)
        qrt_refs_add(&model->refs);
    return (qrt_model *)model;
}

void qrt_model_release(qrt_model *model)
{
    if (!model || !qrt_refs_drop(&model->refs))
        return;
    qrt_graph_release(model->graph);
    free(model->padding);
    free(model);
}

const qrt_graph *qrt_model_graph(const qrt_model *model)
{
    return model ? model->graph : NULL;
}

bool qrt_model_takes_any_width(const qrt_model *model, size_t input)
{
    return model && input < model->graph->info.input_count &&
           model->takes_any_width[model->graph->info.inputs[input].value];
}

typedef struct replacement {
    qrt_value value;
    const qrt_table *table;
} replacement;

static qrt_status replace_table(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    const replacement *r = user;
    if (value != r->value)
        return qrt_rewrite_copy(rewrite, value);
    return qrt_graph_add_table(rewrite->to, rewrite->from->nodes[value]->info.name, r->table,
                               &rewrite->map[value]);
}

/* Importers name what they fold from a table's weight after that weight. */
static qrt_status check_no_copy(const qrt_graph *graph, const qrt_node_info *table)
{
    const size_t length = strlen(table->name);
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node_info *node = &graph->nodes[value]->info;
        if (node->constant && strncmp(node->name, table->name, length) == 0 &&
            strcmp(node->name + length, QRT_WEIGHT_SUFFIX) == 0)
            return qrt_in_node(
                table, qrt_fail(QRT_ERR_UNSUPPORTED,
                                "the model also holds a constant made from its weight, which a new "
                                "table would leave stale. If that is the head of a language model, "
                                "give the float model a packed table before quantizing it"));
    }
    return QRT_OK;
}

static qrt_status swap_table(const qrt_graph *from, const char *name, const qrt_table *table,
                             qrt_graph **out)
{
    const json_t *found = json_object_get(from->table_values, name);
    replacement r = {(qrt_value)json_integer_value(found), table};
    QRT_TRY(qrt_rewrite_each(from, replace_table, &r, out));
    return check_no_copy(*out, &from->nodes[r.value]->info);
}

qrt_status qrt_model_with_table(const qrt_model *model, const char *name, const qrt_table *table,
                                qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    QRT_REQUIRE(name);
    QRT_REQUIRE(table);
    const json_t *found = json_object_get(model->graph->table_values, name);
    if (!found)
        return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "the model has no table of that name"), name);
    const qrt_value value = (qrt_value)json_integer_value(found);
    const qrt_node_info *old = &model->graph->nodes[value]->info;
    if (old->table->info.dim != table->info.dim)
        return qrt_in_node(old, qrt_fail(QRT_ERR_ARGUMENT,
                                         "its dim is %" PRId64 ", and the new table's %" PRId64,
                                         old->table->info.dim, table->info.dim));
    qrt_graph *tied, *graph = NULL;
    QRT_TRY(qrt_graph_tie_table(model->graph, value, &tied));
    const qrt_status status = swap_table(tied, name, table, &graph);
    qrt_graph_release(tied);
    if (status == QRT_OK)
        return qrt_model_adopt(graph, out);
    qrt_graph_release(graph);
    return status;
}
