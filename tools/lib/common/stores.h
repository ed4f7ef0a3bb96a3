/* For the tools and the Python binding, which link libqrt_valkey only if it is built. */
#ifndef QRT_TOOLS_STORES_H
#define QRT_TOOLS_STORES_H

#include "../../valkey/include/qrt/valkey.h"

/* The cache of a user who names no size. It takes memory only as rows arrive. */
#define DEFAULT_CACHE_BYTES ((size_t)256 << 20)

/* Makes a call into libqrt_valkey, or fails in its place. */
#ifdef QRT_HAVE_VALKEY
#define IF_VALKEY(call) (call)
#else
#define IF_VALKEY(call)                                                                            \
    ((void)sizeof(call),                                                                           \
     qrt_report_error(QRT_ERR_UNSUPPORTED, "this qrt was built with QRT_VALKEY=OFF"))
#endif

/* The tables that the file refers to by name come from `store`, which may be NULL. Without a store,
 * a `cache_bytes` other than 0 leaves the file's own tables on disk. */
static inline qrt_status load_model_from(const char *path, const char *store, size_t cache_bytes,
                                         qrt_model **out)
{
    if (!store && !cache_bytes)
        return qrt_model_load(path, out);
    qrt_row_cache *cache = NULL;
    qrt_file *file = NULL;
    qrt_status status =
        qrt_row_cache_create(cache_bytes ? cache_bytes : DEFAULT_CACHE_BYTES, &cache);
    const qrt_valkey_params params = {.size = sizeof params, .cache = cache};
    if (status == QRT_OK)
        status = store
                     ? IF_VALKEY(qrt_valkey_load_model(path, store, &params, out))
                     : qrt_file_open_with(path, QRT_PARAMS(qrt_file_params, .cache = cache), &file);
    if (file)
        status = qrt_file_read_model(file, out);
    qrt_file_release(file);
    qrt_row_cache_release(cache);
    return status;
}

#endif
