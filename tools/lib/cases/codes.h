/* Random codes and qparams. */
#ifndef QRT_CASES_CODES_H
#define QRT_CASES_CODES_H

#include "cases/case.h"

typedef struct code_range {
    int64_t least, most;
} code_range;

code_range codes_of(qrt_dtype dtype);

/* Often at an end of the range. */
int32_t draw_zero_point(case_rng *rng, qrt_dtype dtype);

/* Mostly ordinary, often a power of two so that ties are exact, and sometimes tiny or huge. */
float draw_scale(case_rng *rng);

/* int32 codes come at every magnitude and at both ends. */
void draw_codes(case_rng *rng, qrt_dtype dtype, void *to, int64_t count);

/* Uniform in [-4, 4). */
void draw_plain_floats(case_rng *rng, float *to, int64_t count);

/* What quantize and dequantize share: a row-major shape with its qparams. */
typedef struct conversion {
    case_extents extents;
    qrt_qparams qparams;
    float *scales;
    int32_t *zero_points;
} conversion;

/* Both describe the case. */
conversion random_conversion(case_source *source, qrt_dtype dtype, op_case *c);
conversion shaped_conversion(const case_shape *shape, op_case *c);
void conversion_release(conversion *x);

extern const char conversion_options[];
extern const case_shape conversion_shapes[];

#endif
