/* The attributes of the graph nodes that reduce, normalise and resize. */
#include "support_graphs.h"

static void attributes_reach_the_ops(void **state)
{
    static const struct {
        const char *op, *attributes;
        int rank;
        int64_t count;
        float first, last;
    } cases[] = {
        {"sum", "{}", 0, 1, 16, 16},
        {"mean", "{\"axes\": [-1, 0], \"keepdim\": true}", 4, 2, 2, 6},
        {"amax", "{\"axes\": 2}", 3, 2, 5, 7},
        {"norm", "{\"p\": 1, \"axes\": [3]}", 3, 2, 4, 12},
        {"cumsum", "{\"axis\": 2}", 4, 4, 1, 10},
        {"softmax", "{\"axis\": 1}", 4, 4, 1, 1},
        {"layer_norm", "{\"eps\": 3}", 4, 4, -0.5F, 0.5F},
        {"layer_norm", "{\"axes\": 2, \"eps\": 11}", 4, 4, -0.75F, 0.75F},
        {"pad", "{\"before\": [0, 0, -1, 0], \"after\": [0, 0, 0, 3], \"value\": 9}", 4, 5, 5, 9},
        {"upsample_nearest2d", "{\"scale_factor\": [0.5, 1.5]}", 4, 3, 1, 3},
        {"upsample_nearest2d", "{\"output_size\": 3}", 4, 9, 1, 7},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        start_graph();
        const qrt_value flat = add_input("x", QRT_FLOAT32, "2 * batch");
        const qrt_value x =
            NODE("reshape", VALUES(flat), .attributes = "{\"shape\": [1, 1, -1, 2]}");
        const qrt_model *model =
            finish_graph(NODE(cases[i].op, VALUES(x), .attributes = cases[i].attributes));
        const qrt_tensor_info *y =
            qrt_tensor_describe(CALL(session_of(model, stream_of(state)), FLOATS(1, 3, 5, 7)));
        const float *values = y->data;
        assert_int_equal(y->rank, cases[i].rank);
        assert_int_equal(y->count, cases[i].count);
        assert_true(values[0] == cases[i].first && values[y->count - 1] == cases[i].last);
    }
}

static void bad_attributes_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"norm", "{\"p\": 0}", "p is 0"},
        {"sum", "{\"p\": 2}", "no attribute \"p\""},
        {"softmax", "{}", "needs the attribute \"axis\""},
        {"layer_norm", "{\"axes\": 5}", "rank 4"},
        {"pad", "{\"before\": [1], \"after\": [1]}", "rank 4"},
        {"upsample_nearest2d", "{\"scale_factor\": [1, 2, 3]}", "one or two numbers"},
    };
    start_graph();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, 1, 2, 2");
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(TRY_NODE(cases[i][0], VALUES(x), .attributes = cases[i][1]),
                       QRT_ERR_ARGUMENT, cases[i][2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(attributes_reach_the_ops, "cpu"),
        cmocka_unit_test(bad_attributes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
