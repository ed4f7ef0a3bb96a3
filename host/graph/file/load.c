/* Builds the graph that a model file lists, through the same checks as any other graph. */
#include "core/float_mode.h"
#include "graph/file/named_tables.h"
#include "graph/file/record.h"
#include "graph/file/upgrade.h"
#include "graph/model.h"
#include "graph/node.h"
#include "io/file.h"

#include <stdio.h>

typedef struct loader {
    const qrt_file *file;
    const qrt_catalog *catalog;
    qrt_graph *graph;
    qrt_record *records; /* By value. */
    qrt_value value;     /* The node at hand. */
    json_t *owners;      /* The node that read each tensor. */
} loader;

static qrt_value owner_of(const loader *l, const qrt_file_tensor *stored)
{
    return (qrt_value)json_integer_value(json_object_get(l->owners, stored->name));
}

/* No tensor is read twice, so a small file cannot ask for much memory. */
static qrt_status claim(loader *l, const qrt_file_tensor *stored)
{
    if (owner_of(l, stored))
        return qrt_fail(QRT_ERR_FORMAT, "tensor \"%.200s\" already belongs to node %u",
                        stored->name, owner_of(l, stored));
    return json_object_set_new(l->owners, stored->name, json_integer(l->value)) == 0
               ? QRT_OK
               : qrt_fail_memory();
}

static bool is_same_table(const qrt_file_table *a, const qrt_file_table *b)
{
    return a->rows == b->rows && a->mapping == b->mapping && a->dim == b->dim &&
           a->dtype == b->dtype && a->scale_dtype == b->scale_dtype &&
           a->skip_bad_indices == b->skip_bad_indices;
}

static qrt_status read_table(loader *l, const char *name, qrt_table **out)
{
    const qrt_file_table *stored = qrt_named_list_choose(&l->catalog->tables, name, "table");
    if (!stored)
        return QRT_ERR_FORMAT;
    const qrt_node_info *owner = qrt_graph_node(l->graph, owner_of(l, stored->rows));
    if (owner && owner->table &&
        is_same_table(stored, qrt_named_list_get(&l->catalog->tables, owner->name))) {
        *out = qrt_table_retain(owner->table);
        return QRT_OK;
    }
    QRT_TRY(claim(l, stored->rows));
    if (stored->mapping)
        QRT_TRY(claim(l, stored->mapping));
    return qrt_read_stored_table(l->file, stored, out);
}

/* Nodes that name one table share it. */
static qrt_status open_table(const loader *l, json_t *source, qrt_table **out)
{
    for (qrt_value v = 1; v < l->value; v++)
        if (json_equal(l->records[v].source, source)) {
            *out = qrt_table_retain(qrt_graph_node(l->graph, v)->table);
            return QRT_OK;
        }
    return qrt_open_named_table(l->file, source, out);
}

static qrt_status add_table(loader *l, const qrt_record *record, qrt_value *out)
{
    qrt_table *table = NULL;
    QRT_TRY(record->source ? open_table(l, record->source, &table)
                           : read_table(l, record->spec.name, &table));
    const qrt_status status = qrt_graph_add_table(l->graph, record->spec.name, table, out);
    qrt_table_release(table);
    return status;
}

static qrt_status read_tensor(loader *l, const char *name, qrt_tensor **out)
{
    const qrt_file_tensor *stored = qrt_named_list_choose(&l->catalog->tensors, name, "tensor");
    if (!stored)
        return QRT_ERR_FORMAT;
    QRT_TRY(claim(l, stored));
    return qrt_read_stored_tensor(stored, out);
}

/* The steps from a constant's tensors to the constant. */
typedef struct constant {
    qrt_tensor *stored, *scales, *zero_points, *permuted, *quantized;
} constant;

static qrt_status read_channels(loader *l, const qrt_record *record, constant *c, qrt_qparams *q)
{
    QRT_TRY(read_tensor(l, record->scales, &c->scales));
    const qrt_form *scales = &c->scales->info;
    if (scales->dtype != QRT_FLOAT32 || scales->rank != 1 || !scales->count)
        return qrt_fail(QRT_ERR_FORMAT, "its scales must be a float32 tensor of rank 1");
    q->channels = scales->count;
    q->scales = scales->data;
    if (!record->zero_points)
        return QRT_OK;
    QRT_TRY(read_tensor(l, record->zero_points, &c->zero_points));
    const qrt_form *zero_points = &c->zero_points->info;
    if (zero_points->dtype != QRT_INT32 || !qrt_form_same_shape(zero_points, scales))
        return qrt_fail(QRT_ERR_FORMAT, "its zero points must be int32, one for each scale");
    q->zero_points = zero_points->data;
    return QRT_OK;
}

static qrt_status permute(const qrt_tensor *stored, const json_t *json, qrt_tensor **out)
{
    const int rank = stored->info.rank;
    int64_t axes[QRT_MAX_RANK];
    int order[QRT_MAX_RANK];
    if (json && !qrt_json_read_sizes(json, (size_t)rank, axes))
        return qrt_fail(QRT_ERR_FORMAT, "its order must list the tensor's %d axes", rank);
    for (int i = 0; i < rank; i++)
        order[i] = json ? (int)QRT_MIN(axes[i], INT32_MAX) : i;
    return qrt_tensor_permute(stored, order, out);
}

static qrt_status read_constant(loader *l, const qrt_record *record, constant *c)
{
    qrt_qparams qparams = record->spec.qparams;
    QRT_TRY(read_tensor(l, record->tensor, &c->stored));
    QRT_TRY(permute(c->stored, record->order, &c->permuted));
    if (record->scales)
        QRT_TRY(read_channels(l, record, c, &qparams));
    else if (record->zero_points)
        return qrt_fail(QRT_ERR_FORMAT, "it has zero points but no scales");
    c->permuted->info.read_only = true;
    return qrt_tensor_with_qparams(c->permuted, qrt_qparams_present(&qparams) ? &qparams : NULL,
                                   &c->quantized);
}

static qrt_status add_constant(loader *l, const qrt_record *record, qrt_value *out)
{
    constant c = {0};
    qrt_status status = read_constant(l, record, &c);
    if (status == QRT_OK)
        status = qrt_graph_share_constant(l->graph, record->spec.name, c.quantized, out);
    qrt_tensor *const steps[] = {c.stored, c.scales, c.zero_points, c.permuted, c.quantized};
    for (size_t i = 0; i < QRT_COUNTOF(steps); i++)
        qrt_tensor_release(steps[i]);
    return status;
}

static qrt_status add_op(loader *l, const qrt_record *record, qrt_value *out)
{
    qrt_node_spec spec = record->spec;
    spec.input_count = json_array_size(record->inputs);
    qrt_value *inputs = qrt_malloc(spec.input_count, sizeof *inputs);
    if (!inputs)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < spec.input_count; i++)
        inputs[i] = (qrt_value)json_integer_value(json_array_get(record->inputs, i));
    spec.inputs = inputs;
    json_t *upgraded;
    qrt_status status = qrt_upgrade_attributes(&spec, &upgraded);
    spec.attributes = upgraded ? upgraded : spec.attributes;
    if (status == QRT_OK)
        status = qrt_graph_add(l->graph, &spec, out);
    json_decref(upgraded);
    free(inputs);
    return status;
}

static qrt_status add_node(loader *l, const qrt_record *record)
{
    const qrt_node_spec *spec = &record->spec;
    qrt_value value = QRT_NO_VALUE;
    if (record->type == QRT_RECORD_INPUT)
        QRT_TRY(qrt_graph_add_input(l->graph, spec->name, spec->dtype, record->shape, &value));
    else if (record->type == QRT_RECORD_CONSTANT)
        QRT_TRY(add_constant(l, record, &value));
    else if (record->type == QRT_RECORD_TABLE)
        QRT_TRY(add_table(l, record, &value));
    else
        QRT_TRY(add_op(l, record, &value));
    l->graph->nodes[value]->info.snr_db = record->snr_db;
    return qrt_node_set_note(l->graph->nodes[value], spec->note);
}

static qrt_status at_node(const loader *l, qrt_status status)
{
    if (status == QRT_OK)
        return QRT_OK;
    char subject[32];
    (void)snprintf(subject, sizeof subject, "node %u", l->value);
    return qrt_blame(status, subject);
}

static qrt_status add_nodes(loader *l, const json_t *nodes)
{
    const size_t count = json_array_size(nodes);
    QRT_TRY(qrt_check_within("the number of nodes", (int64_t)count, 1, QRT_MAX_NODES));
    l->records = qrt_calloc(count + 1, sizeof *l->records);
    if (!l->records)
        return QRT_ERR_MEMORY;
    /* A fault in the last record is found before gigabytes of tables are read. */
    for (l->value = 1; l->value <= count; l->value++)
        QRT_TRY(at_node(l, qrt_record_parse(json_array_get(nodes, l->value - 1), l->value,
                                            &l->records[l->value])));
    for (l->value = 1; l->value <= count; l->value++)
        QRT_TRY(at_node(l, add_node(l, &l->records[l->value])));
    return QRT_OK;
}

static qrt_status read_named_number(json_t *json, const char *what, const char *key,
                                    const char **name, json_int_t *number)
{
    json_error_t error = {0};
    return json_unpack_ex(json, &error, JSON_STRICT, "{s:s, s:I}", "name", name, key, number) == 0
               ? QRT_OK
               : qrt_fail_unpacking(&error, what);
}

static qrt_status build_graph(loader *l)
{
    json_t *sizes = NULL, *nodes = NULL, *outputs = NULL, *metadata = NULL, *text = NULL;
    json_error_t error = {0};
    if (json_unpack_ex(l->catalog->graph, &error, JSON_STRICT, "{s:o, s:o, s:o, s?o}", "sizes",
                       &sizes, "nodes", &nodes, "outputs", &outputs, "metadata", &metadata) != 0)
        return qrt_fail_unpacking(&error, "the graph");
    const char *name = NULL;
    json_int_t number = 0;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        QRT_TRY(read_named_number(json_array_get(sizes, i), "a size", "example", &name, &number));
        QRT_TRY(qrt_graph_add_size(l->graph, name, number));
    }
    QRT_TRY(add_nodes(l, nodes));
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        QRT_TRY(
            read_named_number(json_array_get(outputs, i), "an output", "value", &name, &number));
        QRT_TRY(qrt_check_within("an output's value", number, 1, (int64_t)json_array_size(nodes)));
        QRT_TRY(qrt_graph_add_output(l->graph, name, (qrt_value)number));
    }
    json_object_foreach (metadata, name, text)
        QRT_TRY(qrt_graph_set_metadata(l->graph, name, json_string_value(text)));
    return QRT_OK;
}

static qrt_status read_model(const qrt_file *file, qrt_model **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    const qrt_file_info *info = qrt_file_describe(file);
    if (!info->is_model && info->table_count)
        return qrt_fail(QRT_ERR_FORMAT, "this is a table file, not a model; load it with "
                                        "qrt_table_load() or qrt.Table.load()");
    if (!info->is_model)
        return qrt_fail(QRT_ERR_FORMAT,
                        "this %s file has tensors but no graph, so it is not a qrt model; make one "
                        "with qrt.from_torch() and save it",
                        info->container);
    loader l = {.file = file, .catalog = qrt_file_catalog(file)};
    QRT_TRY(qrt_graph_create(&l.graph));
    l.owners = json_object();
    const qrt_status status = build_graph(&l);
    json_decref(l.owners);
    free(l.records);
    if (status == QRT_OK)
        return qrt_model_adopt(l.graph, out);
    qrt_graph_release(l.graph);
    return status;
}

qrt_status qrt_file_read_model(const qrt_file *file, qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(file);
    return qrt_blame(qrt_as_file_error(read_model(file, out)), qrt_file_path(file));
}

qrt_status qrt_model_load(const char *path, qrt_model **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(path);
    qrt_file *file = NULL;
    QRT_TRY(qrt_file_open(path, &file));
    const qrt_status status = qrt_file_read_model(file, out);
    qrt_file_release(file);
    return status;
}
