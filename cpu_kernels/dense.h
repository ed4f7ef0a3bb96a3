/* One run of a linear or convolution layer. See docs/dense.md. */
#ifndef QRT_CPU_KERNELS_DENSE_H
#define QRT_CPU_KERNELS_DENSE_H

#include "cpu_kernels/kernels.h"

#define QRT_SUM_LANES ((size_t)16)

typedef struct qrt_dense_axis {
    int64_t in, out, kernel, stride, padding, dilation;
} qrt_dense_axis;

/* The qparams of one row of a dynamic layer. The zero point is that of uint8. */
typedef struct qrt_row_coding {
    float scale;
    int32_t zero_point;
} qrt_row_coding;

/* Work that a layer does for its neighbours, on pixels [first, end). Either may be NULL. */
typedef struct qrt_dense_hooks {
    /* Writes the input rows of a dynamic layer, just before they are quantized. */
    void (*make_rows)(const struct qrt_dense_hooks *hooks, size_t first, size_t end);
    /* Follows the epilogue of these columns. */
    void (*finish_block)(const struct qrt_dense_hooks *hooks, size_t first, size_t end,
                         size_t column, size_t columns);
} qrt_dense_hooks;

/* Channels come last. A linear layer is one image, one pixel high, with a pixel for each row. */
typedef struct qrt_dense_args {
    const void *x, *x_end;
    const void *weights;  /* [groups][outputs][height.kernel][width.kernel][inputs] */
    const void *residual; /* NULL, or of the output's type and without gaps. */
    void *y;
    qrt_elem in_type, weight_type, out_type; /* Floats with int8 weights are quantized by rows. */
    /* Sums of the magnitudes of int8 weights: the largest over one output's weights of one sign,
     * and the sum over the whole layer. */
    int64_t greatest_sum, total;
    /* Each output's weight sum, for zero-point compensation. 64 more values may be read. */
    const int32_t *weight_totals;
    size_t groups, inputs, outputs; /* Channels are those of one group. */
    qrt_dense_axis height, width;
    size_t pixels;                /* Output pixels, over all images. */
    size_t in_stride, out_stride; /* In elements, between pixels. */
    /* 0, or the pixels of an image if `x` has its channels first. See qrt_dense_reads_planes(). */
    size_t plane_stride;
    /* The epilogue's multiplier and bias for each output. 32 more values may be read. */
    const float *alpha, *beta;
    /* NULL, or for every input of a dynamic layer, and then 32 zeros. */
    const float *input_scale, *input_shift;
    /* NULL, or for each row of a dynamic layer whose `x` has been replaced by its codes. */
    const qrt_row_coding *codings;
    /* NULL, or for each pixel of a dynamic layer its row in the operands. These ascend. */
    const int32_t *row_map;
    const qrt_dense_hooks *hooks; /* NULL, unless the plan `calls_hooks`. */
    float gamma;
    int32_t in_zero_point, residual_zero_point, out_zero_point;
    bool relu;
    bool sums_in_lanes; /* Each float sum is QRT_SUM_LANES interleaved chains. */
    bool bounded;       /* The input is codes, and no result can pass 2^30 before it is rounded. */
    const struct qrt_dense_method *method; /* The method that runs with these arguments, if any. */
    const struct qrt_microkernels *microkernels;
} qrt_dense_args;

static inline bool qrt_dense_quantizes_rows(const qrt_dense_args *args)
{
    return args->in_type == QRT_F32 && args->weight_type == QRT_I8;
}

/* Whether the vector kernels take an input with channels first, of so many pixels in an image. It
 * pays where a copy to channels last would take longer than the products. */
static inline bool qrt_dense_reads_planes(const qrt_dense_args *a, int64_t pixels)
{
    return a->weight_type == QRT_F32 && a->groups == 1 && a->outputs <= 8 && pixels >= 64 &&
           a->height.kernel * a->width.kernel == 1 && a->height.stride * a->width.stride == 1 &&
           a->height.padding + a->width.padding == 0;
}

/* Keeps the reciprocal of a row's scale finite. */
#define QRT_MIN_ROW_SCALE 0x1p-126f

/* Computes output pixels [begin, end). */
void qrt_dense_scalar(const void *dense_args, size_t begin, size_t end);

/* The methods compute this many outputs of a group at once, however few it has. */
#define QRT_MIN_GROUP_OUTPUTS 16

/* A run cut into parts, which may be computed in any order. Neighbours share their columns. */
typedef struct qrt_dense_plan {
    size_t row_parts, column_parts;
    size_t scratch_bytes; /* For each thread: a multiple of 64. */
    bool calls_hooks;
} qrt_dense_plan;

/* An algorithm for a layer, such as GEMM or Winograd. The choice depends on the whole run, but the
 * weights that a method has packed serve every run that chooses it. */
typedef struct qrt_dense_method {
    size_t (*packed_bytes)(const qrt_dense_args *args);
    void (*pack)(const qrt_dense_args *args, void *zeroed);
    qrt_dense_plan (*plan)(const qrt_dense_args *args, size_t threads);
    /* `args->weights` are the packed ones. They and the scratch are aligned to 64 bytes. */
    void (*run)(const qrt_dense_args *args, const qrt_dense_plan *plan, size_t part, void *scratch);
} qrt_dense_method;

/* The choice may depend on the input's values. `rival` is NULL, or what other values or fewer rows
 * would choose, and is made ready too. */
typedef struct qrt_dense_choice {
    const qrt_dense_method *method, *rival;
} qrt_dense_choice;

qrt_dense_choice qrt_dense_choose(const qrt_dense_args *args);

#endif
