#include "qbench/sweep.h"

#include "common/cli.h"
#include "qbench/call.h"
#include "qbench/ladder.h"
#include "qbench/race.h"
#include "qbench/report.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A sweep ends when the fastest device takes this long. */
#define ENOUGH_SECONDS 10e-3
/* A device that takes this long, and is far behind, is left out of the larger sizes. */
#define SLOW_SECONDS 50e-3
#define FAR_BEHIND 4

static const char *const default_ops[] = {"embedding_bag", "batch_norm", "linear"};

static bool keeps_running(const sweep *s, size_t device)
{
    if (!s->point_count || device == s->device_count)
        return true;
    const sweep_point *last = &s->points[s->point_count - 1];
    const double seconds = last->seconds[device];
    return seconds && (seconds < SLOW_SECONDS || seconds < FAR_BEHIND * last->seconds[last->best]);
}

/* With --resident all share one home for the operands, so that they are given the same job. */
static const char *operands_home(const sweep *s, const command *c)
{
    return c->resident_output && s->device_count > 1 ? s->devices[1] : NULL;
}

static const sweep_point *add_point(sweep *s, ladder *l)
{
    benchmark *b = &l->b;
    const size_t count = s->device_count + 1;
    runner *runners = cli_calloc(count, sizeof *runners);
    for (size_t i = 0; i < count; i++) {
        const char *backend = is_opencl(s->devices[i]) ? "opencl" : "cpu";
        const qrt_dtype dtype = (qrt_dtype)l->shape.dtype;
        /* "auto" may not choose an inexact kernel, so none is held against it. */
        const bool runs = keeps_running(s, i) && registry_has(s->op, backend, dtype) &&
                          !registry_is_inexact(s->op, backend, dtype);
        runners[i] = (runner){
            .b = b, .device = runs ? s->devices[i] : NULL, .memory = operands_home(s, b->command)};
    }
    race(runners, count, b->command->seconds);
    sweep_point p = {ladder_size_text(l), b->items, b->bytes, cli_calloc(count, sizeof(double)),
                     .auto_chose = runners[s->device_count].ran_on};
    for (size_t i = 0; i < count; i++) {
        p.seconds[i] = runners[i].seconds;
        if (i < s->device_count && p.seconds[i] &&
            (!p.seconds[p.best] || p.seconds[i] < p.seconds[p.best]))
            p.best = i;
    }
    release_runners(runners, count);
    if (!p.auto_chose || !p.seconds[p.best])
        cli_fail("%s, %s: no device could run it", s->op, b->c.description);
    p.auto_over_best = p.seconds[s->device_count] / p.seconds[p.best];
    s->points[s->point_count] = p;
    return &s->points[s->point_count++];
}

/* Where the two devices' lines meet on the plot's logarithmic axes. */
static crossover crossover_between(const sweep_point *before, const sweep_point *after)
{
    const size_t from = before->best, to = after->best;
    double share = 0.5;
    if (before->seconds[to] && after->seconds[from]) {
        const double lead = log(before->seconds[to] / before->seconds[from]);
        const double lag = log(after->seconds[from] / after->seconds[to]);
        share = lead / (lead + lag);
    }
    const double items = (double)before->items;
    return (crossover){from, to, items * pow((double)after->items / items, share)};
}

static void summarize(sweep *s)
{
    const sweep_point *first = s->worst = s->points;
    for (const sweep_point *p = first + 1; p < first + s->point_count; p++) {
        s->worst = p->auto_over_best > s->worst->auto_over_best ? p : s->worst;
        if (p->best != p[-1].best)
            s->crossovers[s->crossover_count++] = crossover_between(p - 1, p);
    }
    for (const sweep_point *p = first; p < first + s->point_count; p++)
        s->best_choices += strcmp(p->auto_chose, s->devices[p->best]) == 0;
    for (size_t i = 0; i < s->device_count; i++)
        if (strcmp(s->devices[i], first->auto_chose) == 0)
            s->auto_adds_seconds = first->seconds[s->device_count] - first->seconds[i];
}

static void run_sweep(sweep *s, const command *c, qrt_context *context,
                      const case_generator *generator, const case_shape *shape)
{
    ladder l;
    ladder_start(&l, c, context, generator, shape);
    s->op = generator->op;
    s->unit = l.b.unit;
    cli_note("sweeping %s", s->op);
    const sweep_point *p = NULL;
    do
        p = add_point(s, &l);
    while ((l.stops_at_given || p->seconds[p->best] < ENOUGH_SECONDS) &&
           s->point_count < MAX_SWEEP_SIZES && ladder_climb(&l, 1));
    memcpy(s->description, l.b.c.description, sizeof s->description);
    ladder_release(&l);
    summarize(s);
}

static void fail_to_plot(const command *c)
{
    cli_fail("cannot write %s: %s", c->svg, strerror(errno));
}

void run_sweeps(const command *c, qrt_context *context, FILE *out)
{
    FILE *plot = c->svg ? fopen(c->svg, "ae") : NULL; /* An old plot stays until there is a new. */
    if (c->svg && !plot)
        fail_to_plot(c);
    const char **devices = (const char **)cli_calloc(qrt_device_count(context), sizeof *devices);
    size_t device_count = 0, count = 0;
    for (size_t i = 1; i < qrt_device_count(context); i++)
        if (is_compared(c, qrt_device_describe(context, i)->name))
            devices[device_count++] = qrt_device_describe(context, i)->name;
    devices[device_count] = "auto";
    if (!c->json) {
        print_devices(out, context);
        (void)fprintf(out, "%s are on %s.\n", resident_operands(c),
                      c->resident_output && device_count > 1 ? devices[1] : "the host");
    }
    sweep *sweeps = cli_calloc(COUNT_OF(default_ops), sizeof *sweeps);
    for (size_t i = 0; i < (c->op ? 1 : COUNT_OF(default_ops)); i++) {
        const case_generator *generator = case_generator_find(c->op ? c->op : default_ops[i]);
        case_shape shape;
        if (!is_chosen(c, generator) || !typical_shape(c, generator, 0, &shape))
            continue;
        sweep *s = &sweeps[count++];
        s->devices = devices;
        s->device_count = device_count;
        run_sweep(s, c, context, generator, &shape);
        if (!c->json)
            print_sweep(out, s);
    }
    if (!count)
        cli_usage_error("those shape options fit none of the ops swept by default; name an op");
    if (c->json)
        print_sweeps_json(out, context, c, sweeps, count);
    if (plot && !(plot = freopen(c->svg, "we", plot)))
        fail_to_plot(c);
    if (plot) {
        plot_sweeps(plot, context, c, sweeps, count);
        if (ferror(plot) || fclose(plot) != 0)
            fail_to_plot(c);
    }
    for (const sweep *s = sweeps; s < sweeps + count; s++)
        for (size_t i = 0; i < s->point_count; i++)
            free(s->points[i].seconds);
    free(sweeps);
    free((void *)devices);
}
