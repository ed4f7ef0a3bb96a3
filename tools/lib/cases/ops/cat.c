#include "cases/operands.h"

static qrt_status random_case(bool stack, case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int64_t count = draw_size(rng, 1, !source->small && one_in(rng, 6) ? CASE_MAX_INPUTS : 4);
    const int rank = (int)draw_int(rng, !stack, 4), out_rank = rank + stack;
    const int axis = (int)draw_int(rng, 0, out_rank - 1);
    const bool ties = one_in(rng, 3), alike = one_in(rng, 2);
    operand x = {dtype, draw_extents(rng, rank, draw_operand_budget(source) / count + 1),
                 .awkward = true};
    const int64_t longest = x.extents.sizes[axis];
    qrt_qparams qparams[CASE_MAX_INPUTS] = {0};
    for (int64_t i = 0; i < count; i++) {
        if (!i || !alike) {
            x.channels_last = one_in(rng, 2);
            x.qparams = draw_operand_qparams(rng, dtype, ties);
        }
        if (!stack)
            x.extents.sizes[axis] = draw_int(rng, 0, longest + 1);
        qparams[i] = x.qparams;
        add_operand(rng, &x, (size_t)i, c);
    }
    case_describe(c, ", %d inputs", (int)count);
    const qrt_qparams out =
        one_in(rng, 2) ? (qrt_qparams){0} : draw_operand_qparams(rng, dtype, ties);
    return qrt_cat_create(
        dtype, qparams, (size_t)count,
        QRT_PARAMS(qrt_cat_params, .axis = one_in(rng, 2) ? axis : axis - out_rank, .stack = stack,
                   .out_scale = out.scale, .out_zero_point = out.zero_point),
        &c->op);
}

/* Eight inputs of the shape, along the channels. */
static qrt_status shaped_case(bool stack, case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    qrt_qparams qparams[8];
    for (size_t i = 0; i < COUNT_OF(qparams); i++) {
        qparams[i] = x.qparams;
        add_operand(rng, &x, i, c);
    }
    case_describe(c, ", %zu inputs", COUNT_OF(qparams));
    return qrt_cat_create(x.dtype, qparams, COUNT_OF(qparams),
                          QRT_PARAMS(qrt_cat_params, .axis = x.extents.rank > 1, .stack = stack),
                          &c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {4, {1, 32, 56, 56}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {2, {2048, 64}}},
    {0},
};

CASE_FAMILY_MEMBER(cat, shapes, false);
CASE_FAMILY_MEMBER(stack, shapes + 1, true);
