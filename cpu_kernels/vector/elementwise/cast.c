/* Casts between dtypes, eight elements at a time. */
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/float_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"

/* The low or the high words of eight int64. */
INLINE __m256i words_of(const char *at, bool high)
{
    const __m256 first = FLOATS(load_256(at)), second = FLOATS(load_256(at + 32));
    return _mm256_permute4x64_epi64(BITS(high ? _mm256_shuffle_ps(first, second, 0xDD)
                                              : _mm256_shuffle_ps(first, second, 0x88)),
                                    0xD8);
}

/* Eight values as int32. Floats saturate, and int64 wraps. */
INLINE __m256i load_integers(const char *at, qrt_elem type)
{
    if (type == QRT_F32) {
        const __m256 x = load_floats(at, type);
        return _mm256_and_si256(
            _mm256_xor_si256(_mm256_cvttps_epi32(x), BITS(IS(x, GE, splat(0x1p31f)))),
            complement(BITS(nans_of(x))));
    }
    if (type == QRT_I32 || type == QRT_I64)
        return type == QRT_I32 ? load_256(at) : words_of(at, false);
    const __m128i bytes = _mm_loadu_si64(at);
    if (type == QRT_I8)
        return _mm256_cvtepi8_epi32(bytes);
    return _mm256_cvtepu8_epi32(type == QRT_B8 ? _mm_min_epu8(bytes, _mm_set1_epi8(1)) : bytes);
}

INLINE __m256i are_zero(const char *at, qrt_elem type)
{
    if (type == QRT_F32)
        return BITS(IS(load_floats(at, type), EQ, splat(0)));
    const __m256i low = load_integers(at, type);
    return are_equal(type == QRT_I64 ? _mm256_or_si256(low, words_of(at, true)) : low,
                     _mm256_setzero_si256(), QRT_I32);
}

/* Casts eight values between float32 and int64, which AVX2 converts only by way of int32. */
static void cast_singly(const char *x, char *y, qrt_elem from)
{
    for (int i = 0; i < 8; i++)
        if (from == QRT_I64) {
            ((float *)y)[i] = (float)((const int64_t *)x)[i];
        } else {
            const float value = ((const float *)x)[i];
            const int64_t cut = _mm_cvttss_si64(_mm_set_ss(value));
            ((int64_t *)y)[i] = isnan(value) ? 0 : value >= 0x1p63f ? INT64_MAX : cut;
        }
}

INLINE bool fit_int32(const char *at, qrt_elem type)
{
    if (type == QRT_F32)
        return !_mm256_movemask_ps(IS(magnitude(load_floats(at, type)), GE, splat(0x1p31f)));
    const __m256i differences =
        _mm256_xor_si256(words_of(at, true), _mm256_srai_epi32(words_of(at, false), 31));
    return _mm256_testz_si256(differences, differences);
}

INLINE __m256i widen_to_doubles(const char *x, size_t half, qrt_elem from)
{
    if (from == QRT_F64)
        return load_256(x + 32 * half);
    if (from == QRT_F32)
        return _mm256_castpd_si256(_mm256_cvtps_pd(_mm_castsi128_ps(load_128(x + 16 * half))));
    if (from == QRT_I64) {
        /* The low words go under the exponent of 2^52, and the high ones under that of 2^84. Both
         * are exact, so only their sum is rounded. */
        const __m256i all = load_256(x + 32 * half);
        const __m256i low = _mm256_blend_epi32(all, splat_double(0x1p52), 0xAA);
        const __m256i high =
            _mm256_xor_si256(_mm256_srli_epi64(all, 32), splat_double(0x1p84 + 0x1p63));
        return ON_DOUBLES(add, ON_DOUBLES(sub, high, splat_double(0x1p84 + 0x1p63 + 0x1p52)), low);
    }
    const __m256i values = load_integers(x, from);
    return _mm256_castpd_si256(_mm256_cvtepi32_pd(half ? _mm256_extracti128_si256(values, 1)
                                                       : _mm256_castsi256_si128(values)));
}

static void cut_doubles_singly(const double *x, char *y, qrt_elem to)
{
    const int64_t most = to == QRT_I64 ? INT64_MAX : INT32_MAX;
    const size_t size = qrt_elem_bits(to) / 8;
    for (size_t i = 0; i < 4; i++) {
        const int64_t beyond = isnan(x[i]) ? 0 : x[i] < 0 ? -most - 1 : most;
        const int64_t cut = fabs(x[i]) < (double)most ? (int64_t)x[i] : beyond;
        memcpy(y + i * size, &cut, size);
    }
}

/* Truncates four float64 to integers, or tests them for bools. */
INLINE void cut_doubles(const char *x, char *y, qrt_elem to)
{
    const __m256i values = load_256(x), zero = _mm256_setzero_si256();
    if (to == QRT_B8) {
        store_bytes(y, to_bools(complement(DOUBLES_ARE(values, EQ, zero)), 8), 4);
    } else if (!are_all_below(values, to == QRT_I64 ? 0x1p50 : 0x1p31)) {
        cut_doubles_singly((const double *)x, y, to);
    } else if (to == QRT_I32) {
        store_bytes(y, _mm256_castsi128_si256(_mm256_cvttpd_epi32(DOUBLES(values))), 16);
    } else {
        const __m256i sign = are_less(values, zero, QRT_I64);
        const __m256i size = from_doubles(_mm256_and_si256(values, _mm256_set1_epi64x(INT64_MAX)));
        store_bytes(y, _mm256_sub_epi64(_mm256_xor_si256(size, sign), sign), 32);
    }
}

INLINE void cast_eight(const char *x, char *y, qrt_elem from, qrt_elem to)
{
    if (to == QRT_F64) {
        store_bytes(y, widen_to_doubles(x, 0, from), 32);
        store_bytes(y + 32, widen_to_doubles(x, 1, from), 32);
    } else if (from == QRT_F64 && to > QRT_F64) {
        cut_doubles(x, y, to);
        cut_doubles(x + 32, y + qrt_elem_bits(to) / 2, to);
    } else if (from <= QRT_F64 && to <= QRT_F64) {
        store_floats(y, load_floats(x, from), to, 8);
    } else if (to == QRT_B8) {
        store_bytes(y, to_bools(complement(are_zero(x, from)), 4), 8);
    } else if (from == QRT_I64 && to == QRT_I64) {
        memmove(y, x, 64);
    } else if (((from == QRT_I64 && to == QRT_F32) || (from == QRT_F32 && to == QRT_I64)) &&
               !fit_int32(x, from)) {
        cast_singly(x, y, from);
    } else if (to == QRT_I64) {
        const __m256i values = load_integers(x, from);
        store_bytes(y, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(values)), 32);
        store_bytes(y + 32, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(values, 1)), 32);
    } else {
        const __m256i values = load_integers(x, from);
        store_bytes(y, to == QRT_F32 ? BITS(_mm256_cvtepi32_ps(values)) : values, 32);
    }
}

INLINE void cast_vectors(const char *x, char *y, size_t count, qrt_elem from, qrt_elem to)
{
    const size_t in_size = qrt_elem_bits(from) / 8, out_size = qrt_elem_bits(to) / 8;
    for (size_t i = 0; i < count; i += 8)
        cast_eight(x + i * in_size, y + i * out_size, from, to);
}

/* clang-format off */
#define FROM(X, type) X(type, F32) X(type, F64) X(type, I32) X(type, I64) X(type, B8)
#define EVERY_CAST(X) \
    X(F32, F16) X(F32, BF16) X(F16, F32) X(BF16, F32) FROM(X, F64) \
    FROM(X, F32) FROM(X, I32) FROM(X, I64) FROM(X, U8) FROM(X, I8) FROM(X, B8)
/* clang-format on */

#define KERNEL(from, to)                                                                           \
    static void cast_##from##_##to(const char *x, char *y, size_t count)                           \
    {                                                                                              \
        cast_vectors(x, y, count, QRT_##from, QRT_##to);                                           \
    }
#define KERNEL_ENTRY(from, to) [QRT_##from][QRT_##to] = cast_##from##_##to,
EVERY_CAST(KERNEL)

void qrt_cast_vector(const void *cast_args, size_t begin, size_t end)
{
    static void (*const kernels[][QRT_B8 + 1])(const char *, char *,
                                               size_t) = {EVERY_CAST(KERNEL_ENTRY)};
    const qrt_cast_args *a = cast_args;
    const size_t in_size = qrt_elem_bits(a->from) / 8, out_size = qrt_elem_bits(a->to) / 8;
    const size_t left = (end - begin) % 8, last = end - left;
    const char *x = a->x;
    char *y = a->y;
    kernels[a->from][a->to](x + begin * in_size, y + begin * out_size, last - begin);
    if (!left)
        return;
    _Alignas(8) char in[64] = {0}, out[64];
    memcpy(in, x + last * in_size, left * in_size);
    kernels[a->from][a->to](in, out, 8);
    memcpy(y + last * out_size, out, left * out_size);
}
