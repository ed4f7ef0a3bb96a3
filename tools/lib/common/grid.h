/* Results in aligned columns. Any text is safe in a cell. */
#ifndef QRT_TOOLS_GRID_H
#define QRT_TOOLS_GRID_H

#include <stdio.h>

typedef struct grid {
    const char *alignment; /* 'l' or 'r' for each column. */
    char **cells;
    size_t count, capacity;
} grid;

/* `headings` has one for each letter of `alignment`. */
grid grid_start(const char *alignment, const char *const *headings);

/* Adds the next cell, row by row. */
__attribute__((format(printf, 2, 3))) void grid_add(grid *g, const char *format, ...);

/* Prints the grid and frees it. */
void grid_finish(grid *g, FILE *stream);

#endif
