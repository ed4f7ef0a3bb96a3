/* A model's inputs for the commands: read from the user's files, or generated. Every array of
 * tensors follows the order of the graph's inputs. A failure ends the program. */
#ifndef QRT_MODEL_INPUTS_INPUTS_H
#define QRT_MODEL_INPUTS_INPUTS_H

#include "cases/random.h"

#include <qrt/session.h>

/* The values of an option that may be repeated. Starts zeroed; free `items`. */
typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

void text_list_add(text_list *list, const char *text);

/* --input NAME=FILE, --size NAME=N and --batch N. */
typedef struct input_options {
    text_list files, sizes;
    int64_t batch; /* 0 keeps the example's. */
} input_options;

/* The file that the options name for each input, or NULL. Use free(). */
const char **find_input_files(const qrt_graph *graph, const text_list *files);

/* Reads those files, and converts each to its input's dtype. An input without a file is NULL. */
qrt_tensor **read_input_files(const qrt_graph *graph, const char *const *paths);

/* Releases each tensor, and frees the array. */
void release_tensors(qrt_tensor **tensors, size_t count);

/* The value of each of the graph's sizes: from the options, the given inputs or the examples. */
int64_t *choose_sizes(const qrt_graph *graph, const input_options *options,
                      qrt_tensor *const *given);

/* The values that an element may take. */
typedef struct value_range {
    int64_t low, high; /* `high` is INT64_MAX if no lookup reads the element. */
} value_range;

typedef struct planned_input {
    qrt_tensor *given;
    qrt_tensor_info form;
    value_range *ranges; /* For each element. NULL if the input leads to no lookup. */
    bool has_indices, has_bounds;
} planned_input;

typedef struct input_plan {
    size_t count;
    planned_input *inputs;
    int64_t *sizes;
} input_plan;

input_plan plan_inputs(const qrt_graph *graph, const input_options *options);
void input_plan_release(input_plan *plan);

/* What the input is filled with, in a word or two. */
const char *planned_contents(const planned_input *input);

/* One request. Use release_tensors(). */
qrt_tensor **generate_inputs(const input_plan *plan, case_rng *rng);

/* Draws new indices, and leaves the rest. */
void renew_indices(const input_plan *plan, case_rng *rng, qrt_tensor *const *inputs);

#endif
