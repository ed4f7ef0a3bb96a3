#include "support_saved_model.h"

#include "graph/model.h"
#include "support_graphs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DENSE = 13, DIM = 4, TABLES = 3, WIDTH = (TABLES + 1) * DIM };

static qrt_value add_weights(qrt_graph *graph, const char *name, qrt_dtype dtype, int rank,
                             const int64_t *shape, const qrt_qparams *qparams)
{
    qrt_tensor *tensor;
    qrt_value value;
    assert_succeeds(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = rank,
                                                 .shape = shape, .qparams = qparams),
                                      &tensor));
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++)
        if (dtype == QRT_INT8)
            ((int8_t *)info->data)[i] = (int8_t)(i * 37 % 255 - 127);
        else
            ((float *)info->data)[i] = (float)(i % 7 - 2) / 16;
    assert_succeeds(qrt_graph_add_constant(graph, name, tensor, &value));
    qrt_tensor_release(tensor);
    return value;
}

static qrt_table *make_table(int64_t rows, qrt_dtype dtype)
{
    float weights[8 * DIM];
    for (size_t i = 0; i < LENGTH(weights); i++)
        weights[i] = (float)((int64_t)i * rows % 11 - 5) / 8;
    qrt_stream *stream;
    qrt_tensor *tensor;
    qrt_table *table;
    assert_succeeds(qrt_stream_create(NULL, "reference", &stream));
    assert_succeeds(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2,
                                               .shape = (int64_t[]){rows, DIM}),
                                    weights, &tensor));
    assert_succeeds(
        qrt_table_quantize(stream, tensor, QRT_PARAMS(qrt_table_params, .dtype = dtype), &table));
    qrt_tensor_release(tensor);
    qrt_stream_release(stream);
    return table;
}

/* The last table is the first again, under another name. */
static void add_bags(qrt_graph *graph, qrt_value *pooled)
{
    qrt_table *tables[] = {make_table(7, QRT_UINT4), pruned(make_table(2, QRT_UINT8))};
    qrt_value inputs[TABLES][2];
    char name[32], size[32];
    for (int i = 0; i < TABLES; i++) {
        (void)snprintf(size, sizeof size, "count%d", i);
        assert_succeeds(qrt_graph_add_size(graph, size, 6L * (i + 1)));
        (void)snprintf(name, sizeof name, "indices.%d", i);
        inputs[i][0] = add_input(name, QRT_INT64, size);
        (void)snprintf(name, sizeof name, "offsets.%d", i);
        inputs[i][1] = add_input(name, QRT_INT64, "batch");
    }
    for (int i = 0; i < TABLES; i++) {
        (void)snprintf(name, sizeof name, "bags.%d", i);
        const qrt_value table = add_table(name, tables[i % 2]);
        pooled[i] = NODE("embedding_bag", VALUES(inputs[i][0], inputs[i][1], 0, table),
                         .name = name, .attributes = "{\"mode\": \"sum\"}");
    }
    qrt_table_release(tables[0]);
    qrt_table_release(tables[1]);
}

static void add_measurements(qrt_graph *graph)
{
    static const double ratios[] = {INFINITY, 41.0 / 3, 37.25};
    size_t next = 0;
    for (qrt_value v = 1; v <= graph->info.node_count; v++)
        if (graph->nodes[v]->info.note[0])
            graph->nodes[v]->info.snr_db = ratios[next++ % LENGTH(ratios)];
}

qrt_model *sample_model(void)
{
    qrt_graph *graph = start_graph();
    qrt_value x = add_input("dense", QRT_FLOAT32, "batch, 13"), vectors[TABLES + 1];
    add_bags(graph, vectors + 1);

    x = NODE("quantize", VALUES(x), .dtype = QRT_UINT8, .scale = 0.02f, .zero_point = 100,
             .note = "feeds \"bottom\"");
    const qrt_qparams by_output = {.channels = DIM,
                                   .scales = (float[]){1e-3f, 2e-3f, 3e-3f, 7e-3f}};
    qrt_value weight = add_weights(graph, "weight", QRT_INT8, SHAPE(DIM, DENSE), &by_output);
    const qrt_value bias = add_weights(graph, "bias", QRT_FLOAT32, SHAPE(DIM), NULL);
    x = NODE("linear", VALUES(x, weight, bias), .name = "bottom", .dtype = QRT_UINT8,
             .attributes = "{\"relu\": true}", .scale = 0.01f, .note = "quantized");
    vectors[0] = NODE("dequantize", VALUES(x), .name = "bottom");
    x = NODE("cat", .inputs = vectors, .input_count = LENGTH(vectors),
             .attributes = "{\"axis\": 1}");
    weight =
        add_weights(graph, "weight", QRT_INT8, SHAPE(1, WIDTH), &(qrt_qparams){.scale = 5e-3f});
    x = NODE("linear", VALUES(x, weight), .name = "top", .note = "dynamic");
    x = NODE("sigmoid", VALUES(x), .name = "score");
    x = NODE("reshape", VALUES(x), .attributes = "{\"shape\": [\"batch\"]}");
    assert_succeeds(qrt_graph_set_metadata(graph, "trained", "d\xc3\xa9j\xc3\xa0"));
    qrt_model *model = qrt_model_retain(finish_graph(x));
    release_graph(NULL);
    add_measurements(model->graph);
    return model;
}

void sample_scores(const qrt_model *model, qrt_stream *stream, float scores[SAMPLE_BATCH])
{
    static const float dense[SAMPLE_BATCH][DENSE] = {{1, -1, 0.5f, 2}, {0, 0.25f, -2, 0, 0, 1, 3}};
    static const int64_t indices[] = {3, 0, 2, 1, 3}, offsets[SAMPLE_BATCH] = {0, 2};
    qrt_session *session;
    assert_succeeds(qrt_session_create(model, stream, &session));
    assert_succeeds(
        qrt_session_bind_data(session, "dense", dense, (int64_t[]){SAMPLE_BATCH, DENSE}));
    for (int i = 0; i < TABLES; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "indices.%d", i);
        assert_succeeds(qrt_session_bind_data(session, name, indices + i, (int64_t[]){5 - i}));
        (void)snprintf(name, sizeof name, "offsets.%d", i);
        assert_succeeds(qrt_session_bind_data(session, name, offsets, (int64_t[]){SAMPLE_BATCH}));
    }
    const qrt_tensor *output;
    assert_succeeds(qrt_session_run(session));
    assert_succeeds(qrt_session_output(session, "y", &output));
    assert_succeeds(qrt_tensor_read(stream, output, scores, SAMPLE_BATCH * sizeof *scores));
    qrt_session_release(session);
}

static void assert_nodes_equal(const qrt_node_info *x, const qrt_node_info *y)
{
    assert_string_equal(x->op, y->op);
    assert_string_equal(x->name, y->name);
    assert_string_equal(x->note, y->note);
    assert_string_equal(x->attributes, y->attributes);
    assert_memory_equal(&x->snr_db, &y->snr_db, sizeof x->snr_db);
    assert_int_equal(x->input_count, y->input_count);
    assert_memory_equal(x->inputs, y->inputs, x->input_count * sizeof *x->inputs);
    assert_int_equal(x->form->dtype, y->form->dtype);
    assert_true(qrt_form_same_shape(x->form, y->form));
    assert_true(qrt_form_same_strides(x->form, y->form));
    assert_true(qrt_qparams_equal(&x->form->qparams, &y->form->qparams));
    if (x->constant)
        assert_memory_equal(x->form->data, y->form->data, qrt_form_bytes(x->form));
    if (x->table)
        assert_tables_equal(x->table, y->table);
}

static void assert_ports_equal(const qrt_port_info *x, const qrt_port_info *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(x[i].name, y[i].name);
        assert_int_equal(x[i].value, y[i].value);
        if (x[i].shape)
            assert_string_equal(x[i].shape, y[i].shape);
    }
}

void assert_models_equal(const qrt_model *a, const qrt_model *b)
{
    const qrt_graph_info *x = &a->graph->info, *y = &b->graph->info;
    assert_int_equal(x->node_count, y->node_count);
    assert_int_equal(x->input_count, y->input_count);
    assert_int_equal(x->output_count, y->output_count);
    assert_int_equal(x->size_count, y->size_count);
    for (qrt_value v = 1; v <= x->node_count; v++)
        assert_nodes_equal(&a->graph->nodes[v]->info, &b->graph->nodes[v]->info);
    assert_ports_equal(x->inputs, y->inputs, x->input_count);
    assert_ports_equal(x->outputs, y->outputs, x->output_count);
    for (size_t i = 0; i < x->size_count; i++) {
        assert_string_equal(x->sizes[i].name, y->sizes[i].name);
        assert_int_equal(x->sizes[i].example, y->sizes[i].example);
    }
    assert_int_equal(json_object_size(a->graph->metadata), json_object_size(b->graph->metadata));
    const char *key;
    const json_t *text;
    json_object_foreach (a->graph->metadata, key, text)
        assert_string_equal(qrt_graph_metadata(b->graph, key), json_string_value(text));
}
