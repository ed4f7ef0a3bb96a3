/* Follows bags, whose indices belong to the samples only by the lengths or offsets beside them. */
#include "graph/batching/facts.h"
#include "ops/embedding.h"

#include <string.h>

/* An "embedding_bag" has one lookup, and a "join_bags" one for each of its members. */
typedef struct lookup {
    qrt_value indices, bounds, weights;
    qrt_bounds kind;
    int64_t tables;
} lookup;

bool qrt_reads_bags(const qrt_node *node)
{
    return qrt_node_is(node, "embedding_bag") || qrt_node_is(node, "join_bags");
}

static size_t lookup_count(const qrt_node *node)
{
    return node->op ? 1 : node->operand_count / QRT_BAG_TABLES;
}

static lookup lookup_of(const qrt_node *node, size_t i)
{
    const size_t first = QRT_BAG_TABLES * i;
    lookup found = {qrt_operand(node, first + QRT_INPUT_INDICES),
                    qrt_operand(node, first + QRT_INPUT_BOUNDS),
                    qrt_operand(node, first + QRT_INPUT_WEIGHTS), QRT_BOUNDS_OFFSETS, 1};
    if (node->op) {
        found.kind = ((const qrt_group_op *)node->op)->bounds;
        found.tables = (int64_t)((const qrt_group_op *)node->op)->tables.count;
        return found;
    }
    const json_t *member = json_array_get(json_object_get(node->attributes, "bags"), i);
    const char *name = json_string_value(json_object_get(member, "bounds"));
    for (int kind = 0; name && qrt_bounds_names[kind]; kind++)
        if (strcmp(name, qrt_bounds_names[kind]) == 0)
            found.kind = (qrt_bounds)kind;
    return found;
}

/* The input that has the same elements, if any. */
static qrt_value input_behind(const qrt_graph *graph, qrt_value value)
{
    while (qrt_keeps_vector(graph, graph->nodes[value]))
        value = graph->nodes[value]->operands[0];
    return qrt_node_is(graph->nodes[value], "input") ? value : QRT_NO_VALUE;
}

/* Ids may be hashed or cast on their way to a bag, so this looks back along first operands. */
static void guess_items(const qrt_prover *p, qrt_value value, const qrt_port_layout *bounds)
{
    const qrt_node *node = p->graph->nodes[value];
    while (node && node->operand_count && node->info.form->rank == 1)
        node = p->graph->nodes[value = node->operands[0]];
    if (node && qrt_node_is(node, "input") && node->info.form->rank == 1) {
        qrt_port_layout *layout = qrt_input_layout(p, value);
        if (!layout->is_bounds)
            *layout = (qrt_port_layout){.blocks = 1, .cut_by = (size_t)(bounds - p->proof->inputs)};
    }
}

static void guess_lookup(const qrt_prover *p, const lookup *bags)
{
    const qrt_value by_bag[] = {bags->bounds ? bags->bounds : bags->indices,
                                bags->bounds ? QRT_NO_VALUE : bags->weights};
    for (size_t i = 0; i < 2 && by_bag[i]; i++) {
        const qrt_value input = input_behind(p->graph, by_bag[i]);
        if (!input)
            continue;
        qrt_port_layout *layout = qrt_input_layout(p, input);
        *layout =
            (qrt_port_layout){0, bags->tables, bags->bounds, bags->kind, .cut_by = QRT_NOT_CUT};
        if (bags->bounds) {
            guess_items(p, bags->indices, layout);
            guess_items(p, bags->weights, layout);
        }
    }
}

void qrt_guess_bag_inputs(const qrt_prover *p)
{
    for (size_t value = 1; value <= p->graph->info.node_count; value++) {
        const qrt_node *node = p->graph->nodes[value];
        for (size_t i = 0; qrt_reads_bags(node) && i < lookup_count(node); i++) {
            const lookup bags = lookup_of(node, i);
            guess_lookup(p, &bags);
        }
    }
}

static bool has_layout(const qrt_prover *p, qrt_value value, qrt_value cut_by, int64_t blocks)
{
    const qrt_fact *fact = &p->facts[value];
    return !value || (fact->relation == QRT_SAMPLED && !fact->step && fact->axis == 0 &&
                      fact->cut_by == cut_by && qrt_length_is(p->l, fact->blocks, blocks));
}

static bool is_joined_rightly(const qrt_prover *p, const lookup *bags)
{
    if (!bags->bounds)
        return has_layout(p, bags->indices, QRT_NO_VALUE, bags->tables) &&
               has_layout(p, bags->weights, QRT_NO_VALUE, bags->tables);
    const qrt_value input = input_behind(p->graph, bags->bounds);
    if (!input || p->facts[input].relation == QRT_MIXED)
        return false;
    const qrt_port_layout *layout = qrt_input_layout(p, input);
    return layout->is_bounds && layout->bounds_kind == bags->kind &&
           layout->blocks == bags->tables && has_layout(p, bags->indices, input, 1) &&
           has_layout(p, bags->weights, input, 1);
}

/* True if the operands are the three parts of one "join_bags", as grouping makes them. */
static bool reads_one_group(const qrt_prover *p, const qrt_node *node)
{
    static const char *const parts[] = {"indices", "offsets", "weights"};
    const lookup bags = lookup_of(node, 0);
    const qrt_node *first = p->graph->nodes[bags.indices];
    if (!bags.bounds || bags.kind != QRT_BOUNDS_OFFSETS_WITH_END)
        return false;
    for (size_t i = 0; i < QRT_BAG_TABLES && qrt_operand(node, i); i++) {
        const qrt_node *part = p->graph->nodes[node->operands[i]];
        const char *name = json_string_value(json_object_get(part->attributes, "part"));
        if (p->facts[node->operands[i]].relation != QRT_GROUPED || !name ||
            strcmp(name, parts[i]) != 0 || (int64_t)lookup_count(part) != bags.tables)
            return false;
        /* Each part is cut by the same bounds, or by the same rows of indices. */
        for (size_t k = 0; k < lookup_count(part); k++) {
            const lookup a = lookup_of(first, k), b = lookup_of(part, k);
            if (a.bounds != b.bounds || a.indices != b.indices)
                return false;
        }
    }
    return true;
}

qrt_fact qrt_follow_bags(const qrt_prover *p, qrt_value value)
{
    const qrt_node *node = p->graph->nodes[value];
    const qrt_fact pooled = {QRT_SAMPLED, .blocks = p->one};
    bool is_shared = true;
    for (size_t i = 0; i < node->operand_count; i++) {
        if (p->facts[node->operands[i]].relation == QRT_MIXED)
            return p->facts[node->operands[i]];
        is_shared &= p->facts[node->operands[i]].relation == QRT_SHARED;
    }
    if (is_shared)
        return (qrt_fact){.relation = QRT_SHARED};
    if (node->op && reads_one_group(p, node))
        return pooled;
    for (size_t i = 0; i < lookup_count(node); i++) {
        const lookup bags = lookup_of(node, i);
        if (!is_joined_rightly(p, &bags))
            return qrt_not_proved(value);
    }
    return node->op ? pooled : (qrt_fact){.relation = QRT_GROUPED};
}
