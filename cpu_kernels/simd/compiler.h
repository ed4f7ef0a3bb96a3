/* Helpers of the vector kernels that are the same on every instruction set. */
#ifndef QRT_CPU_KERNELS_SIMD_COMPILER_H
#define QRT_CPU_KERNELS_SIMD_COMPILER_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For bodies that their callers specialise with constant arguments. Where the constants would not
 * fold, or each copy would be instrumented, that only makes the build take minutes. */
#if defined(__OPTIMIZE__) && !defined(QRT_SANITIZED) && !defined(QRT_EMULATE_AVX512)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#else
#define INLINE static inline
#define UNROLL
#endif

/* Hides a value from the optimiser, where it would trade one load for a shuffle or a register. */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* For the assertions of preconditions, which release builds leave out. */
INLINE bool is_aligned(const void *at, size_t bytes)
{
    return (uintptr_t)at % bytes == 0;
}

INLINE size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

INLINE size_t ceil_div(size_t value, size_t step)
{
    return (value + step - 1) / step;
}

/* Gives `bytes` that can be read: those at `at`, or near the end a copy filled up with zeros. */
INLINE const char *readable(const char *at, size_t bytes, const void *end, char *spare)
{
    const size_t left = (size_t)((const char *)end - at);
    if (__builtin_expect(bytes <= left, 1))
        return at;
    return memcpy(memset(spare, 0, bytes), at, left);
}

/* The address is a number, as it may lie outside any array, and the offset is a constant multiple
 * of 8. They are in assembly, because compilers drop a loop of nothing but __builtin_prefetch(). */
#ifdef __aarch64__
#define PREFETCH_TO_L1(at, offset) __asm__("prfm pldl1keep, [%0, %1]" : : "r"(at), "i"(offset))
#define PREFETCH_TO_L2(at, offset) __asm__("prfm pldl2keep, [%0, %1]" : : "r"(at), "i"(offset))
#else
#define PREFETCH_TO_L1(at, offset) __asm__("prefetcht0 %c1(%0)" : : "r"(at), "i"(offset))
#define PREFETCH_TO_L2(at, offset) __asm__("prefetcht1 %c1(%0)" : : "r"(at), "i"(offset))
#endif

#endif
