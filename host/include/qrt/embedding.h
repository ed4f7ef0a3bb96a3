/* Table lookups: "embedding" and "embedding_bag". Their registry dtype is the table's. */
#ifndef QRT_EMBEDDING_H
#define QRT_EMBEDDING_H

#include <qrt/op.h>
#include <qrt/table.h>

QRT_BEGIN_DECLS

/* The maximum number of indices, and of bags, in one call. */
#define QRT_MAX_INDICES INT32_MAX

typedef enum qrt_pooling { QRT_POOL_SUM, QRT_POOL_MEAN, QRT_POOL_MAX } qrt_pooling;

/* What the `bounds` input holds for n bags. */
typedef enum qrt_bounds {
    QRT_BOUNDS_OFFSETS,          /* n starts from 0; the last bag ends with the indices. */
    QRT_BOUNDS_OFFSETS_WITH_END, /* n + 1 offsets: PyTorch's include_last_offset. */
    QRT_BOUNDS_LENGTHS           /* n lengths that add up to the number of indices. */
} qrt_bounds;

#define QRT_NO_PADDING INT64_MIN

typedef struct qrt_bag_params {
    size_t size;
    qrt_pooling pooling;
    qrt_bounds bounds;
    /* For each table, an index to leave out of its bags and of the mean's count, or QRT_NO_PADDING.
     * Negative values count from the end. For a table with keys it is a key, 0 or more, which the
     * table need not have. NULL means none. */
    const int64_t *padding_idx;
    qrt_dtype out_dtype; /* QRT_FLOAT32 (default), QRT_FLOAT16, QRT_BFLOAT16 or QRT_UINT8. */
    float out_scale;     /* QRT_UINT8 only. */
    int32_t out_zero_point;
} qrt_bag_params;

/* Creates an "embedding_bag" op over T tables of any dtypes and dims. Features that share a table
 * list it once each. `params` may be NULL. The inputs are:
 *
 *   indices  int32 or int64: 1-D, or [T * B, length] without bounds
 *   bounds   int32 or int64, 1-D, for T * B bags: the first table's B, then the second's, ...
 *   weights  optional float32, finite and shaped like the indices; not with QRT_POOL_MAX
 *
 * The output is [B, sum of dims], and may be a slice of a wider tensor. Empty bags give zeros. */
QRT_API qrt_status qrt_table_group_create(qrt_table *const *tables, size_t table_count,
                                          const qrt_bag_params *params, qrt_op **out);

/* Runs a group of one table. */
QRT_API qrt_status qrt_embedding_bag(qrt_stream *stream, const qrt_table *table,
                                     const qrt_bag_params *params, const qrt_tensor *indices,
                                     const qrt_tensor *bounds, const qrt_tensor *weights,
                                     qrt_tensor **output);

/* Creates an "embedding" op: indices of any shape give shape + [dim]. Each index is a bag of one,
 * so `params`, which may be NULL, gives only the padding index and the output's type. */
QRT_API qrt_status qrt_embedding_create(const qrt_table *table, const qrt_bag_params *params,
                                        qrt_op **out);

QRT_API qrt_status qrt_embedding(qrt_stream *stream, const qrt_table *table,
                                 const qrt_tensor *indices, qrt_tensor **output);

QRT_END_DECLS

#endif
