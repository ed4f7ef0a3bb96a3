/* Model files: what a round trip keeps, and what is refused. */
#include "support_saved_model.h"

#include "graph/model.h"
#include "io/checksum.h"
#include "ops/dense.h"
#include "support_graphs.h"

#include <float.h>

#define FOR_EVER QRT_TEST_DATA "/version-2.safetensors"

static qrt_status load(const char *path)
{
    qrt_model *model = NULL;
    const qrt_status status = qrt_model_load(path, &model);
    assert_int_equal(status == QRT_OK, model != NULL);
    qrt_model_release(model);
    return status;
}

/* Takes over the model, and gives it as it comes back. Saving that gives the same file. */
static qrt_model *round_trip(qrt_model *model)
{
    qrt_model *loaded;
    assert_succeeds(qrt_model_save(model, "first"));
    assert_succeeds(qrt_model_load("first", &loaded));
    assert_models_equal(model, loaded);
    assert_succeeds(qrt_model_save(loaded, "second"));
    size_t bytes[2];
    uint8_t *files[] = {read_file("first", &bytes[0]), read_file("second", &bytes[1])};
    assert_int_equal(bytes[0], bytes[1]);
    assert_int_equal(memcmp(files[0], files[1], bytes[0]), 0);
    free(files[0]);
    free(files[1]);
    qrt_model_release(model);
    return loaded;
}

static qrt_model *adopted(qrt_graph *graph)
{
    qrt_model *model;
    assert_succeeds(qrt_model_adopt(graph, &model));
    return model;
}

static const qrt_table *table_named(const qrt_model *model, const char *name)
{
    const qrt_node_info *node;
    for (qrt_value v = 1; (node = qrt_graph_node(model->graph, v)); v++)
        if (node->table && strcmp(node->name, name) == 0)
            return node->table;
    return NULL;
}

static void a_round_trip_keeps_everything(void **state)
{
    (void)state;
    qrt_model *model = round_trip(sample_model());
    assert_ptr_equal(table_named(model, "bags.0"), table_named(model, "bags.2"));
    static const char *const names[] = {"bags.0", "bags.1", "bags.2"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        qrt_table *table;
        assert_succeeds(qrt_table_load("first", names[i], &table));
        assert_tables_equal(table, table_named(model, names[i]));
        qrt_table_release(table);
    }
    qrt_model_release(model);
}

static void the_kept_file_gives_its_scores(void **state)
{
    static const float wanted[SAMPLE_BATCH] = {0x1.94c36p-2f, 0x1.2f1c88p-2f};
    qrt_stream *stream = stream_of(state);
    float scores[SAMPLE_BATCH];
    qrt_model *model;
    assert_succeeds(qrt_model_load(FOR_EVER, &model));
    sample_scores(model, stream, scores);
    assert_memory_equal(scores, wanted, sizeof wanted);
    qrt_model_release(model);
}

static void odd_constants_come_back(void **state)
{
    (void)state;
    static char long_name[4000];
    memset(long_name, 'n', sizeof long_name - 1);
    const qrt_qparams channels = {.channels = 3,
                                  .axis = 1,
                                  .scales = (float[]){FLT_MAX, FLT_TRUE_MIN, 0.1f},
                                  .zero_points = (int32_t[]){0, -128, 5}};
    const struct {
        const char *name;
        qrt_tensor_params params;
    } cases[] = {
        {"", {.dtype = QRT_FLOAT32}},
        {"__metadata__", {.dtype = QRT_INT64, .rank = 2, .shape = (int64_t[]){0, 3}}},
        {long_name, {.dtype = QRT_BOOL, .rank = 1, .shape = (int64_t[]){3}}},
        {"w.scales", {.dtype = QRT_BFLOAT16, .rank = 1, .shape = (int64_t[]){1}}},
        {"w",
         {.dtype = QRT_INT8,
          .rank = 4,
          .shape = (int64_t[]){2, 3, 1, 4},
          .strides = (int64_t[]){12, 1, 12, 3},
          .qparams = &channels}},
        {"w",
         {.dtype = QRT_UINT8, .qparams = &(qrt_qparams){.scale = FLT_TRUE_MIN, .zero_point = 255}}},
    };
    qrt_graph *graph;
    qrt_value value;
    assert_succeeds(qrt_graph_create(&graph));
    for (size_t i = 0; i < LENGTH(cases); i++) {
        qrt_tensor_params params = cases[i].params;
        params.size = sizeof params;
        qrt_tensor *tensor;
        assert_succeeds(qrt_tensor_create(&params, &tensor));
        for (size_t k = 0; k < qrt_form_bytes(&tensor->info); k++)
            ((uint8_t *)tensor->info.data)[k] = (uint8_t)(255 - k);
        assert_succeeds(qrt_graph_share_constant(graph, cases[i].name, tensor, &value));
        qrt_tensor_release(tensor);
    }
    assert_succeeds(qrt_graph_add_output(graph, "y", value));
    qrt_model_release(round_trip(adopted(graph)));
}

static void a_loaded_convolution_shares_its_codes(void **state)
{
    int8_t codes[2 * 3 * 2 * 2];
    for (size_t i = 0; i < LENGTH(codes); i++)
        codes[i] = (int8_t)i;
    start_graph();
    const qrt_value x = NODE("quantize", VALUES(add_input("x", QRT_FLOAT32, "batch, 3, 2, 2")),
                             .dtype = QRT_UINT8, .scale = 1, .zero_point = 9);
    const qrt_tensor *weight = quantized(tensor_over(QRT_INT8, codes, SHAPE(2, 3, 2, 2)), 1, 0);
    const qrt_model *model = finish_graph(NODE("conv2d", VALUES(x, add_constant(weight))));
    qrt_model *loaded;
    assert_succeeds(qrt_model_save(model, "convolution.safetensors"));
    assert_succeeds(qrt_model_load("convolution.safetensors", &loaded));
    assert_int_equal(remove("convolution.safetensors"), 0);

    const qrt_node *conv = loaded->graph->nodes[loaded->graph->info.outputs[0].value];
    const qrt_node_info *constant = &qrt_node_input(loaded->graph, conv, QRT_DENSE_WEIGHT)->info;
    assert_ptr_equal(((const qrt_dense_op *)conv->op)->weights->info.values, constant->form->data);
    assert_memory_equal(elements(stream_of(state), constant->constant), codes, sizeof codes);
    qrt_model_release(loaded);
    release_graph(NULL);
}

/* `tables` lookups, which qrt_model_create() would group, and then a chain of sums. */
static qrt_model *large_model(int tables, size_t nodes, const char *note)
{
    qrt_graph *graph;
    qrt_value ids, inputs[2] = {0};
    assert_succeeds(qrt_graph_create(&graph));
    assert_succeeds(qrt_graph_add_input(graph, "ids", QRT_INT32, "2", &ids));
    for (int i = 0; i < tables; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "t%d", i);
        qrt_table *table = seeded_table(3, 4, QRT_UINT8, QRT_FLOAT32, (unsigned)i);
        inputs[0] = ids;
        assert_succeeds(qrt_graph_add_table(graph, name, table, &inputs[1]));
        assert_succeeds(qrt_graph_add(
            graph, &(qrt_node_spec){.op = "embedding", .inputs = inputs, .input_count = 2},
            inputs));
        qrt_table_release(table);
    }
    while (graph->info.node_count < nodes) {
        inputs[1] = inputs[0];
        assert_succeeds(qrt_graph_add(
            graph, &(qrt_node_spec){.op = "add", .inputs = inputs, .input_count = 2, .note = note},
            inputs));
    }
    assert_succeeds(qrt_graph_add_output(graph, "y", inputs[0]));
    return adopted(graph);
}

static void what_saves_also_loads(void **state)
{
    (void)state;
    qrt_model_release(round_trip(large_model(1000, 5000, NULL)));
    static char commas[4000];
    memset(commas, ',', sizeof commas - 1);
    qrt_model *model = large_model(1, 300, commas);
    assert_refused(qrt_model_save(model, "first"), QRT_ERR_FORMAT, "the limit is 1048576");
    qrt_model_release(model);
    assert_int_equal(count_files(), 2);
    assert_succeeds(load("first"));
}

static void tables_and_models_are_told_apart(void **state)
{
    (void)state;
    qrt_table *table = NULL;
    assert_refused(load(QRT_TEST_DATA "/version-1.safetensors"), QRT_ERR_FORMAT,
                   "a table file, not a model");
    write_npy("a", 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}", "1234", 4);
    assert_refused(load("a"), QRT_ERR_FORMAT, "not a qrt model");
    assert_refused(qrt_table_load(FOR_EVER, NULL, &table), QRT_ERR_ARGUMENT, "this is a model");

    qrt_graph *graph;
    qrt_value x;
    assert_succeeds(qrt_graph_create(&graph));
    assert_succeeds(qrt_graph_add_input(graph, "x", QRT_FLOAT32, "", &x));
    assert_succeeds(qrt_graph_add_output(graph, "y", x));
    qrt_model_release(round_trip(adopted(graph)));
    assert_refused(qrt_table_load("first", NULL, &table), QRT_ERR_FORMAT, "this is a model");

    qrt_file *file;
    table = seeded_table(2, 3, QRT_UINT4, QRT_FLOAT16, 1);
    assert_succeeds(qrt_table_save(table, "table", NULL));
    assert_succeeds(qrt_file_open("table", &file));
    assert_int_equal(qrt_file_describe(file)->version, 1);
    qrt_file_release(file);
    qrt_table_release(table);
}

static void any_flipped_byte_or_cut_is_refused(void **state)
{
    (void)state;
    size_t bytes = 0;
    uint8_t *data = read_file(FOR_EVER, &bytes);
    /* The manifest has one checksum, so a sample of its bytes will do. */
    for (size_t at = 0; at < bytes; at += at < 100 || at + 1200 > bytes ? 1 : 37) {
        data[at] ^= 1U << at % 8;
        write_file("m", data, bytes);
        data[at] ^= 1U << at % 8;
        if (load("m") != QRT_ERR_FORMAT)
            fail_msg("byte %zu went unnoticed", at);
    }
    for (size_t cut = 1; cut < bytes; cut += cut / 4 + 1) {
        write_file("m", data, bytes - cut);
        assert_int_equal(load("m"), QRT_ERR_FORMAT);
    }
    free(data);
}

static const char *with_double_quotes(const char *text, char *copy)
{
    for (size_t i = 0; i <= strlen(text); i++)
        copy[i] = text[i] == '\'' ? '"' : text[i];
    return copy;
}

/* The kept file, with the first `old` of its manifest replaced and the checksum made good. */
static void write_forged(const char *old, const char *forgery)
{
    old = with_double_quotes(old, (char[100]){0});
    forgery = with_double_quotes(forgery, (char[100]){0});
    size_t bytes = 0;
    uint8_t *data = read_file(FOR_EVER, &bytes);
    uint64_t length;
    memcpy(&length, data, sizeof length);
    json_t *header = json_loadb((char *)data + 8, length, 0, NULL);
    json_t *metadata = json_object_get(header, "__metadata__");
    const char *text = json_string_value(json_object_get(metadata, "qrt.manifest"));
    const char *at = strstr(text, old);
    if (!at)
        fail_msg("the manifest lacks %s", old);
    json_t *forged = json_sprintf("%.*s%s%s", (int)(at - text), text, forgery, at + strlen(old));
    const uint64_t hash =
        XXH3_64bits_withSeed(json_string_value(forged), json_string_length(forged), 2);
    json_object_set_new(metadata, "qrt.manifest", forged);
    json_object_set_new(metadata, "qrt.checksum", json_string(qrt_checksum_of(hash).digits));
    char *printed = json_dumps(header, 0);
    write_safetensors("m", printed, data + 8 + length, bytes - 8 - length);
    free(printed);
    json_decref(header);
    free(data);
}

static void a_graph_that_lies_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"'inputs':[1]", "'inputs':[22]", "cycle"},
        {"'inputs':[1]", "'inputs':[4294967297]", "cycle"},
        {"'inputs':[1]", "'inputs':[-1]", "not the number of a node"},
        {"'inputs':[1]", "'inputs':[]", "number of inputs"},
        {"'inputs':[1]", "'inputs':[1],'later':1", "later"},
        {"'op':'sigmoid'", "'op':'conv3d'", "no op \"conv3d\""},
        {"'relu':true", "'gelu':true", "gelu"},
        {"{'relu':true}", "[1]", "not an object"},
        {"batch, 13", "batch, 14", "linear \"bottom\""},
        {"batch, 13", "rows, 13", "rows"},
        {"batch, 13", "batch * 4611686018427387904, 13", "input \"dense\""},
        {"'example':3", "'example':4611686018427387904", "input \"dense\""},
        {"'zero_point':100", "'zero_point':4294967396", "zero_point is"},
        {"'scale':0.0049", "'scale':1e39,'snr_db':0.0049", "a positive float32"},
        {"'tensor':'bias'", "'tensor':'weight'", "already belongs"},
        {"'tensor':'bias'", "'tensor':'bags.0'", "already belongs"},
        {"'tensor':'bias'", "'tensor':'nothing'", "no tensor is named"},
        {"'tensor':'bias'", "'tensor':'bias','order':[1]", "node"},
        {"'scales':'weight.scales'", "'scales':'weight.scales','zero_points':'bias'", "int32"},
        {"'axis':0", "'axis':1", "channels"},
        {"'op':'table','name':'bags.1'", "'op':'table','name':'x'", "no table is named"},
        {"'name':'bags.2'", "'name':'bags.2','skip_bad_indices':true", "already belongs"},
        {"'name':'y','value':", "'name':'y','value':9", "an output's value"},
        {"'trained':", "'a':1,'trained':", "not text"},
        {"'graph'", "'giraffe'", "lacks its graph"},
    };
    write_forged("trained", "tested");
    assert_succeeds(load("m"));
    for (size_t i = 0; i < LENGTH(cases); i++) {
        write_forged(cases[i][0], cases[i][1]);
        assert_refused(load("m"), QRT_ERR_FORMAT, cases[i][2]);
    }
}

static void tensors_are_saved_as_npy(void **state)
{
    (void)state;
    qrt_tensor *columns, *loaded, *codes;
    qrt_file *file;
    assert_succeeds(
        qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 2,
                                   .shape = (int64_t[]){2, 3}, .strides = (int64_t[]){1, 2}),
                        (int32_t[]){0, 3, 1, 4, 2, 5}, &columns));
    assert_succeeds(qrt_tensor_save_npy(columns, "a"));
    assert_succeeds(qrt_file_open("a", &file));
    assert_succeeds(qrt_file_read_tensor(file, NULL, &loaded));
    assert_true(qrt_form_same_shape(&loaded->info, &columns->info));
    assert_memory_equal(loaded->info.data, ((int32_t[]){0, 1, 2, 3, 4, 5}), 6 * sizeof(int32_t));
    assert_succeeds(qrt_tensor_with_qparams(columns, &(qrt_qparams){.scale = 1}, &codes));
    assert_refused(qrt_tensor_save_npy(codes, "a"), QRT_ERR_ARGUMENT, "dequantize");
    qrt_tensor_release(codes);
    qrt_tensor_release(loaded);
    qrt_tensor_release(columns);
    qrt_file_release(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_round_trip_keeps_everything),
        DEVICE_TEST(the_kept_file_gives_its_scores, "reference"),
        DEVICE_TEST(the_kept_file_gives_its_scores, "cpu"),
        FILE_TEST(odd_constants_come_back),
        DEVICE_TEST(a_loaded_convolution_shares_its_codes, "cpu"),
        FILE_TEST(what_saves_also_loads),
        FILE_TEST(tables_and_models_are_told_apart),
        FILE_TEST(any_flipped_byte_or_cut_is_refused),
        FILE_TEST(a_graph_that_lies_is_refused),
        FILE_TEST(tensors_are_saved_as_npy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
