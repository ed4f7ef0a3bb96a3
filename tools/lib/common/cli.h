/* What qrt, qbench and qconform share: options, exit statuses and text for a terminal. */
#ifndef QRT_TOOLS_CLI_H
#define QRT_TOOLS_CLI_H

#include <qrt/stream.h>

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

enum { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 };

/* Call first, and write results to the stream it returns: the real standard output. `stdout` then
 * leads to standard error, so that nothing a driver prints ends up among the results. */
FILE *cli_start(const char *program);

/* Return this from main(): `status`, or CLI_FAILURE if the results could not be written. */
int cli_finish(int status);

/* Each prints "program: message" on standard error, made safe as by cli_print_text(). */
__attribute__((format(printf, 1, 2))) void cli_note(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void cli_fail(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void cli_usage_error(const char *format, ...);

/* Exits with qrt_last_error() unless `status` is QRT_OK. */
static inline void cli_check(qrt_status status)
{
    if (status != QRT_OK)
        cli_fail("%s", qrt_last_error());
}

/* A stream on the device that the user named. A name that no device could have is a usage error. */
static inline qrt_stream *cli_open_stream(qrt_context *context, const char *device)
{
    qrt_stream *stream;
    const qrt_status status = qrt_stream_create(context, device, &stream);
    if (status == QRT_ERR_ARGUMENT)
        cli_usage_error("%s", qrt_last_error());
    cli_check(status);
    return stream;
}

/* Zeroed memory, or an exit. */
__attribute__((returns_nonnull)) void *cli_calloc(size_t count, size_t size);

/* getopt_long(), except that an unknown option or a missing value is a usage error.
 * `short_options` starts with ':'. Returns -1 after the last option. */
int cli_next_option(int argc, char **argv, const char *short_options, const struct option *options);

/* The decimal value of `option` (such as "--bits") in [least, most], or a usage error. */
int64_t cli_parse_int(const char *option, const char *text, int64_t least, int64_t most);

/* The position of `text` in the NULL-terminated `choices`, or a usage error that lists them. */
size_t cli_parse_choice(const char *option, const char *text, const char *const *choices);

/* Prints text from a file or a user. Control characters, direction overrides and bytes that are not
 * UTF-8 come out as \xNN. Returns the columns used; a NULL `stream` only counts them. */
int cli_print_text(FILE *stream, const char *text);

/* The same as a string. Use free() for these three. */
char *cli_plain_text(const char *text);

/* asprintf() and vasprintf(), or an exit. */
__attribute__((format(printf, 1, 2))) char *cli_format(const char *format, ...);
__attribute__((format(printf, 1, 0))) char *cli_format_list(const char *format, va_list values);

/* "[30522, 384]" */
typedef struct cli_shape_text {
    char text[128];
} cli_shape_text;
cli_shape_text cli_format_shape(int rank, const int64_t *shape);

/* "512 B", "1.50 KiB", "44.7 MiB": printf("%s", cli_format_bytes(n).text) */
typedef struct cli_short_text {
    char text[24];
} cli_short_text;
cli_short_text cli_format_bytes(uint64_t bytes);

/* Under any names. False if either is missing. */
bool cli_is_same_file(const char *path, const char *other);

/* A monotonic clock. */
double cli_seconds(void);

#endif
