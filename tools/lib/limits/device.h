/* What the host and OpenCL each supply. Their handles begin with this struct. */
#ifndef QRT_LIMITS_DEVICE_H
#define QRT_LIMITS_DEVICE_H

#include "limits/qrt_limits.h"

#include <stdint.h>

#define CANNOT_MEASURE (-1.0)

struct qrt_limits {
    double (*copy)(qrt_limits *limits, size_t bytes);
    double (*read)(qrt_limits *limits, size_t bytes);
    double (*touch)(qrt_limits *limits, const qrt_limits_lookup *lookups, size_t count,
                    int variant);
    void (*release)(qrt_limits *limits);
    int touch_variants;
    double (*multiply)(qrt_limits *limits, size_t products,
                       qrt_limits_products kind); /* Or NULL. */
};

static inline size_t row_offset(const qrt_limits_lookup *lookup, size_t position)
{
    const int64_t index = lookup->index_bytes == sizeof(int64_t)
                              ? ((const int64_t *)lookup->indices)[position]
                              : ((const int32_t *)lookup->indices)[position];
    return (size_t)index * lookup->row_bytes;
}

#endif
