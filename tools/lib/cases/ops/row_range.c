#include "cases/rows.h"

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    (void)dtype;
    case_rng *rng = &source->rng;
    float *values = add_nasty_rows(source, draw_budget(source), c);
    const qrt_tensor_info *rows = qrt_tensor_describe(c->inputs[0]);
    const int64_t dim = rows->shape[1];
    for (int64_t r = 0; r < rows->shape[0]; r++) {
        /* A row's last value is the one that a vector loop loses. */
        const int64_t column = one_in(rng, 2) ? dim - 1 : draw_int(rng, 0, dim - 1);
        if (one_in(rng, 4))
            values[r * dim + column] = draw_non_finite(rng);
    }
    return qrt_row_range_create(&c->op);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    add_plain_rows(rng, shape, c);
    return qrt_row_range_create(&c->op);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .rows = 30000, .dim = 128},
    {0},
};

const case_generator row_range_cases = {
    .op = "row_range",
    .random = random_case,
    .shaped = shaped_case,
    .options = "rows dim ",
    .shapes = shapes,
};
