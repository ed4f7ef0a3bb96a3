#include "runtime/placement/profile.h"

#include "runtime/placement/costs.h"
#include "runtime/stream/stream.h"

#include <string.h>
#include <unistd.h>

static void clear(qrt_profile *profile)
{
    profile->costs = profile->device->costs;
    memset(&profile->tuning, 0, sizeof profile->tuning);
    profile->transfers = (qrt_curve){0};
    profile->curves.count = 0;
}

static qrt_status create(qrt_device *device, const char path[PATH_MAX], qrt_profile **out)
{
    qrt_profile *profile = *out = qrt_malloc(1, sizeof *profile);
    if (!profile)
        return QRT_ERR_MEMORY;
    atomic_init(&profile->refs, 1);
    profile->device = qrt_device_retain(device);
    memcpy(profile->path, path, strlen(path) + 1);
    clear(profile);
    return QRT_OK;
}

qrt_status qrt_profile_open(qrt_context *context, const char *device, qrt_profile **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(context);
    QRT_REQUIRE(device);
    qrt_device *found;
    QRT_TRY(qrt_context_device(context, device, &found));
    if (found->index == QRT_REFERENCE_INDEX)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the device is reference; only cpu and opencl:N have profiles");
    char path[PATH_MAX];
    QRT_TRY(qrt_device_cache_path(found, "profiles", path));
    QRT_TRY(create(found, path, out));
    if (qrt_profile_read(*out) != QRT_OK) {
        clear(*out);
        (*out)->costs = *qrt_own_costs(context, found);
    }
    return QRT_OK;
}

qrt_profile *qrt_profile_retain(qrt_profile *profile)
{
    if (profile)
        qrt_refs_add(&profile->refs);
    return profile;
}

void qrt_profile_release(qrt_profile *profile)
{
    if (!profile || !qrt_refs_drop(&profile->refs))
        return;
    qrt_device_release(profile->device);
    free(profile);
}

const char *qrt_profile_path(const qrt_profile *profile)
{
    return profile ? profile->path : NULL;
}

qrt_status qrt_profile_set_costs(qrt_profile *profile, const qrt_costs *costs)
{
    QRT_REQUIRE(profile);
    if (qrt_device_is_host(profile->device))
        return qrt_fail(QRT_ERR_ARGUMENT, "the profile of cpu holds times alone, and no costs");
    qrt_costs given, merged = profile->costs;
    QRT_TRY(qrt_read_params(costs, &given, sizeof given));
    QRT_TRY(qrt_costs_merge(&merged, &given));
    profile->costs = merged;
    return QRT_OK;
}

qrt_status qrt_profile_add_time(qrt_profile *profile, const qrt_stream *stream, double seconds)
{
    QRT_REQUIRE(profile);
    QRT_CLAIM_STREAM(stream);
    const qrt_decision *latest = &stream->decision;
    const qrt_device *device = profile->device;
    if (!latest->entry || latest->device != device || latest->reason == QRT_REASON_SPREAD)
        return qrt_fail(QRT_ERR_ARGUMENT, "the stream's latest op did not run on the profile's %s",
                        device->info.name);
    const qrt_curve_key key = {latest->type, latest->dtype,
                               qrt_threads_on(device, stream->threading.threads)};
    const qrt_curve_point point = {qrt_predict_seconds(&device->costs, &latest->work), seconds};
    return qrt_curves_add(&profile->curves, key, point, false);
}

qrt_status qrt_profile_add_transfer(qrt_profile *profile, size_t bytes, double seconds)
{
    QRT_REQUIRE(profile);
    if (qrt_device_is_host(profile->device))
        return qrt_fail(QRT_ERR_ARGUMENT, "the profile is of cpu, which has no transfers");
    qrt_curve transfers = profile->transfers.is_saved ? (qrt_curve){0} : profile->transfers;
    QRT_TRY(qrt_curve_add(&transfers, (qrt_curve_point){(double)bytes, seconds}));
    profile->transfers = transfers;
    return QRT_OK;
}

static qrt_profile *load_saved(qrt_device *device)
{
    char path[PATH_MAX];
    qrt_profile *profile;
    if (qrt_device_cache_path(device, "profiles", path) != QRT_OK || access(path, R_OK) != 0 ||
        create(device, path, &profile) != QRT_OK)
        return NULL;
    if (qrt_profile_read(profile) == QRT_OK)
        return profile;
    qrt_profile_release(profile);
    return NULL;
}

void qrt_context_load_saved_profiles(qrt_context *context, size_t count)
{
    for (size_t i = QRT_CPU_INDEX; i < count; i++) {
        qrt_device *device = context->devices[i];
        qrt_profile *profile = context->costs[i].size ? NULL : load_saved(device);
        if (profile && !qrt_device_is_host(device)) {
            context->costs[i] = profile->costs;
            for (size_t id = 0; id < QRT_TUNING_COUNT; id++)
                device->tuning.chosen[id] = profile->tuning.chosen[id];
        }
        context->profiles[i] = profile;
        const bool as_before = i > QRT_FIRST_OPENCL_INDEX &&
                               !profile == !context->profiles[i - 1] &&
                               qrt_devices_share_a_profile(context->devices[i - 1], device);
        context->models[i] = as_before ? context->models[i - 1] : (uint8_t)i;
    }
}

const char *qrt_device_profile(qrt_context *context, size_t index)
{
    return index < qrt_device_count(context) ? qrt_profile_path(context->profiles[index]) : NULL;
}

bool qrt_tunable_get(qrt_context *context, const char *device, size_t index, qrt_tunable *out)
{
    qrt_device *found;
    if (!context || !device || !out || index >= QRT_TUNING_COUNT ||
        qrt_context_device(context, device, &found) != QRT_OK || qrt_device_is_host(found))
        return false;
    const qrt_tuning_range *range = &qrt_tuning_ranges[index];
    *out = (qrt_tunable){range->name, qrt_tuned(&found->tuning, (qrt_tuning_id)index),
                         range->choices, range->count};
    return true;
}

qrt_status qrt_tunable_set(qrt_context *context, const char *device, const char *name, int value)
{
    QRT_REQUIRE(context);
    QRT_REQUIRE(device);
    QRT_REQUIRE(name);
    qrt_device *found;
    QRT_TRY(qrt_context_device(context, device, &found));
    if (qrt_device_is_host(found))
        return qrt_fail(QRT_ERR_ARGUMENT, "the device is %s; only opencl:N has tunables", device);
    return qrt_tune(&found->tuning, name, value);
}
