/* Nodes with weights. */
#include "graph/kind.h"
#include "ops/dense.h"
#include "ops/linear_4bit.h"
#include "ops/recurrent.h"

#include <qrt/batch_norm.h>
#include <qrt/conv.h>
#include <qrt/equalization.h>

static qrt_status build_dense(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    const bool convolves = qrt_node_is(draft->node, "conv2d");
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_conv2d_params window = {.size = sizeof window};
    qrt_weights_params packing = {.size = sizeof packing};
    qrt_dense_params p = {.size = sizeof p,
                          .in_dtype = x->dtype,
                          .in_scale = x->qparams.scale,
                          .in_zero_point = x->qparams.zero_point,
                          .out_dtype = spec->dtype,
                          .out_scale = spec->qparams.scale,
                          .out_zero_point = spec->qparams.zero_point};
    const qrt_field fields[] = {{"stride", QRT_FIELD_PAIR, .to = window.stride},
                                {"padding", QRT_FIELD_PAIR, .to = window.padding},
                                {"dilation", QRT_FIELD_PAIR, .to = window.dilation},
                                {"groups", QRT_FIELD_INTEGER, .to = &packing.groups},
                                {"relu", QRT_FIELD_BOOL, .to = &p.relu},
                                {0}};
    static const char *const orders[] = {"chain", "lanes", NULL};
    int order = 0;
    const qrt_field linear_fields[] = {{"relu", QRT_FIELD_BOOL, .to = &p.relu},
                                       {"sum_order", QRT_FIELD_ENUM, &order, .names = orders},
                                       {0}};
    QRT_TRY(qrt_read_fields(draft, convolves ? fields : linear_fields));
    p.sum_order = order ? QRT_SUM_ORDER_LANES : QRT_SUM_ORDER_CHAIN;
    const qrt_node *residual = qrt_node_input(draft->graph, draft->node, QRT_DENSE_RESIDUAL);
    if (residual) {
        p.residual_scale = residual->info.form->qparams.scale;
        p.residual_zero_point = residual->info.form->qparams.zero_point;
    }
    const qrt_tensor *values;
    qrt_weights *weights;
    QRT_TRY(qrt_draft_constant(draft, QRT_DENSE_WEIGHT, "the weight", &values));
    QRT_TRY(qrt_draft_constant(draft, QRT_DENSE_BIAS, "the bias", &packing.bias));
    const int64_t inputs = values->info.rank ? values->info.shape[values->info.rank - 1] : 0;
    QRT_TRY(qrt_draft_floats(draft, QRT_DENSE_INPUT_SCALE, "input_scale", inputs, &p.input_scale));
    QRT_TRY(qrt_draft_floats(draft, QRT_DENSE_INPUT_SHIFT, "input_shift", inputs, &p.input_shift));
    QRT_TRY(qrt_weights_share(values, &packing, &weights));
    qrt_op **op = &draft->node->op;
    const qrt_status status = convolves ? qrt_conv2d_create(weights, &window, &p, op)
                                        : qrt_linear_create(weights, &p, op);
    qrt_weights_release(weights);
    return status;
}

static qrt_status build_linear_4bit(const qrt_draft *draft)
{
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_linear_4bit_params p = {.size = sizeof p, .inputs = x->rank ? x->shape[x->rank - 1] : 0};
    const qrt_tensor *weights;
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{"relu", QRT_FIELD_BOOL, .to = &p.relu}, {0}}));
    QRT_TRY(qrt_check_within("the input's last length", p.inputs, 1, INT32_MAX));
    QRT_TRY(qrt_draft_constant(draft, QRT_DENSE_WEIGHT, "the weight", &weights));
    const int64_t outputs = weights->info.rank ? weights->info.shape[0] : 0;
    QRT_TRY(qrt_draft_floats(draft, QRT_DENSE_BIAS, "the bias", outputs, &p.bias));
    QRT_TRY(
        qrt_draft_floats(draft, QRT_DENSE_INPUT_SCALE, "input_scale", p.inputs, &p.input_scale));
    QRT_TRY(
        qrt_draft_floats(draft, QRT_DENSE_INPUT_SHIFT, "input_shift", p.inputs, &p.input_shift));
    return qrt_linear_4bit_share(weights, &p, &draft->node->op);
}

static void shape_conv2d(const qrt_shaping *s, qrt_length *out)
{
    const qrt_dense_op *op = (const qrt_dense_op *)s->node->op;
    qrt_keep_shape(s, out);
    out[1] = qrt_length_number(s->lengths, op->weights->info.outputs);
    for (int i = 0; i < 2; i++) {
        const int64_t reach = (op->weights->info.kernel[i] - 1) * op->dilation[i];
        const qrt_length starts =
            qrt_length_plus(s->lengths, out[2 + i], 2 * op->padding[i] - reach);
        out[2 + i] = qrt_length_steps(s->lengths, starts, op->stride[i]);
    }
}

static qrt_status build_recurrent(const qrt_draft *draft)
{
    qrt_recurrent_params p = {.size = sizeof p};
    qrt_weights_params packing = {.size = sizeof packing};
    const qrt_field fields[] = {{"cell", QRT_FIELD_ENUM, &p.cell, true, qrt_cell_names},
                                {"reverse", QRT_FIELD_BOOL, .to = &p.reverse},
                                {"batch_first", QRT_FIELD_BOOL, .to = &p.batch_first},
                                {0}};
    QRT_TRY(qrt_read_fields(draft, fields));
    const qrt_tensor *values;
    qrt_weights *weights;
    QRT_TRY(qrt_draft_constant(draft, QRT_DENSE_WEIGHT, "the weight", &values));
    QRT_TRY(qrt_draft_constant(draft, QRT_DENSE_BIAS, "the bias", &packing.bias));
    QRT_TRY(qrt_weights_share(values, &packing, &weights));
    const qrt_status status = qrt_recurrent_create(weights, &p, &draft->node->op);
    qrt_weights_release(weights);
    return status;
}

static qrt_status read_batch_norm(const qrt_draft *draft, qrt_batch_norm_params *p)
{
    *p = (qrt_batch_norm_params){.size = sizeof *p,
                                 .channels = qrt_draft_form(draft, 1)->count,
                                 .out_scale = draft->spec->qparams.scale,
                                 .out_zero_point = draft->spec->qparams.zero_point};
    QRT_TRY(
        qrt_read_fields(draft, (qrt_field[]){{"eps", QRT_FIELD_FLOAT, &p->eps, .required = true},
                                             {"relu", QRT_FIELD_BOOL, .to = &p->relu},
                                             {0}}));
    QRT_TRY(qrt_draft_floats(draft, 1, "the mean", p->channels, &p->mean));
    QRT_TRY(qrt_draft_floats(draft, 2, "the variance", p->channels, &p->var));
    QRT_TRY(qrt_draft_floats(draft, 3, "the weight", p->channels, &p->weight));
    return qrt_draft_floats(draft, 4, "the bias", p->channels, &p->bias);
}

static qrt_status build_batch_norm(const qrt_draft *draft)
{
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_batch_norm_params p;
    QRT_TRY(read_batch_norm(draft, &p));
    return qrt_batch_norm_create(x->dtype, &x->qparams, &p, &draft->node->op);
}

static qrt_status build_scale_channels(const qrt_draft *draft)
{
    const int64_t channels = qrt_draft_form(draft, 1)->count;
    int32_t axis = 0;
    const float *multipliers;
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"axis", QRT_FIELD_INTEGER, &axis, .required = true}, {0}}));
    QRT_TRY(qrt_draft_floats(draft, 1, "the multipliers", channels, &multipliers));
    return qrt_scale_channels_create(axis, channels, multipliers, NULL, &draft->node->op);
}

#define DENSE_OPERANDS (1u | 1u << QRT_DENSE_RESIDUAL)
#define RECURRENT_OPERANDS (1u | 1u << 3 | 1u << 4) /* x, the state and the lengths. */

const qrt_kind qrt_layer_kinds[] = {
    {"linear", 2, 6, DENSE_OPERANDS, .build = build_dense, .shape = qrt_fix_last_axis},
    {"linear_4bit", 2, 6, DENSE_OPERANDS, .build = build_linear_4bit},
    {"conv2d", 2, 4, DENSE_OPERANDS, .build = build_dense, .shape = shape_conv2d},
    {"recurrent", 2, 5, RECURRENT_OPERANDS, .build = build_recurrent},
    {"batch_norm", 3, 5, 1, .build = build_batch_norm, .shape = qrt_keep_shape},
    {"scale_channels", 2, 2, 1, .build = build_scale_channels, .shape = qrt_keep_shape},
    {0},
};
