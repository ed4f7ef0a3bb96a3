#include "common/cli.h"
#include "qbench/report.h"

#include <jansson.h>

static json_t *document;

static void begin(FILE *out, qrt_context *context, const command *c)
{
    (void)out;
    document = json_document(context, c, "cases", json_array());
}

static json_t *result_json(const benchmark *b, const result *r)
{
    json_t *object = json_made(json_pack("{ss ss ss sb sb}", "device", r->device, "ran_on",
                                         r->placement.device, "reason", r->placement.reason,
                                         "resident", r->resident, "correct", r->correct));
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
        {"items_per_second", json_measured(per_second((double)b->items, r->median))},
        {"bytes_per_second", json_measured(per_second(bytes, r->median))},
        {"speedup", json_measured(r->speedup)},
        {"copy_bytes_per_second", json_measured(per_second(bytes, r->limits.copy))},
        {"read_bytes_per_second", json_measured(per_second(bytes, r->limits.read))},
        {"touch_seconds", json_measured(r->limits.touch)},
        {"fraction_of_limit", json_measured(fraction_of_limit(b, r))},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].key, json_made(fields[i].value));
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
        json_made(json_pack("{ss ss ss ss sI sI so}", "op", b->generator->op, "dtype",
                            qrt_dtype_name((qrt_dtype)b->shape->dtype), "case", b->c.description,
                            "unit", b->unit, "items", (json_int_t)b->items, "bytes",
                            (json_int_t)b->bytes, "results", list)));
}

static void end(FILE *out)
{
    print_json(out, document);
}

const reporter json_reporter = {begin, add, end};
