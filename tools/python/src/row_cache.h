/* qrt.RowCache, and the tables that are read through one. */
#ifndef QRT_PYTHON_ROW_CACHE_H
#define QRT_PYTHON_ROW_CACHE_H

#include "arguments.h"

#define AUTO_CACHE __attribute__((cleanup(drop_cache))) qrt_row_cache *

static inline void drop_cache(qrt_row_cache **cache)
{
    qrt_row_cache_release(*cache);
}

/* From the arguments `cache_bytes` and `cache`. With neither, `*out` stays NULL unless a cache is
 * `needed`. */
bool to_row_cache(PyObject *bytes, PyObject *cache, bool needed, qrt_row_cache **out);

/* For the arguments of Table.load() and qrt.load(). `cache` may be NULL. */
qrt_status open_for_tables(const char *path, bool mapped, qrt_row_cache *cache, qrt_file **out);

/* Members of qrt.Table. */
extern const char connect_table_doc[];
PyObject *connect_table(PyObject *type, FASTCALL_PARAMETERS);
PyObject *get_cache_stats(PyObject *self, void *closure);
PyObject *get_is_outdated(PyObject *self, void *closure);
PyObject *get_location(PyObject *self, void *closure);

#endif
