#include "common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *program_name = "qrt";
static FILE *results;

FILE *cli_start(const char *program)
{
    program_name = program;
    /* Names in files are UTF-8, whatever the user's locale. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    const int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    results = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!results || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        cli_fail("cannot open the standard output: %s", strerror(errno));
    return results;
}

int cli_finish(int status)
{
    if (fflush(results) == 0 && !ferror(results))
        return status;
    cli_note("cannot write the results: %s", strerror(errno));
    return CLI_FAILURE;
}

__attribute__((format(printf, 1, 0))) static void print_message(const char *format, va_list values)
{
    char message[4096];
    (void)vsnprintf(message, sizeof message, format, values);
    (void)fprintf(stderr, "%s: ", program_name);
    cli_print_text(stderr, message);
    (void)fputc('\n', stderr);
}

void cli_note(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
}

void cli_fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    exit(CLI_FAILURE);
}

void cli_usage_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    (void)fprintf(stderr, "Try '%s --help'.\n", program_name);
    exit(CLI_USAGE);
}

void *cli_calloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        cli_fail("out of memory for %zu items of %zu bytes", count, size);
    return memory;
}

int cli_next_option(int argc, char **argv, const char *short_options, const struct option *options)
{
    const int before = optind;
    const int option = getopt_long(argc, argv, short_options, options, NULL);
    if (option == ':')
        cli_usage_error("%s needs a value", argv[optind - 1]);
    if (option != '?')
        return option;
    if (optind > before && strncmp(argv[optind - 1], "--", 2) == 0)
        cli_usage_error("unknown option %s", argv[optind - 1]);
    cli_usage_error("unknown option -%c", optopt);
}

int64_t cli_parse_int(const char *option, const char *text, int64_t least, int64_t most)
{
    char *end = NULL;
    errno = 0;
    const intmax_t value = strtoimax(text, &end, 10);
    if (errno || end == text || *end || value < least || value > most)
        cli_usage_error("%s is '%s'; it must be a whole number from %" PRId64 " to %" PRId64,
                        option, text, least, most);
    return value;
}

size_t cli_parse_choice(const char *option, const char *text, const char *const *choices)
{
    char list[512] = "";
    for (size_t i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0)
            return i;
        const size_t used = strlen(list);
        const char *separator = choices[i + 1] ? ", " : " or ";
        (void)snprintf(list + used, sizeof list - used, "%s%s", i ? separator : "", choices[i]);
    }
    cli_usage_error("%s is '%s'; it must be %s", option, text, list);
}

bool cli_is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

double cli_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
