/* The CPU kernels: pointers and sizes in; no allocation and no threads. See docs/numerics.md. */
#ifndef QRT_CPU_KERNELS_KERNELS_H
#define QRT_CPU_KERNELS_KERNELS_H

#include "cpu_kernels/bmm.h"
#include "cpu_kernels/key_index.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Has the values of qrt_dtype. */
typedef enum qrt_elem {
    QRT_F32 = 1,
    QRT_F16,
    QRT_BF16,
    QRT_F64,
    QRT_U8,
    QRT_I8,
    QRT_I32,
    QRT_I64,
    QRT_U4,
    QRT_U2,
    QRT_B8 /* bool */
} qrt_elem;

static inline size_t qrt_elem_bits(qrt_elem type)
{
    static const unsigned char bits[] = {0, 32, 16, 16, 64, 8, 8, 32, 64, 4, 2, 8};
    return bits[type];
}

/* A bag's order of summation: the rows' biases are added after every chunk of rows, and each block
 * of rows is summed separately. */
#define QRT_CHUNK_ROWS 32
#define QRT_BLOCK_ROWS 1024

/* Has the values of qrt_pooling. */
typedef enum qrt_pool { QRT_SUM, QRT_MEAN, QRT_MAXIMUM } qrt_pool;

typedef struct qrt_bag_table {
    qrt_row_map rows;
    const uint8_t *zero_row; /* For positions that add nothing. */
    size_t row_count, stride, dim;
    qrt_elem type;
    size_t params_at;
    bool half_params;
    float min_param, max_param; /* Magnitudes of the nonzero scales and biases. */
    int64_t index_count;
    const int32_t *mapping;
    qrt_key_index keys;  /* If it has buckets, the indices are keys. */
    int64_t default_row; /* For unknown keys, or -1. */
    int64_t padding;     /* -1 for none. */
    bool skip_bad_indices;
} qrt_bag_table;

/* Indices, offsets and weights are not trusted. */
typedef struct qrt_bag_batch {
    const void *indices;
    const void *offsets; /* NULL when every bag has `fixed_length`. */
    const float *weights;
    bool wide_indices, wide_offsets; /* int64, not int32. */
    int64_t index_count, offset_count, fixed_length;
    qrt_pool pool;
    qrt_elem out_type;
    float out_inverse_scale;
    int32_t out_zero_point;
} qrt_bag_batch;

/* Where a bag starts, and the one before it ends. Not checked. */
static inline int64_t qrt_bag_start(const qrt_bag_batch *batch, int64_t bag)
{
    if (!batch->offsets)
        return bag * batch->fixed_length;
    if (bag >= batch->offset_count)
        return batch->index_count;
    return batch->wide_offsets ? ((const int64_t *)batch->offsets)[bag]
                               : ((const int32_t *)batch->offsets)[bag];
}

/* A run of one table's bags. */
typedef struct qrt_bag_args {
    const qrt_bag_table *table;
    const qrt_bag_batch *batch;
    int64_t first_bag, bag_count;
    void *out;         /* The first bag's output row. */
    size_t out_stride; /* In bytes. */
} qrt_bag_args;

typedef struct qrt_bag_outcome {
    bool bad_data;
    uint32_t skipped; /* Indices that were skipped, or unknown keys that got the default row. */
} qrt_bag_outcome;

/* Element e belongs to channel e / run % channels. The constants repeat for 64 more entries. */
typedef struct qrt_channel_args {
    const void *x;
    void *y; /* May be x. */
    qrt_elem codes;
    size_t channels, run;
    const float *factors;
    const void *terms; /* int32 zero points; float beta or divisors. */
    /* Batch norm only. */
    int32_t in_zero_point, out_zero_point, lowest; /* Floats: 0 for a ReLU. */
    bool fits_int32;                               /* No 8-bit input takes a result past int32. */
    /* Optional, for a quantize to 8 bits. Set if a value is NaN, or its code is clamped. */
    atomic_bool *clipped;
} qrt_channel_args;

/* A value's excess is how far rint(value * inverse_scale) lies outside [least, most], up to
 * `limit`, which is also that of NaN. The range holds zero, and `limit` is under 2^15. */
typedef struct qrt_excess_args {
    float inverse_scale;
    int32_t least, most, limit;
} qrt_excess_args;

typedef struct qrt_excess {
    uint64_t squares; /* The sum of the squared excesses. */
    bool reaches_limit;
} qrt_excess;

/* Counts the codes that equal either of `ends`, in `rows` runs that start `pitch` codes apart.
 * The ends are the dtype's lowest and highest code, or one of those twice. */
typedef struct qrt_count_args {
    const void *x;
    qrt_elem codes;
    size_t rows, length, pitch;
    int32_t ends[2];
} qrt_count_args;

typedef struct qrt_cast_args {
    const void *x;
    void *y;
    qrt_elem from, to;
} qrt_cast_args;

typedef struct qrt_rows_args {
    const float *weights;
    size_t dim;
    float *ranges; /* [rows][2], for row_range. The rest is for pack_rows. */
    uint8_t *packed;
    size_t stride;
    qrt_elem codes;
    bool half_params, search;
} qrt_rows_args;

enum { QRT_NANS, QRT_NEGATIVE_INFINITIES, QRT_POSITIVE_INFINITIES, QRT_NON_FINITE_KINDS };

/* Element e belongs to channel e / run % channels. The kernel widens the ranges and adds to the
 * counts that it is given. A zero in a range may have either sign. */
typedef struct qrt_range_args {
    const void *x;
    qrt_elem type;
    size_t channels, run;
    float *least, *greatest; /* [channels] */
    int64_t *non_finite;     /* [QRT_NON_FINITE_KINDS] */
} qrt_range_args;

typedef struct qrt_histogram_args {
    qrt_range_args range; /* With one channel. */
    int32_t exponent, bins_below, bins_above;
    int64_t *counts;    /* Added to: the zeros, then each bin. */
    uint32_t *counters; /* Working memory: qrt_histogram_counters() of them. */
} qrt_histogram_args;

#define QRT_COUNTERS_PER_BIN 4
#define QRT_ZERO_COUNTERS 32

static inline size_t qrt_histogram_counters(size_t bins)
{
    return QRT_ZERO_COUNTERS + QRT_COUNTERS_PER_BIN * bins;
}

/* Works on elements or rows [begin, end), with the args struct that its name implies. */
typedef void (*qrt_range_kernel)(const void *args, size_t begin, size_t end);

struct qrt_dense_args;
struct qrt_dense_choice;
struct qrt_lines_args;
struct qrt_map_args;
struct qrt_microkernels;
struct qrt_planes;
struct qrt_pool_args;

typedef struct qrt_kernels {
    qrt_bag_outcome (*bags)(const qrt_bag_args *args);
    void (*bmm)(const qrt_bmm_args *args);
    qrt_range_kernel quantize, dequantize, batch_norm, cast, row_range, pack_rows;
    qrt_range_kernel scale_channels, value_range, histogram;
    qrt_excess (*excess)(const qrt_excess_args *args, const float *x, size_t count);
    size_t (*count_ends)(const qrt_count_args *args);
    /* NULL where linear and convolution layers run as plain loops. */
    struct qrt_dense_choice (*choose_dense)(const struct qrt_dense_args *args);
    const struct qrt_microkernels *microkernels;
    bool has_avx512;
    /* See pointwise.h. `prepare_map` and `pool_scratch` may be NULL. */
    void (*prepare_map)(struct qrt_map_args *args);
    void (*map)(const struct qrt_map_args *args, const struct qrt_planes *planes);
    size_t (*pool_scratch)(const struct qrt_pool_args *args);
    void (*pool)(const struct qrt_pool_args *args, size_t begin, size_t end, void *scratch);
    qrt_range_kernel select, resize;
    qrt_range_kernel join;                                  /* May be NULL. */
    qrt_range_kernel reduce, cumsum, softmax, layer_norm;   /* See lines.h. */
    void (*join_blocks)(const struct qrt_lines_args *args); /* May be NULL. */
} qrt_kernels;

qrt_bag_outcome qrt_bags_scalar(const qrt_bag_args *args);
void qrt_quantize_scalar(const void *channel_args, size_t begin, size_t end);
qrt_excess qrt_excess_scalar(const qrt_excess_args *args, const float *x, size_t count);
void qrt_dequantize_scalar(const void *channel_args, size_t begin, size_t end);
void qrt_batch_norm_scalar(const void *channel_args, size_t begin, size_t end);
void qrt_cast_scalar(const void *cast_args, size_t begin, size_t end);
void qrt_row_range_scalar(const void *rows_args, size_t begin, size_t end);
void qrt_pack_rows_scalar(const void *rows_args, size_t begin, size_t end);
void qrt_scale_channels_scalar(const void *channel_args, size_t begin, size_t end);
void qrt_value_range_scalar(const void *range_args, size_t begin, size_t end);
void qrt_histogram_scalar(const void *histogram_args, size_t begin, size_t end);
size_t qrt_count_ends_scalar(const qrt_count_args *args);

qrt_bag_outcome qrt_bags_vector(const qrt_bag_args *args);
/* For processors that multiply denormals at full speed. */
qrt_bag_outcome qrt_bags_vector_zen(const qrt_bag_args *args);
void qrt_quantize_vector(const void *channel_args, size_t begin, size_t end);
qrt_excess qrt_excess_vector(const qrt_excess_args *args, const float *x, size_t count);
void qrt_dequantize_vector(const void *channel_args, size_t begin, size_t end);
void qrt_batch_norm_vector(const void *channel_args, size_t begin, size_t end);
void qrt_cast_vector(const void *cast_args, size_t begin, size_t end);
void qrt_row_range_vector(const void *rows_args, size_t begin, size_t end);
void qrt_pack_rows_vector(const void *rows_args, size_t begin, size_t end);
void qrt_scale_channels_vector(const void *channel_args, size_t begin, size_t end);
void qrt_value_range_vector(const void *range_args, size_t begin, size_t end);
void qrt_histogram_vector(const void *histogram_args, size_t begin, size_t end);
size_t qrt_count_ends_vector(const qrt_count_args *args);

#endif
