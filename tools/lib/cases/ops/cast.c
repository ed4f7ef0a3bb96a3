#include "cases/operands.h"

/* Any bits at all, or a value in reach of the narrower dtype, often on or beside a tie. */
static uint64_t draw_input(case_rng *rng, qrt_dtype from, qrt_dtype to)
{
    const int width = fraction_bits(from), dropped = width - fraction_bits(to);
    const uint64_t fraction = ((uint64_t)1 << width) - 1;
    if (one_in(rng, 32))
        return one_in(rng, 2) ? ~fraction : ~fraction | draw_bits(rng); /* -inf or NaN */
    if (dropped <= 0 || one_in(rng, 4))
        return draw_bits(rng);
    const magnitudes whole = float_magnitudes(to);
    const magnitudes ranges[] = {{whole.least - 2, whole.most + 1},
                                 {whole.least - 2, whole.least + fraction_bits(to)},
                                 {whole.most, whole.most}};
    uint64_t bits = draw_float_bits(rng, from, DRAW_FROM(rng, ranges));
    if (one_in(rng, 8))
        bits |= fraction; /* Rounding carries into the exponent. */
    if (one_in(rng, 3))
        return bits;
    /* A denormal result drops more bits. */
    const uint64_t half = (uint64_t)1
                          << (one_in(rng, 2) ? dropped - 1 : draw_int(rng, dropped, width));
    return ((bits & ~(2 * half - 1)) | half) + (uint64_t)draw_int(rng, -1, 1);
}

static void *add_input(qrt_dtype from, qrt_dtype to, const case_extents *extents, op_case *c)
{
    case_describe(c, "%s to %s ", qrt_dtype_name(from), qrt_dtype_name(to));
    case_describe_extents(c, extents);
    return case_add_input(c, 0, from, extents);
}

static bool is_float(qrt_dtype dtype)
{
    return dtype >= QRT_FLOAT32 && dtype <= QRT_FLOAT64;
}

static qrt_status integer_case(case_rng *rng, const operand *x, qrt_dtype to, op_case *c)
{
    add_operand(rng, x, 0, c);
    case_describe(c, " to %s", qrt_dtype_name(to));
    c->in_place = to == x->dtype;
    return qrt_cast_create(to, &c->op);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    static const qrt_dtype others[] = {QRT_FLOAT32, QRT_FLOAT64, QRT_INT32, QRT_INT64, QRT_BOOL};
    static const qrt_dtype narrower[] = {QRT_FLOAT16, QRT_BFLOAT16};
    case_rng *rng = &source->rng;
    const qrt_dtype to =
        dtype == QRT_FLOAT32 && !one_in(rng, 10) ? DRAW_FROM(rng, narrower) : QRT_FLOAT32;
    const int rank = (int)draw_int(rng, 0, 4);
    const int64_t budget = draw_budget(source) / (is_float(dtype) ? 1 : 16) + 1;
    const case_extents extents = draw_extents(rng, rank, budget);
    if (!is_float(dtype) || (qrt_dtype_bits(dtype) > 16 && one_in(rng, 2)))
        return integer_case(rng, &(operand){dtype, extents, .awkward = true},
                            DRAW_FROM(rng, others), c);
    void *values = add_input(dtype, to, &extents, c);
    const int64_t count = extents_count(&extents);
    for (int64_t i = 0; i < count; i++)
        store_bits(values, i, dtype_bytes(dtype), draw_input(rng, dtype, to));
    return qrt_cast_create(to, &c->op);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const qrt_dtype from = (qrt_dtype)shape->dtype;
    const qrt_dtype usual = from == QRT_FLOAT32 ? QRT_FLOAT16 : QRT_FLOAT32;
    const qrt_dtype to = shape->out_dtype ? (qrt_dtype)shape->out_dtype : usual;
    if (!is_float(from) || !is_float(to))
        return integer_case(rng, &(operand){.dtype = from, .extents = shape->extents}, to, c);
    void *values = add_input(from, to, &shape->extents, c);
    const int64_t count = extents_count(&shape->extents);
    for (int64_t i = 0; i < count; i++)
        store_bits(values, i, dtype_bytes(from), draw_float_bits(rng, from, (magnitudes){-6, 2}));
    return qrt_cast_create(to, &c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {2, {8192, 384}}},
    {.dtype = QRT_BFLOAT16, .extents = {2, {8192, 384}}},
    {0},
};

const case_generator cast_cases = {
    .op = "cast",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype out-dtype shape ",
    .shapes = shapes,
};
