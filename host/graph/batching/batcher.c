/* Sorts requests into runs. A run that fails is bisected, until the failing request is alone. */
#include "core/process.h"
#include "graph/batching/joining.h"
#include "graph/session/session.h"
#include "runtime/health.h"

#include <qrt/batcher.h>

#include <stdio.h>
#include <string.h>

#define WARM_UP_SECONDS 0.25

struct qrt_batcher {
    qrt_session *session;
    qrt_batcher_params params;
    qrt_model *model; /* The model that `proof` describes. */
    qrt_proof proof;
    bool has_inexact_op, avoids_padding;
    qrt_tensor *ports[]; /* The inputs of a joined run, and then the outputs of any run. */
};

static bool may_be_inexact(const qrt_graph *graph, const qrt_registry_row *row)
{
    for (size_t value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        if (node->op && strcmp(qrt_op_name(node->op), row->op) == 0 &&
            (!node->op->dtypes || qrt_dtype_in(row->dtype, node->op->dtypes)))
            return true;
    }
    return false;
}

/* Takes up the session's newest model, and keeps it until the next call. */
static qrt_status catch_up(qrt_batcher *batcher)
{
    QRT_TRY(qrt_session_catch_up(batcher->session));
    const qrt_model *model = batcher->session->plan->model;
    if (model == batcher->model)
        return QRT_OK;
    qrt_model_release(batcher->model);
    batcher->model = NULL;
    qrt_proof_clear(&batcher->proof);
    QRT_TRY(qrt_prove_independence(model, &batcher->proof));
    batcher->model = qrt_model_retain(model);
    batcher->has_inexact_op = false;
    qrt_registry_row row;
    for (size_t i = 0; qrt_registry_get(i, &row); i++)
        batcher->has_inexact_op |= row.inexact && may_be_inexact(model->graph, &row);
    return QRT_OK;
}

qrt_status qrt_batcher_create(qrt_session *session, const qrt_batcher_params *params,
                              qrt_batcher **out)
{
    QRT_CLEAR_OUT(out);
    QRT_CLAIM_SESSION(session);
    qrt_batcher_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_within("max_batch", p.max_batch, 0, INT32_MAX));
    p.max_batch = p.max_batch ? p.max_batch : QRT_DEFAULT_MAX_BATCH;
    const qrt_graph_info *info = qrt_session_ports(session);
    qrt_batcher *batcher = qrt_calloc(
        1, sizeof *batcher + (info->input_count + info->output_count) * sizeof(qrt_tensor *));
    if (!batcher)
        return QRT_ERR_MEMORY;
    batcher->session = session;
    batcher->params = p;
    const qrt_status status = catch_up(batcher);
    if (status == QRT_OK)
        *out = batcher;
    else
        qrt_batcher_release(batcher);
    return status;
}

void qrt_batcher_release(qrt_batcher *batcher)
{
    if (!batcher)
        return;
    qrt_model_release(batcher->model);
    qrt_proof_clear(&batcher->proof);
    free(batcher);
}

static bool names_opencl(const qrt_stream *stream)
{
    return stream->device && !qrt_device_is_host(stream->device);
}

const char *qrt_batcher_obstacle(const qrt_batcher *batcher)
{
    if (!batcher || !batcher->model)
        return "there is no proof";
    if (batcher->proof.obstacle[0])
        return batcher->proof.obstacle;
    const qrt_session *session = batcher->session;
    if (batcher->has_inexact_op && (names_opencl(session->stream) || session->pins ||
                                    (session->stream->allows_inexact && !session->stream->device)))
        return "float layers on OpenCL may round otherwise in another batch";
    return NULL;
}

qrt_status qrt_batcher_warm_up(qrt_batcher *batcher)
{
    QRT_REQUIRE(batcher);
    QRT_CLAIM_SESSION(batcher->session);
    QRT_CLAIM_STREAM(batcher->session->stream);
    QRT_TRY(catch_up(batcher));
    const qrt_graph *graph = batcher->model->graph;
    int64_t *sizes = qrt_malloc(graph->info.size_count + 1, sizeof *sizes);
    if (!sizes)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < graph->info.size_count; i++)
        sizes[i] = graph->examples[i];
    double begun = qrt_seconds();
    const qrt_status status = qrt_session_rehearse(batcher->session, NULL, sizes);
    const qrt_proof *proof = &batcher->proof;
    /* A larger batch may break a condition or the memory limit, and is then not run joined. */
    for (bool grows = status == QRT_OK && !qrt_batcher_obstacle(batcher);
         grows && qrt_seconds() - begun < WARM_UP_SECONDS &&
         sizes[proof->batch] < batcher->params.max_batch;) {
        for (size_t i = 0; i < graph->info.size_count; i++)
            sizes[i] *= proof->size_roles[i] == QRT_KEPT_SIZE ? 1 : 2;
        begun = qrt_seconds();
        grows = qrt_session_rehearse(batcher->session, NULL, sizes) == QRT_OK;
    }
    free(sizes);
    return status;
}

static qrt_status execute_on(qrt_session *session, qrt_device *device, qrt_tensor *const *inputs,
                             qrt_tensor **outputs)
{
    qrt_device *const named = session->stream->device;
    session->stream->device = device;
    const qrt_request request = qrt_session_request(session, inputs, outputs);
    const qrt_status status = qrt_session_execute(session, &request);
    session->stream->device = named;
    return status;
}

static qrt_status execute(const qrt_batcher *batcher, qrt_tensor *const *inputs,
                          qrt_tensor **outputs)
{
    qrt_session *session = batcher->session;
    qrt_context *context = session->stream->context;
    qrt_device *const named = session->stream->device, *const cpu = context->devices[QRT_CPU_INDEX];
    if (!batcher->params.cpu_takes_over || !names_opencl(session->stream))
        return execute_on(session, named, inputs, outputs);
    if (context->failed[named->index])
        return execute_on(session, cpu, inputs, outputs);
    const qrt_status status = execute_on(session, named, inputs, outputs);
    if (!qrt_is_fault(status))
        return status;
    char message[QRT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", qrt_last_error());
    QRT_TRY(execute_on(session, cpu, inputs, outputs));
    qrt_report_fallback(context, named, qrt_fail(status, "%s", message));
    return QRT_OK;
}

typedef struct call {
    qrt_batcher *batcher;
    const qrt_graph_info *info;
    qrt_reply_handler handler;
    void *user;
} call;

static void run_alone(const call *c, size_t request, qrt_tensor *const *inputs)
{
    qrt_tensor **outputs = c->batcher->ports + c->info->input_count;
    const qrt_status status = execute(c->batcher, inputs, outputs);
    char message[QRT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", status == QRT_OK ? "" : qrt_last_error());
    c->handler(c->user,
               &(qrt_reply){request, status, message, status == QRT_OK ? outputs : NULL, 1, 0});
    qrt_release_tensors(outputs, c->info->output_count);
}

static qrt_status compute_parts(const call *c, const qrt_joint *joint, qrt_tensor **parts)
{
    qrt_tensor **inputs = c->batcher->ports, **outputs = inputs + c->info->input_count;
    for (size_t i = 0; i < c->info->input_count; i++)
        QRT_TRY(qrt_join_input(joint, i, &inputs[i]));
    QRT_TRY(execute(c->batcher, inputs, outputs));
    /* The proof relies on the session to clear the padding, which it does only on the host. */
    if (qrt_is_padded(joint) && !c->batcher->session->plan->tokens.first_to_skip) {
        c->batcher->avoids_padding = true;
        return qrt_fail(QRT_ERR_UNSUPPORTED, "the padding was not skipped");
    }
    for (size_t i = 0; i < c->info->output_count; i++)
        QRT_TRY(qrt_split_output(joint, i, outputs[i], parts + i, c->info->output_count));
    return QRT_OK;
}

/* Replies only if it succeeds. */
static bool try_joined(const call *c, const qrt_member *members, size_t count)
{
    const size_t outputs = c->info->output_count;
    qrt_tensor **parts = (qrt_tensor **)qrt_calloc(count * outputs, sizeof(qrt_tensor *));
    if (!parts)
        return false;
    const qrt_joint joint = {c->batcher->model->graph, &c->batcher->proof, members, count};
    const bool succeeded = compute_parts(c, &joint, parts) == QRT_OK;
    qrt_release_tensors(c->batcher->ports, c->info->input_count + outputs);
    for (size_t i = 0; succeeded && i < count; i++)
        c->handler(c->user,
                   &(qrt_reply){members[i].request, QRT_OK, "", parts + i * outputs, count, i});
    qrt_release_tensors(parts, count * outputs);
    free((void *)parts);
    return succeeded;
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the count.
static void run_members(const call *c, const qrt_member *members, size_t count)
{
    if (count == 1) {
        run_alone(c, members->request, members->inputs);
    } else if (!try_joined(c, members, count)) {
        run_members(c, members, count / 2);
        run_members(c, members + count / 2, count - count / 2);
    }
}

/* Moves the members that can share a run with the first to just behind it, and counts them all.
 * The others keep their order, so that the oldest request is always in the next run. */
static size_t gather_run(const qrt_batcher *batcher, qrt_member *members, size_t count)
{
    size_t taken = 1;
    int64_t room = batcher->params.max_batch - members->samples;
    for (size_t i = 1; members->samples && i < count; i++) {
        const qrt_member other = members[i];
        if (!other.samples || other.samples > room ||
            !qrt_can_join(batcher->model->graph, &batcher->proof, members, &other))
            continue;
        memmove(members + taken + 1, members + taken, (i - taken) * sizeof other);
        members[taken++] = other;
        room -= other.samples;
    }
    return taken;
}

qrt_status qrt_batcher_run(qrt_batcher *batcher, qrt_tensor *const *inputs, size_t request_count,
                           qrt_reply_handler handler, void *user)
{
    QRT_REQUIRE(batcher);
    QRT_REQUIRE(inputs);
    QRT_REQUIRE(handler);
    QRT_CLAIM_SESSION(batcher->session);
    QRT_CLAIM_STREAM(batcher->session->stream);
    QRT_TRY(catch_up(batcher));
    const qrt_graph *graph = batcher->model->graph;
    const call c = {batcher, &graph->info, handler, user};
    const size_t size_count = graph->info.size_count;
    batcher->proof.pads &= !batcher->avoids_padding;
    qrt_member *members =
        request_count > 1 && !qrt_batcher_obstacle(batcher)
            ? qrt_malloc(request_count, sizeof *members + size_count * sizeof(int64_t))
            : NULL;
    if (!members) {
        for (size_t i = 0; i < request_count; i++)
            run_alone(&c, i, inputs + i * graph->info.input_count);
        return QRT_OK;
    }
    int64_t *sizes = (int64_t *)(members + request_count);
    for (size_t i = 0; i < request_count; i++) {
        members[i] =
            (qrt_member){i, inputs + i * graph->info.input_count, sizes + i * size_count, 0};
        qrt_examine_request(graph, &batcher->proof, &members[i]);
    }
    for (size_t done = 0, count; done < request_count; done += count) {
        count = gather_run(batcher, members + done, request_count - done);
        run_members(&c, members + done, count);
    }
    free(members);
    return QRT_OK;
}

qrt_status qrt_model_fixed_shape(const qrt_model *model, qrt_value value,
                                 int64_t shape[QRT_MAX_RANK])
{
    QRT_REQUIRE(model);
    QRT_REQUIRE(shape);
    QRT_TRY(qrt_check_within("the value", value, 1, (int64_t)model->graph->info.node_count));
    qrt_shapes shapes = {0};
    const qrt_status status = qrt_shapes_infer(model->graph, NULL, &shapes);
    for (int i = 0; status == QRT_OK && i < shapes.of[value].rank; i++)
        if (!qrt_length_as_number(&shapes.lengths, shapes.of[value].lengths[i], &shape[i]))
            shape[i] = -1;
    qrt_shapes_clear(&shapes);
    return status;
}
