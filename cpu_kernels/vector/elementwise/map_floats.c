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

INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i first,
                          __m256i second, const char *condition)
{
    (void)type;
    (void)condition;
    const __m256 a = FLOATS(first), b = FLOATS(second);
    switch (kind) {
    case QRT_FN_POW:
        return (partial){.value.x = power(a, b)};
    case QRT_FN_LOG:
        return (partial){.value.x = logarithm(a)};
    case QRT_FN_LOG1P:
        return (partial){.value.x = logarithm_of_one_plus(a)};
    case QRT_FN_SIN:
    case QRT_FN_COS:
        return (partial){.angle = split_angle(a, kind == QRT_FN_COS)};
    default:
        return (partial){.value = begin_function(kind, a, b, k->ceiling)};
    }
}

INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun)
{
    (void)type;
    if (kind == QRT_FN_SIN || kind == QRT_FN_COS)
        begun.value.x = finish_sine(begun.angle);
    return BITS(finish_function(kind, begun.value, k->floor));
}

INLINE __m256i step_at(int kind, const constants *k, const float *a, const float *b, bool repeats,
                       size_t i)
{
    const __m256 second = repeats ? _mm256_broadcast_ss(b) : _mm256_loadu_ps(b + i);
    return finish_step(kind, QRT_F32, k,
                       begin_step(kind, QRT_F32, k, load_256(a + i), BITS(second), NULL));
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
