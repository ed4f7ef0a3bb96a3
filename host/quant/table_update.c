/* Updates that take float weights. */
#include "core/table_update.h"

#include "core/tensor.h"

static qrt_status pack_like(qrt_stream *stream, const qrt_table *table, const qrt_tensor *weights,
                            qrt_table **out)
{
    return qrt_table_quantize(stream, weights,
                              QRT_PARAMS(qrt_table_params, .dtype = table->info.dtype,
                                         .scale_dtype = table->info.scale_dtype),
                              out);
}

qrt_status qrt_table_with_rows(qrt_stream *stream, const qrt_table *table, const qrt_tensor *ids,
                               const qrt_tensor *weights, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    qrt_table *rows;
    QRT_TRY(pack_like(stream, table, weights, &rows));
    const qrt_status status = qrt_table_with_packed_rows(table, ids, rows, out);
    qrt_table_release(rows);
    return status;
}

qrt_status qrt_table_append(qrt_stream *stream, const qrt_table *table, const qrt_tensor *weights,
                            const qrt_tensor *keys, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    qrt_table *rows;
    QRT_TRY(pack_like(stream, table, weights, &rows));
    const qrt_status status = qrt_table_append_packed(table, rows, keys, out);
    qrt_table_release(rows);
    return status;
}
