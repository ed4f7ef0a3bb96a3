#include "backends/opencl/best_hits.h"

#include "cl_kernels/scan_layout.h"

extern const unsigned char qrt_cl_source_best_hits[];

static size_t tile_hits(const qrt_queue *queue)
{
    return QRT_SORT_HITS * qrt_cl_device_of(queue)->group_size;
}

/* Steps alternate between two buffers. Padding the last runs of a step at most doubles its hits. */
size_t qrt_cl_selection_room(const qrt_queue *queue, size_t count, size_t kept)
{
    return 4 * qrt_ceil_div(count, tile_hits(queue)) * QRT_MIN(kept, tile_hits(queue));
}

qrt_status qrt_cl_select_hits(qrt_queue *queue, const qrt_cl_selection *s)
{
    const size_t half = s->queries * qrt_cl_selection_room(queue, s->count, s->kept) / 2;
    qrt_cl_variant variant = {NULL, qrt_cl_source_best_hits, "sort_tiles", ""};
    qrt_cl_sort_call call = {.from_at = s->from_at / sizeof(cl_ulong),
                             .length = s->count,
                             .new_length = QRT_MIN(s->kept, tile_hits(queue)),
                             .query_count = (uint32_t)s->queries,
                             .new_runs = (uint32_t)qrt_ceil_div(s->count, tile_hits(queue))};
    size_t items_per_run = qrt_cl_device_of(queue)->group_size;
    for (size_t step = 0;; step++) {
        const bool is_last = call.new_runs == 1;
        call.to_at = is_last ? s->to_at / sizeof(cl_ulong)
                             : s->working_at / sizeof(cl_ulong) + step % 2 * half;
        const qrt_cl_arg args[] = {QRT_CL_STRUCT(call), QRT_CL_ARG(cl_mem, s->scratch),
                                   QRT_CL_ARG(cl_mem, is_last ? s->to : s->scratch)};
        QRT_TRY(qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                              s->queries * call.new_runs * items_per_run));
        if (is_last)
            return QRT_OK;
        variant.kernel = "merge_runs";
        call.from_at = call.to_at;
        call.length = call.new_length;
        call.runs = call.new_runs;
        call.joined = QRT_MIN(call.runs, QRT_MERGE_RUNS);
        call.new_runs = (uint32_t)qrt_ceil_div(call.runs, call.joined);
        items_per_run = call.joined * call.length;
        call.new_length = QRT_MIN(s->kept, items_per_run);
    }
}
