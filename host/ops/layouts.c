#include "ops/layouts.h"

static bool takes_any_strides(qrt_operand_rule rule)
{
    return rule == QRT_ANY_STRIDES || rule == QRT_ANY_APART;
}

/* Whether the rule allows gaps between runs of channels, and the form has no others. */
static bool has_pitch(qrt_operand_rule rule, const qrt_form *form)
{
    return (rule == QRT_CHANNELS_LAST && qrt_form_pitch(form, 1)) ||
           (rule == QRT_PITCHED_ROWS && qrt_form_pitch(form, form->rank - 1));
}

qrt_status qrt_op_staged_form(const qrt_op *op, const qrt_form *input, const qrt_form *result,
                              qrt_form *form)
{
    const qrt_operand_rule rule = op->type->operands;
    if (rule == QRT_GAPLESS_INPUT || rule == QRT_STRIDED_INPUTS || takes_any_strides(rule))
        return qrt_form_gapless_like(input, input->dtype, form);
    *form = rule == QRT_ELEMENTWISE ? *result : *input;
    form->dtype = input->dtype;
    if (rule == QRT_CHANNELS_LAST ||
        (rule == QRT_EITHER_LAYOUT && qrt_form_has_channels_last(input)))
        return qrt_form_channels_last(form);
    return rule == QRT_ELEMENTWISE ? QRT_OK : qrt_form_row_major(form);
}

bool qrt_op_reads(const qrt_op *op, size_t index, const qrt_form *input, const qrt_form *result)
{
    const qrt_operand_rule rule = op->type->operands;
    if (rule == QRT_ELEMENTWISE)
        return qrt_form_same_strides(input, result);
    if (rule == QRT_STRIDED_INPUTS || takes_any_strides(rule) || (!index && has_pitch(rule, input)))
        return true;
    if (rule == QRT_STRIDED_FIRST && !index)
        return true;
    if (rule == QRT_EITHER_LAYOUT || rule == QRT_CHANNELS_LAST) {
        qrt_form form;
        return qrt_op_staged_form(op, input, result, &form) == QRT_OK &&
               qrt_form_same_strides(input, &form);
    }
    return rule == QRT_GAPLESS_INPUT ? qrt_form_is_gapless(input) : qrt_form_is_row_major(input);
}

bool qrt_op_writes(const qrt_op *op, const qrt_form *output, const qrt_form *result)
{
    const qrt_operand_rule rule = op->type->operands;
    const bool strided_rows = rule == QRT_STRIDED_OUTPUT && output->rank == 2 &&
                              output->strides[0] > 0 &&
                              (output->strides[1] == 1 || output->shape[1] == 1);
    return strided_rows || takes_any_strides(rule) || has_pitch(rule, output) ||
           qrt_form_same_strides(output, result);
}
