#include "cases/batches.h"

static qrt_status create(int64_t exponent, int64_t below, int64_t above, op_case *c)
{
    case_describe(c, ", %d + %d bins of 2^%d", (int)below, (int)above, (int)exponent);
    return qrt_histogram_create((int32_t)exponent, (int32_t)below, (int32_t)above, &c->op);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, 3);
    const case_extents extents = draw_extents(rng, rank, draw_budget(source));
    const int64_t anywhere = draw_int(rng, -126, 128), usual = draw_int(rng, -14, 4);
    const int64_t exponents[] = {-126, 128, anywhere, usual, usual, usual};
    const int exponent = (int)DRAW_FROM(rng, exponents);
    const int most = exponent + (int)draw_int(rng, -2, 13);
    const int least = one_in(rng, 6) ? -150 : most - (int)draw_int(rng, 0, 6);
    add_nasty_batch(rng, dtype, &extents, (magnitudes){least, most}, c);
    const int64_t below = draw_size(rng, 1, 6000) - 1;
    return create(exponent, below, draw_size(rng, 1, 6000), c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    add_plain_batch(rng, shape, c);
    return create(-8, 1024, 1024, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {2, {64, 256}}},
    {.dtype = QRT_FLOAT32, .extents = {2, {4096, 1024}}},
    {0},
};

const case_generator histogram_cases = {
    .op = "histogram",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype shape ",
    .shapes = shapes,
};
