/* The innermost loops of linear and convolution layers, which each instruction set compiles at its
 * own width. The drivers in vector/dense/ block and pack for them. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_H
#define QRT_CPU_KERNELS_MICROKERNELS_H

#include "cpu_kernels/dense.h"
#include "cpu_kernels/linear_4bit.h"
#include "cpu_kernels/scan.h"

/* A GEMM's depth (K) is counted in words of four bytes, which hold one of these. */
typedef enum qrt_word_format {
    QRT_WORD_FLOAT,
    QRT_WORD_BYTES, /* Four codes, or four int8 weights. */
    QRT_WORD_PAIR,  /* Two int16. */
    QRT_WORD_FORMATS
} qrt_word_format;

/* Packed weights lie in panels of [word][QRT_PANEL outputs]. QRT_TILE_ROWS is the GEMM's MR. */
#define QRT_PANEL ((size_t)16)
#define QRT_TILE_ROWS ((size_t)6)

/* One GEMM: sums[row][column] = start + rows * panels. Integers wrap on overflow. Strides are in
 * bytes. */
typedef struct qrt_gemm_job {
    const char *x, *weights;
    size_t rows, words, panels;
    size_t row_stride, tile_stride; /* Between rows, and between tiles of QRT_TILE_ROWS rows. */
    size_t run_words, run_gap; /* A row's words lie in runs of this length, with gaps between. */
    size_t panel_stride;
    const char *start; /* NULL means zeros. It may be the sums. */
    char *sums;
    size_t start_stride, sums_stride;
    /* The next `panels` panels, to prefetch, or 0. They may lie past the weights. */
    uintptr_t next_weights;
} qrt_gemm_job;

/* 8-bit depthwise convolution takes a strip of this many channels at a step. */
#define QRT_STRIP_LANES ((size_t)32)

/* One row of a depthwise convolution's output, for one strip. A step is QRT_STRIP_LANES values. */
typedef struct qrt_tap_line {
    /* An indirection buffer: the first step's input for each tap, and one more readable pointer. */
    const char *const *taps;
    size_t tap_count, steps;
    const void *weights;
    int32_t *sums; /* [step][QRT_STRIP_LANES]. One more step may be read and written. */
} qrt_tap_line;

typedef struct qrt_depthwise_kernel {
    size_t (*strip_bytes)(size_t taps); /* Bytes of a strip's packed weights: a multiple of 64. */
    void (*put_weight)(void *zeroed_strip, size_t lane, size_t tap, int weight);
    void (*convolve)(const qrt_tap_line *line, int32_t zero_point);
} qrt_depthwise_kernel;

/* The methods that read windows in place compute this many neighbouring pixels at once. */
#define QRT_WINDOW_TILE ((size_t)7)

/* One row of a float depthwise convolution's output, for channels [first, end). */
typedef struct qrt_float_line {
    /* An indirection buffer: each pixel under the kernel's top row, for whole tiles of outputs. The
     * pixels under its next row are `row_step` pointers on. */
    const char *const *pixels;
    size_t row_step;
    size_t height, width, stride, dilation; /* Of the kernel. The last two are along the row. */
    size_t outputs, first, end;
    const float *weights;
    const float *alpha, *beta; /* With no `alpha`, the plain sums are stored. */
    float floor;
    float *out; /* Channel `first` of the first output. */
    size_t out_stride;
} qrt_float_line;

typedef struct qrt_float_depthwise_kernel {
    size_t lanes; /* The weights lie as [channel / lanes][tap][lanes]. */
    void (*convolve)(const qrt_float_line *line);
} qrt_float_depthwise_kernel;

/* The input under one output tile of Winograd's convolution, in chunks of 16 channels. */
typedef struct qrt_winograd_patch {
    const char *const *pixels; /* Row by row. Each can be read in whole chunks. */
    size_t chunks;
    bool is_signed;
    int32_t zero_point;
    char *to; /* Takes each chunk of each position as int16. The steps are in bytes. */
    size_t chunk_step, position_step;
} qrt_winograd_patch;

#define QRT_WINOGRAD_STRIP ((size_t)32)

/* `side` is that of the output tile: 4, or with no byte dot products also 2. */
typedef struct qrt_winograd_kernel {
    void (*transform_patch)(const qrt_winograd_patch *patch, size_t side);
    /* From int32 [position][QRT_WINOGRAD_STRIP] to the true sums, as [pixel][QRT_WINOGRAD_STRIP].
     */
    void (*transform_tile)(const void *sums, size_t columns, void *tile, size_t side);
} qrt_winograd_kernel;

/* Sums of output channels [column, column + columns), for a rectangle of output pixels. The sums
 * can be read up to a multiple of 16 columns. */
typedef struct qrt_sum_block {
    const int32_t *sums;
    size_t pixel_stride, line_stride; /* Between the sums of pixels and of image rows. */
    size_t first_pixel, height, width;
    size_t column, columns;
} qrt_sum_block;

/* Rows of floats times rows of weights, with sums in lanes. Strides are in floats. */
typedef struct qrt_dot_job {
    const float *x, *weights; /* The weights are filled up with zeros to whole steps of lanes. */
    float *sums;              /* [rows][outputs] */
    size_t rows, outputs, depth, row_stride, weight_stride;
} qrt_dot_job;

typedef struct qrt_microkernels {
    /* The method for a layer that is a matrix product. */
    qrt_dense_choice (*choose_product)(const qrt_dense_args *args);
    /* NULL for the formats that no method of this instruction set uses. */
    void (*multiply[QRT_WORD_FORMATS])(const qrt_gemm_job *job);
    void (*dot_rows)(const qrt_dot_job *job);
    bool signed_codes;              /* The kernels take int8 codes, and not uint8. */
    qrt_range_kernel quantize_rows; /* Takes a qrt_coded_rows. */
    /* The epilogue: scales the sums, adds the bias and the residual, and stores the output. */
    void (*finish)(const qrt_dense_args *args, const qrt_sum_block *block);
    qrt_range_kernel advance_cells; /* Takes a qrt_cell_args. */
    qrt_depthwise_kernel depthwise;
    qrt_float_depthwise_kernel depthwise_floats;
    qrt_winograd_kernel winograd; /* x86 only. */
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
qrt_dense_choice qrt_dense_choose_avx512(const qrt_dense_args *args);

/* Where the float rows of a dynamic layer are quantized to. */
typedef struct qrt_coded_rows {
    const qrt_dense_args *layer;
    size_t first, count; /* Among the layer's rows. */
    void *memory;        /* qrt_coded_rows_bytes(), aligned to 64. */
} qrt_coded_rows;

/* Bytes between quantized rows. An odd number of cache lines avoids set conflicts. */
static inline size_t qrt_coded_pitch(const qrt_dense_args *layer)
{
    return (layer->inputs + 63) / 64 * 64 | 64;
}

/* `memory` holds the codes, padding that kernels may read, and then each row's qparams. */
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
