/* Which values stand for an output when its error is measured. */
#include "graph/quantize/quantizer.h"

enum { CONTINUOUS = 4 };

/* An index or a mask is not continuous, even if floats hold it: its errors are rare and of any
 * size. */
static bool is_continuous(const qrt_node *node, const uint8_t *marks)
{
    if (node->info.table || qrt_node_is_layer(node))
        return true;
    bool continues = qrt_node_is(node, "input");
    for (size_t i = 0; i < node->info.input_count; i++)
        continues |= (marks[node->info.inputs[i]] & CONTINUOUS) != 0;
    return continues && (qrt_is_float(node) || qrt_qparams_present(&node->info.form->qparams));
}

void qrt_mark_judged(const qrt_graph *graph, uint8_t *marks)
{
    const qrt_value last = (qrt_value)graph->info.node_count;
    for (qrt_value v = 1; v <= last; v++)
        marks[v] |= is_continuous(graph->nodes[v], marks) ? CONTINUOUS : 0;
    for (qrt_value v = last; v >= 1; v--) {
        const qrt_node_info *node = &graph->nodes[v]->info;
        const uint8_t passed = marks[v] & CONTINUOUS ? 0 : marks[v] & QRT_JUDGED;
        marks[v] &= ~(CONTINUOUS | passed);
        for (size_t i = 0; (marks[v] || passed) && i < node->input_count; i++)
            marks[node->inputs[i]] |= passed | QRT_FEEDS_OUTPUT;
    }
}
