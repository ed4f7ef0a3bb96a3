/* Element types. */
#ifndef QRT_DTYPE_H
#define QRT_DTYPE_H

#include <qrt/status.h>

QRT_BEGIN_DECLS

typedef enum qrt_dtype {
    QRT_DTYPE_DEFAULT = 0, /* In params: the default that the field names. */
    QRT_FLOAT32,
    QRT_FLOAT16,
    QRT_BFLOAT16,
    QRT_FLOAT64,
    QRT_UINT8,
    QRT_INT8,
    QRT_INT32,
    QRT_INT64,
    QRT_UINT4, /* Tables only. The first code of a byte is in its low bits. */
    QRT_UINT2, /* Tables only. */
    QRT_BOOL   /* One byte. Ops read any byte but 0 as true, and compute 0 or 1. */
} qrt_dtype;

/* "float32", "uint4" and so on; "invalid" for anything else. */
QRT_API const char *qrt_dtype_name(qrt_dtype dtype);

/* The inverse of qrt_dtype_name(). */
QRT_API qrt_status qrt_dtype_from_name(const char *name, qrt_dtype *out);

/* Bits in one element; 0 for an invalid dtype. */
QRT_API int qrt_dtype_bits(qrt_dtype dtype);

QRT_END_DECLS

#endif
