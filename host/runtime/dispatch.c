/* The one path of every op: check, place, stage the operands, run, deliver. */
#include "core/float_mode.h"
#include "ops/layouts.h"
#include "runtime/registry.h"
#include "runtime/stream.h"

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

static qrt_status read_call(const qrt_op *op, qrt_tensor *const *inputs, size_t input_count,
                            qrt_tensor *output, qrt_call *call)
{
    const qrt_op_class *type = op->type;
    call->op = op;
    call->output = output;
    QRT_TRY(op->list_length ? read_list(inputs, input_count, call)
                            : read_named(inputs, input_count, call));
    QRT_TRY(type->infer(op, call->inputs, &call->form));
    call->work = type->work(op, call->inputs, &call->form);
    return output ? qrt_check_output(output, &call->form) : QRT_OK;
}

static qrt_status prepare(qrt_queue *queue, const qrt_backend_row *row, qrt_launch *launch)
{
    qrt_device *device = queue->device;
    const qrt_device_cache *cache = &launch->op->prepared;
    if (!row->prepare || (launch->prepared = qrt_cache_find(cache, device)))
        return QRT_OK;
    const double begun = qrt_span_begin(queue->tracer);
    pthread_mutex_lock(&device->prepare_lock);
    qrt_cached *prepared = qrt_cache_find(cache, device);
    qrt_status status = QRT_OK;
    if (!prepared && (status = row->prepare(queue, launch->op, &prepared)) == QRT_OK)
        qrt_cache_add(cache, device, prepared);
    pthread_mutex_unlock(&device->prepare_lock);
    qrt_span_end(queue->tracer, begun, QRT_SPAN_SETUP, "prepare", device, 0);
    launch->prepared = prepared;
    return status;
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
        qrt_op_reads(call->op, index, &given->info, &call->form))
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

static qrt_status claim_records(qrt_stream *stream, qrt_queue *queue, qrt_launch *launch)
{
    const size_t count = launch->op->record_count;
    if (queue->records_used + count > queue->record_capacity) {
        QRT_TRY(qrt_stream_drain(stream));
        QRT_TRY(qrt_queue_grow_records(queue, count));
    }
    launch->first_record = queue->records_used;
    return QRT_OK;
}

static qrt_status start(qrt_stream *stream, qrt_queue *queue, const qrt_backend_row *row,
                        qrt_launch *launch)
{
    QRT_TRY(claim_records(stream, queue, launch));
    QRT_TRY(qrt_stream_use(stream, queue->device, &queue));
    qrt_pending pending = {.op = (qrt_op *)launch->op, .first_record = launch->first_record};
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        pending.inputs[i] = launch->inputs[i];
    if (qrt_device_is_host(queue->device)) {
        QRT_TRY(row->run(queue, launch));
        qrt_stream_settle(stream, queue, &pending);
        return QRT_OK;
    }
    for (size_t i = 0; i < launch->input_count; i++)
        qrt_stream_hold(stream, launch->inputs[i]);
    qrt_stream_hold(stream, launch->output);
    qrt_op_retain(launch->op);
    stream->pending[stream->pending_count++] = pending;
    queue->records_used += launch->op->record_count;
    const qrt_status status = row->run(queue, launch);
    stream->pending[stream->pending_count - 1].abandoned = status != QRT_OK;
    return status;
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
static qrt_status stage_and_start(qrt_stream *stream, const qrt_call *call, qrt_launch *launch)
{
    qrt_device *device = stream->decision.device;
    qrt_queue *queue;
    QRT_TRY(qrt_stream_queue(stream, device, &queue));
    QRT_TRY(prepare(queue, stream->decision.row, launch));
    for (size_t i = 0; i < launch->input_count; i++)
        if (launch->inputs[i])
            QRT_TRY(stage_input(stream, device, call, i, &launch->inputs[i]));
    if (!can_write_directly(device, call, launch))
        QRT_TRY(qrt_stream_tensor(stream, qrt_device_memory(device), &call->form, &launch->output));
    if (!call->form.count)
        return check_without_running(stream, queue, launch);
    QRT_TRY(start(stream, queue, stream->decision.row, launch));
    if (call->output && launch->output != call->output)
        return qrt_stream_transfer(stream, launch->output, call->output);
    return QRT_OK;
}

static qrt_status run_as_decided(qrt_stream *stream, const qrt_call *call, qrt_tensor **output)
{
    qrt_tensor *staged[QRT_MAX_OPERANDS];
    qrt_launch launch = {.op = call->op,
                         .inputs = staged,
                         .input_count = call->input_count,
                         .output = call->output,
                         .work = call->work};
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        staged[i] = call->inputs[i];
    for (size_t i = QRT_MAX_INPUTS; i < call->input_count; i++)
        staged[i] = call->inputs[i];
    QRT_TRY(qrt_stream_reserve(stream));
    const qrt_status status = stage_and_start(stream, call, &launch);
    for (size_t i = 0; i < call->input_count; i++)
        if (launch.inputs[i] != call->inputs[i])
            qrt_tensor_release(launch.inputs[i]);
    if (status == QRT_OK && !call->output)
        *output = launch.output;
    else if (launch.output != call->output)
        qrt_tensor_release(launch.output);
    return status;
}

/* A device that "auto" chose could not start the op. Nothing has been written, so the CPU can. */
static qrt_status fall_back(qrt_stream *stream, const qrt_call *call, qrt_status failure,
                            qrt_tensor **output)
{
    qrt_decision *decision = &stream->decision;
    if (decision->reason != QRT_REASON_COMPARED || qrt_device_is_host(decision->device))
        return failure;
    if (failure == QRT_ERR_DEVICE)
        stream->context->failed[decision->device->index] = true;
    if (stream->lost_work) /* Earlier results are gone, and may be this op's inputs. */
        return failure;
    decision->reason = QRT_REASON_RIVAL_FAILED;
    decision->device = stream->context->devices[QRT_CPU_INDEX];
    QRT_TRY(qrt_registry_find(decision->device, call->op, call->inputs, &decision->row));
    return run_as_decided(stream, call, output);
}

qrt_status qrt_op_enqueue(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                          size_t input_count, qrt_tensor **output)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(stream);
    QRT_REQUIRE(op);
    QRT_REQUIRE(output);
    QRT_TRY(qrt_stream_follow_trace(stream));
    const double begun = qrt_span_begin(&stream->tracer);
    qrt_call call;
    QRT_TRY(read_call(op, inputs, input_count, *output, &call));
    call.allows_inexact = stream->allows_inexact;
    call.threads = stream->threading.threads;
    QRT_TRY(qrt_place(stream->context, stream->device, &call, &stream->decision));
    stream->lost_work = false;
    const qrt_status status = run_as_decided(stream, &call, output);
    if (status != QRT_OK)
        QRT_TRY(fall_back(stream, &call, status, output));
    qrt_tensor_set_qparams(*output, &op->out_qparams,
                           op->out_qparams.channels ? op->qparam_block : NULL);
    qrt_span_end(&stream->tracer, begun, QRT_SPAN_OP, op->type->name, stream->decision.device, 0);
    return QRT_OK;
}

qrt_status qrt_op_run(qrt_stream *stream, const qrt_op *op, qrt_tensor *const *inputs,
                      size_t input_count, qrt_tensor **output)
{
    QRT_REQUIRE(stream);
    QRT_REQUIRE(output);
    qrt_tensor **made = *output ? NULL : output;
    return qrt_stream_conclude(stream, qrt_op_enqueue(stream, op, inputs, input_count, output),
                               made);
}
