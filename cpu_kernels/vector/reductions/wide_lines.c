/* Reductions and softmax at 256 bits. */
#include "cpu_kernels/vector/reductions/wide_lines.h"

void qrt_reduce_vector(const void *lines_args, size_t begin, size_t end)
{
    reduce_lines(lines_args, begin, end);
}

void qrt_softmax_vector(const void *lines_args, size_t begin, size_t end)
{
    softmax_lines(lines_args, begin, end);
}
