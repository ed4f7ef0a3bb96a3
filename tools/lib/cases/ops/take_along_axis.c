#include "cases/operands.h"

static void *add_indices(case_rng *rng, qrt_dtype dtype, const case_extents *extents,
                         int64_t length, op_case *c)
{
    void *indices = case_add_input(c, 1, dtype, extents);
    for (int64_t i = 0, count = extents_count(extents); i < count; i++)
        store_bits(indices, i, dtype_bytes(dtype), (uint64_t)draw_int(rng, 0, length - 1));
    case_describe(c, " at ");
    case_describe_extents(c, extents);
    return indices;
}

static qrt_status create(int axis, op_case *c)
{
    const qrt_attribute_value attribute = {"axis", .number = axis};
    return qrt_op_create(QRT_PARAMS(qrt_op_params, .op = "take_along_axis", .inputs = c->inputs,
                                    .input_count = 2, .attributes = &attribute,
                                    .attribute_count = 1),
                         &c->op);
}

static qrt_status random_take_along_axis(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 1, 4), axis = (int)draw_int(rng, 0, rank - 1);
    operand x = {dtype, draw_extents(rng, rank, draw_operand_budget(source) / 2 + 1),
                 .awkward = true};
    x.qparams = draw_operand_qparams(rng, dtype, false);
    x.channels_last = one_in(rng, 3);
    add_operand(rng, &x, 0, c);
    const int64_t length = x.extents.sizes[axis];
    x.extents.sizes[axis] = draw_int(rng, 0, 2 * length);
    const qrt_dtype index_dtype = one_in(rng, 2) ? QRT_INT32 : QRT_INT64;
    void *indices = add_indices(rng, index_dtype, &x.extents, length, c);
    const int64_t count = extents_count(&x.extents);
    c->bad_data = count && one_in(rng, 8);
    if (c->bad_data) {
        const int64_t bad[] = {-1, length, index_dtype == QRT_INT64 ? (int64_t)1 << 32 : INT32_MIN};
        const int64_t position = draw_int(rng, 0, count - 1);
        store_bits(indices, position, dtype_bytes(index_dtype), (uint64_t)DRAW_FROM(rng, bad));
    }
    return create(one_in(rng, 2) ? axis : axis - rank, c);
}

static qrt_status shaped_take_along_axis(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    add_indices(rng, QRT_INT64, &x.extents, x.extents.sizes[x.extents.rank - 1], c);
    return create(-1, c);
}

static const case_shape shapes[] = {{.dtype = QRT_FLOAT32, .extents = {2, {256, 1000}}}, {0}};

CASE_GENERATOR(take_along_axis, shapes);
