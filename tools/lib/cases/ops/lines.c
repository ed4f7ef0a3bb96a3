/* The reductions, cumsum, softmax and layer_norm. */
#include "cases/operands.h"

#include <math.h>
#include <string.h>

/* Mostly finite, since one NaN hides every other value of its line. */
static operand add_random_input(case_source *source, qrt_dtype dtype, int least_rank, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, least_rank, one_in(rng, 8) ? QRT_MAX_RANK : 4);
    operand x = {dtype, draw_extents(rng, rank, draw_operand_budget(source)),
                 .awkward = one_in(rng, 4)};
    if (rank && one_in(rng, 6)) { /* Lines of several blocks. */
        x.extents = draw_extents(rng, rank, source->small ? 1 : 12);
        const bool are_few = !source->small && extents_count(&x.extents) < 8;
        const int64_t axis = draw_int(rng, 0, rank - 1);
        x.extents.sizes[axis] = draw_int(rng, 1000, are_few ? 20000 : 3100);
    }
    if (rank > 1 && !source->small && one_in(rng, 8)) { /* Many long columns. */
        x.extents = draw_extents(rng, rank, 2);
        x.extents.sizes[rank - 1] = draw_int(rng, 60, 600);
        x.extents.sizes[rank - 2] = x.extents.sizes[rank - 1] < 150 ? 1050 : draw_int(rng, 30, 50);
    }
    x.channels_last = one_in(rng, 2);
    add_operand(rng, &x, 0, c);
    return x;
}

static qrt_status random_case(const char *name, case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const case_extents extents = add_random_input(source, dtype, 0, c).extents;
    const bool needs_values = name[0] == 'a', empty = !extents_count(&extents);
    int32_t axes[QRT_MAX_RANK];
    qrt_reduce_params params = {sizeof params, axes, .keepdim = one_in(rng, 2)};
    case_describe(c, " over");
    for (int axis = 0; axis < extents.rank; axis++)
        if (needs_values && empty ? extents.sizes[axis] > 0 : one_in(rng, 2)) {
            axes[params.axis_count++] = one_in(rng, 2) ? axis : axis - extents.rank;
            case_describe(c, " %d", axis);
        }
    c->bad_data = needs_values && empty && !params.axis_count;
    if (strcmp(name, "norm") == 0)
        params.p = (int32_t)draw_int(rng, 1, 2);
    return qrt_reduce_create(name, dtype, &params, &c->op);
}

static operand add_shaped_input(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    return x;
}

/* Benchmarks run along the second axis, or the only one. */
static int32_t usual_axis(const operand *x)
{
    return x->extents.rank > 1;
}

static qrt_status shaped_case(const char *name, case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = add_shaped_input(rng, shape, c);
    return qrt_reduce_create(
        name, x.dtype,
        QRT_PARAMS(qrt_reduce_params, .axes = (int32_t[]){usual_axis(&x)}, .axis_count = 1),
        &c->op);
}

static int32_t draw_axis(case_rng *rng, const operand *x, op_case *c)
{
    const int32_t axis = (int32_t)draw_int(rng, -x->extents.rank, x->extents.rank - 1);
    case_describe(c, " along %d", axis);
    return axis;
}

static qrt_status random_cumsum(case_source *source, qrt_dtype dtype, op_case *c)
{
    const operand x = add_random_input(source, dtype, 1, c);
    return qrt_cumsum_create(dtype, draw_axis(&source->rng, &x, c), &c->op);
}

static qrt_status shaped_cumsum(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = add_shaped_input(rng, shape, c);
    return qrt_cumsum_create(x.dtype, usual_axis(&x), &c->op);
}

static qrt_status random_softmax(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const operand x = add_random_input(source, dtype, 1, c);
    float *values = qrt_tensor_describe(c->inputs[0])->data;
    const int64_t count = one_in(rng, 2) ? extents_count(&x.extents) : 0;
    for (int64_t i = 0; i < count; i += draw_int(rng, 1, 5))
        values[i] = one_in(rng, 2) ? -INFINITY : 25 * values[i];
    return qrt_softmax_create(draw_axis(rng, &x, c), &c->op);
}

static qrt_status shaped_softmax(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = add_shaped_input(rng, shape, c);
    return qrt_softmax_create(usual_axis(&x), &c->op);
}

/* `given` has a bit for the weight and one for the bias. */
static qrt_status make_layer_norm(case_rng *rng, const operand *x, int axes, int64_t given,
                                  float eps, op_case *c)
{
    operand parameter = {QRT_FLOAT32, .extents.rank = axes};
    for (int i = 0; i < axes; i++)
        parameter.extents.sizes[i] = x->extents.sizes[x->extents.rank - axes + i];
    for (size_t slot = 1; slot <= 2; slot++)
        if (given & (int64_t)slot)
            add_operand(rng, &parameter, slot, c);
    return qrt_layer_norm_create(axes, eps, &c->op);
}

static qrt_status random_layer_norm(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const operand x = add_random_input(source, dtype, 1, c);
    const int axes = one_in(rng, 2) ? 1 : (int)draw_int(rng, 1, x.extents.rank);
    const float eps = one_in(rng, 8) ? 0 : 1e-5F;
    return make_layer_norm(rng, &x, axes, draw_int(rng, 0, 3), eps, c);
}

static qrt_status shaped_layer_norm(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = add_shaped_input(rng, shape, c);
    return make_layer_norm(rng, &x, x.extents.rank > 0, 3, 1e-5F, c);
}

/* The ops that run along rows start at the second. */
static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {3, {256, 39, 16}}},
    {.dtype = QRT_FLOAT32, .extents = {2, {2048, 64}}},
    {0},
};

CASE_FAMILY_MEMBER(sum, shapes, "sum");
CASE_FAMILY_MEMBER(mean, shapes, "mean");
CASE_FAMILY_MEMBER(amax, shapes, "amax");
CASE_FAMILY_MEMBER(amin, shapes, "amin");
CASE_FAMILY_MEMBER(norm, shapes + 1, "norm");
CASE_GENERATOR(cumsum, shapes + 1);
CASE_GENERATOR(softmax, shapes + 1);
CASE_GENERATOR(layer_norm, shapes + 1);
