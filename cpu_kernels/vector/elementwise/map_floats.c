/* The elementwise functions from floats to floats. */
#include "cpu_kernels/vector/elementwise/float_math.h"
#include "cpu_kernels/vector/elementwise/sine.h"

typedef struct constants {
    __m256 floor, ceiling;
} constants;

/* The result is `value.x`, unless the function has an exponential or a sine to finish. */
typedef struct partial {
    activation value;
    angle angle;
} partial;

#include "cpu_kernels/vector/elementwise/map_walk.h"

INLINE __m256 apply(int kind, const constants *k, __m256 a, __m256 b)
{
    switch (kind) {
    case QRT_FN_ADD:
        return plus(a, b);
    case QRT_FN_SUB:
        return minus(a, b);
    case QRT_FN_MUL:
        return times(a, b);
    case QRT_FN_DIV:
        return over(a, b);
    case QRT_FN_POW:
        return power(a, b);
    case QRT_FN_SQUARE:
        return times(a, a);
    case QRT_FN_CUBE:
        return times(times(a, a), a);
    case QRT_FN_PRELU:
        return choose(IS(a, GT, splat(0)), a, times(a, b));
    case QRT_FN_MAXIMUM:
        return greater_of(a, b);
    case QRT_FN_MINIMUM:
        return _mm256_or_ps(_mm256_min_ps(a, b), nans_of(a));
    case QRT_FN_CLAMP:
        return _mm256_min_ps(k->ceiling, _mm256_max_ps(b, a));
    case QRT_FN_ABS:
        return magnitude(a);
    case QRT_FN_LOG:
        return logarithm(a);
    case QRT_FN_LOG1P:
        return logarithm_of_one_plus(a);
    case QRT_FN_SQRT:
        return _mm256_sqrt_ps(a);
    case QRT_FN_RSQRT:
        return over(splat(1), _mm256_sqrt_ps(a));
    case QRT_FN_HARDSWISH:
        return times(a, hard_sigmoid(a));
    case QRT_FN_HARDSIGMOID:
        return hard_sigmoid(a);
    default:
        return a;
    }
}

INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i first,
                          __m256i second, const char *condition)
{
    (void)type;
    (void)condition;
    const __m256 a = FLOATS(first);
    if (kind == QRT_FN_EXP)
        return (partial){.value.e = split_exponent(within(a, QRT_EXP_MIN, QRT_EXP_MAX))};
    if (kind == QRT_FN_SIN || kind == QRT_FN_COS)
        return (partial){.angle = split_angle(a, kind == QRT_FN_COS)};
    if (is_activation(kind))
        return (partial){.value = begin_activation(kind, a)};
    return (partial){.value.x = apply(kind, k, a, FLOATS(second))};
}

INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun)
{
    (void)type;
    __m256 value = begun.value.x;
    if (kind == QRT_FN_EXP)
        value = whole_exponential(begun.value.e);
    else if (kind == QRT_FN_SIN || kind == QRT_FN_COS)
        value = finish_sine(begun.angle);
    else if (is_activation(kind))
        value = finish_activation(kind, begun.value);
    return BITS(kind == QRT_FN_EXP || kind == QRT_FN_SIGMOID ? value
                                                             : _mm256_max_ps(k->floor, value));
}

INLINE __m256i step_at(int kind, const constants *k, const float *a, const float *b, bool repeats,
                       size_t i)
{
    const __m256 second = repeats ? _mm256_broadcast_ss(b) : _mm256_loadu_ps(b + i);
    return finish_step(kind, QRT_F32, k,
                       (partial){.value.x = apply(kind, k, _mm256_loadu_ps(a + i), second)});
}

/* On short rows of plain arithmetic, the general walk's bookkeeping would cost more than the steps.
 */
INLINE void walk_short_rows(int kind, const constants *k, const qrt_planes *planes, bool repeats)
{
    const qrt_plane a = planes->a, b = planes->b, y = planes->y;
    const size_t last = planes->columns - 8;
    for (ptrdiff_t row = 0, rows = (ptrdiff_t)planes->rows; row < rows; row++) {
        const float *first = (const float *)a.data + row * a.row,
                    *second = (const float *)b.data + row * b.row;
        float *to = (float *)y.data + row * y.row;
        const float held = *second;
        const __m256i tail = step_at(kind, k, first, repeats ? &held : second, repeats, last);
        size_t i = 0;
        do
            store_bytes(to + i, step_at(kind, k, first, repeats ? &held : second, repeats, i), 32);
        while ((i += 8) < last);
        store_bytes(to + last, tail, 32);
    }
}

INLINE void map_as(int kind, constants k, const qrt_planes *planes)
{
    if (kind > QRT_FN_DIV || !planes->a.column || planes->columns * sizeof(float) >= LONG_ROW)
        walk(kind, QRT_F32, QRT_F32, kind <= QRT_FN_CLAMP ? 2 : 1, &k, planes);
    else if (planes->b.column)
        walk_short_rows(kind, &k, planes, false);
    else
        walk_short_rows(kind, &k, planes, true);
}

#define KERNEL(id)                                                                                 \
    static void map_##id(const constants *given, const qrt_planes *planes)                         \
    {                                                                                              \
        map_as(QRT_FN_##id, *given, planes);                                                       \
    }
#define KERNEL_NAME(id) map_##id,
QRT_EVERY_FLOAT_FN(KERNEL)

void qrt_map_floats_vector(const qrt_map_args *m, const qrt_planes *planes)
{
    static void (*const kernels[])(const constants *,
                                   const qrt_planes *) = {QRT_EVERY_FLOAT_FN(KERNEL_NAME)};
    kernels[m->function](&(constants){splat(m->relu ? 0 : -INFINITY), splat(m->ceiling)}, planes);
}
