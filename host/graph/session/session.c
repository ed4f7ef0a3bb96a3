#include "graph/session/session.h"

#include "core/text.h"
#include "io/errors.h"

#include <string.h>

/* The batches that a warm-up readies a GPU for are this many times its own. */
#define LARGE_BATCH_GROWTH 4096

static const qrt_graph_info *ports_of(const qrt_session *session)
{
    return &session->plan->graph->info;
}

/* Returns how many nodes match. */
static size_t apply_pin(qrt_plan *plan, const char *pattern, qrt_device *device)
{
    size_t matches = 0;
    for (const qrt_value *value = plan->order; *value; value++)
        if (qrt_name_matches(pattern, plan->steps[*value].node->info.name)) {
            plan->steps[*value].pinned = device;
            matches++;
        }
    plan->is_valid = false;
    return matches;
}

static qrt_status take_model(qrt_session *session, const qrt_model *model)
{
    qrt_plan *plan;
    QRT_TRY(qrt_plan_create(model, session->stream->context, &plan));
    for (const qrt_pin *pin = session->pins; pin; pin = pin->next)
        apply_pin(plan, pin->pattern, pin->device);
    if (session->plan) {
        memcpy(plan->arenas, session->plan->arenas, sizeof plan->arenas);
        memset(session->plan->arenas, 0, sizeof plan->arenas);
    }
    qrt_plan_release(session->plan);
    session->plan = plan;
    return QRT_OK;
}

static qrt_status follow(qrt_session *session)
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
    QRT_TRY(model ? take_model(session, model) : follow(session));
    const qrt_graph_info *info = ports_of(session);
    session->bound = qrt_calloc(info->input_count + 2 * info->output_count, sizeof(qrt_tensor *));
    if (!session->bound)
        return QRT_ERR_MEMORY;
    session->results = session->bound + info->input_count;
    session->latest = session->results + info->output_count;
    return QRT_OK;
}

static qrt_status create(const qrt_model *model, qrt_live_model *live, qrt_stream *stream,
                         qrt_session **out)
{
    qrt_session *session = qrt_calloc(1, sizeof *session);
    if (!session)
        return QRT_ERR_MEMORY;
    session->stream = qrt_stream_retain(stream);
    session->live = qrt_live_model_retain(live);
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

static void release_tensors(qrt_tensor **tensors, size_t count)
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
        release_tensors(session->bound,
                        ports_of(session)->input_count + 2 * ports_of(session)->output_count);
    for (qrt_pin *pin = session->pins, *next; pin; pin = next) {
        next = pin->next;
        free(pin);
    }
    qrt_plan_release(session->plan);
    qrt_live_model_release(session->live);
    qrt_stream_release(session->stream);
    free(session->bound);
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

static qrt_request request_of(const qrt_session *session, qrt_tensor *const *inputs,
                              qrt_tensor **outputs)
{
    return (qrt_request){.inputs = inputs,
                         .outputs = outputs,
                         .conditions = {.named = session->stream->device,
                                        .allows_inexact = session->stream->allows_inexact,
                                        .growth = 1}};
}

qrt_status qrt_session_call(qrt_session *session, qrt_tensor *const *inputs, size_t input_count,
                            qrt_tensor **outputs, size_t output_count)
{
    QRT_REQUIRE(session);
    QRT_REQUIRE(outputs);
    if (input_count)
        QRT_REQUIRE(inputs);
    const qrt_graph_info *info = ports_of(session);
    if (input_count != info->input_count || output_count != info->output_count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%zu inputs and %zu outputs are given; the model has %zu and %zu",
                        input_count, output_count, info->input_count, info->output_count);
    QRT_TRY(follow(session));
    const qrt_request request = request_of(session, inputs, outputs);
    return qrt_session_execute(session, &request);
}

static qrt_status find_port(const qrt_graph *graph, bool input, const char *name, size_t *index)
{
    const json_t *found =
        json_object_get(input ? graph->input_numbers : graph->output_numbers, name);
    *index = (size_t)json_integer_value(found);
    if (found)
        return QRT_OK;
    const qrt_port_info *ports = input ? graph->info.inputs : graph->info.outputs;
    char names[512];
    qrt_text text = qrt_text_over(names, sizeof names);
    for (size_t i = 0; i < (input ? graph->info.input_count : graph->info.output_count); i++)
        qrt_text_add(&text, "%s\"%s\"", i ? ", " : "", ports[i].name);
    return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "the model has no such %s, but %s",
                              input ? "input" : "output", *names ? names : "none"),
                     name);
}

qrt_status qrt_session_bind(qrt_session *session, const char *name, const qrt_tensor *tensor)
{
    QRT_REQUIRE(session);
    QRT_REQUIRE(name);
    size_t index;
    QRT_TRY(find_port(session->plan->graph, true, name, &index));
    qrt_tensor *old = session->bound[index];
    session->bound[index] = qrt_tensor_retain(tensor);
    qrt_tensor_release(old);
    return QRT_OK;
}

/* True for a view of the caller's memory that only the session holds. */
static bool can_repoint(const qrt_tensor *tensor)
{
    return tensor && qrt_refs_unique(&tensor->refs) && qrt_refs_unique(&tensor->buffer->refs) &&
           !tensor->buffer->device && !tensor->buffer->bytes && !tensor->buffer->release;
}

qrt_status qrt_session_bind_data(qrt_session *session, const char *name, const void *data,
                                 const int64_t *shape)
{
    QRT_REQUIRE(session);
    QRT_REQUIRE(name);
    const qrt_graph *graph = session->plan->graph;
    size_t index;
    QRT_TRY(find_port(graph, true, name, &index));
    const qrt_node_info *input = &graph->nodes[graph->info.inputs[index].value]->info;
    qrt_tensor *tensor = session->bound[index];
    if (!can_repoint(tensor) || !data || !shape) {
        QRT_TRY(qrt_in_node(
            input, qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = input->form->dtype,
                                              .rank = input->form->rank, .shape = shape,
                                              .read_only = true),
                                   (void *)data, &tensor)));
        qrt_tensor_release(session->bound[index]);
        session->bound[index] = tensor;
        return QRT_OK;
    }
    qrt_form form;
    qrt_form_init(&form, input->form->dtype, input->form->rank, shape);
    QRT_TRY(qrt_in_node(input, qrt_form_row_major(&form)));
    form.device = tensor->info.device;
    form.data = tensor->buffer->memory = (void *)data;
    tensor->info = form;
    tensor->offset = 0;
    return QRT_OK;
}

qrt_status qrt_session_run(qrt_session *session)
{
    QRT_REQUIRE(session);
    const qrt_graph_info *info = ports_of(session);
    release_tensors(session->latest, info->output_count);
    return qrt_session_call(session, session->bound, info->input_count, session->latest,
                            info->output_count);
}

qrt_status qrt_session_output(const qrt_session *session, const char *name, const qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(session);
    size_t index = 0;
    if (name)
        QRT_TRY(find_port(session->plan->graph, false, name, &index));
    *out = session->latest[index];
    return *out ? QRT_OK : qrt_fail(QRT_ERR_ARGUMENT, "the session's latest run gave no outputs");
}

static qrt_status make_zeros(const qrt_graph *graph, qrt_tensor **inputs)
{
    for (size_t i = 0; i < graph->info.input_count; i++) {
        const qrt_form *form = graph->nodes[graph->info.inputs[i].value]->info.form;
        QRT_TRY(qrt_tensor_alloc(NULL, form, &inputs[i]));
        memset(inputs[i]->info.data, 0, qrt_form_bytes(form));
    }
    return QRT_OK;
}

/* `spare` has room for the inputs and the outputs. */
static qrt_status rehearse(qrt_session *session, qrt_tensor **spare)
{
    const qrt_graph_info *info = ports_of(session);
    qrt_request request = request_of(session, spare, spare + info->input_count);
    for (size_t i = 0; i < info->input_count; i++)
        if (session->bound[i])
            request.inputs = session->bound;
    request.ignores_bad_data = request.inputs == spare;
    if (request.ignores_bad_data)
        QRT_TRY(make_zeros(session->plan->graph, spare));
    const qrt_conditions usual = request.conditions;
    qrt_conditions each[] = {usual, usual, usual};
    each[0].avoids_gpus = true;
    each[1].growth = LARGE_BATCH_GROWTH;
    for (size_t i = usual.named ? 2 : 0; i < QRT_COUNTOF(each); i++) {
        request.conditions = each[i];
        release_tensors(request.outputs, info->output_count);
        QRT_TRY(qrt_session_execute(session, &request));
    }
    return QRT_OK;
}

qrt_status qrt_session_warm_up(qrt_session *session)
{
    QRT_REQUIRE(session);
    QRT_TRY(follow(session));
    const size_t count = ports_of(session)->input_count + ports_of(session)->output_count;
    qrt_tensor **spare = qrt_calloc(count, sizeof(qrt_tensor *));
    if (!spare)
        return QRT_ERR_MEMORY;
    const qrt_status status = rehearse(session, spare);
    release_tensors(spare, count);
    free(spare);
    return status;
}

qrt_status qrt_session_place(qrt_session *session, const char *pattern, const char *device)
{
    QRT_REQUIRE(session);
    QRT_REQUIRE(pattern);
    QRT_REQUIRE(device);
    qrt_device *target = NULL;
    if (strcmp(device, "auto") != 0)
        QRT_TRY(qrt_context_device(session->stream->context, device, &target));
    qrt_pin *pin = qrt_malloc(1, sizeof *pin + strlen(pattern) + 1), **link = &session->pins;
    if (!pin)
        return QRT_ERR_MEMORY;
    if (!apply_pin(session->plan, pattern, target)) {
        free(pin);
        return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "no node's name matches"), pattern);
    }
    *pin = (qrt_pin){.device = target};
    memcpy(pin->pattern, pattern, strlen(pattern) + 1);
    while (*link) {
        qrt_pin *earlier = *link;
        const bool replaced = strcmp(earlier->pattern, pattern) == 0;
        if (replaced) {
            *link = earlier->next;
            free(earlier);
        } else {
            link = &earlier->next;
        }
    }
    *link = pin;
    return QRT_OK;
}

qrt_status qrt_session_time_nodes(qrt_session *session, bool enabled)
{
    QRT_REQUIRE(session);
    session->times_nodes = enabled;
    for (const qrt_value *value = session->plan->order; enabled && *value; value++)
        session->plan->steps[*value].seconds = 0;
    return QRT_OK;
}

qrt_status qrt_session_describe_node(const qrt_session *session, qrt_value node, qrt_node_run *out)
{
    QRT_REQUIRE(session);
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
