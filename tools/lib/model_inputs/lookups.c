#include "model_inputs/lookups.h"

#include "common/cli.h"
#include "model_inputs/elements.h"
#include "model_inputs/text.h"

#include <jansson.h>
#include <stdlib.h>

static qrt_value input_of(const qrt_node_info *node, size_t index)
{
    return index < node->input_count ? node->inputs[index] : QRT_NO_VALUE;
}

static bounds_kind read_kind(const json_t *attributes)
{
    const char *word = json_string_value(json_object_get(attributes, "bounds"));
    if (word && strcmp(word, "offsets_with_end") == 0)
        return OFFSETS_WITH_END;
    return word && strcmp(word, "lengths") == 0 ? LENGTHS : OFFSETS;
}

static void add_joined_bags(const qrt_graph *graph, const qrt_node_info *node,
                            const json_t *attributes, lookup_list *list)
{
    const json_t *bags = json_object_get(attributes, "bags");
    const size_t count = json_array_size(bags);
    for (size_t i = 0; i < count; i++)
        list->items[list->count++] = (lookup){.indices = node->inputs[3 * i],
                                              .bounds = node->inputs[3 * i + 1],
                                              .kind = read_kind(json_array_get(bags, i)),
                                              .rows = rows_of(graph, node->inputs[3 * count + i])};
}

static lookup table_lookup(const qrt_graph *graph, const qrt_node_info *node, size_t first_table)
{
    lookup found = {.indices = node->inputs[0],
                    .rows = INT64_MAX,
                    .tables = node->inputs + first_table,
                    .table_count = node->input_count - first_table};
    for (size_t i = 0; i < found.table_count; i++)
        if (rows_of(graph, found.tables[i]) < found.rows)
            found.rows = rows_of(graph, found.tables[i]);
    return found;
}

/* A length that differs between runs may be as short as 1. */
static int64_t selectable_rows(const qrt_graph *graph, const qrt_node_info *x, json_int_t axis)
{
    const int64_t length = x->form->shape[axis < 0 ? axis + x->form->rank : axis];
    const qrt_graph_info *info = qrt_graph_describe(graph);
    for (size_t i = 0; !x->constant && i < info->size_count; i++)
        if (length >= info->sizes[i].example && length % info->sizes[i].example <= 1)
            return 1;
    return length;
}

static void add_lookups(const qrt_graph *graph, const qrt_node_info *node, const json_t *attributes,
                        lookup_list *list)
{
    enum { HASHED_VALUES = 1 << 24 };
    const qrt_node_info *first = qrt_graph_node(graph, node->inputs[0]);
    const qrt_node_info *second = qrt_graph_node(graph, input_of(node, 1));
    lookup found = {.indices = node->inputs[0]};
    if (node_is(node, "join_bags")) {
        add_joined_bags(graph, node, attributes, list);
    } else if (node_is(node, "embedding")) {
        found = table_lookup(graph, node, 1);
    } else if (node_is(node, "embedding_bag") && !node_is(first, "join_bags")) {
        found = table_lookup(graph, node, 3);
        found.bounds = node->inputs[1];
        found.kind = read_kind(attributes);
    } else if (node_is(node, "index_select")) {
        found.indices = node->inputs[1];
        found.rows =
            selectable_rows(graph, first, json_integer_value(json_object_get(attributes, "axis")));
    } else if (node_is(node, "remainder")) {
        found.rows = HASHED_VALUES;
    } else if (node_is(node, "minimum") && node->form->dtype != QRT_FLOAT32 && second->constant &&
               second->form->count == 1) {
        found.rows = element_at(qrt_tensor_describe(second->constant), 0);
    }
    if (found.rows > 0)
        list->items[list->count++] = found;
}

lookup_list find_lookups(const qrt_graph *graph)
{
    const size_t nodes = qrt_graph_describe(graph)->node_count;
    size_t most = 0;
    for (qrt_value v = 1; v <= nodes; v++)
        most += qrt_graph_node(graph, v)->input_count;
    lookup_list list = {cli_calloc(most, sizeof *list.items), 0};
    for (qrt_value v = 1; v <= nodes; v++) {
        const qrt_node_info *node = qrt_graph_node(graph, v);
        if (!node->input_count)
            continue;
        json_t *attributes = json_loads(node->attributes, 0, NULL);
        add_lookups(graph, node, attributes, &list);
        json_decref(attributes);
    }
    return list;
}

void mark_sources(const qrt_graph *graph, bool *marked)
{
    for (qrt_value v = (qrt_value)qrt_graph_describe(graph)->node_count; v; v--) {
        const qrt_node_info *node = qrt_graph_node(graph, v);
        for (size_t i = 0; marked[v] && i < node->input_count; i++)
            marked[node->inputs[i]] = true;
    }
}
