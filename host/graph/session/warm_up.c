/* Runs a model wherever its requests may go, before they come. */
#include "graph/session/session.h"

#include <string.h>

/* The batches that a warm-up readies a GPU for are this many times its own. */
#define LARGE_BATCH_GROWTH 4096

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
    const qrt_graph_info *info = qrt_session_ports(session);
    qrt_request request = qrt_session_request(session, spare, spare + info->input_count);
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
        qrt_release_tensors(request.outputs, info->output_count);
        QRT_TRY(qrt_session_execute(session, &request));
    }
    return QRT_OK;
}

qrt_status qrt_session_warm_up(qrt_session *session)
{
    QRT_REQUIRE(session);
    QRT_TRY(qrt_session_catch_up(session));
    const size_t count =
        qrt_session_ports(session)->input_count + qrt_session_ports(session)->output_count;
    qrt_tensor **spare = qrt_calloc(count, sizeof(qrt_tensor *));
    if (!spare)
        return QRT_ERR_MEMORY;
    const qrt_status status = rehearse(session, spare);
    qrt_release_tensors(spare, count);
    free(spare);
    return status;
}
