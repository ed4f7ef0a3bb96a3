/* Runs an op wherever its requests may go, before they come. */
#include "core/float_mode.h"
#include "runtime/health.h"
#include "runtime/registry.h"
#include "runtime/spread/spread.h"

/* Work this many times the example's leaves launch costs out of the comparison. */
#define LARGER 1e6
/* The second run lets the staging memory settle into one block. */
#define RUNS 2

/* Runs into a host tensor, so that the download path is warm too. */
static qrt_status run_on(qrt_stream *stream, qrt_device *device, const qrt_call *call)
{
    qrt_tensor *output;
    QRT_TRY(qrt_stream_tensor(stream, NULL, &call->form, &output));
    qrt_device *named = stream->device;
    stream->device = device;
    qrt_status status = QRT_OK;
    for (int i = 0; i < RUNS && status == QRT_OK; i++)
        status = qrt_op_run(stream, call->op, call->inputs, call->input_count, &output);
    stream->device = named;
    qrt_tensor_release(output);
    return status;
}

/* Where "auto" would send this call, or one that is much larger. NULL if that is the CPU. */
static qrt_device *likely_gpu(qrt_context *context, const qrt_call *call)
{
    qrt_call larger = *call;
    larger.work.bytes *= LARGER;
    larger.work.rows *= LARGER;
    larger.work.values *= LARGER;
    const qrt_call *const calls[] = {call, &larger};
    for (size_t i = 0; i < QRT_COUNTOF(calls); i++) {
        qrt_decision decision;
        if (qrt_place(context, NULL, calls[i], &decision) == QRT_OK &&
            !qrt_device_is_host(decision.device))
            return decision.device;
    }
    return NULL;
}

static qrt_status run_spread(qrt_stream *stream, const qrt_call *call)
{
    qrt_status status = QRT_OK;
    for (int i = 0; i < RUNS && stream->spread && status == QRT_OK; i++) {
        qrt_tensor *output = NULL;
        status = qrt_run_as_decided(stream, call, &stream->decision, &output);
        status = qrt_stream_conclude(stream, status, NULL);
        qrt_tensor_release(output);
    }
    qrt_drop_spread(stream);
    return status;
}

qrt_status qrt_op_warm_up(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                          size_t input_count)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(op);
    QRT_TRY(qrt_stream_wait(stream));
    qrt_context *context = stream->context;
    qrt_call call;
    QRT_TRY(qrt_read_call(stream, op, inputs, input_count, NULL, &call));
    stream->has_worked = stream->has_warmed_up = true;
    if (stream->device || context->forced)
        return run_on(stream, stream->device, &call);
    context->has_warmed_up = true;
    /* The CPU comes last, so that bad data is reported, but only once the uploads are done. */
    if (qrt_may_spread(stream, op) && qrt_choose_spread(stream, &call, true)) {
        const qrt_status status = run_spread(stream, &call);
        if (qrt_is_fault(status))
            return status;
    } else {
        qrt_device *gpu = likely_gpu(context, &call);
        const qrt_status status = gpu ? run_on(stream, gpu, &call) : QRT_OK;
        if (qrt_is_fault(status))
            qrt_report_fallback(context, gpu, status);
    }
    return run_on(stream, context->devices[QRT_CPU_INDEX], &call);
}
