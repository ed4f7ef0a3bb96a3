/* pad and upsample_nearest2d. */
#include "cases/operands.h"

static operand draw_input(case_source *source, qrt_dtype dtype, int rank)
{
    case_rng *rng = &source->rng;
    operand x = {dtype, draw_extents(rng, rank, draw_operand_budget(source) / 4 + 1),
                 .awkward = true};
    x.channels_last = one_in(rng, 2);
    x.qparams = draw_operand_qparams(rng, dtype, false);
    return x;
}

static qrt_status random_pad(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, 4);
    const operand x = draw_input(source, dtype, rank);
    add_operand(rng, &x, 0, c);
    int64_t amounts[2 * QRT_MAX_RANK];
    const int count = 2 * (int)draw_int(rng, rank > 0, rank);
    for (int i = 0; i < count; i++) {
        const int64_t length = x.extents.sizes[rank - 1 - i / 2];
        const int64_t least = one_in(rng, 4) ? -length - (i % 2 ? amounts[i - 1] : 2) : 0;
        amounts[i] =
            one_in(rng, 3) ? 0 : draw_int(rng, least, most_of(least, i < 2 && rank < 3 ? 40 : 2));
        if (i % 2)
            amounts[i] = most_of(amounts[i], -length - amounts[i - 1]);
    }
    case_describe(c, " by %s", format_list(amounts, count).text);
    const double value = dtype == QRT_BOOL ? 1 : (double)draw_int(rng, -3, 3);
    return qrt_pad_create(dtype, &x.qparams,
                          QRT_PARAMS(qrt_pad_params, .amounts = amounts,
                                     .amount_count = (size_t)count, .value = value),
                          &c->op);
}

static qrt_status shaped_pad(case_rng *rng, const case_shape *shape, op_case *c)
{
    static const int64_t amounts[] = {1, 1, 1, 1};
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    return qrt_pad_create(
        x.dtype, &x.qparams,
        QRT_PARAMS(qrt_pad_params, .amounts = amounts, .amount_count = x.extents.rank > 2 ? 4 : 2),
        &c->op);
}

static qrt_status random_upsample_nearest2d(case_source *source, qrt_dtype dtype, op_case *c)
{
    static const double factors[] = {2, 2, 1, 3, 1.5, 1.1, 2.3, 0.5};
    case_rng *rng = &source->rng;
    operand x = draw_input(source, dtype, 4);
    qrt_upsample_params params = {.size = sizeof params};
    const bool sized = one_in(rng, 2);
    for (int i = 0; i < 2; i++) {
        const int64_t side = x.extents.sizes[2 + i] = most_of(x.extents.sizes[2 + i], 2);
        if (sized)
            params.output_size[i] = (int32_t)draw_int(rng, 1, 3 * side);
        else
            params.scale_factor[i] = DRAW_FROM(rng, factors);
    }
    add_operand(rng, &x, 0, c);
    return qrt_upsample_nearest2d_create(dtype, &x.qparams, &params, &c->op);
}

static qrt_status shaped_upsample_nearest2d(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    add_operand(rng, &x, 0, c);
    return qrt_upsample_nearest2d_create(
        x.dtype, &x.qparams, QRT_PARAMS(qrt_upsample_params, .scale_factor = {2, 2}), &c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .extents = {4, {1, 128, 28, 28}}, .channels_last = true},
    {.dtype = QRT_FLOAT32, .extents = {4, {1, 128, 28, 28}}},
    {0},
};

CASE_GENERATOR(pad, shapes);
CASE_GENERATOR(upsample_nearest2d, shapes);
