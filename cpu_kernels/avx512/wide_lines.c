/* Reductions and softmax at 512 bits. */
#define SIMD_AVX512
#include "cpu_kernels/vector/reductions/wide_lines.h"
#include "cpu_kernels/avx512/kernels.h"

void qrt_reduce_avx512(const void *lines_args, size_t begin, size_t end)
{
    reduce_lines(lines_args, begin, end);
}

void qrt_softmax_avx512(const void *lines_args, size_t begin, size_t end)
{
    softmax_lines(lines_args, begin, end);
}
