/* Nodes that map each value by itself. */
#include "graph/kind.h"
#include "ops/checked_quantize.h"

#include <qrt/elementwise.h>
#include <qrt/quantize.h>

#include <string.h>

static qrt_status build_elementwise(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    qrt_elementwise_params p = {.size = sizeof p,
                                .out_scale = spec->qparams.scale,
                                .out_zero_point = spec->qparams.zero_point,
                                .has_min = qrt_has_member(spec->attributes, "min"),
                                .has_max = qrt_has_member(spec->attributes, "max")};
    qrt_field fields[4] = {{"relu", QRT_FIELD_BOOL, .to = &p.relu}};
    if (strstr(spec->op, "_scalar") || qrt_node_is(draft->node, "leaky_relu")) {
        fields[1] = (qrt_field){"scalar", QRT_FIELD_FLOAT, &p.scalar, .required = true};
    } else if (qrt_node_is(draft->node, "clamp")) {
        fields[1] = (qrt_field){"min", QRT_FIELD_FLOAT, .to = &p.min};
        fields[2] = (qrt_field){"max", QRT_FIELD_FLOAT, .to = &p.max};
    }
    QRT_TRY(qrt_read_fields(draft, fields));
    /* The last input's dtype, since the first of "where" is its condition. */
    qrt_dtype dtype = QRT_DTYPE_DEFAULT;
    qrt_qparams qparams[QRT_MAX_INPUTS] = {0};
    for (size_t i = 0; i < spec->input_count; i++)
        if (spec->inputs[i]) {
            dtype = qrt_draft_form(draft, i)->dtype;
            qparams[i] = qrt_draft_form(draft, i)->qparams;
        }
    return qrt_elementwise_create(spec->op, dtype, qparams, &p, &draft->node->op);
}

static void shape_broadcast(const qrt_shaping *s, qrt_length *out)
{
    const int rank = s->node->info.form->rank;
    for (int axis = 0; axis < rank; axis++)
        out[axis] = qrt_length_number(s->lengths, 1);
    for (size_t i = 0; i < s->node->operand_count; i++) {
        const qrt_shape *x = qrt_operand_shape(s, i);
        qrt_length *last_axes = out + rank - x->rank;
        for (int axis = 0; axis < x->rank; axis++)
            last_axes[axis] = qrt_length_broadcast(s->lengths, last_axes[axis], x->lengths[axis]);
    }
}

const qrt_kind qrt_elementwise_kind = {
    "elementwise",           1, QRT_MAX_INPUTS, QRT_ALL_INPUTS, .build = build_elementwise,
    .shape = shape_broadcast};

static qrt_status build_quantize(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    bool checked = false;
    QRT_TRY(
        qrt_read_fields(draft, (qrt_field[]){{"checked", QRT_FIELD_BOOL, .to = &checked}, {0}}));
    return checked ? qrt_checked_quantize_create(spec->dtype, &spec->qparams, &draft->node->op)
                   : qrt_quantize_create(spec->dtype, &spec->qparams, &draft->node->op);
}

static qrt_status build_conversion(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    const qrt_tensor_info *x = qrt_draft_form(draft, 0);
    qrt_op **op = &draft->node->op;
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{0}}));
    if (qrt_node_is(draft->node, "dequantize"))
        return qrt_dequantize_create(x->dtype, &x->qparams, op);
    return qrt_cast_create(spec->dtype, op);
}

const qrt_kind qrt_conversion_kinds[] = {
    {"quantize", 1, 1, QRT_ALL_INPUTS, .build = build_quantize, .shape = qrt_keep_shape},
    {"dequantize", 1, 1, QRT_ALL_INPUTS, .build = build_conversion, .shape = qrt_keep_shape},
    {"cast", 1, 1, QRT_ALL_INPUTS, .build = build_conversion, .shape = qrt_keep_shape},
    {0},
};
