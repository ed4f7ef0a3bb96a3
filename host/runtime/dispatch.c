/* The one path of every op: check, place, stage the operands, run, deliver. */
#include "core/float_mode.h"
#include "ops/layouts.h"
#include "runtime/health.h"
#include "runtime/registry.h"
#include "runtime/spread/spread.h"
#include "runtime/stream/stream.h"

/* Earlier work may fail, then the op's own device, then the wait for what it started there. */
#define MAX_TRIES 3

static qrt_status read_list(qrt_tensor *const *inputs, size_t input_count, qrt_call *call)
{
    const char *name = call->op->type->name;
    const size_t length = call->op->list_length;
    call->input_count = QRT_MAX(length, QRT_MAX_INPUTS);
    for (size_t i = 0; i < QRT_MAX(input_count, call->input_count); i++) {
        qrt_tensor *input = inputs && i < input_count ? inputs[i] : NULL;
        if (!input == (i < length))
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is %s; this %s takes %zu", i,
                            input ? "one too many" : "missing", name, length);
        if (i < call->input_count)
            call->inputs[i] = input;
    }
    return QRT_OK;
}

static qrt_status read_named(qrt_tensor *const *inputs, size_t input_count, qrt_call *call)
{
    const qrt_op_class *type = call->op->type;
    call->input_count = QRT_MAX_INPUTS;
    for (size_t i = 0; i < QRT_MAX(input_count, QRT_MAX_INPUTS); i++) {
        qrt_tensor *input = inputs && i < input_count ? inputs[i] : NULL;
        if (input && (i >= QRT_MAX_INPUTS || !type->input_names[i]))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s has no input %zu", type->name, i);
        if (!input && i < (size_t)type->required_inputs)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s needs its input \"%s\"", type->name,
                            type->input_names[i]);
        if (i < QRT_MAX_INPUTS)
            call->inputs[i] = input;
    }
    return QRT_OK;
}

qrt_status qrt_read_call(const qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                         size_t input_count, qrt_tensor *output, qrt_call *call)
{
    const qrt_op_class *type = op->type;
    call->op = op;
    call->output = output;
    call->allows_inexact = stream->allows_inexact;
    call->threads = stream->threading.threads;
    QRT_TRY(op->list_length ? read_list(inputs, input_count, call)
                            : read_named(inputs, input_count, call));
    QRT_TRY(type->infer(op, call->inputs, &call->form));
    call->work = type->work(op, call->inputs, &call->form);
    return output ? qrt_check_output(output, &call->form) : QRT_OK;
}

static qrt_status prepare_anew(qrt_queue *queue, const qrt_kernel_entry *entry, const qrt_op *op,
                               qrt_cached **out)
{
    qrt_device *device = queue->device;
    if (entry->supports) /* Another thread may have taken the room since placement asked. */
        QRT_TRY(entry->supports(device, op));
    const qrt_status status = entry->prepare(queue, op, out);
    if (status == QRT_OK)
        qrt_cache_add(&op->prepared, device, *out);
    else if (status == QRT_ERR_MEMORY && !qrt_device_is_host(device))
        qrt_pause_uploads(queue->stream->context, device);
    return status;
}

static qrt_status prepare(qrt_queue *queue, const qrt_kernel_entry *entry, qrt_launch *launch)
{
    qrt_device *device = queue->device;
    const qrt_device_cache *cache = &launch->op->prepared;
    if (!entry->prepare || (launch->prepared = qrt_cache_find(cache, device)))
        return QRT_OK;
    const double begun = qrt_span_begin(queue->tracer);
    qrt_device_begin_preparing(device);
    qrt_cached *prepared = qrt_cache_find(cache, device);
    qrt_status status = QRT_OK;
    if (!prepared)
        status = prepare_anew(queue, entry, launch->op, &prepared);
    qrt_device_end_preparing(device);
    qrt_span_end(queue->tracer, begun, QRT_SPAN_SETUP, "prepare", device, 0);
    launch->prepared = prepared;
    return status;
}

qrt_status qrt_stream_prepare(qrt_stream *stream, qrt_device *device, const qrt_op *op)
{
    qrt_queue *queue;
    QRT_TRY(qrt_stream_queue(stream, device, &queue));
    return prepare(queue, qrt_registry_entry_of(device->backend, op), &(qrt_launch){.op = op});
}

static bool is_within_reach(qrt_device *device, const qrt_op *op, const qrt_tensor *tensor)
{
    return tensor->buffer->device == qrt_device_memory(device) &&
           qrt_tensor_is_aligned(tensor, qrt_op_alignment(op, device, tensor->info.dtype));
}

/* Leaves `*input` alone if the kernels can read it, or else replaces it with a new copy. */
static qrt_status stage_input(qrt_stream *stream, qrt_device *device, const qrt_call *call,
                              size_t index, qrt_tensor **input)
{
    const qrt_tensor *given = *input;
    if (is_within_reach(device, call->op, given) &&
        qrt_registry_reads(device, call->op, index, &given->info, &call->form))
        return QRT_OK;
    qrt_form form;
    QRT_TRY(qrt_op_staged_form(call->op, &given->info, &call->form, &form));
    QRT_TRY(qrt_stream_reserve(stream));
    return qrt_stream_stage(stream, given, qrt_device_memory(device), &form, input);
}

static bool can_write_directly(qrt_device *device, const qrt_call *call, const qrt_launch *launch)
{
    const qrt_tensor *output = call->output;
    const qrt_operand_rule rule = call->op->type->operands;
    if (!output || !is_within_reach(device, call->op, output))
        return false;
    const qrt_form *form = &output->info;
    if (!qrt_op_writes(call->op, form, &call->form))
        return false;
    for (size_t i = 0; i < launch->input_count; i++) {
        const qrt_tensor *input = launch->inputs[i];
        if (!input || !qrt_tensors_overlap(input, output))
            continue;
        if ((rule != QRT_ELEMENTWISE && rule != QRT_ANY_STRIDES) ||
            !qrt_tensors_coincide(input, output) ||
            qrt_form_bytes(&input->info) != qrt_form_bytes(form) ||
            !qrt_form_same_shape(&input->info, form) || !qrt_form_same_strides(&input->info, form))
            return false;
    }
    return true;
}

static qrt_status start(qrt_stream *stream, qrt_queue *queue, const qrt_kernel_entry *entry,
                        qrt_launch *launch)
{
    qrt_pending pending = {.op = (qrt_op *)launch->op, .first_record = launch->first_record};
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        pending.inputs[i] = launch->inputs[i];
    if (qrt_device_is_host(queue->device)) {
        QRT_TRY(entry->run(queue, launch));
        qrt_stream_settle(stream, queue, &pending);
        return QRT_OK;
    }
    for (size_t i = 0; i < launch->input_count; i++)
        qrt_stream_hold(stream, launch->inputs[i]);
    qrt_stream_hold(stream, launch->output);
    qrt_op_retain(launch->op);
    stream->pending[stream->pending_count++] = pending;
    queue->records_used += launch->op->record_count;
    return entry->run(queue, launch);
}

/* No kernel runs for an empty output, so the host looks for bad data in its place. */
static qrt_status check_without_running(qrt_stream *stream, qrt_queue *queue,
                                        const qrt_launch *launch)
{
    if (!launch->op->type->diagnose)
        return QRT_OK;
    QRT_TRY(qrt_stream_drain(stream));
    return qrt_find_bad_data(queue, launch->op, launch->inputs);
}

/* Tensors in `launch` that differ from the call's are new, and the caller releases them. */
static qrt_status stage_and_start(qrt_stream *stream, const qrt_call *call,
                                  const qrt_decision *decision, qrt_launch *launch)
{
    qrt_device *device = decision->device;
    qrt_queue *queue;
    QRT_TRY(qrt_stream_queue(stream, device, &queue));
    QRT_TRY(prepare(queue, decision->entry, launch));
    for (size_t i = 0; i < launch->input_count; i++)
        if (launch->inputs[i])
            QRT_TRY(stage_input(stream, device, call, i, &launch->inputs[i]));
    if (!can_write_directly(device, call, launch))
        QRT_TRY(qrt_stream_tensor(stream, qrt_device_memory(device), &call->form, &launch->output));
    if (!call->form.count)
        return check_without_running(stream, queue, launch);
    QRT_TRY(qrt_stream_reserve_records(stream, queue, call->op->record_count));
    launch->first_record = queue->records_used;
    QRT_TRY(qrt_stream_use(stream, device, &queue));
    const size_t place = stream->pending_count;
    qrt_status status = start(stream, queue, decision->entry, launch);
    if (status == QRT_OK && call->output && launch->output != call->output)
        status = qrt_stream_transfer_operand(stream, launch->output, call->output);
    if (status != QRT_OK && place < stream->pending_count)
        stream->pending[place].abandoned = true;
    return status;
}

/* It decides how many threads to wake. Weights, keys and values are read whichever rows are needed.
 */
static qrt_work work_without_padding(const qrt_call *call, const qrt_needed_rows *needed)
{
    const double skipped = 1 - (double)needed->count / (double)(needed->samples * needed->length);
    const size_t row_bytes = qrt_form_bytes(&call->form) + qrt_form_bytes(&call->inputs[0]->info);
    qrt_work work = call->work;
    work.bytes -= skipped * QRT_MIN(work.bytes, (double)row_bytes);
    work.values -= skipped * work.values;
    return work;
}

qrt_status qrt_run_as_decided(qrt_stream *stream, const qrt_call *call,
                              const qrt_decision *decision, qrt_tensor **output)
{
    qrt_tensor *staged[QRT_MAX_OPERANDS];
    qrt_launch launch = {.op = call->op,
                         .inputs = staged,
                         .input_count = call->input_count,
                         .output = call->output,
                         .work = call->work,
                         .needed = stream->needed,
                         .fused = stream->fused};
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        staged[i] = call->inputs[i];
    for (size_t i = QRT_MAX_INPUTS; i < call->input_count; i++)
        staged[i] = call->inputs[i];
    if (launch.needed)
        launch.work = work_without_padding(call, launch.needed);
    QRT_TRY(qrt_stream_reserve(stream));
    const qrt_status status = stage_and_start(stream, call, decision, &launch);
    if (status == QRT_ERR_UNSUPPORTED)
        qrt_note_lacking_kernel(stream, decision->device, call->op);
    for (size_t i = 0; i < call->input_count; i++)
        if (launch.inputs[i] != call->inputs[i])
            qrt_tensor_release(launch.inputs[i]);
    if (status == QRT_OK && !call->output)
        *output = launch.output;
    else if (launch.output != call->output)
        qrt_tensor_release(launch.output);
    return status;
}

static bool is_on_trial(const qrt_decision *decision)
{
    return decision->reason == QRT_REASON_COMPARED && !qrt_device_is_host(decision->device);
}

/* The op could not start, and has written nothing. If "auto" chose its device, the CPU takes over.
 * If the fault lay in earlier work that the CPU has replayed, the op has another try. */
static qrt_status try_again(qrt_stream *stream, const qrt_call *call, qrt_status status,
                            size_t replays, qrt_tensor **output)
{
    qrt_decision *decision = &stream->decision;
    /* With lost work, earlier results are gone, and may be this op's inputs. */
    for (int tries = 0; qrt_is_fault(status) && !stream->lost_work && tries < MAX_TRIES; tries++) {
        if (is_on_trial(decision) && stream->replays == replays) {
            qrt_report_fallback(stream->context, decision->device, status);
            qrt_decide_on_fallback(stream->context, decision);
        } else if (!stream->may_retry) {
            break;
        }
        replays = stream->replays;
        stream->may_retry = false;
        if (decision->reason == QRT_REASON_RIVAL_FAILED)
            QRT_TRY(qrt_registry_find(decision->device, call->op, call->inputs, &decision->entry));
        status = qrt_run_as_decided(stream, call, decision, output);
    }
    return status;
}

qrt_status qrt_op_enqueue(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                          size_t input_count, qrt_tensor **output)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(op);
    QRT_REQUIRE(output);
    QRT_TRY(qrt_stream_follow_trace(stream));
    const double begun = qrt_span_begin(&stream->tracer);
    qrt_call call;
    QRT_TRY(qrt_read_call(stream, op, inputs, input_count, *output, &call));
    if (!qrt_may_spread(stream, op) || !qrt_choose_spread(stream, &call, false))
        QRT_TRY(qrt_place(stream->context, stream->device, &call, &stream->decision));
    stream->lost_work = stream->may_retry = false;
    const size_t replays = stream->replays;
    qrt_status status = qrt_run_as_decided(stream, &call, &stream->decision, output);
    if (status != QRT_OK)
        status = try_again(stream, &call, status, replays, output);
    if (stream->spread)
        qrt_drop_spread(stream);
    QRT_TRY(status);
    if (stream->busy && call.form.count) {
        if (is_on_trial(&stream->decision))
            qrt_journal_add(&stream->journal, &call, *output);
        else
            stream->journal.has_gaps = true;
    }
    qrt_tensor_set_qparams(*output, &op->out_qparams,
                           op->out_qparams.channels ? op->qparam_block : NULL);
    qrt_span_end(&stream->tracer, begun, QRT_SPAN_OP, op->type->name, stream->decision.device, 0);
    return QRT_OK;
}

qrt_status qrt_op_run(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                      size_t input_count, qrt_tensor **output)
{
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(output);
    qrt_tensor **made = *output ? NULL : output;
    return qrt_stream_conclude(stream, qrt_op_enqueue(stream, op, inputs, input_count, output),
                               made);
}
