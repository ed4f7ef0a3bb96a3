/* Elementwise arithmetic on integers and on float64, the comparisons, and "where". */
#include "cpu_kernels/vector/elementwise/double_math.h"
#include "cpu_kernels/vector/elementwise/float_math.h"
#include "cpu_kernels/vector/elementwise/integer_math.h"

typedef void constants;
typedef __m256i partial;

#include "cpu_kernels/vector/elementwise/map_walk.h"

INLINE __m256i subtract(__m256i a, __m256i b, qrt_elem type)
{
    return type == QRT_I64 ? _mm256_sub_epi64(a, b) : _mm256_sub_epi32(a, b);
}

INLINE __m256i multiply(__m256i a, __m256i b, qrt_elem type)
{
    if (type != QRT_I64)
        return _mm256_mullo_epi32(a, b);
    const __m256i crossed = _mm256_add_epi64(_mm256_mul_epu32(_mm256_srli_epi64(a, 32), b),
                                             _mm256_mul_epu32(a, _mm256_srli_epi64(b, 32)));
    return _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64(crossed, 32));
}

/* Below 2^53, a float64 quotient never rounds across an integer. */
INLINE __m128i divide_narrow(__m128i a, __m128i b)
{
    return _mm256_cvttpd_epi32(
        _mm256_floor_pd(_mm256_div_pd(_mm256_cvtepi32_pd(a), _mm256_cvtepi32_pd(b))));
}

static __m256i divide_singly(__m256i a, __m256i b)
{
    for (int i = 0; i < 4; i++) {
        const int64_t top = LANE(a, i), bottom = LANE(b, i);
        if (bottom == 0 || bottom == -1) /* Either could trap. */
            LANE(a, i) = (int64_t) - (uint64_t)top;
        else
            LANE(a, i) = top / bottom - (top % bottom != 0 && (top ^ bottom) < 0);
    }
    return a;
}

INLINE __m256i floor_divide(__m256i a, __m256i b, qrt_elem type)
{
    if (type == QRT_I32)
        return _mm256_set_m128i(
            divide_narrow(_mm256_extracti128_si256(a, 1), _mm256_extracti128_si256(b, 1)),
            divide_narrow(_mm256_castsi256_si128(a), _mm256_castsi256_si128(b)));
    if (!fit_doubles(a) || !fit_doubles(b))
        return divide_singly(a, b);
    return from_doubles(ON_DOUBLES(div, to_doubles(a), to_doubles(b)));
}

/* AVX2 shifts no sign into an int64, so a negative value is shifted as its complement. */
INLINE __m256i shift_right(__m256i a, __m256i counts, qrt_elem type)
{
    const __m256i sign = are_less(a, _mm256_setzero_si256(), type), x = _mm256_xor_si256(a, sign);
    return _mm256_xor_si256(
        type == QRT_I64 ? _mm256_srlv_epi64(x, counts) : _mm256_srlv_epi32(x, counts), sign);
}

static __m256i divide_doubles_singly(int kind, __m256i a, __m256i b)
{
    double tops[4], bottoms[4];
    store_bytes(tops, a, 32);
    store_bytes(bottoms, b, 32);
    for (int i = 0; i < 4; i++) {
        const double top = tops[i], bottom = bottoms[i], rest = fmod(top, bottom);
        const bool steps_down = rest != 0 && (rest < 0) != (bottom < 0);
        const double whole = rint((top - rest) / bottom) - steps_down;
        if (kind == QRT_FN_REMAINDER)
            tops[i] = rest + (steps_down ? bottom : 0);
        else
            tops[i] = bottom == 0 ? top / bottom : whole == 0 ? copysign(0, top / bottom) : whole;
    }
    return load_256(tops);
}

INLINE __m256i rest_of(__m256i a, __m256i whole, __m256i b)
{
    return _mm256_castpd_si256(_mm256_fnmadd_pd(DOUBLES(whole), DOUBLES(b), DOUBLES(a)));
}

/* A small quotient is too great by one at most, where the division rounded up to an integer. The
 * sign of the exact rest shows that. */
INLINE __m256i divide_doubles(int kind, __m256i a, __m256i b)
{
    __m256i whole = _mm256_castpd_si256(_mm256_floor_pd(DOUBLES(ON_DOUBLES(div, a, b))));
    if (!are_all_below(whole, 0x1p49) || !are_all_below(b, 0x1p900))
        return divide_doubles_singly(kind, a, b);
    const __m256i zero = _mm256_setzero_si256(), sign = _mm256_and_si256(b, splat_double(-0.0));
    const __m256i is_over = DOUBLES_ARE(_mm256_xor_si256(rest_of(a, whole, b), sign), LT, zero);
    whole = ON_DOUBLES(sub, whole, _mm256_and_si256(is_over, splat_double(1)));
    return kind == QRT_FN_REMAINDER ? ON_DOUBLES(add, rest_of(a, whole, b), zero) : whole;
}

INLINE __m256i apply_to_doubles(int kind, __m256i a, __m256i b)
{
    switch (kind) {
    case QRT_FN_ADD:
        return ON_DOUBLES(add, a, b);
    case QRT_FN_SUB:
        return ON_DOUBLES(sub, a, b);
    case QRT_FN_MUL:
        return ON_DOUBLES(mul, a, b);
    case QRT_FN_DIV:
        return ON_DOUBLES(div, a, b);
    case QRT_FN_MAXIMUM:
    case QRT_FN_MINIMUM:
        return extreme_double(kind == QRT_FN_MINIMUM, a, b);
    case QRT_FN_EQ:
        return DOUBLES_ARE(a, EQ, b);
    case QRT_FN_NE:
        return complement(DOUBLES_ARE(a, EQ, b));
    case QRT_FN_LT:
        return DOUBLES_ARE(a, LT, b);
    case QRT_FN_LE:
        return DOUBLES_ARE(a, LE, b);
    default:
        return divide_doubles(kind, a, b);
    }
}

INLINE __m256i test(int kind, qrt_elem type, __m256i a, __m256i b)
{
    if (type == QRT_F32 && (kind == QRT_FN_LT || kind == QRT_FN_LE))
        return BITS(kind == QRT_FN_LT ? IS(FLOATS(a), LT, FLOATS(b))
                                      : IS(FLOATS(a), LE, FLOATS(b)));
    if (type == QRT_B8) { /* False becomes -1 and true 0, which keeps their order. */
        a = are_equal(a, _mm256_setzero_si256(), type);
        b = are_equal(b, _mm256_setzero_si256(), type);
    }
    const __m256i equal =
        type == QRT_F32 ? BITS(IS(FLOATS(a), EQ, FLOATS(b))) : are_equal(a, b, type);
    switch (kind) {
    case QRT_FN_EQ:
        return equal;
    case QRT_FN_NE:
        return complement(equal);
    case QRT_FN_LT:
        return are_less(a, b, type);
    case QRT_FN_LE:
        return complement(are_less(b, a, type));
    case QRT_FN_AND:
        return complement(_mm256_or_si256(a, b));
    default:
        return complement(_mm256_and_si256(a, b));
    }
}

INLINE __m256i widen_bytes(const char *at, qrt_elem type)
{
    if (type == QRT_B8)
        return load_256(at);
    return type == QRT_I64 ? _mm256_cvtepu8_epi64(_mm256_castsi256_si128(broadcast_32(at)))
                           : _mm256_cvtepu8_epi32(_mm_loadu_si64(at));
}

INLINE partial begin_step(int kind, qrt_elem type, const constants *k, __m256i a, __m256i b,
                          const char *condition)
{
    (void)k;
    if (type == QRT_F64)
        return apply_to_doubles(kind, a, b);
    switch (kind) {
    case QRT_FN_ADD:
        return add_integers(a, b, type);
    case QRT_FN_SUB:
        return subtract(a, b, type);
    case QRT_FN_MUL:
        return multiply(a, b, type);
    case QRT_FN_MAXIMUM:
    case QRT_FN_MINIMUM:
        return extreme_integer(kind == QRT_FN_MINIMUM, a, b, type);
    case QRT_FN_REMAINDER:
        return subtract(a, multiply(floor_divide(a, b, type), b, type), type);
    case QRT_FN_FLOOR_DIVIDE:
        return floor_divide(a, b, type);
    case QRT_FN_BITWISE_AND:
        return _mm256_and_si256(a, b);
    case QRT_FN_BITWISE_OR:
        return _mm256_or_si256(a, b);
    case QRT_FN_BITWISE_XOR:
        return _mm256_xor_si256(a, b);
    case QRT_FN_BITWISE_NOT:
        return complement(a);
    case QRT_FN_SHIFT_LEFT:
        return type == QRT_I64 ? _mm256_sllv_epi64(a, b) : _mm256_sllv_epi32(a, b);
    case QRT_FN_SHIFT_RIGHT:
        return shift_right(a, b, type);
    case QRT_FN_WHERE:
        return _mm256_blendv_epi8(
            a, b, are_equal(widen_bytes(condition, type), _mm256_setzero_si256(), type));
    default:
        return test(kind, type, a, b);
    }
}

INLINE __m256i finish_step(int kind, qrt_elem type, const constants *k, partial begun)
{
    (void)k;
    return kind >= QRT_FN_EQ ? to_bools(begun, bytes_of(type)) : begun;
}

INLINE void map_as(int kind, qrt_elem type, const qrt_planes *planes)
{
    const int inputs = kind == QRT_FN_WHERE ? 3 : kind == QRT_FN_BITWISE_NOT ? 1 : 2;
    walk(kind, type, kind >= QRT_FN_EQ ? QRT_B8 : type, inputs, NULL, planes);
}

/* clang-format off */
#define ARITHMETIC(X, type) \
    X(ADD, type) X(SUB, type) X(MUL, type) X(MAXIMUM, type) X(MINIMUM, type) \
    X(REMAINDER, type) X(FLOOR_DIVIDE, type)
#define BITWISE(X, type) \
    X(BITWISE_AND, type) X(BITWISE_OR, type) X(BITWISE_XOR, type) X(BITWISE_NOT, type) \
    X(SHIFT_LEFT, type) X(SHIFT_RIGHT, type)
#define COMPARISONS(X, type) X(EQ, type) X(NE, type) X(LT, type) X(LE, type)
#define EVERY_KERNEL(X) \
    ARITHMETIC(X, I32) ARITHMETIC(X, I64) ARITHMETIC(X, F64) X(DIV, F64) \
    BITWISE(X, I32) BITWISE(X, I64) COMPARISONS(X, F64) \
    COMPARISONS(X, F32) COMPARISONS(X, I32) COMPARISONS(X, I64) COMPARISONS(X, B8) \
    X(AND, B8) X(OR, B8) X(WHERE, I32) X(WHERE, I64) X(WHERE, B8)
/* clang-format on */

#define KERNEL(id, type)                                                                           \
    static void map_##id##_##type(const qrt_planes *planes)                                        \
    {                                                                                              \
        map_as(QRT_FN_##id, QRT_##type, planes);                                                   \
    }
#define KERNEL_ENTRY(id, type) [QRT_FN_##id][QRT_##type] = map_##id##_##type,
EVERY_KERNEL(KERNEL)

void qrt_map_integers_vector(const qrt_map_args *m, const qrt_planes *planes)
{
    static void (*const kernels[][QRT_B8 + 1])(const qrt_planes *) = {
        [QRT_FN_WHERE][QRT_F32] = map_WHERE_I32,
        [QRT_FN_WHERE][QRT_F64] = map_WHERE_I64,
        EVERY_KERNEL(KERNEL_ENTRY)};
    kernels[m->function][m->type](planes);
}
