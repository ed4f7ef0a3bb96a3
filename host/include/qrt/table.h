/* Embedding tables. A table is immutable and lives on the host; devices get a copy on first use. */
#ifndef QRT_TABLE_H
#define QRT_TABLE_H

#include <qrt/tensor.h>

QRT_BEGIN_DECLS

#define QRT_MAX_ROWS INT32_MAX
#define QRT_MAX_DIM (1 << 24)

/* A quantized row holds codes, then a scale and a bias: value = scale * code + bias. */
typedef struct qrt_table_info {
    int64_t rows;
    int64_t dim;
    qrt_dtype dtype;       /* QRT_UINT8, QRT_UINT4, QRT_UINT2, or a float type of 16 or 32 bits. */
    qrt_dtype scale_dtype; /* QRT_FLOAT32 or QRT_FLOAT16; QRT_DTYPE_DEFAULT in a float table. */
    size_t row_bytes;
    /* rows * row_bytes, in QRT_LAYOUT_NATIVE. NULL if the rows come from a row source, or an update
     * has left them in several pieces: see qrt_table_row() and qrt_table_compact(). */
    const void *data;
    int64_t index_count;    /* Indices lie in [0, index_count): `rows`, or the mapping's length. */
    const int32_t *mapping; /* The row of each index, or -1. NULL unless the table is pruned. */
    bool skip_bad_indices;
    bool has_keys;       /* Lookups then take keys, not indices. */
    int64_t default_row; /* The row that an unknown key reads, or -1. */
} qrt_table_info;

typedef enum qrt_rounding {
    QRT_ROUNDING_DEFAULT,
    QRT_ROUNDING_MINMAX, /* The codes span each row's range. */
    QRT_ROUNDING_MSE     /* Each row's scale and bias are fitted for the least squared error. */
} qrt_rounding;

typedef struct qrt_table_params {
    size_t size;
    qrt_dtype dtype; /* Default QRT_UINT8. */
    /* Default QRT_FLOAT32 at 8 bits. At 4 and 2 bits QRT_FLOAT16, unless that would harm a row. */
    qrt_dtype scale_dtype;
    qrt_rounding rounding;
} qrt_table_params;

/* Makes a table from finite [rows, dim] weights of any float dtype. `params` may be NULL. */
QRT_API qrt_status qrt_table_quantize(qrt_stream *stream, const qrt_tensor *weights,
                                      const qrt_table_params *params, qrt_table **out);

/* Gives float32 [rows, dim]: the stored rows, whatever the mapping. `output` as in qrt_op_run(). */
QRT_API qrt_status qrt_table_dequantize(qrt_stream *stream, const qrt_table *table,
                                        qrt_tensor **output);

/* A survey chooses the scale dtype for weights too large to hold at once. Add every run of rows
 * in order, then quantize each run with the survey's params: the rows are those of one call. */
typedef struct qrt_table_survey qrt_table_survey;
QRT_API qrt_status qrt_table_survey_create(const qrt_table_params *params, qrt_table_survey **out);

/* Refuses what qrt_table_quantize() would, counting rows from the first run. */
QRT_API qrt_status qrt_table_survey_add(qrt_stream *stream, qrt_table_survey *survey,
                                        const qrt_tensor *weights);

/* The params given at creation, with every default settled. */
QRT_API const qrt_table_params *qrt_table_survey_params(qrt_table_survey *survey);
QRT_API void qrt_table_survey_release(qrt_table_survey *survey);

typedef enum qrt_layout {
    QRT_LAYOUT_NATIVE, /* Codes, scale, bias, unpadded. */
    QRT_LAYOUT_TORCH,  /* The same, with float32 scales at 8 bits and float16 scales below. */
    QRT_LAYOUT_TBE     /* FBGEMM table-batched: float16 scale and bias, codes, padding. */
} qrt_layout;

typedef struct qrt_packed_params {
    size_t size;
    qrt_layout layout;
    qrt_dtype dtype;
    qrt_dtype scale_dtype; /* QRT_LAYOUT_NATIVE only. Default as in QRT_LAYOUT_TORCH. */
    int64_t dim;           /* 0 means all that a row has room for. QRT_LAYOUT_TBE needs it. */
} qrt_packed_params;

/* Copies packed rows from a uint8 [rows, bytes] host tensor. Scales and biases must be finite.
 * Rows whose scales show that they are in another layout are refused, and the message names it.
 * QRT_LAYOUT_NATIVE with a `dim` skips that check. */
QRT_API qrt_status qrt_table_from_packed(const qrt_tensor *rows, const qrt_packed_params *params,
                                         qrt_table **out);

/* Gives a new uint8 [rows, bytes] host tensor, or refuses if the layout cannot hold the table
 * exactly. QRT_LAYOUT_TBE pads rows to a multiple of `row_alignment` bytes; 0 means 1. */
QRT_API qrt_status qrt_table_to_packed(const qrt_table *table, qrt_layout layout,
                                       size_t row_alignment, qrt_tensor **out);

typedef struct qrt_codes_params {
    size_t size;
    qrt_dtype dtype;               /* Default QRT_UINT8. */
    qrt_dtype scale_dtype;         /* Default QRT_FLOAT32. QRT_FLOAT16 rounds scales and biases. */
    int64_t dim;                   /* 0 means all that a row has room for. */
    const qrt_tensor *scales;      /* float32 [rows] on the host. */
    const qrt_tensor *zero_points; /* float32 [rows] on the host. bias = -zero_point * scale. */
} qrt_codes_params;

/* Copies packed codes from a uint8 [rows, bytes] host tensor. */
QRT_API qrt_status qrt_table_from_codes(const qrt_tensor *codes, const qrt_codes_params *params,
                                        qrt_table **out);

typedef struct qrt_lookup_params {
    size_t size;
    /* For a pruned table: int32 or int64 [index_count] on the host, with the row of each index or
     * -1 for a removed row. Checked and copied. NULL keeps the table's own mapping, if any. */
    const qrt_tensor *mapping;
    bool skip_bad_indices; /* Skip and count indices out of range, where the default is to fail. */
    /* int32 or int64 [rows] on the host, all distinct: row i answers to keys[i]. Pass uint64 keys,
     * here and in lookups, as int64 with the same bits. Checked and copied. NULL keeps the table's
     * own keys, if any. A table has keys or a mapping, so giving one drops the other. */
    const qrt_tensor *keys;
    /* The row that an unknown key reads, or -1 to treat such a key as an index out of range. NULL
     * keeps the table's own, unless the keys are replaced. */
    const int64_t *default_row;
} qrt_lookup_params;

/* Makes a table that shares these rows, and their copies on devices, under other index rules. */
QRT_API qrt_status qrt_table_with_lookup(const qrt_table *table, const qrt_lookup_params *params,
                                         qrt_table **out);

/* How many indices `skip_bad_indices` has skipped in the ops that have been waited for. The
 * versions that updates make of a table share its count. */
QRT_API uint64_t qrt_table_skipped(const qrt_table *table);

/* How many unknown keys have read the default row or been skipped. */
QRT_API uint64_t qrt_table_unknown_keys(const qrt_table *table);

/* The `row_bytes` of a stored row, valid as long as the table. NULL if it has no such row in
 * memory. */
QRT_API const void *qrt_table_row(const qrt_table *table, int64_t row);

/* Gives a new int64 [rows] host tensor: the key of each row. */
QRT_API qrt_status qrt_table_keys(const qrt_table *table, qrt_tensor **out);

/* Gives a new int64 host tensor with the stored row of each index or key of a host vector, or -1
 * where it has none of its own. Counts nothing. */
QRT_API qrt_status qrt_table_find_rows(const qrt_table *table, const qrt_tensor *ids,
                                       qrt_tensor **out);

/* Valid as long as the table. */
QRT_API const qrt_table_info *qrt_table_describe(const qrt_table *table);

QRT_API qrt_table *qrt_table_retain(const qrt_table *table);
QRT_API void qrt_table_release(qrt_table *table);

QRT_END_DECLS

#endif
