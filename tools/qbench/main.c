/* qbench: times each op on each device, beside what the memory system allows. */
#include "common/cli.h"
#include "qbench/calibrate.h"
#include "qbench/model.h"
#include "qbench/report.h"
#include "qbench/sweep.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct bench_run {
    command command;
    qrt_context *context;
    const reporter *reporter;
    FILE *out;
    size_t cases, wrong;
} bench_run;

/* With "all": the oracle first, every other device that has the op, and then "auto". */
static size_t measure_devices(const bench_run *s, benchmark *b, result *results)
{
    if (strcmp(s->command.device, "all") != 0) {
        results[0] = measure(b, s->command.device);
        return 1;
    }
    size_t count = 0;
    const qrt_device_info *info = NULL;
    for (size_t i = 0; (info = qrt_device_describe(s->context, i)); i++)
        if (registry_has(b->generator->op, info->backend, (qrt_dtype)b->shape->dtype))
            results[count++] = measure(b, info->name);
    results[count++] = measure(b, "auto");
    for (size_t i = 0; i < count; i++)
        results[i].speedup = per_second(results[0].median, results[i].median);
    return count;
}

static void run_case(bench_run *s, const case_generator *generator, const case_shape *shape)
{
    benchmark b = {.command = &s->command,
                   .context = s->context,
                   .generator = generator,
                   .shape = shape,
                   .checker = s->command.checks_on_cpu ? "cpu" : "reference",
                   .rng = {(uint64_t)s->command.seed}};
    benchmark_prepare(&b);
    if (!s->cases++)
        s->reporter->begin(s->out, s->context, &s->command);
    if (s->command.json)
        cli_note("%s: %s", generator->op, b.c.description);
    result *results = cli_calloc(qrt_device_count(s->context) + 1, sizeof *results);
    const size_t count = measure_devices(s, &b, results);
    for (size_t i = 0; i < count; i++)
        s->wrong += !results[i].correct;
    s->reporter->add(s->out, &b, results, count);
    free(results);
    case_release(&b.c);
}

static void run_op(bench_run *s, const case_generator *generator)
{
    size_t count = 0;
    case_shape *shapes = chosen_shapes(&s->command.shape, generator, &count);
    for (size_t i = 0; i < count; i++)
        run_case(s, generator, &shapes[i]);
    free(shapes);
    if (!count && s->command.op)
        cli_usage_error("%s does not take %s", generator->op,
                        qrt_dtype_name((qrt_dtype)s->command.shape.values.dtype));
}

static void open_context(bench_run *s)
{
    const command *c = &s->command;
    cli_check(qrt_context_create(
        QRT_PARAMS(qrt_context_params, .threads = c->threads, .isa = c->isa), &s->context));
    /* A missing device is reported before any large table is made. */
    qrt_stream *stream = NULL;
    stream = cli_open_stream(s->context, strcmp(c->device, "all") == 0 ? "auto" : c->device);
    qrt_stream_release(stream);
}

static void run_ops(bench_run *s)
{
    const case_generator *generator = NULL;
    for (size_t i = 0; (generator = case_generator_get(i)); i++)
        if (is_chosen(&s->command, generator))
            run_op(s, generator);
    if (!s->cases)
        cli_usage_error("no op takes all of those shape options");
    s->reporter->end(s->out);
}

/* It is saved while empty too, so that a bad path is found before the work. */
static void open_trace(command *c)
{
    if (!c->trace_path)
        return;
    if (c->model && cli_is_same_file(c->model, c->trace_path))
        cli_fail("%s: the trace would replace the model", c->trace_path);
    cli_check(qrt_trace_create(NULL, &c->trace));
    cli_check(qrt_trace_save(c->trace, c->trace_path));
}

static void close_trace(const command *c)
{
    if (c->trace)
        cli_check(qrt_trace_save(c->trace, c->trace_path));
    if (qrt_trace_dropped(c->trace))
        cli_note("the trace lacks its last %" PRId64 " events", qrt_trace_dropped(c->trace));
    qrt_trace_release(c->trace);
}

int main(int argc, char **argv)
{
    bench_run s = {.out = cli_start("qbench")};
    s.command = parse_command(argc, argv);
    if (s.command.help) {
        (void)fputs(usage, s.out);
        return cli_finish(CLI_SUCCESS);
    }
    s.reporter = s.command.json ? &json_reporter : &text_reporter;
    open_context(&s);
    open_trace(&s.command);
    int status = CLI_SUCCESS;
    if (s.command.calibrate)
        calibrate(&s.command, s.context, s.out);
    else if (s.command.sweep)
        run_sweeps(&s.command, s.context, s.out);
    else if (s.command.model)
        status = bench_model(&s.command, s.context, s.out);
    else
        run_ops(&s);
    close_trace(&s.command);
    qrt_table_release(s.command.shape.values.table);
    free((void *)s.command.inputs.files.items);
    free((void *)s.command.inputs.sizes.items);
    qrt_context_release(s.context);
    if (s.wrong)
        cli_note("%zu results differ from the oracle's", s.wrong);
    return cli_finish(s.wrong ? CLI_FAILURE : status);
}
