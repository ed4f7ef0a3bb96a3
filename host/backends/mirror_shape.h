/* How a table's rows lie on an OpenCL device. The planner sizes tables by it too. */
#ifndef QRT_BACKENDS_MIRROR_SHAPE_H
#define QRT_BACKENDS_MIRROR_SHAPE_H

#include "cl_kernels/bag_layout.h"
#include "core/table.h"

#define QRT_SECTOR_BYTES 32
#define QRT_MIRROR_ALIGNMENT 256

typedef struct qrt_mirror_shape {
    uint64_t rows; /* An empty table gets its row of zeros, so that row 0 can always be read. */
    size_t stride, params_at;
    uint64_t bytes;
} qrt_mirror_shape;

static inline uint64_t qrt_mirror_bytes(uint64_t rows, size_t stride)
{
    return rows * stride + -(rows * stride) % QRT_MIRROR_ALIGNMENT;
}

/* GPUs fetch whole sectors. Rows that would straddle one too many are padded, if by a third at
 * most. */
static inline size_t qrt_avoid_extra_sectors(size_t row, size_t stride)
{
    const size_t sector = QRT_SECTOR_BYTES;
    const size_t latest_start = sector - QRT_MIN(stride & -stride, sector);
    const size_t padded = qrt_round_up(row, row <= sector / 2 ? sector / 2 : sector);
    const bool straddles = latest_start + row > qrt_round_up(row, sector);
    return straddles && 3 * padded <= 4 * stride ? padded : stride;
}

/* The device layout of the main store (`home`) of `rows`, which may be only a count and sizes.
 * `load_bytes` is the widest load of their codes. */
static inline qrt_mirror_shape qrt_shape_for_loads(const qrt_rows *rows, size_t load_bytes)
{
    const size_t params = rows->param_bytes;
    qrt_mirror_shape m = {.rows =
                              QRT_MAX(rows->home ? rows->home->capacity : (uint64_t)rows->count, 1),
                          .params_at = qrt_round_up(rows->code_bytes, QRT_MAX(params, 1))};
    m.stride = qrt_round_up(m.params_at + params, QRT_MAX(load_bytes, params));
    m.stride = qrt_avoid_extra_sectors(m.params_at + params, m.stride);
    m.bytes = qrt_mirror_bytes(m.rows, m.stride);
    return m;
}

static inline qrt_mirror_shape qrt_shape_of_rows(const qrt_rows *rows, qrt_dtype dtype)
{
    return qrt_shape_for_loads(rows, QRT_SLICE_BYTES((size_t)qrt_dtype_bits(dtype)));
}

/* The device layout of the update log of `rows`, whose main store has `shape`. */
static inline qrt_mirror_shape qrt_shape_of_log(const qrt_rows *rows, qrt_mirror_shape shape)
{
    shape.rows = rows->log->capacity;
    shape.bytes = qrt_mirror_bytes(shape.rows, shape.stride);
    return shape;
}

/* A version with patched rows also has a directory: see qrt_cl_rows. */
static inline size_t qrt_directory_entries(const qrt_rows *rows)
{
    return qrt_ceil_div((size_t)rows->count, 32);
}

static inline size_t qrt_directory_bytes(const qrt_rows *rows)
{
    return (2 * qrt_directory_entries(rows) + rows->patched_count) * sizeof(uint32_t);
}

/* What lookups read before the rows: a mapping, the buckets of keys, or NULL. */
static inline const qrt_rows *qrt_index_of(const qrt_table *table)
{
    return table->mapping ? table->mapping : table->keys.buckets;
}

static inline qrt_mirror_shape qrt_shape_of_index(const qrt_rows *index)
{
    return qrt_shape_for_loads(index, sizeof(int32_t));
}

#endif
