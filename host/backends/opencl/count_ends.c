/* Launches the kernel of count_ends.cl. */
#include "backends/opencl/opencl.h"

#include <stdio.h>

#define PIECE 16

qrt_status qrt_cl_count_ends(qrt_queue *queue, const qrt_end_count *count, size_t first_record)
{
    const qrt_tensor *codes = count->codes;
    const size_t size = qrt_dtype_bytes(codes->info.dtype);
    const size_t pieces = qrt_ceil_div(count->length, PIECE);
    const cl_int2 ends = {{count->ends[0], count->ends[1]}};
    cl_mem records;
    QRT_TRY(qrt_cl_records(queue, &records));
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, codes->buffer->memory),
        QRT_CL_ARG(cl_ulong, (size_t)codes->offset / size + count->first),
        QRT_CL_ARG(cl_ulong, count->rows),
        QRT_CL_ARG(cl_ulong, count->length),
        QRT_CL_ARG(cl_ulong, count->pitch),
        QRT_CL_ARG(cl_ulong, pieces),
        QRT_CL_STRUCT(ends),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, first_record),
    };
    qrt_cl_variant variant = {NULL, qrt_cl_source_count_ends, "count_ends", ""};
    snprintf(variant.options, sizeof variant.options, "-DCODES=%d",
             size == 1 ? QRT_INT8 : QRT_INT32);
    const size_t items = (size_t)QRT_MAX(queue->device->info.compute_units, 1) *
                         (size_t)qrt_tuned(&queue->device->tuning, QRT_TUNE_CHANNEL_MAP_ITEMS);
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args),
                         QRT_MIN(items, count->rows * pieces));
}
