#include "core/float_mode.h"
#include "core/strided_copy.h"
#include "core/table.h"
#include "graph/node.h"
#include "io/json.h"

#include <string.h>

#define MAX_METADATA_BYTES ((size_t)1 << 20)

qrt_status qrt_graph_create(qrt_graph **out)
{
    QRT_CLEAR_OUT(out);
    qrt_graph *graph = qrt_calloc(1, sizeof *graph);
    if (!graph)
        return QRT_ERR_MEMORY;
    json_t **const objects[] = {&graph->size_numbers, &graph->input_numbers, &graph->output_numbers,
                                &graph->table_values, &graph->metadata};
    bool complete = (graph->nodes = qrt_calloc(1, sizeof(qrt_node *)));
    for (size_t i = 0; i < QRT_COUNTOF(objects); i++)
        complete &= (*objects[i] = json_object()) != NULL;
    if (!complete) {
        qrt_graph_release(graph);
        return qrt_fail_memory();
    }
    *out = graph;
    return QRT_OK;
}

void qrt_graph_release(qrt_graph *graph)
{
    if (!graph)
        return;
    for (size_t value = 1; value <= graph->info.node_count; value++)
        qrt_node_free(graph->nodes[value]);
    json_t *const objects[] = {graph->size_numbers, graph->input_numbers, graph->output_numbers,
                               graph->table_values, graph->metadata};
    for (size_t i = 0; i < QRT_COUNTOF(objects); i++)
        json_decref(objects[i]);
    free(graph->nodes);
    free(graph->examples);
    free((void *)graph->info.inputs);
    free((void *)graph->info.outputs);
    free((void *)graph->info.sizes);
    free(graph);
}

/* Makes room after the `count` items of `*array`, which doubles at each power of two. */
static qrt_status make_room(void *array, size_t count, size_t item_bytes)
{
    if (count > QRT_MAX_NODES)
        return qrt_fail(QRT_ERR_ARGUMENT, "a graph has at most %d nodes, sizes or outputs",
                        QRT_MAX_NODES);
    if (count & (count - 1))
        return QRT_OK;
    void *old, *grown = qrt_malloc(count ? 2 * count : 1, item_bytes);
    if (!grown)
        return QRT_ERR_MEMORY;
    memcpy(&old, array, sizeof old);
    if (count)
        memcpy(grown, old, count * item_bytes);
    free(old);
    memcpy(array, &grown, sizeof grown);
    return QRT_OK;
}

/* Enters a new name in an index, and gives the index's copy of it. */
static qrt_status enter(json_t *index, const char *what, const char *name, size_t number,
                        const char **kept)
{
    QRT_TRY(qrt_check_text("a name", name, QRT_MAX_NAME_BYTES));
    if (!*name)
        return qrt_fail(QRT_ERR_ARGUMENT, "the %s's name is empty", what);
    if (json_object_get(index, name))
        return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "the name \"%.200s\" is taken", name), what);
    if (json_object_set_new(index, name, json_integer((json_int_t)number)))
        return qrt_fail_memory();
    *kept = json_object_iter_key(json_object_iter_at(index, name));
    return QRT_OK;
}

qrt_status qrt_graph_add_size(qrt_graph *graph, const char *name, int64_t example)
{
    QRT_REQUIRE(graph);
    QRT_REQUIRE(name);
    if (name[strspn(name, QRT_NAME_CHARACTERS)] || (*name >= '0' && *name <= '9'))
        return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "\"%.200s\" is not a C identifier", name),
                         "size");
    QRT_TRY(qrt_check_within("a size's example", example, 2, INT64_MAX));
    const size_t count = graph->info.size_count;
    QRT_TRY(make_room(&graph->info.sizes, count, sizeof(qrt_size_info)));
    QRT_TRY(make_room(&graph->examples, count, sizeof(int64_t)));
    QRT_TRY(enter(graph->size_numbers, "size", name, count, &name));
    ((qrt_size_info *)graph->info.sizes)[count] = (qrt_size_info){name, example};
    graph->examples[graph->info.size_count++] = example;
    return QRT_OK;
}

static qrt_status begin_node(qrt_graph *graph, const qrt_node_spec *spec, qrt_node **out)
{
    QRT_TRY(make_room(&graph->nodes, graph->info.node_count + 1, sizeof(qrt_node *)));
    return qrt_node_alloc(spec, out);
}

/* Appends the node, or frees it if `status` is an error. */
static qrt_status end_node(qrt_graph *graph, qrt_node *node, qrt_status status, qrt_value *out)
{
    if (status == QRT_OK) {
        *out = (qrt_value)++graph->info.node_count;
        graph->nodes[*out] = node;
    } else {
        qrt_in_node(&node->info, status);
        qrt_node_free(node);
    }
    return status;
}

static qrt_status begin_source(qrt_graph *graph, const char *op, const char *name, qrt_value *out,
                               qrt_node **node)
{
    QRT_REQUIRE(out);
    *out = QRT_NO_VALUE;
    QRT_REQUIRE(graph);
    return begin_node(graph, &(qrt_node_spec){.op = op, .name = name}, node);
}

static qrt_status declare_input(qrt_graph *graph, qrt_node *node, qrt_dtype dtype,
                                const char *shape)
{
    QRT_REQUIRE(shape);
    QRT_TRY(qrt_check_dtype("the dtype", dtype, QRT_TENSOR_DTYPES));
    QRT_TRY(qrt_check_text("the shape", shape, QRT_MAX_NAME_BYTES));
    QRT_TRY(qrt_sizes_parse(&node->sizes, shape, graph->size_numbers));
    qrt_form *form = &node->example.info;
    *form = (qrt_form){.dtype = dtype, .rank = node->sizes.count};
    QRT_TRY(qrt_sizes_evaluate(&node->sizes, graph->examples, form->shape));
    QRT_TRY(qrt_form_row_major(form));
    if (!(node->plan = qrt_copy_text(shape)))
        return QRT_ERR_MEMORY;
    qrt_port_info port = {.value = (qrt_value)graph->info.node_count + 1, .shape = node->plan};
    const size_t count = graph->info.input_count;
    QRT_TRY(make_room(&graph->info.inputs, count, sizeof port));
    QRT_TRY(enter(graph->input_numbers, "input", node->info.name, count, &port.name));
    ((qrt_port_info *)graph->info.inputs)[graph->info.input_count++] = port;
    return QRT_OK;
}

qrt_status qrt_graph_add_input(qrt_graph *graph, const char *name, qrt_dtype dtype,
                               const char *shape, qrt_value *out)
{
    qrt_node *node;
    QRT_TRY(begin_source(graph, "input", name, out, &node));
    return end_node(graph, node, declare_input(graph, node, dtype, shape), out);
}

qrt_status qrt_graph_share_constant(qrt_graph *graph, const char *name, const qrt_tensor *tensor,
                                    qrt_value *out)
{
    qrt_node *node;
    QRT_TRY(begin_source(graph, "constant", name, out, &node));
    node->info.constant = qrt_tensor_retain(tensor);
    node->example.info = tensor->info;
    return end_node(graph, node, QRT_OK, out);
}

qrt_status qrt_graph_add_constant(qrt_graph *graph, const char *name, const qrt_tensor *tensor,
                                  qrt_value *out)
{
    QRT_REQUIRE(tensor);
    if (tensor->buffer->device)
        return qrt_fail(QRT_ERR_ARGUMENT, "the constant is on %s; it must be on the host",
                        tensor->info.device);
    qrt_form form = tensor->info;
    qrt_tensor *copy;
    QRT_TRY(qrt_form_row_major(&form));
    QRT_TRY(qrt_tensor_alloc(NULL, &form, &copy));
    qrt_strided_copy(&tensor->info, &copy->info);
    qrt_tensor_set_qparams(copy, &tensor->info.qparams, tensor->qparam_block);
    copy->info.read_only = true;
    const qrt_status status = qrt_graph_share_constant(graph, name, copy, out);
    qrt_tensor_release(copy);
    return status;
}

qrt_status qrt_graph_add_table(qrt_graph *graph, const char *name, const qrt_table *table,
                               qrt_value *out)
{
    QRT_REQUIRE(table);
    qrt_node *node;
    QRT_TRY(begin_source(graph, "table", name, out, &node));
    node->info.table = qrt_table_retain(table);
    const qrt_table_info *info = &table->info;
    node->example.info = (qrt_form){.dtype = info->dtype,
                                    .rank = 2,
                                    .shape = {info->rows, info->dim},
                                    .count = info->rows * info->dim};
    return end_node(
        graph, node,
        enter(graph->table_values, "table", node->info.name, graph->info.node_count + 1, &name),
        out);
}

qrt_status qrt_graph_add(qrt_graph *graph, const qrt_node_spec *spec, qrt_value *out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_TRY(qrt_check_within("the number of a node's inputs", (int64_t)spec->input_count, 0,
                             QRT_MAX_NODES));
    qrt_node *node;
    QRT_TRY(begin_node(graph, spec, &node));
    return end_node(graph, node, qrt_node_build(graph, spec, node), out);
}

qrt_status qrt_graph_add_node(qrt_graph *graph, const qrt_node_params *params, qrt_value *out)
{
    QRT_REQUIRE(out);
    *out = QRT_NO_VALUE;
    QRT_REQUIRE(graph);
    qrt_node_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_REQUIRE(p.op);
    if (p.input_count)
        QRT_REQUIRE(p.inputs);
    json_t *attributes = NULL;
    qrt_status status = QRT_OK;
    if (p.attributes)
        status = qrt_json_parse(p.attributes, strlen(p.attributes), "attribute text", &attributes);
    if (status != QRT_OK)
        return qrt_in_node(&(qrt_node_info){.op = p.op, .name = p.name ? p.name : p.op},
                           status == QRT_ERR_FORMAT ? QRT_ERR_ARGUMENT : status);
    const qrt_node_spec spec = {.op = p.op,
                                .name = p.name,
                                .note = p.note,
                                .inputs = p.inputs,
                                .input_count = p.input_count,
                                .attributes = json_object_size(attributes) ? attributes : NULL,
                                .dtype = p.dtype,
                                .qparams = {.scale = p.scale, .zero_point = p.zero_point}};
    status = qrt_graph_add(graph, &spec, out);
    json_decref(attributes);
    return status;
}

qrt_status qrt_graph_add_output(qrt_graph *graph, const char *name, qrt_value value)
{
    QRT_REQUIRE(graph);
    QRT_REQUIRE(name);
    QRT_TRY(qrt_check_within("an output's value", value, 1, (int64_t)graph->info.node_count));
    const qrt_node_info *node = &graph->nodes[value]->info;
    if (node->table || node->form->qparams.channels)
        return qrt_in_node(node, qrt_fail(QRT_ERR_TYPE, "an output cannot be %s",
                                          node->table ? "a table" : "quantized per channel"));
    const size_t count = graph->info.output_count;
    QRT_TRY(make_room(&graph->info.outputs, count, sizeof(qrt_port_info)));
    QRT_TRY(enter(graph->output_numbers, "output", name, count, &name));
    ((qrt_port_info *)graph->info.outputs)[graph->info.output_count++] =
        (qrt_port_info){name, value, NULL};
    return QRT_OK;
}

qrt_status qrt_graph_set_metadata(qrt_graph *graph, const char *key, const char *value)
{
    QRT_REQUIRE(graph);
    QRT_REQUIRE(key);
    QRT_REQUIRE(value);
    QRT_TRY(qrt_check_text("a metadata key", key, QRT_MAX_NAME_BYTES));
    QRT_TRY(qrt_check_text("a metadata value", value, MAX_METADATA_BYTES));
    return json_object_set_new(graph->metadata, key, json_string(value)) ? qrt_fail_memory()
                                                                         : QRT_OK;
}

const char *qrt_graph_metadata(const qrt_graph *graph, const char *key)
{
    return graph ? json_string_value(json_object_get(graph->metadata, key)) : NULL;
}

const qrt_graph_info *qrt_graph_describe(const qrt_graph *graph)
{
    return graph ? &graph->info : NULL;
}

qrt_status qrt_graph_input_shape(const qrt_graph *graph, size_t input, const int64_t *sizes,
                                 int64_t shape[QRT_MAX_RANK])
{
    QRT_REQUIRE(graph);
    if (graph->info.size_count)
        QRT_REQUIRE(sizes);
    QRT_REQUIRE(shape);
    QRT_TRY(qrt_check_within("input", (int64_t)input, 0, (int64_t)graph->info.input_count - 1));
    const qrt_node *node = graph->nodes[graph->info.inputs[input].value];
    return qrt_in_node(&node->info, qrt_sizes_evaluate(&node->sizes, sizes, shape));
}

const qrt_node_info *qrt_graph_node(const qrt_graph *graph, qrt_value value)
{
    return graph && value && value <= graph->info.node_count ? &graph->nodes[value]->info : NULL;
}
