/* The options that change a benchmark's shape. */
#ifndef QRT_BENCH_SHAPES_H
#define QRT_BENCH_SHAPES_H

#include "cases/case.h"

#include <getopt.h>

#define SHAPE_OPTION_COUNT 23

typedef struct shape_choices {
    case_shape values;
    const char *table_path;
    bool given[SHAPE_OPTION_COUNT];
} shape_choices;

/* Describes every shape option to getopt_long(), which will return `first_code` + its number. */
void list_shape_options(struct option *to, int first_code);

void choose_shape(shape_choices *choices, int number, const char *text);

/* Call once all options are in. It loads the table, which the caller releases. */
void settle_shape_choices(shape_choices *choices, const char *table_name);

/* The name of a given option that the op does not follow, or NULL. */
const char *unfollowed_option(const shape_choices *choices, const case_generator *generator);

/* The generator's shapes with the given options in place of their own values, less any repeats and
 * any whose dtype the op lacks. The caller frees them. */
case_shape *chosen_shapes(const shape_choices *choices, const case_generator *generator,
                          size_t *count);

#endif
