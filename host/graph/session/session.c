#include "graph/session/session.h"

#include "io/errors.h"

#include <string.h>

static qrt_status take_model(qrt_session *session, const qrt_model *model)
{
    qrt_plan *plan;
    QRT_TRY(qrt_plan_create(model, session->stream->context, &plan));
    qrt_pins_apply(session->pins, plan);
    if (session->plan) {
        memcpy(plan->arenas, session->plan->arenas, sizeof plan->arenas);
        memset(session->plan->arenas, 0, sizeof plan->arenas);
    }
    qrt_plan_release(session->plan);
    session->plan = plan;
    return QRT_OK;
}

qrt_status qrt_session_catch_up(qrt_session *session)
{
    uint64_t seen = session->swaps_seen;
    qrt_model *model = session->live ? qrt_live_model_poll(session->live, &seen) : NULL;
    const qrt_status status = model ? take_model(session, model) : QRT_OK;
    qrt_model_release(model);
    if (status == QRT_OK)
        session->swaps_seen = seen;
    return status;
}

static qrt_status set_up(qrt_session *session, const qrt_model *model)
{
    if (!session->stream)
        QRT_TRY(qrt_stream_create(NULL, NULL, &session->stream));
    QRT_TRY(model ? take_model(session, model) : qrt_session_catch_up(session));
    const qrt_graph_info *info = qrt_session_ports(session);
    session->bound = qrt_calloc(info->input_count + 3 * info->output_count, sizeof(qrt_tensor *));
    session->result_demands = qrt_calloc(info->output_count, sizeof(qrt_demand));
    if (!session->bound || !session->result_demands)
        return QRT_ERR_MEMORY;
    session->results = session->bound + info->input_count;
    session->latest = session->results + info->output_count;
    session->staged = session->latest + info->output_count;
    return qrt_session_set_memory_limit(session, 0);
}

static qrt_status create(const qrt_model *model, qrt_live_model *live, qrt_stream *stream,
                         qrt_session **out)
{
    qrt_session *session = qrt_calloc(1, sizeof *session);
    if (!session)
        return QRT_ERR_MEMORY;
    session->stream = qrt_stream_retain(stream);
    session->live = qrt_live_model_retain(live);
    session->counts_saturation = true;
    const qrt_status status = set_up(session, model);
    if (status == QRT_OK)
        *out = session;
    else
        qrt_session_release(session);
    return status;
}

qrt_status qrt_session_create(const qrt_model *model, qrt_stream *stream, qrt_session **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(model);
    return create(model, NULL, stream, out);
}

qrt_status qrt_session_follow(qrt_live_model *live, qrt_stream *stream, qrt_session **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(live);
    return create(NULL, live, stream, out);
}

void qrt_release_tensors(qrt_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        qrt_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

void qrt_session_release(qrt_session *session)
{
    if (!session)
        return;
    if (session->bound)
        qrt_release_tensors(session->bound, qrt_session_ports(session)->input_count +
                                                3 * qrt_session_ports(session)->output_count);
    qrt_pins_free(session->pins);
    qrt_plan_release(session->plan);
    qrt_live_model_release(session->live);
    qrt_stream_release(session->stream);
    free(session->bound);
    free(session->result_demands);
    free(session);
}

qrt_stream *qrt_session_stream(const qrt_session *session)
{
    return session ? session->stream : NULL;
}

const qrt_model *qrt_session_model(const qrt_session *session)
{
    return session ? session->plan->model : NULL;
}

qrt_request qrt_session_request(const qrt_session *session, qrt_tensor *const *inputs,
                                qrt_tensor **outputs)
{
    return (qrt_request){.inputs = inputs,
                         .outputs = outputs,
                         .conditions = {.named = session->stream->device,
                                        .allows_inexact = session->stream->allows_inexact,
                                        .threads = qrt_stream_threads(session->stream),
                                        .memory_limit = session->memory_limit,
                                        .growth = 1}};
}

/* Writing one output could then spoil another that views the input, or a second attempt. */
static bool an_output_is_an_input(const qrt_graph_info *info, const qrt_request *request)
{
    for (size_t i = 0; i < info->output_count; i++)
        for (size_t k = 0; request->outputs[i] && k < info->input_count; k++)
            if (request->inputs[k] && qrt_tensors_overlap(request->outputs[i], request->inputs[k]))
                return true;
    return false;
}

static qrt_status copy_out_staged(qrt_session *session, qrt_tensor **outputs)
{
    const qrt_graph_info *info = qrt_session_ports(session);
    qrt_tensor *const *staged = session->staged;
    for (size_t i = 0; i < info->output_count; i++)
        if (outputs[i])
            QRT_TRY(
                qrt_blame(qrt_check_output(outputs[i], &staged[i]->info), info->outputs[i].name));
    for (size_t i = 0; i < info->output_count; i++)
        if (outputs[i])
            QRT_TRY(qrt_tensor_copy(session->stream, staged[i], outputs[i]));
    for (size_t i = 0; i < info->output_count; i++)
        if (!outputs[i])
            outputs[i] = qrt_tensor_retain(staged[i]);
    return QRT_OK;
}

/* Computes all the results before it writes any to the caller's outputs. */
static qrt_status execute_staged(qrt_session *session, qrt_request request)
{
    qrt_tensor **outputs = request.outputs;
    request.outputs = session->staged;
    qrt_status status = qrt_session_execute(session, &request);
    if (status == QRT_OK)
        status = copy_out_staged(session, outputs);
    qrt_release_tensors(session->staged, qrt_session_ports(session)->output_count);
    return status;
}

qrt_status qrt_session_call(qrt_session *session, qrt_tensor *const *inputs, size_t input_count,
                            qrt_tensor **outputs, size_t output_count)
{
    QRT_CLAIM_SESSION(session);
    QRT_CLAIM_STREAM(session->stream);
    QRT_REQUIRE(outputs);
    if (input_count)
        QRT_REQUIRE(inputs);
    const qrt_graph_info *info = qrt_session_ports(session);
    if (input_count != info->input_count || output_count != info->output_count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%zu inputs and %zu outputs are given; the model has %zu and %zu",
                        input_count, output_count, info->input_count, info->output_count);
    QRT_TRY(qrt_session_catch_up(session));
    const qrt_request request = qrt_session_request(session, inputs, outputs);
    if (output_count > 1 && an_output_is_an_input(qrt_session_ports(session), &request))
        return execute_staged(session, request);
    return qrt_session_execute(session, &request);
}

qrt_status qrt_session_time_nodes(qrt_session *session, bool enabled)
{
    QRT_CLAIM_SESSION(session);
    session->times_nodes = enabled;
    for (const qrt_value *value = session->plan->order; enabled && *value; value++)
        session->plan->steps[*value].seconds = 0;
    return QRT_OK;
}

qrt_status qrt_session_describe_node(const qrt_session *session, qrt_value node, qrt_node_run *out)
{
    QRT_CLAIM_SESSION(session);
    QRT_REQUIRE(out);
    const qrt_plan *plan = session->plan;
    QRT_TRY(qrt_check_within("the node", node, 1, (int64_t)plan->graph->info.node_count));
    if (!plan->is_valid)
        return qrt_fail(QRT_ERR_ARGUMENT, "the session has no successful run to describe");
    const qrt_step *step = &plan->steps[node];
    *out = (qrt_node_run){.rank = step->value.tensor.info.rank, .seconds = step->seconds};
    memcpy(out->shape, step->value.tensor.info.shape, sizeof out->shape);
    qrt_plan_explain(plan, node, &out->placement);
    return QRT_OK;
}

void qrt_session_watch(qrt_session *session, qrt_watcher watcher, void *user)
{
    session->watcher = watcher;
    session->watcher_user = user;
}
