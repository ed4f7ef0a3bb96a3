/* The common casts at 512 bits. Each store fills a cache line, which is faster than two halves. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/simd/wide.h"

typedef int32_t integers __attribute__((vector_size(64)));
typedef double doubles __attribute__((vector_size(64)));
typedef float half_of_floats __attribute__((vector_size(32)));

INLINE wide load_as_floats(const char *x, qrt_elem from)
{
    if (from == QRT_U8 || from == QRT_I8)
        return simd_to_float(simd_load_codes(x, from == QRT_I8));
    if (from == QRT_F16)
        return _mm512_cvtph_ps(load_256(x));
    return simd_to_float(simd_load(x));
}

INLINE void cast_sixteen(const char *x, char *y, qrt_elem from, qrt_elem to)
{
    if (to == QRT_F64) {
        UNROLL
        for (size_t half = 0; half < 2; half++) {
            const half_of_floats values = (half_of_floats)load_256(x + 32 * half);
            simd_store(y + 64 * half, (simd_int) __builtin_convertvector(values, doubles));
        }
    } else if (to == QRT_F16) {
        store_bytes(y, _mm512_cvtps_ph(wide_load(x), _MM_FROUND_TO_NEAREST_INT), 32);
    } else if (to == QRT_I32) { /* The instruction gives INT32_MIN for all that does not fit. */
        const simd_float values = wide_load(x);
        simd_store(y, (simd_int)(((integers)_mm512_cvttps_epi32(values) ^ (values >= 0x1p31f)) &
                                 (values >= -__builtin_inff())));
    } else {
        wide_store(y, load_as_floats(x, from));
    }
}

/* Returns where it stopped, which is `begin` for any other cast. */
INLINE size_t cast_vectors(qrt_cast_args a, size_t begin, size_t end, qrt_elem from, qrt_elem to)
{
    if (a.from != from || a.to != to || begin + WIDE_LANES > end)
        return begin;
    const size_t x_size = qrt_elem_bits(from) / 8, y_size = qrt_elem_bits(to) / 8;
    for (; begin + WIDE_LANES <= end; begin += WIDE_LANES)
        cast_sixteen((const char *)a.x + begin * x_size, (char *)a.y + begin * y_size, from, to);
    /* The last vector overlaps its neighbour, which must not have overwritten its input. */
    if (begin == end || a.x == a.y)
        return begin;
    cast_sixteen((const char *)a.x + (end - WIDE_LANES) * x_size,
                 (char *)a.y + (end - WIDE_LANES) * y_size, from, to);
    return end;
}

void qrt_cast_avx512(const void *cast_args, size_t begin, size_t end)
{
    static const qrt_elem casts[][2] = {{QRT_U8, QRT_F32},  {QRT_I8, QRT_F32},  {QRT_I32, QRT_F32},
                                        {QRT_F16, QRT_F32}, {QRT_F32, QRT_F16}, {QRT_F32, QRT_F64},
                                        {QRT_F32, QRT_I32}};
    const qrt_cast_args a = *(const qrt_cast_args *)cast_args;
    UNROLL
    for (size_t i = 0; i < sizeof casts / sizeof *casts; i++)
        begin = cast_vectors(a, begin, end, casts[i][0], casts[i][1]);
    if (begin < end)
        qrt_cast_vector(cast_args, begin, end);
}
