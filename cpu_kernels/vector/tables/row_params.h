/* Scales and biases as a row stores them, eight at a time: for eight rows, or eight candidates. */
#ifndef QRT_CPU_KERNELS_VECTOR_TABLES_ROW_PARAMS_H
#define QRT_CPU_KERNELS_VECTOR_TABLES_ROW_PARAMS_H

#include "cpu_kernels/row_fit.h"
#include "cpu_kernels/vector/vectors.h"

#include <math.h>

#define ALL(value) _mm256_set1_ps(value)

/* `inverse` turns x - bias into a code. */
typedef struct qrt_param_lanes {
    __m256 scale, bias, inverse;
} qrt_param_lanes;

typedef struct qrt_row_params {
    float scale, bias, inverse;
} qrt_row_params;

INLINE __m256 is_infinite(__m256 value)
{
    return _mm256_cmp_ps(_mm256_andnot_ps(ALL(-0.0f), value), ALL(INFINITY), _CMP_EQ_OQ);
}

INLINE __m256 as_stored(__m256 value, bool half)
{
    const float limit = half ? QRT_FIT_HALF_LIMIT : QRT_FIT_WEIGHT_LIMIT;
    value = clamp(value, ALL(-limit), ALL(limit));
    return half ? _mm256_cvtph_ps(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)) : value;
}

INLINE qrt_param_lanes round_params(__m256 scale, __m256 bias, bool half)
{
    scale = as_stored(scale, half);
    const __m256 inverse = over(ALL(1), scale), vanished = is_infinite(inverse);
    return (qrt_param_lanes){_mm256_blendv_ps(scale, ALL(1), vanished), as_stored(bias, half),
                             _mm256_blendv_ps(inverse, ALL(1), vanished)};
}

INLINE qrt_row_params params_in_lane(const qrt_param_lanes *lanes, size_t lane)
{
    return (qrt_row_params){LANE(lanes->scale, lane), LANE(lanes->bias, lane),
                            LANE(lanes->inverse, lane)};
}

INLINE void set_lane(qrt_param_lanes *lanes, size_t lane, qrt_row_params params)
{
    LANE(lanes->scale, lane) = params.scale;
    LANE(lanes->bias, lane) = params.bias;
    LANE(lanes->inverse, lane) = params.inverse;
}

/* Returns the parameters with the least squared error that it finds, or `min_max`. */
qrt_row_params qrt_search_row(const qrt_rows_args *args, const float *x, float low, float high,
                              qrt_row_params min_max);

#endif
