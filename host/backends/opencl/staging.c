/* Pinned host memory, which a device reaches at the bus's full rate. Pinning is slow, so a queue
 * keeps one block from wait to wait, and lets it grow to what passes between them. */
#include "backends/opencl/opencl.h"

#include <string.h>

#define MIN_BYTES ((size_t)256 << 10)
#define MAX_KEPT_BYTES ((size_t)256 << 20)
#define ALIGNMENT 256

qrt_status qrt_cl_pin_block(qrt_cl_queue *queue, size_t bytes, qrt_cl_pinned **out)
{
    const qrt_cl_device *device = qrt_cl_device_of(&queue->base);
    qrt_cl_pinned *block = qrt_calloc(1, sizeof *block);
    if (!block)
        return QRT_ERR_MEMORY;
    block->bytes = bytes;
    cl_int result;
    block->memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                   bytes, NULL, &result);
    qrt_status status = qrt_cl_check(device, "clCreateBuffer", result);
    if (status == QRT_OK) {
        block->data =
            clEnqueueMapBuffer(queue->side, block->memory, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               bytes, 0, NULL, NULL, &result);
        status = qrt_cl_check(device, "clEnqueueMapBuffer", result);
    }
    if (status == QRT_OK)
        status = qrt_cl_wait_for_side(queue);
    if (status == QRT_OK)
        *out = block;
    else
        qrt_cl_release_blocks(queue, block);
    return status;
}

void qrt_cl_release_blocks(qrt_cl_queue *queue, qrt_cl_pinned *block)
{
    for (qrt_cl_pinned *older; block; block = older) {
        older = block->older;
        if (block->data && qrt_cl_usable()) {
            clEnqueueUnmapMemObject(queue->side, block->memory, block->data, 0, NULL, NULL);
            clFlush(queue->side);
        }
        qrt_cl_free(block->memory);
        free(block);
    }
}

static size_t bytes_in_use(const qrt_cl_queue *queue)
{
    size_t bytes = 0;
    for (const qrt_cl_pinned *block = queue->staging; block; block = block->older)
        bytes += block->used;
    return bytes;
}

static qrt_status add_block(qrt_cl_queue *queue, size_t least)
{
    size_t bytes = least + bytes_in_use(queue);
    const size_t most = (size_t)QRT_MIN(queue->base.device->info.max_buffer_bytes, MAX_KEPT_BYTES);
    bytes = QRT_MIN(QRT_MAX(bytes + bytes / 4, MIN_BYTES), most);
    bytes = QRT_MAX(bytes, queue->staging_demand.reserved);
    qrt_cl_pinned *block;
    QRT_TRY(qrt_cl_pin_block(queue, QRT_MAX(bytes, least), &block));
    block->older = queue->staging;
    queue->staging = block;
    return QRT_OK;
}

qrt_status qrt_cl_pin(qrt_queue *base, size_t bytes, void **out)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    if (!queue->staging || queue->staging->used + bytes > queue->staging->bytes)
        QRT_TRY(add_block(queue, bytes));
    qrt_cl_pinned *block = queue->staging;
    *out = block->data + block->used;
    block->used += qrt_round_up(bytes, ALIGNMENT);
    return QRT_OK;
}

void qrt_cl_unpin(qrt_queue *base)
{
    qrt_cl_queue *queue = (qrt_cl_queue *)base;
    qrt_cl_pinned *newest = queue->staging;
    if (!newest || queue->overdue)
        return;
    qrt_demand_note(&queue->staging_demand, bytes_in_use(queue));
    if (newest->bytes > MAX_KEPT_BYTES) {
        qrt_cl_release_blocks(queue, newest);
        queue->staging = NULL;
        return;
    }
    qrt_cl_release_blocks(queue, newest->older);
    newest->older = NULL;
    newest->used = 0;
}

qrt_status qrt_cl_read(qrt_cl_queue *queue, cl_mem memory, size_t bytes, void *to)
{
    void *pinned;
    QRT_TRY(qrt_cl_pin(&queue->base, bytes, &pinned));
    QRT_TRY(qrt_cl_check(
        qrt_cl_device_of(&queue->base), "clEnqueueReadBuffer",
        clEnqueueReadBuffer(queue->handle, memory, CL_FALSE, 0, bytes, pinned, 0, NULL, NULL)));
    const qrt_status status = qrt_cl_wait(queue, queue->handle);
    queue->has_lost_work |= status != QRT_OK;
    if (status == QRT_OK)
        memcpy(to, pinned, bytes);
    return status;
}
