#include "url.h"

#include <ctype.h>

enum { DEFAULT_PORT = 6379, MAX_PORT = 65535 };

static bool parse_number(const char *text, const char *end, int most, int *out)
{
    long value = 0;
    for (const char *c = text; c < end; c++)
        if (!isdigit((unsigned char)*c) || (value = value * 10 + (*c - '0')) > most)
            return false;
    *out = (int)value;
    return text < end;
}

bool parse_address(const char *text, size_t length, address *out)
{
    const char *end = text + length, *colon = memrchr(text, ':', length);
    *out = (address){.port = DEFAULT_PORT};
    if (colon && end[-1] != ']') {
        if (!parse_number(colon + 1, end, MAX_PORT, &out->port) || !out->port)
            return false;
        end = colon;
    }
    if (end - text >= 2 && text[0] == '[' && end[-1] == ']') {
        text++;
        end--;
    }
    if (end - text >= MAX_HOST_BYTES)
        return false;
    memcpy(out->host, text, (size_t)(end - text));
    for (const char *c = text; c < end; c++)
        if (!isalnum((unsigned char)*c) && !strchr(".-_:%", *c))
            return false;
    return true;
}

/* Decodes %XX. Any other % stands for itself. */
static qrt_status copy_secret(const char *text, const char *end, char *to)
{
    if (end - text >= MAX_SECRET_BYTES)
        return FAIL(QRT_ERR_ARGUMENT, "the user or password is too long; the limit is %d bytes",
                    MAX_SECRET_BYTES - 1);
    while (text < end) {
        const bool escaped = end - text >= 3 && text[0] == '%' &&
                             isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        *to++ = (char)(escaped ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += escaped ? 3 : 1;
    }
    return QRT_OK;
}

/* As in redis-cli, a word without a colon is the password. */
static qrt_status parse_secrets(const char *text, const char *end, store_url *out)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));
    if (colon)
        TRY(copy_secret(text, colon, out->user));
    TRY(copy_secret(colon ? colon + 1 : text, end, out->password));
    const char *variable = getenv("QRT_VALKEY_PASSWORD");
    if (out->password[0] || !variable)
        return QRT_OK;
    if (strlen(variable) >= MAX_SECRET_BYTES)
        return FAIL(QRT_ERR_ARGUMENT, "QRT_VALKEY_PASSWORD is too long; the limit is %d bytes",
                    MAX_SECRET_BYTES - 1);
    memcpy(out->password, variable, strlen(variable) + 1);
    return QRT_OK;
}

static bool parse_places(const char *text, store_url *out)
{
    do {
        const size_t length = strcspn(text, ",/");
        if (out->seed_count == MAX_SEEDS)
            return false;
        address *seed = &out->seeds[out->seed_count++];
        if (!parse_address(text, length, seed) || !seed->host[0])
            return false;
        text += length;
    } while (*text++ == ',');
    return !text[-1] || !*text ||
           parse_number(text, text + strlen(text), INT32_MAX, &out->database);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

qrt_status parse_url(const char *text, store_url *out)
{
    memset(out, 0, sizeof *out);
    if (starts_with(text, "rediss://") || starts_with(text, "valkeys://"))
        return FAIL(QRT_ERR_UNSUPPORTED, "the URL asks for TLS, which qrt does not speak");
    if (!starts_with(text, "redis://") && !starts_with(text, "valkey://"))
        return FAIL(QRT_ERR_ARGUMENT, "the URL must start with redis:// or valkey://");
    const char *rest = strchr(text, '/') + 2, *at = strrchr(rest, '@');
    TRY(parse_secrets(rest, at ? at : rest, out));
    const char *places = at ? at + 1 : rest;
    if (!parse_places(places, out))
        return FAIL(QRT_ERR_ARGUMENT,
                    "the URL must be redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with up to "
                    "%d hosts between commas",
                    MAX_SEEDS);
    (void)snprintf(out->shown, sizeof out->shown, "%.*s%s", (int)(rest - text), text, places);
    return QRT_OK;
}

qrt_status check_path(const char *path)
{
    return strstr(path, "://") ? FAIL(QRT_ERR_ARGUMENT, "the file's path is a URL") : QRT_OK;
}
