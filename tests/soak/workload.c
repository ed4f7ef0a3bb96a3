#include "workload.h"

#include "common/cli.h"

#include <stdlib.h>

enum { MODEL_TABLES = 3, MODEL_ROWS = 500, GROUP_TABLES = 8, GROUP_ROWS = 8000 };
enum { DIM = 24, DEVICE_ROW_BYTES = 32, OUTPUTS = 16, MEAN_BAG = 6, CHANGE_PERIOD = 32 };

const uint64_t table_budget = (uint64_t)(3 * GROUP_ROWS + 16 * MODEL_ROWS) * DEVICE_ROW_BYTES;

static const int64_t batch_sizes[BATCHES] = {1, 3, 16, 64, 200};

static uint32_t next(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33);
}

static qrt_tensor *new_tensor(qrt_dtype dtype, int rank, const int64_t *shape,
                              const qrt_qparams *qparams)
{
    qrt_tensor *tensor;
    cli_check(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = rank,
                                           .shape = shape, .qparams = qparams),
                                &tensor));
    return tensor;
}

static qrt_tensor *random_codes(uint64_t seed, qrt_dtype dtype, int64_t rows, int64_t columns,
                                const qrt_qparams *qparams)
{
    qrt_tensor *codes = new_tensor(dtype, 2, (const int64_t[]){rows, columns}, qparams);
    uint8_t *bytes = qrt_tensor_describe(codes)->data;
    for (int64_t i = 0; i < rows * columns; i++)
        bytes[i] = (uint8_t)next(&seed);
    return codes;
}

/* Each variant has rows of its own, one in every CHANGE_PERIOD. */
static qrt_table *make_table(uint64_t seed, int64_t rows, uint64_t variant)
{
    qrt_tensor *codes = random_codes(seed, QRT_UINT8, rows, DIM, NULL);
    for (int64_t row = (int64_t)variant; row < rows; row += CHANGE_PERIOD)
        ((uint8_t *)qrt_tensor_describe(codes)->data)[row * DIM] ^= 0x80;
    qrt_tensor *scales = new_tensor(QRT_FLOAT32, 1, &rows, NULL);
    for (int64_t i = 0; i < rows; i++)
        ((float *)qrt_tensor_describe(scales)->data)[i] = ((float)(next(&seed) % 201) - 100) / 9e3f;
    qrt_table *table;
    cli_check(qrt_table_from_codes(
        codes, QRT_PARAMS(qrt_codes_params, .scales = scales, .zero_points = scales), &table));
    qrt_tensor_release(scales);
    qrt_tensor_release(codes);
    return table;
}

static qrt_value add_node(qrt_graph *graph, qrt_node_params params, const qrt_value *inputs,
                          size_t count)
{
    qrt_value value;
    params.size = sizeof params;
    params.inputs = inputs;
    params.input_count = count;
    cli_check(qrt_graph_add_node(graph, &params, &value));
    return value;
}

/* Bags, as codes, and an int8 layer. */
static qrt_model *build_model(const qrt_table *first_table)
{
    static const char *const names[MODEL_TABLES] = {"first", "second", "third"};
    qrt_graph *graph;
    qrt_value of_bags[3 + MODEL_TABLES] = {0}, of_layer[2];
    cli_check(qrt_graph_create(&graph));
    cli_check(qrt_graph_add_size(graph, "batch", 8));
    cli_check(qrt_graph_add_size(graph, "lookups", 100));
    cli_check(qrt_graph_add_input(graph, "indices", QRT_INT32, "lookups", &of_bags[0]));
    cli_check(qrt_graph_add_input(graph, "lengths", QRT_INT32, "3 * batch", &of_bags[1]));
    for (size_t i = 0; i < MODEL_TABLES; i++) {
        qrt_table *table = i ? make_table(i, MODEL_ROWS, 0) : qrt_table_retain(first_table);
        cli_check(qrt_graph_add_table(graph, names[i], table, &of_bags[3 + i]));
        qrt_table_release(table);
    }
    of_layer[0] =
        add_node(graph,
                 (qrt_node_params){.op = "embedding_bag",
                                   .attributes = "{\"mode\": \"sum\", \"bounds\": \"lengths\"}",
                                   .dtype = QRT_UINT8,
                                   .scale = 0.05f,
                                   .zero_point = 128},
                 of_bags, 3 + MODEL_TABLES);
    qrt_tensor *weights = random_codes(9, QRT_INT8, OUTPUTS, (int64_t)MODEL_TABLES * DIM,
                                       &(qrt_qparams){.scale = 0.01f});
    cli_check(qrt_graph_add_constant(graph, "weights", weights, &of_layer[1]));
    qrt_tensor_release(weights);
    cli_check(qrt_graph_add_output(
        graph, "scores", add_node(graph, (qrt_node_params){.op = "linear"}, of_layer, 2)));
    qrt_model *model;
    cli_check(qrt_model_create(graph, &model));
    qrt_graph_release(graph);
    return model;
}

/* Row i answers to i, except that each variant has other keys for some rows. Their indices are then
 * unknown keys, so an update both removes keys and adds them. */
static qrt_table *make_model_table(uint64_t version)
{
    const int64_t count = MODEL_ROWS, variant = (int64_t)(version % VARIANTS);
    qrt_tensor *keys = new_tensor(QRT_INT64, 1, &count, NULL);
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)qrt_tensor_describe(keys)->data)[i] =
            i % CHANGE_PERIOD == VARIANTS + variant ? -i : i;
    qrt_table *rows = make_table(100, count, (uint64_t)variant), *table;
    cli_check(qrt_table_with_lookup(
        rows, QRT_PARAMS(qrt_lookup_params, .keys = keys, .default_row = &(int64_t){count - 1}),
        &table));
    qrt_table_release(rows);
    qrt_tensor_release(keys);
    return table;
}

qrt_table *make_group_table(uint64_t version)
{
    return make_table(200, GROUP_ROWS, version % VARIANTS);
}

static qrt_delta *make_delta(qrt_table *(*make)(uint64_t), uint64_t version)
{
    qrt_table *before = make(version + VARIANTS - 1), *after = make(version);
    qrt_delta *delta;
    cli_check(qrt_delta_between(before, after, "first", &delta));
    qrt_table_release(before);
    qrt_table_release(after);
    return delta;
}

qrt_model *make_model(uint64_t version, const qrt_model *previous)
{
    qrt_table *table = make_model_table(version);
    qrt_model *model = previous ? NULL : build_model(table);
    if (previous)
        cli_check(qrt_model_with_table(previous, "first", table, &model));
    qrt_table_release(table);
    return model;
}

qrt_op *make_group(const workload *w, qrt_table *first)
{
    qrt_table *tables[GROUP_TABLES] = {first};
    for (size_t i = 1; i < GROUP_TABLES; i++)
        tables[i] = w->lasting[i];
    qrt_op *group;
    cli_check(qrt_table_group_create(
        tables, GROUP_TABLES, QRT_PARAMS(qrt_bag_params, .bounds = QRT_BOUNDS_LENGTHS), &group));
    return group;
}

/* The first table is the busiest, so its successors want a place on a device. */
static void make_inputs(batch *b, int64_t tables, int64_t rows, int64_t size)
{
    uint64_t seed = (uint64_t)size;
    const int64_t bags = tables * size;
    int64_t count = 0;
    b->inputs[1] = new_tensor(QRT_INT32, 1, &bags, NULL);
    int32_t *lengths = qrt_tensor_describe(b->inputs[1])->data;
    for (int64_t i = 0; i < bags; i++)
        count += lengths[i] = (int32_t)(next(&seed) % (2 * MEAN_BAG)) + (i < size ? MEAN_BAG : 0);
    b->inputs[0] = new_tensor(QRT_INT32, 1, &count, NULL);
    for (int64_t i = 0; i < count; i++)
        ((int32_t *)qrt_tensor_describe(b->inputs[0])->data)[i] = (int32_t)(next(&seed) % rows);
}

void make_workload(workload *w)
{
    *w = (workload){0};
    for (size_t i = 1; i < GROUP_TABLES; i++)
        w->lasting[i] = make_table(10 + i, GROUP_ROWS, 0);
    for (size_t i = 0; i < BATCHES; i++) {
        make_inputs(&w->of_model[i], MODEL_TABLES, MODEL_ROWS, batch_sizes[i]);
        make_inputs(&w->of_group[i], GROUP_TABLES, GROUP_ROWS, batch_sizes[i]);
    }
    qrt_stream *oracle = cli_open_stream(NULL, "reference");
    for (uint64_t v = 0; v < VARIANTS; v++) {
        qrt_model *model = make_model(v, NULL);
        qrt_table *table = make_group_table(v);
        qrt_op *group = make_group(w, table);
        qrt_table_release(table);
        w->model_deltas[v] = make_delta(make_model_table, v);
        w->group_deltas[v] = make_delta(make_group_table, v);
        qrt_session *session;
        cli_check(qrt_session_create(model, oracle, &session));
        for (size_t i = 0; i < BATCHES; i++) {
            batch *m = &w->of_model[i], *g = &w->of_group[i];
            cli_check(qrt_session_call(session, m->inputs, 2, &m->wanted[v], 1));
            cli_check(qrt_op_run(oracle, group, g->inputs, 2, &g->wanted[v]));
        }
        qrt_session_release(session);
        qrt_op_release(group);
        qrt_model_release(model);
    }
    qrt_stream_release(oracle);
}

static void free_batch(batch *b)
{
    qrt_tensor_release(b->inputs[0]);
    qrt_tensor_release(b->inputs[1]);
    for (size_t v = 0; v < VARIANTS; v++)
        qrt_tensor_release(b->wanted[v]);
}

void free_workload(workload *w)
{
    for (size_t i = 0; i < BATCHES; i++) {
        free_batch(&w->of_model[i]);
        free_batch(&w->of_group[i]);
    }
    for (size_t i = 0; i < GROUP_TABLES; i++)
        qrt_table_release(w->lasting[i]);
    for (size_t v = 0; v < VARIANTS; v++) {
        qrt_delta_release(w->model_deltas[v]);
        qrt_delta_release(w->group_deltas[v]);
    }
}
