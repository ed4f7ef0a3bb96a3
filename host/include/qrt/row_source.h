/* Tables whose rows stay in a store, behind a cache of hot rows in host memory. A lookup fetches
 * the rows that it lacks and pools them on the CPU, so its bits are those of a table in memory.
 * docs/large-tables.md is the guide. */
#ifndef QRT_ROW_SOURCE_H
#define QRT_ROW_SOURCE_H

#include <qrt/file.h>

QRT_BEGIN_DECLS

/* Any number of tables and threads can share a cache. */
typedef struct qrt_row_cache qrt_row_cache;

/* `bytes` covers the rows and their index, and is taken as rows arrive. With 0, every lookup
 * fetches its rows. */
QRT_API qrt_status qrt_row_cache_create(size_t bytes, qrt_row_cache **out);
QRT_API qrt_row_cache *qrt_row_cache_retain(qrt_row_cache *cache);
QRT_API void qrt_row_cache_release(qrt_row_cache *cache);

typedef struct qrt_file_params {
    size_t size;
    /* Tables read from the file then leave their rows in it, and verify each as they read it. They
     * keep the file open. Replace it only by a rename, or their lookups fail. */
    qrt_row_cache *cache;
    /* Gives the tables that a model refers to by name. `user` must last as long as the file. */
    qrt_status (*open_table)(void *user, const char *name, qrt_table **out);
    void *user;
} qrt_file_params;

/* As qrt_file_open(). */
QRT_API qrt_status qrt_file_open_with(const char *path, const qrt_file_params *params,
                                      qrt_file **out);

/* Where one table's rows come from. It belongs to the tables that share those rows. */
typedef struct qrt_row_source qrt_row_source;

/* The rows that a request needs from one table. */
typedef struct qrt_row_fetch {
    void *user;
    uint64_t version;    /* The source's version when the request began. */
    const int32_t *rows; /* Distinct and in range, in no order. */
    size_t count;        /* At least 1. */
    void *to;            /* Takes the rows in that order, in QRT_LAYOUT_NATIVE. */
} qrt_row_fetch;

typedef struct qrt_row_source_params {
    size_t size;
    int64_t rows, dim;
    qrt_dtype dtype, scale_dtype;    /* Defaults as in qrt_packed_params. */
    const qrt_lookup_params *lookup; /* The keys or mapping that the store has for it, or NULL. */
    qrt_row_cache *cache;            /* Retained. */
    void *user;                      /* The table's own state. */
    void *store;                     /* State that several tables may share, such as connections. */

    /* Fills in every row, or fails through qrt_report_error(). A request makes one call for all
     * its tables that have the same `fetch` and `store`. Any number of threads call it at once. */
    qrt_status (*fetch)(void *store, const qrt_row_fetch *fetches, size_t count);

    /* Optional, for rows that change. A thread of the source's own calls it, with a pause of
     * `poll_seconds` (default 0.25) between calls, to invalidate what has changed. */
    void (*poll)(void *user, qrt_row_source *source);
    double poll_seconds;

    /* Optional. The last call, once no table uses the source. */
    void (*close)(void *user);

    uint64_t version; /* Passed to `fetch` until qrt_row_source_replace(). */

    /* Optional, and copied. With a `name`, a saved model refers to the table where it would hold
     * its rows. Both appear in errors and in files, so neither may hold a password. */
    const char *location, *name;
} qrt_row_source_params;

/* On failure nothing is called, not even `close`. */
QRT_API qrt_status qrt_table_from_source(const qrt_row_source_params *params, qrt_table **out);

/* For callbacks: sets this thread's qrt_last_error(), which may be among the arguments, and returns
 * `status`. */
QRT_API qrt_status qrt_report_error(qrt_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Valid as long as the table. NULL if the table's rows are in memory. */
QRT_API qrt_row_source *qrt_table_source(const qrt_table *table);

/* What the source was made with, with its defaults settled and a NULL `lookup`. */
QRT_API const qrt_row_source_params *qrt_row_source_describe(const qrt_row_source *source);

/* Call this after rows have changed in the store. Requests that begin later fetch them again. */
QRT_API qrt_status qrt_row_source_invalidate(qrt_row_source *source, const int32_t *rows,
                                             size_t count);

/* Invalidates every row at once. Requests that begin later fetch with `version`, and no request
 * mixes rows from before and after. */
QRT_API qrt_status qrt_row_source_replace(qrt_row_source *source, uint64_t version);

/* Tells the app whether the store now has other rows or keys than the table, which cannot grow. */
QRT_API qrt_status qrt_row_source_set_outdated(qrt_row_source *source, bool is_outdated);

/* Counted from the source's creation. */
typedef struct qrt_row_source_stats {
    uint64_t hits, misses; /* Indices whose row was in the cache, and was not. */
    uint64_t rows_fetched; /* Fewer than the misses, since a request fetches each row once. */
    uint64_t fetches, failed_fetches;
    /* A fetch for several tables counts in full for each. */
    double fetch_seconds, longest_fetch_seconds;
    bool is_outdated; /* Open the table again to see all that the store has. */
} qrt_row_source_stats;

/* Any thread may ask at any time. */
QRT_API qrt_status qrt_row_source_read_stats(const qrt_row_source *source,
                                             qrt_row_source_stats *out);

QRT_END_DECLS

#endif
