/* Immutable versions of an array of rows, which share their storage.
 *
 * Every row has a home in a store that the versions share. An update writes a row into its home if
 * no live version reads that place, and otherwise into a log. Once the older versions are gone,
 * lookups and later updates bring such rows home. cpu_kernels/row_map.h reads a version:
 *
 *     qrt_row_at(&rows->map, row)             one row
 *     qrt_run_length(&rows->map, row, end)    how many rows lie one after another from there
 */
#ifndef QRT_CORE_ROWS_H
#define QRT_CORE_ROWS_H

#include "core/device_cache.h"
#include "core/handover.h"
#include "cpu_kernels/row_map.h"

/* Kernels may read this far past any row. */
#define QRT_ROW_SLACK 64

/* Memory from mmap(). */
typedef struct qrt_pages {
    void *start;
    size_t bytes;
} qrt_pages;

/* A device's copy of a store starts with this. */
typedef struct qrt_store_copy {
    qrt_cached base;
    _Atomic uint64_t *stale; /* A bit for each place that the copy may not have right. */
} qrt_store_copy;

/* Places for rows: the homes, or a log. A row of zeros follows the last, for skipped indices. */
typedef struct qrt_store {
    qrt_refs refs;
    uint8_t *data;
    qrt_pages pages; /* Hold `data` if it is mapped from a file. It is then never written. */
    size_t capacity, row_bytes;
    qrt_device_cache copies;

    atomic_size_t used; /* In a log: the slots used. Each is written once. */

    /* The fields below are used only in the store of homes. */
    qrt_handover lock;         /* Guards the list. */
    struct qrt_rows *versions; /* The live ones, newest first. The list holds no references. */
    atomic_size_t version_count;
    atomic_bool is_claimed; /* Set by the one thread that may write homes. */
    uint64_t claims;        /* How many updates have held the claim. */
} qrt_store;

/* A table's rows, its mapping, its keys and their buckets are each one of these. */
typedef struct qrt_rows {
    qrt_refs refs;
    qrt_row_map map;
    uint8_t *data; /* All the rows in one piece, or NULL if any is patched. */
    int64_t count;
    size_t row_bytes;
    size_t code_bytes;  /* The bytes of codes, which start a row. */
    size_t param_bytes; /* The bytes of the scale and bias, which follow the codes. */
    /* The range of magnitudes among the nonzero scales and biases, or a wider one. It tells fast
     * kernels whether they may work at another power of two. */
    float min_param, max_param;
    qrt_store *home, *log; /* The log is NULL unless a row is patched. */
    size_t patched_count;
    void *directory; /* Holds the map's arrays. */
    size_t directory_bytes;
    size_t age; /* How many updates in a row have brought no patched row home. */
    /* See qrt_rows_settle(). The patched rows before `next_row` have a copy at home, unless an
     * update has held the claim since. The claim guards both numbers. */
    struct {
        size_t next_row;
        uint64_t claims;
        atomic_bool is_done;
    } settling;
    qrt_device_cache mirrors;
    struct qrt_rows *older;
    struct qrt_row_source *source; /* If set, there is no data: see sourced_table.h. */
} qrt_rows;

static inline size_t qrt_bitmap_words(size_t bits)
{
    return qrt_ceil_div(bits, 64);
}

/* The bits of word `word` that stand for positions below `count`. */
static inline uint64_t qrt_bits_below(size_t count, size_t word)
{
    if (word >= count / 64)
        return word > count / 64 ? 0 : ((uint64_t)1 << count % 64) - 1;
    return UINT64_MAX;
}

/* Of the 64 rows from `64 * word` on, those that are patched, and those that are read at home. */
static inline uint64_t qrt_patched_rows(const qrt_rows *rows, size_t word)
{
    return rows->log && word < qrt_bitmap_words((size_t)rows->count) ? rows->map.patched[word] : 0;
}

static inline uint64_t qrt_rows_at_home(const qrt_rows *rows, size_t word)
{
    return qrt_bits_below((size_t)rows->count, word) & ~qrt_patched_rows(rows, word);
}

static inline const uint8_t *qrt_row_of_zeros(const qrt_rows *rows)
{
    return rows->home->data + rows->home->capacity * rows->row_bytes;
}

qrt_status qrt_store_create(size_t capacity, size_t row_bytes, qrt_store **out);
qrt_store *qrt_store_retain(qrt_store *store);
void qrt_store_release(qrt_store *store);

/* The caller fills `(*out)->data`. There are homes for `spare` more rows. */
qrt_status qrt_rows_create(int64_t count, size_t spare, size_t code_bytes, size_t param_bytes,
                           qrt_rows **out);

/* For rows that lie at `data`, with their zeros after them. Takes over the pages, also on failure.
 */
qrt_status qrt_rows_over_pages(int64_t count, size_t code_bytes, size_t param_bytes,
                               qrt_pages pages, uint8_t *data, qrt_rows **out);

/* For rows that are not in memory. Retains the source. */
qrt_status qrt_rows_over_source(int64_t count, size_t code_bytes, size_t param_bytes,
                                struct qrt_row_source *source, qrt_rows **out);

/* Lists a finished version among those of its homes. */
void qrt_rows_publish(qrt_rows *rows);

/* Retain and release both accept NULL. */
qrt_rows *qrt_rows_retain(const qrt_rows *rows);
void qrt_rows_release(qrt_rows *rows);

/* Copies rows [first, first + count) to one piece of memory. */
void qrt_rows_read(const qrt_rows *rows, size_t first, size_t count, void *to);

/* The first row from `row` on that the two do not share, or else the least of `end` and their
 * counts. Rows that are not shared may still be equal. */
size_t qrt_rows_next_unshared(const qrt_rows *a, const qrt_rows *b, size_t row, size_t end);

typedef struct qrt_row_change {
    size_t row;
    const void *bytes;
} qrt_row_change;

/* Makes a version of `count` rows. The changes cover every row that `from` lacks, and of two for
 * one row the later wins. The range of magnitudes is that of `from`, for the caller to widen. */
qrt_status qrt_rows_update(const qrt_rows *from, int64_t count, const qrt_row_change *changes,
                           size_t change_count, qrt_rows **out);

/* If this is the only live version, copies up to `most` more of its patched rows to their homes.
 * Never waits. Returns the map to read: the version's own, or a plain one once all are copied. */
qrt_row_map qrt_rows_settle(const qrt_rows *rows, size_t most);

/* Gives the same rows, contiguous: `from` itself, retained, or a copy. */
qrt_status qrt_rows_compact(const qrt_rows *from, qrt_rows **out);

#endif
