#include "graph/node.h"

#include "core/text.h"
#include "graph/kind.h"
#include "io/json.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

qrt_status qrt_check_text(const char *what, const char *text, size_t most_bytes)
{
    if (strnlen(text, most_bytes + 1) > most_bytes)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is longer than %zu bytes", what, most_bytes);
    return qrt_json_check_utf8(what, text);
}

qrt_status qrt_in_node(const qrt_node_info *node, qrt_status status)
{
    if (status == QRT_OK)
        return status;
    char subject[256];
    qrt_text text = qrt_text_over(subject, sizeof subject);
    qrt_text_add(&text, "%.32s \"%.200s\"", node->op, node->name);
    return qrt_blame(status, subject);
}

static const char no_note[] = "";

qrt_status qrt_node_set_note(qrt_node *node, const char *note)
{
    const char *copy = no_note;
    if (note && *note) {
        QRT_TRY(qrt_check_text("a node's note", note, QRT_MAX_NAME_BYTES));
        if (!(copy = qrt_copy_text(note)))
            return QRT_ERR_MEMORY;
    }
    if (node->info.note != no_note)
        free((void *)node->info.note);
    node->info.note = copy;
    return QRT_OK;
}

char *qrt_copy_text(const char *text)
{
    char *copy = qrt_malloc(strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static const char *keep(char **room, const char *text)
{
    const char *copy = *room;
    *room = stpcpy(*room, text) + 1;
    return copy;
}

qrt_status qrt_node_alloc(const qrt_node_spec *spec, qrt_node **out)
{
    const char *name = spec->name ? spec->name : spec->op;
    QRT_TRY(qrt_check_text("a node's name", name, QRT_MAX_NAME_BYTES));
    const size_t flags = JSON_COMPACT | JSON_SORT_KEYS, count = spec->input_count;
    const size_t json_bytes = spec->attributes ? json_dumpb(spec->attributes, NULL, 0, flags) : 0;
    if (spec->attributes && !json_bytes)
        return qrt_fail_memory();
    qrt_node *node = qrt_calloc(1, sizeof *node + 2 * count * sizeof(qrt_value) + json_bytes +
                                       strlen(spec->op) + strlen(name) + 3);
    if (!node)
        return QRT_ERR_MEMORY;
    qrt_value *inputs = (qrt_value *)(node + 1);
    for (size_t i = 0; i < count; i++)
        inputs[i] = spec->inputs[i];
    node->operands = inputs + count;
    char *room = (char *)(inputs + 2 * count);
    node->info = (qrt_node_info){.inputs = inputs, .input_count = count, .snr_db = NAN};
    node->info.op = keep(&room, spec->op);
    node->info.name = keep(&room, name);
    node->info.note = no_note;
    node->info.attributes = json_bytes ? room : "{}";
    node->info.form = &node->example.info;
    node->attributes = json_incref((json_t *)spec->attributes);
    *out = node;
    if (!json_bytes || json_dumpb(spec->attributes, room, json_bytes, flags) == json_bytes)
        return QRT_OK;
    qrt_node_free(node);
    return qrt_fail_memory();
}

void qrt_node_free(qrt_node *node)
{
    qrt_node_set_note(node, NULL);
    json_decref(node->attributes);
    qrt_sizes_clear(&node->sizes);
    qrt_op_release(node->op);
    qrt_tensor_release((qrt_tensor *)node->info.constant);
    qrt_table_release((qrt_table *)node->info.table);
    free(node->plan);
    free(node);
}

static qrt_status take_inputs(const qrt_graph *graph, qrt_node *node)
{
    const qrt_kind *kind = node->kind;
    const size_t count = node->info.input_count;
    QRT_TRY(qrt_check_within("the number of inputs", (int64_t)count, (int64_t)kind->least_inputs,
                             (int64_t)kind->most_inputs));
    for (size_t i = 0; i < count; i++) {
        const qrt_value value = node->info.inputs[i];
        if (value > graph->info.node_count)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "input %zu is value %u; it must be an earlier node, 1 to %zu", i, value,
                            graph->info.node_count);
        const qrt_node *input = graph->nodes[value];
        if (!input && i < kind->least_inputs)
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is missing", i);
        const bool is_table = input && input->info.table;
        const bool is_operand =
            kind->operands == QRT_ALL_INPUTS ? !is_table : i < 32 && (kind->operands >> i & 1);
        if (is_table && (is_operand || !kind->takes_tables))
            return qrt_fail(QRT_ERR_TYPE, "input %zu is a table; it must be a tensor", i);
        if (input && is_operand && input->info.form->qparams.channels)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "input %zu is quantized per channel, which only weights may be", i);
        if (is_operand)
            node->operands[node->operand_count++] = value;
    }
    return QRT_OK;
}

static qrt_status check_op_inputs(const qrt_node *node)
{
    const qrt_op *op = node->op;
    const size_t needed = op->list_length ? op->list_length : (size_t)op->type->required_inputs;
    for (size_t i = 0; i < QRT_MAX(needed, node->operand_count); i++) {
        const bool present = i < node->operand_count && node->operands[i];
        if (!present && i < needed)
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is missing", i);
        if (present && i >= needed && (i >= QRT_MAX_INPUTS || !op->type->input_names[i]))
            return qrt_fail(QRT_ERR_ARGUMENT, "it has no input %zu", i);
    }
    return QRT_OK;
}

qrt_status qrt_node_infer(const qrt_node *node, const int64_t *graph_sizes,
                          qrt_tensor *const *operands, qrt_result *result)
{
    qrt_form *form = &result->form;
    result->views_a_copy = false;
    result->offset = 0;
    if (node->op) {
        QRT_TRY(node->op->type->infer(node->op, operands, form));
        form->qparams = node->op->out_qparams;
        return QRT_OK;
    }
    QRT_TRY(qrt_sizes_evaluate(&node->sizes, graph_sizes, result->sizes));
    if (!node->kind->view)
        return node->kind->infer(node, result->sizes, operands, form);
    QRT_REQUIRE(operands[0]);
    QRT_TRY(node->kind->view(node, result->sizes, &operands[0]->info, form, &result->offset,
                             &result->views_a_copy));
    form->qparams = operands[0]->info.qparams;
    return QRT_OK;
}

static qrt_status infer_example(const qrt_graph *graph, qrt_node *node)
{
    qrt_tensor **operands = qrt_calloc(node->operand_count + QRT_MAX_INPUTS, sizeof(qrt_tensor *));
    if (!operands)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < node->operand_count; i++)
        if (node->operands[i])
            operands[i] = &graph->nodes[node->operands[i]]->example;
    qrt_result result;
    const qrt_status status = qrt_node_infer(node, graph->examples, operands, &result);
    free(operands);
    QRT_TRY(status);
    node->example.info = result.form;
    node->example.info.data = NULL;
    return QRT_OK;
}

static qrt_status check_result(const qrt_node_spec *spec, const qrt_tensor_info *form)
{
    if (spec->dtype && spec->dtype != form->dtype)
        return qrt_fail(QRT_ERR_TYPE, "its dtype is given as %s, but its result is %s",
                        qrt_dtype_name(spec->dtype), qrt_dtype_name(form->dtype));
    if (qrt_qparams_present(&spec->qparams) && !qrt_qparams_equal(&spec->qparams, &form->qparams))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "it is given scale %g and zero point %d, but its result has %g and %d",
                        spec->qparams.scale, spec->qparams.zero_point, form->qparams.scale,
                        form->qparams.zero_point);
    return QRT_OK;
}

qrt_status qrt_node_build(const qrt_graph *graph, const qrt_node_spec *spec, qrt_node *node)
{
    QRT_TRY(qrt_node_set_note(node, spec->note));
    QRT_TRY(qrt_find_kind(spec->op, &node->kind));
    node->info.is_view = node->kind->view;
    QRT_TRY(take_inputs(graph, node));
    node->op = qrt_op_retain(spec->reused);
    if (!node->op)
        QRT_TRY(node->kind->build(&(qrt_draft){graph, spec, node}));
    if (node->op)
        QRT_TRY(check_op_inputs(node));
    QRT_TRY(infer_example(graph, node));
    return check_result(spec, &node->example.info);
}

qrt_node_spec qrt_spec_of(const qrt_node *node)
{
    return (qrt_node_spec){.op = node->info.op,
                           .name = node->info.name,
                           .note = node->info.note,
                           .inputs = node->info.inputs,
                           .input_count = node->info.input_count,
                           .attributes = node->attributes,
                           .dtype = node->info.form->dtype,
                           .qparams = node->info.form->qparams};
}

bool qrt_node_is(const qrt_node *node, const char *op)
{
    return node && strcmp(node->info.op, op) == 0;
}

bool qrt_name_matches(const char *pattern, const char *name)
{
    /* The plain start of a pattern rules out most names quickly. */
    return strncmp(pattern, name, strcspn(pattern, "*?[\\")) == 0 &&
           (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0);
}
