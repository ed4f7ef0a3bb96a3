#include "core/buffer.h"

/* A small host buffer shares one allocation with its header. */
#define INLINE_BYTES 16384

/* Returns `buffer` through `out`, or frees it if its memory could not be had. */
static qrt_status complete(qrt_status status, qrt_buffer *buffer, qrt_buffer **out)
{
    if (status != QRT_OK) {
        free(buffer);
        return status;
    }
    qrt_device_retain(buffer->device);
    *out = buffer;
    return QRT_OK;
}

qrt_status qrt_buffer_create(qrt_device *device, size_t bytes, qrt_buffer **out)
{
    const bool is_inline = !device && bytes <= INLINE_BYTES;
    qrt_buffer *buffer = qrt_malloc(1, sizeof *buffer + (is_inline ? bytes + QRT_CACHE_LINE : 0));
    if (!buffer)
        return QRT_ERR_MEMORY;
    *buffer = (qrt_buffer){.refs = 1, .device = device, .bytes = bytes};
    if (device)
        return complete(device->ops->alloc(device, bytes, &buffer->memory), buffer, out);
    if (is_inline) {
        buffer->memory = qrt_align_to_line(buffer + 1);
    } else {
        buffer->memory = qrt_data_alloc(bytes);
        buffer->owns_host_memory = true;
    }
    return complete(buffer->memory ? QRT_OK : QRT_ERR_MEMORY, buffer, out);
}

qrt_status qrt_buffer_wrap(qrt_device *device, void *memory, qrt_buffer **out)
{
    qrt_buffer *buffer = qrt_malloc(1, sizeof *buffer);
    if (!buffer)
        return QRT_ERR_MEMORY;
    *buffer = (qrt_buffer){.refs = 1, .device = device, .memory = memory};
    return complete(device ? device->ops->adopt(device, memory, &buffer->bytes) : QRT_OK, buffer,
                    out);
}

qrt_buffer *qrt_buffer_retain(const qrt_buffer *buffer)
{
    qrt_refs_add(&buffer->refs);
    return (qrt_buffer *)buffer;
}

void qrt_buffer_release(qrt_buffer *buffer)
{
    if (!buffer || !qrt_refs_drop(&buffer->refs))
        return;
    if (buffer->device)
        buffer->device->ops->free(buffer->device, buffer->memory);
    else if (buffer->owns_host_memory)
        qrt_data_free(buffer->memory, buffer->bytes);
    if (buffer->release)
        buffer->release(buffer->user);
    qrt_device_release(buffer->device);
    free(buffer);
}
