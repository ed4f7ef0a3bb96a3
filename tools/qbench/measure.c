/* Checks a case on one device, then times it. */
#include "common/cli.h"
#include "qbench/bench.h"
#include "qbench/samples.h"

#include <stdlib.h>
#include <string.h>

#define WARM_UP_CALLS 2

static qrt_tensor *run_oracle(const benchmark *b)
{
    qrt_stream *oracle = NULL;
    qrt_tensor *output = NULL;
    cli_check(qrt_stream_create(b->context, "reference", &oracle));
    cli_check(qrt_op_run(oracle, b->c.op, b->c.inputs, b->c.input_count, &output));
    qrt_stream_release(oracle);
    return output;
}

void benchmark_prepare(benchmark *b)
{
    const op_case *c = &b->c;
    cli_check(b->generator->shaped(&b->rng, b->shape, &b->c));
    b->unit = c->feature_count ? "rows" : "values";
    b->items = qrt_tensor_describe(c->inputs[0])->count;
    for (size_t i = 0; i < c->feature_count; i++) {
        const case_feature *f = &c->features[i];
        b->bytes += (size_t)f->index_count * qrt_table_describe(f->table)->row_bytes;
    }
    for (size_t i = 0; i < c->input_count; i++)
        b->bytes += c->inputs[i] ? tensor_bytes(qrt_tensor_describe(c->inputs[i])) : 0;
    qrt_tensor *output = run_oracle(b);
    b->bytes += tensor_bytes(qrt_tensor_describe(output));
    qrt_tensor_release(output);
}

void benchmark_refresh(benchmark *b)
{
    if (b->generator->refresh)
        b->generator->refresh(&b->rng, b->shape, &b->c);
}

/* The tensors of the timed calls. */
typedef struct call {
    benchmark *b;
    qrt_stream *stream;
    qrt_tensor *inputs[CASE_MAX_INPUTS];
    qrt_tensor *output;
} call;

static bool is_opencl(const char *device)
{
    return strncmp(device, "opencl:", strlen("opencl:")) == 0;
}

/* Where --resident puts the tensors; under "auto" that is the first GPU, or any OpenCL device. */
static const char *resident_device(qrt_context *context, const char *device)
{
    if (strcmp(device, "auto") != 0)
        return is_opencl(device) ? device : NULL;
    const qrt_device_info *info = NULL, *best = NULL;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++)
        if (is_opencl(info->name) && (!best || info->kind > best->kind))
            best = info;
    return best ? best->name : NULL;
}

static qrt_tensor *placed(qrt_stream *stream, const qrt_tensor *tensor, const char *device)
{
    if (!tensor || !device)
        return tensor ? qrt_tensor_retain(tensor) : NULL;
    qrt_tensor *copy = NULL;
    cli_check(qrt_tensor_to(stream, tensor, device, &copy));
    return copy;
}

/* The output starts as the opposite of the right answer, so that none is found right by chance. */
static void bind(call *k, const qrt_tensor *expected, const char *device)
{
    for (size_t i = 0; i < k->b->c.input_count; i++)
        k->inputs[i] = placed(k->stream, k->b->c.inputs[i], device);
    qrt_tensor *opposite = placed(k->stream, expected, "cpu");
    const qrt_tensor_info *info = qrt_tensor_describe(opposite);
    for (uint8_t *byte = info->data, *end = byte + tensor_bytes(info); byte < end; byte++)
        *byte = (uint8_t) ~*byte;
    k->output = placed(k->stream, opposite, device);
    qrt_tensor_release(opposite);
}

static void renew_inputs(call *k)
{
    benchmark_refresh(k->b);
    const op_case *c = &k->b->c;
    for (size_t i = 0; k->b->generator->refresh && i < c->input_count; i++)
        if (k->inputs[i] != c->inputs[i])
            cli_check(qrt_tensor_copy(k->stream, c->inputs[i], k->inputs[i]));
}

static double time_call(call *k)
{
    const double begin = cli_seconds();
    const qrt_status status =
        qrt_op_run(k->stream, k->b->c.op, k->inputs, k->b->c.input_count, &k->output);
    const double seconds = cli_seconds() - begin;
    cli_check(status);
    return seconds;
}

static void time_whole_calls(call *k, result *r)
{
    for (int i = 0; i < WARM_UP_CALLS; i++) {
        renew_inputs(k);
        time_call(k);
    }
    samples whole = samples_start(k->b->command->repeats, k->b->command->seconds);
    while (samples_wanted(&whole)) {
        renew_inputs(k);
        samples_add(&whole, time_call(k));
    }
    r->repeats = whole.count;
    r->p99 = samples_percentile(&whole, 99);
    r->median = samples_finish(&whole);
}

/* These calls are apart from the others, because recording times takes time. */
static void time_parts(call *k, result *r)
{
    const int64_t repeats = least_of(r->repeats, most_of(r->repeats / 4, 5));
    samples kernel = samples_start(repeats, 0), transfer = samples_start(repeats, 0);
    while (samples_wanted(&kernel)) {
        renew_inputs(k);
        qrt_timing timing = {0};
        cli_check(qrt_stream_set_timing(k->stream, &timing));
        time_call(k);
        cli_check(qrt_stream_set_timing(k->stream, NULL));
        samples_add(&kernel, timing.kernel_seconds);
        samples_add(&transfer, timing.transfer_seconds);
        r->launches = timing.launches;
    }
    r->kernel = samples_finish(&kernel);
    r->transfer = samples_finish(&transfer);
}

result measure(benchmark *b, const char *device)
{
    const char *memory = b->command->resident ? resident_device(b->context, device) : NULL;
    result r = {.device = device, .resident = memory};
    call k = {.b = b};
    cli_check(qrt_stream_create(b->context, device, &k.stream));
    qrt_tensor *expected = run_oracle(b);
    bind(&k, expected, memory);
    time_call(&k);
    float *bounds = error_bounds(b->context, &b->c, k.stream);
    r.correct = close_tensor(k.stream, k.output, expected, bounds, &r.why);
    free(bounds);
    qrt_tensor_release(expected);
    if (r.correct) {
        time_whole_calls(&k, &r);
        time_parts(&k, &r);
    }
    cli_check(qrt_stream_placement(k.stream, &r.placement));
    r.on_opencl = is_opencl(r.placement.device);
    if (r.correct && !b->command->no_limits)
        r.limits = measure_limits(b, k.stream, &r);

    for (size_t i = 0; i < b->c.input_count; i++)
        qrt_tensor_release(k.inputs[i]);
    qrt_tensor_release(k.output);
    qrt_stream_release(k.stream);
    return r;
}
