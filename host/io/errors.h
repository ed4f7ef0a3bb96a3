/* Messages about files. Inner functions say what is wrong; public ones add which file. */
#ifndef QRT_IO_ERRORS_H
#define QRT_IO_ERRORS_H

#include "core/status.h"

/* Unless `status` is QRT_OK, puts "subject: " before this thread's message and blanks its control
 * characters, which can only have come from a file or its name. */
void qrt_prefix_error(qrt_status status, const char *subject);

static inline qrt_status qrt_blame(qrt_status status, const char *subject)
{
    qrt_prefix_error(status, subject);
    return status;
}

/* Says "cannot <action>: <errno's text>". */
void qrt_set_system_error(const char *action);
#define qrt_fail_system(action) (qrt_set_system_error(action), QRT_ERR_IO)

/* For Jansson and xxHash, which allocate on their own. */
#define qrt_fail_memory() qrt_fail(QRT_ERR_MEMORY, "out of memory")

#endif
