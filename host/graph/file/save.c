/* Writes a model's graph as docs/file-formats.md describes. */
#include "core/float_mode.h"
#include "graph/file/named_tables.h"
#include "graph/model.h"
#include "io/file_writer.h"
#include "ops/dense.h"

#include <math.h>
#include <stdio.h>

/* Takes over `value`. Text from a graph is UTF-8, so only memory can fail here. */
static qrt_status set(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0 ? QRT_OK : qrt_fail_memory();
}

static qrt_status append(json_t *array, json_t *value)
{
    return json_array_append_new(array, value) == 0 ? QRT_OK : qrt_fail_memory();
}

/* `names` maps the address of each table that is stored to its name. */
static qrt_status add_table(qrt_file_writer *writer, const qrt_node_info *node, json_t *names)
{
    char address[32];
    (void)snprintf(address, sizeof address, "%p", (const void *)node->table);
    const char *original = json_string_value(json_object_get(names, address));
    if (original)
        return qrt_file_writer_alias(writer, node->name, original);
    QRT_TRY(qrt_file_writer_table(writer, node->name, node->table));
    return set(names, address, json_string(node->name));
}

static qrt_status add_tables(qrt_file_writer *writer, const qrt_graph *graph)
{
    json_t *names = json_object();
    qrt_status status = QRT_OK;
    for (qrt_value v = 1; status == QRT_OK && v <= graph->info.node_count; v++)
        if (graph->nodes[v]->info.table && !qrt_table_is_named(graph->nodes[v]->info.table))
            status = add_table(writer, &graph->nodes[v]->info, names);
    json_decref(names);
    return status;
}

static qrt_status describe_scale(json_t *record, const qrt_qparams *qparams)
{
    if (qparams->scale != 0)
        QRT_TRY(set(record, "scale", json_real(qparams->scale)));
    return qparams->zero_point ? set(record, "zero_point", json_integer(qparams->zero_point))
                               : QRT_OK;
}

static qrt_status add_channel_array(qrt_file_writer *writer, json_t *record, const char *owner,
                                    const char *key, qrt_dtype dtype, int64_t count,
                                    const void *data)
{
    char wish[QRT_MAX_STORED_NAME + sizeof ".zero_points"];
    const char *name = wish;
    (void)snprintf(wish, sizeof wish, "%s.%s", owner, key);
    QRT_TRY(qrt_file_writer_tensor(writer, &name, dtype, 1, &count, data));
    return set(record, key, json_string(name));
}

static qrt_status describe_channels(qrt_file_writer *writer, json_t *record, const char *owner,
                                    const qrt_qparams *q)
{
    QRT_TRY(set(record, "axis", json_integer(q->axis)));
    QRT_TRY(
        add_channel_array(writer, record, owner, "scales", QRT_FLOAT32, q->channels, q->scales));
    for (int64_t c = 0; c < q->channels; c++)
        if (q->zero_points[c])
            return add_channel_array(writer, record, owner, "zero_points", QRT_INT32, q->channels,
                                     q->zero_points);
    return QRT_OK;
}

/* Gives the shape as it lies in memory, and the permutation that leads back from there. */
static void find_stored_shape(const qrt_form *form, int64_t *shape, int64_t *order)
{
    int axes[QRT_MAX_RANK];
    int count = qrt_form_axis_order(form, axes);
    for (int axis = 0; axis < form->rank; axis++)
        if (form->shape[axis] <= 1)
            axes[count++] = axis;
    for (int i = 0; i < count; i++) {
        shape[i] = form->shape[axes[i]];
        order[axes[i]] = i;
    }
}

/* `form` holds the constant's elements, in any gapless layout. */
static qrt_status describe_constant(qrt_file_writer *writer, json_t *record,
                                    const qrt_node_info *node, const qrt_form *form)
{
    const qrt_qparams *qparams = &node->constant->info.qparams;
    int64_t shape[QRT_MAX_RANK], order[QRT_MAX_RANK];
    const bool permuted = !qrt_form_is_row_major(form);
    if (permuted) {
        find_stored_shape(form, shape, order);
        QRT_TRY(set(record, "order", qrt_json_from_sizes(order, (size_t)form->rank)));
    }
    const char *name = node->name;
    QRT_TRY(qrt_file_writer_tensor(writer, &name, form->dtype, form->rank,
                                   permuted ? shape : form->shape, form->data));
    QRT_TRY(set(record, "tensor", json_string(name)));
    return qparams->channels ? describe_channels(writer, record, name, qparams)
                             : describe_scale(record, qparams);
}

static qrt_status describe_op(json_t *record, const qrt_node *node)
{
    const qrt_node_spec spec = qrt_spec_of(node);
    json_t *inputs = json_array();
    QRT_TRY(set(record, "inputs", inputs));
    for (size_t i = 0; i < spec.input_count; i++)
        QRT_TRY(append(inputs, json_integer(spec.inputs[i])));
    if (json_object_size(spec.attributes))
        QRT_TRY(set(record, "attributes", json_incref((json_t *)spec.attributes)));
    if (spec.dtype != QRT_DTYPE_DEFAULT)
        QRT_TRY(set(record, "dtype", json_string(qrt_dtype_name(spec.dtype))));
    return describe_scale(record, &spec.qparams);
}

static bool share(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Loading finds a table by its name alone. */
static qrt_status describe_source(qrt_file_writer *writer, const json_t *nodes, json_t *record,
                                  const qrt_table *table)
{
    json_t *source = NULL;
    QRT_TRY(qrt_describe_named_table(table, &source));
    QRT_TRY(set(record, "source", source));
    qrt_file_writer_need_version(writer, QRT_UPDATES_VERSION);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *other = json_object_get(json_array_get(nodes, i), "source");
        if (share(source, other, "name") && !share(source, other, "location"))
            return qrt_fail(QRT_ERR_ARGUMENT, "two stores have a table \"%.200s\"; rename one",
                            json_string_value(json_object_get(source, "name")));
    }
    return QRT_OK;
}

static qrt_status describe_node(qrt_file_writer *writer, json_t *nodes, const qrt_node *node,
                                const qrt_form *layout)
{
    const qrt_node_info *info = &node->info;
    json_t *record = json_pack("{s:s, s:s}", "op", info->op, "name", info->name);
    QRT_TRY(append(nodes, record));
    if (info->constant)
        QRT_TRY(describe_constant(writer, record, info, layout ? layout : info->form));
    else if (qrt_table_is_named(info->table))
        QRT_TRY(describe_source(writer, nodes, record, info->table));
    else if (!info->table && !qrt_node_is(node, "input"))
        QRT_TRY(describe_op(record, node));
    if (info->note[0])
        QRT_TRY(set(record, "note", json_string(info->note)));
    if (isinf(info->snr_db))
        return set(record, "snr_db", json_string(info->snr_db > 0 ? "inf" : "-inf"));
    return isnan(info->snr_db) ? QRT_OK : set(record, "snr_db", json_real(info->snr_db));
}

/* A convolution's codes are stored as its op holds them, so that loading need not copy them. */
static qrt_status describe_nodes(qrt_file_writer *writer, const qrt_graph *graph, json_t *nodes)
{
    const size_t count = graph->info.node_count;
    const qrt_form **layouts = qrt_calloc(count + 1, sizeof(qrt_form *));
    if (!layouts)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= count; v++) {
        const qrt_node *node = graph->nodes[v];
        const qrt_dense_op *op =
            qrt_node_is(node, "conv2d") ? (const qrt_dense_op *)node->op : NULL;
        if (op && op->weights->info.dtype == QRT_INT8)
            layouts[node->info.inputs[QRT_DENSE_WEIGHT]] = &op->weights->values->info;
    }
    qrt_status status = QRT_OK;
    for (qrt_value v = 1; status == QRT_OK && v <= count; v++)
        status = qrt_in_node(&graph->nodes[v]->info,
                             describe_node(writer, nodes, graph->nodes[v], layouts[v]));
    free(layouts);
    return status;
}

static qrt_status describe_graph(qrt_file_writer *writer, const qrt_graph *graph, json_t *sizes,
                                 json_t *nodes, json_t *outputs)
{
    const qrt_graph_info *info = &graph->info;
    for (const qrt_size_info *s = info->sizes; s < info->sizes + info->size_count; s++)
        QRT_TRY(append(
            sizes, json_pack("{s:s, s:I}", "name", s->name, "example", (json_int_t)s->example)));
    QRT_TRY(describe_nodes(writer, graph, nodes));
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_port_info *port = &info->inputs[i];
        json_t *record = json_array_get(nodes, port->value - 1);
        const qrt_dtype dtype = graph->nodes[port->value]->info.form->dtype;
        QRT_TRY(set(record, "dtype", json_string(qrt_dtype_name(dtype))));
        QRT_TRY(set(record, "shape", json_string(port->shape)));
    }
    for (size_t i = 0; i < info->output_count; i++)
        QRT_TRY(append(outputs, json_pack("{s:s, s:I}", "name", info->outputs[i].name, "value",
                                          (json_int_t)info->outputs[i].value)));
    return QRT_OK;
}

static qrt_status add_model(qrt_file_writer *writer, const qrt_graph *graph)
{
    QRT_TRY(add_tables(writer, graph));
    json_t *sizes = json_array(), *nodes = json_array(), *outputs = json_array();
    json_t *record = json_pack("{s:o, s:o, s:o, s:O}", "sizes", sizes, "nodes", nodes, "outputs",
                               outputs, "metadata", graph->metadata);
    if (!record)
        return qrt_fail_memory();
    qrt_file_writer_graph(writer, record);
    json_decref(record);
    return describe_graph(writer, graph, sizes, nodes, outputs);
}

qrt_status qrt_model_save(const qrt_model *model, const char *path)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(model);
    QRT_REQUIRE(path);
    qrt_file_writer *writer = NULL;
    QRT_TRY(qrt_file_writer_create(path, &writer));
    qrt_status status = qrt_blame(add_model(writer, model->graph), path);
    if (status == QRT_OK)
        status = qrt_file_writer_commit(writer);
    qrt_file_writer_release(writer);
    return status;
}
