#include "ops/shaping.h"

#include <string.h>

qrt_length qrt_shape_count(qrt_lengths *l, const qrt_shape *shape)
{
    qrt_length count = qrt_length_number(l, 1);
    for (int i = 0; i < shape->rank; i++)
        count = qrt_length_multiply(l, count, shape->lengths[i]);
    return count;
}

void qrt_keep_shape(const qrt_shaping *s, qrt_length *out)
{
    memcpy(out, qrt_operand_shape(s, 0)->lengths, QRT_MAX_RANK * sizeof *out);
}

void qrt_fix_last_axis(const qrt_shaping *s, qrt_length *out)
{
    const qrt_form *form = s->example;
    qrt_keep_shape(s, out);
    out[form->rank - 1] = qrt_length_number(s->lengths, form->shape[form->rank - 1]);
}

void qrt_broadcast_shape(const qrt_shaping *s, qrt_length *out)
{
    const int rank = s->example->rank;
    for (int axis = 0; axis < rank; axis++)
        out[axis] = qrt_length_number(s->lengths, 1);
    for (size_t i = 0; i < s->operand_count; i++) {
        const qrt_shape *x = qrt_operand_shape(s, i);
        qrt_length *last_axes = out + rank - x->rank;
        for (int axis = 0; axis < x->rank; axis++)
            last_axes[axis] = qrt_length_broadcast(s->lengths, last_axes[axis], x->lengths[axis]);
    }
}

int qrt_every_axis(const qrt_op *op, const qrt_axis_query *query)
{
    (void)op;
    return query->axis + query->output_rank - query->rank;
}

int qrt_first_axis(const qrt_op *op, const qrt_axis_query *query)
{
    (void)op;
    return query->axis == 0 ? 0 : QRT_NO_AXIS;
}

int qrt_leading_axes(const qrt_op *op, const qrt_axis_query *query)
{
    (void)op;
    return query->axis < query->output_rank - 1 ? query->axis : QRT_NO_AXIS;
}
