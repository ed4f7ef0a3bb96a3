#include "backends/opencl/mirror.h"

#define UPLOAD_BYTES ((size_t)8 << 20)
/* A mirror that takes this share of the budget has a buffer to itself, so that replacing its table
 * gives the memory back. */
#define LARGE_SHARE 8

typedef struct wanted {
    const qrt_rows *rows; /* A version that reads the store. */
    const qrt_store *store;
    qrt_mirror_shape shape;
} wanted;

static int by_size(const void *a, const void *b)
{
    const wanted *left = a, *right = b;
    if (left->shape.bytes != right->shape.bytes)
        return left->shape.bytes > right->shape.bytes ? 1 : -1;
    return ((uintptr_t)left->store > (uintptr_t)right->store) -
           ((uintptr_t)left->store < (uintptr_t)right->store);
}

/* A version's homes, and its log if it has one. Returns how many that is. */
static size_t stores_of(const qrt_rows *rows, qrt_mirror_shape shape, wanted stores[2])
{
    stores[0] = (wanted){rows, rows->home, shape};
    if (!rows->log)
        return 1;
    stores[1] = (wanted){rows, rows->log, qrt_shape_of_log(rows, shape)};
    return 2;
}

#define TABLE_STORES 4

static size_t stores_of_table(const qrt_table *table, wanted stores[TABLE_STORES])
{
    const qrt_rows *index = qrt_index_of(table);
    const size_t count =
        stores_of(table->rows, qrt_shape_of_rows(table->rows, table->info.dtype), stores);
    return count + (index ? stores_of(index, qrt_shape_of_index(index), stores + count) : 0);
}

/* Lists, once each, the stores that have no mirror on the device. */
static qrt_status list_wanted(const qrt_device *device, qrt_table *const *tables,
                              size_t table_count, wanted **out, size_t *count)
{
    wanted *list = qrt_malloc(TABLE_STORES * table_count, sizeof *list);
    if (!list)
        return QRT_ERR_MEMORY;
    size_t listed = 0;
    for (size_t i = 0; i < table_count; i++) {
        wanted stores[TABLE_STORES];
        for (size_t j = 0, end = stores_of_table(tables[i], stores); j < end; j++)
            if (!qrt_cl_mirror_of_store(stores[j].store, device))
                list[listed++] = stores[j];
    }
    qsort(list, listed, sizeof *list, by_size);
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (i == 0 || list[i].store != list[i - 1].store)
            list[(*count)++] = list[i];
    *out = list;
    return QRT_OK;
}

static qrt_cl_mirror lay_out(const qrt_device *device, const wanted *w)
{
    const size_t rows = (size_t)w->shape.rows;
    qrt_cl_mirror m = {.stride = w->shape.stride,
                       .params_at = w->shape.params_at,
                       .bytes = (size_t)w->shape.bytes};
    m.shift = 31;
    while (m.bytes > device->info.max_buffer_bytes && m.shift &&
           (m.stride << m.shift) > device->info.max_buffer_bytes)
        m.shift--;
    m.segment_count = qrt_ceil_div(rows, (size_t)1 << m.shift);
    return m;
}

/* How many of a launch's buffers the table takes. Adds the directories that it lacks to `bytes`. */
static size_t count_buffers(const qrt_device *device, const qrt_table *table, size_t *bytes)
{
    wanted stores[TABLE_STORES];
    size_t buffers = 0;
    for (size_t i = 0, end = stores_of_table(table, stores); i < end; i++) {
        const qrt_rows *rows = stores[i].rows;
        const bool is_log = stores[i].store == rows->log;
        buffers += lay_out(device, &stores[i]).segment_count + is_log;
        if (is_log && !qrt_cache_find(&rows->mirrors, device))
            *bytes += qrt_directory_bytes(rows);
    }
    return buffers;
}

qrt_status qrt_cl_check_table_room(const qrt_device *device, qrt_table *const *tables,
                                   size_t table_count)
{
    wanted *list;
    size_t count, bytes = 0, segments = 0, buffers = 0;
    QRT_TRY(list_wanted(device, tables, table_count, &list, &count));
    for (size_t i = 0; i < count; i++) {
        const qrt_cl_mirror m = lay_out(device, &list[i]);
        bytes += m.bytes;
        segments = QRT_MAX(segments, m.segment_count);
    }
    free(list);
    for (size_t i = 0; i < table_count; i++) {
        const size_t taken = count_buffers(device, tables[i], &bytes);
        buffers = QRT_MAX(buffers, taken);
    }
    const uint64_t room = qrt_device_table_room(device);
    if (bytes > room)
        return qrt_fail(QRT_ERR_MEMORY,
                        "the tables need %zu bytes on %s, which has room for %" PRIu64
                        " of its budget of %" PRIu64,
                        bytes, device->info.name, room, (uint64_t)device->table_budget);
    if (segments > QRT_MAX_SEGMENTS)
        return qrt_fail(QRT_ERR_MEMORY, "a table would span %zu buffers of %s; the limit is %d",
                        segments, device->info.name, QRT_MAX_SEGMENTS);
    if (buffers > QRT_BAG_BUFFERS)
        return qrt_fail(QRT_ERR_MEMORY,
                        "a table with its updates and keys would span %zu buffers of %s; the "
                        "limit is %d",
                        buffers, device->info.name, QRT_BAG_BUFFERS);
    return QRT_OK;
}

/* A buffer that consecutive mirrors share. All of it is taken for as long as any of them lives. */
typedef struct qrt_cl_slab {
    qrt_refs refs;
    cl_mem memory;
    size_t used, bytes;
} slab;

static void release_slab(qrt_device *device, slab *s)
{
    if (!s || !qrt_refs_drop(&s->refs))
        return;
    device->resident_bytes -= s->bytes;
    qrt_cl_free(s->memory);
    free(s);
}

static void destroy(qrt_cached *cached)
{
    const qrt_cl_mirror *mirror = (qrt_cl_mirror *)cached;
    release_slab(cached->device, mirror->slab);
    for (size_t i = 0; !mirror->slab && i < mirror->segment_count; i++)
        qrt_cl_free(mirror->segments[i]);
    cached->device->resident_bytes -= mirror->own_bytes;
    free((void *)mirror->copy.stale);
    free(cached);
}

/* One group's mirrors on their way to a device. */
typedef struct shipment {
    qrt_cl_queue *queue;
    slab *current;
    qrt_cl_pinned *staging;
} shipment;

/* Writes rows [first, first + count), which lie in one segment. */
static qrt_status write_rows(const shipment *s, const qrt_rows *rows, const qrt_cl_mirror *m,
                             size_t first, size_t count)
{
    char *staging = s->staging->data;
    for (size_t i = 0; i < count; i++)
        qrt_cl_pad_row(m, rows,
                       first + i < (size_t)rows->count ? qrt_row_at(&rows->map, first + i)
                                                       : qrt_row_of_zeros(rows),
                       staging + i * m->stride);
    const size_t segment = first >> m->shift, row = first - (segment << m->shift);
    QRT_TRY(qrt_cl_check(qrt_cl_device_of(&s->queue->base), "clEnqueueWriteBuffer",
                         clEnqueueWriteBuffer(s->queue->side, m->segments[segment], CL_FALSE,
                                              m->offset + row * m->stride, count * m->stride,
                                              staging, 0, NULL, NULL)));
    return qrt_cl_wait_for_side(s->queue);
}

static qrt_status upload(const shipment *s, const wanted *w, const qrt_cl_mirror *m)
{
    const size_t total = (size_t)w->shape.rows;
    size_t step = (size_t)1 << m->shift;
    while (QRT_MIN(step, total) * m->stride > s->staging->bytes)
        step /= 2;
    /* Zeroes the padding between rows. */
    memset(s->staging->data, 0, QRT_MIN(step, total) * m->stride);
    for (size_t first = 0; first < total; first += step)
        QRT_TRY(write_rows(s, w->rows, m, first, QRT_MIN(step, total - first)));
    return QRT_OK;
}

/* Replaces `*current` with a slab for as many of the `count` wanted mirrors as fit in one. */
static qrt_status open_slab(qrt_cl_device *device, const wanted *list, size_t count, slab **current)
{
    release_slab(&device->base, *current);
    slab *s = *current = qrt_calloc(1, sizeof *s);
    if (!s)
        return QRT_ERR_MEMORY;
    atomic_init(&s->refs, 1);
    for (size_t i = 0; i < count; i++) {
        const size_t bytes = (size_t)list[i].shape.bytes;
        if (bytes > device->base.info.max_buffer_bytes - s->bytes ||
            (i && bytes > device->base.table_budget / LARGE_SHARE))
            break;
        s->bytes += bytes;
    }
    device->base.resident_bytes += s->bytes;
    return qrt_cl_alloc(device, s->bytes, NULL, &s->memory);
}

/* Finds memory for the first of `count` wanted mirrors. */
static qrt_status place(qrt_cl_device *device, const wanted *list, size_t count, slab **current,
                        qrt_cl_mirror *m)
{
    if (m->bytes > device->base.info.max_buffer_bytes) {
        const size_t total = (size_t)list->shape.rows, each = (size_t)1 << m->shift;
        device->base.resident_bytes += m->own_bytes = m->bytes;
        for (size_t i = 0; i < m->segment_count; i++)
            QRT_TRY(qrt_cl_alloc(device, QRT_MIN(each, total - i * each) * m->stride, NULL,
                                 &m->segments[i]));
        return QRT_OK;
    }
    if (!*current || (*current)->used == (*current)->bytes)
        QRT_TRY(open_slab(device, list, count, current));
    m->slab = *current;
    qrt_refs_add(&m->slab->refs);
    m->segments[0] = m->slab->memory;
    m->offset = m->slab->used;
    m->slab->used += m->bytes;
    return QRT_OK;
}

/* Fills in the homes that the version reads. The others, and the slots of a log, start stale. */
static qrt_status fill(const shipment *s, const wanted *w, qrt_cl_mirror *m)
{
    const size_t words = qrt_bitmap_words(w->store->capacity);
    const bool is_home = w->store == w->rows->home;
    if (!(m->copy.stale = qrt_malloc(words, sizeof *m->copy.stale)))
        return QRT_ERR_MEMORY;
    for (size_t word = 0; word < words; word++)
        atomic_init(&m->copy.stale[word], is_home ? ~qrt_rows_at_home(w->rows, word) : UINT64_MAX);
    return is_home ? upload(s, w, m) : QRT_OK;
}

static qrt_status add_mirror(shipment *s, const wanted *list, size_t count)
{
    qrt_queue *queue = &s->queue->base;
    qrt_cl_mirror *mirror = qrt_malloc(1, sizeof *mirror);
    if (!mirror)
        return QRT_ERR_MEMORY;
    *mirror = lay_out(queue->device, list);
    mirror->copy.base = (qrt_cached){.device = queue->device, .destroy = destroy};
    qrt_status status = place(qrt_cl_device_of(queue), list, count, &s->current, mirror);
    if (status == QRT_OK)
        status = fill(s, list, mirror);
    if (status == QRT_OK)
        qrt_cache_add(&list->store->copies, queue->device, &mirror->copy.base);
    else
        destroy(&mirror->copy.base);
    return status;
}

/* Enough for a row of each mirror, and no more than the largest needs. */
static size_t staging_bytes(const qrt_device *device, const wanted *list, size_t count)
{
    uint64_t bytes = QRT_MIN(list[count - 1].shape.bytes, UPLOAD_BYTES);
    bytes = QRT_MIN(bytes, device->info.max_buffer_bytes);
    for (size_t i = 0; i < count; i++)
        bytes = QRT_MAX(bytes, list[i].shape.stride);
    return (size_t)bytes;
}

qrt_status qrt_cl_mirror_tables(qrt_queue *queue, qrt_table *const *tables, size_t table_count)
{
    wanted *list;
    size_t count;
    QRT_TRY(list_wanted(queue->device, tables, table_count, &list, &count));
    shipment s = {(qrt_cl_queue *)queue, NULL, NULL};
    qrt_status status = QRT_OK;
    if (count)
        status = qrt_cl_pin_block(s.queue, staging_bytes(queue->device, list, count), &s.staging);
    for (size_t i = 0; i < count && status == QRT_OK; i++)
        status = add_mirror(&s, list + i, count - i);
    qrt_cl_release_blocks(s.queue, s.staging);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow reference counts. */
    release_slab(queue->device, s.current);
    free(list);
    for (size_t i = 0; i < table_count && status == QRT_OK; i++) {
        status = qrt_cl_refresh(queue, tables[i]->rows);
        if (status == QRT_OK && qrt_index_of(tables[i]))
            status = qrt_cl_refresh(queue, qrt_index_of(tables[i]));
    }
    return status;
}

/* Gives the place of the first buffer. Returns false if the launch has no room for them. */
static bool bind_buffers(qrt_cl_binding *b, const cl_mem *buffers, size_t count, uint32_t *first)
{
    uint32_t at = 0;
    while (at < b->count && b->buffers[at] != buffers[0])
        at++;
    if (at + count > QRT_BAG_BUFFERS)
        return false;
    for (size_t i = 0; i < count; i++)
        b->buffers[at + i] = buffers[i];
    b->count = QRT_MAX(b->count, at + (uint32_t)count);
    b->is_indirect |= count > 1;
    *first = at;
    return true;
}

static bool bind_store(qrt_cl_binding *b, const qrt_cl_mirror *m, qrt_cl_places *out)
{
    *out = (qrt_cl_places){.offset = m->offset, .shift = m->shift};
    return bind_buffers(b, m->segments, m->segment_count, &out->first_buffer);
}

bool qrt_cl_bind_rows(qrt_cl_binding *binding, const qrt_rows *rows, const qrt_device *device,
                      qrt_cl_rows *out)
{
    *out = (qrt_cl_rows){.is_patched = rows->log != NULL};
    binding->is_patched |= out->is_patched;
    const qrt_cl_version *version = (const qrt_cl_version *)qrt_cache_find(&rows->mirrors, device);
    return bind_store(binding, qrt_cl_mirror_of(rows, device), &out->home) &&
           (!rows->log ||
            (bind_store(binding, qrt_cl_mirror_of_store(rows->log, device), &out->log) &&
             bind_buffers(binding, &version->directory, 1, &out->directory)));
}
