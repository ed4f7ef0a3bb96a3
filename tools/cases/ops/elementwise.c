#include "cases/operands.h"

/* Shortens the rank, and turns some lengths into 1. */
static case_extents draw_broadcast(case_rng *rng, const case_extents *full)
{
    case_extents part = {.rank = one_in(rng, 3) ? (int)draw_int(rng, 0, full->rank) : full->rank};
    for (int axis = 0; axis < part.rank; axis++)
        part.sizes[axis] = one_in(rng, 2) ? 1 : full->sizes[axis + full->rank - part.rank];
    return part;
}

static qrt_status random_case(const char *name, size_t inputs, case_source *source, qrt_dtype dtype,
                              op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, one_in(rng, 8) ? QRT_MAX_RANK : 4);
    const case_extents extents = draw_extents(rng, rank, draw_operand_budget(source));
    const bool ties = one_in(rng, 3);
    qrt_qparams qparams[2];
    c->in_place = true;
    for (size_t i = 0; i < inputs; i++) {
        operand x = {dtype, extents, .awkward = true};
        x.channels_last = one_in(rng, 2);
        x.qparams = qparams[i] = draw_operand_qparams(rng, dtype, ties);
        if (inputs == 2 && one_in(rng, i ? 2 : 5)) {
            x.extents = draw_broadcast(rng, &extents);
            c->in_place &= i > 0;
        }
        add_operand(rng, &x, i, c);
    }
    const qrt_qparams out = one_in(rng, 3) ? qparams[0] : draw_operand_qparams(rng, dtype, ties);
    qrt_elementwise_params params = {sizeof params, .out_scale = out.scale,
                                     .out_zero_point = out.zero_point};
    params.scalar = ties ? 0.5F : draw_float(rng, -2, 2);
    params.relu = dtype != QRT_INT32 && dtype != QRT_INT64 && dtype != QRT_BOOL && one_in(rng, 4);
    return qrt_elementwise_create(name, dtype, qparams, &params, &c->op);
}

static qrt_status shaped_case(const char *name, size_t inputs, case_rng *rng,
                              const case_shape *shape, op_case *c)
{
    qrt_qparams qparams[2];
    for (size_t i = 0; i < inputs; i++) {
        const operand x = shaped_operand(rng, shape);
        qparams[i] = x.qparams;
        add_operand(rng, &x, i, c);
    }
    return qrt_elementwise_create(name, (qrt_dtype)shape->dtype, qparams,
                                  QRT_PARAMS(qrt_elementwise_params, .scalar = 0.7F,
                                             .out_scale = qparams[0].scale,
                                             .out_zero_point = qparams[0].zero_point),
                                  &c->op);
}

/* The ops without 8-bit forms start at the second. */
static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {4, {1, 256, 56, 56}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 256, 56, 56}}, .channels_last = true},
    {0},
};

CASE_FAMILY_MEMBER(copy, shapes, "copy", 1);
CASE_FAMILY_MEMBER(add, shapes, "add", 2);
CASE_FAMILY_MEMBER(sub, shapes, "sub", 2);
CASE_FAMILY_MEMBER(mul, shapes, "mul", 2);
CASE_FAMILY_MEMBER(add_scalar, shapes, "add_scalar", 1);
CASE_FAMILY_MEMBER(sub_scalar, shapes + 1, "sub_scalar", 1);
CASE_FAMILY_MEMBER(rsub_scalar, shapes + 1, "rsub_scalar", 1);
CASE_FAMILY_MEMBER(mul_scalar, shapes, "mul_scalar", 1);
CASE_FAMILY_MEMBER(relu, shapes, "relu", 1);
CASE_FAMILY_MEMBER(relu6, shapes, "relu6", 1);
CASE_FAMILY_MEMBER(sigmoid, shapes, "sigmoid", 1);
