/* The elementwise functions of floats at 512 bits, but for logarithms, powers and sines. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/vector/elementwise/arithmetic.h"
#include "cpu_kernels/vector/elementwise/map.h"

/* Rows this long are worth one more step to align their stores. */
#define ALIGNED_ROW 128

/* An input row. A broadcast one is `repeated`. */
typedef struct source {
    const float *at;
    wide repeated;
    bool advances;
} source;

INLINE source source_of(qrt_plane plane, ptrdiff_t row, bool advances)
{
    const float *at = (const float *)plane.data + row * plane.row;
    return (source){at, splat(*at), advances};
}

INLINE wide read_source(source s, size_t i, size_t count)
{
    if (!s.advances)
        return s.repeated;
    return count == WIDE_LANES ? wide_load(s.at + i) : wide_load_first(s.at + i, count);
}

INLINE activation begin_at(int kind, source a, source b, size_t i, size_t count, wide ceiling)
{
    return begin_function(kind, read_source(a, i, count), read_source(b, i, count), ceiling);
}

INLINE void map_some(int kind, source a, source b, float *y, size_t i, size_t count, wide floor,
                     wide ceiling)
{
    wide_store_first(y + i, finish_function(kind, begin_at(kind, a, b, i, count, ceiling), floor),
                     count);
}

/* The two stages of neighbouring vectors overlap, since each may be a long chain of latencies. */
INLINE void map_rows(int kind, const qrt_map_args *m, qrt_planes p, bool a_advances,
                     bool b_advances)
{
    const wide floor = splat(m->relu ? 0 : -INFINITY), ceiling = splat(m->ceiling);
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p.rows; row++) {
        const source a = source_of(p.a, row, a_advances), b = source_of(p.b, row, b_advances);
        float *y = (float *)p.y.data + row * p.y.row;
        size_t i = p.columns < ALIGNED_ROW ? 0 : -(uintptr_t)y % sizeof(wide) / sizeof *y;
        if (i)
            map_some(kind, a, b, y, 0, i, floor, ceiling);
        if (i + WIDE_LANES <= p.columns) {
            activation begun = begin_at(kind, a, b, i, WIDE_LANES, ceiling);
            for (i += WIDE_LANES; i + WIDE_LANES <= p.columns; i += WIDE_LANES) {
                const wide done = finish_function(kind, begun, floor);
                begun = begin_at(kind, a, b, i, WIDE_LANES, ceiling);
                wide_store(y + i - WIDE_LANES, done);
            }
            wide_store(y + i - WIDE_LANES, finish_function(kind, begun, floor));
        }
        if (i < p.columns)
            map_some(kind, a, b, y, i, p.columns - i, floor, ceiling);
    }
}

INLINE void map_as(int kind, const qrt_map_args *m, const qrt_planes *p)
{
    const bool reads_b = kind <= QRT_FN_CLAMP && p->b.column;
    const bool is_narrow = kind == QRT_FN_POW || kind == QRT_FN_LOG || kind == QRT_FN_LOG1P ||
                           kind == QRT_FN_SIN || kind == QRT_FN_COS;
    if (is_narrow || p->columns < WIDE_LANES || (!p->a.column && !reads_b))
        qrt_map_floats_vector(m, p);
    else if (!reads_b)
        map_rows(kind, m, *p, true, false);
    else if (p->a.column)
        map_rows(kind, m, *p, true, true);
    else
        map_rows(kind, m, *p, false, true);
}

#define KERNEL(id)                                                                                 \
    static void map_##id(const qrt_map_args *m, const qrt_planes *planes)                          \
    {                                                                                              \
        map_as(QRT_FN_##id, m, planes);                                                            \
    }
#define KERNEL_NAME(id) map_##id,
QRT_EVERY_FLOAT_FN(KERNEL)

void qrt_prepare_map_avx512(qrt_map_args *args)
{
    static const qrt_map_kernel kernels[] = {QRT_EVERY_FLOAT_FN(KERNEL_NAME)};
    qrt_prepare_map_vector(args);
    if (args->method == ON_FLOATS)
        args->kernel = kernels[args->function];
}
