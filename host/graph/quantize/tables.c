/* Quantizes a model's float tables. */
#include "core/table.h"
#include "graph/quantize/accuracy.h"
#include "graph/quantize/quantizer.h"

#include <qrt/embedding.h>
#include <qrt/update.h>

#include <math.h>

/* How much of a table its ratio is measured on. */
#define MAX_MEASURED_ROWS 256
#define MAX_MEASURED_VALUES 16384
/* Packing a small table saves little, so it must also lose little. Rows of normal values keep over
 * 40 dB; an encoder's positions, with a few huge columns, keep far less. */
#define MAX_SMALL_VALUES (1 << 20)
#define MIN_SMALL_TABLE_DB 36

static qrt_status pack(qrt_stream *stream, const qrt_table_info *from, int32_t bits,
                       qrt_table **out)
{
    const int64_t shape[] = {from->rows, from->dim};
    const qrt_dtype dtype = bits == 8 ? QRT_UINT8 : bits == 4 ? QRT_UINT4 : QRT_UINT2;
    qrt_tensor *rows;
    QRT_TRY(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = from->dtype, .rank = 2,
                                       .shape = shape, .read_only = true),
                            (void *)from->data, &rows));
    const qrt_status status =
        qrt_table_quantize(stream, rows, QRT_PARAMS(qrt_table_params, .dtype = dtype), out);
    qrt_tensor_release(rows);
    return status;
}

static qrt_status compare_rows(qrt_stream *stream, const qrt_table *exact, const qrt_table *packed,
                               double *snr_db)
{
    const qrt_table_info *info = &exact->info;
    const int64_t fitting = QRT_MIN(MAX_MEASURED_VALUES / info->dim + 1, MAX_MEASURED_ROWS);
    const int64_t count = QRT_MIN(fitting, info->index_count);
    int64_t spread[MAX_MEASURED_ROWS];
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = i * info->index_count / count;
        spread[i] = info->has_keys ? qrt_key_of_row(&exact->keys, (size_t)index) : index;
    }
    qrt_tensor *indices, *want = NULL, *got = NULL;
    QRT_TRY(qrt_tensor_wrap_vector(QRT_INT64, spread, count, &indices));
    qrt_status status = qrt_embedding(stream, exact, indices, &want);
    if (status == QRT_OK)
        status = qrt_embedding(stream, packed, indices, &got);
    qrt_accuracy accuracy = {.snr_db = NAN};
    if (status == QRT_OK) {
        const qrt_excerpt rows = {.rows = (size_t)count,
                                  .columns = (size_t)info->dim,
                                  .all_rows = (size_t)count,
                                  .exact = want->info.data,
                                  .got = got->info.data,
                                  .has_got = true};
        status = qrt_judge(&rows, 1, false, &accuracy);
    }
    *snr_db = accuracy.snr_db;
    qrt_tensor_release(got);
    qrt_tensor_release(want);
    qrt_tensor_release(indices);
    return status;
}

qrt_status qrt_quantize_table_of(qrt_quantizer *quantizer, qrt_subject *subject, int32_t bits)
{
    if (subject->table)
        return QRT_OK;
    const qrt_table *exact = subject->node->info.table;
    qrt_table *whole, *packed = NULL, *table = NULL;
    QRT_TRY(qrt_table_compact(exact, &whole));
    qrt_status status = pack(quantizer->stream, &whole->info, bits, &packed);
    qrt_table_release(whole);
    if (status == QRT_OK)
        status = qrt_table_with_lookup_of(packed, exact, &table);
    if (status == QRT_OK)
        status = compare_rows(quantizer->host, exact, table, &subject->table_snr_db);
    if (status == QRT_OK)
        subject->table = qrt_table_retain(table);
    qrt_table_release(table);
    qrt_table_release(packed);
    return status;
}

qrt_status qrt_find_lossy_tables(qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        if (subject->role != QRT_ROLE_TABLE || qrt_has_asked_bits(quantizer, subject) ||
            subject->precision != QRT_PRECISION_AUTO)
            continue;
        const qrt_table_info *info = &subject->node->info.table->info;
        if (qrt_dtype_in(info->dtype, QRT_ROW_CODES) || info->rows * info->dim > MAX_SMALL_VALUES ||
            subject->node->info.table->rows->source)
            continue;
        QRT_TRY(qrt_in_node(&subject->node->info,
                            qrt_quantize_table_of(quantizer, subject, QRT_DEFAULT_TABLE_BITS)));
        subject->is_lossy_table = subject->table_snr_db < MIN_SMALL_TABLE_DB;
    }
    return QRT_OK;
}
