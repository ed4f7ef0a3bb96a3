/* What the general and the thin products of bmm share. */
#ifndef QRT_CPU_KERNELS_VECTOR_DENSE_BMM_PARTS_H
#define QRT_CPU_KERNELS_VECTOR_DENSE_BMM_PARTS_H

#include "cpu_kernels/bmm.h"
#include "cpu_kernels/vector/vectors.h"

#define PANEL QRT_BMM_PANEL
#define LINE_FLOATS 16
#define LINE_BYTES 64

INLINE const float *address(const qrt_bmm_operand *of, size_t outer, size_t depth)
{
    return of->data + (ptrdiff_t)outer * of->outer + (ptrdiff_t)depth * of->depth;
}

/* The address may lie outside any array. */
INLINE void prefetch(uintptr_t at)
{
    PREFETCH_TO_L1(at, 0);
}

/* Four steps of depth from each of eight columns, as one vector for each step. */
INLINE void load_transposed(const float *const columns[8], ptrdiff_t at, __m256 out[4])
{
    __m256 in[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        in[i] = _mm256_set_m128(_mm_loadu_ps(columns[i + 4] + at), _mm_loadu_ps(columns[i] + at));
    const __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), low23 = _mm256_unpacklo_ps(in[2], in[3]);
    const __m256 top01 = _mm256_unpackhi_ps(in[0], in[1]), top23 = _mm256_unpackhi_ps(in[2], in[3]);
    out[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    out[1] = _mm256_shuffle_ps(low01, low23, 0xEE);
    out[2] = _mm256_shuffle_ps(top01, top23, 0x44);
    out[3] = _mm256_shuffle_ps(top01, top23, 0xEE);
}

INLINE __m256 load_across(const float *const c[8], ptrdiff_t at)
{
    return _mm256_setr_ps(c[0][at], c[1][at], c[2][at], c[3][at], c[4][at], c[5][at], c[6][at],
                          c[7][at]);
}

/* Computes the first columns of one matrix, if its shape is thin, and returns how many. */
size_t qrt_bmm_thin(const qrt_bmm_args *args);

/* For a whole batch whose results are too few to fill a vector: they share it with those of the
 * next matrices. */
void qrt_bmm_across_batch(const qrt_bmm_args *args);

#endif
