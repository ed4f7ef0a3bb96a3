/* Nodes that change the dtype. */
#include "graph/kind.h"
#include "ops/checked_quantize.h"

#include <qrt/quantize.h>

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
