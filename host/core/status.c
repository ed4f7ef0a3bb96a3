#include "core/status.h"

#include "core/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* No params struct will grow this large, so a greater size is an uninitialised one. */
#define MAX_PARAMS_BYTES 4096

static _Thread_local char message[QRT_MESSAGE_BYTES];

void qrt_set_error(const char *format, ...)
{
    /* An argument may be the current message, so format apart from it. */
    char text[QRT_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(message, text, strlen(text) + 1);
}

const char *qrt_last_error(void)
{
    return message;
}

const char *qrt_status_name(qrt_status status)
{
    static const char *const names[] = {
        "QRT_OK",         "QRT_ERR_ARGUMENT",    "QRT_ERR_TYPE", "QRT_ERR_INDEX",  "QRT_ERR_MEMORY",
        "QRT_ERR_DEVICE", "QRT_ERR_UNSUPPORTED", "QRT_ERR_IO",   "QRT_ERR_FORMAT", "QRT_ERR_RANGE",
    };
    return (size_t)status < QRT_COUNTOF(names) ? names[status] : "invalid";
}

const char *qrt_version(void)
{
    return QRT_VERSION;
}

qrt_status qrt_read_params(const void *theirs, void *ours, size_t our_size)
{
    memset(ours, 0, our_size);
    if (theirs) {
        const size_t size = *(const size_t *)theirs;
        if (size < sizeof size || size > MAX_PARAMS_BYTES)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "params.size is %zu; set it to the size of the struct, %zu", size,
                            our_size);
        for (size_t i = our_size; i < size; i++)
            if (((const unsigned char *)theirs)[i])
                return qrt_fail(QRT_ERR_UNSUPPORTED,
                                "params sets a field at byte %zu, which qrt %s does not know", i,
                                QRT_VERSION);
        memcpy(ours, theirs, QRT_MIN(size, our_size));
    }
    *(size_t *)ours = our_size;
    return QRT_OK;
}
