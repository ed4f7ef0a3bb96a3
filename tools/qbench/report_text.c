#include "common/cli.h"
#include "qbench/report.h"

#include <string.h>

static cli_short_text gigabytes_per_second(const benchmark *b, double seconds)
{
    return number_text(per_second((double)b->bytes * 1e-9, seconds), "");
}

static void begin(FILE *out, qrt_context *context, const command *c)
{
    print_devices(out, context);
    (void)fprintf(out, "%s are on the %s.\n", resident_operands(c),
                  c->resident_output ? "device that is timed" : "host");
}

#define COLUMNS "  %-9s %8s %8s %8s %8s %8s %6s %8s | %9s %9s %8s %8s\n"

static void print_result(FILE *out, const benchmark *b, const result *r)
{
    if (!r->correct) {
        (void)fprintf(out, "  %-9s WRONG: %s\n", r->device, r->why.text);
        return;
    }
    const double rate = per_second((double)b->items, r->median);
    (void)fprintf(
        out, COLUMNS, r->device, duration_text(r->median).text, duration_text(r->p99).text,
        duration_text(r->kernel).text, duration_text(r->transfer).text, count_text(rate).text,
        gigabytes_per_second(b, r->median).text, number_text(r->speedup, "x").text,
        gigabytes_per_second(b, r->limits.copy).text, gigabytes_per_second(b, r->limits.read).text,
        duration_text(r->limits.touch).text, number_text(100 * fraction_of_limit(b, r), "%").text);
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
                  b->c.feature_count ? "of touch"
                  : b->c.scanned     ? "of read"
                                     : "of copy");
    for (size_t i = 0; i < count; i++)
        print_result(out, b, &results[i]);
    (void)fflush(out);
}

static void end(FILE *out)
{
    (void)out;
}

const reporter text_reporter = {begin, add, end};
