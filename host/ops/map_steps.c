#include "ops/rearrange.h"

/* The part of the output that input `index` fills, and how its codes get there. */
static void cat_part(const qrt_cat_op *op, const qrt_form *x, size_t index, int64_t *position,
                     qrt_form *part, qrt_map_step *step)
{
    const int axis = op->axis < 0 ? op->axis + part->rank : op->axis;
    const bool stacks = op->base.type == &qrt_stack_class;
    step->to_offset = *position * part->strides[axis] * (int64_t)qrt_dtype_bytes(op->dtype);
    *position += stacks ? 1 : x->shape[axis];
    part->rank = x->rank;
    part->count = x->count;
    for (int i = 0; i < x->rank; i++) {
        part->shape[i] = x->shape[i];
        part->strides[i] = part->strides[i + (stacks && i >= axis)];
    }
    step->map = (qrt_map){.function = QRT_FUNCTION_COPY, .dtype = op->dtype, .moves_bits = true};
    if (!op->in_scales.count)
        return;
    step->map.in_qparams[0].scale = ((const float *)op->in_scales.items)[index];
    step->map.in_qparams[0].zero_point =
        (int32_t)((const int64_t *)op->in_zero_points.items)[index];
    qrt_map_fold(&step->map, &op->base.out_qparams); /* Checked when the op was made. */
}

void qrt_plan_map_step(const qrt_op *op, qrt_tensor *const *inputs, const qrt_tensor *output,
                       size_t index, int64_t *position, qrt_map_step *step)
{
    qrt_form part;
    const qrt_form *forms[QRT_LOOP_OPERANDS] = {&output->info};
    if (op->list_length) {
        part = output->info;
        cat_part((const qrt_cat_op *)op, &inputs[index]->info, index, position, &part, step);
        forms[QRT_TO] = &part;
    } else {
        step->map = ((const qrt_elementwise_op *)op)->map;
        step->to_offset = 0;
    }
    const int count = QRT_INPUTS_OF(step->map.signature);
    qrt_tensor *const *values = inputs + index + (count == 3);
    step->tensors[QRT_TO] = output;
    step->tensors[QRT_FROM] = values[0];
    step->tensors[QRT_OTHER] = values[count > 1];
    step->tensors[QRT_CONDITION] = inputs[index];
    for (int i = 0; i < QRT_LOOP_OPERANDS; i++) {
        step->element_bytes[i] = (int64_t)qrt_dtype_bytes(step->tensors[i]->info.dtype);
        if (i != QRT_TO && i <= count)
            forms[i] = &step->tensors[i]->info;
    }
    qrt_plan_loops_of(forms, &step->plan);
    step->count = forms[QRT_TO]->count;
}

bool qrt_cat_is_plain(const qrt_op *base, qrt_tensor *const *inputs, const qrt_form *output,
                      size_t *rows)
{
    const qrt_cat_op *op = (const qrt_cat_op *)base;
    const int axis = op->axis < 0 ? op->axis + output->rank : op->axis;
    const bool stacks = base->type == &qrt_stack_class;
    const int64_t inner = output->strides[axis], length = output->shape[axis];
    if (length < 2 || !qrt_form_is_gapless(output))
        return false;
    *rows = (size_t)(output->count / (inner * length));
    for (size_t i = 0; i < op->in_scales.count; i++)
        if (((const float *)op->in_scales.items)[i] != base->out_qparams.scale ||
            ((const int64_t *)op->in_zero_points.items)[i] != base->out_qparams.zero_point)
            return false;
    for (int to = 0; to < output->rank; to++) {
        if (output->shape[to] == 1 || (stacks && to == axis))
            continue;
        const int from = to - (stacks && to > axis);
        const bool outer = output->strides[to] > inner;
        const int64_t unit = outer ? output->strides[to] / length : output->strides[to];
        for (size_t i = 0; i < base->list_length; i++) {
            const qrt_form *x = &inputs[i]->info;
            if (x->count && x->shape[from] > 1 &&
                x->strides[from] != (outer && !stacks ? unit * x->shape[axis] : unit))
                return false;
        }
    }
    return true;
}
