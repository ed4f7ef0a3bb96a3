/* Gives each node the quantizer role that its op allows. */
#include "graph/quantize/quantizer.h"
#include "ops/attention.h"
#include "ops/dense.h"
#include "ops/intervals.h"

#include <qrt/weights.h>

#include <math.h>

static qrt_role fixed(qrt_subject *subject, const char *why)
{
    subject->why_fixed = why;
    return QRT_ROLE_FIXED;
}

static qrt_role layer_role(const qrt_graph *graph, qrt_subject *subject, qrt_role role)
{
    const qrt_form *weight = qrt_node_input(graph, subject->node, QRT_DENSE_WEIGHT)->info.form;
    if (weight->dtype != QRT_FLOAT32)
        return fixed(subject, NULL);
    if (weight->count > QRT_MAX_DEPTH * weight->shape[0])
        return fixed(subject, "its sums are too long for int32");
    return role;
}

static qrt_role attention_role(qrt_subject *subject)
{
    const qrt_attention_op *op = (const qrt_attention_op *)subject->node->op;
    if (op->weights != QRT_WEIGH_BY_SOFTMAX)
        return fixed(subject, "only a softmax has an int16 form");
    return op->int16 ? fixed(subject, NULL) : QRT_ROLE_ATTENTION;
}

static qrt_role role_of(const qrt_graph *graph, qrt_subject *subject)
{
    const qrt_node *node = subject->node;
    const qrt_role role = qrt_class_of(node)->role;
    if (node->info.table)
        return QRT_ROLE_TABLE;
    if (!qrt_is_float(node))
        return fixed(subject, qrt_qparams_present(&node->info.form->qparams) || !node->operand_count
                                  ? NULL
                                  : "it holds no float32 values");
    if (node->info.constant)
        return QRT_ROLE_CONSTANT;
    if (role == QRT_ROLE_LOOKUP)
        return role;
    if (!node->operand_count || !qrt_is_float(graph->nodes[node->operands[0]]))
        return fixed(subject, NULL);
    if (node->info.is_view)
        return QRT_ROLE_MOVER;
    if (role == QRT_ROLE_ATTENTION)
        return attention_role(subject);
    if (role == QRT_ROLE_FIXED)
        return fixed(subject, "the registry has no 8-bit form of this op");
    return role == QRT_ROLE_LAYER || role == QRT_ROLE_RECURRENT ? layer_role(graph, subject, role)
                                                                : role;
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
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_node *node = graph->nodes[v];
        subjects[v] = (qrt_subject){.node = node, .low = -INFINITY, .high = INFINITY};
        subjects[v].role = role_of(graph, &subjects[v]);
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
        if (qrt_class_of(node)->takes_maximum && subjects[node->operands[0]].uses == 1)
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
