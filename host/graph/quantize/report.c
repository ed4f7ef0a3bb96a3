/* What a quantized model says of its own accuracy. */
#include "core/text.h"
#include "graph/quantize/quantizer.h"

#include <math.h>

/* An output's error starts at the first node whose SNR is within this many dB of the output's. */
#define NEARLY_DB 6
/* A node with this much more error than the output, such as a gate that is nearly always shut, does
 * not pass it on. */
#define FAR_MORE_DB 20

typedef struct ranked_node {
    double snr_db;
    qrt_value value;
} ranked_node;

static int worst_first(const void *left, const void *right)
{
    const ranked_node *a = left, *b = right;
    if (!isnan(a->snr_db) != !isnan(b->snr_db))
        return isnan(a->snr_db) ? 1 : -1;
    const int order = (a->snr_db > b->snr_db) - (a->snr_db < b->snr_db);
    return order ? order : (a->value > b->value) - (a->value < b->value);
}

qrt_status qrt_model_report(const qrt_model *model, qrt_value *order)
{
    QRT_REQUIRE(model);
    QRT_REQUIRE(order);
    const size_t count = model->graph->info.node_count;
    ranked_node *nodes = qrt_malloc(count, sizeof *nodes);
    if (!nodes)
        return QRT_ERR_MEMORY;
    for (qrt_value v = 1; v <= count; v++)
        nodes[v - 1] = (ranked_node){model->graph->nodes[v]->info.snr_db, v};
    qsort(nodes, count, sizeof *nodes, worst_first);
    for (size_t i = 0; i < count; i++)
        order[i] = nodes[i].value;
    free(nodes);
    return QRT_OK;
}

static bool rounds(const qrt_graph *graph, const qrt_node *node)
{
    const bool is_layer = qrt_node_is_layer(node);
    return node->info.table || qrt_node_is(node, "linear_4bit") ||
           (!node->info.is_view && qrt_qparams_present(&node->info.form->qparams)) ||
           (is_layer && !qrt_is_float(qrt_node_input(graph, node, QRT_DENSE_WEIGHT)));
}

/* Marks what the output depends on, and gives the ratio of the worst value that stands for it. */
static double mark_sources(const qrt_graph *graph, qrt_value output, uint8_t *marks)
{
    double snr_db = NAN;
    marks[output] = QRT_JUDGED;
    qrt_mark_judged(graph, marks);
    for (qrt_value v = 1; v <= output; v++)
        if (marks[v] & QRT_JUDGED)
            snr_db = fmin(snr_db, graph->nodes[v]->info.snr_db);
    return snr_db;
}

static const qrt_node_info *find_start(const qrt_graph *graph, qrt_value output,
                                       const uint8_t *marks, double snr_db)
{
    const qrt_node_info *worst = NULL;
    for (qrt_value v = 1; v <= output && !(worst && worst->snr_db <= snr_db + NEARLY_DB); v++) {
        const qrt_node *node = graph->nodes[v];
        if (marks[v] && !(node->info.snr_db < snr_db - FAR_MORE_DB) &&
            node->info.snr_db < (worst ? worst->snr_db : INFINITY) && rounds(graph, node))
            worst = &node->info;
    }
    return worst;
}

qrt_status qrt_model_summary(const qrt_model *model, size_t output, char *line, size_t line_bytes)
{
    QRT_REQUIRE(model);
    QRT_REQUIRE(line);
    const qrt_graph *graph = model->graph;
    if (output >= graph->info.output_count || !line_bytes)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "output is %zu and line_bytes %zu; the model has %zu outputs, and a line "
                        "needs at least 1 byte",
                        output, line_bytes, graph->info.output_count);
    const qrt_port_info *port = &graph->info.outputs[output];
    uint8_t *marks = qrt_calloc(graph->info.node_count + 1, sizeof *marks);
    if (!marks)
        return QRT_ERR_MEMORY;
    const double snr_db = mark_sources(graph, port->value, marks);
    const qrt_node_info *start = find_start(graph, port->value, marks, snr_db);
    const char *batches = qrt_graph_metadata(graph, QRT_MEASURED_ON_KEY);
    free(marks);
    qrt_text text = qrt_text_over(line, line_bytes);
    qrt_text_add(&text, "%s: ", port->name);
    if (isnan(snr_db))
        qrt_text_add(&text, "not measured");
    else if (snr_db == INFINITY)
        qrt_text_add(&text, "equal to the float model");
    else
        qrt_text_add(&text, "%.1f dB against the float model", snr_db);
    if (!isnan(snr_db) && batches)
        qrt_text_add(&text, ", on %s", batches);
    if (snr_db < INFINITY && start)
        qrt_text_add(&text, "; the error starts at %s \"%s\" (%.1f dB)", start->op, start->name,
                     start->snr_db);
    if (model->padding && model->padding->kept_by == port->value)
        qrt_text_add(&text,
                     "; it has a value for each token, so padding is computed. To skip that, "
                     "pool inside the model and import only the result, with outputs=[...]");
    return QRT_OK;
}
