/* Describes a model's inputs and outputs to Triton. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    qrt_dtype ours;
    triton_dtype theirs;
    const char *name;
} dtypes[] = {
    {QRT_FLOAT32, TRITON_FP32, "TYPE_FP32"}, {QRT_INT64, TRITON_INT64, "TYPE_INT64"},
    {QRT_INT32, TRITON_INT32, "TYPE_INT32"}, {QRT_BOOL, TRITON_BOOL, "TYPE_BOOL"},
    {QRT_UINT8, TRITON_UINT8, "TYPE_UINT8"}, {QRT_INT8, TRITON_INT8, "TYPE_INT8"},
    {QRT_FLOAT16, TRITON_FP16, "TYPE_FP16"}, {QRT_BFLOAT16, TRITON_BF16, "TYPE_BF16"},
    {QRT_FLOAT64, TRITON_FP64, "TYPE_FP64"}, {QRT_DTYPE_DEFAULT, TRITON_NO_DTYPE, "TYPE_INVALID"},
};

static size_t row_of(qrt_dtype dtype)
{
    size_t row = 0;
    while (dtypes[row].ours && dtypes[row].ours != dtype)
        row++;
    return row;
}

triton_dtype triton_dtype_of(qrt_dtype dtype)
{
    return dtypes[row_of(dtype)].theirs;
}

qrt_dtype qrt_dtype_of(triton_dtype dtype)
{
    size_t row = 0;
    while (dtypes[row].ours && dtypes[row].theirs != dtype)
        row++;
    return dtypes[row].ours;
}

bool has_codes(const qrt_tensor_info *form)
{
    return form->qparams.scale != 0 || form->qparams.channels;
}

/* The inputs, or the outputs. */
typedef struct side {
    const char *key;
    const qrt_port_info *ports;
    size_t count;
    bool is_input;
} side;

/* Triton has no tensors of rank 0, so they get one element. With a max_batch_size it leaves out
 * the first axis, and a "reshape" then takes that element away again. */
static triton_error *describe(const served_model *served, const qrt_model *model, const side *s,
                              const qrt_port_info *port, json_t *list)
{
    const qrt_tensor_info *form = qrt_graph_node(qrt_model_graph(model), port->value)->form;
    const bool batches = served->settings.triton_batches;
    int64_t shape[QRT_MAX_RANK] = {1};
    TRY(error_of(qrt_model_fixed_shape(model, port->value, shape)));
    if (batches && shape[0] != -1)
        return new_error(TRITON_INVALID_ARGUMENT,
                         "with a max_batch_size, the first axis of the %s \"%s\" must be the "
                         "batch; remove max_batch_size, and qrt joins requests by itself",
                         s->key, port->name);
    const qrt_dtype dtype = has_codes(form) ? QRT_FLOAT32 : form->dtype;
    json_t *entry = json_pack("{s:s, s:s, s:[]}", "name", port->name, "data_type",
                              dtypes[row_of(dtype)].name, "dims");
    json_t *dims = json_object_get(entry, "dims");
    int failed = 0;
    for (int axis = batches; axis < form->rank; axis++)
        failed |= json_array_append_new(dims, json_integer(shape[axis] ? shape[axis] : -1));
    if (form->rank == batches)
        failed |= json_array_append_new(dims, json_integer(1));
    if (batches && form->rank == 1)
        failed |= json_object_set_new(entry, "reshape", json_pack("{s:[]}", "shape"));
    if (batches && s->is_input)
        failed |= json_object_set_new(entry, "allow_ragged_batch", json_true());
    return json_array_append_new(list, entry) || failed ? out_of_memory() : NULL;
}

static const char *name_of(const json_t *entry)
{
    const char *name = json_string_value(json_object_get(entry, "name"));
    return name ? name : "";
}

static bool is_listed(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(name_of(json_array_get(list, i)), name) == 0)
            return true;
    return false;
}

static triton_error *complete_side(const served_model *served, const qrt_model *model,
                                   const side *s)
{
    if (!json_is_array(json_object_get(served->config, s->key)) &&
        json_object_set_new(served->config, s->key, json_array()))
        return out_of_memory();
    json_t *list = json_object_get(served->config, s->key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = name_of(json_array_get(list, i));
        size_t port = 0;
        while (port < s->count && strcmp(s->ports[port].name, name) != 0)
            port++;
        if (port == s->count)
            return new_error(TRITON_INVALID_ARGUMENT,
                             "config.pbtxt lists the %s \"%s\", which the model does not have",
                             s->key, name);
    }
    for (size_t i = 0; i < s->count; i++)
        if (!is_listed(list, s->ports[i].name))
            TRY(describe(served, model, s, &s->ports[i], list));
    return NULL;
}

static triton_error *send_config(const served_model *served)
{
    char *text = json_dumps(served->config, 0);
    if (!text)
        return out_of_memory();
    triton_message *message;
    triton_error *error = TRITONSERVER_MessageNewFromSerializedJson(&message, text, strlen(text));
    if (!error) {
        error = TRITONBACKEND_ModelSetConfig(served->triton, TRITON_CONFIG_FORMAT, message);
        log_error(TRITONSERVER_MessageDelete(message));
    }
    free(text);
    return error;
}

triton_error *complete_config(const served_model *served, const qrt_model *model)
{
    const qrt_graph_info *info = qrt_graph_describe(qrt_model_graph(model));
    json_t *config = served->config;
    TRY(complete_side(served, model, &(side){"input", info->inputs, info->input_count, true}));
    TRY(complete_side(served, model, &(side){"output", info->outputs, info->output_count, false}));
    if (served->settings.triton_batches && !json_object_get(config, "dynamic_batching") &&
        !json_object_get(config, "sequence_batching") &&
        json_object_set_new(config, "dynamic_batching", json_object()))
        return out_of_memory();
    bool may_complete;
    TRY(TRITONBACKEND_ModelAutoCompleteConfig(served->triton, &may_complete));
    return may_complete ? send_config(served) : NULL;
}
