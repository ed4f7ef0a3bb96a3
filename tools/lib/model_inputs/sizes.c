#include "common/cli.h"
#include "model_inputs/lookups.h"
#include "model_inputs/text.h"

#include <stdlib.h>

typedef struct size_choice {
    const qrt_graph *graph;
    const qrt_graph_info *info;
    int64_t *sizes;
    bool *settled;
} size_choice;

/* How much longer each axis of the input gets when one size grows by 1. Also gives its shape. */
static void find_slopes(const size_choice *c, size_t input, size_t size, int64_t *shape,
                        int64_t *slopes)
{
    memset(shape, 0, QRT_MAX_RANK * sizeof *shape);
    memset(slopes, 0, QRT_MAX_RANK * sizeof *slopes);
    cli_check(qrt_graph_input_shape(c->graph, input, c->sizes, shape));
    c->sizes[size]++;
    cli_check(qrt_graph_input_shape(c->graph, input, c->sizes, slopes));
    c->sizes[size]--;
    for (int axis = 0; axis < QRT_MAX_RANK; axis++)
        slopes[axis] -= shape[axis];
}

static bool lengthens_first_axis(const size_choice *c, size_t input, size_t size)
{
    int64_t shape[QRT_MAX_RANK], slopes[QRT_MAX_RANK];
    find_slopes(c, input, size, shape, slopes);
    return slopes[0] > 0;
}

static void settle(const size_choice *c, size_t size, int64_t value)
{
    c->sizes[size] = value;
    c->settled[size] = true;
}

static void settle_by_name(const size_choice *c, const char *option)
{
    name_list names = {0};
    for (size_t i = 0; i < c->info->size_count; i++) {
        const char *name = c->info->sizes[i].name;
        const size_t bytes = strlen(name);
        if (strncmp(option, name, bytes) == 0 && option[bytes] == '=') {
            settle(c, i, cli_parse_int(name, option + bytes + 1, 0, INT32_MAX));
            return;
        }
        name_list_add(&names, name);
    }
    cli_usage_error("--size is '%s'; it must be NAME=N, and the model's sizes are: %s", option,
                    names.text[0] ? names.text : "none");
}

/* The session checks the result, so a shape that fits no size needs no message here. */
static void settle_by_input(const size_choice *c, size_t input, const qrt_tensor_info *given)
{
    for (size_t size = 0; size < c->info->size_count; size++) {
        int64_t shape[QRT_MAX_RANK], slopes[QRT_MAX_RANK];
        find_slopes(c, input, size, shape, slopes);
        for (int axis = 0; axis < given->rank && !c->settled[size]; axis++) {
            const int64_t excess = given->shape[axis] - shape[axis];
            if (slopes[axis] > 0 && excess % slopes[axis] == 0 &&
                c->sizes[size] + excess / slopes[axis] >= 0)
                settle(c, size, c->sizes[size] + excess / slopes[axis]);
        }
    }
}

/* The size named "batch", or else the first that the first input's first axis follows. */
static size_t find_batch(const size_choice *c)
{
    size_t found = c->info->size_count;
    for (size_t i = c->info->size_count; i--;) {
        if (strcmp(c->info->sizes[i].name, "batch") == 0)
            return i;
        found = c->info->input_count && lengthens_first_axis(c, 0, i) ? i : found;
    }
    return found;
}

/* The sizes that count the indices of bags grow with the batch, so the bags keep their length. */
static void scale_index_counts(const size_choice *c, size_t batch)
{
    bool *feeds_bags = cli_calloc(c->info->node_count + 1, sizeof *feeds_bags);
    const lookup_list lookups = find_lookups(c->graph);
    for (size_t i = 0; i < lookups.count; i++)
        feeds_bags[lookups.items[i].indices] |= lookups.items[i].bounds != QRT_NO_VALUE;
    mark_sources(c->graph, feeds_bags);
    const double factor = (double)c->sizes[batch] / (double)c->info->sizes[batch].example;
    for (size_t input = 0; input < c->info->input_count; input++)
        for (size_t size = 0;
             feeds_bags[c->info->inputs[input].value] && size < c->info->size_count; size++)
            if (!c->settled[size] && lengthens_first_axis(c, input, size)) {
                const double scaled = (double)c->sizes[size] * factor + 0.5;
                settle(c, size, scaled < INT32_MAX ? (int64_t)scaled : INT32_MAX);
            }
    free(lookups.items);
    free(feeds_bags);
}

int64_t *choose_sizes(const qrt_graph *graph, const input_options *options,
                      qrt_tensor *const *given)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    const size_choice c = {graph, info, cli_calloc(info->size_count, sizeof *c.sizes),
                           cli_calloc(info->size_count, sizeof *c.settled)};
    for (size_t i = 0; i < info->size_count; i++)
        c.sizes[i] = info->sizes[i].example;
    const size_t batch = find_batch(&c);
    if (options->batch && batch == info->size_count)
        cli_usage_error("--batch does not apply: the model's first input has a fixed length");
    if (options->batch)
        settle(&c, batch, options->batch);
    for (size_t i = 0; i < options->sizes.count; i++)
        settle_by_name(&c, options->sizes.items[i]);
    for (size_t i = 0; i < info->input_count; i++)
        if (given[i])
            settle_by_input(&c, i, qrt_tensor_describe(given[i]));
    if (batch < info->size_count && c.settled[batch])
        scale_index_counts(&c, batch);
    free(c.settled);
    return c.sizes;
}
