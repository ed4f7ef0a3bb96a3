#include "core/device_cache.h"

qrt_cached *qrt_cache_find(const qrt_device_cache *cache, const qrt_device *device)
{
    qrt_cached *cached = atomic_load((qrt_device_cache *)cache);
    while (cached && cached->device != device)
        cached = cached->next;
    return cached;
}

void qrt_cache_add(const qrt_device_cache *cache, qrt_device *device, qrt_cached *cached)
{
    qrt_device_cache *head = (qrt_device_cache *)cache;
    cached->device = qrt_device_retain(device);
    cached->next = atomic_load(head);
    while (!atomic_compare_exchange_weak(head, &cached->next, cached))
        continue;
}

void qrt_cache_clear(qrt_device_cache *cache)
{
    for (qrt_cached *cached = atomic_load(cache), *next; cached; cached = next) {
        qrt_device *device = cached->device;
        next = cached->next;
        cached->destroy(cached);
        qrt_device_release(device);
    }
}
