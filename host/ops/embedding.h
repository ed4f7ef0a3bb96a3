/* The table group, behind both "embedding_bag" and "embedding". */
#ifndef QRT_OPS_EMBEDDING_H
#define QRT_OPS_EMBEDDING_H

#include "core/table.h"
#include "ops/op.h"

#include <qrt/embedding.h>

extern const qrt_op_class qrt_embedding_bag_class, qrt_embedding_class;

/* Each ends with NULL. */
extern const char *const qrt_pooling_names[], *const qrt_bounds_names[];

enum { QRT_INPUT_INDICES, QRT_INPUT_BOUNDS, QRT_INPUT_WEIGHTS };

#define QRT_NO_SOURCE SIZE_MAX

/* A group's distinct row sources, each with a linked list of the features that use it.
 * QRT_NO_SOURCE ends a list, and marks a feature whose rows are in memory. */
typedef struct qrt_group_sources {
    size_t count;
    size_t *first_feature;             /* For each source. */
    size_t *of_feature, *next_feature; /* For each feature. NULL if there are no sources. */
} qrt_group_sources;

/* Record 0 flags bad data. If any table counts its misses, record 1 + i counts those of table i. */
typedef struct qrt_group_op {
    qrt_op base;
    qrt_array tables;  /* qrt_table *, one per feature. */
    qrt_array padding; /* int64_t per feature: an index or a key, or -1. */
    int64_t *columns;  /* Where each feature starts in an output row, then the row's width. */
    qrt_group_sources sources;
    qrt_pooling pooling;
    qrt_bounds bounds;
    qrt_dtype out_dtype;
    float out_inverse_scale;
    /* Means over the features, for work estimates. */
    double mean_row_bytes, uncached_share;
} qrt_group_op;

static inline qrt_table *qrt_group_table(const qrt_group_op *group, size_t feature)
{
    return ((qrt_table *const *)group->tables.items)[feature];
}

static inline int64_t qrt_group_padding(const qrt_group_op *group, size_t feature)
{
    return ((const int64_t *)group->padding.items)[feature];
}

/* Such an op runs on the host, where the row caches are. */
static inline bool qrt_op_has_row_sources(const qrt_op *op)
{
    return (op->type == &qrt_embedding_bag_class || op->type == &qrt_embedding_class) &&
           ((const qrt_group_op *)op)->sources.count;
}

qrt_status qrt_check_table_count(size_t count);

/* A group of some of the features, pooled alike. Its bounds are QRT_BOUNDS_OFFSETS. */
qrt_status qrt_group_subset(const qrt_group_op *group, const size_t *features, size_t count,
                            qrt_op **out);

/* How one call's indices fall into bags. */
typedef struct qrt_bag_shape {
    int64_t batch;        /* Bags per feature. */
    int64_t fixed_length; /* The length of every bag, when there are no bounds. */
} qrt_bag_shape;

/* For inputs that `infer` has accepted. */
qrt_bag_shape qrt_group_shape(const qrt_group_op *group, qrt_tensor *const *inputs);

/* Elements from one bag's output to the next one's. */
int64_t qrt_group_output_stride(const qrt_group_op *group, const qrt_tensor *output);

/* Checks the dtypes and shapes of indices, bounds and weights. */
qrt_status qrt_check_bag_inputs(qrt_bounds kind, qrt_tensor *const *inputs);

/* Names the first bad offset or length in a host vector of any stride. */
qrt_status qrt_check_bounds_data(qrt_bounds kind, const qrt_form *bounds, int64_t index_count);

qrt_status qrt_group_diagnose(const qrt_op *op, qrt_tensor *const *inputs);

#endif
