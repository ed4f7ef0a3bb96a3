/* The arguments of the embedding bag kernel. The host and OpenCL compile this. */
#ifndef QRT_CL_KERNELS_BAG_LAYOUT_H
#define QRT_CL_KERNELS_BAG_LAYOUT_H

#ifndef __OPENCL_C_VERSION__
#include <stdint.h>
#endif

/* A launch reaches its tables through this many buffers, and one table spans at most half. */
#define QRT_BAG_BUFFERS 16
#define QRT_MAX_SEGMENTS (QRT_BAG_BUFFERS / 2)

/* A work-item sums one slice of a row's columns, and reads it with one load. */
#define QRT_SLICE_BYTES(bits) ((bits) >= 8 ? 16 : 2 * (bits))

/* An array of rows that may span several buffers. Row p is in `first_buffer + (p >> shift)`. */
typedef struct qrt_cl_places {
    uint64_t offset; /* In each of those buffers. */
    uint32_t first_buffer, shift;
} qrt_cl_places;

/* One version of a table's rows, as in row_map.h: patched rows are in the log, and the others at
 * home. If any is patched, the buffer `directory` holds two words for every 32 rows: a bit for each
 * patched row, and which word of the buffer has the first one's slot. */
typedef struct qrt_cl_rows {
    qrt_cl_places home, log;
    uint32_t is_patched, directory;
} qrt_cl_rows;

typedef struct qrt_cl_feature {
    qrt_cl_rows rows, index; /* The index is a mapping, or the buckets of keys. */
    uint64_t seed, padding_key;
    uint32_t bucket_count; /* 0 without keys. */
    uint32_t default_row;
    uint64_t column;              /* The feature's first column in an output row. */
    uint32_t first_slice, slices; /* Counted over the features of the launch. */
    uint32_t dim, stride, params_at;
    uint32_t index_count, padding;
    uint32_t is_mapped;
    uint32_t skip_record; /* Counts bad indices. 0 makes them an error. */
    uint32_t position;    /* The feature's index in its table group. */
} qrt_cl_feature;

typedef struct qrt_cl_bag_call {
    uint64_t indices_at, offsets_at, weights_at, out_at; /* In bytes. */
    uint64_t out_stride;                                 /* In elements. */
    uint32_t index_count, offset_count, fixed_length; /* No offsets: every bag has that length. */
    uint32_t wide_indices, wide_offsets, is_weighted, is_mean;
    uint32_t batch, first_sample, samples;
    uint32_t first_feature, features, slices;
    uint32_t first_record;
    uint32_t out_type;
    float out_inverse_scale;
    uint32_t out_zero_point;
    uint32_t unused; /* Keeps the size a multiple of 8 on every ABI. */
} qrt_cl_bag_call;

#endif
