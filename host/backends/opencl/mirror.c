#include "backends/opencl/mirror.h"

/* Tables may fill this share of a device. The rest is for tensors, and for other programs. */
#define TABLE_SHARE 0.85
#define SECTOR_BYTES 32
#define MIRROR_ALIGNMENT 256
#define UPLOAD_BYTES ((size_t)8 << 20)

typedef struct wanted {
    const qrt_rows *rows;
    size_t load_bytes; /* The widest load of a row's codes. */
} wanted;

static int by_address(const void *a, const void *b)
{
    const uintptr_t left = (uintptr_t)((const wanted *)a)->rows;
    const uintptr_t right = (uintptr_t)((const wanted *)b)->rows;
    return (left > right) - (left < right);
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
        const size_t bits = (size_t)qrt_dtype_bits(table->info.dtype);
        if (!qrt_cl_mirror_of(table->rows, device))
            list[listed++] = (wanted){table->rows, QRT_SLICE_BYTES(bits)};
        if (table->mapping && !qrt_cl_mirror_of(table->mapping, device))
            list[listed++] = (wanted){table->mapping, sizeof(int32_t)};
    }
    qsort(list, listed, sizeof *list, by_address);
    *count = 0;
    for (size_t i = 0; i < listed; i++)
        if (i == 0 || list[i].rows != list[i - 1].rows)
            list[(*count)++] = list[i];
    *out = list;
    return QRT_OK;
}

/* An empty table gets its row of zeros, so that row 0 can always be read. */
static size_t mirrored_rows(const qrt_rows *rows)
{
    return QRT_MAX((size_t)rows->count, 1);
}

/* GPUs fetch whole sectors. Rows that would straddle one too many are padded, if by a third at
 * most. */
static size_t avoid_extra_sectors(size_t row, size_t stride)
{
    const size_t latest_start = SECTOR_BYTES - QRT_MIN(stride & -stride, SECTOR_BYTES);
    const size_t padded =
        qrt_round_up(row, row <= SECTOR_BYTES / 2 ? SECTOR_BYTES / 2 : SECTOR_BYTES);
    const bool straddles = latest_start + row > qrt_round_up(row, SECTOR_BYTES);
    return straddles && 3 * padded <= 4 * stride ? padded : stride;
}

static qrt_cl_mirror lay_out(const qrt_device *device, const wanted *w)
{
    const size_t params = w->rows->param_bytes, rows = mirrored_rows(w->rows);
    qrt_cl_mirror m = {.params_at = qrt_round_up(w->rows->code_bytes, QRT_MAX(params, 1))};
    m.stride = qrt_round_up(m.params_at + params, QRT_MAX(w->load_bytes, params));
    m.stride = avoid_extra_sectors(m.params_at + params, m.stride);
    m.bytes = qrt_round_up(rows * m.stride, MIRROR_ALIGNMENT);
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
    const double room =
        TABLE_SHARE * (double)device->info.memory_bytes - (double)device->resident_bytes;
    if (bytes && (double)bytes > room)
        return qrt_fail(QRT_ERR_MEMORY, "the tables need %zu bytes on %s, which has room for %.0f",
                        bytes, device->info.name, QRT_MAX(room, 0));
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

/* Writes rows [first, first + count), which lie in one segment, through zeroed `staging`. */
static qrt_status write_rows(qrt_queue *queue, const qrt_rows *rows, const qrt_cl_mirror *m,
                             size_t first, size_t count, uint8_t *staging)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *from = rows->data + (first + i) * rows->row_bytes;
        memcpy(staging + i * m->stride, from, rows->code_bytes);
        memcpy(staging + i * m->stride + m->params_at, from + rows->code_bytes, rows->param_bytes);
    }
    const size_t segment = first >> m->shift, row = first - (segment << m->shift);
    return qrt_cl_check(qrt_cl_device_of(queue), "clEnqueueWriteBuffer",
                        clEnqueueWriteBuffer(((qrt_cl_queue *)queue)->handle, m->segments[segment],
                                             CL_TRUE, m->offset + row * m->stride,
                                             count * m->stride, staging, 0, NULL, NULL));
}

static qrt_status upload(qrt_queue *queue, const qrt_rows *rows, const qrt_cl_mirror *m)
{
    const size_t total = mirrored_rows(rows);
    size_t step = (size_t)1 << m->shift;
    while (step > 1 && (step * m->stride > UPLOAD_BYTES || step / 2 >= total))
        step /= 2;
    uint8_t *staging = qrt_calloc(step, m->stride);
    if (!staging)
        return QRT_ERR_MEMORY;
    qrt_status status = QRT_OK;
    for (size_t first = 0; first < total && status == QRT_OK; first += step)
        status = write_rows(queue, rows, m, first, QRT_MIN(step, total - first), staging);
    free(staging);
    QRT_TRY(status);
    /* Other queues will read it. */
    return qrt_cl_check(qrt_cl_device_of(queue), "clFinish",
                        clFinish(((qrt_cl_queue *)queue)->handle));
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
        const size_t bytes = lay_out(&device->base, &list[i]).bytes;
        if (bytes > device->base.info.max_buffer_bytes - s->bytes)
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
        const size_t total = mirrored_rows(list->rows), each = (size_t)1 << m->shift;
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

static qrt_status add_mirror(qrt_queue *queue, const wanted *list, size_t count, slab **current)
{
    qrt_cl_mirror *mirror = qrt_malloc(1, sizeof *mirror);
    if (!mirror)
        return QRT_ERR_MEMORY;
    *mirror = lay_out(queue->device, list);
    mirror->base = (qrt_cached){.device = queue->device, .destroy = destroy};
    qrt_status status = place(qrt_cl_device_of(queue), list, count, current, mirror);
    if (status == QRT_OK)
        status = upload(queue, list->rows, mirror);
    if (status == QRT_OK)
        qrt_cache_add(&list->rows->mirrors, queue->device, &mirror->base);
    else
        destroy(&mirror->base);
    return status;
}

qrt_status qrt_cl_mirror_group(qrt_queue *queue, const qrt_group_op *group)
{
    wanted *list;
    size_t count;
    QRT_TRY(list_wanted(queue->device, group, &list, &count));
    slab *current = NULL;
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < count && status == QRT_OK; i++)
        status = add_mirror(queue, list + i, count - i, &current);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow reference counts. */
    release_slab(queue->device, current);
    free(list);
    return status;
}
