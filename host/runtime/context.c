#include "runtime/context.h"

#include "runtime/health.h"
#include "runtime/placement/profile.h"

#include <stdio.h>
#include <string.h>

#define OPENCL_PREFIX "opencl:"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

qrt_status qrt_check_threads(int threads)
{
    if (threads < 0 || threads > QRT_MAX_THREADS)
        return qrt_fail(QRT_ERR_ARGUMENT, "threads is %d; it must be 1 to %d, or 0 for the default",
                        threads, QRT_MAX_THREADS);
    return QRT_OK;
}

static qrt_status set_up(qrt_context *context, qrt_context_params *p)
{
    if (!p->isa)
        p->isa = setting("QRT_ISA");
    QRT_TRY(qrt_reference_device_create(&context->devices[QRT_REFERENCE_INDEX]));
    QRT_TRY(qrt_cpu_device_create(p, &context->devices[QRT_CPU_INDEX]));
    context->devices[QRT_CPU_INDEX]->index = QRT_CPU_INDEX;
    context->deadline_seconds = QRT_DEFAULT_DEADLINE_SECONDS;
    if (p->opencl_context) {
        size_t count = QRT_FIRST_OPENCL_INDEX;
        QRT_TRY(
            qrt_opencl_adopt_context(p->opencl_context, context->devices, &count, QRT_MAX_DEVICES));
        qrt_context_load_saved_profiles(context, count);
        context->device_count = count;
    }
    return QRT_OK;
}

static qrt_status read_placement_settings(qrt_context *context)
{
    const char *device = setting("QRT_DEVICE"), *profile = setting("QRT_PROFILE");
    if (device && strcmp(device, "auto") != 0) {
        const qrt_status status = qrt_context_device(context, device, &context->forced);
        if (status != QRT_OK)
            return qrt_fail(status, "QRT_DEVICE: %s", qrt_last_error());
    }
    return profile ? qrt_context_load_profile(context, profile) : QRT_OK;
}

static qrt_status create(const qrt_context_params *params, bool places_ops, qrt_context **out)
{
    qrt_context_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_threads(p.threads));
    qrt_context *context = qrt_calloc(1, sizeof *context);
    if (!context)
        return QRT_ERR_MEMORY;
    atomic_init(&context->refs, 1);
    pthread_mutex_init(&context->discovery_lock, NULL);
    qrt_status status = set_up(context, &p);
    if (status == QRT_OK && places_ops)
        status = read_placement_settings(context);
    if (status == QRT_OK)
        *out = context;
    else
        qrt_context_release(context);
    return status;
}

qrt_status qrt_context_create(const qrt_context_params *params, qrt_context **out)
{
    QRT_CLEAR_OUT(out);
    return create(params, true, out);
}

qrt_status qrt_context_create_serial(qrt_context **out)
{
    return create(QRT_PARAMS(qrt_context_params, .threads = 1), false, out);
}

qrt_context *qrt_context_retain(qrt_context *context)
{
    if (context)
        qrt_refs_add(&context->refs);
    return context;
}

void qrt_context_release(qrt_context *context)
{
    if (!context || !qrt_refs_drop(&context->refs))
        return;
    for (size_t i = 0; i < QRT_MAX_DEVICES; i++) {
        qrt_profile_release(context->profiles[i]);
        qrt_device_release(context->devices[i]);
    }
    qrt_trace_release(context->trace);
    pthread_mutex_destroy(&context->discovery_lock);
    free(context);
}

qrt_status qrt_context_set_threads(qrt_context *context, int threads)
{
    QRT_REQUIRE(context);
    QRT_TRY(qrt_check_threads(threads));
    qrt_cpu_set_threads(context->devices[QRT_CPU_INDEX], threads);
    return QRT_OK;
}

int qrt_context_threads(const qrt_context *context)
{
    return context ? qrt_cpu_threads(context->devices[QRT_CPU_INDEX]) : 0;
}

static void discover(qrt_context *context)
{
    pthread_mutex_lock(&context->discovery_lock);
    const bool is_first = !context->device_count;
    if (is_first) {
        qrt_text skipped = qrt_text_over(context->skipped_devices, sizeof context->skipped_devices);
        const size_t count = qrt_opencl_discover(context->devices, QRT_FIRST_OPENCL_INDEX,
                                                 QRT_MAX_DEVICES, &skipped);
        qrt_context_load_saved_profiles(context, count);
        context->device_count = count;
    }
    pthread_mutex_unlock(&context->discovery_lock);
    if (is_first)
        qrt_log_lines(context, context->skipped_devices);
}

size_t qrt_device_count(qrt_context *context)
{
    if (!context)
        return 0;
    /* In the child of a fork, a thread that is gone may hold the lock. A build without OpenCL
     * goes on, to load the profile of "cpu". */
    if (!context->device_count && qrt_opencl_backend.entries &&
        qrt_opencl_check_process() != QRT_OK)
        context->device_count = QRT_FIRST_OPENCL_INDEX;
    if (!context->device_count)
        discover(context);
    return context->device_count;
}

const char *qrt_skipped_devices(qrt_context *context)
{
    return qrt_device_count(context) ? context->skipped_devices : "";
}

void qrt_stop_devices(void)
{
    qrt_opencl_stop();
}

const qrt_device_info *qrt_device_describe(qrt_context *context, size_t index)
{
    if (!context || (index >= QRT_FIRST_OPENCL_INDEX && index >= qrt_device_count(context)))
        return NULL;
    return &context->devices[index]->info;
}

static bool names_opencl_device(const char *name)
{
    const size_t prefix = strlen(OPENCL_PREFIX);
    return strncmp(name, OPENCL_PREFIX, prefix) == 0 && name[prefix] &&
           !name[prefix + strspn(name + prefix, "0123456789")];
}

qrt_status qrt_context_device(qrt_context *context, const char *name, qrt_device **out)
{
    const bool opencl = names_opencl_device(name);
    const size_t count = opencl ? qrt_device_count(context) : QRT_FIRST_OPENCL_INDEX;
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, context->devices[i]->info.name) == 0) {
            *out = context->devices[i];
            return QRT_OK;
        }
    if (!opencl)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the device is \"%s\"; devices are named reference, cpu and opencl:N",
                        name);
    QRT_TRY(qrt_opencl_check_process());
    char message[QRT_MESSAGE_BYTES];
    qrt_text text = qrt_text_over(message, sizeof message);
    const char *skipped = context->skipped_devices;
    if (count == QRT_FIRST_OPENCL_INDEX)
        qrt_text_add(&text, "no OpenCL platform has a %sdevice", *skipped ? "usable " : "");
    else
        qrt_text_add(&text, "the last device is %s", context->devices[count - 1]->info.name);
    if (*skipped) /* Without its last newline. */
        qrt_text_add(&text, "\n%.*s", (int)strlen(skipped) - 1, skipped);
    return qrt_fail(QRT_ERR_DEVICE, "%s is missing: %s", name, message);
}

qrt_status qrt_context_opencl_device(qrt_context *context, const char *device, qrt_device **out)
{
    QRT_REQUIRE(context);
    QRT_REQUIRE(device);
    QRT_TRY(qrt_context_device(context, device, out));
    if (qrt_device_is_host(*out))
        return qrt_fail(QRT_ERR_ARGUMENT, "the device is %s; it must be opencl:N", device);
    return QRT_OK;
}
