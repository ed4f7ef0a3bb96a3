/* What passes can prove of shapes, and that what they prove is true. */
#include "graph/node.h"
#include "graph/shapes.h"
#include "support_graphs.h"

#include <string.h>

#define MAX_VALUES 64

static uint64_t seed = 1;

static int64_t below(int64_t limit)
{
    return (int64_t)(uniform(&seed) * (double)limit);
}

static qrt_graph *start_with_sizes(void)
{
    qrt_graph *graph = start_graph();
    assert_succeeds(qrt_graph_add_size(graph, "h", 12));
    assert_succeeds(qrt_graph_add_size(graph, "w", 12));
    return graph;
}

static qrt_shapes shapes_of(const qrt_graph *graph)
{
    uint32_t uses[MAX_VALUES];
    assert_true(graph->info.node_count < MAX_VALUES);
    memset(uses, 1, sizeof uses);
    qrt_shapes shapes = {0};
    assert_succeeds(qrt_shapes_infer(graph, uses, &shapes));
    return shapes;
}

static void equal_expressions_have_one_form(void **state)
{
    (void)state;
    static const struct {
        const char *lengths;
        bool equal;
    } cases[] = {
        {"h, w", false},
        {"(h + 1) * (w + 2), 2 * h + w * (h + 1) + 2", true},
        {"(h - 3) // 2 + 2, (h + 1) // 2", true},
        {"h // 2, (h + 1) // 2", false},
        {"2 * (h // 2), h", false},
        {"2 * (h // 2) + h % 2, h", true},
        {"((h + 1) // 2 + 1) // 2, (h - 1) // 4 + 1", true},
        {"(6 * h * w + 3 * w) // (3 * w), 2 * h + 1", true},
        {"(h * w + 1) // w, h", false}, /* Not at a width of 1. */
        {"min(h, h + w), max(h, h - 2)", true},
        {"min(h, 512), h", false},
        {"min(h, w) + max(w, h), h + w", true},
        {"h * h * h * h * h, h * h * h * h", false}, /* It has too many factors to expand. */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const qrt_graph *graph = start_with_sizes();
        const qrt_value x = add_input("x", QRT_FLOAT32, cases[i].lengths);
        qrt_shapes shapes = shapes_of(graph);
        const bool equal = shapes.of[x].lengths[0] == shapes.of[x].lengths[1];
        qrt_shapes_clear(&shapes);
        if (equal != cases[i].equal)
            fail_msg("%s are %s", cases[i].lengths, equal ? "proved equal" : "not proved equal");
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static char *random_expression(char *text, int depth)
{
    static const char *const leaves[] = {"h", "w", "h", "1", "2", "3", "4"};
    static const char *const forms[][3] = {{"(", "+", ")"},    {"(", "-", ")"},   {"(", "*", ")"},
                                           {"(", "//", ")"},   {"(", "//", ")"},  {"(", "%", ")"},
                                           {"min(", ",", ")"}, {"max(", ",", ")"}};
    if (!depth || !below(4))
        return stpcpy(text, leaves[below(LENGTH(leaves))]);
    const char *const *form = forms[below(LENGTH(forms))];
    text = random_expression(stpcpy(text, form[0]), depth - 1);
    return stpcpy(random_expression(stpcpy(text, form[1]), depth - 1), form[2]);
}

static void expressions_of_one_form_have_one_value(void **state)
{
    (void)state;
    enum { COUNT = 4000 };
    static qrt_size_list lists[COUNT];
    static qrt_length lengths[COUNT];
    const qrt_graph *graph = start_with_sizes();
    qrt_lengths l = {0};
    size_t compared = 0;
    for (size_t i = 0, twin; i < COUNT; i++) {
        char text[256];
        random_expression(text, 3);
        assert_succeeds(qrt_sizes_parse(&lists[i], text, graph->size_numbers));
        qrt_sizes_express(&lists[i], &l, &lengths[i]);
        for (twin = 0; lengths[twin] != lengths[i];)
            twin++;
        for (int64_t point = 0; point < 49; point++) {
            const int64_t sizes[] = {0, point % 7, point / 7};
            int64_t own, other;
            if (qrt_sizes_evaluate(&lists[i], sizes, &own) ||
                qrt_sizes_evaluate(&lists[twin], sizes, &other))
                continue;
            compared += twin < i;
            if (own != other)
                fail_msg("%s is %ld at h = %ld and w = %ld, but its form gives %ld", text,
                         (long)own, (long)sizes[1], (long)sizes[2], (long)other);
        }
    }
    assert_true(compared > (size_t)10 * COUNT);
    for (size_t i = 0; i < COUNT; i++)
        qrt_sizes_clear(&lists[i]);
    qrt_lengths_clear(&l);
}

/* Each node reads x, which is [batch, 2, h, w], and then `other` if that is not NULL. */
static const struct {
    const char *op, *attributes, *other, *shape;
} rules[] = {
    {"relu", NULL, NULL, "batch, 2, h, w"},
    {"add", NULL, "2, 1, w", "batch, 2, h, w"},
    {"add", NULL, "min(h, 512), 1", "batch, 2, h, w"},
    {"softmax", "{\"axis\": 1}", NULL, "batch, 2, h, w"},
    {"cat", "{\"axis\": -2}", "batch, 2, w, w", "batch, 2, h + w, w"},
    {"stack", "{\"axis\": 2}", "batch, 2, h, w", "batch, 2, 2, h, w"},
    {"sum", "{\"axes\": [1, -1]}", NULL, "batch, h"},
    {"mean", "{\"axes\": 2, \"keepdim\": true}", NULL, "batch, 2, 1, w"},
    {"pad", "{\"before\": [0, 0, 1, -2], \"after\": [1, 0, 2, 0]}", NULL,
     "batch + 1, 2, h + 3, w - 2"},
    {"max_pool2d", "{\"kernel\": [3, 2], \"stride\": 2, \"padding\": [1, 0]}", NULL,
     "batch, 2, (h + 1) // 2, w // 2"},
    {"max_pool2d", "{\"kernel\": [3, 2], \"stride\": [2, 3], \"ceil_mode\": true}", NULL,
     "batch, 2, h // 2, (w + 2) // 3"},
    {"adaptive_avg_pool2d", "{\"output_size\": [3, 0]}", NULL, "batch, 2, 3, w"},
    {"upsample_nearest2d", "{\"scale_factor\": [2, 3]}", NULL, "batch, 2, 2 * h, 3 * w"},
    {"permute", "{\"order\": [3, 0, 2, 1]}", NULL, "w, batch, h, 2"},
    {"reshape", "{\"shape\": [\"h\", -1, 2]}", NULL, "h, batch * w, 2"},
    {"expand", "{\"shape\": [\"w\", -1, 2, -1, \"w\"]}", NULL, "w, batch, 2, h, w"},
    {"slice", "{\"axis\": 2, \"step\": 3}", NULL, "batch, 2, (h + 2) // 3, w"},
    {"slice", "{\"axis\": 2, \"end\": -1}", NULL, "batch, 2, max(h - 1, 0), w"},
    {"slice", "{\"axis\": 3, \"end\": \"h\"}", NULL, "batch, 2, h, min(w, h)"},
    {"conv2d", "{\"stride\": [2, 1], \"padding\": 1, \"dilation\": [1, 2]}", NULL,
     "batch, 5, (h + 1) // 2, w - 2"},
};

/* Runs the graph's last node alone, and compares its shape with that of the value `declared`. */
static void check_at_sizes(const qrt_graph *graph, qrt_value declared, const int64_t *sizes)
{
    const qrt_node *node = graph->nodes[graph->info.node_count];
    qrt_tensor forms[2] = {0}, *operands[QRT_MAX_INPUTS] = {0};
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_node *input = graph->nodes[node->operands[i]];
        operands[i] = &forms[i];
        forms[i].info = *input->info.form;
        assert_succeeds(qrt_sizes_evaluate(&input->sizes, sizes, forms[i].info.shape));
        assert_succeeds(qrt_form_row_major(&forms[i].info));
    }
    qrt_result result;
    int64_t wanted[QRT_MAX_RANK];
    assert_succeeds(qrt_sizes_evaluate(&graph->nodes[declared]->sizes, sizes, wanted));
    if (qrt_node_infer(node, sizes, operands, &result) == QRT_OK)
        assert_memory_equal(result.form.shape, wanted, (size_t)result.form.rank * sizeof *wanted);
}

static void each_kind_knows_its_shape(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(rules); i++) {
        const qrt_graph *graph = start_with_sizes();
        qrt_value inputs[2] = {add_input("x", QRT_FLOAT32, "batch, 2, h, w")};
        const qrt_value declared = add_input("declared", QRT_FLOAT32, rules[i].shape);
        if (rules[i].other)
            inputs[1] = add_input("other", QRT_FLOAT32, rules[i].other);
        else if (strcmp(rules[i].op, "conv2d") == 0)
            inputs[1] = add_constant(small_integers(&seed, SHAPE(5, 2, 3, 3)));
        const qrt_value y = NODE(rules[i].op, .inputs = inputs, .input_count = inputs[1] ? 2 : 1,
                                 .attributes = rules[i].attributes);
        qrt_shapes shapes = shapes_of(graph);
        const bool proved = qrt_shapes_are_equal(&shapes, y, declared);
        qrt_shapes_clear(&shapes);
        if (!proved)
            fail_msg("%s is not proved to give [%s]", rules[i].op, rules[i].shape);
        for (int64_t point = 0; point < 128; point++)
            check_at_sizes(graph, declared, (int64_t[]){point / 64, point % 8, point / 8 % 8});
    }
}

/* The two sizes are equal in the example, and the first sum refuses most others. */
static void a_residual_that_may_broadcast_is_not_fused(void **state)
{
    start_with_sizes();
    const qrt_value user = add_input("user", QRT_FLOAT32, "w, 2");
    const qrt_value both = NODE("add", VALUES(add_input("items", QRT_FLOAT32, "h, 2"), user));
    const qrt_value weight = add_constant(small_integers(&seed, SHAPE(2, 2)));
    const qrt_value block = NODE("add", VALUES(NODE("linear", VALUES(both, weight)), both));
    const qrt_model *model =
        finish_graph(NODE("add", VALUES(NODE("linear", VALUES(block, weight)), user)));
    assert_string_equal(ops_of(model), "add linear linear add");
    qrt_tensor *inputs[] = {small_integers(&seed, SHAPE(1, 2)), small_integers(&seed, SHAPE(7, 2))};
    assert_same_values(stream_of(state),
                       call_session(session_of(model, stream_of(state)), inputs, 2),
                       evaluate_graph((int64_t[]){0, 7, 1}, inputs, 0));
}

static void an_unmet_condition_is_reported_first(void **state)
{
    start_with_sizes();
    const qrt_value x = add_input("x", QRT_FLOAT32, "batch, h");
    const qrt_value positions =
        NODE("slice", VALUES(add_constant(small_integers(&seed, SHAPE(16)))),
             .attributes = "{\"axis\": 0, \"end\": \"h\"}");
    const qrt_value y = NODE("require", "h <= 16", VALUES(NODE("add", VALUES(x, positions))),
                             .attributes = "{\"size\": \"16 - h\"}");
    qrt_session *session = session_of(finish_graph(y), stream_of(state));
    qrt_tensor *too_long = small_integers(&seed, SHAPE(2, 17)), *output = NULL;
    CALL(session, small_integers(&seed, SHAPE(2, 16)));
    assert_refused(qrt_session_call(session, &too_long, 1, &output, 1), QRT_ERR_ARGUMENT,
                   "h is 17; it must be at most 16");
}

static void limits_come_from_monotonic_conditions(void **state)
{
    start_with_sizes();
    qrt_value y = add_input("x", QRT_FLOAT32, "batch, h");
    y = NODE("require", VALUES(y), .attributes = "{\"size\": \"20 - (h + 1) // 2\"}");
    y = NODE("require", VALUES(y), .attributes = "{\"size\": \"2 * h - 5\"}");
    y = NODE("require", "no gap", VALUES(y), .attributes = "{\"size\": \"h % 32 - 1\"}");
    qrt_model *model = finish_graph(y);
    const qrt_size_limits batch = qrt_graph_size_limits(qrt_model_graph(model), 0);
    assert_true(batch.least == 0 && batch.most == INT64_MAX);
    assert_string_equal(qrt_graph_input_limits(qrt_model_graph(model), 0).text,
                        "; h >= 3; h <= 40");
    qrt_session *session = session_of(model, stream_of(state));
    qrt_tensor *too_short = small_integers(&seed, SHAPE(2, 2)), *output = NULL;
    assert_refused(qrt_session_call(session, &too_short, 1, &output, 1), QRT_ERR_ARGUMENT,
                   "h is 2; it must be at least 3");
    qrt_tensor *in_gap = small_integers(&seed, SHAPE(2, 32));
    assert_refused(qrt_session_call(session, &in_gap, 1, &output, 1), QRT_ERR_ARGUMENT,
                   "\"no gap\": the model holds only under this condition, but h is 32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_expressions_have_one_form),
        cmocka_unit_test(expressions_of_one_form_have_one_value),
        DEVICE_TEST(each_kind_knows_its_shape, "cpu"),
        DEVICE_TEST(a_residual_that_may_broadcast_is_not_fused, "cpu"),
        DEVICE_TEST(an_unmet_condition_is_reported_first, "cpu"),
        DEVICE_TEST(limits_come_from_monotonic_conditions, "cpu"),
    };
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
