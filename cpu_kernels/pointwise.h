/* The arguments of the elementwise, pooling and selecting kernels. See docs/pointwise.md. */
#ifndef QRT_CPU_KERNELS_POINTWISE_H
#define QRT_CPU_KERNELS_POINTWISE_H

#include "cpu_kernels/functions.h"
#include "cpu_kernels/kernels.h"

/* Strides are in elements, of any sign. */
typedef struct qrt_plane {
    char *data;
    ptrdiff_t row, column;
} qrt_plane;

/* `y` may be an input. */
typedef struct qrt_planes {
    size_t rows, columns;
    qrt_plane y, a, b, condition;
} qrt_planes;

typedef void (*qrt_map_kernel)(const struct qrt_map_args *args, const qrt_planes *planes);

typedef struct qrt_map_args {
    qrt_fn function;
    qrt_elem type; /* The dtype of a and b. */
    int inputs;    /* With 1, `scalar` stands for b. With 3, there is a condition. */
    bool swapped;  /* The function takes b first. */
    bool relu, moves_bits;
    float scalar, ceiling, factors[2];
    int32_t zero_points[2], out_zero_point;
    /* Set by `prepare_map`: a map_method, the kernel of one that does not take codes, and the
     * lookup table of a unary op on codes. */
    int method;
    qrt_map_kernel kernel;
    uint8_t table[256];
} qrt_map_args;

static inline qrt_elem qrt_map_result(const qrt_map_args *args)
{
    return args->function >= QRT_FN_EQ ? QRT_B8 : args->type;
}

/* The windows along one side of an image. A kernel of 0 means that they are adaptive. */
typedef struct qrt_windows {
    int32_t side, count, kernel, stride, padding, dilation;
} qrt_windows;

typedef struct qrt_pool_args {
    const void *x;
    void *y;
    qrt_elem type;
    size_t images, channels;
    bool channels_last, average, exclude_padding;
    qrt_windows down, across;
    int32_t divisor; /* 0 means the window's size. */
    float factor;
    int32_t in_zero_point, out_zero_point;
} qrt_pool_args;

/* Pooling is cut into units, each a row of the output: of one image with channels last, or else of
 * QRT_POOL_LANES planes. */
#define QRT_POOL_LANES 32

static inline size_t qrt_pool_groups(const qrt_pool_args *a)
{
    return a->channels_last ? a->images
                            : (a->images * a->channels + QRT_POOL_LANES - 1) / QRT_POOL_LANES;
}

/* x is [outer][length] runs, and y is [outer][count] without gaps. The indices have been checked.
 * Units are the runs of y. */
typedef struct qrt_select_args {
    const char *x;
    char *y;
    const ptrdiff_t *offsets; /* [count]: in bytes, from the first run of a row of x. */
    ptrdiff_t row_stride;     /* In bytes. */
    size_t count, run_bytes;
} qrt_select_args;

/* Each row of y is one run of every input in turn. Nothing has gaps. Units are rows. */
typedef struct qrt_joined_input {
    const char *data;
    size_t run_bytes; /* Not 0. */
} qrt_joined_input;

typedef struct qrt_join_args {
    const qrt_joined_input *inputs;
    size_t count, row_bytes;
    char *y;
} qrt_join_args;

void qrt_join_vector(const void *join_args, size_t begin, size_t end);

/* Position i of the output comes from i - before, or from min(floor(i * scale), from - 1) if there
 * is a scale. */
typedef struct qrt_resized_axis {
    int64_t from, to, before;
    float scale;
} qrt_resized_axis;

/* x and y have no gaps, and each position holds a run of bytes. Units are the rows of y: all its
 * axes but the last. */
typedef struct qrt_resize_args {
    const char *x;
    char *y;
    int rank;
    qrt_resized_axis axes[8];
    size_t run_bytes;
    uint64_t fill; /* The element for positions outside x, repeated. */
} qrt_resize_args;

void qrt_resize_scalar(const void *resize_args, size_t begin, size_t end);
void qrt_resize_vector(const void *resize_args, size_t begin, size_t end);

void qrt_map_scalar(const qrt_map_args *args, const qrt_planes *planes);
void qrt_pool_scalar(const qrt_pool_args *args, size_t begin, size_t end, void *scratch);
void qrt_select_scalar(const void *select_args, size_t begin, size_t end);

void qrt_prepare_map_vector(qrt_map_args *args);
void qrt_map_vector(const qrt_map_args *args, const qrt_planes *planes);
size_t qrt_pool_scratch_vector(const qrt_pool_args *args);
void qrt_pool_vector(const qrt_pool_args *args, size_t begin, size_t end, void *scratch);
void qrt_select_vector(const void *select_args, size_t begin, size_t end);

#endif
