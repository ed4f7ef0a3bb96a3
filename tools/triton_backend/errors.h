/* Errors and log lines, in Triton's terms. */
#ifndef QRT_TRITON_ERRORS_H
#define QRT_TRITON_ERRORS_H

#include "triton_api.h"

#include <qrt/status.h>

/* Returns from the calling function if `call` gives an error. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        triton_error *const tried = (call);                                                        \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

__attribute__((format(printf, 2, 3), returns_nonnull)) triton_error *
new_error(triton_code code, const char *format, ...);

/* NULL for QRT_OK. */
triton_error *error_with(qrt_status status, const char *message);

/* The same, with the message of this thread's latest call into qrt. */
static inline triton_error *error_of(qrt_status status)
{
    return status == QRT_OK ? NULL : error_with(status, qrt_last_error());
}

static inline triton_error *out_of_memory(void)
{
    return new_error(TRITON_UNAVAILABLE, "out of memory");
}

__attribute__((format(printf, 2, 3))) void log_line(triton_log_level level, const char *format,
                                                    ...);

/* For an error that nobody can be told of. Deletes it. NULL does nothing. */
void log_error(triton_error *error);

#endif
