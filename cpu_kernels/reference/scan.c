/* The oracle of scoring table rows against queries. */
#include "cpu_kernels/scan.h"

#include "cpu_kernels/reference/scalar.h"

#include <math.h>

typedef struct integer_query {
    int32_t *values;
    int64_t sum;
    float step, unit;
} integer_query;

static integer_query round_query(const qrt_scan_args *args, const float *x)
{
    const int64_t middle = (int64_t)1 << (qrt_elem_bits(args->type) - 1);
    int64_t fineness = 256;
    while (127 * fineness * middle * (int64_t)args->dim > INT32_MAX)
        fineness /= 2;
    float largest = 0x1p-100f;
    bool is_finite = true;
    for (size_t j = 0; j < args->dim; j++) {
        is_finite = is_finite && isfinite(x[j]);
        largest = fmaxf(largest, fabsf(x[j]));
    }
    integer_query q = {args->memory, 0, is_finite ? largest / 127 : NAN, 1 / (float)fineness};
    const float inverse = (float)(127 * fineness) / largest;
    for (size_t j = 0; j < args->dim; j++) {
        q.values[j] = is_finite ? (int32_t)rintf(x[j] * inverse) : 0;
        q.sum += q.values[j];
    }
    return q;
}

static float score_codes(const qrt_scan_args *args, const integer_query *q, const uint8_t *row)
{
    const int64_t middle = (int64_t)1 << (qrt_elem_bits(args->type) - 1);
    int64_t sum = 0;
    for (size_t j = 0; j < args->dim; j++)
        sum += q->values[j] * (qrt_scalar_load_code(row, args->type, j) - middle);
    const qrt_elem param_type = args->half_params ? QRT_F16 : QRT_F32;
    const float scale = qrt_scalar_load(row + args->code_bytes, param_type, 0);
    const float bias = qrt_scalar_load(row + args->code_bytes, param_type, 1);
    const float centre = fmaf((float)middle, scale, bias);
    return fmaf(scale, (float)sum * q->unit, centre * ((float)q->sum * q->unit)) * q->step;
}

static float score_floats(const qrt_scan_args *args, const float *x, const uint8_t *row)
{
    float sum = 0;
    for (size_t j = 0; j < args->dim; j++)
        sum = fmaf(x[j], qrt_scalar_load(row, args->type, j), sum);
    return sum;
}

void qrt_scan_scalar(const qrt_scan_args *args)
{
    const bool is_quantized_table = qrt_elem_bits(args->type) <= 8;
    for (size_t query = 0; query < args->query_count; query++) {
        const float *x = args->queries + query * args->dim;
        const integer_query q = is_quantized_table ? round_query(args, x) : (integer_query){0};
        for (size_t i = 0; i < args->row_count; i++) {
            const uint8_t *row = args->rows + i * args->stride;
            float score =
                      is_quantized_table ? score_codes(args, &q, row) : score_floats(args, x, row),
                  worst;
            score += args->bias ? args->bias[i] : 0;
            if (args->scores)
                args->scores[query * args->scores_stride + i] = score;
            else
                args->offer(args->taker, query, i, score, &worst);
        }
    }
}
