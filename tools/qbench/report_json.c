#include "common/cli.h"
#include "qbench/report.h"

#include <jansson.h>

static json_t *document;

static json_t *made(json_t *value)
{
    if (!value)
        cli_fail("cannot put the results into JSON");
    return value;
}

/* null for what was not measured. */
static json_t *measured(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static void begin(FILE *out, qrt_context *context, const command *c)
{
    (void)out;
    json_t *devices = json_array();
    const qrt_device_info *info = NULL;
    for (size_t i = 0; (info = qrt_device_describe(context, i)); i++)
        json_array_append_new(devices, made(json_pack("{ss ss ss}", "name", info->name, "hardware",
                                                      info->hardware, "driver", info->driver)));
    document =
        made(json_pack("{ss sI si so s[]}", "version", qrt_version(), "seed", (json_int_t)c->seed,
                       "threads", qrt_context_threads(context), "devices", devices, "cases"));
}

static json_t *result_json(const benchmark *b, const result *r)
{
    json_t *object = made(json_pack("{ss ss ss sb sb}", "device", r->device, "ran_on",
                                    r->placement.device, "reason", r->placement.reason, "resident",
                                    r->resident, "correct", r->correct));
    if (!r->correct) {
        json_object_set_new(object, "error", json_string(r->why.text));
        return object;
    }
    const double bytes = (double)b->bytes;
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"repeats", json_integer(r->repeats)},
        {"median_seconds", json_real(r->median)},
        {"p99_seconds", json_real(r->p99)},
        {"kernel_seconds", json_real(r->kernel)},
        {"transfer_seconds", json_real(r->transfer)},
        {"launches", json_integer((json_int_t)r->launches)},
        {"items_per_second", measured(per_second((double)b->items, r->median))},
        {"bytes_per_second", measured(per_second(bytes, r->median))},
        {"speedup", measured(r->speedup)},
        {"copy_bytes_per_second", measured(per_second(bytes, r->limits.copy))},
        {"read_bytes_per_second", measured(per_second(bytes, r->limits.read))},
        {"touch_seconds", measured(r->limits.touch)},
        {"fraction_of_limit", measured(fraction_of_limit(b, r))},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].key, made(fields[i].value));
    return object;
}

static void add(FILE *out, const benchmark *b, const result *results, size_t count)
{
    (void)out;
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, result_json(b, &results[i]));
    json_array_append_new(
        json_object_get(document, "cases"),
        made(json_pack("{ss ss ss ss sI sI so}", "op", b->generator->op, "dtype",
                       qrt_dtype_name((qrt_dtype)b->shape->dtype), "case", b->c.description, "unit",
                       b->unit, "items", (json_int_t)b->items, "bytes", (json_int_t)b->bytes,
                       "results", list)));
}

static void end(FILE *out)
{
    json_dumpf(document, out, JSON_INDENT(2) | JSON_REAL_PRECISION(5));
    (void)fputc('\n', out);
    json_decref(document);
}

const reporter json_reporter = {begin, add, end};
