/* Loops that only multiply, in registers. */
#include "limits/multiply.h"

#ifdef __x86_64__

#define TWELVE(STEP)                                                                               \
    STEP(0)                                                                                        \
    STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9) STEP(10) STEP(11)

#define FUSED(n) "vfmadd231ps %%ymm12, %%ymm13, %%ymm" #n "\n\t"
#define WIDE_FUSED(n) "vfmadd231ps %%zmm12, %%zmm13, %%zmm" #n "\n\t"
#define WIDE_BYTES(n) "vpdpbusd %%zmm12, %%zmm13, %%zmm" #n "\n\t"
#define SUMMED(n)                                                                                  \
    "vpmaddwd %%ymm12, %%ymm13, %%ymm14\n\tvpaddd %%ymm14, %%ymm" #n ", %%ymm" #n "\n\t"

#define REPEAT(STEP, count)                                                                        \
    __asm__ volatile("vzeroall\n1:\n\t" TWELVE(STEP) TWELVE(STEP) "dec %0\n\tjnz 1b\n\tvzeroupper" \
                     : "+r"(count)                                                                 \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

bool can_multiply(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

void multiply_in_registers(size_t products, qrt_limits_products kind)
{
    const bool is_float = kind == QRT_LIMITS_FLOAT, is_wide = __builtin_cpu_supports("avx512vnni");
    const size_t lanes = is_wide ? (is_float ? 16 : 64) : (is_float ? 8 : 16);
    size_t rounds = products / (24 * lanes) + 1;
    if (is_wide && is_float)
        REPEAT(WIDE_FUSED, rounds);
    else if (is_wide)
        REPEAT(WIDE_BYTES, rounds);
    else if (is_float)
        REPEAT(FUSED, rounds);
    else
        REPEAT(SUMMED, rounds);
}

#else

bool can_multiply(void)
{
    return false;
}

void multiply_in_registers(size_t products, qrt_limits_products kind)
{
    (void)products;
    (void)kind;
}

#endif
