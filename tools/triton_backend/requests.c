/* From Triton's requests to tensors, and from the batcher's replies to responses. */
#include "backend.h"

#include <inttypes.h>
#include <string.h>

static const qrt_graph *graph_of(const instance *self)
{
    return qrt_model_graph(qrt_session_model(self->session));
}

static triton_error *check_memory(triton_memory memory, const char *name)
{
    return memory != TRITON_CUDA
               ? NULL
               : new_error(TRITON_UNSUPPORTED,
                           "\"%s\" is in CUDA memory, which qrt cannot reach; use system memory",
                           name);
}

static triton_error *read_piece(triton_input *input, const char *name, uint32_t piece,
                                const void **data, uint64_t *bytes)
{
    triton_memory memory = TRITON_HOST;
    TRY(TRITONBACKEND_InputBuffer(input, piece, data, bytes, &memory, &(int64_t){0}));
    return check_memory(memory, name);
}

static bool has_bytes(const qrt_tensor_params *form, uint64_t bytes)
{
    uint64_t wanted = (uint64_t)qrt_dtype_bits(form->dtype) / 8;
    bool overflows = false;
    for (int axis = 0; axis < form->rank; axis++)
        overflows |= __builtin_mul_overflow(wanted, form->shape[axis], &wanted);
    return !overflows && wanted == bytes;
}

static triton_error *read_input(triton_request *request, const char *name, bool is_scalar,
                                qrt_tensor **out)
{
    triton_input *input;
    triton_dtype dtype;
    qrt_tensor_params form = {.size = sizeof form};
    uint32_t rank, pieces;
    uint64_t bytes, piece_bytes;
    const void *data;
    TRY(TRITONBACKEND_RequestInput(request, name, &input));
    TRY(TRITONBACKEND_InputProperties(input, NULL, &dtype, &form.shape, &rank, &bytes, &pieces));
    form.dtype = qrt_dtype_of(dtype);
    form.rank = is_scalar && rank == 1 && form.shape[0] == 1 ? 0 : (int)rank;
    if (!form.dtype || !has_bytes(&form, bytes))
        return new_error(TRITON_INVALID_ARGUMENT,
                         "the input \"%s\" has %" PRIu64
                         " bytes, which do not fit its shape and a dtype of qrt's",
                         name, bytes);
    if (pieces == 1 && bytes) {
        TRY(read_piece(input, name, 0, &data, &piece_bytes));
        form.read_only = true;
        return error_of(qrt_tensor_wrap(&form, (void *)data, out));
    }
    TRY(error_of(qrt_tensor_create(&form, out)));
    char *to = qrt_tensor_describe(*out)->data;
    for (uint32_t piece = 0; bytes && piece < pieces; piece++, to += piece_bytes) {
        TRY(read_piece(input, name, piece, &data, &piece_bytes));
        memcpy(to, data, piece_bytes);
    }
    return NULL;
}

static triton_error *read_inputs(const qrt_graph *graph, triton_request *request,
                                 qrt_tensor **inputs)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    for (size_t i = 0; i < info->input_count; i++) {
        const bool is_scalar = qrt_graph_node(graph, info->inputs[i].value)->form->rank == 0;
        TRY(read_input(request, info->inputs[i].name, is_scalar, &inputs[i]));
    }
    return NULL;
}

static void release_tensors(qrt_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        qrt_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

static triton_error *write_values(triton_response *response, const char *name,
                                  const qrt_tensor_info *values)
{
    const uint64_t bytes = (uint64_t)values->count * (uint64_t)qrt_dtype_bits(values->dtype) / 8;
    triton_output *output;
    triton_memory memory = TRITON_HOST;
    void *to;
    TRY(TRITONBACKEND_ResponseOutput(response, &output, name, triton_dtype_of(values->dtype),
                                     values->rank ? values->shape : &(int64_t){1},
                                     values->rank ? (uint32_t)values->rank : 1));
    TRY(TRITONBACKEND_OutputBuffer(output, &to, bytes, &memory, &(int64_t){0}));
    TRY(check_memory(memory, name));
    if (bytes)
        memcpy(to, values->data, bytes);
    return NULL;
}

/* A response cannot carry qparams, so codes become floats. */
static triton_error *write_output(const instance *self, triton_response *response, const char *name,
                                  const qrt_tensor *output)
{
    if (!has_codes(qrt_tensor_describe(output)))
        return write_values(response, name, qrt_tensor_describe(output));
    qrt_tensor *floats = NULL;
    TRY(error_of(qrt_dequantize(self->host, output, &floats)));
    triton_error *error = write_values(response, name, qrt_tensor_describe(floats));
    qrt_tensor_release(floats);
    return error;
}

static triton_error *write_outputs(const instance *self, triton_request *request,
                                   triton_response *response, qrt_tensor *const *outputs)
{
    const qrt_graph_info *info = qrt_graph_describe(graph_of(self));
    uint32_t wanted;
    TRY(TRITONBACKEND_RequestOutputCount(request, &wanted));
    for (uint32_t i = 0; i < wanted; i++) {
        const char *name;
        TRY(TRITONBACKEND_RequestOutputName(request, i, &name));
        for (size_t port = 0; port < info->output_count; port++)
            if (strcmp(info->outputs[port].name, name) == 0)
                TRY(write_output(self, response, name, outputs[port]));
    }
    return NULL;
}

/* The requests that are being answered, and the times of their current run. */
typedef struct turn {
    instance *self;
    triton_request *requests[MAX_REQUESTS];
    uint64_t began, compute_began, compute_ended;
} turn;

/* Sends either the outputs or the error, which it deletes. */
static void respond(const turn *t, triton_request *request, qrt_tensor *const *outputs,
                    triton_error *error)
{
    triton_response *response = NULL;
    log_error(TRITONBACKEND_ResponseNew(&response, request));
    if (response && outputs)
        error = write_outputs(t->self, request, response, outputs);
    log_error(TRITONBACKEND_ModelInstanceReportStatistics(
        t->self->triton, request, response && !error, t->began, t->compute_began, t->compute_ended,
        now_ns()));
    if (response)
        log_error(TRITONBACKEND_ResponseSend(response, TRITON_LAST_RESPONSE, error));
    if (error)
        TRITONSERVER_ErrorDelete(error);
    log_error(TRITONBACKEND_RequestRelease(request, TRITON_RELEASE_ALL));
}

static void take_reply(void *user, const qrt_reply *reply)
{
    turn *t = user;
    if (reply->position == 0)
        t->compute_ended = now_ns();
    if (reply->position == 0 && reply->status == QRT_OK)
        log_error(TRITONBACKEND_ModelInstanceReportBatchStatistics(
            t->self->triton, reply->joined, t->began, t->compute_began, t->compute_ended,
            t->compute_ended));
    respond(t, t->requests[reply->request], reply->outputs,
            error_with(reply->status, reply->message));
    /* To Triton, the requests of later runs have been waiting in the queue. */
    if (reply->position + 1 == reply->joined)
        t->began = t->compute_began = now_ns();
}

void answer_requests(instance *self, triton_request *const *requests, size_t count)
{
    const size_t input_count = qrt_graph_describe(graph_of(self))->input_count;
    turn t;
    t.self = self;
    t.began = t.compute_began = t.compute_ended = now_ns();
    size_t readable = 0;
    for (size_t i = 0; i < count; i++) {
        qrt_tensor **inputs = self->inputs + readable * input_count;
        triton_error *error = read_inputs(graph_of(self), requests[i], inputs);
        if (error) {
            release_tensors(inputs, input_count);
            respond(&t, requests[i], NULL, error);
        } else {
            t.requests[readable++] = requests[i];
        }
    }
    t.compute_began = t.compute_ended = now_ns();
    const qrt_status status =
        qrt_batcher_run(self->batcher, self->inputs, readable, take_reply, &t);
    for (size_t i = 0; status != QRT_OK && i < readable; i++)
        respond(&t, t.requests[i], NULL, error_of(status));
    release_tensors(self->inputs, readable * input_count);
    report_runs(self);
}
