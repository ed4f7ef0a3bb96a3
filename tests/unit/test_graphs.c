/* What a graph accepts, and what a model makes of it. */
#include "support_graphs.h"

#include <stdio.h>
#include <string.h>

static uint64_t seed = 1;

static qrt_value random_constant(int rank, const int64_t *shape)
{
    return add_constant(small_integers(&seed, rank, shape));
}

static void assert_matches_graph(qrt_stream *s, const qrt_model *model, int64_t batch,
                                 qrt_tensor *const *inputs, size_t count)
{
    assert_same_values(s, call_session(session_of(model, s), inputs, count),
                       evaluate_graph((int64_t[]){batch, 0, 0}, inputs, 0));
}

static void sizes_follow_python(void **state)
{
    static const struct {
        const char *text;
        int64_t at_5;
    } cases[] = {{"26 * batch + 1", 131},   {"batch - 2 - 1", 2},        {"-batch // 2 + 10", 7},
                 {"(1 - batch) % 3", 2},    {"2 + 3 * (batch - 1)", 14}, {"max(batch // 2, 1)", 2},
                 {"min(batch,4)*batch", 20}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char attributes[64];
        snprintf(attributes, sizeof attributes, "{\"end\": \"%s\"}", cases[i].text);
        start_graph();
        add_input("x", QRT_FLOAT32, "2 * batch + 1");
        qrt_session *session =
            session_of(finish_graph(NODE("arange", .attributes = attributes)), stream_of(state));
        const qrt_tensor_info *y =
            qrt_tensor_describe(CALL(session, small_integers(&seed, SHAPE(11))));
        assert_int_equal(y->count, cases[i].at_5);
        assert_int_equal(((int64_t *)y->data)[y->count - 1], y->count - 1);
    }
}

static void bad_sizes_are_refused(void **state)
{
    (void)state;
    static char deep[4000];
    memset(deep, '(', sizeof deep - 1);
    const char *const cases[][2] = {{"batches", "undeclared name"},
                                    {"batch +", "lacks a number"},
                                    {"(batch", "lacks a )"},
                                    {"batch / 2", "cannot be read"},
                                    {"batch // 0", "divided by less than 1"},
                                    {"99999999999999999999", "overflows"},
                                    {"batch * 4611686018427387904", "overflows"},
                                    {"1 - batch", "lengths must be 0 or more"},
                                    {"1, 1, 1, 1, 1, 1, 1, 1, 1", "more than 8"},
                                    {deep, "too long"}};
    qrt_graph *graph = start_graph();
    qrt_value x;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(qrt_graph_add_input(graph, "x", QRT_FLOAT32, cases[i][0], &x),
                       QRT_ERR_ARGUMENT, cases[i][1]);
    assert_refused(qrt_graph_add_size(graph, "batch", 2), QRT_ERR_ARGUMENT, "is taken");
    assert_refused(qrt_graph_add_size(graph, "2b", 2), QRT_ERR_ARGUMENT, "not a C identifier");
    assert_refused(qrt_graph_add_size(graph, "one", 1), QRT_ERR_ARGUMENT, "it must be 2 to");
    assert_int_equal(add_input("x", QRT_FLOAT32, "batch * batch"), 1);
    assert_succeeds(qrt_graph_add_output(graph, "y", 1));
    assert_refused(qrt_model_create(graph, &(qrt_model *){NULL}), QRT_ERR_ARGUMENT,
                   "no input's shape settles");
}

static void bad_nodes_are_refused_by_name(void **state)
{
    qrt_graph *graph = start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 4"), w = random_constant(SHAPE(2, 5));
    const qrt_value t =
        add_table("t", table_of(stream_of(state), normal_values(1, 4, 4), 4, 4, QRT_UINT8));
    assert_refused(TRY_NODE("linear", "top.0", VALUES(x, w)), QRT_ERR_ARGUMENT,
                   "linear \"top.0\": the input has shape [3, 4]; the weights take [..., 5]");
    assert_refused(TRY_NODE("linear", VALUES(x, x)), QRT_ERR_ARGUMENT, "must be a constant");
    assert_refused(TRY_NODE("fft", VALUES(x)), QRT_ERR_UNSUPPORTED, "no such op");
    assert_refused(TRY_NODE("relu", VALUES(4)), QRT_ERR_ARGUMENT, "must be an earlier node");
    assert_refused(TRY_NODE("relu", VALUES(t)), QRT_ERR_TYPE, "is a table");
    assert_refused(TRY_NODE("relu", VALUES(x, x)), QRT_ERR_ARGUMENT, "has no input 1");
    assert_refused(TRY_NODE("add", VALUES(x)), QRT_ERR_ARGUMENT, "input 1 is missing");
    assert_refused(TRY_NODE("cat", VALUES(x, QRT_NO_VALUE)), QRT_ERR_ARGUMENT, "1 is missing");
    assert_refused(TRY_NODE("embedding", VALUES(x, w)), QRT_ERR_TYPE, "must be a table");
    assert_refused(TRY_NODE("relu", VALUES(x), .dtype = QRT_INT8), QRT_ERR_TYPE, "is float32");
    assert_refused(TRY_NODE("relu", "\xff", VALUES(x)), QRT_ERR_ARGUMENT, "UTF-8");
    const char *const attributes[][3] = {{"cat", "{\"axes\": 1}", "no attribute \"axes\""},
                                         {"cat", "{\"axis\": 1.5}", "must be an integer"},
                                         {"cat", "{\"axis\"", "is damaged"},
                                         {"add_scalar", "{}", "needs the attribute \"scalar\""},
                                         {"permute", "{\"order\": [0, 0]}", "each of the 2 axes"},
                                         {"reshape", "{\"shape\": [5, -1]}", "cannot reshape"},
                                         {"expand", "{\"shape\": [-1, 8]}", "cannot expand"},
                                         {"slice", "{\"axis\": 0, \"step\": 0}", "the step is 0"}};
    for (size_t i = 0; i < LENGTH(attributes); i++)
        assert_refused(TRY_NODE(attributes[i][0], VALUES(x), .attributes = attributes[i][1]),
                       QRT_ERR_ARGUMENT, attributes[i][2]);
    assert_int_equal(qrt_graph_describe(graph)->node_count, 3);
    assert_refused(qrt_model_create(graph, &(qrt_model *){NULL}), QRT_ERR_ARGUMENT, "no output");
}

static void views_pick_the_right_elements(void **state)
{
    qrt_stream *s = stream_of(state);
    start_graph();
    qrt_value v = add_input("x", QRT_INT32, "batch, 4");
    v = NODE("slice", VALUES(v), .attributes = "{\"axis\": -1, \"begin\": -3, \"step\": 2}");
    v = NODE("permute", VALUES(v), .attributes = "{\"order\": [1, 0]}");
    v = NODE("reshape", VALUES(v), .attributes = "{\"shape\": [\"2 * batch\", 1]}");
    v = NODE("slice", VALUES(v), .attributes = "{\"axis\": 0, \"end\": \"batch + 1\"}");
    v = NODE("expand", VALUES(v), .attributes = "{\"shape\": [-1, 2]}");
    const qrt_tensor *y =
        CALL(session_of(finish_graph(v), s),
             tensor_over(QRT_INT32, (int32_t[]){0, 1, 2, 3, 4, 5, 6, 7}, SHAPE(2, 4)));
    assert_same_values(s, y, tensor_over(QRT_INT32, (int32_t[]){1, 1, 5, 5, 3, 3}, SHAPE(3, 2)));
}

/* Its gains are 1 / 2 and -1, so folding it is exact. */
static qrt_value norm_of(qrt_value x)
{
    return NODE("batch_norm",
                VALUES(x, add_constant(FLOATS(1, -2)), add_constant(FLOATS(3, 15)),
                       add_constant(FLOATS(1, -4)), add_constant(FLOATS(5, 6))),
                .attributes = "{\"eps\": 1}");
}

static qrt_value conv_of(qrt_value x)
{
    return NODE("conv2d", VALUES(x, random_constant(SHAPE(2, 2, 3, 3)), random_constant(SHAPE(2))),
                .attributes = "{\"padding\": 1}");
}

static void a_residual_block_becomes_two_nodes(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 2, 4, 4");
    const qrt_value inner = NODE("relu", VALUES(norm_of(conv_of(x))));
    const qrt_value sum = NODE("add", VALUES(x, norm_of(conv_of(inner))));
    const qrt_model *model = finish_graph(NODE("relu", VALUES(sum)));
    assert_string_equal(ops_of(model), "conv2d conv2d");
    assert_matches_graph(stream_of(state), model, 2,
                         (qrt_tensor *[]){small_integers(&seed, SHAPE(2, 2, 4, 4))}, 1);
}

static void what_must_not_fuse_stays_apart(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 2, 2, 2"), shared = conv_of(x);
    const qrt_value after_relu = norm_of(NODE("relu", VALUES(conv_of(norm_of(shared)))));
    const qrt_value broadcast = NODE("add", VALUES(conv_of(after_relu), random_constant(SHAPE(2))));
    /* A linear layer's outputs are its last axis, and a batch norm's channels are axis 1. */
    const qrt_value rows = norm_of(NODE("linear", VALUES(broadcast, random_constant(SHAPE(2, 2)))));
    const qrt_model *model = finish_graph(NODE("mul", VALUES(rows, shared)));
    assert_string_equal(ops_of(model),
                        "conv2d batch_norm conv2d batch_norm conv2d add linear batch_norm mul");
    assert_matches_graph(stream_of(state), model, 1,
                         (qrt_tensor *[]){small_integers(&seed, SHAPE(1, 2, 2, 2))}, 1);
}

static void a_sum_that_may_broadcast_is_no_residual(void **state)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "users", 3));
    const qrt_value items = add_input("items", QRT_FLOAT32, "batch, 2");
    const qrt_value user = NODE(
        "linear", VALUES(add_input("user", QRT_FLOAT32, "users, 2"), random_constant(SHAPE(2, 2))));
    const qrt_model *model = finish_graph(NODE("add", VALUES(user, items)));
    assert_matches_graph(
        stream_of(state), model, 4,
        (qrt_tensor *[]){small_integers(&seed, SHAPE(4, 2)), small_integers(&seed, SHAPE(1, 2))},
        2);
}

static void constants_fold_and_duplicates_go(void **state)
{
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 2");
    const qrt_value doubled =
        NODE("mul_scalar", VALUES(add_constant(FLOATS(1, 2))), .attributes = "{\"scalar\": 2}");
    const qrt_value a = NODE("mul", VALUES(x, doubled));
    const qrt_value b = NODE("mul", VALUES(NODE("copy", VALUES(x)), add_constant(FLOATS(2, 4))));
    NODE("sigmoid", VALUES(x));
    const qrt_model *model = finish_graph(NODE("add", VALUES(a, b)));
    assert_string_equal(ops_of(model), "mul add");
    assert_matches_graph(stream_of(state), model, 4,
                         (qrt_tensor *[]){small_integers(&seed, SHAPE(4, 2))}, 1);
}

static qrt_value table_value(qrt_stream *s, const char *name, qrt_dtype dtype)
{
    return add_table(name, table_of(s, normal_values((uint64_t)*name, 10, 8), 10, 8, dtype));
}

static void sibling_lookups_become_one_group(void **state)
{
    qrt_stream *s = stream_of(state);
    for (int stacks = 0; stacks < 2; stacks++) {
        assert_succeeds(qrt_graph_add_size(start_graph(), "n", 7));
        const qrt_value dense = add_input("dense", QRT_FLOAT32, "batch, 8");
        const qrt_value flat = add_input("flat", QRT_INT64, "n");
        const qrt_value ends = add_input("ends", QRT_INT64, "batch + 1");
        const qrt_value lengths = add_input("lengths", QRT_INT32, "batch");
        const qrt_value grid = add_input("grid", QRT_INT64, "batch, 3");
        const qrt_value pairs =
            NODE("slice", VALUES(grid), .attributes = "{\"axis\": 1, \"begin\": 1}");
        const qrt_value a =
            NODE("embedding_bag", "a", VALUES(flat, ends, 0, table_value(s, "a", QRT_UINT8)),
                 .attributes = "{\"mode\": \"sum\", \"bounds\": \"offsets_with_end\"}");
        const qrt_value b =
            NODE("embedding_bag", "b", VALUES(flat, lengths, 0, table_value(s, "b", QRT_UINT8)),
                 .attributes = "{\"mode\": \"sum\", \"bounds\": \"lengths\", \"padding_idx\": -1}");
        const qrt_value c =
            NODE("embedding_bag", "c", VALUES(pairs, 0, 0, table_value(s, "c", QRT_UINT8)),
                 .attributes = "{\"mode\": \"sum\"}");
        const qrt_value d = NODE("embedding", "d", VALUES(lengths, table_value(s, "d", QRT_UINT8)));
        const qrt_value e =
            NODE("embedding_bag", "e", VALUES(grid, 0, 0, table_value(s, "e", QRT_UINT8)),
                 .attributes = "{\"mode\": \"mean\"}");
        const qrt_model *model = finish_graph(NODE(
            stacks ? "stack" : "cat", VALUES(dense, a, b, c, d, e), .attributes = "{\"axis\": 1}"));
        assert_string_equal(ops_of(model), "embedding_bag join_bags join_bags embedding_bag cat");
        int64_t cells[] = {1, 2, 3, 4, 5, 6};
        qrt_tensor *inputs[] = {small_integers(&seed, SHAPE(2, 8)), INT64S(9, 0, 3, 9, 5),
                                INT64S(0, 1, 3), INT32S(4, 1),
                                tensor_over(QRT_INT64, cells, SHAPE(2, 3))};
        assert_matches_graph(s, model, 2, inputs, LENGTH(inputs));

        qrt_session *session = session_of(model, s);
        qrt_tensor *y = NULL;
        cells[3] = 10;
        assert_refused(qrt_session_call(session, inputs, LENGTH(inputs), &y, 1), QRT_ERR_INDEX,
                       "embedding_bag \"e\": indices[1, 0] is 10");
        cells[3] = 4;
        inputs[1] = INT64S(9, 0, 3, (int64_t)1 << 32, 5);
        assert_refused(qrt_session_call(session, inputs, LENGTH(inputs), &y, 1), QRT_ERR_INDEX,
                       "b: indices[3] is 4294967296, out of range: the table has 10 rows");
        inputs[1] = INT64S(1, 1, 1, 1, 1);
        inputs[2] = INT64S(0, 4, 3);
        assert_refused(qrt_session_call(session, inputs, LENGTH(inputs), &y, 1), QRT_ERR_ARGUMENT,
                       "a: offsets[2] is 3, after 4");
        assert_null(y);
    }
}

/* At the example sizes, each lookup happens to give one row for each sample. */
static void lookups_of_several_rows_are_no_group(void **state)
{
    qrt_stream *s = stream_of(state);
    assert_succeeds(qrt_graph_add_size(start_graph(), "n", 3));
    add_input("dense", QRT_FLOAT32, "batch");
    const qrt_value flat = add_input("flat", QRT_INT64, "n");
    qrt_value rows[2];
    for (size_t i = 0; i < LENGTH(rows); i++) {
        rows[i] = NODE("embedding", VALUES(flat, table_value(s, i ? "b" : "a", QRT_UINT8)));
        rows[i] = NODE("reshape", VALUES(rows[i]), .attributes = "{\"shape\": [\"batch\", -1]}");
    }
    const qrt_model *model =
        finish_graph(NODE("cat", VALUES(rows[0], rows[1]), .attributes = "{\"axis\": 1}"));
    assert_matches_graph(s, model, 2, (qrt_tensor *[]){FLOATS(0, 0), INT64S(9, 0, 3, 5)}, 2);
}

static void weighted_bags_keep_their_weights(void **state)
{
    qrt_stream *s = stream_of(state);
    assert_succeeds(qrt_graph_add_size(start_graph(), "n", 7));
    const qrt_value flat = add_input("flat", QRT_INT32, "n");
    const qrt_value ends = add_input("ends", QRT_INT32, "batch + 1");
    const qrt_value weights = add_input("weights", QRT_FLOAT32, "n");
    qrt_value rows[2];
    for (int i = 0; i < 2; i++) {
        rows[i] = NODE("embedding_bag",
                       VALUES(flat, ends, weights, table_value(s, i ? "b" : "a", QRT_UINT8)),
                       .attributes = "{\"mode\": \"sum\", \"bounds\": \"offsets_with_end\"}");
        rows[i] = NODE("reshape", VALUES(rows[i]), .attributes = "{\"shape\": [\"batch\", 1, 8]}");
    }
    const qrt_model *model =
        finish_graph(NODE("cat", VALUES(rows[0], rows[1]), .attributes = "{\"axis\": 1}"));
    assert_string_equal(ops_of(model), "join_bags join_bags join_bags embedding_bag");
    assert_matches_graph(
        s, model, 2, (qrt_tensor *[]){INT32S(1, 2, 3, 4), INT32S(0, 2, 3), FLOATS(2, 3, 5, 7)}, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(sizes_follow_python, "cpu"),
        cmocka_unit_test(bad_sizes_are_refused),
        DEVICE_TEST(a_sum_that_may_broadcast_is_no_residual, "cpu"),
        DEVICE_TEST(lookups_of_several_rows_are_no_group, "cpu"),
        DEVICE_TEST(bad_nodes_are_refused_by_name, "cpu"),
        DEVICE_TEST(views_pick_the_right_elements, "cpu"),
        DEVICE_TEST(a_residual_block_becomes_two_nodes, "cpu"),
        DEVICE_TEST(what_must_not_fuse_stays_apart, "cpu"),
        DEVICE_TEST(constants_fold_and_duplicates_go, "cpu"),
        ON_EVERY_DEVICE(sibling_lookups_become_one_group),
        DEVICE_TEST(weighted_bags_keep_their_weights, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
