/* Finds the graph's sizes from the shapes of its inputs. */
#include "core/text.h"
#include "graph/limits.h"
#include "graph/session/plan.h"

#include <string.h>

static qrt_status refuse_shape(const qrt_plan *plan, const qrt_port_info *port, bool evaluated,
                               const int64_t *wanted)
{
    const qrt_step *step = &plan->steps[port->value];
    const qrt_form *given = &step->value.tensor.info;
    char detail[256];
    qrt_text text = qrt_text_over(detail, sizeof detail);
    if (evaluated && step->node->sizes.varies)
        qrt_text_add(&text, ", which the other lengths make %s",
                     qrt_format_shape(step->node->sizes.count, wanted).data);
    return qrt_in_node(&step->node->info,
                       qrt_fail(QRT_ERR_ARGUMENT, "its shape is %s; it must be [%.400s]%s",
                                qrt_format_shape(given->rank, given->shape).data, port->shape,
                                detail));
}

static qrt_status check_shape(const qrt_plan *plan, const qrt_port_info *port)
{
    const qrt_size_list *declared = &plan->graph->nodes[port->value]->sizes;
    const qrt_form *given = &plan->steps[port->value].value.tensor.info;
    int64_t wanted[QRT_MAX_RANK];
    const bool evaluated = given->rank == declared->count &&
                           qrt_sizes_are_known(declared, plan->sizes) &&
                           qrt_sizes_evaluate(declared, plan->sizes, wanted) == QRT_OK;
    if (evaluated && !memcmp(wanted, given->shape, (size_t)given->rank * sizeof *wanted))
        return QRT_OK;
    return refuse_shape(plan, port, evaluated, wanted);
}

static const qrt_form *given_shape(const void *plan, qrt_value input)
{
    return &((const qrt_plan *)plan)->steps[input].value.tensor.info;
}

/* At a batch of 0, a length such as "batch * bag" holds for any bag. */
static void settle_sizes_of_empty_inputs(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    bool has_zero = false;
    for (size_t i = 0; i < info->size_count; i++)
        has_zero |= plan->sizes[i] == 0;
    for (size_t i = 0; has_zero && i < info->size_count; i++)
        if (plan->sizes[i] == QRT_UNKNOWN_SIZE)
            plan->sizes[i] = info->sizes[i].example;
}

qrt_status qrt_plan_sizes(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    qrt_solve_sizes(plan->graph, given_shape, plan, plan->sizes);
    settle_sizes_of_empty_inputs(plan);
    for (size_t i = 0; i < info->input_count; i++)
        QRT_TRY(check_shape(plan, &info->inputs[i]));
    /* Requirements come before any other node is checked, since a node that fails on the same
     * length would give a vaguer error. */
    for (const qrt_value *value = plan->order; *value; value++) {
        const qrt_node *node = plan->steps[*value].node;
        if (node->sizes.varies && qrt_node_is(node, "require"))
            QRT_TRY(qrt_check_requirement(plan->graph, node, plan->sizes));
    }
    return QRT_OK;
}
