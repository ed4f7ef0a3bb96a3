/* Statuses and their messages. */
#ifndef QRT_STATUS_H
#define QRT_STATUS_H

#include <qrt/base.h>

QRT_BEGIN_DECLS

typedef enum qrt_status {
    QRT_OK = 0,
    QRT_ERR_ARGUMENT,    /* A value, shape or offset is wrong. */
    QRT_ERR_TYPE,        /* A dtype is wrong. */
    QRT_ERR_INDEX,       /* An index is outside its table. */
    QRT_ERR_MEMORY,      /* Host or device memory ran out. */
    QRT_ERR_DEVICE,      /* The device is missing, or its driver failed. */
    QRT_ERR_UNSUPPORTED, /* The named device lacks the op. */
    QRT_ERR_IO,          /* The system refused a read or a write. */
    QRT_ERR_FORMAT,      /* A file is damaged, or of another kind. */
    QRT_ERR_RANGE        /* A sample is not finite, or lies far outside its calibrated range. */
} qrt_status;

/* Why this thread's latest failed call failed. Valid until its next call into qrt. */
QRT_API const char *qrt_last_error(void);

/* The enumerator's name, such as "QRT_ERR_INDEX". */
QRT_API const char *qrt_status_name(qrt_status status);

QRT_END_DECLS

#endif
