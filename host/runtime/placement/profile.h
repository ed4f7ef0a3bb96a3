/* A device's measured profile. */
#ifndef QRT_RUNTIME_PLACEMENT_PROFILE_H
#define QRT_RUNTIME_PLACEMENT_PROFILE_H

#include "core/device.h"
#include "runtime/placement/curves.h"

#include <jansson.h>
#include <limits.h>

struct qrt_profile {
    qrt_refs refs;
    qrt_device *device;
    char path[PATH_MAX];
    qrt_costs costs; /* The device's own, where none was measured. */
    qrt_tuning tuning;
    qrt_curve transfers; /* Its sizes are bytes. */
    qrt_curves curves;
};

bool qrt_devices_share_a_profile(const qrt_device *a, const qrt_device *b);

/* The file for this kind of device in one of the cache's folders. Fails if there is no cache. */
qrt_status qrt_device_cache_path(const qrt_device *device, const char *folder, char path[PATH_MAX]);

/* On failure `*out` is NULL. */
qrt_status qrt_read_cached_json(const char *path, size_t limit, json_t **out);

/* Takes over `document`, which is NULL if memory ran out. */
qrt_status qrt_write_cached_json(const char *path, json_t *document);

/* Fills an empty profile from its file. On failure it may hold a part. */
qrt_status qrt_profile_read(qrt_profile *profile);

/* Gives the context's first `count` devices their saved profiles, where they have sound ones. */
void qrt_context_load_saved_profiles(qrt_context *context, size_t count);

#endif
