/* A measured profile as JSON in the cache directory. */
#include "backends/backend.h"
#include "io/checksum.h"
#include "io/disk_cache.h"
#include "io/json.h"
#include "ops/schema.h"
#include "runtime/placement/costs.h"
#include "runtime/placement/profile.h"

#define MAX_FILE_BYTES ((size_t)4 << 20)

/* Identifies the hardware and software that a profile is valid for. Drivers may name themselves in
 * any encoding, so it is cut down to ASCII. The threads of "cpu" are recorded with each time
 * instead. */
typedef struct profile_key {
    char text[640];
} profile_key;

static profile_key key_of(const qrt_device *device)
{
    const qrt_device_info *info = &device->info;
    profile_key key;
    char units[32] = "";
    if (!qrt_device_is_host(device))
        (void)snprintf(units, sizeof units, ", %d units", info->compute_units);
    (void)snprintf(key.text, sizeof key.text, "qrt %s, %s, %s%s", qrt_version(), info->hardware,
                   info->driver, units);
    for (char *c = key.text; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return key;
}

bool qrt_devices_share_a_profile(const qrt_device *a, const qrt_device *b)
{
    return strcmp(key_of(a).text, key_of(b).text) == 0;
}

qrt_status qrt_device_cache_path(const qrt_device *device, const char *folder, char path[PATH_MAX])
{
    const profile_key key = key_of(device);
    char name[64];
    (void)snprintf(name, sizeof name, "%s-%s.json", device->info.backend,
                   qrt_checksum_of(XXH3_64bits(key.text, strlen(key.text))).digits);
    return qrt_disk_cache_path(folder, name, path);
}

qrt_status qrt_read_cached_json(const char *path, size_t limit, json_t **out)
{
    char *text;
    size_t bytes;
    *out = NULL;
    qrt_status status = qrt_disk_cache_read(path, limit, &text, &bytes);
    if (status == QRT_OK)
        status = qrt_json_parse(text, bytes, "profile", out);
    free(text);
    return status;
}

qrt_status qrt_write_cached_json(const char *path, json_t *document)
{
    size_t bytes;
    char *text = qrt_json_print(document, &bytes);
    const qrt_status status = text ? qrt_disk_cache_write(path, text, bytes) : qrt_fail_memory();
    free(text);
    return status;
}

static qrt_status fail_damaged(void)
{
    return qrt_fail(QRT_ERR_FORMAT, "the profile is damaged, or is of another device");
}

static qrt_status read_point(json_t *points, size_t index, qrt_curve_point *point)
{
    json_t *pair = json_array_get(points, index);
    return json_unpack(pair, "[FF!]", &point->size, &point->seconds) ? fail_damaged() : QRT_OK;
}

static qrt_status read_transfers(qrt_profile *profile, json_t *points)
{
    profile->transfers.is_saved = true;
    for (size_t i = 0; i < json_array_size(points); i++) {
        qrt_curve_point point;
        QRT_TRY(read_point(points, i, &point));
        QRT_TRY(qrt_curve_add(&profile->transfers, point));
    }
    return QRT_OK;
}

static qrt_status read_curve(qrt_profile *profile, json_t *curve)
{
    const char *op, *dtype;
    json_t *points;
    qrt_curve_key key = {0};
    if (json_unpack(curve, "{ss ss si so}", "op", &op, "dtype", &dtype, "threads", &key.threads,
                    "points", &points) != 0)
        return fail_damaged();
    QRT_TRY(qrt_dtype_from_name(dtype, &key.dtype));
    QRT_TRY(qrt_check_within("threads", key.threads, 1, QRT_MAX_THREADS));
    key.type = qrt_find_op_class(op);
    for (size_t i = 0; key.type && i < json_array_size(points); i++) {
        qrt_curve_point point;
        QRT_TRY(read_point(points, i, &point));
        QRT_TRY(qrt_curves_add(&profile->curves, key, point, true));
    }
    return QRT_OK;
}

static qrt_status read_document(qrt_profile *profile, json_t *document)
{
    const char *key, *name;
    json_t *costs, *tunables, *times, *value;
    if (json_unpack(document, "{ss so so so}", "key", &key, "costs", &costs, "tunables", &tunables,
                    "times", &times) != 0 ||
        strcmp(key, key_of(profile->device).text) != 0)
        return fail_damaged();
    QRT_TRY(qrt_costs_merge_json(&profile->costs, costs, profile->device->info.name));
    QRT_TRY(read_transfers(profile, json_object_get(document, "transfers")));
    json_object_foreach (tunables, name, value)
        QRT_TRY(qrt_tune(&profile->tuning, name, json_integer_value(value)));
    for (size_t i = 0; i < json_array_size(times); i++)
        QRT_TRY(read_curve(profile, json_array_get(times, i)));
    return QRT_OK;
}

qrt_status qrt_profile_read(qrt_profile *profile)
{
    json_t *document;
    qrt_status status = qrt_read_cached_json(profile->path, MAX_FILE_BYTES, &document);
    if (status == QRT_OK)
        status = read_document(profile, document);
    json_decref(document);
    return status;
}

static json_t *points_json(const qrt_curve *curve)
{
    json_t *points = json_array();
    int failed = 0;
    for (const qrt_curve_point *p = curve->points; p < curve->points + curve->count; p++)
        failed |= json_array_append_new(points, json_pack("[ff]", p->size, p->seconds));
    return qrt_json_unless(failed, points);
}

static json_t *curve_json(const qrt_curve *curve)
{
    return json_pack("{ss ss si so}", "op", curve->key.type->name, "dtype",
                     qrt_dtype_name(curve->key.dtype), "threads", curve->key.threads, "points",
                     points_json(curve));
}

static json_t *document_of(const qrt_profile *profile)
{
    const qrt_device *device = profile->device;
    const bool is_host = qrt_device_is_host(device);
    json_t *tunables = json_object(), *times = json_array();
    int failed = 0;
    for (qrt_tuning_id id = 0; !is_host && id < QRT_TUNING_COUNT; id++)
        failed |= json_object_set_new(tunables, qrt_tuning_ranges[id].name,
                                      json_integer(qrt_tuned(&device->tuning, id)));
    for (size_t i = 0; i < profile->curves.count; i++)
        failed |= json_array_append_new(times, curve_json(&profile->curves.items[i]));
    json_t *costs = is_host ? json_object() : qrt_costs_json(profile->costs);
    return qrt_json_unless(failed, json_pack("{ss so so so so}", "key", key_of(device).text,
                                             "costs", costs, "tunables", tunables, "transfers",
                                             points_json(&profile->transfers), "times", times));
}

qrt_status qrt_profile_save(const qrt_profile *profile)
{
    QRT_REQUIRE(profile);
    return qrt_write_cached_json(profile->path, document_of(profile));
}
