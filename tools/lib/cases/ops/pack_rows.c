#include "cases/rows.h"

static const qrt_rounding roundings[] = {QRT_ROUNDING_MINMAX, QRT_ROUNDING_MSE};

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    qrt_table_params params = {.size = sizeof params, .dtype = dtype};
    params.scale_dtype = one_in(&source->rng, 2) ? QRT_FLOAT32 : QRT_FLOAT16;
    params.rounding = DRAW_FROM(&source->rng, roundings);
    /* The search does that much more work on each value. */
    const int64_t budget = draw_budget(source) / (params.rounding == QRT_ROUNDING_MSE ? 32 : 1);
    add_nasty_rows(source, budget, c);
    return qrt_pack_rows_create(&params, &c->op);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const qrt_dtype dtype = (qrt_dtype)shape->dtype;
    add_plain_rows(rng, shape, c);
    case_describe(c, " to %s, %s", qrt_dtype_name(dtype), shape->mse ? "mse" : "minmax");
    return qrt_pack_rows_create(
        QRT_PARAMS(qrt_table_params, .dtype = dtype,
                   .rounding = shape->mse ? QRT_ROUNDING_MSE : QRT_ROUNDING_MINMAX),
        &c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_UINT8, .rows = 30000, .dim = 128},
    {.dtype = QRT_UINT4, .rows = 30000, .dim = 128},
    {0},
};

const case_generator pack_rows_cases = {
    .op = "pack_rows",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype bits rows dim method ",
    .shapes = shapes,
};
