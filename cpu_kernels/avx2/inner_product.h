/* A GEMM microkernel on Winograd's inner product, which halves the multiplications:
 *
 *     x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1
 *
 * The last two terms depend on the row or on the column alone. The caller subtracts these row terms
 * and column terms. The sum of an input and a weight must fit int16. */
#ifndef QRT_CPU_KERNELS_AVX2_INNER_PRODUCT_H
#define QRT_CPU_KERNELS_AVX2_INNER_PRODUCT_H

#include "cpu_kernels/avx2/parts.h"

/* This microkernel's MR. Its input is packed in row tiles of [chunk][INNER_MR][CHUNK_WORDS]. */
#define INNER_MR ((size_t)4)

/* Accumulates the negated row term in the even lanes. */
INLINE __m256i subtract_row_term(__m256i terms, __m256i chunk)
{
    return _mm256_sub_epi32(terms, _mm256_madd_epi16(chunk, _mm256_srli_epi64(chunk, 32)));
}

/* In assembly, because the order and the registers decide the speed. The sums are operands 0 to 7,
 * two words of weights are in ymm8 to ymm11, and the other registers are temporaries. */
/* clang-format off */
#define ROW(pair, row, low, high) \
    "vpbroadcastd 32*" #row "+8*" #pair "(%[x]), %%ymm12\n\t" \
    "vpbroadcastd 32*" #row "+8*" #pair "+4(%[x]), %%ymm13\n\t" \
    "vpaddw %%ymm8, %%ymm13, %%ymm14\n\t" \
    "vpaddw %%ymm10, %%ymm12, %%ymm15\n\t" \
    "vpmaddwd %%ymm14, %%ymm15, %%ymm14\n\t" \
    "vpaddd %%ymm14, %" #low ", %" #low "\n\t" \
    "vpaddw %%ymm9, %%ymm13, %%ymm13\n\t" \
    "vpaddw %%ymm11, %%ymm12, %%ymm12\n\t" \
    "vpmaddwd %%ymm12, %%ymm13, %%ymm12\n\t" \
    "vpaddd %%ymm12, %" #high ", %" #high "\n\t"
#define PAIR(pair) \
    "vmovdqa 128*" #pair "(%[w]), %%ymm8\n\t" \
    "vmovdqa 128*" #pair "+32(%[w]), %%ymm9\n\t" \
    "vmovdqa 128*" #pair "+64(%[w]), %%ymm10\n\t" \
    "vmovdqa 128*" #pair "+96(%[w]), %%ymm11\n\t" \
    ROW(pair, 0, 0, 1) ROW(pair, 1, 2, 3) ROW(pair, 2, 4, 5) ROW(pair, 3, 6, 7)
#define HALF_CHUNK(line, first, second) \
    __asm__ volatile("prefetcht1 64*" #line "(%[ahead])\n\t" PAIR(first) PAIR(second) \
                     : "+x"(s0), "+x"(s1), "+x"(s2), "+x"(s3), \
                       "+x"(s4), "+x"(s5), "+x"(s6), "+x"(s7) \
                     : [x] "r"(x), [w] "r"(w), [ahead] "r"(ahead->at) \
                     : "memory", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
/* clang-format on */

typedef struct prefetcher {
    uintptr_t at; /* May lie past the weights. */
    size_t step;
} prefetcher;

/* Multiplies one row tile by one panel. `start` holds the initial sums: [row][2]. */
INLINE void multiply_row_tile(const __m256i start[8], const __m256i *x, const __m256i *w,
                              size_t chunks, __m256i *out, size_t out_stride, prefetcher *ahead)
{
    __m256i s0 = start[0], s1 = start[1], s2 = start[2], s3 = start[3];
    __m256i s4 = start[4], s5 = start[5], s6 = start[6], s7 = start[7];
    for (; chunks; chunks--, x += INNER_MR, w += 2 * CHUNK_WORDS, ahead->at += ahead->step) {
        HALF_CHUNK(0, 0, 1);
        HALF_CHUNK(1, 2, 3);
    }
    const __m256i sums[] = {s0, s1, s2, s3, s4, s5, s6, s7};
    UNROLL
    for (size_t i = 0; i < 2 * INNER_MR; i++)
        out[i / 2 * out_stride + i % 2] = sums[i];
}

#endif
