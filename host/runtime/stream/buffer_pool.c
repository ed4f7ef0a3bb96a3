#include "runtime/stream/buffer_pool.h"

#include <string.h>

/* malloc serves smaller host buffers without touching new pages. */
#define MIN_HOST_BYTES ((size_t)64 << 10)
/* A larger buffer is kept only once its size comes again, so a one-off result is really freed. */
#define ONE_OFF_BYTES ((size_t)16 << 20)
#define MAX_BYTES ((size_t)512 << 20)

static bool suits(size_t capacity, size_t bytes)
{
    return bytes <= capacity && capacity / 2 <= bytes;
}

static qrt_pooled_buffer take(qrt_buffer_pool *spares, size_t i)
{
    const qrt_pooled_buffer spare = spares->items[i];
    memmove(&spares->items[i], &spares->items[i + 1], (--spares->count - i) * sizeof spare);
    return spare;
}

/* Returns its size. */
static size_t drop(qrt_buffer_pool *spares, size_t i)
{
    qrt_buffer *buffer = take(spares, i).buffer;
    const size_t bytes = buffer->bytes;
    qrt_buffer_release(buffer);
    return bytes;
}

static size_t total_bytes(const qrt_buffer_pool *spares)
{
    size_t bytes = 0;
    for (size_t i = 0; i < spares->count; i++)
        bytes += spares->items[i].buffer->bytes;
    return bytes;
}

static bool is_worth_keeping(qrt_buffer_pool *spares, size_t bytes)
{
    if (bytes <= ONE_OFF_BYTES || bytes > MAX_BYTES)
        return bytes <= ONE_OFF_BYTES;
    for (size_t i = 0; i < QRT_RECENT_SIZES; i++)
        if (suits(spares->recent_sizes[i], bytes))
            return true;
    spares->recent_sizes[spares->next_size++ % QRT_RECENT_SIZES] = bytes;
    return false;
}

/* Drops the oldest buffers until one of `bytes` fits. */
static void make_room(qrt_buffer_pool *spares, size_t bytes)
{
    bytes += total_bytes(spares);
    while (spares->count == QRT_POOLED_BUFFERS || bytes > MAX_BYTES)
        bytes -= drop(spares, 0);
}

qrt_status qrt_buffer_pool_get(qrt_buffer_pool *spares, qrt_device *device, size_t bytes,
                               qrt_buffer **out)
{
    if (!device && bytes < MIN_HOST_BYTES)
        return qrt_buffer_create(device, bytes, out);
    qrt_pooled_buffer spare = {0};
    for (size_t i = spares->count; i-- > 0 && !spare.buffer;) {
        const qrt_buffer *kept = spares->items[i].buffer;
        if (kept->device == device && suits(kept->bytes, bytes) && qrt_refs_unique(&kept->refs))
            spare = take(spares, i);
    }
    if (!spare.buffer) {
        if (!is_worth_keeping(spares, bytes))
            return qrt_buffer_create(device, bytes, out);
        make_room(spares, bytes);
        QRT_TRY(qrt_buffer_create(device, bytes, &spare.buffer));
    }
    spare.idle_requests = 0;
    spares->items[spares->count++] = spare;
    *out = qrt_buffer_retain(spare.buffer);
    return QRT_OK;
}

bool qrt_buffer_pool_holds(const qrt_buffer_pool *spares, const qrt_buffer *buffer)
{
    for (size_t i = 0; i < spares->count; i++)
        if (spares->items[i].buffer == buffer)
            return true;
    return false;
}

void qrt_buffer_pool_review(qrt_buffer_pool *spares, qrt_review review)
{
    size_t idle_bytes = 0;
    for (size_t i = spares->count; i-- > 0;) {
        qrt_pooled_buffer *spare = &spares->items[i];
        spare->is_reserved |= review == QRT_AFTER_WARM_UP && !spare->idle_requests;
        spare->idle_requests += spare->idle_requests < QRT_PATIENCE;
        if (spare->is_reserved || (review != QRT_AT_TRIM && spare->idle_requests < QRT_PATIENCE))
            continue;
        idle_bytes += spare->buffer->bytes;
        if (idle_bytes > QRT_SMALL_BLOCK_BYTES)
            idle_bytes -= drop(spares, i);
    }
}

void qrt_buffer_pool_clear(qrt_buffer_pool *spares)
{
    while (spares->count)
        drop(spares, spares->count - 1);
}
