#include "common/cli.h"
#include "model_inputs/text.h"
#include "qbench/model.h"
#include "qbench/report.h"

static json_t *shape_json(int rank, const int64_t *shape)
{
    json_t *list = json_array();
    for (int axis = 0; axis < rank; axis++)
        json_array_append_new(list, json_integer(shape[axis]));
    return list;
}

static json_t *nodes_json(const model_bench *b, const model_result *r)
{
    json_t *list = json_array();
    const qrt_node_info *node = NULL;
    for (qrt_value v = 1; (node = qrt_graph_node(b->graph, v)); v++) {
        const qrt_node_run *run = &r->nodes[v];
        if (!run->placement.device)
            continue;
        json_array_append_new(
            list, json_made(json_pack(
                      "{sI ss ss ss so ss so sf}", "node", (json_int_t)v, "op", node->op, "name",
                      node->name, "dtype", node_dtype(node), "shape",
                      shape_json(run->rank, run->shape), "ran_on", run->placement.device, "reason",
                      json_plain_text(run->placement.reason), "seconds", run->seconds)));
    }
    return list;
}

static json_t *result_json(const model_bench *b, const model_result *r)
{
    json_t *object =
        json_made(json_pack("{ss sb sb}", "device", r->device, "correct", r->agreement != WRONG,
                            "same_bits", r->agreement == SAME_BITS));
    const model_load *load = &r->load;
    if (r->agreement != WRONG)
        json_object_update_new(
            object,
            json_made(json_pack("{si si sf sI sf sf sf so}", "clients", load->clients, "threads",
                                load->threads, "first_call_seconds", r->first_call, "repeats",
                                (json_int_t)load->calls, "median_seconds", load->p50, "p99_seconds",
                                load->p99, "calls_per_second", load->calls_per_second, "nodes",
                                nodes_json(b, r))));
    return object;
}

void print_model_json(FILE *out, const model_bench *b, const model_result *results, size_t count)
{
    const qrt_graph_info *info = qrt_graph_describe(b->graph);
    json_t *sizes = json_object(), *inputs = json_array(), *list = json_array();
    for (size_t i = 0; i < info->size_count; i++)
        json_object_set_new(sizes, info->sizes[i].name, json_integer(b->plan.sizes[i]));
    for (size_t i = 0; i < info->input_count; i++) {
        const planned_input *input = &b->plan.inputs[i];
        json_array_append_new(
            inputs, json_made(json_pack("{ss ss so ss}", "name", info->inputs[i].name, "dtype",
                                        qrt_dtype_name(input->form.dtype), "shape",
                                        shape_json(input->form.rank, input->form.shape), "values",
                                        planned_contents(input))));
    }
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, result_json(b, &results[i]));
    json_t *document = json_document(b->context, b->command, "results", list);
    json_object_update_new(
        document,
        json_made(json_pack("{so sf so so}", "model", json_plain_text(b->command->model),
                            "load_seconds", b->load_seconds, "sizes", sizes, "inputs", inputs)));
    print_json(out, document);
}
