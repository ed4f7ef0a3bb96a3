/* Nodes that join or resize along axes. */
#include "graph/kind.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

#include <qrt/rearrange.h>
#include <qrt/resize.h>

#include <math.h>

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
    {"pad", 1, 1, QRT_ALL_INPUTS, .build = build_pad, .shape = shape_pad},
    {"upsample_nearest2d", 1, 1, QRT_ALL_INPUTS, .build = build_upsample, .shape = shape_upsample},
    {0},
};
