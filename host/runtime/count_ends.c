/* Counts the codes at the ends of their range, wherever a tensor lies. */
#include "backends/cpu_launch/launch.h"
#include "core/loops.h"
#include "runtime/stream/stream.h"

static qrt_status count_runs(qrt_stream *stream, const qrt_end_count *count, uint64_t *sum)
{
    qrt_device *device = count->codes->buffer->device;
    qrt_queue *queue;
    if (!device) {
        QRT_TRY(qrt_stream_use_host(stream, &queue));
        *sum += qrt_host_count_ends(queue, count);
        return QRT_OK;
    }
    if (stream->counts_pending == QRT_COUNTOF(stream->counts))
        QRT_TRY(qrt_stream_drain(stream));
    QRT_TRY(qrt_stream_queue(stream, device, &queue));
    QRT_TRY(qrt_stream_reserve_records(stream, queue, 2));
    QRT_TRY(qrt_stream_use(stream, device, &queue));
    const size_t first_record = queue->records_used;
    queue->records_used += 2;
    stream->counts[stream->counts_pending++] = (qrt_pending_count){sum, first_record};
    stream->journal.has_gaps = true; /* The CPU could not replay this count. */
    return device->ops->count_ends(queue, count, first_record);
}

qrt_status qrt_stream_count_ends(qrt_stream *stream, const qrt_tensor *codes, const int32_t ends[2],
                                 uint64_t *sum)
{
    const qrt_form *form = &codes->info;
    qrt_end_count count = {codes, .rows = 1, .length = (size_t)form->count,
                           .ends = {ends[0], ends[1]}};
    if (qrt_form_is_row_major(form))
        return form->count ? count_runs(stream, &count, sum) : QRT_OK;
    qrt_loops plan;
    qrt_plan_loops(form, form, NULL, &plan);
    if (plan.loops[plan.rank - 1].strides[QRT_TO] != 1)
        plan.loops[plan.rank++] = (qrt_loop){1, {1}};
    const qrt_loop *rows = &plan.loops[plan.rank - 2];
    count.rows = (size_t)rows->length;
    count.pitch = (size_t)rows->strides[QRT_TO];
    count.length = (size_t)rows[1].length;
    for (int64_t plane = 0; plane < form->count / (rows->length * rows[1].length); plane++) {
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(&plan, plane, at);
        count.first = (size_t)at[QRT_TO];
        QRT_TRY(count_runs(stream, &count, sum));
    }
    return QRT_OK;
}
