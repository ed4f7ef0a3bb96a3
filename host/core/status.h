/* Raising errors, and reading the params structs that callers pass. */
#ifndef QRT_CORE_STATUS_H
#define QRT_CORE_STATUS_H

#include <qrt/status.h>

#include <inttypes.h>

#define QRT_MESSAGE_BYTES 1024

__attribute__((format(printf, 1, 2), cold)) void qrt_set_error(const char *format, ...);

/* Sets this thread's message and yields `status`. A macro, so that analysers see the value. */
#define qrt_fail(status, ...) (qrt_set_error(__VA_ARGS__), (status))

/* Returns from the calling function if `call` fails. */
#define QRT_TRY(call)                                                                              \
    do {                                                                                           \
        const qrt_status tried = (call);                                                           \
        if (tried != QRT_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Returns an error from the calling function if `pointer` is NULL. */
#define QRT_REQUIRE(pointer)                                                                       \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return qrt_fail(QRT_ERR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);               \
    } while (0)

/* Opens a function that returns a handle through `out`. */
#define QRT_CLEAR_OUT(out)                                                                         \
    do {                                                                                           \
        QRT_REQUIRE(out);                                                                          \
        *(out) = NULL;                                                                             \
    } while (0)

/* Fails with "`what` is 9; it must be 0 to 7". */
static inline qrt_status qrt_check_within(const char *what, int64_t value, int64_t least,
                                          int64_t most)
{
    if (value >= least && value <= most)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "%s is %" PRId64 "; it must be %" PRId64 " to %" PRId64, what,
                    value, least, most);
}

/* Copies a caller's params, from an older or a newer header, into ours. NULL gives all defaults. */
qrt_status qrt_read_params(const void *theirs, void *ours, size_t our_size);

#endif
