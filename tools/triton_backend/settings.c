/* Reads the parameters and the batching of config.pbtxt. */
#include "backend.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static triton_error *read_integer(const char *name, const char *text, int64_t most, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    if (errno || end == text || *end || *out < 1 || *out > most)
        return new_error(TRITON_INVALID_ARGUMENT,
                         "the parameter %s is \"%s\"; it must be a whole number from 1 to %" PRId64,
                         name, text, most);
    return NULL;
}

static triton_error *read_seconds(const char *name, const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    if (end == text || *end || !(*out > 0))
        return new_error(TRITON_INVALID_ARGUMENT,
                         "the parameter %s is \"%s\"; it must be a positive number of seconds",
                         name, text);
    return NULL;
}

static triton_error *read_store(const char *url, const char **out)
{
    const char *end_of_login = strrchr(url, '@');
    if (end_of_login && end_of_login != url && end_of_login[-1] != ':')
        return new_error(TRITON_INVALID_ARGUMENT,
                         "the parameter store has a password, and any client can read a model's "
                         "configuration; set QRT_VALKEY_PASSWORD instead");
    *out = url;
    return NULL;
}

static triton_error *read_parameter(const char *name, const char *text, settings *s)
{
    if (strcmp(name, "threads") == 0)
        return read_integer(name, text, QRT_MAX_THREADS, &s->threads);
    if (strcmp(name, "memory_limit") == 0)
        return read_integer(name, text, INT64_MAX, &s->memory_limit);
    if (strcmp(name, "max_batch") == 0)
        return read_integer(name, text, INT32_MAX, &s->max_batch);
    if (strcmp(name, "cache_bytes") == 0)
        return read_integer(name, text, INT64_MAX, &s->cache_bytes);
    if (strcmp(name, "store") == 0)
        return read_store(text, &s->store);
    if (strcmp(name, "deadline") == 0)
        return read_seconds(name, text, &s->deadline_seconds);
    if (strcmp(name, "device") == 0)
        s->device = text;
    else if (strcmp(name, "deltas") == 0)
        s->deltas = text;
    else if (strncmp(name, "TRITON_", strlen("TRITON_")) != 0) /* Those are the server's own. */
        return new_error(TRITON_INVALID_ARGUMENT,
                         "unknown parameter \"%s\"; use device, threads, memory_limit, max_batch, "
                         "deadline, deltas, store or cache_bytes",
                         name);
    return NULL;
}

/* Triton writes a 64-bit field as a number or as a string. */
static uint64_t wide_number(const json_t *value)
{
    return json_is_string(value) ? strtoull(json_string_value(value), NULL, 10)
                                 : (uint64_t)json_integer_value(value);
}

triton_error *read_settings(const json_t *config, settings *out)
{
    const char *file = json_string_value(json_object_get(config, "default_model_filename"));
    const json_t *batching = json_object_get(config, "dynamic_batching");
    const uint64_t delay = wide_number(json_object_get(batching, "max_queue_delay_microseconds"));
    const int64_t max_batch = json_integer_value(json_object_get(config, "max_batch_size"));
    *out = (settings){.file = file && *file ? file : "model.safetensors",
                      .device = "auto",
                      .deltas = "deltas",
                      .max_batch = max_batch,
                      .deadline_seconds = QRT_DEFAULT_DEADLINE_SECONDS,
                      .triton_batches = max_batch > 0,
                      .delay_ns = (delay < UINT32_MAX ? delay : UINT32_MAX) * 1000};
    const char *name;
    json_t *parameter;
    json_object_foreach (json_object_get(config, "parameters"), name, parameter) {
        const char *text = json_string_value(json_object_get(parameter, "string_value"));
        TRY(read_parameter(name, text ? text : "", out));
    }
    return NULL;
}
