#include "cases/batches.h"
#include "cases/codes.h"
#include "common/cli.h"

#include <stdlib.h>

static qrt_status create(case_rng *rng, const case_extents *extents, int axis, bool nasty,
                         op_case *c)
{
    const int64_t channels = extents->sizes[axis];
    float *constants = cli_calloc((size_t)channels, 2 * sizeof *constants);
    for (int64_t i = 0; i < 2 * channels; i++)
        constants[i] = nasty ? draw_scale(rng) : draw_float(rng, 0.5F, 2);
    const float *multipliers = nasty && one_in(rng, 3) ? NULL : constants;
    const float *divisors = nasty && one_in(rng, 3) ? NULL : constants + channels;
    case_describe(c, ", axis %d", axis);
    c->in_place = true;
    const qrt_status status =
        qrt_scale_channels_create(axis, channels, multipliers, divisors, &c->op);
    free(constants);
    return status;
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 1, 4);
    const int axis = (int)draw_int(rng, 0, rank - 1);
    case_extents extents = draw_extents(rng, rank, draw_budget(source));
    extents.sizes[axis] = most_of(extents.sizes[axis], 1);
    add_nasty_batch(rng, dtype, &extents, (magnitudes){-10, 10}, c);
    return create(rng, &extents, axis, true, c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    add_plain_batch(rng, shape, c);
    return create(rng, &shape->extents, shape->extents.rank - 1, false, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {2, {4096, 1024}}},
    {0},
};

const case_generator scale_channels_cases = {
    .op = "scale_channels",
    .random = random_case,
    .shaped = shaped_case,
    .options = "shape ",
    .shapes = shapes,
};
