/* Nodes that work along axes. */
#include "graph/kind.h"
#include "ops/lines.h"
#include "ops/pool.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

#include <qrt/pool.h>
#include <qrt/rearrange.h>
#include <qrt/reduce.h>
#include <qrt/resize.h>

#include <math.h>
#include <string.h>

static qrt_status build_cat(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    qrt_cat_params p = {.size = sizeof p,
                        .stack = qrt_node_is(draft->node, "stack"),
                        .out_scale = spec->qparams.scale,
                        .out_zero_point = spec->qparams.zero_point};
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{"axis", QRT_FIELD_INTEGER, .to = &p.axis}, {0}}));
    qrt_qparams *qparams = qrt_calloc(spec->input_count, sizeof *qparams);
    if (!qparams)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < spec->input_count; i++)
        if (spec->inputs[i])
            qparams[i] = qrt_draft_form(draft, i)->qparams;
    const qrt_status status = qrt_cat_create(qrt_draft_form(draft, 0)->dtype, qparams,
                                             spec->input_count, &p, &draft->node->op);
    free(qparams);
    return status;
}

static void shape_cat(const qrt_shaping *s, qrt_length *out)
{
    const int axis = qrt_cat_axis(s->node->op, s->node->info.form->rank);
    qrt_keep_shape(s, out);
    for (size_t i = 1; i < s->node->operand_count; i++)
        out[axis] = qrt_length_add(s->lengths, out[axis], qrt_operand_shape(s, i)->lengths[axis]);
}

static void shape_stack(const qrt_shaping *s, qrt_length *out)
{
    const int rank = s->node->info.form->rank, axis = qrt_cat_axis(s->node->op, rank);
    for (int i = 0; i < rank; i++)
        out[i] = i == axis ? qrt_length_number(s->lengths, (int64_t)s->node->operand_count)
                           : qrt_operand_shape(s, 0)->lengths[i - (i > axis)];
}

static qrt_status build_pool(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_pool2d_params p = {.size = sizeof p};
    if (strstr(spec->op, "avg")) {
        p.out_scale = spec->qparams.scale;
        p.out_zero_point = spec->qparams.zero_point;
    }
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"kernel", QRT_FIELD_PAIR, .to = p.kernel},
                             {"stride", QRT_FIELD_PAIR, .to = p.stride},
                             {"padding", QRT_FIELD_PAIR, .to = p.padding},
                             {"dilation", QRT_FIELD_PAIR, .to = p.dilation},
                             {"output_size", QRT_FIELD_PAIR, .to = p.output_size},
                             {"ceil_mode", QRT_FIELD_BOOL, .to = &p.ceil_mode},
                             {"exclude_padding", QRT_FIELD_BOOL, .to = &p.exclude_padding},
                             {"divisor", QRT_FIELD_INTEGER, .to = &p.divisor},
                             {0}}));
    return qrt_pool2d_create(spec->op, x->dtype, &x->qparams, &p, &draft->node->op);
}

static qrt_length count_windows(qrt_lengths *l, const qrt_pool2d_params *p, int i, qrt_length side)
{
    if (!p->kernel[i])
        return p->output_size[i] ? qrt_length_number(l, p->output_size[i]) : side;
    const int64_t padding = p->padding[i], reach = (int64_t)(p->kernel[i] - 1) * p->dilation[i];
    /* In ceil mode a window may run past the end, but not start in the padding there. */
    const int64_t more_starts = 2 * padding - reach + (p->ceil_mode ? p->stride[i] - 1 : 0);
    return qrt_length_steps(l, qrt_length_plus(l, side, QRT_MIN(more_starts, padding)),
                            p->stride[i]);
}

static void shape_pool(const qrt_shaping *s, qrt_length *out)
{
    const qrt_pool_op *op = (const qrt_pool_op *)s->node->op;
    qrt_keep_shape(s, out);
    for (int i = 0; i < 2; i++)
        out[2 + i] = count_windows(s->lengths, &op->params, i, out[2 + i]);
}

static qrt_status build_reduction(const qrt_draft *draft)
{
    qrt_axis_list axes = {0};
    qrt_reduce_params p = {.size = sizeof p, .axes = axes.items};
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{"axes", QRT_FIELD_LIST, .to = &axes},
                                                 {"keepdim", QRT_FIELD_BOOL, .to = &p.keepdim},
                                                 {"p", QRT_FIELD_INTEGER, .to = &p.p},
                                                 {0}}));
    if (qrt_has_member(draft->spec->attributes, "p")) /* To the op, 0 means the default. */
        QRT_TRY(qrt_check_within("p", p.p, 1, 2));
    p.axis_count = (size_t)axes.count;
    return qrt_reduce_create(draft->spec->op, qrt_draft_form(draft, 0)->dtype, &p,
                             &draft->node->op);
}

static void shape_reduction(const qrt_shaping *s, qrt_length *out)
{
    const qrt_lines_op *op = (const qrt_lines_op *)s->node->op;
    const qrt_shape *x = qrt_operand_shape(s, 0);
    for (int i = 0; i < x->rank; i++) {
        bool is_reduced = !op->axes.count;
        for (size_t k = 0; k < op->axes.count; k++)
            is_reduced |= op->axis_storage[k] == i || op->axis_storage[k] == i - x->rank;
        if (!is_reduced || op->keepdim)
            *out++ = is_reduced ? qrt_length_number(s->lengths, 1) : x->lengths[i];
    }
}

static qrt_status build_along_axis(const qrt_draft *draft)
{
    int32_t axis = 0;
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"axis", QRT_FIELD_INTEGER, &axis, .required = true}, {0}}));
    return qrt_node_is(draft->node, "softmax")
               ? qrt_softmax_create(axis, &draft->node->op)
               : qrt_cumsum_create(qrt_draft_form(draft, 0)->dtype, axis, &draft->node->op);
}

static qrt_status build_layer_norm(const qrt_draft *draft)
{
    int32_t axes = 1;
    float eps = 1e-5f;
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{"axes", QRT_FIELD_INTEGER, .to = &axes},
                                                 {"eps", QRT_FIELD_FLOAT, .to = &eps},
                                                 {0}}));
    return qrt_layer_norm_create(axes, eps, &draft->node->op);
}

static qrt_status build_pad(const qrt_draft *draft)
{
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_axis_list before = {0}, after = {0};
    float value = 0;
    QRT_TRY(
        qrt_read_fields(draft, (qrt_field[]){{"before", QRT_FIELD_LIST, &before, .required = true},
                                             {"after", QRT_FIELD_LIST, &after, .required = true},
                                             {"value", QRT_FIELD_FLOAT, .to = &value},
                                             {0}}));
    if (before.count != x->rank || after.count != x->rank)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "\"before\" has %d counts and \"after\" %d; the input has rank %d",
                        before.count, after.count, x->rank);
    int64_t amounts[2 * QRT_MAX_RANK];
    for (int i = 0; i < 2 * x->rank; i++)
        amounts[i] = (i % 2 ? after : before).items[x->rank - 1 - i / 2];
    /* An integer may need more digits than a float has. */
    const json_t *exact = json_object_get(draft->spec->attributes, "value");
    const qrt_pad_params p = {sizeof p, amounts, 2 * (size_t)x->rank,
                              json_is_number(exact) ? json_number_value(exact) : value};
    return qrt_pad_create(x->dtype, &x->qparams, &p, &draft->node->op);
}

static void shape_pad(const qrt_shaping *s, qrt_length *out)
{
    const qrt_resize_op *op = (const qrt_resize_op *)s->node->op;
    const int rank = s->node->info.form->rank;
    qrt_keep_shape(s, out);
    for (int i = 0; i < rank; i++) {
        const int64_t *amounts = op->amount_storage[rank - 1 - i];
        out[i] = qrt_length_plus(s->lengths, out[i], amounts[0] + amounts[1]);
    }
}

static qrt_status build_upsample(const qrt_draft *draft)
{
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_upsample_params p = {.size = sizeof p};
    const json_t *factors = NULL;
    QRT_TRY(qrt_read_fields(draft,
                            (qrt_field[]){{"output_size", QRT_FIELD_PAIR, .to = p.output_size},
                                          {"scale_factor", QRT_FIELD_JSON, .to = (void *)&factors},
                                          {0}}));
    for (size_t i = 0; factors && i < 2; i++) {
        const json_t *factor = json_array_size(factors) == 2 ? json_array_get(factors, i) : factors;
        if (!json_is_number(factor))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the attribute \"scale_factor\" must be one or two numbers");
        p.scale_factor[i] = json_number_value(factor);
    }
    return qrt_upsample_nearest2d_create(x->dtype, &x->qparams, &p, &draft->node->op);
}

static void shape_upsample(const qrt_shaping *s, qrt_length *out)
{
    qrt_lengths *l = s->lengths;
    const qrt_upsample_params *p = &((const qrt_resize_op *)s->node->op)->upsample;
    qrt_keep_shape(s, out);
    for (int i = 0; i < 2; i++)
        if (p->output_size[i])
            out[2 + i] = qrt_length_number(l, p->output_size[i]);
        else if (p->scale_factor[i] == floor(p->scale_factor[i]))
            out[2 + i] = qrt_length_multiply(l, out[2 + i],
                                             qrt_length_number(l, (int64_t)p->scale_factor[i]));
        else
            out[2 + i] = qrt_length_unknown(l);
}

const qrt_kind qrt_axis_kinds[] = {
    {"cat", 1, QRT_MAX_OPERANDS, QRT_ALL_INPUTS, .build = build_cat, .shape = shape_cat},
    {"stack", 1, QRT_MAX_OPERANDS, QRT_ALL_INPUTS, .build = build_cat, .shape = shape_stack},
    {"max_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool, .shape = shape_pool},
    {"avg_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool, .shape = shape_pool},
    {"adaptive_max_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool, .shape = shape_pool},
    {"adaptive_avg_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool, .shape = shape_pool},
    {"sum", 1, 1, QRT_ALL_INPUTS, .build = build_reduction, .shape = shape_reduction},
    {"mean", 1, 1, QRT_ALL_INPUTS, .build = build_reduction, .shape = shape_reduction},
    {"amax", 1, 1, QRT_ALL_INPUTS, .build = build_reduction, .shape = shape_reduction},
    {"amin", 1, 1, QRT_ALL_INPUTS, .build = build_reduction, .shape = shape_reduction},
    {"norm", 1, 1, QRT_ALL_INPUTS, .build = build_reduction, .shape = shape_reduction},
    {"cumsum", 1, 1, QRT_ALL_INPUTS, .build = build_along_axis, .shape = qrt_keep_shape},
    {"softmax", 1, 1, QRT_ALL_INPUTS, .build = build_along_axis, .shape = qrt_keep_shape},
    {"layer_norm", 1, 3, QRT_ALL_INPUTS, .build = build_layer_norm, .shape = qrt_keep_shape},
    {"pad", 1, 1, QRT_ALL_INPUTS, .build = build_pad, .shape = shape_pad},
    {"upsample_nearest2d", 1, 1, QRT_ALL_INPUTS, .build = build_upsample, .shape = shape_upsample},
    {0},
};
