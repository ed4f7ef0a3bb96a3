#include "cases/codes.h"

#include "common/cli.h"

#include <math.h>
#include <stdlib.h>

code_range codes_of(qrt_dtype dtype)
{
    if (dtype == QRT_UINT8)
        return (code_range){0, UINT8_MAX};
    return dtype == QRT_INT8 ? (code_range){INT8_MIN, INT8_MAX}
                             : (code_range){INT32_MIN, INT32_MAX};
}

int32_t draw_zero_point(case_rng *rng, qrt_dtype dtype)
{
    const code_range range = codes_of(dtype);
    const int64_t anywhere = draw_int(rng, range.least, range.most);
    const int64_t choices[] = {range.least, range.most,     0,
                               anywhere,    anywhere % 256, anywhere % 256};
    return (int32_t)DRAW_FROM(rng, choices);
}

float draw_scale(case_rng *rng)
{
    const int exponent = (int)(one_in(rng, 6) ? draw_int(rng, -126, 125) : draw_int(rng, -10, 2));
    return ldexpf(one_in(rng, 3) ? 1 : draw_float(rng, 1, 2), exponent);
}

void draw_codes(case_rng *rng, qrt_dtype dtype, void *to, int64_t count)
{
    draw_bytes(rng, to, (size_t)count * dtype_bytes(dtype));
    if (dtype != QRT_INT32)
        return;
    int32_t *codes = to;
    for (int64_t i = 0; i < count; i++) {
        const int32_t shrunk = codes[i] / (1 << draw_int(rng, 0, 30));
        const int32_t choices[] = {codes[i],  shrunk,    shrunk,       codes[i] % 300,
                                   INT32_MIN, INT32_MAX, (1 << 24) + 1};
        codes[i] = DRAW_FROM(rng, choices);
    }
}

void draw_plain_floats(case_rng *rng, float *to, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = draw_float(rng, -4, 4);
}

/* An `axis` below 0 means per tensor. */
static conversion start_conversion(qrt_dtype dtype, const case_extents *extents, int axis,
                                   op_case *c)
{
    conversion x = {.extents = *extents};
    case_describe(c, "%s ", qrt_dtype_name(dtype));
    case_describe_extents(c, extents);
    if (axis < 0 || !extents->sizes[axis])
        return x;
    case_describe(c, ", per channel on axis %d", axis);
    const int64_t channels = extents->sizes[axis];
    x.scales = cli_calloc((size_t)channels, sizeof *x.scales);
    x.zero_points = cli_calloc((size_t)channels, sizeof *x.zero_points);
    x.qparams = (qrt_qparams){
        .channels = channels, .axis = axis, .scales = x.scales, .zero_points = x.zero_points};
    return x;
}

conversion random_conversion(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)(one_in(rng, 8) ? draw_int(rng, 0, QRT_MAX_RANK) : draw_int(rng, 1, 4));
    const case_extents extents = draw_extents(rng, rank, draw_budget(source));
    const int axis = rank && one_in(rng, 2) ? (int)draw_int(rng, 0, rank - 1) : -1;
    conversion x = start_conversion(dtype, &extents, axis, c);
    for (int64_t i = 0; i < x.qparams.channels; i++) {
        x.scales[i] = draw_scale(rng);
        x.zero_points[i] = draw_zero_point(rng, dtype);
    }
    if (!x.qparams.channels) {
        x.qparams.scale = draw_scale(rng);
        x.qparams.zero_point = draw_zero_point(rng, dtype);
    } else if (one_in(rng, 4)) {
        x.qparams.zero_points = NULL;
    }
    return x;
}

conversion shaped_conversion(const case_shape *shape, op_case *c)
{
    const int axis = shape->channels_last ? shape->extents.rank - 1 : shape->extents.rank > 1;
    conversion x = start_conversion((qrt_dtype)shape->dtype, &shape->extents,
                                    shape->per_channel ? axis : -1, c);
    const int32_t zero_point = shape->dtype == QRT_UINT8 ? 128 : 0;
    for (int64_t i = 0; i < x.qparams.channels; i++) {
        x.scales[i] = 0.03F + 0.001F * (float)(i % 16);
        x.zero_points[i] = zero_point;
    }
    if (!x.qparams.channels)
        x.qparams = (qrt_qparams){.scale = 0.03F, .zero_point = zero_point};
    return x;
}

void conversion_release(conversion *x)
{
    free(x->scales);
    free(x->zero_points);
}

const char conversion_options[] = "dtype shape per-channel layout ";

const case_shape conversion_shapes[] = {
    {.dtype = QRT_UINT8, .extents = {2, {64, 512}}},
    {.dtype = QRT_UINT8, .extents = {4, {32, 64, 56, 56}}},
    {.dtype = QRT_INT8, .extents = {4, {8, 64, 56, 56}}, .per_channel = true},
    {0},
};
