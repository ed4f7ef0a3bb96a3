/* Every read takes whole pages and verifies them. The checksums of a block's pages are read when
 * the block is first used. If the file has none, the whole block is read and verified then, and
 * they are computed from it. */
#include "io/file_source.h"

#include "io/entry_read.h"
#include "io/page_checksums.h"

#include <fcntl.h>

enum {
    BLOCK_PAGES = QRT_BLOCK_BYTES / QRT_PAGE_BYTES,
    /* This many reads are prefetched, which keeps the disk's queue full. */
    READS_AHEAD = 256,
    MAX_READ_BYTES = 256 << 10 /* The largest read of consecutive rows. */
};

typedef struct file_rows {
    qrt_file *file;
    const qrt_entry *entry;
    size_t row_bytes;
    _Atomic(uint32_t *) checksums[]; /* For each block. NULL until its first use. */
} file_rows;

/* Consecutive rows of one fetch, which take one read. */
typedef struct extent {
    const qrt_row_fetch *fetch;
    size_t first, count;
} extent;

typedef struct page_range {
    size_t first, end;
} page_range;

static size_t page_count(const qrt_entry *entry)
{
    return qrt_page_count(entry->tensor.bytes, entry->page_lead);
}

/* The byte offset of a page in the tensor. */
static uint64_t page_start(const qrt_entry *entry, size_t page)
{
    return page ? QRT_MIN(page * QRT_PAGE_BYTES - entry->page_lead, entry->tensor.bytes) : 0;
}

static uint64_t in_file(const qrt_entry *entry, uint64_t offset)
{
    return entry->data_start + entry->offset + offset;
}

static qrt_status compute_checksums(const qrt_entry *entry, page_range pages, uint32_t *to)
{
    const uint64_t start = page_start(entry, pages.first);
    const size_t bytes = page_start(entry, pages.end) - start;
    uint8_t *block = qrt_malloc(bytes, 1);
    const qrt_status status = block ? qrt_entry_read(entry, start, block, bytes) : QRT_ERR_MEMORY;
    for (size_t at = 0; status == QRT_OK && at < bytes; at += QRT_PAGE_BYTES)
        *to++ = qrt_page_checksum(block + at, QRT_MIN(QRT_PAGE_BYTES, bytes - at));
    free(block);
    return status;
}

/* Stored checksums need no check of their own: if one is damaged, its page fails. */
static qrt_status checksums_of(file_rows *rows, size_t block, const uint32_t **out)
{
    if ((*out = rows->checksums[block]))
        return QRT_OK;
    const qrt_entry *entry = rows->entry, *stored = entry->page_checksums;
    const page_range pages = {block * BLOCK_PAGES,
                              QRT_MIN((block + 1) * BLOCK_PAGES, page_count(entry))};
    uint32_t *made = qrt_malloc(pages.end - pages.first, sizeof *made), *others = NULL;
    if (!made)
        return QRT_ERR_MEMORY;
    const qrt_status status =
        stored ? qrt_source_read(stored->source, in_file(stored, pages.first * sizeof *made), made,
                                 (pages.end - pages.first) * sizeof *made)
               : compute_checksums(entry, pages, made);
    if (status != QRT_OK || !atomic_compare_exchange_strong(&rows->checksums[block], &others, made))
        free(made);
    *out = rows->checksums[block];
    return status;
}

static qrt_status verify_pages(file_rows *rows, page_range pages, const uint8_t *data)
{
    for (size_t page = pages.first; page < pages.end; page++) {
        const uint64_t start = page_start(rows->entry, page),
                       end = page_start(rows->entry, page + 1);
        const uint32_t *checksums = NULL;
        QRT_TRY(checksums_of(rows, page / BLOCK_PAGES, &checksums));
        if (qrt_page_checksum(data, end - start) != checksums[page % BLOCK_PAGES])
            return qrt_fail_checksum(rows->entry, start, end - start);
        data += end - start;
    }
    return QRT_OK;
}

static uint64_t first_byte(const extent *e)
{
    return (uint64_t)e->fetch->rows[e->first] * ((const file_rows *)e->fetch->user)->row_bytes;
}

static page_range pages_of(const extent *e)
{
    const file_rows *rows = e->fetch->user;
    const uint64_t start = first_byte(e) + rows->entry->page_lead;
    return (page_range){start / QRT_PAGE_BYTES,
                        qrt_ceil_div(start + e->count * rows->row_bytes, QRT_PAGE_BYTES)};
}

/* Returns false after the last extent. */
static bool next_extent(extent *e, const qrt_row_fetch *end)
{
    if (e->fetch == end)
        return false;
    e->first += e->count;
    if (e->first == e->fetch->count) {
        *e = (extent){.fetch = e->fetch + 1};
        if (e->fetch == end)
            return false;
    }
    const int32_t *numbers = e->fetch->rows + e->first;
    const size_t row_bytes = ((const file_rows *)e->fetch->user)->row_bytes;
    for (e->count = 1; e->first + e->count < e->fetch->count; e->count++)
        if (numbers[e->count] != numbers[e->count - 1] + 1 ||
            (e->count + 1) * row_bytes > MAX_READ_BYTES)
            break;
    return true;
}

static void announce_range(const qrt_entry *entry, uint64_t start, uint64_t bytes)
{
    (void)posix_fadvise(entry->source->descriptor, (off_t)in_file(entry, start), (off_t)bytes,
                        POSIX_FADV_WILLNEED);
}

static void announce(const extent *e)
{
    const file_rows *rows = e->fetch->user;
    const page_range pages = pages_of(e);
    const uint64_t start = page_start(rows->entry, pages.first);
    announce_range(rows->entry, start, page_start(rows->entry, pages.end) - start);
    const size_t block = pages.first / BLOCK_PAGES, bytes = BLOCK_PAGES * sizeof(uint32_t);
    if (rows->entry->page_checksums && !rows->checksums[block])
        announce_range(rows->entry->page_checksums, block * bytes, bytes);
}

static qrt_status read_extent(const extent *e, uint8_t *buffer)
{
    file_rows *rows = e->fetch->user;
    const qrt_entry *entry = rows->entry;
    const page_range pages = pages_of(e);
    const uint64_t start = page_start(entry, pages.first);
    QRT_TRY(qrt_source_read(entry->source, in_file(entry, start), buffer,
                            page_start(entry, pages.end) - start));
    QRT_TRY(verify_pages(rows, pages, buffer));
    memcpy((uint8_t *)e->fetch->to + e->first * rows->row_bytes, buffer + (first_byte(e) - start),
           e->count * rows->row_bytes);
    return QRT_OK;
}

static qrt_status fetch(void *store, const qrt_row_fetch *fetches, size_t count)
{
    (void)store;
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t row_bytes = ((const file_rows *)fetches[i].user)->row_bytes;
        most = QRT_MAX(most, QRT_MIN(fetches[i].count * row_bytes, MAX_READ_BYTES + row_bytes));
    }
    uint8_t *buffer = qrt_malloc(most + 2 * QRT_PAGE_BYTES, 1);
    qrt_status status = buffer ? QRT_OK : QRT_ERR_MEMORY;
    extent ahead = {.fetch = fetches}, at = ahead;
    for (size_t announced = 0; status == QRT_OK && next_extent(&at, fetches + count); announced--) {
        for (; announced < READS_AHEAD && next_extent(&ahead, fetches + count); announced++)
            announce(&ahead);
        const file_rows *rows = at.fetch->user;
        status = qrt_blame(read_extent(&at, buffer), rows->entry->tensor.path);
    }
    free(buffer);
    return status;
}

static size_t block_count(const qrt_entry *entry)
{
    return qrt_ceil_div(page_count(entry), BLOCK_PAGES);
}

static void close_rows(void *user)
{
    file_rows *rows = user;
    for (size_t block = 0; block < block_count(rows->entry); block++)
        free(rows->checksums[block]);
    qrt_file_release(rows->file);
    free(rows);
}

qrt_status qrt_source_rows(const qrt_file *file, const qrt_file_table *stored, qrt_row_cache *cache,
                           qrt_table **out)
{
    const qrt_entry *entry = qrt_entry_of(stored->rows);
    file_rows *rows = qrt_calloc(1, sizeof *rows + block_count(entry) * sizeof *rows->checksums);
    if (!rows)
        return QRT_ERR_MEMORY;
    rows->file = qrt_file_retain(file);
    rows->entry = entry;
    rows->row_bytes =
        (size_t)stored->rows->shape[1] * (size_t)qrt_dtype_bits(stored->rows->dtype) / 8;
    const qrt_status status = qrt_table_from_source(
        QRT_PARAMS(qrt_row_source_params, .rows = stored->rows->shape[0], .dim = stored->dim,
                   .dtype = stored->dtype, .scale_dtype = stored->scale_dtype, .cache = cache,
                   .user = rows, .fetch = fetch, .close = close_rows,
                   .location = entry->tensor.path),
        out);
    if (status != QRT_OK)
        close_rows(rows);
    return status;
}
