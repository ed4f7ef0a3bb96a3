/* The oracle of bmm. */
#include "cpu_kernels/bmm.h"

#include <math.h>

static float element(const qrt_bmm_operand *of, size_t batch, size_t outer, size_t depth)
{
    return of->data[(ptrdiff_t)batch * of->batch + (ptrdiff_t)outer * of->outer +
                    (ptrdiff_t)depth * of->depth];
}

void qrt_bmm_scalar(const qrt_bmm_args *args)
{
    for (size_t i = 0; i < args->batch; i++)
        for (size_t m = 0; m < args->rows; m++)
            for (size_t n = 0; n < args->columns; n++) {
                float sum = 0;
                for (size_t k = 0; k < args->depth; k++)
                    sum = fmaf(element(&args->a, i, m, k), element(&args->b, i, n, k), sum);
                args->y[i * args->y_batch + m * args->y_row + n] = sum;
            }
}
