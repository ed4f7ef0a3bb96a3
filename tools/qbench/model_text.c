#include "common/cli.h"
#include "common/grid.h"
#include "model_inputs/text.h"
#include "qbench/model.h"
#include "qbench/report.h"

#include <inttypes.h>
#include <stdlib.h>

static void print_inputs(FILE *out, const model_bench *b)
{
    const qrt_graph_info *info = qrt_graph_describe(b->graph);
    cli_print_text(out, b->command->model);
    (void)fprintf(out, ": %zu nodes, loaded in %s", info->node_count,
                  duration_text(b->load_seconds).text);
    for (size_t i = 0; i < info->size_count; i++)
        (void)fprintf(out, "%s %s = %" PRId64, i ? "," : ";", info->sizes[i].name,
                      b->plan.sizes[i]);
    (void)fputs("\n\n", out);
    grid g = grid_start("llll", (const char *[]){"input", "dtype", "shape", "values"});
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_tensor_info *form = &b->plan.inputs[i].form;
        grid_add(&g, "%s", info->inputs[i].name);
        grid_add(&g, "%s", qrt_dtype_name(form->dtype));
        grid_add(&g, "%s", cli_format_shape(form->rank, form->shape).text);
        grid_add(&g, "%s", planned_contents(&b->plan.inputs[i]));
    }
    grid_finish(&g, out);
}

typedef struct op_total {
    const char *op;
    size_t nodes;
    double seconds;
} op_total;

static int slowest_first(const void *a, const void *b)
{
    const double x = ((const op_total *)a)->seconds, y = ((const op_total *)b)->seconds;
    return (x < y) - (x > y);
}

static void print_totals(FILE *out, op_total *totals, size_t count, double seconds)
{
    qsort(totals, count, sizeof *totals, slowest_first);
    grid g = grid_start("lrrr", (const char *[]){"op", "nodes", "time", "share"});
    for (const op_total *t = totals; t < totals + count; t++) {
        grid_add(&g, "%s", t->op);
        grid_add(&g, "%zu", t->nodes);
        grid_add(&g, "%s", duration_text(t->seconds).text);
        grid_add(&g, "%.1f%%", per_second(100 * t->seconds, seconds));
    }
    (void)fputc('\n', out);
    grid_finish(&g, out);
}

static void print_nodes(FILE *out, const model_bench *b, const model_result *r)
{
    const size_t nodes = qrt_graph_describe(b->graph)->node_count;
    op_total *totals = cli_calloc(nodes, sizeof *totals);
    size_t ops = 0;
    double seconds = 0;
    for (qrt_value v = 1; v <= nodes; v++)
        seconds += r->nodes[v].seconds;
    grid g = grid_start("rlllllrr", (const char *[]){"node", "op", "name", "dtype", "shape",
                                                     "device", "time", "share"});
    for (qrt_value v = 1; v <= nodes; v++) {
        const qrt_node_info *node = qrt_graph_node(b->graph, v);
        const qrt_node_run *run = &r->nodes[v];
        if (!run->placement.device)
            continue;
        grid_add(&g, "%u", v);
        grid_add(&g, "%s", node->op);
        grid_add(&g, "%s", node->name);
        grid_add(&g, "%s", node_dtype(node));
        grid_add(&g, "%s", cli_format_shape(run->rank, run->shape).text);
        grid_add(&g, "%s", run->placement.device);
        grid_add(&g, "%s", duration_text(run->seconds).text);
        grid_add(&g, "%.1f%%", per_second(100 * run->seconds, seconds));
        size_t i = 0;
        while (i < ops && !node_is(node, totals[i].op))
            i++;
        ops += i == ops;
        totals[i] = (op_total){node->op, totals[i].nodes + 1, totals[i].seconds + run->seconds};
    }
    (void)fprintf(out, "\nOn %s, node by node:\n", r->device);
    grid_finish(&g, out);
    print_totals(out, totals, ops, seconds);
    free(totals);
}

void print_model_text(FILE *out, const model_bench *b, const model_result *results, size_t count)
{
    static const char *const agreements[] = {"same bits", "inexact", "WRONG"};
    print_devices(out, b->context);
    print_inputs(out, b);
    for (size_t i = 0; i < count; i++)
        if (results[i].agreement != WRONG)
            print_nodes(out, b, &results[i]);
    grid g =
        grid_start("lrrrrrrrl", (const char *[]){"device", "clients", "threads each", "first call",
                                                 "calls", "p50", "p99", "calls/s", "against cpu"});
    for (const model_result *r = results; r < results + count; r++) {
        grid_add(&g, "%s", r->device);
        grid_add(&g, "%d", r->load.clients);
        grid_add(&g, "%d", r->load.threads);
        grid_add(&g, "%s", duration_text(r->first_call).text);
        grid_add(&g, "%" PRId64, r->load.calls);
        grid_add(&g, "%s", duration_text(r->load.p50).text);
        grid_add(&g, "%s", duration_text(r->load.p99).text);
        grid_add(&g, "%.*f", r->load.calls_per_second < 100 ? 2 : 0, r->load.calls_per_second);
        grid_add(&g, "%s", agreements[r->agreement]);
    }
    (void)fputc('\n', out);
    grid_finish(&g, out);
}
