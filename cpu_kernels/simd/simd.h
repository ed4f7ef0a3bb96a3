/* Vectors as wide as the instruction set has, for the microkernels. C's operators work on them, and
 * a cast between the two types keeps the bits. Each instruction set's header defines:
 *
 * SIMD_BYTES, SIMD_REGISTERS
 * SIMD_SIGNED_CODES       whether simd_dot_bytes() takes int8 codes, and not uint8
 * SIMD_OPAQUE             OPAQUE for a vector
 * simd_load_first         the first `count` floats and then zeros, without touching more
 * simd_fma, simd_round    rounding once, and to the nearest int32 with ties to even
 * simd_load_codes         a byte for each lane, widened
 * simd_load_shorts        `count` bytes, widened to int16: a vector's worth, or 16; x86 only
 * simd_store_chunk        the first or second 32 bytes; x86 only
 * simd_store_first        the first `count` bytes
 * simd_store_quarters     one or two quarters of a vector
 * simd_min_float, simd_max_float   which give the second operand if either is NaN or both are zero
 * simd_max_signed, simd_max_unsigned, simd_max_bytes
 * simd_max_neighbours     the unsigned greater of each two lanes, first of `a` and then of `b`
 * simd_narrow             four vectors of int32, plus a zero point, saturated to uint8 in order
 * simd_load_word          four bytes that every lane of a product below shares
 * simd_fma_word           sums + word * weights, in floats
 * simd_dot_pairs_word     sums + the products of the word's two int16 and each lane's; x86 only
 * simd_dot_bytes_word     sums + the products of the word's four codes and each lane's four int8
 * simd_dot_bytes          the same, with codes of its own for each lane
 * simd_zip_bytes, simd_zip_pairs   interleave the low or high halves of each 16 bytes
 * simd_zip_words, simd_zip_doubles the same, four and eight bytes at a time
 * simd_load_quads         each 16 bytes of the vector from `stride` bytes after the last
 * simd_not_at_most        a bit for each lane where a > b, or either is NaN
 * simd_order_quarters     puts four vectors that were zipped twice back in the order of the bytes
 */
#ifndef QRT_CPU_KERNELS_SIMD_SIMD_H
#define QRT_CPU_KERNELS_SIMD_SIMD_H

#include "cpu_kernels/simd/compiler.h"

#if defined(__aarch64__)
#include "cpu_kernels/simd/neon.h"
#elif defined(SIMD_AVX512)
#include "cpu_kernels/simd/avx512.h"
#else
#include "cpu_kernels/simd/avx2.h"
#endif

/* The file for plain AVX2 sets this to 0. */
#ifndef SIMD_HAS_BYTE_DOTS
#define SIMD_HAS_BYTE_DOTS 1
#endif

#define SIMD_LANES (SIMD_BYTES / 4)

INLINE simd_int simd_load(const void *at)
{
    simd_int value;
    memcpy(&value, at, sizeof value);
    return value;
}

INLINE void simd_store(void *at, simd_int value)
{
    memcpy(at, &value, sizeof value);
}

INLINE simd_int simd_splat(uint32_t value)
{
    return (simd_int){0} + value;
}

INLINE simd_float simd_splat_float(float value)
{
    return value - (simd_float){0};
}

INLINE simd_int simd_shift_signed(simd_int value, int right)
{
    typedef int32_t signed_lanes __attribute__((vector_size(SIMD_BYTES)));
    return (simd_int)((signed_lanes)value >> right);
}

/* Converts the lanes as signed integers. */
INLINE simd_float simd_to_float(simd_int value)
{
    typedef int32_t signed_lanes __attribute__((vector_size(SIMD_BYTES)));
    return __builtin_convertvector((signed_lanes)value, simd_float);
}

#endif
