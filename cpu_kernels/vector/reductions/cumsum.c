/* Running sums. */
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"
#include "cpu_kernels/vector/reductions/lines.h"

INLINE __m256i add_any(__m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_F64)
        return ON_DOUBLES(add, a, b);
    return type == QRT_F32 ? BITS(plus(FLOATS(a), FLOATS(b))) : add_integers(a, b, type);
}

/* Adds down `bytes` of columns, at most a vector. Every sum is stored at `y`. */
INLINE void add_down(const char *x, char *y, size_t length, ptrdiff_t step, size_t bytes,
                     qrt_elem type)
{
    const __m256i live = first_lanes((int)bytes / 4);
    __m256i sum = _mm256_setzero_si256();
    _Pragma("GCC unroll 2") for (ptrdiff_t i = 0; i < (ptrdiff_t)length; i++)
    {
        sum = add_any(sum, _mm256_maskload_epi32((const int *)(x + i * step), live), type);
        store_bytes(y + i * step, sum, bytes);
    }
}

/* Each sum needs the one before it, so a row has no use for vectors. */
INLINE void run_along(const char *x, char *y, size_t length, qrt_elem type)
{
    float value = 0;
    double widened = 0;
    uint64_t whole = 0;
    _Pragma("GCC unroll 4") for (size_t i = 0; i < length; i++)
    {
        if (type == QRT_F32)
            ((float *)y)[i] = value += ((const float *)x)[i];
        else if (type == QRT_F64)
            ((double *)y)[i] = widened += ((const double *)x)[i];
        else if (type == QRT_I32)
            ((uint32_t *)y)[i] = (uint32_t)(whole += ((const uint32_t *)x)[i]);
        else
            ((uint64_t *)y)[i] = whole += ((const uint64_t *)x)[i];
    }
}

/* Float rows take turns, which hides the latency of each one's additions. */
INLINE void run_along_four(const float *x, float *y, size_t length)
{
    float values[4] = {0};
    for (size_t i = 0; i < length; i++) {
        UNROLL
        for (size_t r = 0; r < 4; r++)
            y[r * length + i] = values[r] += x[r * length + i];
    }
}

INLINE void cumsum(const qrt_lines_args *a, line_group g, qrt_elem type)
{
    const size_t size = qrt_elem_bits(type) / 8, row = a->length * size;
    const char *x = (const char *)a->x + (size_t)g.at * size;
    char *y = (char *)a->y + (size_t)g.at * size;
    size_t r = 0;
    for (; type == QRT_F32 && a->inner == 1 && r + 4 <= g.count; r += 4)
        run_along_four((const float *)(x + r * row), (float *)(y + r * row), a->length);
    for (; a->inner == 1 && r < g.count; r++)
        run_along(x + r * row, y + r * row, a->length, type);
    for (size_t at = 0; a->inner > 1 && at < g.count * size; at += 32)
        add_down(x + at, y + at, a->length, a->step * (ptrdiff_t)size,
                 min_size(g.count * size - at, 32), type);
}

void qrt_cumsum_vector(const void *lines_args, size_t begin, size_t end)
{
    const qrt_lines_args *a = lines_args;
    for (line_group g = find_group(a, begin); begin < end; begin++, g = next_group(a, g))
        if (a->type == QRT_F32)
            cumsum(a, g, QRT_F32);
        else if (a->type == QRT_F64)
            cumsum(a, g, QRT_F64);
        else if (a->type == QRT_I32)
            cumsum(a, g, QRT_I32);
        else
            cumsum(a, g, QRT_I64);
}
