/* Runs a model wherever its requests may go, before they come. */
#include "graph/session/session.h"

#include <string.h>

/* The batches that a warm-up readies a GPU for are this many times its own. */
#define LARGE_BATCH_GROWTH 4096

typedef struct rehearsal {
    qrt_session *session;
    const qrt_graph *graph;
    qrt_tensor *const *given; /* The bound inputs, or NULL. */
    const int64_t *usual;     /* The sizes, where no inputs are bound. */
    qrt_tensor **zeros, **outputs;
    /* The sizes that shape the zero inputs: only along their first axes, if inputs are bound. */
    int64_t *sizes;
} rehearsal;

static qrt_status make_zeros(const rehearsal *r)
{
    const qrt_graph_info *info = &r->graph->info;
    qrt_release_tensors(r->zeros, info->input_count);
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_node *input = r->graph->nodes[info->inputs[i].value];
        qrt_form form = r->given ? r->given[i]->info : *input->info.form;
        int64_t shape[QRT_MAX_RANK] = {0};
        QRT_TRY(qrt_sizes_evaluate(&input->sizes, r->sizes, shape));
        memcpy(form.shape, shape, r->given ? sizeof *shape : sizeof shape);
        QRT_TRY(qrt_form_row_major(&form));
        QRT_TRY(qrt_tensor_alloc(NULL, &form, &r->zeros[i]));
        memset(r->zeros[i]->info.data, 0, qrt_form_bytes(&form));
    }
    return QRT_OK;
}

static qrt_status run(const rehearsal *r, qrt_tensor *const *inputs, bool avoids_gpus,
                      double growth)
{
    qrt_release_tensors(r->outputs, r->graph->info.output_count);
    qrt_request request = qrt_session_request(r->session, inputs, r->outputs);
    request.ignores_bad_data = inputs == r->zeros;
    request.is_warm_up = true;
    request.conditions.avoids_gpus = avoids_gpus;
    request.conditions.growth = growth;
    return qrt_session_execute(r->session, &request);
}

static bool halve(int64_t *sizes, size_t count)
{
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        changed |= sizes[i] > 1;
        sizes[i] -= sizes[i] > 1 ? sizes[i] / 2 : 0;
    }
    return changed;
}

/* Smaller batches choose other kernels, which pack the weights in their own ways. */
static qrt_status run_smaller_batches(const rehearsal *r, bool avoids_gpus)
{
    const size_t count = r->graph->info.size_count;
    memcpy(r->sizes, r->session->plan->sizes, count * sizeof *r->sizes);
    while (halve(r->sizes, count)) {
        qrt_status status = make_zeros(r);
        if (status == QRT_OK)
            status = run(r, r->zeros, avoids_gpus, 1);
        if (status != QRT_ERR_ARGUMENT) /* The model need not take every shape. */
            QRT_TRY(status);
    }
    return QRT_OK;
}

static qrt_status run_usual_batch(const rehearsal *r, bool avoids_gpus, double growth)
{
    for (size_t i = 0; i < r->graph->info.size_count; i++)
        r->sizes[i] = r->usual[i];
    if (!r->given)
        QRT_TRY(make_zeros(r));
    return run(r, r->given ? r->given : r->zeros, avoids_gpus, growth);
}

static qrt_status rehearse(const rehearsal *r)
{
    const bool chooses = !r->session->stream->device;
    if (chooses)
        r->session->plan->context->has_warmed_up = true;
    QRT_TRY(run_usual_batch(r, chooses, 1));
    QRT_TRY(run_smaller_batches(r, chooses));
    if (chooses)
        QRT_TRY(run_usual_batch(r, false, LARGE_BATCH_GROWTH));
    return run_usual_batch(r, false, 1);
}

qrt_status qrt_session_rehearse(qrt_session *session, qrt_tensor *const *given,
                                const int64_t *sizes)
{
    const qrt_graph_info *info = qrt_session_ports(session);
    const size_t count = info->input_count + info->output_count;
    rehearsal r = {
        .session = session, .graph = session->plan->graph, .given = given, .usual = sizes};
    r.sizes = qrt_calloc(1, info->size_count * sizeof *r.sizes + count * sizeof(qrt_tensor *));
    if (!r.sizes)
        return QRT_ERR_MEMORY;
    r.zeros = (qrt_tensor **)(r.sizes + info->size_count);
    r.outputs = r.zeros + info->input_count;
    session->stream->has_worked = session->stream->has_warmed_up = true;
    const qrt_status status = rehearse(&r);
    qrt_release_tensors(r.zeros, count);
    free(r.sizes);
    return status;
}

qrt_status qrt_session_warm_up(qrt_session *session)
{
    QRT_CLAIM_SESSION(session);
    QRT_CLAIM_STREAM(session->stream);
    QRT_TRY(qrt_session_catch_up(session));
    qrt_tensor *const *given = NULL;
    for (size_t i = 0; i < qrt_session_ports(session)->input_count; i++)
        if (session->bound[i])
            given = session->bound;
    return qrt_session_rehearse(session, given, session->plan->graph->examples);
}
