#include "runtime/placement/costs.h"

#include "io/json.h"
#include "runtime/context.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    {"launch_seconds", offsetof(qrt_costs, launch_seconds)},
    {"transfer_seconds", offsetof(qrt_costs, transfer_seconds)},
    {"transfer_bytes_per_second", offsetof(qrt_costs, transfer_bytes_per_second)},
    {"memory_bytes_per_second", offsetof(qrt_costs, memory_bytes_per_second)},
    {"rows_per_second", offsetof(qrt_costs, rows_per_second)},
    {"values_per_second", offsetof(qrt_costs, values_per_second)},
};

static double *field(qrt_costs *costs, size_t i)
{
    return (double *)((char *)costs + fields[i].offset);
}

qrt_status qrt_costs_merge(qrt_costs *into, qrt_costs *given)
{
    for (size_t i = 0; i < QRT_COUNTOF(fields); i++) {
        const double value = *field(given, i);
        if (!isfinite(value) || value < 0)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s is %g; it must be finite and not negative",
                            fields[i].name, value);
        if (value > 0)
            *field(into, i) = value;
    }
    return QRT_OK;
}

json_t *qrt_costs_json(qrt_costs costs)
{
    json_t *object = json_object();
    int failed = 0;
    for (size_t i = 0; i < QRT_COUNTOF(fields); i++)
        failed |= json_object_set_new(object, fields[i].name, json_real(*field(&costs, i)));
    return qrt_json_unless(failed, object);
}

/* Measured times would hide the caller's costs, so they go. */
static void replace_costs(qrt_context *context, const qrt_device *device, const qrt_costs *costs)
{
    context->costs[device->index] = *costs;
    context->has_given_costs = true;
    context->revision++;
    qrt_profile_release(atomic_exchange(&context->profiles[device->index], NULL));
}

qrt_status qrt_context_set_costs(qrt_context *context, const char *device, const qrt_costs *costs)
{
    QRT_REQUIRE(context);
    QRT_REQUIRE(device);
    qrt_costs given;
    qrt_device *found;
    QRT_TRY(qrt_read_params(costs, &given, sizeof given));
    QRT_TRY(qrt_context_device(context, device, &found));
    qrt_costs merged = *qrt_costs_of(context, found);
    QRT_TRY(qrt_costs_merge(&merged, &given));
    replace_costs(context, found, &merged);
    return QRT_OK;
}

qrt_status qrt_costs_merge_json(qrt_costs *into, json_t *object, const char *device)
{
    qrt_costs given = {0};
    if (!json_is_object(object))
        return qrt_fail(QRT_ERR_FORMAT, "\"%s\" must hold an object of costs", device);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        size_t i = 0;
        while (i < QRT_COUNTOF(fields) && strcmp(key, fields[i].name) != 0)
            i++;
        if (i == QRT_COUNTOF(fields) || !json_is_number(value))
            return qrt_fail(QRT_ERR_FORMAT, "\"%s\" of %s is not a known cost with a number", key,
                            device);
        *field(&given, i) = json_number_value(value);
    }
    return qrt_costs_merge(into, &given);
}

/* With `commit` off it only checks, so that a bad profile changes nothing. */
static qrt_status apply(qrt_context *context, json_t *profile, bool commit)
{
    if (!json_is_object(profile))
        return qrt_fail(QRT_ERR_FORMAT, "it must be an object keyed by device name");
    const char *name;
    json_t *object;
    json_object_foreach (profile, name, object) {
        qrt_device *device;
        QRT_TRY(qrt_context_device(context, name, &device));
        qrt_costs merged = *qrt_costs_of(context, device);
        QRT_TRY(qrt_costs_merge_json(&merged, object, name));
        if (commit)
            replace_costs(context, device, &merged);
    }
    return QRT_OK;
}

qrt_status qrt_context_load_profile(qrt_context *context, const char *path)
{
    QRT_REQUIRE(context);
    QRT_REQUIRE(path);
    json_error_t error = {0};
    json_t *profile = json_load_file(path, 0, &error);
    if (!profile && json_error_code(&error) == json_error_cannot_open_file)
        return qrt_fail(QRT_ERR_IO, "cost profile: %s", error.text);
    if (!profile)
        return qrt_fail(QRT_ERR_FORMAT, "cost profile %s, line %d: %s", path, error.line,
                        error.text);
    qrt_status status = apply(context, profile, false);
    if (status == QRT_OK)
        status = apply(context, profile, true);
    json_decref(profile);
    if (status != QRT_OK)
        return qrt_fail(status, "cost profile %s: %s", path, qrt_last_error());
    return QRT_OK;
}
