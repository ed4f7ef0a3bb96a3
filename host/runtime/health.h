/* What a context remembers of its devices' faults, and whom it tells. */
#ifndef QRT_RUNTIME_HEALTH_H
#define QRT_RUNTIME_HEALTH_H

#include "runtime/context.h"

/* False for success, and for an error that the caller's arguments or data would meet anywhere. */
static inline bool qrt_is_fault(qrt_status status)
{
    return status == QRT_ERR_DEVICE || status == QRT_ERR_MEMORY || status == QRT_ERR_UNSUPPORTED;
}

/* Says that the CPU takes over work that `device` failed with `failure` and the current message.
 * Counts and logs that, and after a driver error has "auto" skip the device. */
void qrt_report_fallback(qrt_context *context, const qrt_device *device, qrt_status failure);

/* Gives the log each line of `text`. */
void qrt_log_lines(const qrt_context *context, const char *text);

/* For after an op has failed on `device`. If that was for lack of a working kernel, "auto" keeps
 * this kind of op off the device until it is revived. Other ops still go there. */
void qrt_note_lacking_kernel(qrt_stream *stream, const qrt_device *device, const qrt_op *op);

/* The device ran out of memory for an op's tables or weights. Trying again costs an upload, so
 * "auto" backs off, for longer after each failure. */
void qrt_pause_uploads(qrt_context *context, const qrt_device *device);

bool qrt_uploads_are_paused(const qrt_context *context, const qrt_device *device);

/* Changes when "auto" may choose otherwise: costs are new, or a device has become usable. */
uint64_t qrt_placement_stamp(const qrt_context *context);

/* False if the device has failed, or if this process may no longer call its driver. */
bool qrt_device_is_working(const qrt_context *context, const qrt_device *device);

/* True if the device is not working or has no working kernel for the op, or if the op needs an
 * upload while those are paused. */
bool qrt_auto_avoids(const qrt_context *context, const qrt_device *device, const qrt_op *op);

#endif
