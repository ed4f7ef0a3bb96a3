#include "core/device.h"

void qrt_device_init(qrt_device *device, const qrt_device_ops *ops,
                     const struct qrt_backend *backend)
{
    atomic_init(&device->refs, 1);
    device->ops = ops;
    device->backend = backend;
    device->alignment = 1;
    device->generation = qrt_fork_generation();
    pthread_mutex_init(&device->prepare_lock, NULL);
}

void qrt_device_begin_preparing(qrt_device *device)
{
    if (device->generation == qrt_fork_generation())
        pthread_mutex_lock(&device->prepare_lock);
}

void qrt_device_end_preparing(qrt_device *device)
{
    if (device->generation == qrt_fork_generation())
        pthread_mutex_unlock(&device->prepare_lock);
}

qrt_device *qrt_device_retain(qrt_device *device)
{
    if (device)
        qrt_refs_add(&device->refs);
    return device;
}

void qrt_device_release(qrt_device *device)
{
    /* The count must really reach zero, since qrt_refs_revive() may be looking. */
    if (!device || atomic_fetch_sub(&device->refs, 1) != 1)
        return;
    pthread_mutex_destroy(&device->prepare_lock);
    device->ops->destroy(device);
}

qrt_status qrt_queue_grow_records(qrt_queue *queue, size_t words)
{
    if (words <= queue->record_capacity)
        return QRT_OK;
    const size_t capacity = qrt_round_up(words, 1024);
    uint32_t *records = qrt_calloc(capacity, sizeof *records);
    if (!records)
        return QRT_ERR_MEMORY;
    free(queue->records);
    queue->records = records;
    queue->record_capacity = capacity;
    return QRT_OK;
}
