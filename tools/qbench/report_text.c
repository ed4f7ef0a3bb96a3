#include "common/cli.h"
#include "qbench/report.h"

#include <string.h>

/* Three digits and a suffix, or "-" for what was not measured. */
static cli_short_text number(double value, const char *suffix)
{
    cli_short_text out = {"-"};
    const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
    if (value > 0)
        (void)snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, suffix);
    return out;
}

static cli_short_text scaled(double value, const char *const suffixes[4])
{
    int step = 0;
    for (; step < 3 && value >= 999.5; step++)
        value /= 1000;
    return number(value, suffixes[step]);
}

static cli_short_text duration(double seconds)
{
    return scaled(seconds * 1e9, (const char *const[]){" ns", " us", " ms", " s"});
}

static cli_short_text gigabytes_per_second(const benchmark *b, double seconds)
{
    return number(per_second((double)b->bytes * 1e-9, seconds), "");
}

static void begin(FILE *out, qrt_context *context, const command *c)
{
    const qrt_device_info *info = NULL;
    for (size_t i = 1; (info = qrt_device_describe(context, i)); i++) {
        (void)fprintf(out, "%s: ", info->name);
        cli_print_text(out, info->hardware);
        (void)fputs(", ", out);
        cli_print_text(out, info->driver);
        if (strcmp(info->name, "cpu") == 0)
            (void)fprintf(out, ", threads: %d", qrt_context_threads(context));
        (void)fputc('\n', out);
    }
    (void)fprintf(out, "Inputs and outputs are on the %s.\n",
                  c->resident ? "device that is timed" : "host");
}

#define COLUMNS "  %-9s %8s %8s %8s %8s %8s %6s %8s | %9s %9s %8s %8s\n"

static void print_result(FILE *out, const benchmark *b, const result *r)
{
    if (!r->correct) {
        (void)fprintf(out, "  %-9s WRONG: %s\n", r->device, r->why.text);
        return;
    }
    const double rate = per_second((double)b->items, r->median);
    (void)fprintf(out, COLUMNS, r->device, duration(r->median).text, duration(r->p99).text,
                  duration(r->kernel).text, duration(r->transfer).text,
                  scaled(rate, (const char *const[]){"", " k", " M", " G"}).text,
                  gigabytes_per_second(b, r->median).text, number(r->speedup, "x").text,
                  gigabytes_per_second(b, r->limits.copy).text,
                  gigabytes_per_second(b, r->limits.read).text, duration(r->limits.touch).text,
                  number(100 * fraction_of_limit(b, r), "%").text);
    if (strcmp(r->device, "auto") == 0) {
        (void)fprintf(out, "  auto chose %s: ", r->placement.device);
        cli_print_text(out, r->placement.reason);
        (void)fputc('\n', out);
    }
}

static void add(FILE *out, const benchmark *b, const result *results, size_t count)
{
    char rate[16];
    (void)snprintf(rate, sizeof rate, "%s/s", b->unit);
    (void)fprintf(out, "\n%s: %s (%s a call)\n", b->generator->op, b->c.description,
                  cli_format_bytes(b->bytes).text);
    (void)fprintf(out, COLUMNS, "device", "median", "p99", "kernel", "transfer", rate, "GB/s",
                  "speed-up", "copy GB/s", "read GB/s", "touch",
                  b->c.feature_count ? "of touch" : "of copy");
    for (size_t i = 0; i < count; i++)
        print_result(out, b, &results[i]);
    (void)fflush(out);
}

static void end(FILE *out)
{
    (void)out;
}

const reporter text_reporter = {begin, add, end};
