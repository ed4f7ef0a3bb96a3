#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

#define MESSAGE_BYTES 2048

triton_error *new_error(triton_code code, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return TRITONSERVER_ErrorNew(code, message);
}

/* Clients and load balancers retry what is unavailable, and give up on what is invalid. */
static triton_code code_of(qrt_status status)
{
    switch (status) {
    case QRT_ERR_ARGUMENT:
    case QRT_ERR_TYPE:
    case QRT_ERR_INDEX:
    case QRT_ERR_RANGE:
        return TRITON_INVALID_ARGUMENT;
    case QRT_ERR_MEMORY:
    case QRT_ERR_DEVICE:
    case QRT_ERR_IO:
        return TRITON_UNAVAILABLE;
    case QRT_ERR_UNSUPPORTED:
        return TRITON_UNSUPPORTED;
    default:
        return TRITON_INTERNAL;
    }
}

triton_error *error_with(qrt_status status, const char *message)
{
    return status == QRT_OK ? NULL : TRITONSERVER_ErrorNew(code_of(status), message);
}

void log_line(triton_log_level level, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    triton_error *error = TRITONSERVER_LogMessage(level, "qrt", 0, message);
    if (error)
        TRITONSERVER_ErrorDelete(error);
}

void log_error(triton_error *error)
{
    if (!error)
        return;
    log_line(TRITON_ERROR, "%s", TRITONSERVER_ErrorMessage(error));
    TRITONSERVER_ErrorDelete(error);
}
