/* A mirror is a device's copy of a store of rows, padded for aligned wide loads. The versions of a
 * table share the mirrors as they share the stores. */
#ifndef QRT_BACKENDS_OPENCL_MIRROR_H
#define QRT_BACKENDS_OPENCL_MIRROR_H

#include "backends/mirror_shape.h"
#include "backends/opencl/opencl.h"

typedef struct qrt_cl_mirror {
    qrt_store_copy copy;
    /* One buffer, which it may share, or else several of its own with 2^shift rows each. */
    cl_mem segments[QRT_MAX_SEGMENTS];
    struct qrt_cl_slab *slab; /* The shared buffer, or NULL. */
    size_t segment_count, offset;
    unsigned shift;
    size_t stride, params_at, bytes;
    size_t own_bytes; /* `bytes` if its buffers are its own. */
} qrt_cl_mirror;

/* Attached to a table version once every row that it reads is up to date on the device. */
typedef struct qrt_cl_version {
    qrt_cached base;
    cl_mem directory; /* See qrt_cl_rows. NULL unless a row is patched. */
    size_t bytes;
} qrt_cl_version;

static inline const qrt_cl_mirror *qrt_cl_mirror_of_store(const qrt_store *store,
                                                          const qrt_device *device)
{
    return (const qrt_cl_mirror *)qrt_cache_find(&store->copies, device);
}

/* The mirror of the main store (`home`). The log's mirror has the same stride and `params_at`. */
static inline const qrt_cl_mirror *qrt_cl_mirror_of(const qrt_rows *rows, const qrt_device *device)
{
    return qrt_cl_mirror_of_store(rows->home, device);
}

static inline void qrt_cl_pad_row(const qrt_cl_mirror *m, const qrt_rows *rows, const uint8_t *row,
                                  char *to)
{
    memcpy(to, row, rows->code_bytes);
    memcpy(to + m->params_at, row + rows->code_bytes, rows->param_bytes);
}

/* Fails unless the device's budget has room for whatever the tables lack. */
qrt_status qrt_cl_check_table_room(const qrt_device *device, qrt_table *const *tables,
                                   size_t table_count);

/* Sends whatever the tables lack, in as few buffers as it can, so that one launch reaches all. The
 * caller holds the device's `prepare_lock`. */
qrt_status qrt_cl_mirror_tables(qrt_queue *queue, qrt_table *const *tables, size_t table_count);

/* The last step of qrt_cl_mirror_tables(): gives a version whose stores have mirrors its
 * qrt_cl_version. */
qrt_status qrt_cl_refresh(qrt_queue *queue, const qrt_rows *rows);

/* The buffers through which one launch reaches its tables, for table_rows.cl. Starts as zeros. */
typedef struct qrt_cl_binding {
    cl_mem buffers[QRT_BAG_BUFFERS]; /* Borrowed from the mirrors, which the tables keep. */
    uint32_t count;
    bool is_indirect, is_patched; /* For INDIRECT and PATCHED. */
} qrt_cl_binding;

/* Returns false, and leaves the binding unfit for use, if it has no room for these rows. */
bool qrt_cl_bind_rows(qrt_cl_binding *binding, const qrt_rows *rows, const qrt_device *device,
                      qrt_cl_rows *out);

#endif
