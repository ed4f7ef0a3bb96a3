/* What all of qbench's reports share. */
#include "qbench/report.h"

#include <stdlib.h>
#include <string.h>

cli_short_text number_text(double value, const char *suffix)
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
    return number_text(value, suffixes[step]);
}

cli_short_text duration_text(double seconds)
{
    return scaled(seconds * 1e9, (const char *const[]){" ns", " us", " ms", " s"});
}

cli_short_text count_text(double count)
{
    return scaled(count, (const char *const[]){"", " k", " M", " G"});
}

void print_devices(FILE *out, qrt_context *context)
{
    const qrt_device_info *info = NULL;
    for (size_t i = 1; (info = qrt_device_describe(context, i)); i++) {
        (void)fprintf(out, "%s: ", info->name);
        cli_print_text(out, info->hardware);
        (void)fputs(", ", out);
        cli_print_text(out, info->driver);
        if (strcmp(info->name, "cpu") == 0)
            (void)fprintf(out, ", threads: %d", qrt_context_threads(context));
        (void)fputs(qrt_device_profile(context, i) ? ", with a saved profile\n" : "\n", out);
    }
}

json_t *json_made(json_t *value)
{
    if (!value)
        cli_fail("cannot put the results into JSON");
    return value;
}

json_t *json_measured(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

json_t *json_plain_text(const char *text)
{
    if (!text)
        return json_null();
    char *plain = cli_plain_text(text);
    json_t *string = json_made(json_string(plain));
    free(plain);
    return string;
}

json_t *json_document(qrt_context *context, const command *c, const char *key, json_t *results)
{
    json_t *devices = json_array();
    const qrt_device_info *info = NULL;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++)
        json_array_append_new(
            devices, json_made(json_pack("{ss so so so}", "name", info->name, "hardware",
                                         json_plain_text(info->hardware), "driver",
                                         json_plain_text(info->driver), "profile",
                                         json_plain_text(qrt_device_profile(context, i)))));
    return json_made(json_pack("{ss sI si so so}", "version", qrt_version(), "seed",
                               (json_int_t)c->seed, "threads", qrt_context_threads(context),
                               "devices", devices, key, results));
}

void print_json(FILE *out, json_t *document)
{
    json_dumpf(document, out, JSON_INDENT(2) | JSON_REAL_PRECISION(5));
    (void)fputc('\n', out);
    json_decref(document);
}
