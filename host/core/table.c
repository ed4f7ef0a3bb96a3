#include "core/table.h"

#include "core/tensor.h"

#include <math.h>
#include <sys/mman.h>

qrt_dtype qrt_default_scale_dtype(qrt_dtype dtype)
{
    if (!qrt_dtype_in(dtype, QRT_ROW_CODES))
        return QRT_DTYPE_DEFAULT;
    return dtype == QRT_UINT8 ? QRT_FLOAT32 : QRT_FLOAT16;
}

qrt_status qrt_settle_table_dtypes(qrt_dtype *dtype, qrt_dtype *scale_dtype)
{
    if (*dtype == QRT_DTYPE_DEFAULT)
        *dtype = QRT_UINT8;
    QRT_TRY(qrt_check_dtype("the table's dtype", *dtype, QRT_TABLE_DTYPES));
    if (*scale_dtype == QRT_DTYPE_DEFAULT) {
        *scale_dtype = qrt_default_scale_dtype(*dtype);
        return QRT_OK;
    }
    if (!qrt_dtype_in(*dtype, QRT_ROW_CODES))
        return qrt_fail(QRT_ERR_ARGUMENT, "the scale dtype is %s, but a %s table has no scales",
                        qrt_dtype_name(*scale_dtype), qrt_dtype_name(*dtype));
    return qrt_check_dtype("the scale dtype", *scale_dtype,
                           QRT_SET(QRT_FLOAT32) | QRT_SET(QRT_FLOAT16));
}

size_t qrt_code_bytes(qrt_dtype dtype, int64_t dim)
{
    return qrt_ceil_div((size_t)dim * (size_t)qrt_dtype_bits(dtype), 8);
}

size_t qrt_row_bytes(qrt_dtype dtype, qrt_dtype scale_dtype, int64_t dim)
{
    return qrt_code_bytes(dtype, dim) + 2 * qrt_dtype_bytes(scale_dtype);
}

static size_t allocated_bytes(const qrt_rows *rows)
{
    return ((size_t)rows->count + 1) * rows->row_bytes + QRT_ROW_SLACK;
}

static qrt_rows *rows_without_data(int64_t count, size_t code_bytes, size_t param_bytes)
{
    qrt_rows *rows = qrt_malloc(1, sizeof *rows);
    if (rows)
        *rows = (qrt_rows){.refs = 1,
                           .count = count,
                           .row_bytes = code_bytes + param_bytes,
                           .code_bytes = code_bytes,
                           .param_bytes = param_bytes,
                           .min_param = 1};
    return rows;
}

static qrt_status rows_create(int64_t count, size_t code_bytes, size_t param_bytes, qrt_rows **out)
{
    qrt_rows *rows = rows_without_data(count, code_bytes, param_bytes);
    if (!rows)
        return QRT_ERR_MEMORY;
    rows->data = qrt_data_alloc(allocated_bytes(rows));
    if (!rows->data) {
        free(rows);
        return QRT_ERR_MEMORY;
    }
    memset(rows->data + (size_t)count * rows->row_bytes, 0, rows->row_bytes + QRT_ROW_SLACK);
    *out = rows;
    return QRT_OK;
}

static qrt_rows *rows_retain(qrt_rows *rows)
{
    if (rows)
        qrt_refs_add(&rows->refs);
    return rows;
}

static void rows_release(qrt_rows *rows)
{
    if (!rows || !qrt_refs_drop(&rows->refs))
        return;
    qrt_cache_clear(&rows->mirrors);
    if (rows->pages.start)
        munmap(rows->pages.start, rows->pages.bytes);
    else
        qrt_data_free(rows->data, allocated_bytes(rows));
    free(rows);
}

/* Takes over the references to `rows` and `mapping`, also on failure. */
static qrt_status table_over(const qrt_table_info *info, qrt_rows *rows, qrt_rows *mapping,
                             qrt_table **out)
{
    qrt_table *table = qrt_malloc(1, sizeof *table);
    if (!table) {
        rows_release(rows);
        rows_release(mapping);
        return QRT_ERR_MEMORY;
    }
    *table = (qrt_table){.refs = 1, .info = *info, .rows = rows, .mapping = mapping};
    table->info.row_bytes = rows->row_bytes;
    table->info.data = rows->data;
    table->info.index_count = mapping ? mapping->count : rows->count;
    table->info.mapping = mapping ? (const void *)mapping->data : NULL;
    *out = table;
    return QRT_OK;
}

qrt_status qrt_check_table_size(int64_t rows, int64_t dim)
{
    if (rows < 0 || rows > QRT_MAX_ROWS)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table has %" PRId64 " rows; 0 to %d are allowed",
                        rows, QRT_MAX_ROWS);
    if (dim < 1 || dim > QRT_MAX_DIM)
        return qrt_fail(QRT_ERR_ARGUMENT, "the table's dim is %" PRId64 "; 1 to %d are allowed",
                        dim, QRT_MAX_DIM);
    return QRT_OK;
}

qrt_status qrt_table_alloc(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                           qrt_table **out)
{
    *out = NULL;
    QRT_TRY(qrt_settle_table_dtypes(&dtype, &scale_dtype));
    QRT_TRY(qrt_check_table_size(rows, dim));
    qrt_rows *storage;
    QRT_TRY(
        rows_create(rows, qrt_code_bytes(dtype, dim), 2 * qrt_dtype_bytes(scale_dtype), &storage));
    const qrt_table_info info = {
        .rows = rows, .dim = dim, .dtype = dtype, .scale_dtype = scale_dtype};
    return table_over(&info, storage, NULL, out);
}

qrt_status qrt_table_over_pages(const qrt_table_info *form, qrt_pages pages, uint8_t *data,
                                qrt_table **out)
{
    qrt_rows *rows = rows_without_data(form->rows, qrt_code_bytes(form->dtype, form->dim),
                                       2 * qrt_dtype_bytes(form->scale_dtype));
    if (!rows) {
        munmap(pages.start, pages.bytes);
        return QRT_ERR_MEMORY;
    }
    rows->pages = pages;
    rows->data = data;
    return table_over(form, rows, NULL, out);
}

/* Magnitudes order as their bits do. Less one, zero wraps to the top and leaves the minimum. */
typedef struct magnitudes {
    uint32_t least_less_one, greatest;
} magnitudes;

/* Of `count` floats of `size` bytes, a constant in each caller. */
static inline __attribute__((always_inline)) void add_magnitudes(magnitudes *m, const uint8_t *at,
                                                                 size_t count, size_t size)
{
    magnitudes these = {UINT32_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, at + i * size, size);
        bits &= size == 2 ? 0x7FFF : 0x7FFFFFFF;
        these.least_less_one = QRT_MIN(these.least_less_one, bits - 1);
        these.greatest = QRT_MAX(these.greatest, bits);
    }
    m->least_less_one = QRT_MIN(m->least_less_one, these.least_less_one);
    m->greatest = QRT_MAX(m->greatest, these.greatest);
}

static float magnitude_value(uint32_t bits, qrt_dtype dtype)
{
    if (dtype == QRT_FLOAT16)
        return qrt_half_to_float((uint16_t)bits);
    return qrt_float_from_bits(dtype == QRT_BFLOAT16 ? bits << 16 : bits);
}

void qrt_table_measure(qrt_table *table, int64_t first, int64_t count)
{
    qrt_rows *rows = table->rows;
    const bool coded = rows->param_bytes > 0;
    const qrt_dtype dtype = coded ? table->info.scale_dtype : table->info.dtype;
    const uint8_t *row = rows->data + (size_t)first * rows->row_bytes;
    const size_t values = (size_t)count * (size_t)table->info.dim;
    magnitudes m = {UINT32_MAX, 0};
    if (!coded && dtype == QRT_FLOAT32)
        add_magnitudes(&m, row, values, 4);
    else if (!coded)
        add_magnitudes(&m, row, values, 2);
    for (int64_t i = 0; coded && i < count; i++, row += rows->row_bytes) {
        if (dtype == QRT_FLOAT32)
            add_magnitudes(&m, row + rows->code_bytes, 2, 4);
        else
            add_magnitudes(&m, row + rows->code_bytes, 2, 2);
    }
    if (!m.greatest)
        return;
    const float least = magnitude_value(m.least_less_one + 1, dtype);
    const float greatest = magnitude_value(m.greatest, dtype);
    rows->min_param = QRT_MIN(least, rows->min_param);
    rows->max_param = QRT_MAX(rows->max_param, greatest); /* NaN is kept. */
}

qrt_status qrt_table_seal(qrt_table **table)
{
    qrt_table *t = *table;
    qrt_table_measure(t, 0, t->info.rows);
    if (isfinite(t->rows->max_param))
        return QRT_OK;
    int64_t row = -1;
    t->rows->max_param = 0;
    do
        qrt_table_measure(t, ++row, 1);
    while (isfinite(t->rows->max_param));
    qrt_set_error("row %" PRId64 " has a %s that is %s as %s; it must be finite", row,
                  t->rows->param_bytes ? "scale or bias" : "value",
                  isnan(t->rows->max_param) ? "NaN" : "infinite",
                  qrt_dtype_name(t->rows->param_bytes ? t->info.scale_dtype : t->info.dtype));
    qrt_table_release(t);
    *table = NULL;
    return QRT_ERR_ARGUMENT;
}

static qrt_status copy_mapping(const qrt_tensor_info *from, int64_t row_count, qrt_rows **out)
{
    if (from->count > QRT_MAX_ROWS)
        return qrt_fail(QRT_ERR_ARGUMENT, "the mapping has %" PRId64 " entries; the limit is %d",
                        from->count, QRT_MAX_ROWS);
    QRT_TRY(rows_create(from->count, sizeof(int32_t), 0, out));
    int32_t *to = (void *)(*out)->data;
    for (int64_t i = 0; i < from->count; i++) {
        const int64_t row = qrt_integer_at(from->data, from->dtype, i);
        if (row < -1 || row >= row_count) {
            rows_release(*out);
            return qrt_fail(QRT_ERR_INDEX,
                            "mapping[%" PRId64 "] is %" PRId64 "; the table has %" PRId64
                            " rows, and -1 marks a removed one",
                            i, row, row_count);
        }
        to[i] = (int32_t)row;
    }
    return QRT_OK;
}

qrt_status qrt_table_with_lookup(const qrt_table *table, const qrt_lookup_params *params,
                                 qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    qrt_lookup_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    qrt_rows *mapping = NULL;
    if (p.mapping) {
        qrt_tensor *array;
        QRT_TRY(qrt_tensor_host_array("the mapping", p.mapping, 1, QRT_INDEX_DTYPES, &array));
        const qrt_status status = copy_mapping(&array->info, table->info.rows, &mapping);
        qrt_tensor_release(array);
        QRT_TRY(status);
    } else {
        mapping = rows_retain(table->mapping);
    }
    QRT_TRY(table_over(&table->info, rows_retain(table->rows), mapping, out));
    (*out)->info.skip_bad_indices = p.skip_bad_indices;
    return QRT_OK;
}

qrt_status qrt_table_unmapped(const qrt_table *table, qrt_table **out)
{
    return table_over(&table->info, rows_retain(table->rows), NULL, out);
}

uint64_t qrt_table_skipped(const qrt_table *table)
{
    return table ? atomic_load(&((qrt_table *)table)->skipped) : 0;
}

const qrt_table_info *qrt_table_describe(const qrt_table *table)
{
    return table ? &table->info : NULL;
}

qrt_table *qrt_table_retain(const qrt_table *table)
{
    if (table)
        qrt_refs_add(&table->refs);
    return (qrt_table *)table;
}

void qrt_table_release(qrt_table *table)
{
    if (!table || !qrt_refs_drop(&table->refs))
        return;
    rows_release(table->rows);
    rows_release(table->mapping);
    free(table);
}
