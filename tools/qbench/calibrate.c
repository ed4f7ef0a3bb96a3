#include "qbench/calibrate.h"

#include "common/cli.h"
#include "qbench/call.h"
#include "qbench/ladder.h"
#include "qbench/race.h"
#include "qbench/report.h"

#include <stdlib.h>
#include <string.h>

/* An op's sizes end when the fastest device takes this long, and a slow device's when it takes
 * SLOW_SECONDS. Past there, time grows in proportion. */
#define ENOUGH_SECONDS 2e-3
#define SLOW_SECONDS 10e-3
/* Nothing changes below this, so the sizes grow faster. */
#define TINY_SECONDS 2e-6

typedef struct target {
    const char *device;
    qrt_profile *profile;
    json_t *tuned;
    size_t times;
    qrt_costs costs; /* For OpenCL. */
} target;

/* A way to run the ops. Its times go into the target's profile. */
typedef struct way {
    target *to;
    int threads;
    bool has_ended; /* For the present op. */
} way;

typedef struct calibration {
    const command *command;
    qrt_context *context;
    target *targets;
    way *ways;
    size_t target_count, way_count;
} calibration;

static void add_target(calibration *c, const char *device)
{
    target t = {.device = device};
    cli_check(qrt_profile_open(c->context, device, &t.profile));
    for (size_t i = 0; i < c->target_count; i++)
        if (strcmp(qrt_profile_path(t.profile), qrt_profile_path(c->targets[i].profile)) == 0) {
            cli_note("%s shares the profile of %s", device, c->targets[i].device);
            qrt_profile_release(t.profile);
            return;
        }
    target *added = memcpy(&c->targets[c->target_count++], &t, sizeof t);
    const int most = is_opencl(device) ? 1 : qrt_context_threads(c->context);
    for (int threads = 1; threads < most; threads *= 4)
        c->ways[c->way_count++] = (way){.to = added, .threads = threads};
    c->ways[c->way_count++] = (way){.to = added, .threads = most};
}

/* Returns the least time, or 0 if all ways have ended. */
static double measure_size(calibration *c, benchmark *b)
{
    runner *runners = cli_calloc(c->way_count, sizeof *runners);
    for (size_t i = 0; i < c->way_count; i++) {
        const way *w = &c->ways[i];
        runners[i] = (runner){.b = b,
                              .device = w->has_ended ? NULL : w->to->device,
                              .memory = resident_device(c->context, w->to->device),
                              .threads = w->threads};
    }
    race(runners, c->way_count, c->command->seconds);
    double least = 0;
    for (size_t i = 0; i < c->way_count; i++) {
        way *w = &c->ways[i];
        const double seconds = runners[i].seconds;
        w->has_ended = !seconds || seconds > SLOW_SECONDS;
        if (!seconds)
            continue;
        cli_check(qrt_profile_add_time(w->to->profile, runners[i].stream, seconds));
        w->to->times++;
        least = least && least < seconds ? least : seconds;
    }
    release_runners(runners, c->way_count);
    return least;
}

static void measure_op(calibration *c, const case_generator *generator, const case_shape *shape)
{
    const qrt_dtype dtype = (qrt_dtype)shape->dtype;
    cli_note("timing %s on %s", generator->op, qrt_dtype_name(dtype));
    for (way *w = c->ways; w < c->ways + c->way_count; w++)
        w->has_ended =
            !registry_has(generator->op, is_opencl(w->to->device) ? "opencl" : "cpu", dtype);
    ladder l;
    ladder_start(&l, c->command, c->context, generator, shape);
    for (int sizes = 1;; sizes++) {
        const double least = measure_size(c, &l.b);
        if (!least || least > ENOUGH_SECONDS || sizes == QRT_MAX_PROFILE_SIZES ||
            !ladder_climb(&l, least < TINY_SECONDS ? 2 : 1))
            break;
    }
    ladder_release(&l);
}

static void print_target(FILE *out, const target *t)
{
    (void)fprintf(out, "%s: %zu times of ops, saved in ", t->device, t->times);
    cli_print_text(out, qrt_profile_path(t->profile));
    (void)fputc('\n', out);
    if (is_opencl(t->device))
        (void)fprintf(out, "  a launch takes %s, and a transfer %s and then %.3g GB/s\n",
                      duration_text(t->costs.launch_seconds).text,
                      duration_text(t->costs.transfer_seconds).text,
                      t->costs.transfer_bytes_per_second * 1e-9);
    for (size_t i = 0; i < json_array_size(t->tuned); i++) {
        const json_t *tunable = json_array_get(t->tuned, i), *choice = NULL;
        const json_t *choices = json_object_get(tunable, "choices");
        (void)fprintf(out, "  %-26s = %-5d", json_string_value(json_object_get(tunable, "name")),
                      (int)json_integer_value(json_object_get(tunable, "value")));
        for (size_t j = 0; (choice = json_array_get(choices, j)); j++)
            (void)fprintf(
                out, "%s%d: %s", j ? ", " : " (",
                (int)json_integer_value(json_object_get(choice, "value")),
                duration_text(json_number_value(json_object_get(choice, "seconds"))).text);
        (void)fputs(")\n", out);
    }
}

static json_t *target_json(const target *t)
{
    return json_made(
        json_pack("{ss so sI so so so sO}", "device", t->device, "path",
                  json_plain_text(qrt_profile_path(t->profile)), "times", (json_int_t)t->times,
                  "launch_seconds", json_measured(t->costs.launch_seconds), "transfer_seconds",
                  json_measured(t->costs.transfer_seconds), "transfer_bytes_per_second",
                  json_measured(t->costs.transfer_bytes_per_second), "tunables", t->tuned));
}

static void report(const calibration *c, FILE *out)
{
    if (!c->command->json) {
        print_devices(out, c->context);
        for (size_t i = 0; i < c->target_count; i++)
            print_target(out, &c->targets[i]);
        return;
    }
    json_t *profiles = json_array();
    for (size_t i = 0; i < c->target_count; i++)
        json_array_append_new(profiles, target_json(&c->targets[i]));
    print_json(out, json_document(c->context, c->command, "profiles", profiles));
}

void calibrate(const command *options, qrt_context *context, FILE *out)
{
    enum { MAX_THREAD_COUNTS = 6 }; /* The powers of 4 up to QRT_MAX_THREADS. */
    const case_generator *generator = NULL;
    case_shape shape;
    size_t first = 0;
    while ((generator = case_generator_get(first)) &&
           !(is_chosen(options, generator) && typical_shape(options, generator, 0, &shape)))
        first++;
    if (!generator)
        cli_usage_error("no op takes all of those shape options");
    const size_t devices = qrt_device_count(context);
    calibration c = {options, context, .targets = cli_calloc(devices, sizeof(target)),
                     .ways = cli_calloc(devices + MAX_THREAD_COUNTS, sizeof(way))};
    for (size_t i = 1; i < devices; i++)
        if (is_compared(options, qrt_device_describe(context, i)->name))
            add_target(&c, qrt_device_describe(context, i)->name);
    target *const end = c.targets + c.target_count;
    cli_check(qrt_profile_save(c.targets->profile)); /* An unwritable cache is found now. */
    for (target *t = c.targets; t < end; t++) {
        t->tuned = tune_kernels(options, context, t->device);
        if (is_opencl(t->device))
            t->costs = measure_overheads(options, context, t->device, t->profile);
    }
    for (size_t i = first; (generator = case_generator_get(i)); i++)
        for (size_t nth = 0;
             is_chosen(options, generator) && typical_shape(options, generator, nth, &shape); nth++)
            measure_op(&c, generator, &shape);
    for (target *t = c.targets; t < end; t++)
        cli_check(qrt_profile_save(t->profile));
    report(&c, out);
    for (target *t = c.targets; t < end; t++) {
        json_decref(t->tuned);
        qrt_profile_release(t->profile);
    }
    free(c.targets);
    free(c.ways);
}
