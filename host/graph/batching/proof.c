#include "graph/batching/facts.h"
#include "io/errors.h"

#include <stdio.h>
#include <string.h>

qrt_port_layout *qrt_input_layout(const qrt_prover *p, qrt_value value)
{
    size_t i = 0;
    while (p->graph->info.inputs[i].value != value)
        i++;
    return &p->proof->inputs[i];
}

bool qrt_is_multiple(const qrt_prover *p, qrt_length length, qrt_length unit, qrt_length *factor)
{
    *factor = qrt_length_divide(p->l, length, unit);
    return qrt_length_multiply(p->l, *factor, unit) == length &&
           !qrt_length_depends(p->l, *factor, p->varies);
}

/* The one size that an input's first length names, or SIZE_MAX. */
static size_t leading_size(const qrt_graph *graph, const qrt_node *input)
{
    qrt_size_list first = input->sizes;
    first.count = QRT_MIN(first.count, 1);
    size_t found = SIZE_MAX;
    for (size_t size = 0; size < graph->info.size_count; size++)
        if (qrt_sizes_name(&first, size)) {
            if (found != SIZE_MAX)
                return SIZE_MAX;
            found = size;
        }
    return found;
}

/* An input that does not name the batch may count its samples under another name. */
static void guess_sizes(const qrt_prover *p, size_t *same_as)
{
    const qrt_graph_info *info = &p->graph->info;
    qrt_proof *proof = p->proof;
    memset(proof->size_roles, 0, info->size_count * sizeof *proof->size_roles);
    proof->size_roles[proof->batch] = QRT_BATCH_SIZE;
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_node *input = p->graph->nodes[info->inputs[i].value];
        const size_t size = leading_size(p->graph, input);
        if (size != SIZE_MAX && !qrt_sizes_name(&input->sizes, proof->batch) &&
            proof->size_roles[size] == QRT_KEPT_SIZE)
            proof->size_roles[size] =
                proof->inputs[i].cut_by == QRT_NOT_CUT ? QRT_BATCH_SIZE : QRT_ITEM_SIZE;
    }
    for (size_t size = 0; size < info->size_count; size++) {
        p->varies[size] = proof->size_roles[size] != QRT_KEPT_SIZE;
        same_as[size] = proof->size_roles[size] == QRT_BATCH_SIZE ? proof->batch : size;
    }
}

static qrt_fact input_fact(const qrt_prover *p, size_t input)
{
    const qrt_port_info *ports = p->graph->info.inputs;
    const qrt_value value = ports[input].value;
    const qrt_shape *shape = &p->shapes.of[value];
    qrt_port_layout *layout = &p->proof->inputs[input];
    int varying = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (qrt_length_depends(p->l, shape->lengths[axis], p->varies)) {
            layout->axis = axis;
            varying++;
        }
    if (varying != 1)
        return qrt_not_proved(value);
    qrt_fact fact = {QRT_SAMPLED, layout->axis, qrt_length_number(p->l, layout->blocks),
                     .origin = value};
    if (layout->cut_by != QRT_NOT_CUT) {
        fact.cut_by = ports[layout->cut_by].value;
        return fact;
    }
    qrt_length length = shape->lengths[layout->axis], inner;
    if (layout->is_bounds && layout->bounds_kind != QRT_BOUNDS_LENGTHS) {
        fact.relation = QRT_OFFSETS;
        length = qrt_length_plus(p->l, length, -(layout->bounds_kind != QRT_BOUNDS_OFFSETS));
    }
    return qrt_is_multiple(p, length, qrt_length_multiply(p->l, fact.blocks, p->batch), &inner)
               ? fact
               : qrt_not_proved(value);
}

static void follow_nodes(const qrt_prover *p, const qrt_fact **operands)
{
    const qrt_graph_info *info = &p->graph->info;
    for (size_t i = 0; i < info->input_count; i++)
        p->facts[info->inputs[i].value] = input_fact(p, i);
    for (qrt_value value = 1; value <= info->node_count; value++) {
        const qrt_node *node = p->graph->nodes[value];
        if (node->info.constant)
            p->facts[value] = qrt_constant_fact(p, node->info.constant);
        else if (node->kind && qrt_reads_bags(node))
            p->facts[value] = qrt_follow_bags(p, value);
        else if (node->kind)
            p->facts[value] = qrt_follow_positions(p, value, operands);
    }
}

static size_t input_number(const qrt_prover *p, qrt_value value)
{
    return value ? (size_t)(qrt_input_layout(p, value) - p->proof->inputs) : QRT_NOT_CUT;
}

/* Gives the node that blocks the proof, if any. */
static qrt_value conclude(const qrt_prover *p)
{
    const qrt_graph_info *info = &p->graph->info;
    for (size_t i = 0; i < info->input_count; i++)
        if (p->facts[info->inputs[i].value].relation == QRT_MIXED)
            return info->inputs[i].value;
    for (size_t i = 0; i < info->output_count; i++) {
        const qrt_value value = info->outputs[i].value;
        const qrt_fact *fact = &p->facts[value];
        qrt_port_layout *layout = &p->proof->outputs[i];
        *layout = (qrt_port_layout){.axis = fact->axis, .cut_by = input_number(p, fact->cut_by)};
        if (fact->relation == QRT_MIXED)
            return fact->origin;
        if (fact->relation != QRT_SAMPLED || fact->step ||
            !qrt_length_as_number(p->l, fact->blocks, &layout->blocks) || layout->blocks < 1 ||
            p->graph->nodes[value]->info.form->qparams.channels)
            return value;
    }
    return QRT_NO_VALUE;
}

typedef struct workspace {
    size_t *same_as;
    const qrt_fact **operands;
} workspace;

static qrt_status try_batch_size(qrt_prover *p, const workspace *w, qrt_value *obstacle)
{
    const qrt_graph_info *info = &p->graph->info;
    for (size_t i = 0; i < info->input_count; i++)
        p->proof->inputs[i] = (qrt_port_layout){.blocks = 1, .cut_by = QRT_NOT_CUT};
    memset(p->facts, 0, (info->node_count + 1) * sizeof *p->facts);
    qrt_guess_bag_inputs(p);
    guess_sizes(p, w->same_as);
    p->l->same_as = w->same_as;
    QRT_TRY(qrt_shapes_infer(p->graph, NULL, &p->shapes));
    p->batch = qrt_length_of_size(p->l, (int64_t)p->proof->batch);
    p->one = qrt_length_number(p->l, 1);
    follow_nodes(p, w->operands);
    *obstacle = conclude(p);
    if (!*obstacle)
        QRT_TRY(qrt_prove_padding(p));
    return p->l->lacks_memory ? qrt_fail_memory() : QRT_OK;
}

static void explain(const qrt_graph *graph, qrt_value obstacle, qrt_proof *proof)
{
    const qrt_node *node = graph->nodes[obstacle];
    if (!node)
        snprintf(proof->obstacle, sizeof proof->obstacle, "the model's inputs have fixed shapes");
    else if (node->kind)
        snprintf(proof->obstacle, sizeof proof->obstacle,
                 "the %s \"%.200s\" is not proved to keep the samples apart", node->info.op,
                 node->info.name);
    else
        snprintf(proof->obstacle, sizeof proof->obstacle,
                 "the %s \"%.200s\" has no one axis of samples", node->info.op, node->info.name);
}

/* The batch is nearly always the first size, so its obstacle is the one to report. Later sizes are
 * tried only up to a limit, since each takes a pass over the graph. */
#define MAX_SIZES_TRIED 8

static qrt_status try_each_size(qrt_prover *p, const workspace *w)
{
    qrt_value first_obstacle = QRT_NO_VALUE;
    for (size_t size = 0; size < QRT_MIN(p->graph->info.size_count, MAX_SIZES_TRIED); size++) {
        qrt_value obstacle = QRT_NO_VALUE;
        p->proof->batch = size;
        const qrt_status status = try_batch_size(p, w, &obstacle);
        qrt_shapes_clear(&p->shapes);
        if (status != QRT_OK || !obstacle)
            return status;
        first_obstacle = first_obstacle ? first_obstacle : obstacle;
    }
    explain(p->graph, first_obstacle, p->proof);
    return QRT_OK;
}

qrt_status qrt_prove_independence(const qrt_model *model, qrt_proof *proof)
{
    const qrt_graph *graph = model->graph;
    const qrt_graph_info *info = &graph->info;
    size_t most_operands = QRT_MAX_INPUTS;
    for (size_t value = 1; value <= info->node_count; value++)
        most_operands = QRT_MAX(most_operands, graph->nodes[value]->operand_count);
    proof->size_roles = qrt_calloc(info->size_count + 1, sizeof *proof->size_roles);
    proof->inputs = qrt_calloc(info->input_count + info->output_count, sizeof *proof->inputs);
    qrt_prover p = {.graph = graph,
                    .padding = model->padding,
                    .proof = proof,
                    .varies = qrt_calloc(info->size_count + 1, sizeof *p.varies),
                    .facts = qrt_calloc(info->node_count + 1, sizeof *p.facts)};
    p.l = &p.shapes.lengths;
    const workspace w = {qrt_calloc(info->size_count + 1, sizeof *w.same_as),
                         qrt_calloc(most_operands, sizeof(qrt_fact *))};
    qrt_status status = QRT_ERR_MEMORY;
    if (proof->size_roles && proof->inputs && p.varies && p.facts && w.same_as && w.operands) {
        proof->outputs = proof->inputs + info->input_count;
        status = try_each_size(&p, &w);
    }
    free(p.varies);
    free(p.facts);
    free(w.same_as);
    free((void *)w.operands);
    return status;
}

void qrt_proof_clear(qrt_proof *proof)
{
    free(proof->size_roles);
    free(proof->inputs);
    *proof = (qrt_proof){0};
}
