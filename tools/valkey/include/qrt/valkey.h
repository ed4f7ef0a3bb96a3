/* Tables in Valkey or Redis, on one server or a cluster. Link with libqrt_valkey.
 *
 * A URL is redis://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/DATABASE], where valkey:// means
 * the same. Any one host of a cluster is enough. Without a password in the URL, the variable
 * QRT_VALKEY_PASSWORD gives it. No message or file ever holds a password. */
#ifndef QRT_VALKEY_H
#define QRT_VALKEY_H

#include <qrt/model.h>
#include <qrt/row_source.h>

QRT_BEGIN_DECLS

#define QRT_VALKEY_DEFAULT_DEADLINE_SECONDS 2.0

typedef struct qrt_valkey_params {
    size_t size;
    qrt_row_cache *cache;    /* Required. */
    double deadline_seconds; /* For a request's fetch, or each 65,536 rows of a larger one. */
    double poll_seconds;     /* Between looks for updates. Default 0.25. */
} qrt_valkey_params;

/* Opens a table that has been pushed. Its rows follow later pushes. Its size, and its keys or
 * mapping, stay as they are now. */
QRT_API qrt_status qrt_valkey_connect(const char *url, const char *name,
                                      const qrt_valkey_params *params, qrt_table **out);

/* Loads a model, and connects to the tables that its file refers to by name. */
QRT_API qrt_status qrt_valkey_load_model(const char *path, const char *url,
                                         const qrt_valkey_params *params, qrt_model **out);

typedef struct qrt_push_params {
    size_t size;
    const char *table;       /* The one table of the file to push. NULL means all of them. */
    const char *name;        /* Its name in the store. NULL means its name in the file. */
    double deadline_seconds; /* For each few megabytes. Default 30. */
    /* Optional. Called as a table begins, and after each step, with the bytes of rows so far, and
     * how many of those an earlier push had already stored. Returning false stops the push, with
     * QRT_ERR_IO. */
    bool (*progress)(void *user, const char *name, uint64_t done, uint64_t found, uint64_t total);
    void *user;
} qrt_push_params;

/* Uploads the tables of a table file or a model file, or applies a delta file. Readers see an
 * uploaded table only once it is whole. After a failure, the same call goes on where that one
 * stopped. `params` may be NULL. */
QRT_API qrt_status qrt_valkey_push(const char *path, const char *url,
                                   const qrt_push_params *params);

QRT_END_DECLS

#endif
