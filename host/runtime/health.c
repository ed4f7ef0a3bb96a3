#include "runtime/health.h"

#include "core/process.h"
#include "ops/schema.h"
#include "runtime/registry.h"
#include "runtime/stream/stream.h"

#include <stdio.h>
#include <string.h>

#define FIRST_PAUSE_SECONDS 10.0
#define LONGEST_PAUSE_SECONDS 600.0

qrt_status qrt_context_set_log(qrt_context *context, qrt_log log, void *user)
{
    QRT_REQUIRE(context);
    context->log = log;
    context->log_user = user;
    return QRT_OK;
}

qrt_status qrt_context_set_deadline(qrt_context *context, double seconds)
{
    QRT_REQUIRE(context);
    if (!(seconds > 0))
        return qrt_fail(QRT_ERR_ARGUMENT, "the deadline is %g seconds; it must be above 0",
                        seconds);
    context->deadline_seconds = seconds;
    return QRT_OK;
}

void qrt_report_fallback(qrt_context *context, const qrt_device *device, qrt_status failure)
{
    const bool failed = failure == QRT_ERR_DEVICE;
    if (failed)
        context->failed[device->index] = true;
    context->faults[device->index].fallbacks++;
    if (!context->log)
        return;
    char cause[QRT_MESSAGE_BYTES], line[QRT_MESSAGE_BYTES + 128];
    snprintf(cause, sizeof cause, "%s", qrt_last_error());
    snprintf(line, sizeof line, "cpu takes over from %s%s: %s", device->info.name,
             failed ? ", which auto passes over from now on" : "", cause);
    context->log(context->log_user, line);
    qrt_set_error("%s", cause); /* The callback may have called us. */
}

void qrt_log_lines(const qrt_context *context, const char *text)
{
    while (context->log && *text) {
        char line[QRT_MESSAGE_BYTES];
        const size_t length = strcspn(text, "\n");
        snprintf(line, sizeof line, "%.*s", (int)length, text);
        context->log(context->log_user, line);
        text += length + (text[length] == '\n');
    }
}

/* The op's place in `ops_without_kernel`. */
static size_t bit_of(const qrt_op *op)
{
    return qrt_op_class_number(op->type) % ((size_t)64 * QRT_OP_SET_WORDS);
}

void qrt_note_lacking_kernel(qrt_stream *stream, const qrt_device *device, const qrt_op *op)
{
    for (qrt_queue *queue = stream->queues; queue; queue = queue->next) {
        if (queue->lacks_kernel && queue->device == device) {
            const size_t bit = bit_of(op);
            stream->context->faults[device->index].ops_without_kernel[bit / 64] |= (uint64_t)1
                                                                                   << bit % 64;
            stream->context->revision++;
        }
        queue->lacks_kernel = false;
    }
}

static bool lacks_kernel(const qrt_context *context, const qrt_device *device, const qrt_op *op)
{
    const size_t bit = bit_of(op);
    return context->faults[device->index].ops_without_kernel[bit / 64] >> bit % 64 & 1;
}

void qrt_pause_uploads(qrt_context *context, const qrt_device *device)
{
    qrt_faults *faults = &context->faults[device->index];
    const double doubled = 2 * faults->pause_seconds;
    const double pause = QRT_MIN(QRT_MAX(doubled, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS);
    faults->pause_seconds = pause;
    faults->paused_until = qrt_seconds() + pause;
    context->revision++;
}

bool qrt_uploads_are_paused(const qrt_context *context, const qrt_device *device)
{
    const double until = context->faults[device->index].paused_until;
    return until != 0 && qrt_seconds() < until;
}

uint64_t qrt_placement_stamp(const qrt_context *context)
{
    uint64_t stamp = context->revision * QRT_MAX_DEVICES;
    for (size_t i = QRT_FIRST_OPENCL_INDEX; stamp && i < context->device_count; i++)
        stamp += qrt_uploads_are_paused(context, context->devices[i]);
    return stamp;
}

bool qrt_device_is_working(const qrt_context *context, const qrt_device *device)
{
    return !context->failed[device->index] && qrt_opencl_check_process() == QRT_OK;
}

bool qrt_auto_avoids(const qrt_context *context, const qrt_device *device, const qrt_op *op)
{
    return !qrt_device_is_working(context, device) || lacks_kernel(context, device, op) ||
           (qrt_uploads_are_paused(context, device) && qrt_registry_must_prepare(device, op));
}

qrt_status qrt_device_health(qrt_context *context, const char *device, qrt_health *out)
{
    QRT_REQUIRE(out);
    qrt_device *found;
    QRT_TRY(qrt_context_opencl_device(context, device, &found));
    *out = (qrt_health){.failed = context->failed[found->index],
                        .fallbacks = context->faults[found->index].fallbacks,
                        .missed_deadlines = found->missed_deadlines,
                        .table_bytes = found->resident_bytes,
                        .table_budget = found->table_budget};
    return QRT_OK;
}

qrt_status qrt_device_revive(qrt_context *context, const char *device)
{
    qrt_device *found;
    QRT_TRY(qrt_context_opencl_device(context, device, &found));
    QRT_TRY(found->ops->check(found));
    qrt_faults *faults = &context->faults[found->index];
    faults->paused_until = 0;
    faults->pause_seconds = 0;
    for (size_t i = 0; i < QRT_OP_SET_WORDS; i++)
        faults->ops_without_kernel[i] = 0;
    context->failed[found->index] = false;
    context->revision++;
    return QRT_OK;
}
