/* Measures a GPU's rates with the kernels of probe.cl. Device properties cannot predict them: a
 * compute unit is a multiprocessor for NVIDIA, a sixteenth of one for Intel, and a pair on AMD's
 * RDNA. */
#include "backends/opencl/opencl.h"

#include <math.h>

extern const unsigned char qrt_cl_source_probe[];

/* Several times the largest L2 cache. */
#define MAX_BYTES ((size_t)256 << 20)
#define VECTOR_BYTES 16
#define VECTORS_PER_ROW 4
#define PRODUCTS_PER_ITEM 256
/* The best run counts, since a GPU takes a while to raise its clock. */
#define RUNS 4
/* Ops do more than these kernels, and a wrong move to a device costs more than a wrong stay on the
 * CPU. So they are credited with these shares of the measured rates. */
#define MEMORY_SHARE 0.5
#define ARITHMETIC_SHARE 0.1

/* The kernels take a buffer of two halves, and run one work-item for each vector of a half. */
static qrt_status time_kernel(qrt_queue *queue, const char *kernel, cl_mem halves, size_t vectors,
                              double *best)
{
    const qrt_cl_variant variant = {NULL, qrt_cl_source_probe, kernel, ""};
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_mem, halves), QRT_CL_ARG(cl_uint, vectors)};
    *best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        *queue->timing = (qrt_timing){0};
        const qrt_status launched =
            qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), vectors);
        QRT_TRY(qrt_cl_finish(queue));
        QRT_TRY(launched);
        *best = QRT_MIN(*best, queue->timing->kernel_seconds);
    }
    if (*best > 0)
        return QRT_OK;
    return qrt_fail(QRT_ERR_DEVICE, "%s has no clock for its kernels", queue->device->info.name);
}

static qrt_status measure_on(qrt_queue *queue, qrt_costs *costs)
{
    const qrt_device_info *info = &queue->device->info;
    size_t bytes = MAX_BYTES;
    while (bytes > QRT_MIN(info->max_buffer_bytes, info->memory_bytes / 16))
        bytes /= 2;
    const size_t vectors = bytes / 2 / VECTOR_BYTES;
    cl_mem halves;
    double arithmetic, copy, gather;
    QRT_TRY(qrt_cl_scratch(queue, bytes, &halves));
    QRT_TRY(time_kernel(queue, "probe_arithmetic", halves, vectors, &arithmetic));
    QRT_TRY(time_kernel(queue, "probe_copy", halves, vectors, &copy));
    QRT_TRY(time_kernel(queue, "probe_gather", halves, vectors, &gather));
    costs->values_per_second = ARITHMETIC_SHARE * (double)vectors * PRODUCTS_PER_ITEM / arithmetic;
    costs->memory_bytes_per_second = MEMORY_SHARE * (double)bytes / copy;
    costs->rows_per_second = MEMORY_SHARE * (double)vectors / VECTORS_PER_ROW / gather;
    return QRT_OK;
}

qrt_status qrt_cl_measure_rates(qrt_device *device, double deadline_seconds, qrt_costs *costs)
{
    qrt_timing timing;
    qrt_queue *queue;
    QRT_TRY(qrt_cl_open_queue(device, &queue));
    queue->device = device;
    queue->deadline_seconds = deadline_seconds;
    queue->timing = &timing;
    const qrt_status status = measure_on(queue, costs);
    queue->timing = NULL;
    qrt_cl_close_queue(queue);
    return status;
}
