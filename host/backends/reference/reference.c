/* The oracle: the scalar kernels, each called once over all of its work. */
#include "backends/cpu_launch/launch.h"

static void destroy(qrt_device *device)
{
    free(device);
}

static const qrt_device_ops ops = {.destroy = destroy,
                                   .open_queue = qrt_host_open_queue,
                                   .close_queue = qrt_host_close_queue,
                                   .review_memory = qrt_host_review_memory};

qrt_status qrt_reference_device_create(qrt_device **out)
{
    qrt_host_device *device = qrt_calloc(1, sizeof *device);
    if (!device)
        return QRT_ERR_MEMORY;
    qrt_host_device_init(device, &ops, &qrt_reference_backend);
    *out = &device->base;
    return QRT_OK;
}
