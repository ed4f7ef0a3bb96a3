#include "common/cli.h"
#include "model_inputs/elements.h"
#include "model_inputs/lookups.h"

#include <stdlib.h>
#include <string.h>

static qrt_tensor *new_tensor(const qrt_tensor_info *form)
{
    qrt_tensor *tensor = NULL;
    cli_check(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = form->dtype,
                                           .rank = form->rank, .shape = form->shape),
                                &tensor));
    return tensor;
}

static void plan_form(const qrt_graph *graph, size_t index, const int64_t *sizes,
                      planned_input *input)
{
    const qrt_port_info *port = &qrt_graph_describe(graph)->inputs[index];
    qrt_tensor_info wanted = *qrt_graph_node(graph, port->value)->form;
    cli_check(qrt_graph_input_shape(graph, index, sizes, wanted.shape));
    qrt_tensor *tensor = input->given ? qrt_tensor_retain(input->given) : new_tensor(&wanted);
    input->form = *qrt_tensor_describe(tensor);
    input->form.data = NULL;
    qrt_tensor_release(tensor);
    if (input->form.rank != wanted.rank ||
        memcmp(input->form.shape, wanted.shape, (size_t)wanted.rank * sizeof *wanted.shape) != 0)
        cli_fail("input '%s' has shape %s, but must be [%s], which here is %s", port->name,
                 cli_format_shape(input->form.rank, input->form.shape).text, port->shape,
                 cli_format_shape(wanted.rank, wanted.shape).text);
}

input_plan plan_inputs(const qrt_graph *graph, const input_options *options)
{
    const char **paths = find_input_files(graph, &options->files);
    qrt_tensor **given = read_input_files(graph, paths);
    input_plan plan = {.count = qrt_graph_describe(graph)->input_count,
                       .sizes = choose_sizes(graph, options, given)};
    plan.inputs = cli_calloc(plan.count, sizeof *plan.inputs);
    for (size_t i = 0; i < plan.count; i++) {
        plan.inputs[i].given = given[i];
        plan_form(graph, i, plan.sizes, &plan.inputs[i]);
    }
    free((void *)given);
    free((void *)paths);
    trace_lookups(graph, &plan);
    return plan;
}

void input_plan_release(input_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        qrt_tensor_release(plan->inputs[i].given);
        free(plan->inputs[i].ranges);
    }
    free(plan->inputs);
    free(plan->sizes);
}

const char *planned_contents(const planned_input *input)
{
    if (input->given)
        return "from the file";
    if (input->has_indices)
        return input->has_bounds ? "random indices, even bags" : "random indices";
    if (input->has_bounds)
        return "even bags";
    return input->form.dtype == QRT_FLOAT32 ? "random, 0 to 1" : "ones";
}

/* A product in place of a remainder: drawing must cost far less than looking up. */
static void draw_ranges(const value_range *ranges, case_rng *rng, const qrt_tensor_info *tensor)
{
    for (int64_t k = 0; k < tensor->count; k++)
        if (ranges[k].high != INT64_MAX) {
            const uint64_t choices = (uint64_t)(ranges[k].high - ranges[k].low + 1);
            set_element(tensor, k,
                        ranges[k].low + (int64_t)((draw_bits(rng) >> 32) * choices >> 32));
        }
}

static qrt_tensor *generate(const planned_input *input, case_rng *rng)
{
    qrt_tensor *tensor = new_tensor(&input->form);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    const int bytes = qrt_dtype_bits(info->dtype) / 8;
    if (!greatest_index(info->dtype) && bytes > 1)
        cli_fail("cannot generate %s; give the inputs with --input", qrt_dtype_name(info->dtype));
    for (int64_t k = 0; k < info->count; k++)
        if (info->dtype == QRT_FLOAT32)
            ((float *)info->data)[k] = (float)(draw_bits(rng) >> 40) * 0x1p-24f;
        else
            set_element(info, k, 1);
    if (input->ranges)
        draw_ranges(input->ranges, rng, info);
    return tensor;
}

qrt_tensor **generate_inputs(const input_plan *plan, case_rng *rng)
{
    qrt_tensor **tensors = (qrt_tensor **)cli_calloc(plan->count, sizeof(void *));
    for (size_t i = 0; i < plan->count; i++) {
        const planned_input *input = &plan->inputs[i];
        tensors[i] = input->given ? qrt_tensor_retain(input->given) : generate(input, rng);
    }
    return tensors;
}

void renew_indices(const input_plan *plan, case_rng *rng, qrt_tensor *const *inputs)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->inputs[i].has_indices)
            draw_ranges(plan->inputs[i].ranges, rng, qrt_tensor_describe(inputs[i]));
}
