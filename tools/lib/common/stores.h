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

#endif
