/* Runs a plan, node by node, through the path of every op. */
#include "core/float_mode.h"
#include "core/process.h"
#include "graph/kind.h"
#include "graph/session/session.h"
#include "io/errors.h"
#include "runtime/health.h"

#include <qrt/trace.h>

#include <stdio.h>

static qrt_status transfer(qrt_stream *stream, const qrt_tensor *from, const qrt_tensor *to)
{
    QRT_TRY(qrt_stream_reserve(stream));
    return qrt_stream_transfer(stream, from, to);
}

static qrt_status make_copies(qrt_stream *stream, const qrt_plan *plan, qrt_step *step)
{
    for (size_t i = 0; i < step->node->operand_count; i++) {
        qrt_copy *copy = &step->spare_copies[i];
        if (!copy->reader || copy->is_current)
            continue;
        const qrt_step *input = &plan->steps[step->node->operands[i]];
        QRT_TRY(transfer(stream, &input->value.tensor, &copy->slot.tensor));
        copy->is_current = input->node->info.constant;
    }
    return QRT_OK;
}

/* Copies in the inputs that were not written in place. */
static qrt_status complete_concatenation(qrt_stream *stream, qrt_step *step)
{
    const qrt_tensor *whole = &step->value.tensor;
    int64_t before = 0;
    for (size_t i = 0; i < step->node->operand_count; i++) {
        const qrt_slot *input = (const qrt_slot *)step->operands[i];
        qrt_slot *part = &step->spare_copies[i].slot;
        const int64_t offset = qrt_part_of(step, &input->tensor.info, &before, &part->tensor.info);
        if (input->root == step->value.root)
            continue;
        qrt_slot_point(part, whole->buffer,
                       whole->offset + offset * (int64_t)qrt_dtype_bytes(whole->info.dtype));
        QRT_TRY(transfer(stream, &input->tensor, &part->tensor));
    }
    return QRT_OK;
}

/* The node may go to any GPU, so it finishes here, where the stream can still have the CPU take
 * over. */
static qrt_status run_under_auto(qrt_stream *stream, const qrt_plan *plan, qrt_step *step)
{
    const qrt_node *node = step->node;
    qrt_tensor *output = &step->value.tensor;
    stream->device = NULL;
    if (plan->conditions.growth > 1)
        QRT_TRY(qrt_op_warm_up(stream, node->op, step->operands, node->operand_count));
    QRT_TRY(qrt_op_enqueue(stream, node->op, step->operands, node->operand_count, &output));
    return qrt_stream_finish(stream);
}

static qrt_status run_op(qrt_stream *stream, qrt_plan *plan, qrt_step *step, bool fuses)
{
    qrt_tensor *output = &step->value.tensor;
    qrt_fused_ops fused;
    if (fuses && step->fused_into)
        return QRT_OK;
    if (fuses && (step->norm || step->map_count)) {
        qrt_list_fused_ops(plan, step, &fused);
        stream->fused = &fused;
    }
    stream->device = step->device;
    stream->needed = step->needed;
    const qrt_status status =
        qrt_op_enqueue(stream, step->node->op, step->operands, step->node->operand_count, &output);
    stream->needed = NULL;
    stream->fused = NULL;
    return status;
}

static qrt_status run_step(qrt_stream *stream, qrt_plan *plan, qrt_step *step, bool fuses)
{
    const qrt_node *node = step->node;
    if (stream->tracer.trace)
        QRT_TRY(qrt_stream_set_label(stream, node->info.name));
    QRT_TRY(make_copies(stream, plan, step));
    qrt_slot_follow_root(&step->value);
    if (node->info.is_view)
        return QRT_OK;
    if (step->is_assembled)
        return complete_concatenation(stream, step);
    if (step->is_spread)
        return run_under_auto(stream, plan, step);
    if (node->op)
        return run_op(stream, plan, step, fuses);
    QRT_TRY(qrt_stream_finish(stream));
    return node->kind->fill(node, step->result.sizes, step->operands, &step->value.tensor);
}

static qrt_status watch(const qrt_session *session, qrt_value value)
{
    session->stream->device = session->plan->conditions.named;
    return session->watcher(session->watcher_user, value,
                            &session->plan->steps[value].value.tensor);
}

static qrt_status run_and_check(qrt_session *session, qrt_step *step, bool waits)
{
    qrt_stream *stream = session->stream;
    const double begun = session->times_nodes ? qrt_seconds() : 0;
    QRT_TRY(run_step(stream, session->plan, step, !session->watcher));
    if (session->counts_saturation)
        QRT_TRY(qrt_count_saturation(stream, step));
    if (waits || stream->deferred != QRT_OK)
        QRT_TRY(qrt_stream_wait(stream));
    if (session->times_nodes)
        step->seconds += qrt_seconds() - begun;
    return QRT_OK;
}

static bool is_bad_data(qrt_status status)
{
    return status == QRT_ERR_INDEX || status == QRT_ERR_ARGUMENT || status == QRT_ERR_RANGE;
}

static qrt_status run_watched(qrt_session *session)
{
    for (qrt_value value = 1; value <= session->plan->graph->info.node_count; value++) {
        qrt_step *step = &session->plan->steps[value];
        step->needed = NULL;
        if (step->node->kind)
            QRT_TRY(qrt_in_node(&step->node->info, run_and_check(session, step, true)));
        if (!step->node->info.table)
            QRT_TRY(watch(session, value));
    }
    return QRT_OK;
}

/* The needed rows are found when the first node that can use them comes. A warm-up computes every
 * token, so that it reserves the memory for any request of its shape. */
static qrt_status run_without_padding(qrt_session *session, const qrt_request *request,
                                      qrt_value value, bool waits)
{
    qrt_plan *plan = session->plan;
    qrt_step *step = &plan->steps[value];
    step->needed = NULL;
    if (!plan->tokens.first_to_skip || request->is_warm_up)
        return run_and_check(session, step, waits);
    if (value == plan->tokens.first_to_skip) {
        QRT_TRY(qrt_stream_finish(session->stream));
        qrt_find_needed_rows(plan);
    }
    step->needed = qrt_needed_rows_of(plan, value);
    QRT_TRY(run_and_check(session, step, waits));
    if (step->needed && plan->model->padding->of[value].reads == QRT_READS_WEIGHTED)
        qrt_zero_padding(step->needed, &step->value.tensor.info);
    return QRT_OK;
}

/* A device reports bad data at some later wait, so only a run that `waits` can name the node. */
static qrt_status run_steps(qrt_session *session, const qrt_request *request, bool waits,
                            bool *is_unnamed)
{
    if (session->watcher)
        return run_watched(session);
    const qrt_plan *plan = session->plan;
    bool has_pending = false;
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        const qrt_status status = run_without_padding(session, request, *value, waits);
        if (status != QRT_OK && !(request->ignores_bad_data && is_bad_data(status))) {
            *is_unnamed = has_pending && is_bad_data(status);
            return *is_unnamed ? status : qrt_in_node(&step->node->info, status);
        }
        has_pending |= session->stream->busy != NULL;
    }
    const qrt_status status = qrt_stream_wait(session->stream);
    *is_unnamed = is_bad_data(status);
    return request->ignores_bad_data && *is_unnamed ? QRT_OK : status;
}

static qrt_status ready_outputs(qrt_session *session, qrt_tensor *const *outputs)
{
    const qrt_plan *plan = session->plan;
    for (size_t i = 0; i < plan->graph->info.output_count; i++) {
        const qrt_port_info *port = &plan->graph->info.outputs[i];
        const qrt_form *form = &plan->steps[port->value].value.tensor.info;
        if (outputs[i])
            QRT_TRY(qrt_blame(qrt_check_output(outputs[i], form), port->name));
        if (!outputs[i] || plan->written[i])
            QRT_TRY(qrt_session_ready_result(session, i, form));
        if (plan->written[i])
            qrt_slot_point(plan->written[i], session->results[i]->buffer, 0);
    }
    return QRT_OK;
}

static qrt_status deliver(qrt_session *session, qrt_tensor **outputs)
{
    const qrt_plan *plan = session->plan;
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->output_count; i++)
        if (outputs[i] || !plan->written[i])
            QRT_TRY(transfer(session->stream, &plan->steps[info->outputs[i].value].value.tensor,
                             outputs[i] ? outputs[i] : session->results[i]));
    QRT_TRY(qrt_stream_wait(session->stream));
    for (size_t i = 0; i < info->output_count; i++) {
        if (!outputs[i])
            outputs[i] = qrt_tensor_retain(session->results[i]);
        qrt_tensor_set_qparams(
            outputs[i], &plan->graph->nodes[info->outputs[i].value]->example.info.qparams, NULL);
    }
    return QRT_OK;
}

static qrt_status attempt(qrt_session *session, const qrt_request *request)
{
    QRT_TRY(
        qrt_plan_update(session->plan, request->inputs, request->outputs, &request->conditions));
    QRT_TRY(ready_outputs(session, request->outputs));
    bool is_unnamed = false;
    qrt_status status = run_steps(session, request, session->times_nodes, &is_unnamed);
    if (status != QRT_OK && is_unnamed) {
        qrt_stream_wait(session->stream);
        status = run_steps(session, request, true, &is_unnamed);
    }
    return status == QRT_OK ? deliver(session, request->outputs) : status;
}

static qrt_status attempt_and_conclude(qrt_session *session, const qrt_request *request)
{
    qrt_stream *stream = session->stream;
    qrt_device *const named = stream->device;
    const qrt_status attempted = attempt(session, request);
    if (request->ignores_bad_data) /* An error from made-up data must not hide a real failure. */
        qrt_stream_disown(stream);
    const qrt_status status = qrt_stream_conclude(stream, attempted, NULL);
    stream->device = named;
    if (stream->tracer.trace)
        qrt_stream_set_label(stream, NULL);
    session->plan->is_valid &= status == QRT_OK; /* Copies of constants may be lost. */
    if (status == QRT_OK && session->counts_saturation && !request->is_warm_up)
        qrt_commit_saturation(session->plan);
    qrt_session_review_memory(session, status == QRT_OK && request->is_warm_up ? QRT_AFTER_WARM_UP
                                                                               : QRT_AFTER_REQUEST);
    return status;
}

static qrt_status retry_on_cpu(qrt_session *session, qrt_request request, qrt_status failure)
{
    const qrt_device *gpu = session->plan->gpu;
    char message[QRT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", qrt_last_error());
    request.conditions.avoids_gpus = true;
    /* If this fails too, the fault may be another device's, which an operand or a pin names. */
    QRT_TRY(attempt_and_conclude(session, &request));
    qrt_report_fallback(session->plan->context, gpu, qrt_fail(failure, "%s", message));
    return QRT_OK;
}

qrt_status qrt_session_execute(qrt_session *session, const qrt_request *request)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_TRY(qrt_stream_wait(session->stream));
    QRT_TRY(qrt_stream_follow_trace(session->stream));
    const qrt_status status = attempt_and_conclude(session, request);
    const qrt_plan *plan = session->plan;
    /* A watcher would see the first values twice. */
    if (!qrt_is_fault(status) || !plan->uses_gpu || session->watcher)
        return status;
    return retry_on_cpu(session, *request, status);
}
