/* The ops that sort. */
#include "cases/operands.h"

#include <string.h>

static qrt_status create(const char *name, int64_t k, int axis, bool descending, op_case *c)
{
    const bool selects = strcmp(name, "topk") == 0;
    const qrt_attribute_value attributes[] = {
        {"axis", .number = axis},
        {selects ? "largest" : "descending", .number = descending},
        {"k", .number = (double)k}};
    return qrt_op_create(QRT_PARAMS(qrt_op_params, .op = name, .inputs = c->inputs,
                                    .input_count = 1, .attributes = attributes,
                                    .attribute_count = selects ? 3 : 2),
                         &c->op);
}

/* Makes most values copies of the first few, as masks and counts do. */
static void add_ties(case_rng *rng, op_case *c)
{
    const qrt_tensor_info *x = qrt_tensor_describe(c->inputs[0]);
    const size_t size = dtype_bytes(x->dtype);
    const int64_t distinct = draw_int(rng, 1, 4);
    const int rarity = (int)draw_size(rng, 2, 1000);
    for (int64_t i = distinct; i < x->count; i++)
        if (!one_in(rng, rarity))
            memcpy((char *)x->data + (size_t)i * size,
                   (char *)x->data + (size_t)draw_int(rng, 0, distinct - 1) * size, size);
    case_describe(c, " with ties");
}

static qrt_status random_case(const char *name, case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 1, 3), axis = (int)draw_int(rng, 0, rank - 1);
    const int64_t budget = draw_operand_budget(source) / 2 + 1;
    const int64_t length = one_in(rng, 2) ? draw_int(rng, 0, budget) : draw_size(rng, 1, budget);
    operand x = {dtype, draw_extents(rng, rank, budget / (length + 1) + 1),
                 .awkward = !one_in(rng, 4)};
    x.extents.sizes[axis] = length;
    x.channels_last = one_in(rng, 4);
    add_operand(rng, &x, 0, c);
    if (one_in(rng, 3))
        add_ties(rng, c);
    const int64_t k = length ? draw_size(rng, 1, length) : 0;
    const bool descending = one_in(rng, 2);
    return create(name, k, one_in(rng, 2) ? axis : axis - rank, descending, c);
}

/* Along the last axis. A topk takes the ten best. */
static qrt_status shaped_case(const char *name, case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    return create(name, least_of(x.extents.sizes[x.extents.rank - 1], 10), -1, true, c);
}

static const case_shape shapes[] = {{.dtype = QRT_FLOAT32, .extents = {2, {256, 1000}}}, {0}};

CASE_FAMILY_MEMBER(topk, shapes, "topk");
CASE_FAMILY_MEMBER(argsort, shapes, "argsort");
