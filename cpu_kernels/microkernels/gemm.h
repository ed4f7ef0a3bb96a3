/* The GEMM microkernel, for a qrt_gemm_job. A tile of accumulators stays in registers over the
 * whole depth, which is counted in words of four bytes. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_GEMM_H
#define QRT_CPU_KERNELS_MICROKERNELS_GEMM_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

#define PANEL_BYTES (4 * QRT_PANEL)
#define PANEL_VECTORS (PANEL_BYTES / SIMD_BYTES)
/* Three quarters of the registers hold sums, which leaves enough for the operands. */
#define TILE_SUMS ((size_t)SIMD_REGISTERS * 3 / 4)
#define TILE_PANELS (TILE_SUMS / QRT_TILE_ROWS / PANEL_VECTORS)
#define MAX_PANELS ((size_t)4)

typedef struct tile {
    const char *x, *weights, *start;
    char *sums;
    uintptr_t ahead; /* One cache line from here on is prefetched for each word. */
} tile;

INLINE simd_int multiply_add_word(qrt_word_format format, simd_int sums, simd_int word,
                                  simd_int weights)
{
#ifdef __x86_64__
    if (format == QRT_WORD_PAIR)
        return simd_dot_pairs_word(sums, word, weights);
#endif
    return format == QRT_WORD_FLOAT ? simd_fma_word(sums, word, weights)
                                    : simd_dot_bytes_word(sums, word, weights);
}

INLINE simd_int load_weights(const char *weights, size_t panel_stride, size_t vector)
{
    return simd_load(weights + vector / PANEL_VECTORS * panel_stride +
                     vector % PANEL_VECTORS * SIMD_BYTES);
}

/* The smaller of the two operands is held in registers, and the other passes through one. */
INLINE void multiply_word(simd_int *sums, const char *x, size_t row_stride, const char *weights,
                          size_t panel_stride, qrt_word_format format, size_t rows, size_t vectors)
{
    const bool holds_rows = rows < vectors;
    simd_int held[QRT_TILE_ROWS];
    UNROLL
    for (size_t i = 0; i < min_size(rows, vectors); i++)
        held[i] = holds_rows ? simd_load_word(x + i * row_stride)
                             : load_weights(weights, panel_stride, i);
    UNROLL
    for (size_t j = 0; j < max_size(rows, vectors); j++) {
        const simd_int passing = holds_rows ? load_weights(weights, panel_stride, j)
                                            : simd_load_word(x + j * row_stride);
        UNROLL
        for (size_t i = 0; i < min_size(rows, vectors); i++) {
            simd_int *sum = sums + (holds_rows ? i * vectors + j : j * vectors + i);
            *sum = holds_rows ? multiply_add_word(format, *sum, held[i], passing)
                              : multiply_add_word(format, *sum, passing, held[i]);
        }
    }
}

INLINE void multiply_tile(const qrt_gemm_job *job, const tile *t, qrt_word_format format,
                          size_t rows, size_t panels)
{
    const size_t vectors = panels * PANEL_VECTORS;
    const size_t row_stride = job->row_stride, panel_stride = job->panel_stride;
    simd_int sums[TILE_SUMS];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = simd_splat(0);
    if (t->start) {
        UNROLL
        for (size_t i = 0; i < rows * vectors; i++)
            sums[i] =
                simd_load(t->start + i / vectors * job->start_stride + i % vectors * SIMD_BYTES);
    }
    const char *x = t->x, *weights = t->weights;
    uintptr_t ahead = t->ahead;
    for (size_t left = job->words, run; left; left -= run) {
        run = format == QRT_WORD_PAIR ? min_size(left, job->run_words) : left;
        const char *const end = x + 4 * run;
        do {
            if (rows > 2)
                PREFETCH_TO_L2(ahead, 0);
            multiply_word(sums, x, row_stride, weights, panel_stride, format, rows, vectors);
            x += 4;
            weights += PANEL_BYTES;
            ahead += PANEL_BYTES;
            OPAQUE(x); /* Otherwise each row and panel gets its own pointer. */
            OPAQUE(weights);
        } while (x != end);
        x += left > run ? job->run_gap : 0;
    }
    char *const out = t->sums;
    const size_t sums_stride = job->sums_stride;
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        simd_store(out + i / vectors * sums_stride + i % vectors * SIMD_BYTES, sums[i]);
}

/* One or two rows take more panels, for enough independent sums to hide the latency. */
INLINE size_t most_panels(size_t rows)
{
    return rows > 2 ? TILE_PANELS : min_size(TILE_SUMS / rows / PANEL_VECTORS / 2 * 2, MAX_PANELS);
}

INLINE void multiply_panels(const qrt_gemm_job *job, const tile *t, qrt_word_format format,
                            size_t rows, size_t panels)
{
    if (most_panels(rows) >= 4 && panels == 4)
        multiply_tile(job, t, format, rows, 4);
    else if (most_panels(rows) >= 3 && panels == 3)
        multiply_tile(job, t, format, rows, 3);
    else if (most_panels(rows) >= 2 && panels == 2)
        multiply_tile(job, t, format, rows, 2);
    else
        multiply_tile(job, t, format, rows, 1);
}

INLINE void multiply_rows(const qrt_gemm_job *job, const tile *t, qrt_word_format format,
                          size_t rows, size_t panels)
{
    if (rows == 6)
        multiply_panels(job, t, format, 6, panels);
    else if (rows == 5)
        multiply_panels(job, t, format, 5, panels);
    else if (rows == 4)
        multiply_panels(job, t, format, 4, panels);
    else if (rows == 3)
        multiply_panels(job, t, format, 3, panels);
    else if (rows == 2)
        multiply_panels(job, t, format, 2, panels);
    else
        multiply_panels(job, t, format, 1, panels);
}

/* A tile of few rows stalls on loading weights, so the last two tiles share their rows evenly if
 * they can. */
INLINE size_t next_tile_rows(size_t left, bool evenly_apart)
{
    if (left <= QRT_TILE_ROWS)
        return left;
    return evenly_apart && left < 2 * QRT_TILE_ROWS ? (left + 1) / 2 : QRT_TILE_ROWS;
}

INLINE void multiply(const qrt_gemm_job *job, qrt_word_format format)
{
    assert(job->words > 0);
    assert(format != QRT_WORD_PAIR || job->run_words > 0);
    const bool evenly_apart = format != QRT_WORD_PAIR;
    const size_t step = job->rows == 1   ? most_panels(1)
                        : job->rows == 2 ? most_panels(2)
                                         : TILE_PANELS;
    for (size_t panel = 0; panel < job->panels; panel += step) {
        const size_t panels = min_size(step, job->panels - panel);
        tile t = {.weights = job->weights + panel * job->panel_stride};
        /* Each of the first tiles prefetches one of the next panels. */
        const uintptr_t next = panel + step < job->panels
                                   ? (uintptr_t)t.weights + step * job->panel_stride
                                   : job->next_weights;
        for (size_t row = 0, rows, i = 0; row < job->rows; row += rows, i++) {
            rows = next_tile_rows(job->rows - row, evenly_apart);
            t.x = job->x + (evenly_apart ? row * job->row_stride : i * job->tile_stride);
            t.start =
                job->start ? job->start + row * job->start_stride + panel * PANEL_BYTES : NULL;
            t.sums = job->sums + row * job->sums_stride + panel * PANEL_BYTES;
            t.ahead = next && i < panels ? next + i * job->panel_stride : (uintptr_t)t.weights;
            multiply_rows(job, &t, format, rows, panels);
        }
    }
}

static void multiply_floats(const qrt_gemm_job *job)
{
    multiply(job, QRT_WORD_FLOAT);
}

static void multiply_bytes(const qrt_gemm_job *job)
{
    multiply(job, QRT_WORD_BYTES);
}

#ifdef __x86_64__
static void multiply_pairs(const qrt_gemm_job *job)
{
    multiply(job, QRT_WORD_PAIR);
}
#else
#define multiply_pairs NULL
#endif

#endif
