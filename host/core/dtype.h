/* Sets of dtypes, and the ranges of codes. */
#ifndef QRT_CORE_DTYPE_H
#define QRT_CORE_DTYPE_H

#include <qrt/dtype.h>

#define QRT_DTYPE_COUNT (QRT_BOOL + 1)

typedef unsigned qrt_dtype_set;
#define QRT_SET(dtype) (1u << (dtype))
#define QRT_STORED_FLOATS (QRT_SET(QRT_FLOAT32) | QRT_SET(QRT_FLOAT16) | QRT_SET(QRT_BFLOAT16))
#define QRT_FLOATS (QRT_STORED_FLOATS | QRT_SET(QRT_FLOAT64))
#define QRT_TENSOR_CODES (QRT_SET(QRT_UINT8) | QRT_SET(QRT_INT8) | QRT_SET(QRT_INT32))
#define QRT_ROW_CODES (QRT_SET(QRT_UINT8) | QRT_SET(QRT_UINT4) | QRT_SET(QRT_UINT2))
#define QRT_TABLE_DTYPES (QRT_ROW_CODES | QRT_STORED_FLOATS)
#define QRT_INDEX_DTYPES (QRT_SET(QRT_INT32) | QRT_SET(QRT_INT64))
#define QRT_TENSOR_DTYPES (QRT_FLOATS | QRT_TENSOR_CODES | QRT_INDEX_DTYPES | QRT_SET(QRT_BOOL))

typedef struct qrt_dtype_traits {
    const char *name;
    int bits;
    int32_t lowest, highest; /* The range of codes. */
} qrt_dtype_traits;

extern const qrt_dtype_traits qrt_dtypes[QRT_DTYPE_COUNT];

static inline bool qrt_dtype_in(qrt_dtype dtype, qrt_dtype_set set)
{
    return (unsigned)dtype < QRT_DTYPE_COUNT && (QRT_SET(dtype) & set);
}

/* For a valid tensor dtype. */
static inline size_t qrt_dtype_bytes(qrt_dtype dtype)
{
    return (size_t)qrt_dtypes[dtype].bits / 8;
}

void qrt_set_dtype_error(const char *what, qrt_dtype dtype, qrt_dtype_set allowed);

/* Fails with "`what` is float64; it must be int32 or int64". */
static inline qrt_status qrt_check_dtype(const char *what, qrt_dtype dtype, qrt_dtype_set allowed)
{
    if (qrt_dtype_in(dtype, allowed))
        return QRT_OK;
    qrt_set_dtype_error(what, dtype, allowed);
    return QRT_ERR_TYPE;
}

/* Element `i` of an int32 or int64 array. */
static inline int64_t qrt_integer_at(const void *data, qrt_dtype dtype, int64_t i)
{
    return dtype == QRT_INT64 ? ((const int64_t *)data)[i] : ((const int32_t *)data)[i];
}

#endif
