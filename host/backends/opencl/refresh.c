/* Sends a device the rows of a new version that it lacks. Kernels that run on older versions
 * meanwhile read none of the places that this writes. */
#include "backends/opencl/mirror.h"

#define BATCH_BYTES ((size_t)8 << 20)

extern const unsigned char qrt_cl_source_refresh[];

/* Stale places of one store, on their way to its mirror. */
typedef struct batch {
    qrt_queue *queue;
    const qrt_rows *rows;
    const qrt_store *store;
    const qrt_cl_mirror *mirror;
    uint32_t *places; /* The stale places, then room for their rows. NULL until the first. */
    size_t count, room;
} batch;

/* Sends `bytes` as the first argument of launches that the caller makes, and then waits for. */
static qrt_status send(qrt_queue *queue, const void *data, size_t bytes, cl_mem *out)
{
    const double begun = qrt_span_begin(queue->tracer);
    QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(queue), bytes, data, out));
    qrt_span_end(queue->tracer, begun, QRT_SPAN_SETUP, "send changed rows", queue->device, bytes);
    return QRT_OK;
}

static qrt_status conclude(qrt_queue *queue, qrt_status status, cl_mem sent)
{
    qrt_cl_free(sent);
    QRT_TRY(status);
    return qrt_cl_wait((qrt_cl_queue *)queue, ((qrt_cl_queue *)queue)->handle);
}

static qrt_status scatter(const batch *b, cl_mem sent)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_refresh, "scatter_rows", ""};
    const qrt_cl_mirror *m = b->mirror;
    const size_t words = m->stride / sizeof(cl_uint);
    for (size_t i = 0; i < m->segment_count; i++) {
        const qrt_cl_arg args[] = {
            QRT_CL_ARG(cl_mem, sent),
            QRT_CL_ARG(cl_uint, b->count),
            QRT_CL_ARG(cl_uint, words),
            QRT_CL_ARG(cl_mem, m->segments[i]),
            QRT_CL_ARG(cl_ulong, m->offset / sizeof(cl_uint)),
            QRT_CL_ARG(cl_uint, i << m->shift),
            QRT_CL_ARG(cl_uint, m->shift),
        };
        QRT_TRY(qrt_cl_launch(b->queue, &variant, args, QRT_COUNTOF(args), b->count * words));
    }
    return QRT_OK;
}

static qrt_status flush(batch *b)
{
    if (!b->count)
        return QRT_OK;
    const qrt_cl_mirror *m = b->mirror;
    char *padded = memset(b->places + b->count, 0, b->count * m->stride);
    for (size_t i = 0; i < b->count; i++)
        qrt_cl_pad_row(m, b->rows, b->store->data + b->places[i] * b->store->row_bytes,
                       padded + i * m->stride);
    cl_mem sent;
    QRT_TRY(send(b->queue, b->places, b->count * (sizeof(uint32_t) + m->stride), &sent));
    QRT_TRY(conclude(b->queue, scatter(b, sent), sent));
    for (; b->count; b->count--) {
        const uint32_t place = b->places[b->count - 1];
        atomic_fetch_and(&m->copy.stale[place / 64], ~((uint64_t)1 << place % 64));
    }
    return QRT_OK;
}

static qrt_status add_place(batch *b, size_t place)
{
    const size_t each = sizeof(uint32_t) + b->mirror->stride;
    if (!b->places) {
        b->room = QRT_MIN(BATCH_BYTES, b->queue->device->info.max_buffer_bytes) / each;
        b->room = QRT_MAX(QRT_MIN(b->room, b->store->capacity), 1);
        if (!(b->places = qrt_malloc(b->room, each)))
            return QRT_ERR_MEMORY;
    }
    b->places[b->count++] = (uint32_t)place;
    return b->count == b->room ? flush(b) : QRT_OK;
}

static qrt_status add_homes(batch *b)
{
    for (size_t word = 0; word < qrt_bitmap_words(b->store->capacity); word++) {
        uint64_t left = b->mirror->copy.stale[word] & qrt_rows_at_home(b->rows, word);
        for (; left; left &= left - 1)
            QRT_TRY(add_place(b, 64 * word + (size_t)__builtin_ctzll(left)));
    }
    return QRT_OK;
}

static qrt_status add_slots(batch *b)
{
    for (size_t i = 0; i < b->rows->patched_count; i++) {
        const uint32_t slot = b->rows->map.slots[i];
        if (b->mirror->copy.stale[slot / 64] >> slot % 64 & 1)
            QRT_TRY(add_place(b, slot));
    }
    return QRT_OK;
}

static qrt_status refresh_store(qrt_queue *queue, const qrt_rows *rows, const qrt_store *store)
{
    batch b = {.queue = queue,
               .rows = rows,
               .store = store,
               .mirror = qrt_cl_mirror_of_store(store, queue->device)};
    qrt_status status = store == rows->home ? add_homes(&b) : add_slots(&b);
    if (status == QRT_OK)
        status = flush(&b);
    free(b.places);
    return status;
}

/* The device works out the bits, so that what is sent is in step with the patched rows. */
static qrt_status make_directory(qrt_queue *queue, const qrt_rows *rows, qrt_cl_version *version)
{
    static const qrt_cl_variant variant = {NULL, qrt_cl_source_refresh, "fill_directory", ""};
    const size_t count = rows->patched_count, entries = qrt_directory_entries(rows);
    queue->device->resident_bytes += version->bytes = qrt_directory_bytes(rows);
    QRT_TRY(qrt_cl_alloc(qrt_cl_device_of(queue), version->bytes, NULL, &version->directory));
    uint32_t *patches = qrt_malloc(2 * count, sizeof *patches);
    if (!patches)
        return QRT_ERR_MEMORY;
    for (size_t i = 0, row = 0; i < count; i++, row++) {
        row = qrt_next_patched(&rows->map, row, (size_t)rows->count);
        patches[i] = (uint32_t)row;
        patches[count + i] = rows->map.slots[i];
    }
    cl_mem sent;
    const qrt_status status = send(queue, patches, 2 * count * sizeof *patches, &sent);
    free(patches);
    QRT_TRY(status);
    const qrt_cl_arg args[] = {QRT_CL_ARG(cl_mem, sent), QRT_CL_ARG(cl_uint, count),
                               QRT_CL_ARG(cl_uint, entries),
                               QRT_CL_ARG(cl_mem, version->directory)};
    return conclude(
        queue, qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), QRT_MAX(count, entries)),
        sent);
}

static void destroy(qrt_cached *cached)
{
    qrt_cl_version *version = (qrt_cl_version *)cached;
    cached->device->resident_bytes -= version->bytes;
    qrt_cl_free(version->directory);
    free(version);
}

qrt_status qrt_cl_refresh(qrt_queue *queue, const qrt_rows *rows)
{
    if (qrt_cache_find(&rows->mirrors, queue->device))
        return QRT_OK;
    QRT_TRY(refresh_store(queue, rows, rows->home));
    if (rows->log)
        QRT_TRY(refresh_store(queue, rows, rows->log));
    qrt_cl_version *version = qrt_calloc(1, sizeof *version);
    if (!version)
        return QRT_ERR_MEMORY;
    version->base = (qrt_cached){.device = queue->device, .destroy = destroy};
    const qrt_status status = rows->log ? make_directory(queue, rows, version) : QRT_OK;
    if (status == QRT_OK)
        qrt_cache_add(&rows->mirrors, queue->device, &version->base);
    else
        destroy(&version->base);
    return status;
}
