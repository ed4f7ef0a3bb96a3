/* Checks a model on each device, then times it as a whole and node by node. */
#include "qbench/model.h"

#include "common/cli.h"
#include "model_inputs/text.h"
#include "qbench/samples.h"

#include <stdlib.h>

static size_t output_count(const model_bench *b)
{
    return qrt_graph_describe(b->graph)->output_count;
}

qrt_session *open_session(const model_bench *b, const char *device)
{
    qrt_stream *stream = cli_open_stream(b->context, device);
    qrt_session *session = NULL;
    cli_check(qrt_session_create(b->model, stream, &session));
    qrt_stream_release(stream);
    return session;
}

double call_model(const model_bench *b, qrt_session *session, qrt_tensor *const *inputs,
                  qrt_tensor **kept)
{
    const size_t count = output_count(b);
    qrt_tensor **outputs = kept ? kept : (qrt_tensor **)cli_calloc(count, sizeof(void *));
    const double begin = cli_seconds();
    const qrt_status status = qrt_session_call(session, inputs, b->plan.count, outputs, count);
    const double seconds = cli_seconds() - begin;
    cli_check(status);
    if (!kept)
        release_tensors(outputs, count);
    return seconds;
}

/* The same request every time. Use release_tensors(). */
static qrt_tensor **first_answer(const model_bench *b, qrt_session *session, double *seconds)
{
    qrt_tensor **inputs = generate_inputs(&b->plan, &(case_rng){(uint64_t)b->command->seed});
    qrt_tensor **outputs = (qrt_tensor **)cli_calloc(output_count(b), sizeof(void *));
    *seconds = call_model(b, session, inputs, outputs);
    release_tensors(inputs, b->plan.count);
    return outputs;
}

/* Float layers on OpenCL keep to an error bound, not to the bits. */
static bool ran_inexact(const model_bench *b, const qrt_node_run *runs)
{
    const qrt_node_info *node = NULL;
    for (qrt_value v = 1; (node = qrt_graph_node(b->graph, v)); v++)
        if ((node_is(node, "linear") || node_is(node, "conv2d")) &&
            qrt_graph_node(b->graph, node->inputs[1])->form->dtype == QRT_FLOAT32 &&
            strncmp(runs[v].placement.device, "opencl", strlen("opencl")) == 0)
            return true;
    return false;
}

static bool same_bits(const model_bench *b, qrt_tensor *const *got, qrt_tensor *const *wanted)
{
    for (size_t i = 0; i < output_count(b); i++) {
        const qrt_tensor_info *x = qrt_tensor_describe(got[i]), *y = qrt_tensor_describe(wanted[i]);
        if (memcmp(x->data, y->data, tensor_bytes(y)) != 0)
            return false;
    }
    return true;
}

/* `seconds` is NULL, or receives each node's time. */
static void describe_nodes(const model_bench *b, const qrt_session *session, qrt_node_run *runs,
                           samples *seconds)
{
    const qrt_node_info *node = NULL;
    for (qrt_value v = 1; (node = qrt_graph_node(b->graph, v)); v++) {
        if (is_source(node))
            continue;
        cli_check(qrt_session_describe_node(session, v, &runs[v]));
        if (seconds)
            samples_add(&seconds[v], runs[v].seconds);
    }
}

/* These runs are apart from the others, because they wait after each node. */
static void time_nodes(const model_bench *b, qrt_session *session, model_result *r)
{
    enum { MAX_RUNS = 101 };
    const size_t nodes = qrt_graph_describe(b->graph)->node_count;
    const int64_t calls = r->load.calls / r->load.clients;
    const int64_t runs = least_of(least_of(calls, most_of(calls / 4, 5)), MAX_RUNS);
    samples *seconds = cli_calloc(nodes + 1, sizeof *seconds);
    for (qrt_value v = 1; v <= nodes; v++)
        seconds[v] = samples_start(runs, 0);
    case_rng rng = {~(uint64_t)b->command->seed};
    qrt_tensor **inputs = generate_inputs(&b->plan, &rng);
    cli_check(qrt_stream_set_threads(qrt_session_stream(session), r->load.threads));
    call_model(b, session, inputs, NULL);
    for (int64_t i = 0; i < runs; i++) {
        renew_indices(&b->plan, &rng, inputs);
        cli_check(qrt_session_time_nodes(session, true));
        call_model(b, session, inputs, NULL);
        describe_nodes(b, session, r->nodes, seconds);
    }
    for (qrt_value v = 1; v <= nodes; v++)
        if (seconds[v].count)
            r->nodes[v].seconds = samples_finish(&seconds[v]);
        else
            free(seconds[v].seconds);
    free(seconds);
    release_tensors(inputs, b->plan.count);
}

static model_result measure_model(const model_bench *b, const char *device)
{
    const size_t values = qrt_graph_describe(b->graph)->node_count + 1;
    model_result r = {.device = device, .nodes = cli_calloc(values, sizeof *r.nodes)};
    qrt_session *session = open_session(b, device), *on_cpu = open_session(b, "cpu");
    qrt_tensor **got = first_answer(b, session, &r.first_call);
    qrt_tensor **wanted = first_answer(b, on_cpu, &(double){0});
    describe_nodes(b, session, r.nodes, NULL);
    if (!same_bits(b, got, wanted))
        r.agreement = ran_inexact(b, r.nodes) ? INEXACT : WRONG;
    release_tensors(wanted, output_count(b));
    release_tensors(got, output_count(b));
    qrt_session_release(on_cpu);
    if (r.agreement != WRONG) {
        r.load = measure_clients(b, device);
        time_nodes(b, session, &r);
    }
    qrt_session_release(session);
    return r;
}

/* "all" leaves out the oracle, which takes minutes over a batch of images. */
static size_t measure_devices(const model_bench *b, model_result *results)
{
    const bool all = strcmp(b->command->device, "all") == 0;
    size_t count = 0;
    const qrt_device_info *info = NULL;
    for (size_t i = 1; all && (info = qrt_device_describe(b->context, i)); i++)
        results[count++] = measure_model(b, info->name);
    results[count++] = measure_model(b, all ? "auto" : b->command->device);
    return count;
}

int bench_model(const command *c, qrt_context *context, FILE *out)
{
    model_bench b = {.command = c, .context = context, .load_seconds = -cli_seconds()};
    cli_check(qrt_model_load(c->model, &b.model));
    b.load_seconds += cli_seconds();
    b.graph = qrt_model_graph(b.model);
    b.plan = plan_inputs(b.graph, &c->inputs);

    model_result *results = cli_calloc(qrt_device_count(context), sizeof *results);
    const size_t count = measure_devices(&b, results);
    (c->json ? print_model_json : print_model_text)(out, &b, results, count);
    int status = CLI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (results[i].agreement == WRONG) {
            cli_note("the outputs on %s differ from those on cpu", results[i].device);
            status = CLI_FAILURE;
        }
        free(results[i].nodes);
    }
    free(results);
    input_plan_release(&b.plan);
    qrt_model_release(b.model);
    return status;
}
