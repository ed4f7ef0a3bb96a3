#include "qbench/call.h"

#include "common/cli.h"

#include <stdlib.h>
#include <string.h>

bool is_opencl(const char *device)
{
    return strncmp(device, "opencl:", strlen("opencl:")) == 0;
}

const char *resident_device(qrt_context *context, const char *device)
{
    if (strcmp(device, "auto") != 0)
        return is_opencl(device) ? device : NULL;
    const qrt_device_info *info = NULL, *best = NULL;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++)
        if (is_opencl(info->name) && (!best || info->kind > best->kind))
            best = info;
    return best ? best->name : NULL;
}

qrt_tensor *expected_output(const benchmark *b)
{
    qrt_stream *checker = NULL;
    qrt_tensor *output = NULL;
    cli_check(qrt_stream_create(b->context, b->checker, &checker));
    cli_check(qrt_op_run(checker, b->c.op, b->c.inputs, b->c.input_count, &output));
    qrt_stream_release(checker);
    return output;
}

static qrt_status place(qrt_stream *stream, const qrt_tensor *tensor, const char *device,
                        qrt_tensor **out)
{
    if (tensor && device)
        return qrt_tensor_to(stream, tensor, device, out);
    *out = tensor ? qrt_tensor_retain(tensor) : NULL;
    return QRT_OK;
}

/* The output starts as the opposite of the right answer, so that none is found right by chance. */
qrt_status call_bind(call *k, const qrt_tensor *expected, const char *memory)
{
    qrt_tensor *opposite = NULL;
    cli_check(place(k->stream, expected, "cpu", &opposite));
    const qrt_tensor_info *info = qrt_tensor_describe(opposite);
    for (uint8_t *byte = info->data, *end = byte + tensor_bytes(info); byte < end; byte++)
        *byte = (uint8_t) ~*byte;
    qrt_status status = place(k->stream, opposite, memory, &k->output);
    qrt_tensor_release(opposite);
    if (k->b->command->resident_output && !k->b->command->resident)
        memory = NULL;
    for (size_t i = 0; i < k->b->c.input_count && status == QRT_OK; i++)
        status = place(k->stream, k->b->c.inputs[i], memory, &k->inputs[i]);
    return status;
}

qrt_status call_run(call *k)
{
    return qrt_op_run(k->stream, k->b->c.op, k->inputs, k->b->c.input_count, &k->output);
}

bool call_is_correct(const call *k, const qrt_tensor *expected, verdict *why)
{
    float *bounds = error_bounds(k->b->context, k->b->checker, &k->b->c, k->stream);
    const bool correct = close_tensor(k->stream, k->output, expected, bounds, why);
    free(bounds);
    return correct;
}

void call_renew_inputs(call *k)
{
    benchmark_refresh(k->b);
    const op_case *c = &k->b->c;
    for (size_t i = 0; k->b->generator->refresh && i < c->input_count; i++)
        if (k->inputs[i] != c->inputs[i])
            cli_check(qrt_tensor_copy(k->stream, c->inputs[i], k->inputs[i]));
}

double call_time_same_inputs(call *k)
{
    const double begin = cli_seconds();
    const qrt_status status = call_run(k);
    const double seconds = cli_seconds() - begin;
    cli_check(status);
    return seconds;
}

double call_time(call *k)
{
    call_renew_inputs(k);
    return call_time_same_inputs(k);
}

void call_release(call *k)
{
    for (size_t i = 0; i < k->b->c.input_count; i++)
        qrt_tensor_release(k->inputs[i]);
    qrt_tensor_release(k->output);
    qrt_stream_release(k->stream);
}
