/* Work that models leave out: a user's share of a layer for each item, and padding. */
#include "graph/model.h"
#include "support_graphs.h"

#define WIDTH 32

static uint64_t seed = 1;

static qrt_value add_weights(int64_t outputs, int64_t inputs)
{
    return add_constant(small_integers(&seed, SHAPE(outputs, inputs)));
}

static void a_user_is_computed_once(void **state)
{
    start_graph();
    const qrt_value items = add_input("items", QRT_FLOAT32, "batch, 5");
    qrt_value users[2];
    for (size_t i = 0; i < LENGTH(users); i++)
        users[i] = NODE("expand", VALUES(add_input(i ? "context" : "user", QRT_FLOAT32, "1, 20")),
                        .attributes = "{\"shape\": [\"batch\", 20]}");
    const qrt_value both =
        NODE("cat", VALUES(users[0], items, users[1]), .attributes = "{\"axis\": 1}");
    const qrt_value bias = add_constant(small_integers(&seed, SHAPE(7)));
    const qrt_model *model =
        finish_graph(NODE("relu", VALUES(NODE("linear", VALUES(both, add_weights(7, 45), bias)))));
    assert_string_equal(ops_of(model), "linear cat linear add");
    qrt_tensor *inputs[] = {small_integers(&seed, SHAPE(9, 5)), small_integers(&seed, SHAPE(1, 20)),
                            small_integers(&seed, SHAPE(1, 20))};
    assert_same_values(stream_of(state),
                       call_session(session_of(model, stream_of(state)), inputs, 3),
                       evaluate_graph((int64_t[]){9}, inputs, 0));
}

static qrt_value reshaped(qrt_value x, const char *attributes)
{
    return NODE("reshape", VALUES(x), .attributes = attributes);
}

/* With int8 weights on float rows, so that it is dynamic. */
static qrt_value add_layer(qrt_value x, qrt_value residual)
{
    int8_t codes[WIDTH * WIDTH];
    for (size_t i = 0; i < LENGTH(codes); i++)
        codes[i] = (int8_t)(uniform(&seed) * 200 - 100);
    const qrt_value weights =
        add_constant(quantized(tensor_over(QRT_INT8, codes, SHAPE(WIDTH, WIDTH)), 0.002f, 0));
    return NODE("linear", VALUES(x, weights, QRT_NO_VALUE, residual));
}

/* The mask is made after the first layer, and the model must move it to the front. */
static qrt_model *make_encoder(bool weighted)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "length", 6));
    qrt_value x = add_input("x", QRT_FLOAT32, "batch, length, 32");
    const qrt_value weights = add_input("weights", QRT_FLOAT32, "batch, length, 1");
    for (int layer = 0; layer < 2; layer++) {
        const qrt_value heads =
            reshaped(add_layer(x, QRT_NO_VALUE), "{\"shape\": [\"batch\", \"length\", 2, 16]}");
        const qrt_value mask = reshaped(NODE("cast", VALUES(weights), .dtype = QRT_BOOL),
                                        "{\"shape\": [\"batch\", 1, 1, \"length\"]}");
        const qrt_value attended = reshaped(NODE("attention", VALUES(heads, heads, heads, mask)),
                                            "{\"shape\": [\"batch\", \"length\", 32]}");
        x = NODE("layer_norm", VALUES(add_layer(NODE("gelu", VALUES(attended)), x)));
    }
    return finish_graph(
        weighted
            ? NODE("sum", VALUES(NODE("mul", VALUES(x, weights))), .attributes = "{\"axes\": [1]}")
            : NODE("slice", VALUES(x), .attributes = "{\"axis\": 1, \"begin\": -1}"));
}

static void padding_is_skipped_and_no_bit_changes(void **state)
{
    enum { BATCH = 5, TOKENS = 70 };
    static const int ranges[BATCH][2] = {{0, 70}, {0, 3}, {0, 0}, {60, 70}, {9, 41}};
    for (int weighted = 0; weighted < 2; weighted++) {
        const qrt_model *model = make_encoder(weighted);
        size_t skipping_layers = 0;
        for (qrt_value value = 1; value <= model->graph->info.node_count; value++)
            skipping_layers += qrt_node_is(model->graph->nodes[value], "linear") &&
                               model->padding->of[value].skips;
        assert_int_equal(skipping_layers, 4);
        qrt_tensor *inputs[] = {small_integers(&seed, SHAPE(BATCH, TOKENS, WIDTH)),
                                small_integers(&seed, SHAPE(BATCH, TOKENS, 1))};
        float *weights = inputs[1]->info.data;
        for (int i = 0; i < BATCH * TOKENS; i++)
            weights[i] = i % TOKENS >= ranges[i / TOKENS][0] && i % TOKENS < ranges[i / TOKENS][1];
        assert_same_values(stream_of(state),
                           call_session(session_of(model, stream_of(state)), inputs, 2),
                           evaluate_graph((int64_t[]){BATCH, TOKENS}, inputs, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(a_user_is_computed_once, "cpu"),
        DEVICE_TEST(padding_is_skipped_and_no_bit_changes, "cpu"),
        DEVICE_TEST(padding_is_skipped_and_no_bit_changes, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
