/* Checks a case on one device, then times it. */
#include "common/cli.h"
#include "qbench/call.h"
#include "qbench/samples.h"

#define WARM_UP_CALLS 2
#define TRACED_CALLS 10

void benchmark_prepare(benchmark *b)
{
    const op_case *c = &b->c;
    cli_check(b->generator->shaped(&b->rng, b->shape, &b->c));
    b->unit = c->feature_count ? "rows" : "values";
    b->items = qrt_tensor_describe(c->inputs[0])->count;
    qrt_tensor *output = expected_output(b);
    b->bytes = tensor_bytes(qrt_tensor_describe(output));
    qrt_tensor_release(output);
    for (size_t i = 0; i < c->input_count; i++)
        b->bytes += c->inputs[i] ? tensor_bytes(qrt_tensor_describe(c->inputs[i])) : 0;
    for (size_t i = 0; i < c->feature_count; i++) {
        const case_feature *f = &c->features[i];
        b->bytes += (size_t)f->index_count * qrt_table_describe(f->table)->row_bytes;
    }
    if (c->scanned) {
        const qrt_table_info *table = qrt_table_describe(c->scanned);
        b->unit = "scores";
        b->items = b->items / table->dim * table->index_count;
        b->bytes += (size_t)table->index_count * table->row_bytes;
    }
}

void benchmark_refresh(benchmark *b)
{
    if (b->generator->refresh)
        b->generator->refresh(&b->rng, b->shape, &b->c);
}

static void time_whole_calls(call *k, result *r)
{
    for (int i = 0; i < WARM_UP_CALLS; i++)
        call_time(k);
    samples whole = samples_start(k->b->command->repeats, k->b->command->seconds);
    while (samples_wanted(&whole))
        samples_add(&whole, call_time(k));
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
        call_renew_inputs(k);
        qrt_timing timing = {0};
        cli_check(qrt_stream_set_timing(k->stream, &timing));
        call_time_same_inputs(k);
        cli_check(qrt_stream_set_timing(k->stream, NULL));
        samples_add(&kernel, timing.kernel_seconds);
        samples_add(&transfer, timing.transfer_seconds);
        r->launches = timing.launches;
    }
    r->kernel = samples_finish(&kernel);
    r->transfer = samples_finish(&transfer);
}

/* So are these. */
static void trace_calls(call *k, int count)
{
    qrt_trace *trace = k->b->command->trace;
    for (int i = 0; trace && i < count; i++) {
        call_renew_inputs(k);
        cli_check(qrt_stream_set_trace(k->stream, trace));
        cli_check(call_run(k));
        cli_check(qrt_stream_set_trace(k->stream, NULL));
    }
}

/* The first call is traced too, for what it compiles and uploads. */
static bool check_first_call(call *k, const char *memory, verdict *why)
{
    char label[QRT_MAX_LABEL_BYTES + sizeof k->b->c.description];
    (void)snprintf(label, sizeof label, "%s: %s", k->b->generator->op, k->b->c.description);
    cli_check(qrt_stream_set_label(k->stream, label));
    qrt_tensor *expected = expected_output(k->b);
    cli_check(call_bind(k, expected, memory));
    cli_check(qrt_stream_set_trace(k->stream, k->b->command->trace));
    cli_check(call_run(k));
    cli_check(qrt_stream_set_trace(k->stream, NULL));
    const bool correct = call_is_correct(k, expected, why);
    qrt_tensor_release(expected);
    return correct;
}

result measure(benchmark *b, const char *device)
{
    const char *memory = b->command->resident_output ? resident_device(b->context, device) : NULL;
    result r = {.device = device, .resident = memory && b->command->resident};
    call k = {.b = b};
    cli_check(qrt_stream_create(b->context, device, &k.stream));
    r.correct = check_first_call(&k, memory, &r.why);
    if (r.correct) {
        time_whole_calls(&k, &r);
        time_parts(&k, &r);
        trace_calls(&k, TRACED_CALLS);
    }
    cli_check(qrt_stream_placement(k.stream, &r.placement));
    r.on_opencl = is_opencl(r.placement.device);
    if (r.correct && !b->command->no_limits)
        r.limits = measure_limits(b, k.stream, &r);
    call_release(&k);
    return r;
}
