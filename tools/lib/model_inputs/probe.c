/* Finds which element of which input each lookup reads, by running the nodes that come before the
 * lookups twice: on zeros, and on inputs whose elements are numbered. The first run shows what the
 * graph adds to each index, and the difference where the index came from. */
#include "common/cli.h"
#include "model_inputs/elements.h"
#include "model_inputs/lookups.h"
#include "model_inputs/text.h"

#include <stdlib.h>

/* How a value depends on the generated inputs. */
typedef enum dependence {
    FIXED,
    TRACED, /* Each element is one of theirs, plus a constant. */
    OPAQUE,
    AFTER_TABLE
} dependence;

typedef struct probe {
    const qrt_graph *graph;
    input_plan *plan;
    lookup_list lookups;
    /* By value. */
    dependence *depends;
    bool *wanted, *needed; /* Outputs of the probe, and all its nodes. */
    qrt_tensor **at_zero, **numbered;
    /* By number, from 1. The inputs' own ranges are copied from here. */
    value_range *ranges;
    bool *is_bound;
    int64_t count;
} probe;

static bool keeps_elements(const qrt_graph *graph, const qrt_node_info *node, size_t traced)
{
    if (node->is_view || node_is(node, "cat") || node_is(node, "stack") || node_is(node, "pad") ||
        node_is(node, "cast"))
        return greatest_index(node->form->dtype);
    if (traced != 1 || node->form->dtype == QRT_FLOAT32)
        return false;
    const qrt_node_info *other = qrt_graph_node(graph, node->inputs[node->input_count - 1]);
    if (node_is(node, "maximum"))
        return other->constant && other->form->count == 1 &&
               element_at(qrt_tensor_describe(other->constant), 0) <= 0;
    return node_is(node, "add") || (node_is(node, "sub") && other->constant);
}

static dependence dependence_of(const probe *p, const qrt_node_info *node)
{
    dependence worst = node->table ? AFTER_TABLE : FIXED;
    size_t traced = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const dependence input = p->depends[node->inputs[i]];
        worst = input > worst ? input : worst;
        traced += input == TRACED;
    }
    if (worst != TRACED)
        return worst;
    if (node_is(node, "index_select"))
        return p->depends[node->inputs[1]] == FIXED ? TRACED : OPAQUE;
    return keeps_elements(p->graph, node, traced) ? TRACED : OPAQUE;
}

static void find_dependences(probe *p)
{
    const qrt_graph_info *info = qrt_graph_describe(p->graph);
    for (size_t i = 0; i < info->input_count; i++) {
        const planned_input *input = &p->plan->inputs[i];
        if (!input->given)
            p->depends[info->inputs[i].value] = greatest_index(input->form.dtype) ? TRACED : OPAQUE;
    }
    for (qrt_value v = 1; v <= info->node_count; v++)
        if (!node_is(qrt_graph_node(p->graph, v), "input"))
            p->depends[v] = dependence_of(p, qrt_graph_node(p->graph, v));
}

/* Offsets that the graph sums up itself are made valid through the lengths that it sums. */
static void follow_cumsum(const probe *p, lookup *l)
{
    for (qrt_value v = l->bounds; p->depends[v] == OPAQUE;) {
        const qrt_node_info *node = qrt_graph_node(p->graph, v);
        v = QRT_NO_VALUE;
        for (size_t i = 0; i < node->input_count; i++)
            v = p->depends[node->inputs[i]] > p->depends[v] ? node->inputs[i] : v;
        if (node_is(node, "cumsum") && p->depends[v] == TRACED) {
            l->bounds = v;
            l->kind = LENGTHS;
        }
    }
}

static void choose_outputs(probe *p)
{
    for (lookup *l = p->lookups.items; l < p->lookups.items + p->lookups.count; l++) {
        follow_cumsum(p, l);
        const bool traces_bounds = p->depends[l->bounds] == TRACED;
        if (p->depends[l->indices] == TRACED ||
            (traces_bounds && p->depends[l->indices] <= OPAQUE)) {
            p->wanted[l->indices] = p->needed[l->indices] = true;
            p->wanted[l->bounds] = p->needed[l->bounds] = traces_bounds;
        }
    }
    mark_sources(p->graph, p->needed);
}

static qrt_value copy_node(qrt_graph *to, const qrt_node_info *node, const qrt_value *map)
{
    qrt_value value = QRT_NO_VALUE;
    if (node->constant) {
        cli_check(qrt_graph_add_constant(to, node->name, node->constant, &value));
        return value;
    }
    qrt_value *inputs = cli_calloc(node->input_count, sizeof *inputs);
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = map[node->inputs[i]];
    cli_check(qrt_graph_add_node(
        to,
        QRT_PARAMS(qrt_node_params, .op = node->op, .name = node->name, .inputs = inputs,
                   .input_count = node->input_count, .attributes = node->attributes,
                   .dtype = node->form->dtype, .scale = node->form->qparams.scale,
                   .zero_point = node->form->qparams.zero_point),
        &value));
    free(inputs);
    return value;
}

/* It has all of the graph's inputs, and gives the wanted values. NULL if there are none. */
static qrt_model *build_probe(const probe *p)
{
    const qrt_graph_info *info = qrt_graph_describe(p->graph);
    qrt_value *map = cli_calloc(info->node_count + 1, sizeof *map);
    qrt_graph *graph = NULL;
    cli_check(qrt_graph_create(&graph));
    for (size_t i = 0; i < info->size_count; i++)
        cli_check(qrt_graph_add_size(graph, info->sizes[i].name, info->sizes[i].example));
    for (const qrt_port_info *in = info->inputs; in < info->inputs + info->input_count; in++)
        cli_check(qrt_graph_add_input(graph, in->name,
                                      qrt_graph_node(p->graph, in->value)->form->dtype, in->shape,
                                      &map[in->value]));
    for (qrt_value v = 1; v <= info->node_count; v++) {
        if (p->needed[v] && !map[v])
            map[v] = copy_node(graph, qrt_graph_node(p->graph, v), map);
        char name[16];
        (void)snprintf(name, sizeof name, "%u", v);
        if (p->wanted[v])
            cli_check(qrt_graph_add_output(graph, name, map[v]));
    }
    qrt_model *model = NULL;
    if (qrt_graph_describe(graph)->output_count)
        cli_check(qrt_model_create(graph, &model));
    qrt_graph_release(graph);
    free(map);
    return model;
}

static void run_probe(const probe *p, qrt_session *session, qrt_tensor *const *inputs,
                      qrt_tensor **by_value)
{
    const size_t count =
        qrt_graph_describe(qrt_model_graph(qrt_session_model(session)))->output_count;
    qrt_tensor **outputs = (qrt_tensor **)cli_calloc(count, sizeof(void *));
    if (qrt_session_call(session, inputs, p->plan->count, outputs, count) != QRT_OK)
        cli_fail("cannot generate inputs, so give them with --input: %s", qrt_last_error());
    size_t next = 0;
    for (qrt_value v = 1; next < count; v++)
        if (p->wanted[v])
            cli_check(
                qrt_tensor_to(qrt_session_stream(session), outputs[next++], "cpu", &by_value[v]));
    release_tensors(outputs, count);
}

static bool is_numbered(const probe *p, size_t input)
{
    const qrt_value value = qrt_graph_describe(p->graph)->inputs[input].value;
    return p->needed[value] && p->depends[value] == TRACED;
}

static void run_twice(probe *p, const qrt_model *model)
{
    qrt_stream *stream = cli_open_stream(NULL, "cpu");
    qrt_session *session = NULL;
    cli_check(qrt_session_create(model, stream, &session));
    qrt_tensor **inputs = generate_inputs(p->plan, &(case_rng){0});
    for (int numbering = 0; numbering <= 1; numbering++) {
        for (size_t i = 0; i < p->plan->count; i++) {
            const qrt_tensor_info *input = qrt_tensor_describe(inputs[i]);
            for (int64_t k = 0; is_numbered(p, i) && k < input->count; k++) {
                p->count += numbering;
                set_element(input, k, p->count <= greatest_index(input->dtype) ? p->count : 0);
            }
        }
        run_probe(p, session, inputs, numbering ? p->numbered : p->at_zero);
    }
    release_tensors(inputs, p->plan->count);
    qrt_session_release(session);
    qrt_stream_release(stream);
}

/* Keeps element `k` of a traced value within [least, most]. */
static void narrow(probe *p, qrt_value value, int64_t k, int64_t least, int64_t most, bool is_bound)
{
    const int64_t added = element_at(qrt_tensor_describe(p->at_zero[value]), k);
    if (added < INT32_MIN || added > INT32_MAX)
        return;
    const uint64_t number =
        (uint64_t)element_at(qrt_tensor_describe(p->numbered[value]), k) - (uint64_t)added;
    if (number < 1 || number > (uint64_t)p->count)
        return;
    value_range *range = &p->ranges[number];
    range->high = most - added < range->high ? most - added : range->high;
    range->low = least - added > range->low ? least - added : range->low;
    range->low = range->low > range->high ? range->high : range->low;
    p->is_bound[number] |= is_bound;
}

/* Where part `i` starts, when `total` is cut into `parts` as evenly as can be. */
static int64_t start_of_part(int64_t total, int64_t parts, int64_t i)
{
    return parts ? total / parts * i + total % parts * i / parts : 0;
}

static void narrow_bounds(probe *p, const lookup *l, int64_t indices)
{
    const int64_t count = qrt_tensor_describe(p->at_zero[l->bounds])->count;
    const int64_t bags = count - (l->kind == OFFSETS_WITH_END);
    for (int64_t k = 0; k < count; k++) {
        const int64_t start = start_of_part(indices, bags, k);
        const int64_t bound =
            l->kind == LENGTHS ? start_of_part(indices, bags, k + 1) - start : start;
        narrow(p, l->bounds, k, bound, bound, true);
    }
}

static void narrow_lookup(probe *p, const lookup *l)
{
    const int64_t count = qrt_tensor_describe(p->at_zero[l->indices])->count;
    const bool even_bags = !l->bounds || p->depends[l->bounds] == TRACED;
    if (l->bounds && even_bags)
        narrow_bounds(p, l, count);
    const int64_t parts = even_bags && l->table_count ? (int64_t)l->table_count : 1;
    for (int64_t t = 0; p->depends[l->indices] == TRACED && t < parts; t++) {
        const int64_t rows = parts == 1 ? l->rows : rows_of(p->graph, l->tables[t]);
        for (int64_t k = start_of_part(count, parts, t); k < start_of_part(count, parts, t + 1);
             k++)
            narrow(p, l->indices, k, 0, rows - 1, false);
    }
}

static void settle_ranges(probe *p)
{
    p->ranges = cli_calloc((size_t)p->count + 1, sizeof *p->ranges);
    p->is_bound = cli_calloc((size_t)p->count + 1, sizeof *p->is_bound);
    for (int64_t number = 1; number <= p->count; number++)
        p->ranges[number].high = INT64_MAX;
    for (size_t i = 0; i < p->lookups.count; i++)
        if (p->wanted[p->lookups.items[i].indices])
            narrow_lookup(p, &p->lookups.items[i]);

    int64_t number = 1;
    for (size_t i = 0; i < p->plan->count; i++) {
        planned_input *input = &p->plan->inputs[i];
        if (!is_numbered(p, i))
            continue;
        input->ranges = cli_calloc((size_t)input->form.count, sizeof *input->ranges);
        for (int64_t k = 0; k < input->form.count; k++, number++) {
            input->ranges[k] = p->ranges[number];
            input->has_bounds |= p->is_bound[number];
            input->has_indices |= !p->is_bound[number] && p->ranges[number].high != INT64_MAX;
        }
    }
    free(p->ranges);
    free(p->is_bound);
}

void trace_lookups(const qrt_graph *graph, input_plan *plan)
{
    const size_t values = qrt_graph_describe(graph)->node_count + 1;
    probe p = {.graph = graph,
               .plan = plan,
               .lookups = find_lookups(graph),
               .depends = cli_calloc(values, sizeof *p.depends),
               .wanted = cli_calloc(values, sizeof *p.wanted),
               .needed = cli_calloc(values, sizeof *p.needed),
               .at_zero = (qrt_tensor **)cli_calloc(values, sizeof(void *)),
               .numbered = (qrt_tensor **)cli_calloc(values, sizeof(void *))};
    find_dependences(&p);
    choose_outputs(&p);
    qrt_model *model = build_probe(&p);
    if (model) {
        run_twice(&p, model);
        settle_ranges(&p);
    }
    qrt_model_release(model);
    release_tensors(p.at_zero, values);
    release_tensors(p.numbered, values);
    free(p.needed);
    free(p.wanted);
    free(p.depends);
    free(p.lookups.items);
}
