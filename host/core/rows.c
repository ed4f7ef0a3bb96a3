/* The lifetimes of stores and versions, and reading a version. */
#include "core/rows.h"

#include "core/row_source.h"

#include <string.h>
#include <sys/mman.h>

static size_t allocated_bytes(const qrt_store *store)
{
    return (store->capacity + 1) * store->row_bytes + QRT_ROW_SLACK;
}

static qrt_store *store_without_data(size_t capacity, size_t row_bytes)
{
    qrt_store *store = qrt_malloc(1, sizeof *store);
    if (store)
        *store = (qrt_store){.refs = 1, .capacity = capacity, .row_bytes = row_bytes};
    return store;
}

qrt_status qrt_store_create(size_t capacity, size_t row_bytes, qrt_store **out)
{
    qrt_store *store = store_without_data(capacity, row_bytes);
    if (!store)
        return QRT_ERR_MEMORY;
    store->data = qrt_data_alloc(allocated_bytes(store));
    if (!store->data) {
        free(store);
        return QRT_ERR_MEMORY;
    }
    memset(store->data + capacity * row_bytes, 0, row_bytes + QRT_ROW_SLACK);
    *out = store;
    return QRT_OK;
}

qrt_store *qrt_store_retain(qrt_store *store)
{
    qrt_refs_add(&store->refs);
    return store;
}

void qrt_store_release(qrt_store *store)
{
    if (!store || !qrt_refs_drop(&store->refs))
        return;
    qrt_cache_clear(&store->copies);
    if (store->pages.start)
        munmap(store->pages.start, store->pages.bytes);
    else
        qrt_data_free(store->data, allocated_bytes(store));
    free(store);
}

void qrt_rows_publish(qrt_rows *rows)
{
    qrt_handover_lock(&rows->home->lock);
    rows->older = rows->home->versions;
    rows->home->versions = rows;
    rows->home->version_count++;
    qrt_handover_unlock(&rows->home->lock);
}

static void withdraw(const qrt_rows *rows)
{
    qrt_handover_lock(&rows->home->lock);
    qrt_rows **link = &rows->home->versions;
    while (*link && *link != rows)
        link = &(*link)->older;
    if (*link) {
        *link = rows->older;
        rows->home->version_count--;
    }
    qrt_handover_unlock(&rows->home->lock);
}

/* Takes over the store, also on failure. */
static qrt_status first_version(qrt_store *home, int64_t count, size_t code_bytes, qrt_rows **out)
{
    qrt_rows *rows = qrt_malloc(1, sizeof *rows);
    if (!rows) {
        qrt_store_release(home);
        return QRT_ERR_MEMORY;
    }
    *rows = (qrt_rows){.refs = 1,
                       .map = {.home = home->data, .stride = home->row_bytes},
                       .data = home->data,
                       .count = count,
                       .row_bytes = home->row_bytes,
                       .code_bytes = code_bytes,
                       .param_bytes = home->row_bytes - code_bytes,
                       .min_param = 1,
                       .home = home};
    qrt_rows_publish(*out = rows);
    return QRT_OK;
}

qrt_status qrt_rows_create(int64_t count, size_t spare, size_t code_bytes, size_t param_bytes,
                           qrt_rows **out)
{
    qrt_store *home;
    QRT_TRY(qrt_store_create((size_t)count + spare, code_bytes + param_bytes, &home));
    return first_version(home, count, code_bytes, out);
}

qrt_status qrt_rows_over_pages(int64_t count, size_t code_bytes, size_t param_bytes,
                               qrt_pages pages, uint8_t *data, qrt_rows **out)
{
    qrt_store *home = store_without_data((size_t)count, code_bytes + param_bytes);
    if (!home) {
        munmap(pages.start, pages.bytes);
        return QRT_ERR_MEMORY;
    }
    home->pages = pages;
    home->data = data;
    return first_version(home, count, code_bytes, out);
}

qrt_status qrt_rows_over_source(int64_t count, size_t code_bytes, size_t param_bytes,
                                qrt_row_source *source, qrt_rows **out)
{
    qrt_store *home = store_without_data((size_t)count, code_bytes + param_bytes);
    if (!home)
        return QRT_ERR_MEMORY;
    QRT_TRY(first_version(home, count, code_bytes, out));
    (*out)->source = qrt_row_source_retain(source);
    return QRT_OK;
}

qrt_rows *qrt_rows_retain(const qrt_rows *rows)
{
    if (rows)
        qrt_refs_add(&rows->refs);
    return (qrt_rows *)rows;
}

void qrt_rows_release(qrt_rows *rows)
{
    /* An update may revive a listed version, so the count must really reach zero. */
    if (!rows || atomic_fetch_sub(&rows->refs, 1) != 1)
        return;
    withdraw(rows);
    qrt_cache_clear(&rows->mirrors);
    qrt_row_source_release(rows->source);
    qrt_store_release(rows->log);
    qrt_store_release(rows->home);
    qrt_data_free(rows->directory, rows->directory_bytes);
    free(rows);
}

void qrt_rows_read(const qrt_rows *rows, size_t first, size_t count, void *to)
{
    for (size_t done = 0, run; done < count; done += run) {
        run = qrt_run_length(&rows->map, first + done, first + count);
        memcpy((uint8_t *)to + done * rows->row_bytes, qrt_row_at(&rows->map, first + done),
               run * rows->row_bytes);
    }
}

size_t qrt_rows_next_unshared(const qrt_rows *a, const qrt_rows *b, size_t row, size_t end)
{
    const size_t shorter = (size_t)QRT_MIN(a->count, b->count);
    end = QRT_MIN(end, shorter);
    while (a->home == b->home && row < end) {
        const uint64_t patched =
            (qrt_patched_rows(a, row / 64) | qrt_patched_rows(b, row / 64)) >> row % 64;
        if (!patched)
            row = (row | 63) + 1;
        else if (!(patched & 1))
            row += (size_t)__builtin_ctzll(patched);
        else if (qrt_row_at(&a->map, row) == qrt_row_at(&b->map, row))
            row++;
        else
            break;
    }
    return QRT_MIN(row, end);
}
