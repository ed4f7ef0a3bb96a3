#include "runtime/spares.h"

#include <string.h>

/* malloc serves smaller host buffers without touching new pages. */
#define LEAST_HOST_BYTES ((size_t)64 << 10)
/* A larger buffer is kept only once its size comes again, so a one-off result is really freed. */
#define ONE_OFF_BYTES ((size_t)16 << 20)
#define MOST_BYTES ((size_t)512 << 20)

static bool suits(size_t capacity, size_t bytes)
{
    return bytes <= capacity && capacity / 2 <= bytes;
}

static qrt_buffer *take(qrt_spares *spares, size_t i)
{
    qrt_buffer *buffer = spares->buffers[i];
    memmove(&spares->buffers[i], &spares->buffers[i + 1],
            (--spares->count - i) * sizeof(qrt_buffer *));
    return buffer;
}

static bool is_worth_keeping(qrt_spares *spares, size_t bytes)
{
    if (bytes <= ONE_OFF_BYTES || bytes > MOST_BYTES)
        return bytes <= ONE_OFF_BYTES;
    for (size_t i = 0; i < QRT_RECENT_SIZES; i++)
        if (suits(spares->recent_sizes[i], bytes))
            return true;
    spares->recent_sizes[spares->next_size++ % QRT_RECENT_SIZES] = bytes;
    return false;
}

/* Drops the oldest buffers until one of `bytes` fits. */
static void make_room(qrt_spares *spares, size_t bytes)
{
    for (size_t i = 0; i < spares->count; i++)
        bytes += spares->buffers[i]->bytes;
    while (spares->count == QRT_SPARE_BUFFERS || bytes > MOST_BYTES) {
        bytes -= spares->buffers[0]->bytes;
        qrt_buffer_release(take(spares, 0));
    }
}

qrt_status qrt_spares_get(qrt_spares *spares, qrt_device *device, size_t bytes, qrt_buffer **out)
{
    if (!device && bytes < LEAST_HOST_BYTES)
        return qrt_buffer_create(device, bytes, out);
    *out = NULL;
    for (size_t i = spares->count; i-- > 0 && !*out;) {
        const qrt_buffer *spare = spares->buffers[i];
        if (spare->device == device && suits(spare->bytes, bytes) && qrt_refs_unique(&spare->refs))
            *out = take(spares, i);
    }
    if (!*out) {
        if (!is_worth_keeping(spares, bytes))
            return qrt_buffer_create(device, bytes, out);
        make_room(spares, bytes);
        QRT_TRY(qrt_buffer_create(device, bytes, out));
    }
    spares->buffers[spares->count++] = qrt_buffer_retain(*out);
    return QRT_OK;
}

bool qrt_spares_hold(const qrt_spares *spares, const qrt_buffer *buffer)
{
    for (size_t i = 0; i < spares->count; i++)
        if (spares->buffers[i] == buffer)
            return true;
    return false;
}

void qrt_spares_clear(qrt_spares *spares)
{
    while (spares->count)
        qrt_buffer_release(take(spares, spares->count - 1));
}
