/* A model as a Graphviz graph: filled by dtype, and outlined by device. */
#include "common/cli.h"
#include "model_inputs/inputs.h"
#include "model_inputs/text.h"
#include "model_report.h"

#include <math.h>
#include <stdlib.h>

static const struct {
    const char *dtypes, *colour;
} fills[] = {
    {"float32, float16, bfloat16, float64", "#fde3c2"},
    {"uint8, int8", "#c9e9c4"},
    {"uint4, uint2", "#bfe0f5"},
    {"int32, int64, bool", "#e8e8e8"},
};

static const char *const outlines[] = {"#1f4e9c", "#c2261c", "#7b2fa0", "#0b7a6b", "#8a5a00"};
#define NO_DEVICE "#999999"

typedef struct drawing {
    const qrt_graph *graph;
    qrt_session *session;
    FILE *out;
    text_list devices; /* In the order they appear. "cpu" is first, to keep its colour. */
    bool *fills_used;
    bool cpu_used;
} drawing;

static size_t fill_of(const qrt_node_info *node)
{
    const qrt_dtype dtype =
        node->table ? qrt_table_describe(node->table)->dtype : node->form->dtype;
    if (dtype == QRT_INT32 || dtype == QRT_INT64 || dtype == QRT_BOOL)
        return 3;
    return qrt_dtype_bits(dtype) < 8 ? 2 : qrt_dtype_bits(dtype) == 8;
}

static const char *outline_of(drawing *d, const char *device)
{
    size_t i = 0;
    while (i < d->devices.count && strcmp(d->devices.items[i], device) != 0)
        i++;
    if (i == d->devices.count)
        text_list_add(&d->devices, device);
    d->cpu_used |= i == 0;
    return outlines[i ? 1 + (i - 1) % (COUNT_OF(outlines) - 1) : 0];
}

/* Within a quoted label. Graphviz gives meaning to backslashes and to entities such as &lt;. */
static void print_label_text(FILE *out, const char *text)
{
    enum { LONGEST = 80 };
    char *cut = cli_format("%.*s%s", LONGEST, text, strlen(text) > LONGEST ? "..." : "");
    char *safe = cli_plain_text(cut);
    for (const char *c = safe; *c; c++)
        if (*c == '&')
            (void)fputs("&amp;", out);
        else
            (void)fprintf(out, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    free(safe);
    free(cut);
}

/* Weights are named in their layer, which halves the picture. */
static void print_weights(const drawing *d, const qrt_node_info *node)
{
    const bool is_layer = node_is(node, "linear") || node_is(node, "conv2d");
    const qrt_tensor_info *weights =
        is_layer ? qrt_graph_node(d->graph, node->inputs[1])->form : NULL;
    if (weights)
        (void)fprintf(d->out, "\\nweights %s %s", qrt_dtype_name(weights->dtype),
                      cli_format_shape(weights->rank, weights->shape).text);
}

static void print_node(drawing *d, qrt_value value, const qrt_node_info *node)
{
    qrt_node_run run = {0};
    if (!node->table)
        cli_check(qrt_session_describe_node(d->session, value, &run));
    const char *device = is_source(node) || node->is_view ? NULL : run.placement.device;
    (void)fprintf(d->out, "  n%u [label=\"", value);
    if (strcmp(node->name, node->op) != 0) {
        print_label_text(d->out, node->name);
        (void)fputs("\\n", d->out);
    }
    (void)fprintf(d->out, "%s%s%s", node->op, device ? " on " : "", device ? device : "");
    print_weights(d, node);
    (void)fprintf(
        d->out, "\\n%s %s", node_dtype(node),
        cli_format_shape(node->form->rank, node->table ? node->form->shape : run.shape).text);
    if (isfinite(node->snr_db))
        (void)fprintf(d->out, ", %.1f dB", node->snr_db);
    d->fills_used[fill_of(node)] = true;
    (void)fprintf(d->out, "\", fillcolor=\"%s\", color=\"%s\"%s];\n", fills[fill_of(node)].colour,
                  device ? outline_of(d, device) : NO_DEVICE,
                  device          ? ", penwidth=2.5"
                  : node->table   ? ", shape=cylinder"
                  : node->is_view ? ", style=\"filled,rounded,dashed\""
                                  : ", shape=ellipse");
}

static void print_edges(const drawing *d, qrt_value value, const qrt_node_info *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const qrt_node_info *input = qrt_graph_node(d->graph, node->inputs[i]);
        /* A join only checks indices against its tables. */
        if (input && !input->constant && !(input->table && node_is(node, "join_bags")))
            (void)fprintf(d->out, "  n%u -> n%u;\n", node->inputs[i], value);
    }
}

static void print_outputs(drawing *d)
{
    const qrt_graph_info *info = qrt_graph_describe(d->graph);
    for (size_t i = 0; i < info->output_count; i++) {
        const qrt_node_info *node = qrt_graph_node(d->graph, info->outputs[i].value);
        if (node->constant)
            print_node(d, info->outputs[i].value, node);
        (void)fprintf(d->out, "  output%zu [label=\"", i);
        print_label_text(d->out, info->outputs[i].name);
        (void)fprintf(d->out,
                      "\\noutput\", shape=ellipse, fillcolor=\"%s\"];\n  n%u -> output%zu;\n",
                      fills[fill_of(node)].colour, info->outputs[i].value, i);
    }
}

static void print_legend(drawing *d)
{
    (void)fputs("  label=<<table border=\"0\" cellspacing=\"6\" cellpadding=\"4\"><tr>", d->out);
    for (size_t i = 0; i < COUNT_OF(fills); i++)
        if (d->fills_used[i])
            (void)fprintf(d->out, "<td bgcolor=\"%s\">%s</td>", fills[i].colour, fills[i].dtypes);
    for (size_t i = !d->cpu_used; i < d->devices.count; i++)
        (void)fprintf(d->out, "<td border=\"2\" color=\"%s\">%s</td>",
                      outline_of(d, d->devices.items[i]), d->devices.items[i]);
    (void)fputs("</tr></table>>;\n", d->out);
}

static qrt_session *run_once(const qrt_model *model, qrt_stream *stream, int64_t batch)
{
    const qrt_graph_info *info = qrt_graph_describe(qrt_model_graph(model));
    input_plan plan = plan_inputs(qrt_model_graph(model), &(input_options){.batch = batch});
    qrt_tensor **inputs = generate_inputs(&plan, &(case_rng){1});
    qrt_tensor **outputs = (qrt_tensor **)cli_calloc(info->output_count, sizeof(void *));
    qrt_session *session = NULL;
    cli_check(qrt_session_create(model, stream, &session));
    cli_check(qrt_session_call(session, inputs, plan.count, outputs, info->output_count));
    release_tensors(outputs, info->output_count);
    release_tensors(inputs, plan.count);
    input_plan_release(&plan);
    return session;
}

void print_graphviz(const qrt_model *model, qrt_stream *stream, int64_t batch, FILE *results)
{
    drawing d = {.graph = qrt_model_graph(model),
                 .session = run_once(model, stream, batch),
                 .out = results,
                 .fills_used = (bool[COUNT_OF(fills)]){0}};
    text_list_add(&d.devices, "cpu");
    (void)fputs("strict digraph model {\n"
                "  graph [fontname=Helvetica, fontsize=11, ranksep=0.35, labelloc=b];\n"
                "  node [fontname=Helvetica, fontsize=11, shape=box, style=\"filled,rounded\", "
                "color=\"" NO_DEVICE "\"];\n"
                "  edge [color=\"#666666\", arrowsize=0.7];\n",
                results);
    const qrt_node_info *node = NULL;
    for (qrt_value v = 1; (node = qrt_graph_node(d.graph, v)); v++)
        if (!node->constant) {
            print_node(&d, v, node);
            print_edges(&d, v, node);
        }
    print_outputs(&d);
    print_legend(&d);
    (void)fputs("}\n", results);
    free((void *)d.devices.items);
    qrt_session_release(d.session);
}
