/* What the registry allows for each node. */
#include "graph/quantize/quantizer.h"
#include "ops/dense.h"
#include "ops/intervals.h"

#include <qrt/weights.h>

#include <math.h>
#include <string.h>

#define MOST_CODED_OPS 256

/* The ops that the CPU runs on one dtype. */
typedef struct op_names {
    const char *names[MOST_CODED_OPS];
    size_t count;
} op_names;

static void list_ops(qrt_dtype dtype, op_names *list)
{
    qrt_registry_row row;
    list->count = 0;
    for (size_t i = 0; qrt_registry_get(i, &row) && list->count < MOST_CODED_OPS; i++)
        if (row.dtype == dtype && strcmp(row.backend, "cpu") == 0)
            list->names[list->count++] = row.op;
}

static bool is_listed(const op_names *list, const qrt_node *node)
{
    for (size_t i = 0; i < list->count; i++)
        if (qrt_node_is(node, list->names[i]))
            return true;
    return false;
}

static qrt_role fixed(qrt_subject *subject, const char *why)
{
    subject->why_fixed = why;
    return QRT_ROLE_FIXED;
}

static qrt_role layer_role(const qrt_graph *graph, qrt_subject *subject)
{
    const qrt_form *weight = qrt_node_input(graph, subject->node, QRT_DENSE_WEIGHT)->info.form;
    if (weight->dtype != QRT_FLOAT32)
        return fixed(subject, NULL);
    if (weight->count > QRT_MAX_DEPTH * weight->shape[0])
        return fixed(subject, "its sums are too long for int32");
    return QRT_ROLE_LAYER;
}

static qrt_role role_of(const qrt_graph *graph, qrt_subject *subject, const op_names *on_codes,
                        const op_names *on_bools)
{
    const qrt_node *node = subject->node;
    if (node->info.table)
        return QRT_ROLE_TABLE;
    if (!qrt_is_float(node))
        return fixed(subject, qrt_qparams_present(&node->info.form->qparams) || !node->operand_count
                                  ? NULL
                                  : "it holds no float32 values");
    if (node->info.constant)
        return QRT_ROLE_CONSTANT;
    if (qrt_node_is(node, "embedding") || qrt_node_is(node, "embedding_bag"))
        return QRT_ROLE_LOOKUP;
    if (!node->operand_count || !qrt_is_float(graph->nodes[node->operands[0]]))
        return fixed(subject, NULL);
    if (node->info.is_view)
        return QRT_ROLE_MOVER;
    if (!is_listed(on_codes, node) || qrt_node_is(node, "cast"))
        return fixed(subject, "the registry has no 8-bit form of this op");
    if (qrt_node_is(node, "linear") || qrt_node_is(node, "conv2d"))
        return layer_role(graph, subject);
    if (qrt_node_is(node, "batch_norm"))
        return QRT_ROLE_NORM;
    if (qrt_node_is(node, "cat") || qrt_node_is(node, "stack"))
        return QRT_ROLE_JOIN;
    /* An op that takes bools as well as codes only moves its elements. */
    const bool moves = is_listed(on_bools, node) || strstr(node->info.op, "max_pool");
    return moves ? QRT_ROLE_MOVER : QRT_ROLE_FUNCTION;
}

/* Codes need not be spent where their only user is flat, to well within one step of its result. */
static void note_flat_ends(const qrt_node *user, qrt_subject *input)
{
    const qrt_interval responsive = qrt_op_responsive_interval(user->op);
    input->low = responsive.low;
    input->high = responsive.high;
}

static qrt_status find_judged(qrt_quantizer *quantizer)
{
    uint8_t *marks = qrt_calloc(quantizer->last + 1, sizeof *marks);
    if (!marks)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= quantizer->last; v++)
        marks[v] = quantizer->subjects[v].is_output ? QRT_JUDGED : 0;
    qrt_mark_judged(quantizer->graph, marks);
    for (qrt_value v = 1; v <= quantizer->last; v++)
        quantizer->subjects[v].is_judged = marks[v] & QRT_JUDGED;
    free(marks);
    return QRT_OK;
}

qrt_status qrt_assign_roles(qrt_quantizer *quantizer)
{
    const qrt_graph *graph = quantizer->graph;
    qrt_subject *subjects = quantizer->subjects;
    op_names on_codes, on_bools;
    list_ops(QRT_UINT8, &on_codes);
    list_ops(QRT_BOOL, &on_bools);
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_node *node = graph->nodes[v];
        subjects[v] = (qrt_subject){.node = node, .low = -INFINITY, .high = INFINITY};
        subjects[v].role = role_of(graph, &subjects[v], &on_codes, &on_bools);
        quantizer->has_convolutions |= qrt_node_is(node, "conv2d");
        for (size_t i = 0; i < node->info.input_count; i++)
            subjects[node->info.inputs[i]].uses++;
    }
    for (size_t i = 0; i < graph->info.output_count; i++) {
        subjects[graph->info.outputs[i].value].uses++;
        subjects[graph->info.outputs[i].value].is_output = true;
    }
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_node *node = graph->nodes[v];
        if (subjects[v].role == QRT_ROLE_FUNCTION && subjects[node->operands[0]].uses == 1)
            note_flat_ends(node, &subjects[node->operands[0]]);
        if (strstr(node->info.op, "max_pool") && subjects[node->operands[0]].uses == 1)
            subjects[node->operands[0]].only_max_pooled = true;
    }
    return find_judged(quantizer);
}

bool qrt_can_be_dynamic(const qrt_subject *subject)
{
    if (subject->role != QRT_ROLE_LAYER)
        return false;
    const qrt_dense_op *op = (const qrt_dense_op *)subject->node->op;
    const qrt_weights_info *weights = &op->weights->info;
    return weights->groups == 1 && weights->depth == weights->inputs && op->stride[0] == 1 &&
           op->stride[1] == 1 && !op->padding[0] && !op->padding[1];
}
