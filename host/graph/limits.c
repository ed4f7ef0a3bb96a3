/* The least and greatest values of a graph's sizes, as its "require" nodes state them. */
#include "graph/limits.h"

#include "core/text.h"

/* A condition that still holds this far from the example sets no limit. */
#define FAR ((int64_t)1 << 40)

static bool holds(const qrt_node *node, int64_t value)
{
    int64_t margin;
    return qrt_sizes_evaluate_at(&node->sizes, value, &margin) && margin >= 0;
}

/* The last value that meets a monotonic condition, on the way from one that does to one that
 * does not. */
static int64_t last_that_holds(const qrt_node *node, int64_t good, int64_t bad)
{
    for (int64_t middle; (middle = good + (bad - good) / 2) != good;)
        *(holds(node, middle) ? &good : &bad) = middle;
    return good;
}

qrt_size_limits qrt_graph_size_limits(const qrt_graph *graph, size_t size)
{
    qrt_size_limits limits = {0, INT64_MAX};
    if (!graph || size >= graph->info.size_count)
        return limits;
    const int64_t example = graph->info.sizes[size].example;
    for (qrt_value value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        if (!qrt_node_is(node, "require") || !qrt_sizes_are_monotonic_in(&node->sizes, size))
            continue;
        if (!holds(node, 0))
            limits.least = QRT_MAX(limits.least, last_that_holds(node, example, 0));
        if (!holds(node, FAR))
            limits.most = QRT_MIN(limits.most, last_that_holds(node, example, FAR));
    }
    return limits;
}

static qrt_status refuse(const qrt_graph *graph, const qrt_node *node, const int64_t *sizes)
{
    char values[256];
    qrt_text text = qrt_text_over(values, sizeof values);
    for (size_t i = 0; i < graph->info.size_count; i++) {
        if (!qrt_sizes_name(&node->sizes, i))
            continue;
        const char *name = graph->info.sizes[i].name;
        const qrt_size_limits limits = qrt_graph_size_limits(graph, i);
        if (sizes[i] < limits.least || sizes[i] > limits.most)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s is %" PRId64 "; it must be at %s %" PRId64, name,
                            sizes[i], sizes[i] < limits.least ? "least" : "most",
                            sizes[i] < limits.least ? limits.least : limits.most);
        qrt_text_add(&text, "%s %s is %" PRId64, *values ? "," : "", name, sizes[i]);
    }
    return qrt_in_node(
        &node->info,
        qrt_fail(QRT_ERR_ARGUMENT, "the model holds only under this condition, but%s", values));
}

qrt_status qrt_check_requirement(const qrt_graph *graph, const qrt_node *node, const int64_t *sizes)
{
    int64_t margin;
    QRT_TRY(qrt_in_node(&node->info, qrt_sizes_evaluate(&node->sizes, sizes, &margin)));
    return margin >= 0 ? QRT_OK : refuse(graph, node, sizes);
}

qrt_limits_text qrt_graph_input_limits(const qrt_graph *graph, size_t input)
{
    qrt_limits_text out;
    qrt_text text = qrt_text_over(out.text, sizeof out.text);
    if (!graph || input >= graph->info.input_count)
        return out;
    for (size_t i = 0; i < graph->info.size_count; i++) {
        if (!qrt_sizes_name(&graph->nodes[graph->info.inputs[input].value]->sizes, i))
            continue;
        const char *name = graph->info.sizes[i].name;
        const qrt_size_limits limits = qrt_graph_size_limits(graph, i);
        /* Most models need one element along each axis, so saying that would only be noise. */
        if (limits.least > 1)
            qrt_text_add(&text, "; %s >= %" PRId64, name, limits.least);
        if (limits.most != INT64_MAX)
            qrt_text_add(&text, "; %s <= %" PRId64, name, limits.most);
    }
    return out;
}
