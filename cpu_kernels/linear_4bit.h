/* One run of a linear layer with 4-bit weights. See docs/4-bit-layers.md. */
#ifndef QRT_CPU_KERNELS_LINEAR_4BIT_H
#define QRT_CPU_KERNELS_LINEAR_4BIT_H

#include "cpu_kernels/kernels.h"

typedef struct qrt_4bit_args {
    const float *x, *residual; /* The second may be NULL. */
    float *y;
    const void *weights; /* As they were given for the oracle, and in strips for the others. */
    const float *bias, *input_scale, *input_shift; /* The last two may be NULL. 64 zeros follow. */
    size_t rows, inputs, outputs, groups, group_size;
    bool relu;
    char *coded; /* qrt_4bit_coded_pitch() bytes for each row. */
} qrt_4bit_args;

/* Bytes between quantized rows. Each group of a row becomes its int8 codes, their scale, and the
 * scale times the sum of the codes. */
static inline size_t qrt_4bit_coded_pitch(const qrt_4bit_args *args)
{
    return (args->groups * (args->group_size + 8) + 127) / 64 * 64 | 64;
}

typedef struct qrt_4bit_kernel {
    size_t strip_width;
    qrt_range_kernel quantize_rows;
    /* Over units of one strip and up to QRT_4BIT_BLOCK_ROWS rows. Neighbours share their rows. */
    qrt_range_kernel multiply;
} qrt_4bit_kernel;

#define QRT_4BIT_BLOCK_ROWS ((size_t)64)

/* Computes rows [begin, end). */
void qrt_linear_4bit_scalar(const void *args, size_t begin, size_t end);

#endif
