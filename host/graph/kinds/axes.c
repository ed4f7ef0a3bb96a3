/* Nodes that work along axes. */
#include "graph/kind.h"

#include <qrt/pool.h>
#include <qrt/rearrange.h>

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

const qrt_kind qrt_axis_kinds[] = {
    {"cat", 1, QRT_MAX_OPERANDS, QRT_ALL_INPUTS, .build = build_cat},
    {"stack", 1, QRT_MAX_OPERANDS, QRT_ALL_INPUTS, .build = build_cat},
    {"max_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool},
    {"avg_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool},
    {"adaptive_max_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool},
    {"adaptive_avg_pool2d", 1, 1, QRT_ALL_INPUTS, .build = build_pool},
    {0},
};
