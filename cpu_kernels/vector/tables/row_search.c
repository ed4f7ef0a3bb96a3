/* Fits a row's scale and bias. Each lane is one candidate, so no sum crosses lanes. */
#include "cpu_kernels/vector/tables/row_params.h"

/* A row up to this long is normalised once. A longer one is normalised again in every round. */
#define TILE 4096

typedef struct row {
    const float *x;
    size_t dim;
    float low, norm, mean, deviation;
    __m256 top;
    _Alignas(32) float tile[TILE];
} row;

typedef struct lines {
    __m256 step, start;
} lines;

/* (x - low) * norm for eight values from `i`, and zero past the end. */
INLINE __m256 load_normalised(const row *r, size_t i)
{
    const __m256i real = first_lanes((int)min_size(r->dim - i, 8));
    const __m256 offsets = minus(_mm256_maskload_ps(r->x + i, real), ALL(r->low));
    return _mm256_and_ps(times(offsets, ALL(r->norm)), _mm256_castsi256_ps(real));
}

static void measure(row *r)
{
    __m256 sums = _mm256_setzero_ps(), squares = sums;
    for (size_t i = 0; i < r->dim; i += 8) {
        const __m256 v = load_normalised(r, i);
        sums = plus(sums, v);
        squares = _mm256_fmadd_ps(v, v, squares);
    }
    float sum = 0, square = 0;
    UNROLL
    for (int lane = 0; lane < 8; lane++) {
        sum += LANE(sums, lane);
        square += LANE(squares, lane);
    }
    r->mean = sum / (float)r->dim;
    const __m256 variance = clamp(ALL(square / (float)r->dim - r->mean * r->mean), ALL(0), ALL(1));
    r->deviation = sqrtf(LANE(variance, 0));
}

static void fill_tile(row *r, size_t first)
{
    for (size_t i = 0; i < min_size(r->dim - first, TILE); i += 8)
        _mm256_store_ps(r->tile + i, minus(load_normalised(r, first + i), ALL(r->mean)));
}

static lines first_lines(const row *r, int bits)
{
    const __m256 blends = _mm256_setr_ps(QRT_FIT_BLENDS);
    const __m256 low_shifts = _mm256_setr_ps(QRT_FIT_LOW_SHIFTS),
                 high_shifts = _mm256_setr_ps(QRT_FIT_HIGH_SHIFTS);
    const __m256 reach = ALL(QRT_FIT_SPREAD(bits) * r->deviation);
    const __m256 below = ALL(r->mean), above = ALL(1 - r->mean);
    const __m256 low = minus(times(blends, minus(below, clamp(reach, ALL(0), below))), below);
    const __m256 high = minus(above, times(blends, minus(above, clamp(reach, ALL(0), above))));
    const __m256 step = over(minus(high, low), r->top), start = plus(low, times(low_shifts, step));
    return (lines){over(minus(minus(high, times(high_shifts, step)), start), r->top), start};
}

typedef struct moments {
    __m256 codes, squares, products;
} moments;

typedef struct rounder {
    __m256 gain, shift, lowest, highest;
} rounder;

INLINE void add_value(moments *m, const rounder *by, float value)
{
    const __m256 u = ALL(value);
    const __m256 code =
        round_even(clamp(_mm256_fmadd_ps(u, by->gain, by->shift), by->lowest, by->highest));
    m->codes = plus(m->codes, code);
    m->squares = _mm256_fmadd_ps(code, code, m->squares);
    m->products = _mm256_fmadd_ps(code, u, m->products);
}

static lines refit(row *r, lines old, bool overshoot)
{
    const __m256 gain = over(ALL(1), old.step), shift = times(negate(old.start), gain);
    const __m256 centre = round_even(clamp(shift, ALL(0), r->top));
    const rounder by = {gain, minus(shift, centre), negate(centre), minus(r->top, centre)};
    moments even = {0}, odd = {0};
    for (size_t first = 0; first < r->dim; first += TILE) {
        if (r->dim > TILE)
            fill_tile(r, first);
        const size_t count = min_size(r->dim - first, TILE);
        for (size_t i = 0; i + 1 < count; i += 2) {
            add_value(&even, &by, r->tile[i]);
            add_value(&odd, &by, r->tile[i + 1]);
        }
        if (count % 2)
            add_value(&even, &by, r->tile[count - 1]);
    }
    const __m256 sum = plus(even.codes, odd.codes), mean = over(sum, ALL((float)r->dim));
    const __m256 step = over(plus(even.products, odd.products),
                             minus(plus(even.squares, odd.squares), times(sum, mean)));
    lines fitted = {step, times(negate(step), plus(mean, centre))};
    if (overshoot)
        fitted = (lines){minus(times(ALL(2), fitted.step), old.step),
                         minus(times(ALL(2), fitted.start), old.start)};
    const __m256 sound = _mm256_and_ps(_mm256_cmp_ps(fitted.step, ALL(0), _CMP_GT_OQ),
                                       _mm256_cmp_ps(fitted.step, ALL(2), _CMP_LT_OQ));
    return (lines){_mm256_blendv_ps(old.step, fitted.step, sound),
                   _mm256_blendv_ps(old.start, fitted.start, sound)};
}

INLINE __m256 add_error(__m256 sum, const row *r, const qrt_param_lanes *p, size_t i)
{
    const __m256 x = ALL(r->x[i]),
                 code = round_even(clamp(times(minus(x, p->bias), p->inverse), ALL(0), r->top));
    const __m256 error = times(minus(plus(times(p->scale, code), p->bias), x), ALL(r->norm));
    return _mm256_fmadd_ps(error, error, sum);
}

static __m256 squared_errors(const row *r, const qrt_param_lanes *p)
{
    __m256 even = _mm256_setzero_ps(), odd = even;
    for (size_t i = 0; i + 1 < r->dim; i += 2) {
        even = add_error(even, r, p, i);
        odd = add_error(odd, r, p, i + 1);
    }
    return plus(r->dim % 2 ? add_error(even, r, p, r->dim - 1) : even, odd);
}

qrt_row_params qrt_search_row(const qrt_rows_args *args, const float *x, float low, float high,
                              qrt_row_params min_max)
{
    const float range = high - low;
    if (range < QRT_FIT_MIN_RANGE)
        return min_max;
    const int bits = (int)qrt_elem_bits(args->codes);
    row r; /* Too large to clear for every row. */
    r.x = x;
    r.dim = args->dim;
    r.low = low;
    r.norm = 1 / range;
    r.top = ALL((float)((1 << bits) - 1));
    measure(&r);
    fill_tile(&r, 0);
    lines fit = first_lines(&r, bits);
    for (int round = 1; round <= QRT_FIT_ROUNDS; round++)
        fit = refit(&r, fit, round < QRT_FIT_ROUNDS);

    qrt_param_lanes lanes = round_params(
        times(fit.step, ALL(range)),
        plus(times(plus(fit.start, ALL(r.mean)), ALL(range)), ALL(low)), args->half_params);
    set_lane(&lanes, 0, min_max);
    const __m256 errors = squared_errors(&r, &lanes);
    float least = LANE(errors, 0) * QRT_FIT_MARGIN((float)r.dim);
    size_t best = 0;
    for (size_t lane = 1; lane < QRT_FIT_LANES; lane++) {
        best = LANE(errors, lane) < least ? lane : best;
        least = LANE(errors, lane) < least ? LANE(errors, lane) : least;
    }
    return params_in_lane(&lanes, best);
}
