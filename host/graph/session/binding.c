/* Inputs and outputs by name. */
#include "core/text.h"
#include "graph/session/session.h"
#include "io/errors.h"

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
    QRT_CLAIM_SESSION(session);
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
    QRT_CLAIM_SESSION(session);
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
    QRT_CLAIM_SESSION(session);
    QRT_CLAIM_STREAM(session->stream);
    const qrt_graph_info *info = qrt_session_ports(session);
    qrt_release_tensors(session->latest, info->output_count);
    return qrt_session_call(session, session->bound, info->input_count, session->latest,
                            info->output_count);
}

qrt_status qrt_session_output(const qrt_session *session, const char *name, const qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_CLAIM_SESSION(session);
    size_t index = 0;
    if (name)
        QRT_TRY(find_port(session->plan->graph, false, name, &index));
    *out = session->latest[index];
    return *out ? QRT_OK : qrt_fail(QRT_ERR_ARGUMENT, "the session's latest run gave no outputs");
}
