/* Sweeps of faults over ops, table groups and models. */
#include "../unit/support_files.h"
#include "sweep.h"

#include <string.h>

static qrt_status unpack_table(const job *j, size_t i, qrt_table **table)
{
    return qrt_table_from_packed(j->packed[i], QRT_PARAMS(qrt_packed_params, .dtype = QRT_UINT8),
                                 table);
}

static qrt_status make_group(const job *j, qrt_op **group)
{
    qrt_table *tables[TABLES] = {0};
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < TABLES; i++)
        THEN(unpack_table(j, i, &tables[i]));
    THEN(qrt_table_group_create(tables, TABLES,
                                QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), group));
    for (size_t i = 0; i < TABLES; i++)
        qrt_table_release(tables[i]);
    return status;
}

/* Two ops with no wait between them, and a copy of the result. */
static qrt_status run_chain(const job *j, void *result)
{
    qrt_stream *s = NULL;
    qrt_op *group = NULL, *quantize = NULL;
    qrt_tensor *sums = NULL, *codes = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(make_group(j, &group));
    THEN(qrt_quantize_create(QRT_UINT8, &(qrt_qparams){.scale = 4, .zero_point = 128}, &quantize));
    THEN(qrt_op_enqueue(s, group, j->batch, 2, &sums));
    THEN(qrt_op_enqueue(s, quantize, &sums, 1, &codes));
    THEN(qrt_tensor_read(s, codes, result, sizeof(uint8_t[BATCH][WIDTH])));
    qrt_tensor_release(codes);
    qrt_tensor_release(sums);
    qrt_op_release(quantize);
    qrt_op_release(group);
    qrt_stream_release(s);
    return status;
}

/* One request into the caller's memory. */
static qrt_status serve_group(const job *j, qrt_context *context, bool warms_up, void *result)
{
    qrt_stream *s = NULL;
    qrt_op *group = NULL;
    qrt_tensor *sums = NULL;
    qrt_status status = qrt_stream_create(context, j->device, &s);
    THEN(make_group(j, &group));
    if (warms_up)
        THEN(qrt_op_warm_up(s, group, j->batch, 2));
    THEN(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2,
                                    .shape = (const int64_t[]){BATCH, WIDTH}),
                         result, &sums));
    THEN(qrt_op_run(s, group, j->batch, 2, &sums));
    qrt_tensor_release(sums);
    qrt_op_release(group);
    qrt_stream_release(s);
    return status;
}

static qrt_status run_group(const job *j, void *result)
{
    return serve_group(j, j->context, false, result);
}

static qrt_status run_warm_group(const job *j, void *result)
{
    return serve_group(j, j->context, true, result);
}

/* With devices of its own, so that it creates their contexts and builds their programs. */
static qrt_status run_from_scratch(const job *j, void *result)
{
    qrt_context *context = context_with_gpus(1);
    const qrt_status status = serve_group(j, context, false, result);
    qrt_context_release(context);
    return status;
}

/* Replaces `*table` with `*next`, the result of a call that gave `status`. */
static qrt_status advance(qrt_status status, qrt_table **table, qrt_table *const *next)
{
    if (status == QRT_OK) {
        qrt_table_release(*table);
        *table = *next;
    }
    return status;
}

/* A trainer changes, adds and removes keys, and a server gets that through a file. */
static qrt_status run_updates(const job *j, void *result)
{
    int64_t all[ROWS], some[] = {5, ROWS + 1, 9, ROWS + 2};
    for (int64_t i = 0; i < ROWS; i++)
        all[i] = ROWS - i;
    qrt_stream *s = NULL;
    qrt_table *served = NULL, *trained = NULL, *next = NULL;
    qrt_tensor *keys = NULL, *ids = NULL, *removed = NULL, *rows = NULL;
    qrt_delta *made = NULL, *read = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(qrt_tensor_wrap_vector(QRT_INT64, all, ROWS, &keys));
    THEN(qrt_tensor_wrap_vector(QRT_INT64, some, LENGTH(some), &ids));
    THEN(qrt_tensor_wrap_vector(QRT_INT64, all + ROWS - 5, 2, &removed));
    THEN(unpack_table(j, 0, &served));
    THEN(advance(
        qrt_table_with_lookup(
            served, QRT_PARAMS(qrt_lookup_params, .keys = keys, .default_row = &all[1]), &next),
        &served, &next));
    THEN(qrt_embedding(s, served, ids, &rows));
    THEN(qrt_table_without_keys(served, removed, &trained));
    THEN(advance(qrt_table_with_rows(s, trained, ids, rows, &next), &trained, &next));
    THEN(qrt_delta_between(served, trained, NULL, &made));
    THEN(qrt_delta_save(made, "delta"));
    THEN(qrt_delta_load("delta", &read));
    THEN(advance(qrt_table_apply(served, read, &next), &served, &next));
    THEN(qrt_embedding(s, served, ids, &rows));
    THEN(qrt_tensor_read(s, rows, result, sizeof(float[LENGTH(some)][GROUP_DIM])));
    qrt_delta_release(read);
    qrt_delta_release(made);
    qrt_table_release(trained);
    qrt_table_release(served);
    qrt_tensor_release(rows);
    qrt_tensor_release(removed);
    qrt_tensor_release(ids);
    qrt_tensor_release(keys);
    qrt_stream_release(s);
    return status;
}

/* Tables and tensors of 2 MiB and more are mapped. */
static qrt_status run_large(const job *j, void *result)
{
    static const int64_t shape[] = {1024, 512};
    qrt_stream *s = NULL;
    qrt_table *table = NULL;
    qrt_tensor *weights = NULL, *rows = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2, .shape = shape), &weights));
    if (weights)
        memset(qrt_tensor_describe(weights)->data, 0x3F, bytes_of(weights));
    THEN(
        qrt_table_quantize(s, weights, QRT_PARAMS(qrt_table_params, .dtype = QRT_FLOAT32), &table));
    THEN(qrt_table_dequantize(s, table, &rows));
    if (rows)
        memcpy(result, qrt_tensor_describe(rows)->data, RESULT_BYTES);
    qrt_tensor_release(rows);
    qrt_tensor_release(weights);
    qrt_table_release(table);
    qrt_stream_release(s);
    return status;
}

static qrt_status add_node(qrt_graph *graph, qrt_node_params params, qrt_value *value)
{
    params.size = sizeof params;
    return qrt_graph_add_node(graph, &params, value);
}

/* Bags, as codes, and back. */
static qrt_status make_model(const job *j, qrt_model **model)
{
    static const char *const names[TABLES] = {"first", "second", "third"};
    qrt_graph *graph = NULL;
    qrt_value inputs[3 + TABLES] = {0}, sums = 0, codes = 0, values = 0;
    qrt_status status = qrt_graph_create(&graph);
    THEN(qrt_graph_add_size(graph, "batch", 2));
    THEN(qrt_graph_add_size(graph, "lookups", 9));
    THEN(qrt_graph_add_input(graph, "indices", QRT_INT32, "lookups", &inputs[0]));
    THEN(qrt_graph_add_input(graph, "lengths", QRT_INT32, "3 * batch", &inputs[1]));
    for (size_t i = 0; i < TABLES; i++) {
        qrt_table *table = NULL;
        THEN(unpack_table(j, i, &table));
        THEN(qrt_graph_add_table(graph, names[i], table, &inputs[3 + i]));
        qrt_table_release(table);
    }
    THEN(add_node(graph,
                  (qrt_node_params){.op = "embedding_bag",
                                    .inputs = inputs,
                                    .input_count = LENGTH(inputs),
                                    .attributes = "{\"mode\": \"sum\", \"bounds\": \"lengths\"}"},
                  &sums));
    THEN(add_node(graph,
                  (qrt_node_params){.op = "quantize",
                                    .inputs = &sums,
                                    .input_count = 1,
                                    .dtype = QRT_UINT8,
                                    .scale = 4,
                                    .zero_point = 128},
                  &codes));
    THEN(add_node(graph, (qrt_node_params){.op = "dequantize", .inputs = &codes, .input_count = 1},
                  &values));
    THEN(qrt_graph_add_output(graph, "values", values));
    THEN(qrt_model_create(graph, model));
    qrt_graph_release(graph);
    return status;
}

static qrt_status call_session(const job *j, qrt_session *session, void *result)
{
    qrt_tensor *values = NULL;
    const qrt_status status = qrt_session_call(session, j->batch, 2, &values, 1);
    if (values)
        memcpy(result, qrt_tensor_describe(values)->data, RESULT_BYTES);
    qrt_tensor_release(values);
    return status;
}

/* Takes over `*model`, which is made or not according to `status`. */
static qrt_status serve_model(const job *j, qrt_status status, qrt_model **model, void *result)
{
    qrt_stream *s = NULL;
    qrt_session *session = NULL;
    THEN(qrt_stream_create(j->context, j->device, &s));
    THEN(qrt_session_create(*model, s, &session));
    THEN(call_session(j, session, result));
    qrt_session_release(session);
    qrt_stream_release(s);
    qrt_model_release(*model);
    return status;
}

static qrt_status run_new_model(const job *j, void *result)
{
    qrt_model *model = NULL;
    return serve_model(j, make_model(j, &model), &model, result);
}

static qrt_status run_saved_model(const job *j, void *result)
{
    qrt_model *model = NULL;
    return serve_model(j, qrt_model_load("model.qrt", &model), &model, result);
}

static qrt_status run_swapped_model(const job *j, void *result)
{
    qrt_model *models[2] = {0};
    qrt_table *table = NULL;
    qrt_live_model *live = NULL;
    qrt_stream *s = NULL;
    qrt_session *session = NULL;
    qrt_status status = make_model(j, &models[0]);
    THEN(qrt_live_model_create(models[0], &live));
    THEN(qrt_stream_create(j->context, j->device, &s));
    THEN(qrt_session_follow(live, s, &session));
    THEN(qrt_session_warm_up(session));
    THEN(unpack_table(j, 1, &table));
    THEN(qrt_model_with_table(models[0], "first", table, &models[1]));
    THEN(qrt_live_model_swap(live, models[1]));
    THEN(call_session(j, session, result));
    qrt_session_release(session);
    qrt_stream_release(s);
    qrt_live_model_release(live);
    qrt_table_release(table);
    qrt_model_release(models[1]);
    qrt_model_release(models[0]);
    return status;
}

/* With exclusions, so that a device takes every step. */
static qrt_status run_search(const job *j, void *result)
{
    enum { K = 3 };
    static float x[GROUP_DIM] = {1, -2, 3};
    static int32_t seen[] = {5, 9};
    qrt_stream *s = NULL;
    qrt_table *table = NULL;
    qrt_tensor *queries = NULL, *exclude = NULL, *scores = NULL, *ids = NULL;
    qrt_status status = qrt_stream_create(j->context, j->device, &s);
    THEN(unpack_table(j, 0, &table));
    THEN(qrt_tensor_wrap_vector(QRT_FLOAT32, x, GROUP_DIM, &queries));
    THEN(qrt_tensor_wrap_vector(QRT_INT32, seen, LENGTH(seen), &exclude));
    THEN(qrt_search(s, table, queries, K, exclude, NULL, &scores, &ids));
    THEN(qrt_tensor_read(s, ids, result, sizeof(int64_t[K])));
    qrt_tensor *const made[] = {queries, exclude, scores, ids};
    for (size_t i = 0; i < LENGTH(made); i++)
        qrt_tensor_release(made[i]);
    qrt_table_release(table);
    qrt_stream_release(s);
    return status;
}

static void a_search(void **state)
{
    (void)state;
    sweep_job(run_search, "cpu", QRT_DEFAULT_BUDGET);
    sweep_job(run_search, "opencl:0", QRT_DEFAULT_BUDGET);
}

static void a_model_on_each_device(void **state)
{
    (void)state;
    sweep_job(run_new_model, "opencl:0", QRT_DEFAULT_BUDGET);
    sweep_job(run_new_model, "auto", (uint64_t)ROWS * GROUP_ROW_BYTES);
}

static void a_model_from_a_file(void **state)
{
    const job j = make_job(run_saved_model, NULL, "cpu");
    qrt_model *model = NULL;
    assert_int_equal(enter_scratch(state), 0);
    assert_succeeds(make_model(&j, &model));
    assert_succeeds(qrt_model_save(model, "model.qrt"));
    qrt_model_release(model);
    sweep_job(run_saved_model, "cpu", QRT_DEFAULT_BUDGET);
    assert_int_equal(leave_scratch(state), 0);
    *state = NULL;
}

static void updates_and_a_delta(void **state)
{
    assert_int_equal(enter_scratch(state), 0);
    sweep_job(run_updates, "opencl:0", QRT_DEFAULT_BUDGET);
    assert_int_equal(leave_scratch(state), 0);
    *state = NULL;
}

static void a_model_that_is_warmed_up_and_swapped(void **state)
{
    (void)state;
    sweep_job(run_swapped_model, "cpu", QRT_DEFAULT_BUDGET);
    sweep_job(run_swapped_model, "auto", QRT_DEFAULT_BUDGET);
}

static void a_chain_under_auto(void **state)
{
    (void)state;
    sweep_job(run_chain, "auto", QRT_DEFAULT_BUDGET);
}

static void a_chain_on_a_named_device(void **state)
{
    (void)state;
    sweep_job(run_chain, "opencl:0", QRT_DEFAULT_BUDGET);
}

static void a_warm_up_and_a_request(void **state)
{
    (void)state;
    sweep_job(run_warm_group, "cpu", QRT_DEFAULT_BUDGET);
    sweep_job(run_warm_group, "auto", QRT_DEFAULT_BUDGET);
}

static void a_group_on_two_devices_and_the_cpu(void **state)
{
    (void)state;
    sweep_job(run_group, "auto", (uint64_t)ROWS * GROUP_ROW_BYTES);
}

static void mapped_memory(void **state)
{
    (void)state;
    qrt_context *context = context_with_gpus(0);
    const job j = make_job(run_large, context, "cpu");
    for (int for_good = 0; for_good < 2; for_good++)
        assert_true(sweep(&j, (injection){.only = "alloc by mmap", .for_good = for_good}) >= 3);
    qrt_context_release(context);
}

static void contexts_and_programs(void **state)
{
    (void)state;
    static const char *const calls[] = {"clCreateContext", "clCreateProgram", "clBuildProgram"};
    for (size_t i = 0; i < 2 * LENGTH(calls); i++) {
        const job j = make_job(run_from_scratch, NULL, i % 2 ? "auto" : "opencl:0");
        const injection kind = {.only = calls[i / 2], .for_good = i % 2, .breaks_device = true};
        assert_true(sweep(&j, kind) >= 1);
    }
}

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest from_scratch[] = {SWEEP(contexts_and_programs)};
    const struct CMUnitTest tests[] = {
        SWEEP(a_chain_under_auto),
        SWEEP(a_chain_on_a_named_device),
        SWEEP(a_warm_up_and_a_request),
        SWEEP(a_group_on_two_devices_and_the_cpu),
        SWEEP(mapped_memory),
        SWEEP(a_model_on_each_device),
        SWEEP(a_model_from_a_file),
        SWEEP(a_model_that_is_warmed_up_and_swapped),
        SWEEP(a_search),
        SWEEP(updates_and_a_delta),
    };
    const int failures = cmocka_run_group_tests(from_scratch, NULL, NULL);
    return failures + run_keeping_devices(tests);
}
