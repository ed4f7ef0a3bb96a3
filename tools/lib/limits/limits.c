#include "limits/device.h"

#ifndef QRT_HAVE_OPENCL
qrt_limits *qrt_limits_on_opencl(void *cl_queue)
{
    (void)cl_queue;
    return NULL;
}
#endif

void qrt_limits_release(qrt_limits *limits)
{
    if (limits)
        limits->release(limits);
}

double qrt_limits_copy(qrt_limits *limits, size_t bytes)
{
    return bytes && bytes <= SIZE_MAX / 4 ? limits->copy(limits, bytes) : CANNOT_MEASURE;
}

double qrt_limits_read(qrt_limits *limits, size_t bytes)
{
    return bytes && bytes <= SIZE_MAX / 4 ? limits->read(limits, bytes) : CANNOT_MEASURE;
}

double qrt_limits_multiply(qrt_limits *limits, size_t products, qrt_limits_products kind)
{
    return limits->multiply ? limits->multiply(limits, products, kind) : CANNOT_MEASURE;
}

double qrt_limits_touch(qrt_limits *limits, const qrt_limits_lookup *lookups, size_t lookup_count,
                        int variant)
{
    if (variant < 0 || variant >= limits->touch_variants)
        return CANNOT_MEASURE;
    return limits->touch(limits, lookups, lookup_count, variant);
}

int qrt_limits_touch_variants(const qrt_limits *limits)
{
    return limits->touch_variants;
}
