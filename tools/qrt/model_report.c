#include "model_report.h"

#include "common/cli.h"
#include "common/grid.h"
#include "model_inputs/text.h"

#include <qrt/quantizer.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void print_sizes(const qrt_graph_info *info, FILE *results)
{
    for (size_t i = 0; i < info->size_count; i++)
        (void)fprintf(results, "%s%s = %" PRId64, i ? ", " : "\nShapes are shown for ",
                      info->sizes[i].name, info->sizes[i].example);
    if (info->size_count)
        (void)fputs(".\n", results);
}

static void print_ports(const qrt_graph *graph, const char *heading, const qrt_port_info *ports,
                        size_t count, FILE *results)
{
    grid g = grid_start("lrll", (const char *[]){heading, "node", "dtype", "shape"});
    for (const qrt_port_info *port = ports; port < ports + count; port++) {
        const qrt_tensor_info *form = qrt_graph_node(graph, port->value)->form;
        grid_add(&g, "%s", port->name);
        grid_add(&g, "%u", port->value);
        grid_add(&g, "%s", qrt_dtype_name(form->dtype));
        if (port->shape)
            grid_add(&g, "[%s]%s", port->shape,
                     qrt_graph_input_limits(graph, (size_t)(port - ports)).text);
        else
            grid_add(&g, "%s", cli_format_shape(form->rank, form->shape).text);
    }
    (void)fputc('\n', results);
    grid_finish(&g, results);
}

static void add_inputs(grid *g, const qrt_node_info *node)
{
    enum { MAX_LISTED = 6 };
    char text[MAX_LISTED * 12 + 32] = "";
    size_t used = 0;
    for (size_t i = 0; i < node->input_count && i < MAX_LISTED; i++)
        used += (size_t)(node->inputs[i]
                             ? snprintf(text + used, sizeof text - used, " %u", node->inputs[i])
                             : snprintf(text + used, sizeof text - used, " -"));
    if (node->input_count > MAX_LISTED)
        (void)snprintf(text + used, sizeof text - used, " +%zu", node->input_count - MAX_LISTED);
    grid_add(g, "%s", text + (used > 0));
}

static void add_qparams(grid *g, const qrt_qparams *q)
{
    if (q->channels)
        grid_add(g, "per channel");
    else if (q->scale != 0)
        grid_add(g, "%.4g, %d", q->scale, q->zero_point);
    else
        grid_add(g, "%s", "");
}

static void print_nodes(const qrt_graph *graph, FILE *results)
{
    enum { LONGEST_ATTRIBUTES = 80 };
    grid g = grid_start("rlllllll", (const char *[]){"node", "op", "name", "inputs", "dtype",
                                                     "shape", "scale, zero point", "attributes"});
    const qrt_node_info *node = NULL;
    for (qrt_value v = 1; (node = qrt_graph_node(graph, v)); v++) {
        grid_add(&g, "%u", v);
        grid_add(&g, "%s", node->op);
        grid_add(&g, "%s", node->name);
        add_inputs(&g, node);
        grid_add(&g, "%s", node_dtype(node));
        grid_add(&g, "%s", cli_format_shape(node->form->rank, node->form->shape).text);
        add_qparams(&g, &node->form->qparams);
        grid_add(&g, "%.*s%s", LONGEST_ATTRIBUTES,
                 strcmp(node->attributes, "{}") ? node->attributes : "",
                 strlen(node->attributes) > LONGEST_ATTRIBUTES ? "..." : "");
    }
    (void)fputc('\n', results);
    grid_finish(&g, results);
}

static void print_summary(const qrt_model *model, FILE *results)
{
    char line[1024];
    for (size_t i = 0; i < qrt_graph_describe(qrt_model_graph(model))->output_count; i++) {
        cli_check(qrt_model_summary(model, i, line, sizeof line));
        (void)cli_print_text(results, line);
        (void)fputc('\n', results);
    }
}

static void print_quantization(const qrt_model *model, FILE *results)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const size_t node_count = qrt_graph_describe(graph)->node_count;
    qrt_value *rows = cli_calloc(node_count, sizeof *rows);
    size_t count = 0;
    cli_check(qrt_model_report(model, rows));
    for (size_t i = 0; i < node_count; i++) {
        const qrt_node_info *node = qrt_graph_node(graph, rows[i]);
        if (node->note[0] || !isnan(node->snr_db))
            rows[count++] = rows[i];
    }
    if (count) {
        grid g = grid_start("rrllll",
                            (const char *[]){"SNR, dB", "node", "op", "name", "dtype", "note"});
        for (size_t i = 0; i < count; i++) {
            const qrt_node_info *node = qrt_graph_node(graph, rows[i]);
            if (isnan(node->snr_db))
                grid_add(&g, "-");
            else
                grid_add(&g, "%.1f", node->snr_db);
            grid_add(&g, "%u", rows[i]);
            grid_add(&g, "%s", node->op);
            grid_add(&g, "%s", node->name);
            grid_add(&g, "%s", node_dtype(node));
            grid_add(&g, "%s", node->note);
        }
        (void)fputc('\n', results);
        print_summary(model, results);
        (void)fputs("\nQuantization, worst first:\n", results);
        grid_finish(&g, results);
    }
    free(rows);
}

void print_model(const qrt_model *model, FILE *results)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const qrt_graph_info *info = qrt_graph_describe(graph);
    print_sizes(info, results);
    print_ports(graph, "input", info->inputs, info->input_count, results);
    print_ports(graph, "output", info->outputs, info->output_count, results);
    print_nodes(graph, results);
    print_quantization(model, results);
}
