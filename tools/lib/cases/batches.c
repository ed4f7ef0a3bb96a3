#include "cases/batches.h"

static void *add_batch(qrt_dtype dtype, const case_extents *extents, const int64_t *strides,
                       op_case *c)
{
    case_describe(c, "%s ", qrt_dtype_name(dtype));
    case_describe_extents(c, extents);
    return case_add_tensor(c, 0,
                           QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = extents->rank,
                                      .shape = extents->sizes, .strides = strides));
}

static uint64_t draw_oddity(case_rng *rng, qrt_dtype dtype)
{
    const uint64_t sign = (uint64_t)1 << (qrt_dtype_bits(dtype) - 1);
    const uint64_t infinity = sign - ((uint64_t)1 << fraction_bits(dtype));
    const uint64_t any = draw_bits(rng);
    const uint64_t narrow = draw_float_bits(rng, dtype, (magnitudes){-152, 129});
    const uint64_t choices[] = {infinity, infinity, infinity | any, any, narrow, infinity - 1, 1};
    return DRAW_FROM(rng, choices) ^ (any >> 7 & 1 ? sign : 0);
}

void add_nasty_batch(case_rng *rng, qrt_dtype dtype, const case_extents *extents, magnitudes range,
                     op_case *c)
{
    int64_t order[QRT_MAX_RANK] = {0}, strides[QRT_MAX_RANK], stride = 1;
    for (int i = 0; i < extents->rank; i++)
        order[i] = i;
    if (one_in(rng, 3))
        shuffle(rng, order, extents->rank);
    for (int i = extents->rank - 1; i >= 0; i--) {
        strides[order[i]] = stride;
        stride *= most_of(extents->sizes[order[i]], 1);
    }
    void *values = add_batch(dtype, extents, strides, c);
    case_describe(c, ", strides %s", format_list(strides, extents->rank).text);

    static const int chances[] = {1, 2, 20, 3000, INT32_MAX, INT32_MAX};
    const int odd = DRAW_FROM(rng, chances), zero = DRAW_FROM(rng, chances);
    const uint64_t sign = (uint64_t)1 << (qrt_dtype_bits(dtype) - 1);
    const uint64_t cleared = one_in(rng, 3) ? sign : 0;
    const uint64_t set = one_in(rng, 5) ? sign : 0;
    /* Few digits put values on the edges of bins, and none make them repeat. */
    const int64_t dropped = one_in(rng, 2) ? 0 : draw_int(rng, 0, fraction_bits(dtype));
    const int64_t count = extents_count(extents);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = draw_float_bits(rng, dtype, range) >> dropped << dropped;
        if (one_in(rng, zero))
            bits &= sign;
        if (one_in(rng, odd))
            bits = draw_oddity(rng, dtype);
        store_bits(values, i, dtype_bytes(dtype), (bits & ~cleared) | set);
    }
}

void add_plain_batch(case_rng *rng, const case_shape *shape, op_case *c)
{
    const qrt_dtype dtype = (qrt_dtype)shape->dtype;
    void *values = add_batch(dtype, &shape->extents, NULL, c);
    const int64_t count = extents_count(&shape->extents);
    for (int64_t i = 0; i < count; i++)
        store_bits(values, i, dtype_bytes(dtype), draw_float_bits(rng, dtype, (magnitudes){-4, 1}));
}
