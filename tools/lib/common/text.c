#include "common/cli.h"

#include <inttypes.h>
#include <string.h>
#include <wchar.h>

/* These reorder the rest of the line. */
static bool changes_direction(wchar_t c)
{
    return c == 0x061c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

int cli_print_text(FILE *stream, const char *text)
{
    int columns = 0;
    for (const char *end = text + strlen(text); text < end;) {
        mbstate_t state = {0};
        wchar_t c = 0;
        const size_t left = (size_t)(end - text), bytes = mbrtowc(&c, text, left, &state);
        const int width = bytes > left || changes_direction(c) ? -1 : wcwidth(c);
        if (stream && width < 0)
            (void)fprintf(stream, "\\x%02x", (unsigned char)*text);
        else if (stream)
            (void)fwrite(text, 1, bytes, stream);
        columns += width < 0 ? 4 : width;
        text += width < 0 ? 1 : bytes;
    }
    return columns;
}

char *cli_plain_text(const char *text)
{
    char *plain = NULL;
    size_t bytes = 0;
    FILE *memory = open_memstream(&plain, &bytes);
    if (memory)
        cli_print_text(memory, text);
    if (!memory || fclose(memory) != 0)
        cli_fail("out of memory");
    return plain;
}

char *cli_format_list(const char *format, va_list values)
{
    char *text = NULL;
    if (vasprintf(&text, format, values) < 0)
        cli_fail("out of memory");
    return text;
}

char *cli_format(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = cli_format_list(format, values);
    va_end(values);
    return text;
}

cli_shape_text cli_format_shape(int rank, const int64_t *shape)
{
    cli_shape_text result = {"["};
    size_t used = 1;
    int axis = 0;
    for (; axis < rank && used + 32 < sizeof result.text; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    (void)snprintf(result.text + used, sizeof result.text - used, "%s]",
                   axis < rank ? ", ..." : "");
    return result;
}

cli_short_text cli_format_bytes(uint64_t bytes)
{
    cli_short_text result;
    if (bytes < 1024) {
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    const char *prefix = "KMGTPE";
    double value = (double)bytes / 1024;
    for (; value >= 1023.5; prefix++)
        value /= 1024;
    const int decimals = (value < 99.95) + (value < 9.995);
    (void)snprintf(result.text, sizeof result.text, "%.*f %ciB", decimals, value, *prefix);
    return result;
}
