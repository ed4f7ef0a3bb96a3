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

/* `y` may be `a` or `b`. */
typedef struct qrt_planes {
    size_t rows, columns;
    qrt_plane y, a, b;
} qrt_planes;

typedef struct qrt_map_args {
    qrt_fn function;
    qrt_elem type; /* int32 only if it moves bits. */
    bool binary, relu, moves_bits;
    float scalar, factors[2];
    int32_t zero_points[2], out_zero_point;
    /* The fast kernels' own: how they compute, with the constants for that. */
    int method;
    uint8_t table[256];
} qrt_map_args;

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

/* x is [outer][length] runs, and y is [outer][count]. The indices have been checked. */
typedef struct qrt_select_args {
    const char *x;
    char *y;
    const size_t *offsets; /* [count]: index * run_bytes. */
    size_t length, count, run_bytes;
} qrt_select_args;

void qrt_map_scalar(const qrt_map_args *args, const qrt_planes *planes);
void qrt_pool_scalar(const qrt_pool_args *args, size_t begin, size_t end, void *scratch);
void qrt_select_scalar(const void *select_args, size_t begin, size_t end);

void qrt_prepare_map_avx2(qrt_map_args *args);
void qrt_map_avx2(const qrt_map_args *args, const qrt_planes *planes);
size_t qrt_pool_scratch_avx2(const qrt_pool_args *args);
void qrt_pool_avx2(const qrt_pool_args *args, size_t begin, size_t end, void *scratch);
void qrt_select_avx2(const void *select_args, size_t begin, size_t end);

#endif
