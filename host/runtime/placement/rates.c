/* A GPU's rates, measured when a prediction first needs them, and kept in the cache directory. */
#include "runtime/context.h"
#include "runtime/placement/costs.h"
#include "runtime/placement/profile.h"

#define MAX_FILE_BYTES 4096

static qrt_status load(const char *path, const qrt_device *device, qrt_costs *costs)
{
    json_t *document;
    qrt_status status = qrt_read_cached_json(path, MAX_FILE_BYTES, &document);
    if (status == QRT_OK)
        status = qrt_costs_merge_json(costs, document, device->info.name);
    json_decref(document);
    return status;
}

/* If the device cannot be measured, its defaults stand, and an op will report the fault. */
static qrt_costs load_or_measure(qrt_device *device, double deadline_seconds)
{
    char path[PATH_MAX];
    const bool has_cache = qrt_device_cache_path(device, "rates", path) == QRT_OK;
    qrt_costs costs = device->costs;
    if (has_cache && load(path, device, &costs) == QRT_OK)
        return costs;
    costs = device->costs;
    if (device->ops->measure_rates(device, deadline_seconds, &costs) != QRT_OK)
        return device->costs;
    if (has_cache)
        qrt_write_cached_json(path, qrt_costs_json(costs));
    return costs;
}

const qrt_costs *qrt_measured_costs(const qrt_context *context, const qrt_device *gpu)
{
    /* The first of several identical GPUs stands for all, so the others need no OpenCL context. */
    qrt_device *device = context->devices[context->models[gpu->index]];
    if (!device->is_measured) {
        qrt_device_begin_preparing(device);
        if (!device->is_measured)
            device->measured_costs = load_or_measure(device, context->deadline_seconds);
        device->is_measured = true;
        qrt_device_end_preparing(device);
    }
    return &device->measured_costs;
}
