/* Integers of one type become those of another, in memory and from files, or are refused. */
#include "support_files.h"
#include "support_graphs.h"

static void a_conversion_keeps_every_value_or_fails(void **state)
{
    static const struct {
        qrt_dtype to;
        int64_t least, greatest; /* Each has a neighbour that does not fit. */
    } cases[] = {
        {QRT_BOOL, 0, 1},
        {QRT_UINT8, 0, 255},
        {QRT_INT8, -128, 127},
        {QRT_INT32, INT32_MIN, INT32_MAX},
        {QRT_FLOAT32, -(1 << 24), 1 << 24},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const qrt_dtype to = cases[i].to;
        int64_t ends[] = {cases[i].least, cases[i].greatest};
        qrt_tensor *x = tensor_over(QRT_INT64, ends, SHAPE(2)), *narrow, *wide = NULL;
        assert_succeeds(qrt_tensor_convert_integers(x, "ids", to, &narrow));
        assert_int_equal(qrt_tensor_describe(keep(narrow))->dtype, to);
        assert_succeeds(to == QRT_FLOAT32
                            ? qrt_cast(stream_of(state), narrow, QRT_INT64, &wide)
                            : qrt_tensor_convert_integers(narrow, "ids", QRT_INT64, &wide));
        assert_memory_equal(elements(stream_of(state), keep(wide)), ends, sizeof ends);

        ends[1]++;
        assert_refused(qrt_tensor_convert_integers(x, "ids", to, &narrow), QRT_ERR_ARGUMENT,
                       "element 1 of ids");
        ends[0]--;
        assert_refused(qrt_tensor_convert_integers(x, "ids", to, &narrow), QRT_ERR_ARGUMENT,
                       "element 0 of ids");
        assert_null(narrow);
    }
    qrt_tensor *y;
    assert_refused(qrt_tensor_convert_integers(INT64S(INT64_MAX), "ids", QRT_FLOAT32, &y),
                   QRT_ERR_ARGUMENT, "9223372036854775807, which does not fit in float32");
    assert_refused(qrt_tensor_convert_integers(FLOATS(1), "ids", QRT_INT32, &y), QRT_ERR_TYPE,
                   "ids is float32");
    assert_refused(qrt_tensor_convert_integers(quantized(INT32S(1), 2, 0), "ids", QRT_INT64, &y),
                   QRT_ERR_TYPE, "quantized");
}

static void only_an_input_of_indices_takes_any_width(void **state)
{
    start_graph();
    const qrt_value ids = add_input("ids", QRT_INT32, "batch");
    const qrt_value counts = add_input("counts", QRT_INT32, "batch");
    const qrt_value table =
        add_table("table", table_of(stream_of(state), (float[]){1}, 1, 1, QRT_UINT8));
    const qrt_value floats = NODE("cast", VALUES(counts), .dtype = QRT_FLOAT32);
    const qrt_model *model =
        finish_graph(NODE("add", VALUES(NODE("embedding", VALUES(ids, table)), floats)));
    assert_true(qrt_model_takes_any_width(model, 0));
    assert_false(qrt_model_takes_any_width(model, 1));
    assert_false(qrt_model_takes_any_width(model, 2));
}

static void a_file_is_widened_or_refused(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        qrt_status status;
        int64_t first;
    } cases[] = {
        {"{\"a\":{\"dtype\":\"I16\",\"shape\":[4],\"data_offsets\":[0,8]}}", QRT_OK, -2},
        {"{\"a\":{\"dtype\":\"U16\",\"shape\":[2,2],\"data_offsets\":[0,8]}}", QRT_OK, 0xfffe},
        {"{\"a\":{\"dtype\":\"U32\",\"shape\":[2],\"data_offsets\":[0,8]}}", QRT_OK, 0xfffffffe},
        {"{\"a\":{\"dtype\":\"U64\",\"shape\":[],\"data_offsets\":[0,8]}}", QRT_ERR_ARGUMENT, 0},
        {"{\"a\":{\"dtype\":\"U32\",\"shape\":[3],\"data_offsets\":[0,8]}}", QRT_ERR_FORMAT, 0},
        {"{\"a\":{\"dtype\":\"F8_E5M2\",\"shape\":[8],\"data_offsets\":[0,8]}}", QRT_ERR_TYPE, 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        qrt_file *file;
        qrt_tensor *tensor;
        write_safetensors("ids", cases[i].header, &(int64_t){-2}, 8);
        assert_succeeds(qrt_file_open("ids", &file));
        assert_int_equal(qrt_file_read_tensor(file, NULL, &tensor), cases[i].status);
        if (tensor)
            assert_int_equal(*(int64_t *)qrt_tensor_describe(keep(tensor))->data, cases[i].first);
        qrt_file_release(file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {DEVICE_TEST(a_conversion_keeps_every_value_or_fails, "cpu"),
                                       DEVICE_TEST(only_an_input_of_indices_takes_any_width, "cpu"),
                                       FILE_TEST(a_file_is_widened_or_refused)};
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
