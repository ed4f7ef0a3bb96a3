#include "common/grid.h"

#include "common/cli.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A longer cell shifts the rest of its own row only. */
enum { WIDEST_COLUMN = 72 };

grid grid_start(const char *alignment, const char *const *headings)
{
    grid g = {.alignment = alignment};
    for (size_t i = 0; alignment[i]; i++)
        grid_add(&g, "%s", headings[i]);
    return g;
}

void grid_add(grid *g, const char *format, ...)
{
    if (g->count == g->capacity) {
        g->capacity = 2 * g->capacity + 64;
        char **cells = (char **)realloc((void *)g->cells, g->capacity * sizeof *cells);
        if (!cells)
            cli_fail("out of memory");
        g->cells = cells;
    }
    va_list values;
    va_start(values, format);
    g->cells[g->count++] = cli_format_list(format, values);
    va_end(values);
}

void grid_finish(grid *g, FILE *stream)
{
    const size_t columns = strlen(g->alignment);
    int *widths = cli_calloc(columns, sizeof *widths);
    for (size_t i = 0; i < g->count; i++) {
        const int width = cli_print_text(NULL, g->cells[i]);
        if (width > widths[i % columns] && width <= WIDEST_COLUMN)
            widths[i % columns] = width;
    }
    int owed = 0; /* Spaces wait for the next text, so that no line ends in them. */
    for (size_t i = 0; i < g->count; i++) {
        const size_t column = i % columns;
        const int spare = widths[column] - cli_print_text(NULL, g->cells[i]);
        const int padding = spare > 0 ? spare : 0;
        const int before = g->alignment[column] == 'r' ? padding : 0;
        owed += before;
        if (*g->cells[i]) {
            (void)fprintf(stream, "%*s", owed, "");
            owed = 0;
        }
        cli_print_text(stream, g->cells[i]);
        owed += padding - before + 2;
        if (column + 1 == columns) {
            (void)fputc('\n', stream);
            owed = 0;
        }
        free(g->cells[i]);
    }
    free(widths);
    free((void *)g->cells);
}
