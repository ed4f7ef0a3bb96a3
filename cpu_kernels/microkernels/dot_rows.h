/* Float dot products whose sums are taken in lanes, for layers with long rows and few outputs. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_DOT_ROWS_H
#define QRT_CPU_KERNELS_MICROKERNELS_DOT_ROWS_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

/* The vectors that hold one sum's lanes, and the tile of sums that fits the registers. */
#define DOT_PARTS (QRT_SUM_LANES / SIMD_LANES)
#define DOT_ROWS ((size_t)(DOT_PARTS == 1 ? 4 : 2))
#define DOT_OUTPUTS ((size_t)3)

typedef float dot_quad __attribute__((vector_size(16)));

INLINE float add_dot_lanes(const simd_float *parts)
{
    dot_quad quads[QRT_SUM_LANES / 4];
    memcpy(quads, parts, sizeof quads);
    const dot_quad last = (quads[0] + quads[2]) + (quads[1] + quads[3]);
    return (last[0] + last[2]) + (last[1] + last[3]);
}

/* Adds the products of `count` inputs from input `k`, and of zeros up to a whole step. */
INLINE void add_dot_step(const qrt_dot_job *job, size_t k, size_t count, size_t rows,
                         size_t outputs, simd_float sums[DOT_ROWS][DOT_OUTPUTS][DOT_PARTS])
{
    /* The hardware prefetcher misses the start of each row, so short ones fetch the next tile. */
    const size_t ahead = job->depth <= 1024 ? DOT_ROWS * job->row_stride : 256;
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        if (rows > 1)
            PREFETCH_TO_L1((uintptr_t)job->x + (r * job->row_stride + k + ahead) * sizeof(float),
                           0);
        UNROLL
        for (size_t part = 0; part < DOT_PARTS; part++) {
            const size_t at = min_size(part * SIMD_LANES, count);
            const float *x = job->x + r * job->row_stride + k + at;
            const simd_float values =
                count == QRT_SUM_LANES ? (simd_float)simd_load(x) : simd_load_first(x, count - at);
            UNROLL
            for (size_t o = 0; o < outputs; o++)
                sums[r][o][part] =
                    simd_fma(values,
                             (simd_float)simd_load(job->weights + o * job->weight_stride + k +
                                                   part * SIMD_LANES),
                             sums[r][o][part]);
        }
    }
}

INLINE void dot_tile(const qrt_dot_job *job, size_t rows, size_t outputs)
{
    simd_float sums[DOT_ROWS][DOT_OUTPUTS][DOT_PARTS];
    UNROLL
    for (size_t i = 0; i < rows * outputs * DOT_PARTS; i++)
        sums[i / DOT_PARTS / outputs][i / DOT_PARTS % outputs][i % DOT_PARTS] = simd_splat_float(0);
    size_t k = 0;
    for (; k + QRT_SUM_LANES <= job->depth; k += QRT_SUM_LANES)
        add_dot_step(job, k, QRT_SUM_LANES, rows, outputs, sums);
    if (k < job->depth)
        add_dot_step(job, k, job->depth % QRT_SUM_LANES, rows, outputs, sums);
    UNROLL
    for (size_t i = 0; i < rows * outputs; i++)
        job->sums[i / outputs * job->outputs + i % outputs] =
            add_dot_lanes(sums[i / outputs][i % outputs]);
}

INLINE void dot_every_output(qrt_dot_job job, size_t rows)
{
    size_t left = job.outputs;
    for (; left >= DOT_OUTPUTS; left -= DOT_OUTPUTS) {
        dot_tile(&job, rows, DOT_OUTPUTS);
        job.weights += DOT_OUTPUTS * job.weight_stride;
        job.sums += DOT_OUTPUTS;
    }
    if (left == 2)
        dot_tile(&job, rows, 2);
    else if (left == 1)
        dot_tile(&job, rows, 1);
}

static void dot_rows(const qrt_dot_job *given)
{
    qrt_dot_job job = *given;
    while (job.rows) {
        const size_t rows = job.rows >= DOT_ROWS ? DOT_ROWS : 1;
        if (rows == DOT_ROWS)
            dot_every_output(job, DOT_ROWS);
        else
            dot_every_output(job, 1);
        job.rows -= rows;
        job.x += rows * job.row_stride;
        job.sums += rows * job.outputs;
    }
}

#endif
