#include "cases/rows.h"

#include "cases/codes.h"

static float *add_rows(op_case *c, int64_t rows, int64_t dim)
{
    const case_extents extents = {2, {rows, dim}};
    case_describe_extents(c, &extents);
    return case_add_input(c, 0, QRT_FLOAT32, &extents);
}

typedef enum row_kind {
    ORDINARY,
    ANY_MAGNITUDE,
    MIXED_MAGNITUDES,
    TINY,
    HUGE_RANGE, /* The greatest less the least can overflow. */
    CONSTANT,
    NARROW,     /* Far from zero, for its range. */
    HALF_STEPS, /* Half way between codes. */
    ZEROS,
    ROW_KINDS
} row_kind;

static float draw_value(case_rng *rng, row_kind kind, float base, int64_t steps)
{
    switch (kind) {
    case ANY_MAGNITUDE:
        return base * draw_float(rng, -1, 1);
    case MIXED_MAGNITUDES:
        return draw_signed(rng, (magnitudes){-149, 127});
    case TINY:
        return draw_signed(rng, (magnitudes){-149, -120});
    case HUGE_RANGE:
        return draw_signed(rng, (magnitudes){124, 127});
    case CONSTANT:
        return base;
    case NARROW:
        return base * draw_float(rng, 0.9999F, 1);
    case HALF_STEPS:
        return 0.5F * (float)least_of(most_of(draw_int(rng, -steps, 3 * steps), 0), 2 * steps);
    case ZEROS:
        return one_in(rng, 2) ? 0.0F : -0.0F;
    default:
        return draw_float(rng, -1, 1);
    }
}

float *add_nasty_rows(case_source *source, int64_t budget, op_case *c)
{
    static const int64_t code_steps[] = {3, 15, 255};
    case_rng *rng = &source->rng;
    const int64_t dim = draw_dim(source);
    const int64_t rows = one_in(rng, 30) ? 0 : budget / dim + 1;
    float *values = add_rows(c, rows, dim);
    for (int64_t r = 0; r < rows; r++) {
        const row_kind kind = one_in(rng, 4) ? ORDINARY : (row_kind)draw_int(rng, 0, ROW_KINDS - 1);
        /* Half of the rows are near what a float16 scale can hold. */
        const magnitudes range = one_in(rng, 2) ? (magnitudes){-28, 20} : (magnitudes){-149, 127};
        const float base = draw_signed(rng, range);
        const int64_t steps = DRAW_FROM(rng, code_steps);
        for (int64_t i = 0; i < dim; i++)
            values[r * dim + i] = draw_value(rng, kind, base, steps);
    }
    return values;
}

float *add_plain_rows(case_rng *rng, const case_shape *shape, op_case *c)
{
    float *values = add_rows(c, shape->rows, shape->dim);
    draw_plain_floats(rng, values, shape->rows * shape->dim);
    return values;
}
