/* Small things that every file of libqrt_valkey uses. */
#ifndef QRT_VALKEY_COMMON_H
#define QRT_VALKEY_COMMON_H

#include <qrt/valkey.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Sets this thread's message and yields `status`. A macro, so that analysers see the value. */
#define FAIL(status, ...) (qrt_report_error(status, __VA_ARGS__), (status))
#define FAIL_MEMORY() FAIL(QRT_ERR_MEMORY, "out of memory")

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const qrt_status tried = (call);                                                           \
        if (tried != QRT_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FAIL(QRT_ERR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);                   \
    } while (0)

/* Declares a pointer that is freed on leaving its scope. */
#define AUTO_FREE __attribute__((cleanup(free_pointee)))

static inline void free_pointee(void *address)
{
    void *pointer;
    memcpy(&pointer, address, sizeof pointer);
    free(pointer);
}

/* Zeroed memory, or NULL. The count may be 0. */
void *allocate(size_t count, size_t size);

/* On the monotonic clock. */
double now_seconds(void);

/* Copies a caller's params, which may be from an older header, into ours, which start as zeros. */
qrt_status read_params(const void *theirs, void *ours, size_t our_size);

#endif
