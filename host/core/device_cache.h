/* What an op or a table keeps on each device that it has run on. Reads take no lock. */
#ifndef QRT_CORE_DEVICE_CACHE_H
#define QRT_CORE_DEVICE_CACHE_H

#include "core/device.h"

/* The cached state starts with this. */
typedef struct qrt_cached {
    struct qrt_cached *next;
    qrt_device *device;
    void (*destroy)(struct qrt_cached *cached);
} qrt_cached;

typedef _Atomic(qrt_cached *) qrt_device_cache;

qrt_cached *qrt_cache_find(const qrt_device_cache *cache, const qrt_device *device);

/* The caller holds the device's `prepare_lock`, and has set `cached->destroy`. */
void qrt_cache_add(const qrt_device_cache *cache, qrt_device *device, qrt_cached *cached);

void qrt_cache_clear(qrt_device_cache *cache);

#endif
