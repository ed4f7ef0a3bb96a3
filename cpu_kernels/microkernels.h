/* The innermost loops of linear and convolution layers, which each instruction set compiles at its
 * own width. The drivers in vector/dense/ block and pack for them. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_H
#define QRT_CPU_KERNELS_MICROKERNELS_H

#include "cpu_kernels/dense.h"
#include "cpu_kernels/linear_4bit.h"
#include "cpu_kernels/scan.h"

/* A product is counted in words of four bytes, which hold one of these. */
typedef enum qrt_word_format {
    QRT_WORD_FLOAT,
    QRT_WORD_BYTES, /* Four codes, or four int8 weights. */
    QRT_WORD_PAIR,  /* Two int16. */
    QRT_WORD_FORMATS
} qrt_word_format;

/* Packed weights lie in panels of [word][QRT_PANEL outputs]. */
#define QRT_PANEL ((size_t)16)
#define QRT_TILE_ROWS ((size_t)6)

/* sums[row][column] = start + rows * panels. Integers wrap round. Strides are in bytes. */
typedef struct qrt_gemm_job {
    const char *x, *weights;
    size_t rows, words, panels;
    size_t row_stride, tile_stride; /* The second is for QRT_TILE_ROWS rows. */
    size_t run_words, run_gap; /* A row's words lie in runs of this length, with gaps between. */
    size_t panel_stride;
    const char *start; /* NULL means zeros. It may be the sums. */
    char *sums;
    size_t start_stride, sums_stride;
    /* As many panels to fetch meanwhile, which may lie past the weights; or 0. */
    uintptr_t next_weights;
} qrt_gemm_job;

/* Depthwise convolution takes a strip of this many channels at a step. */
#define QRT_STRIP_LANES ((size_t)32)

typedef struct qrt_tap_line {
    const char *const *taps; /* What the first step reads, and one more that may be read. */
    size_t tap_count, steps;
    const void *weights;
    int32_t *sums; /* [step][QRT_STRIP_LANES]. One more step may be read and written. */
} qrt_tap_line;

typedef struct qrt_depthwise_kernel {
    size_t (*strip_bytes)(size_t taps); /* Of a strip's packed weights: a multiple of 64. */
    void (*put_weight)(void *zeroed_strip, size_t lane, size_t tap, int weight);
    void (*convolve)(const qrt_tap_line *line, int32_t zero_point);
} qrt_depthwise_kernel;

/* Sums of output channels [column, column + columns), for a rectangle of output pixels. The sums
 * can be read up to a multiple of 16 columns. */
typedef struct qrt_sum_block {
    const int32_t *sums;
    size_t pixel_stride, line_stride; /* Of the sums, in words. */
    size_t first_pixel, height, width;
    size_t column, columns;
} qrt_sum_block;

typedef struct qrt_microkernels {
    /* The method for a layer that is a matrix product. */
    qrt_dense_choice (*choose_product)(const qrt_dense_args *args);
    /* NULL for the formats that no method of this instruction set uses. */
    void (*multiply[QRT_WORD_FORMATS])(const qrt_gemm_job *job);
    bool signed_codes;              /* The kernels take int8 codes, and not uint8. */
    qrt_range_kernel quantize_rows; /* Of a qrt_coded_rows. */
    /* Scales the sums, adds the bias and the residual, and stores the output. */
    void (*finish)(const qrt_dense_args *args, const qrt_sum_block *block);
    qrt_range_kernel advance_cells; /* Of a qrt_cell_args. */
    qrt_depthwise_kernel depthwise;
    /* Its weights lie as [tap][QRT_STRIP_LANES]. */
    void (*depthwise_floats)(const qrt_tap_line *line);
    qrt_scan_kernel scan;
    qrt_4bit_kernel linear_4bit;
} qrt_microkernels;

extern const qrt_microkernels qrt_microkernels_avx2, qrt_microkernels_avx_vnni,
    qrt_microkernels_avx512_vnni, qrt_microkernels_neon, qrt_microkernels_neon_dot,
    qrt_microkernels_neon_i8mm;

/* For `choose_product`. */
qrt_dense_choice qrt_dense_choose_gemm(const qrt_dense_args *args);
qrt_dense_choice qrt_dense_choose_avx2(const qrt_dense_args *args);
qrt_dense_choice qrt_dense_choose_vnni(const qrt_dense_args *args);

/* Where the float rows of a dynamic layer are quantized to. */
typedef struct qrt_coded_rows {
    const qrt_dense_args *layer;
    size_t first, count; /* Among the layer's rows. */
    void *memory;        /* qrt_coded_rows_bytes(), aligned to 64. */
} qrt_coded_rows;

/* An odd number of cache lines spreads the rows over the cache's sets. */
static inline size_t qrt_coded_pitch(const qrt_dense_args *layer)
{
    return (layer->inputs + 63) / 64 * 64 | 64;
}

/* The codes, a line that kernels may read past them, and each row's coding. */
static inline qrt_row_coding *qrt_codings_of(const qrt_coded_rows *rows)
{
    return (qrt_row_coding *)((char *)rows->memory + rows->count * qrt_coded_pitch(rows->layer) +
                              128);
}

static inline size_t qrt_coded_rows_bytes(const qrt_dense_args *layer, size_t count)
{
    return count * qrt_coded_pitch(layer) + 128 + (count * sizeof(qrt_row_coding) + 63) / 64 * 64;
}

/* The layer that computes these rows from their codes. */
qrt_dense_args qrt_dense_over_codes(const qrt_coded_rows *rows);

#endif
