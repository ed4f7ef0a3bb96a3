#include "cases/batches.h"

static qrt_status create(int32_t axis, op_case *c)
{
    if (axis != QRT_WHOLE_TENSOR)
        case_describe(c, ", per channel on axis %d", axis);
    return qrt_value_range_create(axis, &c->op);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, 4);
    const case_extents extents = draw_extents(rng, rank, draw_budget(source));
    const magnitudes ranges[] = {{-3, 3}, {-150, -120}, {126, 127}, float_magnitudes(dtype)};
    add_nasty_batch(rng, dtype, &extents, DRAW_FROM(rng, ranges), c);
    const bool per_channel = rank && !one_in(rng, 6);
    return create(per_channel ? (int32_t)draw_int(rng, -rank, rank - 1) : QRT_WHOLE_TENSOR, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    add_plain_batch(rng, shape, c);
    const int32_t axis = shape->channels_last ? -1 : shape->extents.rank > 1;
    return create(shape->per_channel ? axis : QRT_WHOLE_TENSOR, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {2, {4096, 1024}}},
    {.dtype = QRT_FLOAT32, .extents = {2, {4096, 1024}}, .per_channel = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {8, 64, 56, 56}}, .per_channel = true},
    {0},
};

const case_generator value_range_cases = {
    .op = "value_range",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype shape per-channel layout ",
    .shapes = shapes,
};
