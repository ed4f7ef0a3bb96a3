/* Loops that only multiply, in registers. */
#include "limits/multiply.h"

#ifdef __x86_64__

#define TWELVE(STEP)                                                                               \
    STEP(0)                                                                                        \
    STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9) STEP(10) STEP(11)

#define FUSED(n) "vfmadd231ps %%ymm12, %%ymm13, %%ymm" #n "\n\t"
#define BARE(n) "vpmaddwd %%ymm12, %%ymm13, %%ymm" #n "\n\t"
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
    size_t rounds = products / (kind == QRT_LIMITS_FLOAT ? 24 * 8 : 24 * 16) + 1;
    if (kind == QRT_LIMITS_FLOAT)
        REPEAT(FUSED, rounds);
    else if (kind == QRT_LIMITS_INT16)
        REPEAT(SUMMED, rounds);
    else
        REPEAT(BARE, rounds);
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
