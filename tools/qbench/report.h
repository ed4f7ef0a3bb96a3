/* qbench's two kinds of output. */
#ifndef QRT_BENCH_REPORT_H
#define QRT_BENCH_REPORT_H

#include "common/cli.h"
#include "qbench/bench.h"

#include <jansson.h>
#include <stdio.h>

typedef struct reporter {
    void (*begin)(FILE *out, qrt_context *context, const command *c);
    void (*add)(FILE *out, const benchmark *b, const result *results, size_t count);
    void (*end)(FILE *out);
} reporter;

extern const reporter text_reporter, json_reporter;

/* 0 for a time that was not measured. */
static inline double per_second(double amount, double seconds)
{
    return seconds > 0 ? amount / seconds : 0;
}

/* Three digits and a suffix, or "-" for what was not measured. */
cli_short_text number_text(double value, const char *suffix);
cli_short_text duration_text(double seconds);
cli_short_text count_text(double count);

/* A line for each but the oracle. */
void print_devices(FILE *out, qrt_context *context);

/* Exits if `value` is NULL. */
json_t *json_made(json_t *value);

/* null for what was not measured, and for NULL. */
json_t *json_measured(double value);
json_t *json_plain_text(const char *text);

/* Describes the run and the devices, and takes over `results`. */
json_t *json_document(qrt_context *context, const command *c, const char *key, json_t *results);

/* Takes over `document`. */
void print_json(FILE *out, json_t *document);

#endif
