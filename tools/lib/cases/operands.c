#include "cases/operands.h"

#include <math.h>
#include <string.h>

qrt_qparams draw_operand_qparams(case_rng *rng, qrt_dtype dtype, bool ties)
{
    qrt_qparams qparams = {0};
    if (dtype != QRT_UINT8 && dtype != QRT_INT8)
        return qparams;
    qparams.scale = ties ? ldexpf(1, (int)draw_int(rng, -5, -3)) : draw_float(rng, 0.01F, 0.1F);
    if (one_in(rng, 16))
        qparams.scale = ldexpf(qparams.scale, (int)draw_int(rng, -30, 30));
    qparams.zero_point = draw_zero_point(rng, dtype);
    return qparams;
}

int64_t draw_operand_budget(case_source *source)
{
    const int64_t budget = draw_budget(source);
    return source->small ? budget / 2 : budget / 4;
}

static float draw_awkward(case_rng *rng)
{
    static const float edges[] = {0.0F, -0.0F, 1,   -1,   2,       -3,      6,
                                  -87,  87,    100, -100, 0x1p31F, -0x1p63F};
    if (one_in(rng, 4))
        return draw_non_finite(rng);
    const magnitudes range = one_in(rng, 4) ? float_magnitudes(QRT_FLOAT32) : (magnitudes){-30, 30};
    return one_in(rng, 2) ? DRAW_FROM(rng, edges) : draw_signed(rng, range);
}

/* With more digits than float32 holds, and often whole, as times and ids are. */
static double draw_double(case_rng *rng, bool awkward)
{
    if (awkward && one_in(rng, 24))
        return draw_awkward(rng);
    const magnitudes range = !awkward          ? (magnitudes){-4, 32}
                             : one_in(rng, 24) ? float_magnitudes(QRT_FLOAT64)
                                               : (magnitudes){-4, one_in(rng, 8) ? 66 : 4};
    double value;
    memcpy(&value, &(uint64_t){draw_float_bits(rng, QRT_FLOAT64, range)}, sizeof value);
    return one_in(rng, 2) ? value : one_in(rng, 2) ? ceil(value) : ceil(value) * 0.1;
}

/* Of every magnitude and both signs, and often small enough to meet an equal. */
static void draw_integers(case_rng *rng, qrt_dtype dtype, void *to, int64_t count)
{
    const int width = qrt_dtype_bits(dtype),
              widest = (int)draw_int(rng, 1, one_in(rng, 2) ? 2 * width : width);
    for (int64_t i = 0; i < count; i++) {
        const int bits = (int)least_of(draw_int(rng, 1, widest), width);
        const uint64_t size =
            one_in(rng, 8) ? (uint64_t)1 << (bits - 1) : draw_bits(rng) >> (64 - bits);
        store_bits(to, i, dtype_bytes(dtype), one_in(rng, 2) ? size : -size);
    }
}

void add_operand(case_rng *rng, const operand *x, size_t slot, op_case *c)
{
    const case_extents *extents = &x->extents;
    const int64_t count = extents_count(extents);
    const bool last = x->channels_last && extents->rank > 2 && count;
    int64_t strides[QRT_MAX_RANK];
    if (last)
        channels_last_strides(extents, strides);
    void *data =
        case_add_tensor(c, slot,
                        QRT_PARAMS(qrt_tensor_params, .dtype = x->dtype, .rank = extents->rank,
                                   .shape = extents->sizes, .strides = last ? strides : NULL,
                                   .qparams = x->qparams.scale > 0 ? &x->qparams : NULL));
    if (x->dtype == QRT_FLOAT32) {
        draw_plain_floats(rng, data, count);
        for (int64_t i = 0; x->awkward && i < count; i += draw_int(rng, 1, 30))
            ((float *)data)[i] = draw_awkward(rng);
    } else if (x->dtype == QRT_FLOAT64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)data)[i] = draw_double(rng, x->awkward);
    } else if (x->dtype == QRT_INT32 || x->dtype == QRT_INT64) {
        draw_integers(rng, x->dtype, data, count);
    } else {
        uint8_t *bytes = data;
        draw_bytes(rng, bytes, (size_t)count);
        for (int64_t i = 0; x->dtype == QRT_BOOL && i < count; i++)
            bytes[i] = bytes[i] % 2 ? 0 : x->awkward ? bytes[i] : 1;
    }
    if (slot > 1)
        return;
    case_describe(c, "%s ", slot ? " and" : qrt_dtype_name(x->dtype));
    case_describe_extents(c, extents);
    case_describe(c, "%s", last ? " channels last" : "");
}

operand shaped_operand(case_rng *rng, const case_shape *shape)
{
    operand x = {(qrt_dtype)shape->dtype, shape->extents, .channels_last = shape->channels_last};
    if (x.dtype == QRT_UINT8 || x.dtype == QRT_INT8)
        x.qparams = (qrt_qparams){.scale = draw_float(rng, 0.02F, 0.04F), .zero_point = 3};
    return x;
}

void channels_last_strides(const case_extents *extents, int64_t *strides)
{
    int64_t stride = extents->sizes[1];
    strides[1] = 1;
    for (int axis = extents->rank - 1; axis >= 0; axis--) {
        if (axis != 1) {
            strides[axis] = stride;
            stride *= most_of(extents->sizes[axis], 1);
        }
    }
}
