/* Ops that are made by name, from their schemas. */
#include "support.h"

#include <string.h>

static void an_op_is_made_from_named_attributes(void **state)
{
    qrt_stream *stream = stream_of(state);
    float values[] = {1, 5, 2, 4, 3, 6};
    qrt_tensor *x = tensor_over(QRT_FLOAT32, values, SHAPE(1, 1, 2, 3)), *y = NULL;
    const qrt_attribute_value attributes[] = {{"kernel", .list = (int32_t[]){2, 2}, .count = 2},
                                              {"stride", .number = 1}};
    const qrt_op_params params = {sizeof params, "max_pool2d",        &x, 1,
                                  attributes,    .attribute_count = 2};
    assert_succeeds(qrt_op_call(stream, &params, &y));
    assert_memory_equal(elements(stream, keep(y)), ((float[]){5, 6}), sizeof(float[2]));

    qrt_op *op;
    char text[200];
    assert_succeeds(qrt_op_create(&params, &op));
    qrt_op_format(keep_op(op), text, sizeof text);
    assert_non_null(strstr(text, "kernel=(2, 2), stride=(1, 1), padding=(0, 0), dilation=(1, 1)"));
}

static void bad_attributes_are_refused_by_name(void **state)
{
    (void)state;
    float values[6] = {0};
    qrt_tensor *x = tensor_over(QRT_FLOAT32, values, SHAPE(1, 1, 2, 3));
    const struct {
        const char *op;
        qrt_attribute_value attribute;
        const char *message;
    } cases[] = {
        {"softmin", {"axis", .number = 1}, "no op named \"softmin\""},
        {"linear", {"relu", .number = 1}, "its own create function"},
        {"softmax", {"axes", .number = 1}, "no attribute \"axes\""},
        {"softmax", {"dtype", .number = 1}, "no attribute \"dtype\""},
        {"softmax", {"axis", .number = 0.5}, "\"axis\" is 0.5"},
        {"softmax", {"axis", .number = 1e10}, "\"axis\" is 1e+10"},
        {"softmax", {"axis", .list = (int32_t[]){0, 1}, .count = 2}, "a list of 2"},
        {"sum", {"axes", .list = (int32_t[9]){0}, .count = 9}, "a list of 9"},
        {"max_pool2d", {"stride", .number = 1}, "needs the attribute \"kernel\""},
        {"maximum", {"relu", .number = 1}, "needs its input \"b\""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        qrt_op *op;
        const qrt_op_params params = {sizeof params,       cases[i].op,         &x, 1,
                                      &cases[i].attribute, .attribute_count = 1};
        assert_int_not_equal(qrt_op_create(&params, &op), QRT_OK);
        assert_null(op);
        if (!strstr(qrt_last_error(), cases[i].message))
            fail_msg("%s", qrt_last_error());
    }
}

static void a_schema_lists_what_callers_set(void **state)
{
    (void)state;
    qrt_op_schema schema;
    assert_succeeds(qrt_op_describe("layer_norm", &schema));
    assert_int_equal(schema.input_count, 3);
    assert_int_equal(schema.required_inputs, 1);
    assert_int_equal(schema.attribute_count, 2);
    assert_string_equal(schema.attributes[1]->name, "eps");
    assert_true(schema.attributes[1]->fallback == 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_DEVICE(an_op_is_made_from_named_attributes),
        DEVICE_TEST(bad_attributes_are_refused_by_name, "cpu"),
        cmocka_unit_test(a_schema_lists_what_callers_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
