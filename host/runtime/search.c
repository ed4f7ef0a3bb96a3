/* qrt_search(): the scan, and the two ops that read its hits. */
#include "runtime/stream/stream.h"

#include <qrt/search.h>

static qrt_status read_hits(qrt_stream *stream, const qrt_table *table, qrt_hit_part part,
                            qrt_tensor *hits, qrt_tensor **output)
{
    qrt_op *op;
    QRT_TRY(qrt_read_hits_create(table, part, &op));
    const qrt_status status = qrt_op_run(stream, op, &hits, 1, output);
    qrt_op_release(op);
    return status;
}

qrt_status qrt_search(qrt_stream *stream, const qrt_table *table, const qrt_tensor *queries,
                      int64_t k, const qrt_tensor *exclude, const qrt_tensor *exclude_lengths,
                      qrt_tensor **scores, qrt_tensor **ids)
{
    QRT_REQUIRE(scores);
    QRT_REQUIRE(ids);
    qrt_tensor *const inputs[] = {(qrt_tensor *)queries, (qrt_tensor *)exclude,
                                  (qrt_tensor *)exclude_lengths};
    qrt_op *op;
    QRT_TRY(qrt_search_create(table, k, &op));
    const bool makes_scores = !*scores;
    qrt_tensor *hits = NULL;
    qrt_status status = qrt_op_run(stream, op, inputs, QRT_COUNTOF(inputs), &hits);
    if (status == QRT_OK)
        status = read_hits(stream, table, QRT_HIT_SCORES, hits, scores);
    if (status == QRT_OK)
        status = read_hits(stream, table, QRT_HIT_IDS, hits, ids);
    if (status != QRT_OK && makes_scores) {
        qrt_tensor_release(*scores);
        *scores = NULL;
    }
    qrt_tensor_release(hits);
    qrt_op_release(op);
    return status;
}
