#include "ops/rearrange.h"

/* The part of the output that input `index` fills, and how its codes get there. */
static void cat_part(const qrt_cat_op *op, const qrt_form *x, size_t index, int64_t *position,
                     qrt_form *part, qrt_pass *pass)
{
    const int axis = op->axis < 0 ? op->axis + part->rank : op->axis;
    const bool stacks = op->base.type == &qrt_stack_class;
    pass->to_offset = *position * part->strides[axis] * (int64_t)qrt_dtype_bytes(op->dtype);
    *position += stacks ? 1 : x->shape[axis];
    part->rank = x->rank;
    part->count = x->count;
    for (int i = 0; i < x->rank; i++) {
        part->shape[i] = x->shape[i];
        part->strides[i] = part->strides[i + (stacks && i >= axis)];
    }
    pass->map = (qrt_map){.function = QRT_FUNCTION_COPY, .dtype = op->dtype, .moves_bits = true};
    if (!op->in_scales.count)
        return;
    pass->map.in_qparams[0].scale = ((const float *)op->in_scales.items)[index];
    pass->map.in_qparams[0].zero_point =
        (int32_t)((const int64_t *)op->in_zero_points.items)[index];
    qrt_map_fold(&pass->map, &op->base.out_qparams); /* Checked when the op was made. */
}

void qrt_plan_pass(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output,
                   size_t index, int64_t *position, qrt_pass *pass)
{
    qrt_form part;
    if (op->list_length) {
        part = *output;
        cat_part((const qrt_cat_op *)op, &inputs[index]->info, index, position, &part, pass);
        output = &part;
    } else {
        pass->map = ((const qrt_elementwise_op *)op)->map;
        pass->to_offset = 0;
    }
    pass->from[0] = inputs[index];
    pass->from[1] = inputs[index + pass->map.binary];
    qrt_plan_loops(output, &pass->from[0]->info, pass->map.binary ? &pass->from[1]->info : NULL,
                   &pass->plan);
    pass->element_bytes = (int64_t)qrt_dtype_bytes(output->dtype);
    pass->count = output->count;
    if (output->dtype == QRT_INT64) {
        qrt_loops_halve_elements(&pass->plan);
        pass->element_bytes /= 2;
        pass->count *= 2;
    }
}
