/* Measured profiles, as `qbench --calibrate` makes them. They lie in the user's cache directory,
 * keyed by hardware, driver and qrt's version, and a context loads them when it starts the drivers.
 * Nothing in them changes a result. */
#ifndef QRT_PROFILE_H
#define QRT_PROFILE_H

#include <qrt/placement.h>

QRT_BEGIN_DECLS

/* The path of the saved profile that "auto" uses for the device at `index`, or NULL if it has none.
 * Starts the drivers. Valid as long as the context, or until its costs are set. */
QRT_API const char *qrt_device_profile(qrt_context *context, size_t index);

/* A parameter of an OpenCL device's kernels. Every choice gives the same bits. */
typedef struct qrt_tunable {
    const char *name;
    int value;
    const int *choices; /* The default comes first. */
    size_t choice_count;
} qrt_tunable;

/* Fills `out`, or returns false past the device's last parameter. Only OpenCL devices have any. */
QRT_API bool qrt_tunable_get(qrt_context *context, const char *device, size_t index,
                             qrt_tunable *out);

/* The setting applies in every context of the process, for ops that have not yet run on the
 * device. */
QRT_API qrt_status qrt_tunable_set(qrt_context *context, const char *device, const char *name,
                                   int value);

/* A builder of one device's profile, for one thread at a time. */
typedef struct qrt_profile qrt_profile;

/* Starts from what is saved for the device, if anything. Fails if there is no cache directory. */
QRT_API qrt_status qrt_profile_open(qrt_context *context, const char *device, qrt_profile **out);

QRT_API qrt_profile *qrt_profile_retain(qrt_profile *profile);
QRT_API void qrt_profile_release(qrt_profile *profile);

/* The profile's file, which devices of the same model share. Valid as long as the profile. */
QRT_API const char *qrt_profile_path(const qrt_profile *profile);

/* For an OpenCL device. Zeros keep what the profile has. */
QRT_API qrt_status qrt_profile_set_costs(qrt_profile *profile, const qrt_costs *costs);

#define QRT_MAX_PROFILE_SIZES 24

/* Records that the stream's latest op, which ran on the profile's device, takes `seconds` there
 * with its operands in place. Give each op and dtype several sizes, and on "cpu" several thread
 * counts. They replace all that was saved for that op and dtype. */
QRT_API qrt_status qrt_profile_add_time(qrt_profile *profile, const qrt_stream *stream,
                                        double seconds);

/* Records the time that moving `bytes` to or from the OpenCL device adds to an op. Several sizes
 * replace those that were saved. Without any, the costs' one rate holds for all sizes. */
QRT_API qrt_status qrt_profile_add_transfer(qrt_profile *profile, size_t bytes, double seconds);

/* Saves the profile, with the device's current tunables, for contexts that start their drivers
 * later. */
QRT_API qrt_status qrt_profile_save(const qrt_profile *profile);

QRT_END_DECLS

#endif
