#include "support_graphs.h"

#include "core/text.h"
#include "graph/kind.h"
#include "graph/node.h"

#include <string.h>

static qrt_graph *graph;
static qrt_model *model;
static qrt_session *sessions[8];
static size_t session_count;

int release_graph(void **state)
{
    (void)state;
    while (session_count)
        qrt_session_release(sessions[--session_count]);
    qrt_model_release(model);
    qrt_graph_release(graph);
    model = NULL;
    graph = NULL;
    return 0;
}

qrt_graph *start_graph(void)
{
    release_graph(NULL);
    assert_succeeds(qrt_graph_create(&graph));
    assert_succeeds(qrt_graph_add_size(graph, "batch", 3));
    return graph;
}

qrt_value add_input(const char *name, qrt_dtype dtype, const char *shape)
{
    qrt_value value;
    assert_succeeds(qrt_graph_add_input(graph, name, dtype, shape, &value));
    return value;
}

qrt_value add_constant(const qrt_tensor *tensor)
{
    qrt_value value;
    assert_succeeds(qrt_graph_add_constant(graph, NULL, tensor, &value));
    return value;
}

qrt_value add_table(const char *name, const qrt_table *table)
{
    qrt_value value;
    assert_succeeds(qrt_graph_add_table(graph, name, table, &value));
    return value;
}

qrt_status try_node(const qrt_node_params *params)
{
    return qrt_graph_add_node(graph, params, &(qrt_value){0});
}

qrt_value add_node(const qrt_node_params *params)
{
    assert_succeeds(try_node(params));
    return (qrt_value)graph->info.node_count;
}

qrt_model *finish_graph(qrt_value output)
{
    assert_succeeds(qrt_graph_add_output(graph, "y", output));
    assert_succeeds(qrt_model_create(graph, &model));
    return model;
}

qrt_session *session_of(const qrt_model *of, qrt_stream *stream)
{
    assert_true(session_count < LENGTH(sessions));
    assert_succeeds(qrt_session_create(of, stream, &sessions[session_count]));
    return sessions[session_count++];
}

qrt_tensor *call_session(qrt_session *session, qrt_tensor *const *inputs, size_t count)
{
    qrt_tensor *output = NULL;
    assert_succeeds(qrt_session_call(session, inputs, count, &output, 1));
    return keep(output);
}

const char *ops_of(const qrt_model *of)
{
    static char names[1024];
    qrt_text text = qrt_text_over(names, sizeof names);
    const qrt_graph *simpler = qrt_model_graph(of);
    for (qrt_value value = 1; value <= simpler->info.node_count; value++) {
        const qrt_node *node = simpler->nodes[value];
        if (node->kind && !node->info.is_view)
            qrt_text_add(&text, "%s%s", *names ? " " : "", node->info.op);
    }
    return names;
}

qrt_tensor *small_integers(uint64_t *seed, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(QRT_FLOAT32, NULL, rank, shape);
    for (int64_t i = 0; i < tensor->info.count; i++)
        ((float *)tensor->info.data)[i] = (float)((int)(uniform(seed) * 5) - 2);
    return tensor;
}

static qrt_tensor *evaluate_node(qrt_stream *oracle, const qrt_node *node, const int64_t *sizes,
                                 qrt_tensor *const *values)
{
    qrt_tensor *operands[64] = {0}, *out = NULL;
    assert_true(node->operand_count <= LENGTH(operands));
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = values[node->operands[i]];
    if (node->op) {
        assert_succeeds(qrt_op_run(oracle, node->op, operands, node->operand_count, &out));
        return out;
    }
    qrt_result result;
    assert_succeeds(qrt_node_infer(node, sizes, operands, &result));
    if (qrt_node_is(node, "reshape")) {
        assert_succeeds(
            qrt_reshape(oracle, operands[0], result.form.rank, result.form.shape, &out));
        return out;
    }
    assert_true(node->info.is_view);
    const int64_t skipped = result.offset * (int64_t)qrt_dtype_bytes(result.form.dtype);
    assert_succeeds(qrt_tensor_over(qrt_buffer_retain(operands[0]->buffer),
                                    operands[0]->offset + skipped, &result.form, &out));
    qrt_tensor_set_qparams(out, &result.form.qparams, NULL);
    return out;
}

qrt_tensor *evaluate_graph(const int64_t *sizes, qrt_tensor *const *inputs, size_t output)
{
    qrt_stream *oracle;
    assert_succeeds(qrt_stream_create(NULL, "reference", &oracle));
    qrt_tensor **values = test_calloc(graph->info.node_count + 1, sizeof(qrt_tensor *));
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        if (node->kind)
            values[value] = evaluate_node(oracle, node, sizes, values);
        else if (!node->info.table)
            values[value] =
                qrt_tensor_retain(node->info.constant ? node->info.constant : *inputs++);
    }
    qrt_tensor *result = qrt_tensor_retain(values[graph->info.outputs[output].value]);
    for (qrt_value value = 1; value <= graph->info.node_count; value++)
        qrt_tensor_release(values[value]);
    test_free(values);
    qrt_stream_release(oracle);
    return keep(result);
}

void assert_same_values(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *wanted)
{
    assert_int_equal(got->info.dtype, wanted->info.dtype);
    assert_true(qrt_form_same_shape(&got->info, &wanted->info));
    assert_true(qrt_qparams_equal(&got->info.qparams, &wanted->info.qparams));
    const void *a = elements(stream, got), *b = elements(stream, wanted);
    if (got->info.dtype != QRT_FLOAT32) {
        assert_memory_equal(a, b, qrt_form_bytes(&got->info));
        return;
    }
    for (int64_t i = 0; i < got->info.count; i++) /* The sign of a zero may differ. */
        if (((const float *)a)[i] != ((const float *)b)[i])
            fail_msg("element %d is %g, not %g", (int)i, ((const float *)a)[i],
                     ((const float *)b)[i]);
}
