/* Inputs for the elementwise, pooling and rearranging ops. */
#ifndef QRT_CASES_OPERANDS_H
#define QRT_CASES_OPERANDS_H

#include "cases/codes.h"

typedef struct operand {
    qrt_dtype dtype;
    case_extents extents;
    bool channels_last;
    bool awkward; /* Floats include zeros, huge values, infinities and NaN. */
    qrt_qparams qparams;
} operand;

/* None unless the dtype is 8-bit. With `ties`, the scale is a power of two. */
qrt_qparams draw_operand_qparams(case_rng *rng, qrt_dtype dtype, bool ties);

/* Mostly a few thousand values. */
int64_t draw_operand_budget(case_source *source);

void channels_last_strides(const case_extents *extents, int64_t *strides);

/* Fills the input in `slot` with random values, and describes it. */
void add_operand(case_rng *rng, const operand *x, size_t slot, op_case *c);

/* An ordinary input of the benchmark's dtype, shape and layout. */
operand shaped_operand(case_rng *rng, const case_shape *shape);

/* Defines NAME_cases from the file's random_NAME() and shaped_NAME(). */
#define CASE_GENERATOR(name, default_shapes)                                                       \
    const case_generator name##_cases = {.op = #name,                                              \
                                         .random = random_##name,                                  \
                                         .shaped = shaped_##name,                                  \
                                         .options = "dtype shape layout ",                         \
                                         .shapes = (default_shapes)}

/* Defines NAME_cases from the file's random_case() and shaped_case(), which first take the rest. */
#define CASE_FAMILY_MEMBER(name, default_shapes, ...)                                              \
    static qrt_status random_##name(case_source *source, qrt_dtype dtype, op_case *c)              \
    {                                                                                              \
        return random_case(__VA_ARGS__, source, dtype, c);                                         \
    }                                                                                              \
    static qrt_status shaped_##name(case_rng *rng, const case_shape *shape, op_case *c)            \
    {                                                                                              \
        return shaped_case(__VA_ARGS__, rng, shape, c);                                            \
    }                                                                                              \
    CASE_GENERATOR(name, default_shapes)

#endif
