#include "runtime/placement/placement.h"

#include "core/text.h"
#include "ops/embedding.h"
#include "runtime/health.h"
#include "runtime/placement/profile.h"
#include "runtime/registry.h"

#include <math.h>

/* Past this many threads, more of them add arithmetic but no memory bandwidth. */
#define MEMORY_THREADS 8
/* A thread is worth waking for this much work. */
#define SECONDS_PER_THREAD 10e-6
/* Work estimated at less stays on the CPU even if the estimate is several times too low, and
 * comparing devices would be a noticeable part of it. */
#define TINY_SECONDS 4e-6
/* About what the OpenCL drivers take to start, at the least. */
#define DRIVER_START_SECONDS 0.05

/* No GPU launches or copies faster. Work that the CPU finishes sooner leaves the drivers alone. */
static const qrt_costs best_gpu = {
    .launch_seconds = 10e-6, .transfer_seconds = 5e-6, .transfer_bytes_per_second = 50e9};

double qrt_predict_transfer_seconds(const qrt_context *context, const qrt_device *from,
                                    const qrt_device *to, size_t bytes)
{
    double seconds = 0;
    const qrt_device *const ends[] = {from, to};
    for (size_t i = 0; i < 2 && from != to; i++)
        if (ends[i] && !qrt_device_is_host(ends[i])) {
            const qrt_costs *costs = qrt_costs_of(context, ends[i]);
            const qrt_profile *profile = context->profiles[ends[i]->index];
            if (profile && profile->transfers.count)
                seconds +=
                    qrt_curve_seconds(&profile->transfers, (double)bytes, costs->transfer_seconds);
            else
                seconds +=
                    costs->transfer_seconds + (double)bytes / costs->transfer_bytes_per_second;
        }
    return seconds;
}

/* A new output is counted as going where the first input lies. */
static double all_transfer_seconds(const qrt_context *context, const qrt_device *memory,
                                   const qrt_call *call)
{
    const qrt_tensor *destination = call->output ? call->output : call->inputs[0];
    double seconds = qrt_predict_transfer_seconds(context, memory, destination->buffer->device,
                                                  qrt_form_bytes(&call->form));
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i])
            seconds += qrt_predict_transfer_seconds(context, call->inputs[i]->buffer->device,
                                                    memory, qrt_form_bytes(&call->inputs[i]->info));
    return seconds;
}

static double estimated_seconds(const qrt_costs *costs, const qrt_work *work, int most_threads)
{
    const double alone = qrt_predict_seconds(costs, work);
    if (most_threads == 1 || alone <= 2 * SECONDS_PER_THREAD)
        return costs->launch_seconds + alone;
    const double threads = QRT_MIN(most_threads, alone / SECONDS_PER_THREAD);
    const double memory = work->bytes / costs->memory_bytes_per_second;
    return costs->launch_seconds + QRT_MAX(alone / threads, memory / MEMORY_THREADS);
}

static double op_seconds(const qrt_context *context, const qrt_device *device, qrt_curve_key op,
                         const qrt_work *work)
{
    const qrt_costs *costs = qrt_costs_of(context, device);
    const qrt_profile *profile = context->profiles[device->index];
    int threads = op.threads;
    double seconds;
    if (!profile || !qrt_curves_predict(&profile->curves, op.type, op.dtype,
                                        qrt_predict_seconds(&device->costs, work),
                                        costs->launch_seconds, &threads, &seconds))
        return estimated_seconds(costs, work, op.threads);
    if (threads == op.threads)
        return seconds;
    return seconds * estimated_seconds(costs, work, op.threads) /
           estimated_seconds(costs, work, threads);
}

/* The op's registry dtype, or the first of a group's dtypes. */
static qrt_dtype dtype_of(const qrt_op *op, qrt_dtype first_input)
{
    return op->dtypes ? (qrt_dtype)__builtin_ctz(op->dtypes) : first_input;
}

double qrt_predict_op_seconds(qrt_context *context, const qrt_device *device, const qrt_op *op,
                              qrt_work work, int own_threads)
{
    /* An op that makes codes most likely reads them. */
    const qrt_dtype dtype = dtype_of(op, op->out_qparams.scale > 0 ? QRT_UINT8 : QRT_FLOAT32);
    return op_seconds(context, device,
                      (qrt_curve_key){op->type, dtype, qrt_threads_on(device, own_threads)}, &work);
}

double qrt_predict_call_seconds(const qrt_context *context, qrt_device *device,
                                const qrt_call *call)
{
    const qrt_curve_key key = {call->op->type, dtype_of(call->op, call->inputs[0]->info.dtype),
                               qrt_threads_on(device, call->threads)};
    return op_seconds(context, device, key, &call->work) +
           all_transfer_seconds(context, qrt_device_memory(device), call);
}

bool qrt_could_a_gpu_win(const qrt_context *context, double cpu_seconds, size_t bytes_moved)
{
    return context->device_count ||
           cpu_seconds > best_gpu.launch_seconds + 2 * best_gpu.transfer_seconds +
                             (double)bytes_moved / best_gpu.transfer_bytes_per_second;
}

bool qrt_drivers_can_wait(const qrt_context *context, double cpu_seconds)
{
    return !context->device_count && !context->has_warmed_up &&
           (double)context->nanoseconds_without_drivers * 1e-9 + cpu_seconds < DRIVER_START_SECONDS;
}

bool qrt_put_off_drivers(qrt_context *context, double cpu_seconds)
{
    const bool can_wait = qrt_drivers_can_wait(context, cpu_seconds);
    if (can_wait)
        context->nanoseconds_without_drivers += (uint64_t)(cpu_seconds * 1e9);
    return can_wait;
}

static size_t operand_bytes(const qrt_call *call)
{
    size_t bytes = qrt_form_bytes(&call->form);
    for (size_t i = 0; i < call->input_count; i++)
        bytes += call->inputs[i] ? qrt_form_bytes(&call->inputs[i]->info) : 0;
    return bytes;
}

static bool is_all_on_host(const qrt_call *call)
{
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i] && call->inputs[i]->buffer->device)
            return false;
    return !call->output || !call->output->buffer->device;
}

/* Whether the two must get the same prediction, for a call whose operands are on the host. */
static bool are_alike(const qrt_context *context, size_t a, size_t b)
{
    return !context->has_given_costs && context->models[a] == context->models[b];
}

const qrt_kernel_entry *qrt_auto_entry(const qrt_context *context, const qrt_device *device,
                                       const qrt_op *op, qrt_tensor *const *inputs,
                                       bool allows_inexact)
{
    const qrt_kernel_entry *entry = NULL;
    if ((allows_inexact || !qrt_registry_is_inexact(device->backend, op, inputs)) &&
        !qrt_auto_avoids(context, device, op))
        qrt_registry_find(device, op, inputs, &entry);
    return entry;
}

static void compare(qrt_context *context, const qrt_call *call, qrt_decision *decision)
{
    qrt_device *cpu = context->devices[QRT_CPU_INDEX];
    const bool started = context->device_count;
    const bool on_host = is_all_on_host(call);
    *decision = (qrt_decision){.reason = QRT_REASON_NO_GPU_COULD_WIN,
                               .device = cpu,
                               .cpu_seconds = estimated_seconds(&cpu->costs, &call->work, 1),
                               .rival_seconds = INFINITY};
    if (decision->cpu_seconds < TINY_SECONDS && on_host && !context->has_given_costs)
        return;
    decision->cpu_seconds = qrt_predict_call_seconds(context, cpu, call);
    if (!started && !qrt_could_a_gpu_win(context, decision->cpu_seconds, operand_bytes(call)))
        return;
    if (!call->allows_inexact &&
        qrt_registry_is_inexact(&qrt_opencl_backend, call->op, call->inputs)) {
        decision->reason = QRT_REASON_INEXACT;
        return;
    }
    if (qrt_put_off_drivers(context, decision->cpu_seconds)) {
        decision->reason = QRT_REASON_DRIVERS_CAN_WAIT;
        return;
    }
    const size_t count = qrt_device_count(context);
    if (!started) /* The saved profiles have only now been loaded. */
        decision->cpu_seconds = qrt_predict_call_seconds(context, cpu, call);
    decision->reason = QRT_REASON_NO_RIVAL;
    double seconds = 0;
    for (size_t i = QRT_FIRST_OPENCL_INDEX; i < count; i++) {
        qrt_device *device = context->devices[i];
        if (!on_host || !are_alike(context, i - 1, i))
            seconds = qrt_predict_call_seconds(context, device, call);
        if (seconds >= decision->rival_seconds)
            continue;
        if (qrt_registry_lacks_float64(device, call->op, call->inputs)) {
            decision->reason = decision->rival ? decision->reason : QRT_REASON_NO_FLOAT64;
            continue;
        }
        /* Only a winner is asked whether it can run the op, since that takes time. */
        if (seconds < decision->cpu_seconds) {
            const qrt_kernel_entry *entry =
                qrt_auto_entry(context, device, call->op, call->inputs, call->allows_inexact);
            if (!entry)
                continue;
            decision->entry = entry;
            decision->device = device;
        }
        decision->reason = QRT_REASON_COMPARED;
        decision->rival = device;
        decision->rival_seconds = seconds;
        decision->is_measured = context->profiles[i];
    }
}

qrt_status qrt_place(qrt_context *context, qrt_device *named, const qrt_call *call,
                     qrt_decision *decision)
{
    const qrt_device *asked = named ? named : context->forced;
    if (qrt_op_has_row_sources(call->op) && !(asked && qrt_device_is_host(asked)))
        *decision = (qrt_decision){.reason = QRT_REASON_ROW_SOURCE,
                                   .device = context->devices[QRT_CPU_INDEX]};
    else if (named)
        *decision = (qrt_decision){.reason = QRT_REASON_NAMED, .device = named};
    else if (context->forced)
        *decision = (qrt_decision){.reason = QRT_REASON_FORCED, .device = context->forced};
    else
        compare(context, call, decision);
    decision->type = call->op->type;
    decision->dtype = dtype_of(call->op, call->inputs[0]->info.dtype);
    decision->work = call->work;
    if (decision->entry)
        return QRT_OK;
    return qrt_registry_find(decision->device, call->op, call->inputs, &decision->entry);
}

void qrt_explain_decision(const qrt_decision *decision, qrt_placement *out)
{
    static const char *const words[] = {
        [QRT_REASON_NAMED] = "named by the caller",
        [QRT_REASON_FORCED] = "named by QRT_DEVICE",
        [QRT_REASON_NO_GPU_COULD_WIN] = ", less than any GPU's launch and transfers",
        [QRT_REASON_DRIVERS_CAN_WAIT] = ", and all work so far is less than starting OpenCL",
        [QRT_REASON_NO_RIVAL] = ", and no OpenCL device can take the op",
        [QRT_REASON_NO_FLOAT64] = ", and the OpenCL device has no float64",
        [QRT_REASON_INEXACT] = ", and OpenCL would be inexact, which is not allowed",
        [QRT_REASON_ROW_SOURCE] = "its rows come through a cache in host memory",
        [QRT_REASON_COMPARED] = ", with transfers",
        [QRT_REASON_RIVAL_FAILED] = ", which failed",
        [QRT_REASON_SPREAD] = ", so the tables are spread, and the sums gathered on the host",
        [QRT_REASON_NOT_SPREAD] = ", and spreading the tables is slower or not ready",
    };
    out->device = decision->device->info.name;
    qrt_text text = qrt_text_over(out->reason, sizeof out->reason);
    if (decision->reason != QRT_REASON_NAMED && decision->reason != QRT_REASON_FORCED &&
        decision->reason != QRT_REASON_ROW_SOURCE)
        qrt_text_add(&text, "predicted %.1f us on cpu", decision->cpu_seconds * 1e6);
    if (decision->rival)
        qrt_text_add(&text, " and %.1f us on %s", decision->rival_seconds * 1e6,
                     decision->rival->info.name);
    if (decision->reason == QRT_REASON_SPREAD)
        qrt_text_add(&text, " and %.1f us on all devices", decision->rival_seconds * 1e6);
    const bool among_others = decision->is_of_graph && decision->reason == QRT_REASON_COMPARED;
    qrt_text_add(&text, "%s",
                 among_others ? "; chosen with its neighbours, counting transfers"
                              : words[decision->reason]);
    if (decision->is_measured)
        qrt_text_add(&text, ", by the saved profile");
}
