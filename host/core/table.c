#include "core/table.h"

#include "core/dtype.h"

#include <math.h>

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

qrt_status qrt_table_assemble(const qrt_table *parts, qrt_table **out)
{
    qrt_table *table = qrt_malloc(1, sizeof *table);
    qrt_misses *misses = !table || parts->misses ? parts->misses : qrt_calloc(1, sizeof *misses);
    if (!table || !misses) {
        free(table);
        return QRT_ERR_MEMORY;
    }
    qrt_refs_add(&misses->refs);
    *table = qrt_table_parts(parts);
    atomic_init(&table->refs, 1);
    table->misses = misses;
    const qrt_rows *rows = qrt_rows_retain(table->rows), *mapping = qrt_rows_retain(table->mapping);
    table->keys = qrt_keys_retain(&parts->keys);
    qrt_table_info *info = &table->info;
    info->rows = rows->count;
    info->row_bytes = rows->row_bytes;
    info->data = rows->data;
    info->index_count = mapping ? mapping->count : rows->count;
    info->mapping = mapping ? (const void *)mapping->data : NULL;
    info->has_keys = table->keys.buckets != NULL;
    info->default_row = info->has_keys ? info->default_row : -1;
    *out = table;
    return QRT_OK;
}

/* Takes over the reference to `rows`, also on failure. */
static qrt_status table_over(const qrt_table_info *info, qrt_rows *rows, qrt_table **out)
{
    const qrt_status status = qrt_table_assemble(&(qrt_table){.info = *info, .rows = rows}, out);
    qrt_rows_release(rows);
    return status;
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
    QRT_TRY(qrt_rows_create(rows, 0, qrt_code_bytes(dtype, dim), 2 * qrt_dtype_bytes(scale_dtype),
                            &storage));
    const qrt_table_info info = {
        .rows = rows, .dim = dim, .dtype = dtype, .scale_dtype = scale_dtype};
    return table_over(&info, storage, out);
}

qrt_status qrt_table_over_pages(const qrt_table_info *form, qrt_pages pages, uint8_t *data,
                                qrt_table **out)
{
    qrt_rows *rows;
    QRT_TRY(qrt_rows_over_pages(form->rows, qrt_code_bytes(form->dtype, form->dim),
                                2 * qrt_dtype_bytes(form->scale_dtype), pages, data, &rows));
    return table_over(form, rows, out);
}

/* Magnitudes order as their bits do. Less one, zero wraps to the top and leaves the minimum. */
typedef struct magnitudes {
    uint32_t least_less_one, greatest;
} magnitudes;

/* Adds the magnitudes of `count` floats of `size` bytes. `size` is a constant in each caller. */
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

const void *qrt_table_row(const qrt_table *table, int64_t row)
{
    return table && !table->rows->source && row >= 0 && row < table->info.rows
               ? qrt_row_at(&table->rows->map, (size_t)row)
               : NULL;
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
    qrt_rows_release(table->rows);
    qrt_rows_release(table->mapping);
    qrt_keys_release(&table->keys);
    if (qrt_refs_drop(&table->misses->refs))
        free(table->misses);
    free(table);
}
