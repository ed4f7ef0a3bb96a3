#include "backends/opencl/mirror.h"

#include "backends/mirror_shape.h"

#define UPLOAD_BYTES ((size_t)8 << 20)
/* A mirror that takes this share of the budget has a buffer to itself, so that replacing its table
 * gives the memory back. */
#define LARGE_SHARE 8

typedef struct wanted {
    const qrt_rows *rows;
    qrt_mirror_shape shape;
} wanted;

static int by_size(const void *a, const void *b)
{
    const wanted *left = a, *right = b;
    if (left->shape.bytes != right->shape.bytes)
        return left->shape.bytes > right->shape.bytes ? 1 : -1;
    return ((uintptr_t)left->rows > (uintptr_t)right->rows) -
           ((uintptr_t)left->rows < (uintptr_t)right->rows);
}

/* Lists, once each, the rows and mappings that have no mirror on the device. */
static qrt_status list_wanted(const qrt_device *device, const qrt_group_op *group, wanted **out,
                              size_t *count)
{
    wanted *list = qrt_malloc(2 * group->tables.count, sizeof *list);
    if (!list)
        return QRT_ERR_MEMORY;
    size_t listed = 0;
    for (size_t i = 0; i < group->tables.count; i++) {
        const qrt_table *table = qrt_group_table(group, i);
        if (!qrt_cl_mirror_of(table->rows, device))
            list[listed++] =
                (wanted){table->rows, qrt_shape_of_rows(table->rows, table->info.dtype)};
        if (table->mapping && !qrt_cl_mirror_of(table->mapping, device))
            list[listed++] = (wanted){table->mapping, qrt_shape_of_mapping(table->mapping)};
    }
    qsort(list, listed, sizeof *list, by_size);
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (i == 0 || list[i].rows != list[i - 1].rows)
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

qrt_status qrt_cl_supports_bags(const qrt_device *device, const qrt_op *op)
{
    wanted *list;
    size_t count, bytes = 0, segments = 0;
    QRT_TRY(list_wanted(device, (const qrt_group_op *)op, &list, &count));
    for (size_t i = 0; i < count; i++) {
        const qrt_cl_mirror m = lay_out(device, &list[i]);
        bytes += m.bytes;
        segments = QRT_MAX(segments, m.segment_count);
    }
    free(list);
    const uint64_t room = qrt_device_table_room(device);
    if (bytes > room)
        return qrt_fail(QRT_ERR_MEMORY,
                        "the tables need %zu bytes on %s, which has room for %" PRIu64
                        " of its budget of %" PRIu64,
                        bytes, device->info.name, room, (uint64_t)device->table_budget);
    if (segments > QRT_MAX_SEGMENTS)
        return qrt_fail(QRT_ERR_MEMORY, "a table would span %zu buffers of %s; the limit is %d",
                        segments, device->info.name, QRT_MAX_SEGMENTS);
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
    for (size_t i = 0; i < count; i++) {
        const uint8_t *from = rows->data + (first + i) * rows->row_bytes;
        memcpy(staging + i * m->stride, from, rows->code_bytes);
        memcpy(staging + i * m->stride + m->params_at, from + rows->code_bytes, rows->param_bytes);
    }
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
    memset(s->staging->data, 0, QRT_MIN(step, total) * m->stride); /* For the padding. */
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

static qrt_status add_mirror(shipment *s, const wanted *list, size_t count)
{
    qrt_queue *queue = &s->queue->base;
    qrt_cl_mirror *mirror = qrt_malloc(1, sizeof *mirror);
    if (!mirror)
        return QRT_ERR_MEMORY;
    *mirror = lay_out(queue->device, list);
    mirror->base = (qrt_cached){.device = queue->device, .destroy = destroy};
    qrt_status status = place(qrt_cl_device_of(queue), list, count, &s->current, mirror);
    if (status == QRT_OK)
        status = upload(s, list, mirror);
    if (status == QRT_OK)
        qrt_cache_add(&list->rows->mirrors, queue->device, &mirror->base);
    else
        destroy(&mirror->base);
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

qrt_status qrt_cl_mirror_group(qrt_queue *queue, const qrt_group_op *group)
{
    wanted *list;
    size_t count;
    QRT_TRY(list_wanted(queue->device, group, &list, &count));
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
    return status;
}
