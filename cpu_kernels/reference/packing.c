/* The oracle of row-wise table quantization. */
#include "cpu_kernels/reference/scalar.h"
#include "cpu_kernels/row_fit.h"

#include <math.h>
#include <string.h>

typedef struct row {
    const float *x;
    size_t dim;
    float low, high, top; /* `top` is the greatest code. */
    bool half_params;
} row;

/* As stored, with the factor that turns x - bias into a code. */
typedef struct params {
    float scale, bias, inverse;
} params;

/* The search sees a row as u = (x - low) * norm - mean, which spans 1 and adds up to 0. */
typedef struct view {
    float norm, mean, deviation;
} view;

/* A candidate in that view: u is near step * code + start. */
typedef struct line {
    float step, start;
} line;

static void find_range(const float *x, size_t dim, float range[2])
{
    float low = x[0], high = x[0];
    bool has_nan = false;
    for (size_t i = 0; i < dim; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
        has_nan |= isnan(x[i]) != 0;
    }
    range[0] = has_nan ? NAN : low + 0.0f;
    range[1] = has_nan ? NAN : high + 0.0f;
}

void qrt_row_range_scalar(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args *a = rows_args;
    for (size_t r = begin; r < end; r++)
        find_range(a->weights + r * a->dim, a->dim, a->ranges + 2 * r);
}

/* NaN gives `low`. */
static float clamp(float value, float low, float high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

static float as_stored(const row *r, float value)
{
    if (!r->half_params)
        return clamp(value, -QRT_FIT_WEIGHT_LIMIT, QRT_FIT_WEIGHT_LIMIT);
    uint16_t half;
    qrt_scalar_store(&half, QRT_F16, 0, clamp(value, -QRT_FIT_HALF_LIMIT, QRT_FIT_HALF_LIMIT));
    return qrt_scalar_load(&half, QRT_F16, 0);
}

static params round_params(const row *r, float scale, float bias)
{
    scale = as_stored(r, scale);
    if (isinf(1 / scale))
        scale = 1;
    return (params){scale, as_stored(r, bias), 1 / scale};
}

static params min_max(const row *r)
{
    if (r->half_params)
        return round_params(r, (r->high - as_stored(r, r->low)) / r->top, r->low);
    const float range = r->high - r->low;
    const float inverse =
        r->top / (range >= QRT_FIT_EPSILON_MIN_RANGE ? range + QRT_FIT_EPSILON : range);
    return (params){range / r->top, r->low, isinf(inverse) ? 0 : inverse};
}

static float code_of(const row *r, const params *p, float x)
{
    return rintf(clamp((x - p->bias) * p->inverse, 0, r->top));
}

static view view_of(const row *r)
{
    const float norm = 1 / (r->high - r->low);
    float sums[8] = {0}, squares[8] = {0}, sum = 0, square = 0;
    for (size_t i = 0; i < r->dim; i++) {
        const float v = (r->x[i] - r->low) * norm;
        sums[i % 8] += v;
        squares[i % 8] = fmaf(v, v, squares[i % 8]);
    }
    for (int i = 0; i < 8; i++) {
        sum += sums[i];
        square += squares[i];
    }
    const float mean = sum / (float)r->dim;
    return (view){norm, mean, sqrtf(clamp(square / (float)r->dim - mean * mean, 0, 1))};
}

static line first_line(const row *r, const view *v, int bits, int lane)
{
    static const float blends[] = {QRT_FIT_BLENDS};
    static const float low_shifts[] = {QRT_FIT_LOW_SHIFTS}, high_shifts[] = {QRT_FIT_HIGH_SHIFTS};
    const float reach = QRT_FIT_SPREAD(bits) * v->deviation;
    const float below = v->mean, above = 1 - v->mean;
    const float low = blends[lane] * (below - clamp(reach, 0, below)) - below;
    const float high = above - blends[lane] * (above - clamp(reach, 0, above));
    const float step = (high - low) / r->top;
    const float start = low + low_shifts[lane] * step;
    return (line){(high - high_shifts[lane] * step - start) / r->top, start};
}

/* Rounds the row to the line's codes, and fits a new line to them by least squares. */
static line refit(const row *r, const view *v, line old, bool overshoot)
{
    /* Codes are counted from the one nearest the mean, to keep the sums small. */
    const float gain = 1 / old.step, shift = -old.start * gain;
    const float centre = rintf(clamp(shift, 0, r->top));
    float codes[2] = {0}, squares[2] = {0}, products[2] = {0};
    for (size_t i = 0; i < r->dim; i++) {
        const float u = (r->x[i] - r->low) * v->norm - v->mean;
        const float code = rintf(clamp(fmaf(u, gain, shift - centre), -centre, r->top - centre));
        codes[i % 2] += code;
        squares[i % 2] = fmaf(code, code, squares[i % 2]);
        products[i % 2] = fmaf(code, u, products[i % 2]);
    }
    const float sum = codes[0] + codes[1], mean = sum / (float)r->dim;
    const float step = (products[0] + products[1]) / (squares[0] + squares[1] - sum * mean);
    line fitted = {step, -step * (mean + centre)};
    if (overshoot)
        fitted = (line){2 * fitted.step - old.step, 2 * fitted.start - old.start};
    return fitted.step > 0 && fitted.step < 2 ? fitted : old;
}

static float squared_error(const row *r, const view *v, const params *p)
{
    float sums[2] = {0};
    for (size_t i = 0; i < r->dim; i++) {
        const float error = (p->scale * code_of(r, p, r->x[i]) + p->bias - r->x[i]) * v->norm;
        sums[i % 2] = fmaf(error, error, sums[i % 2]);
    }
    return sums[0] + sums[1];
}

static params search(const row *r, int bits, params best)
{
    const float range = r->high - r->low;
    if (range < QRT_FIT_MIN_RANGE)
        return best;
    const view v = view_of(r);
    float least = squared_error(r, &v, &best) * QRT_FIT_MARGIN((float)r->dim);
    for (int lane = 1; lane < QRT_FIT_LANES; lane++) {
        line fit = first_line(r, &v, bits, lane);
        for (int round = 1; round <= QRT_FIT_ROUNDS; round++)
            fit = refit(r, &v, fit, round < QRT_FIT_ROUNDS);
        const params p = round_params(r, fit.step * range, (fit.start + v.mean) * range + r->low);
        const float error = squared_error(r, &v, &p);
        if (error < least) {
            least = error;
            best = p;
        }
    }
    return best;
}

void qrt_pack_rows_scalar(const void *rows_args, size_t begin, size_t end)
{
    const qrt_rows_args *a = rows_args;
    const size_t bits = qrt_elem_bits(a->codes), code_bytes = (a->dim * bits + 7) / 8;
    for (size_t i = begin; i < end; i++) {
        float range[2];
        find_range(a->weights + i * a->dim, a->dim, range);
        const float limit = QRT_FIT_WEIGHT_LIMIT;
        const row r = {a->weights + i * a->dim,        a->dim,
                       clamp(range[0], -limit, limit), clamp(range[1], -limit, limit),
                       (float)((1 << bits) - 1),       a->half_params};
        const params p = a->search ? search(&r, (int)bits, min_max(&r)) : min_max(&r);
        uint8_t *out = a->packed + i * a->stride;
        memset(out, 0, code_bytes);
        for (size_t j = 0; j < a->dim; j++)
            out[j * bits / 8] |= (uint8_t)((unsigned)code_of(&r, &p, r.x[j]) << (j * bits % 8));
        qrt_scalar_store(out + code_bytes, a->half_params ? QRT_F16 : QRT_F32, 0, p.scale);
        qrt_scalar_store(out + code_bytes, a->half_params ? QRT_F16 : QRT_F32, 1, p.bias);
    }
}
