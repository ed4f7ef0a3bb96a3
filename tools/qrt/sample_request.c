#include "sample_request.h"

#include "common/cli.h"
#include "model_inputs/inputs.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const char *wire_name(qrt_dtype dtype)
{
    static const char *const names[] = {
        [QRT_FLOAT32] = "FP32", [QRT_UINT8] = "UINT8", [QRT_INT8] = "INT8",
        [QRT_INT32] = "INT32",  [QRT_INT64] = "INT64", [QRT_BOOL] = "BOOL"};
    return (size_t)dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

static json_t *element_of(const qrt_tensor_info *tensor, int64_t i)
{
    switch (tensor->dtype) {
    case QRT_FLOAT32:
        return json_real(((const float *)tensor->data)[i]);
    case QRT_INT64:
        return json_integer(((const int64_t *)tensor->data)[i]);
    case QRT_INT32:
        return json_integer(((const int32_t *)tensor->data)[i]);
    case QRT_INT8:
        return json_integer(((const int8_t *)tensor->data)[i]);
    case QRT_UINT8:
        return json_integer(((const uint8_t *)tensor->data)[i]);
    default:
        return json_boolean(((const uint8_t *)tensor->data)[i]);
    }
}

static json_t *describe(const char *name, const qrt_tensor_info *tensor)
{
    json_t *shape = json_array(), *data = json_array();
    for (int axis = 0; axis < tensor->rank || axis == 0; axis++)
        json_array_append_new(shape, json_integer(tensor->rank ? tensor->shape[axis] : 1));
    for (int64_t i = 0; i < tensor->count; i++)
        json_array_append_new(data, element_of(tensor, i));
    return json_pack("{s:s, s:s, s:o, s:o}", "name", name, "datatype", wire_name(tensor->dtype),
                     "shape", shape, "data", data);
}

static bool is_out_of_range(const qrt_model *model, qrt_tensor *const *inputs)
{
    const qrt_graph_info *info = qrt_graph_describe(qrt_model_graph(model));
    qrt_tensor **outputs = (qrt_tensor **)cli_calloc(info->output_count, sizeof(void *));
    qrt_stream *stream = cli_open_stream(NULL, "cpu");
    qrt_session *session = NULL;
    cli_check(qrt_session_create(model, stream, &session));
    const qrt_status status =
        qrt_session_call(session, inputs, info->input_count, outputs, info->output_count);
    release_tensors(outputs, info->output_count);
    qrt_session_release(session);
    qrt_stream_release(stream);
    return status == QRT_ERR_RANGE;
}

char *sample_request(const qrt_model *model)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const qrt_graph_info *info = qrt_graph_describe(graph);
    for (size_t i = 0; i < info->input_count; i++)
        if (!wire_name(qrt_graph_node(graph, info->inputs[i].value)->form->dtype))
            return NULL;
    input_plan plan = plan_inputs(graph, &(input_options){0});
    qrt_tensor **inputs = generate_inputs(&plan, &(case_rng){0});
    /* Every calibrated range holds zero. */
    const bool needs_zeros = is_out_of_range(model, inputs);
    json_t *list = json_array();
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_tensor_info *tensor = qrt_tensor_describe(inputs[i]);
        if (needs_zeros && tensor->dtype == QRT_FLOAT32 && tensor->count)
            memset(tensor->data, 0, (size_t)tensor->count * sizeof(float));
        json_array_append_new(list, describe(info->inputs[i].name, tensor));
    }
    json_t *request = json_pack("{s:o}", "inputs", list);
    char *text = json_dumps(request, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(2));
    if (!text)
        cli_fail("out of memory for a sample request");
    json_decref(request);
    release_tensors(inputs, info->input_count);
    input_plan_release(&plan);
    return text;
}
