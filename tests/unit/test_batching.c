/* Joined requests against the same requests alone, and the graphs that must not be joined. */
#include "support_graphs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REQUESTS = 12, MAX_INPUTS = 8, ROWS = 40, DIM = 4 };

typedef struct traffic {
    qrt_tensor *inputs[MAX_REQUESTS * MAX_INPUTS];
    size_t count, used;
    qrt_status statuses[MAX_REQUESTS];
    char messages[MAX_REQUESTS][1024];
    qrt_tensor *outputs[MAX_REQUESTS];
    size_t replies[MAX_REQUESTS], joined[MAX_REQUESTS], runs;
} traffic;

static uint64_t seed = 1;

static int64_t draw(int64_t least, int64_t most)
{
    return least + (int64_t)(uniform(&seed) * (double)(most - least + 1));
}

static void add_request(traffic *t, qrt_tensor *const *inputs, size_t count)
{
    memcpy((void *)(t->inputs + t->used), (const void *)inputs, count * sizeof(qrt_tensor *));
    t->used += count;
    t->count++;
}

#define REQUEST(t, ...)                                                                            \
    add_request(t, (qrt_tensor *[]){__VA_ARGS__}, LENGTH(((qrt_tensor *[]){__VA_ARGS__})))

static qrt_tensor *floats(int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(QRT_FLOAT32, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++)
        ((float *)info->data)[i] = (float)normal(&seed);
    return tensor;
}

static qrt_tensor *integers(int64_t most, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(QRT_INT64, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++)
        ((int64_t *)info->data)[i] = draw(0, most);
    return tensor;
}

static void note_reply(void *user, const qrt_reply *reply)
{
    traffic *t = user;
    t->replies[reply->request]++;
    t->statuses[reply->request] = reply->status;
    t->joined[reply->request] = reply->joined;
    t->runs += reply->position == 0;
    (void)snprintf(t->messages[reply->request], sizeof *t->messages, "%s", reply->message);
    t->outputs[reply->request] = reply->outputs ? keep(qrt_tensor_retain(reply->outputs[0])) : NULL;
}

static void assert_as_alone(qrt_session *session, const traffic *t)
{
    const size_t inputs = t->used / t->count;
    for (size_t i = 0; i < t->count; i++) {
        qrt_tensor *alone = NULL;
        const qrt_status status =
            qrt_session_call(session, t->inputs + i * inputs, inputs, &alone, 1);
        assert_string_equal(t->messages[i], status == QRT_OK ? "" : qrt_last_error());
        assert_int_equal(t->statuses[i], status);
        assert_int_equal(t->replies[i], 1);
        if (status != QRT_OK)
            continue;
        const qrt_tensor_info *a = qrt_tensor_describe(keep(alone)),
                              *b = qrt_tensor_describe(t->outputs[i]);
        assert_int_equal(a->rank, b->rank);
        assert_memory_equal(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
        assert_true(a->qparams.scale == b->qparams.scale);
        assert_memory_equal(a->data, b->data, (size_t)(a->count * qrt_dtype_bits(a->dtype) / 8));
    }
}

/* Checks every reply, and gives the number of runs. */
static size_t serve(qrt_session *session, const qrt_batcher_params *params, traffic *t)
{
    qrt_batcher *batcher;
    assert_succeeds(qrt_batcher_create(session, params, &batcher));
    assert_succeeds(qrt_batcher_run(batcher, t->inputs, t->count, note_reply, t));
    qrt_batcher_release(batcher);
    assert_as_alone(session, t);
    return t->runs;
}

static size_t runs_of(void **state, qrt_value output, traffic *t)
{
    return serve(session_of(finish_graph(output), stream_of(state)), NULL, t);
}

static qrt_value random_table(qrt_stream *stream, const char *name)
{
    float *values = qrt_tensor_describe(floats(SHAPE(ROWS, DIM)))->data;
    return add_table(name, table_of(stream, values, ROWS, DIM, QRT_UINT8));
}

static qrt_value apply(const char *op, const char *attributes, qrt_value x)
{
    return NODE(op, VALUES(x), .attributes = attributes);
}

/* Chains of ops on x [batch, 4, 6], and whether they keep the samples apart. */
static const struct {
    bool is_joined;
    const char *steps[4][2];
} chains[] = {
    {true, {{"softmax", "{\"axis\": -1}"}, {"sum", "{\"axes\": [1]}"}}},
    {true, {{"layer_norm", "{\"axes\": 2}"}, {"cumsum", "{\"axis\": 1}"}}},
    {true, {{"permute", "{\"order\": [2, 0, -2]}"}, {"amax", "{\"axes\": [0]}"}}},
    {true, {{"permute", "{\"order\": [2, 1, 0]}"}}},
    {true, {{"reshape", "{\"shape\": [-1, 3]}"}, {"softmax", "{\"axis\": 1}"}}},
    {true, {{"permute", "{\"order\": [1, 0, 2]}"}, {"reshape", "{\"shape\": [-1, 2]}"}}},
    {true,
     {{"permute", "{\"order\": [1, 0, 2]}"},
      {"reshape", "{\"shape\": [-1, 6]}"},
      {"slice", "{\"axis\": 0, \"begin\": \"batch\", \"end\": \"3 * batch\"}"}}},
    {true, {{"slice", "{\"axis\": 2, \"begin\": 1, \"step\": 2}"}}},
    {true, {{"expand", "{\"shape\": [3, -1, -1, -1]}"}}},
    {true, {{"pad", "{\"before\": [0, 1, 0], \"after\": [0, 0, 2]}"}}},
    {true, {{"reshape", "{\"shape\": [\"batch\", 1, 4, 6]}"}, {"max_pool2d", "{\"kernel\": 2}"}}},
    {true, {{"topk", "{\"k\": 2}"}}},
    {false, {{"topk", "{\"k\": 1, \"axis\": 0}"}}},
    {false, {{"softmax", "{\"axis\": 0}"}}},
    {false, {{"cumsum", "{\"axis\": -3}"}}},
    {false, {{"layer_norm", "{\"axes\": 3}"}}},
    {false, {{"mean", "{\"axes\": [0], \"keepdim\": true}"}}},
    {false, {{"sum", "{}"}}},
    {false, {{"slice", "{\"axis\": 0, \"begin\": 1}"}}},
    {false, {{"slice", "{\"axis\": 0, \"step\": 2}"}}},
    {false, {{"slice", "{\"axis\": 2, \"end\": \"batch\"}"}}},
    {false, {{"reshape", "{\"shape\": [4, \"batch\", 6]}"}}},
    {false, {{"reshape", "{\"shape\": [24, -1]}"}, {"softmax", "{\"axis\": 0}"}}},
    {false, {{"expand", "{\"shape\": [\"batch\", -1, -1, -1]}"}}},
    {false, {{"pad", "{\"before\": [1, 0, 0], \"after\": [-1, 0, 0]}"}}},
    {false,
     {{"reshape", "{\"shape\": [1, 1, \"4 * batch\", 6]}"},
      {"max_pool2d", "{\"kernel\": 3, \"stride\": 1, \"padding\": 1}"}}},
};

static void samples_are_followed_through_ops_and_views(void **state)
{
    for (size_t i = 0; i < LENGTH(chains); i++) {
        start_graph();
        qrt_value x = add_input("x", QRT_FLOAT32, "batch, 4, 6");
        for (size_t k = 0; k < 4 && chains[i].steps[k][0]; k++)
            x = apply(chains[i].steps[k][0], chains[i].steps[k][1], x);
        traffic t = {0};
        for (int64_t batch = 1; batch <= 3; batch++)
            REQUEST(&t, floats(SHAPE(batch, 4, 6)));
        if (runs_of(state, x, &t) != (chains[i].is_joined ? 1 : 3))
            fail_msg("chain %zu took %zu runs", i, t.runs);
    }
}

static qrt_value random_step(qrt_graph *graph, qrt_value x, qrt_value earlier)
{
    static const char *const steps[][2] = {
        {"softmax", "{\"axis\": %d}"},
        {"cumsum", "{\"axis\": %d}"},
        {"sum", "{\"axes\": [%d], \"keepdim\": true}"},
        {"amax", "{\"axes\": [%d]}"},
        {"slice", "{\"axis\": %d, \"end\": \"batch\"}"},
        {"slice", "{\"axis\": %d, \"begin\": \"batch\"}"},
        {"slice", "{\"axis\": %d, \"begin\": 1}"},
        {"permute", "{\"order\": [1, 0, 2]}"},
        {"permute", "{\"order\": [1, 2, 0]}"},
        {"permute", "{\"order\": [1, 0]}"},
        {"reshape", "{\"shape\": [-1, 2]}"},
        {"reshape", "{\"shape\": [2, -1]}"},
        {"reshape", "{\"shape\": [2, -1, 2]}"},
        {"reshape", "{\"shape\": [\"batch\", -1]}"},
        {"reshape", "{\"shape\": [-1, \"batch\", 1]}"},
        {"cat", "{\"axis\": %d}"},
        {"stack", "{\"axis\": %d}"},
        {"mul", "{}"},
        {"bmm", "{}"},
    };
    const size_t choice = (size_t)draw(0, LENGTH(steps) - 1);
    char attributes[64];
    (void)snprintf(attributes, sizeof attributes, steps[choice][1], (int)draw(0, 2));
    const qrt_node_params params = {
        sizeof params, steps[choice][0], .inputs = (qrt_value[]){x, earlier},
        .input_count = choice >= LENGTH(steps) - 4 ? 2 : 1, .attributes = attributes};
    qrt_value made;
    return qrt_graph_add_node(graph, &params, &made) == QRT_OK ? made : x;
}

/* Every axis has the batch's example length, so many of these mix the samples by accident. */
static void random_graphs_are_joined_only_where_no_bit_changes(void **state)
{
    size_t joined = 0;
    for (int round = 0; round < 1500; round++) {
        qrt_graph *graph = start_graph();
        const int64_t side = qrt_graph_describe(graph)->sizes[0].example;
        char shape[32];
        (void)snprintf(shape, sizeof shape, "batch, %d, %d", (int)side, (int)side);
        qrt_value x = add_input("x", QRT_FLOAT32, shape);
        for (int step = 0; step < 5; step++)
            x = random_step(graph, x, (qrt_value)draw(1, x));
        traffic t = {0};
        for (int i = 0; i < 3; i++)
            REQUEST(&t, floats(SHAPE(draw(1, side), side, side)));
        qrt_stream *stream;
        assert_succeeds(qrt_stream_create(NULL, "cpu", &stream));
        joined += serve(session_of(finish_graph(x), stream), NULL, &t) == 1;
        qrt_stream_release(stream);
        release_graph(state);
        release_kept();
    }
    assert_in_range(joined, 200, 1300);
}

static qrt_tensor *bounds_of(qrt_bounds kind, int64_t bags, int64_t *items)
{
    qrt_tensor *bounds =
        tensor_over(QRT_INT32, NULL, SHAPE(bags + (kind == QRT_BOUNDS_OFFSETS_WITH_END)));
    int32_t *to = qrt_tensor_describe(bounds)->data;
    *items = 0;
    for (int64_t bag = 0; bag < bags; bag++) {
        const int64_t length = draw(0, 3);
        to[bag] = (int32_t)(kind == QRT_BOUNDS_LENGTHS ? length : *items);
        *items += length;
    }
    if (kind == QRT_BOUNDS_OFFSETS_WITH_END)
        to[bags] = (int32_t)*items;
    return bounds;
}

static const char *const bag_attributes[] = {
    "{\"mode\": \"sum\"}", "{\"mode\": \"sum\", \"bounds\": \"offsets_with_end\"}",
    "{\"mode\": \"sum\", \"bounds\": \"lengths\"}"};

/* Three keys, laid out as by TorchRec. */
static qrt_value key_major_bags(qrt_stream *stream, qrt_bounds kind)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "ids", 5));
    const qrt_value ids = add_input("values", QRT_INT64, "ids");
    const qrt_value bounds = add_input(
        "bounds", QRT_INT32, kind == QRT_BOUNDS_OFFSETS_WITH_END ? "3 * batch + 1" : "3 * batch");
    const qrt_value weights = apply("abs", NULL, add_input("weights", QRT_FLOAT32, "ids"));
    const qrt_value a = random_table(stream, "a"), b = random_table(stream, "b");
    return NODE("embedding_bag", VALUES(ids, bounds, weights, a, b, a),
                .attributes = bag_attributes[kind]);
}

static void add_bags(traffic *t, qrt_bounds kind, int64_t batch)
{
    int64_t items;
    qrt_tensor *bounds = bounds_of(kind, 3 * batch, &items);
    qrt_tensor *ids = integers(ROWS - 1, SHAPE(items));
    REQUEST(t, ids, bounds, floats(SHAPE(items)));
}

static void key_major_bags_are_joined(void **state)
{
    for (qrt_bounds kind = 0; kind <= QRT_BOUNDS_LENGTHS; kind++) {
        const qrt_value pooled = key_major_bags(stream_of(state), kind);
        traffic t = {0};
        for (int i = 0; i < 8; i++)
            add_bags(&t, kind, draw(1, 4));
        assert_int_equal(runs_of(state, pooled, &t), 1);
    }
}

static void sibling_bags_are_joined(void **state)
{
    qrt_graph *graph = start_graph();
    qrt_value pooled[3];
    for (qrt_bounds kind = 0; kind <= QRT_BOUNDS_LENGTHS; kind++) {
        const char size[] = {'n', (char)('0' + kind), 0}, name[] = {'b', size[1], 0};
        assert_succeeds(qrt_graph_add_size(graph, size, 5));
        const qrt_value ids = add_input(size, QRT_INT64, size);
        const qrt_value bounds =
            add_input(name, QRT_INT32, kind == QRT_BOUNDS_OFFSETS_WITH_END ? "batch + 1" : "batch");
        pooled[kind] =
            NODE("embedding_bag", VALUES(ids, bounds, 0, random_table(stream_of(state), size)),
                 .attributes = bag_attributes[kind]);
    }
    const qrt_model *model = finish_graph(
        NODE("cat", VALUES(pooled[0], pooled[1], pooled[2]), .attributes = "{\"axis\": 1}"));
    assert_non_null(strstr(ops_of(model), "join_bags"));
    traffic t = {0};
    for (int64_t batch = 1; batch <= 5; batch++) {
        qrt_tensor *inputs[6];
        for (size_t kind = 0; kind <= QRT_BOUNDS_LENGTHS; kind++) {
            int64_t items;
            inputs[2 * kind + 1] = bounds_of((qrt_bounds)kind, batch, &items);
            inputs[2 * kind] = integers(ROWS - 1, SHAPE(items));
        }
        add_request(&t, inputs, 6);
    }
    assert_int_equal(serve(session_of(model, stream_of(state)), NULL, &t), 1);
}

/* The two requests whose lengths are one too many and one too few would add up. */
static void a_bad_request_fails_alone(void **state)
{
    const qrt_value pooled = key_major_bags(stream_of(state), QRT_BOUNDS_LENGTHS);
    traffic t = {0};
    add_bags(&t, QRT_BOUNDS_LENGTHS, 2);
    REQUEST(&t, INT64S(1, 2), INT32S(1, 1, 1), FLOATS(1, 1));
    REQUEST(&t, INT64S(1, 2, 3, 4), INT32S(1, 1, 1), FLOATS(1, 1, 1, 1));
    add_bags(&t, QRT_BOUNDS_LENGTHS, 1);
    REQUEST(&t, INT64S(1, ROWS, 3), INT32S(1, 1, 1), FLOATS(1, 1, 1));
    REQUEST(&t, INT64S(1, 2), INT32S(3, -1, 0), FLOATS(1, 1));
    REQUEST(&t, INT64S(1, 2), INT32S(1, 1), FLOATS(1, 1));
    REQUEST(&t, INT64S(1, 2), FLOATS(1, 1, 0), FLOATS(1, 1));
    REQUEST(&t, INT64S(1, 2), NULL, FLOATS(1, 1));
    add_bags(&t, QRT_BOUNDS_LENGTHS, 3);
    runs_of(state, pooled, &t);
    for (size_t i = 0; i < t.count; i++)
        assert_int_equal(t.statuses[i] == QRT_OK, i == 0 || i == 3 || i == 9);
    assert_int_equal(t.statuses[4], QRT_ERR_INDEX);
    assert_int_equal(t.joined[0], 2);
}

static void requests_are_sorted_by_their_other_lengths_and_conditions(void **state)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "tokens", 3));
    const qrt_value x =
        apply("softmax", "{\"axis\": 1}", add_input("x", QRT_FLOAT32, "batch, tokens"));
    const qrt_model *model = finish_graph(apply("require", "{\"size\": \"batch - 2\"}", x));
    traffic t = {0};
    static const int64_t shapes[][2] = {{2, 3}, {2, 5}, {3, 3}, {1, 3},
                                        {0, 3}, {4, 5}, {2, 3}, {9, 3}};
    for (size_t i = 0; i < LENGTH(shapes); i++)
        REQUEST(&t, floats(2, shapes[i]));
    serve(session_of(model, stream_of(state)), QRT_PARAMS(qrt_batcher_params, .max_batch = 6), &t);
    assert_memory_equal(t.joined, ((size_t[]){2, 2, 2, 1, 1, 2, 1, 1}), 8 * sizeof(size_t));
    assert_int_equal(t.statuses[3], QRT_ERR_ARGUMENT);
    int64_t shape[QRT_MAX_RANK];
    assert_succeeds(qrt_model_fixed_shape(model, 1, shape));
    assert_true(shape[0] == -1 && shape[1] == -1);
    assert_refused(qrt_model_fixed_shape(model, 99, shape), QRT_ERR_ARGUMENT, "99");
}

/* x[arange(batch), i], with or without the check that i stays within its row. */
static void an_index_into_all_samples_must_stay_within_its_own(void **state)
{
    for (int is_checked = 0; is_checked < 2; is_checked++) {
        start_graph();
        const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 3");
        qrt_value i = add_input("i", QRT_INT64, "batch");
        if (is_checked)
            i = NODE("index_select", VALUES(add_constant(INT64S(0, 1, 2)), i),
                     .attributes = "{\"axis\": 0}");
        const qrt_value sample = NODE("arange", .attributes = "{\"end\": \"batch\"}");
        const qrt_value start = NODE("mul", VALUES(sample, add_constant(INT64S(3))));
        const qrt_value flat = apply("reshape", "{\"shape\": [-1]}", x);
        const qrt_value picked = NODE("index_select", VALUES(flat, NODE("add", VALUES(start, i))),
                                      .attributes = "{\"axis\": 0}");
        traffic t = {0};
        for (int64_t batch = 1; batch <= 3; batch++)
            REQUEST(&t, floats(SHAPE(batch, 3)), integers(2, SHAPE(batch)));
        assert_int_equal(runs_of(state, picked, &t), is_checked ? 1 : 3);
    }
}

/* The first token's attention, whose mask either hides zeros or shows them. */
static void sequences_are_padded_if_zeros_are_hidden(void **state)
{
    for (int hides = 0; hides < 2; hides++) {
        assert_succeeds(qrt_graph_add_size(start_graph(), "tokens", 3));
        const qrt_value x = add_input("x", QRT_FLOAT32, "batch, tokens, 2, 4");
        const qrt_value flags = apply("reshape", "{\"shape\": [\"batch\", 1, 1, \"tokens\"]}",
                                      add_input("mask", QRT_INT64, "batch, tokens"));
        const qrt_value mask = hides ? NODE("cast", VALUES(flags), .dtype = QRT_BOOL)
                                     : NODE("eq", VALUES(flags, add_constant(INT64S(0))));
        const qrt_value first =
            apply("slice", "{\"axis\": 1, \"end\": 1}", NODE("attention", VALUES(x, x, x, mask)));
        traffic t = {0};
        for (int64_t tokens = 6; tokens <= 13; tokens++) {
            const int64_t batch = draw(1, 3);
            qrt_tensor *real = integers(1, SHAPE(batch, tokens));
            REQUEST(&t, floats(SHAPE(batch, tokens, 2, 4)), real);
        }
        assert_int_equal(runs_of(state, first, &t), hides ? 2 : 8);
    }
}

static void assert_obstacle(const qrt_model *model, qrt_stream *stream, const char *words)
{
    qrt_batcher *batcher;
    assert_succeeds(qrt_batcher_create(session_of(model, stream), NULL, &batcher));
    assert_succeeds(qrt_batcher_warm_up(batcher));
    const char *obstacle = qrt_batcher_obstacle(batcher);
    if (words ? !obstacle || !strstr(obstacle, words) : obstacle != NULL)
        fail_msg("the obstacle is: %s", obstacle);
    qrt_batcher_release(batcher);
}

static void the_obstacle_is_named(void **state)
{
    qrt_stream *stream = stream_of(state);
    start_graph();
    qrt_value x = add_input("x", QRT_INT64, "batch");
    x = NODE("add", VALUES(x, NODE("arange", .attributes = "{\"end\": \"batch\"}")),
             .name = "rank");
    assert_obstacle(finish_graph(x), stream, "the add \"rank\" is not proved");
    start_graph();
    x = add_input("x", QRT_FLOAT32, "batch, 2");
    x = NODE("add", VALUES(x, add_input("user", QRT_FLOAT32, "1, 2")));
    assert_obstacle(finish_graph(x), stream, "the input \"user\" has no one axis");
    start_graph();
    x = add_input("x", QRT_FLOAT32, "batch, 2");
    const qrt_model *layer =
        finish_graph(NODE("linear", VALUES(x, add_constant(floats(SHAPE(3, 2))))));
    assert_obstacle(layer, stream, NULL);
    assert_succeeds(qrt_stream_set_device(stream, "auto"));
    assert_succeeds(qrt_stream_allow_inexact(stream, true));
    qrt_registry_row row = {0};
    for (size_t i = 0; !row.inexact && qrt_registry_get(i, &row); i++)
        continue;
    assert_obstacle(layer, stream, row.inexact ? "float layers" : NULL);
}

static void a_swap_needs_a_new_proof(void **state)
{
    start_graph();
    qrt_live_model *live;
    qrt_session *session;
    qrt_batcher *batcher;
    assert_succeeds(qrt_live_model_create(
        finish_graph(apply("softmax", "{\"axis\": 1}", add_input("x", QRT_FLOAT32, "batch, 2"))),
        &live));
    assert_succeeds(qrt_session_follow(live, stream_of(state), &session));
    assert_succeeds(qrt_batcher_create(session, NULL, &batcher));
    assert_null(qrt_batcher_obstacle(batcher));
    start_graph();
    assert_succeeds(qrt_live_model_swap(
        live,
        finish_graph(apply("softmax", "{\"axis\": 0}", add_input("x", QRT_FLOAT32, "batch, 2")))));
    traffic t = {0};
    REQUEST(&t, floats(SHAPE(2, 2)));
    REQUEST(&t, floats(SHAPE(3, 2)));
    assert_succeeds(qrt_batcher_run(batcher, t.inputs, t.count, note_reply, &t));
    assert_as_alone(session, &t);
    assert_int_equal(t.runs, 2);
    qrt_batcher_release(batcher);
    qrt_session_release(session);
    qrt_live_model_release(live);
}

static void each_device_has_its_own_time(void **state)
{
    qrt_stream *stream = stream_of(state);
    qrt_timing totals[2] = {0};
    qrt_tensor *x = floats(SHAPE(100000)), *y = NULL;
    assert_succeeds(qrt_stream_time_devices(stream, totals, 2));
    assert_succeeds(qrt_cast(stream, x, QRT_FLOAT16, &y));
    assert_true(totals[0].kernel_seconds == 0 && totals[1].kernel_seconds > 0);
    const double on_cpu = totals[1].kernel_seconds;
    assert_succeeds(qrt_stream_set_device(stream, "reference"));
    assert_succeeds(qrt_cast(stream, x, QRT_FLOAT16, &y));
    assert_true(totals[0].kernel_seconds > 0 && totals[1].kernel_seconds == on_cpu);
    assert_succeeds(qrt_stream_time_devices(stream, NULL, 0));
    keep(y);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(samples_are_followed_through_ops_and_views, "cpu"),
        cmocka_unit_test(random_graphs_are_joined_only_where_no_bit_changes),
        ON_EVERY_DEVICE(key_major_bags_are_joined),
        DEVICE_TEST(sibling_bags_are_joined, "cpu"),
        ON_EVERY_DEVICE(a_bad_request_fails_alone),
        DEVICE_TEST(requests_are_sorted_by_their_other_lengths_and_conditions, "cpu"),
        DEVICE_TEST(an_index_into_all_samples_must_stay_within_its_own, "cpu"),
        DEVICE_TEST(sequences_are_padded_if_zeros_are_hidden, "cpu"),
        DEVICE_TEST(the_obstacle_is_named, "cpu"),
        DEVICE_TEST(a_swap_needs_a_new_proof, "cpu"),
        DEVICE_TEST(each_device_has_its_own_time, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
