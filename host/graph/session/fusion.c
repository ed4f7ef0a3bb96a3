/* On the CPU, a layer also runs the layer norm before it and the elementwise ops after it, on each
 * block of rows while that is in the cache. The kernels are those of the separate ops, so no bit
 * changes, and a run that must see every value can take the nodes one by one. */
#include "graph/session/plan.h"
#include "ops/dense.h"
#include "ops/elementwise.h"
#include "ops/lines.h"

static bool is_on_cpu(const qrt_plan *plan, const qrt_step *step)
{
    return step->node->op && step->device == plan->context->devices[QRT_CPU_INDEX] &&
           step->result.form.count;
}

static bool makes_copies(const qrt_step *step)
{
    for (size_t i = 0; i < step->node->operand_count; i++)
        if (step->spare_copies[i].reader)
            return true;
    return false;
}

static bool reads_in_place(const qrt_plan *plan, const qrt_step *step, size_t index)
{
    return step->operands[index] == &plan->steps[step->node->operands[index]].value.tensor;
}

static bool is_laid_out_alike(const qrt_form *a, const qrt_form *b)
{
    return a->dtype == b->dtype && qrt_form_same_shape(a, b) && qrt_form_same_strides(a, b);
}

/* The layer whose whole result is `value`, through views and fused ops that nothing else reads.
 * Counting the codes that clip reads them too. */
static qrt_step *sole_source(qrt_plan *plan, qrt_value value)
{
    for (qrt_step *step = &plan->steps[value]; step->uses == 1 && step->node->kind;) {
        const qrt_form *form = &step->value.tensor.info;
        if (!qrt_form_is_gapless(form) || step->value.from_root || step->saturation.end_count ||
            form->count != step->value.root->tensor.info.count)
            break;
        if (step->fused_into)
            return &plan->steps[step->fused_into];
        if (!step->node->info.is_view)
            return qrt_node_is_layer(step->node) && is_on_cpu(plan, step) ? step : NULL;
        if (!reads_in_place(plan, step, 0))
            break;
        step = &plan->steps[step->node->operands[0]];
    }
    return NULL;
}

/* Whether it is a function of one or two operands, all of which lie as its own result does. */
static bool can_work_in_place(const qrt_plan *plan, const qrt_step *step)
{
    const qrt_op *op = step->node->op;
    if (!is_on_cpu(plan, step) || op->type->role != QRT_ROLE_FUNCTION ||
        !qrt_op_is_elementwise(op) || !qrt_dtype_in(step->result.form.dtype, QRT_DENSE_DTYPES) ||
        step->node->operand_count > 2 || step->value.root != &step->value)
        return false;
    for (size_t i = 0; i < step->node->operand_count; i++)
        if (!step->operands[i] || !reads_in_place(plan, step, i) ||
            !is_laid_out_alike(&step->operands[i]->info, &step->value.tensor.info))
            return false;
    return true;
}

static void fuse_map(qrt_plan *plan, qrt_value value)
{
    qrt_step *step = &plan->steps[value];
    if (!can_work_in_place(plan, step))
        return;
    const qrt_value *operands = step->node->operands;
    const size_t last = step->node->operand_count - 1, later = operands[last] > operands[0];
    qrt_step *layer = sole_source(plan, operands[later]);
    /* The other operand must be ready when the layer runs. */
    if (!layer || layer->map_count == QRT_MAX_FUSED_MAPS ||
        (last && &plan->steps[operands[!later]] >= layer))
        return;
    layer->maps[layer->map_count++] = value;
    step->fused_into = (qrt_value)(layer - plan->steps);
    step->value.root = layer->value.root;
}

/* Nothing runs between the two, so nothing can miss the norm's result. */
static void fuse_norm(qrt_plan *plan, qrt_value previous, qrt_value value)
{
    qrt_step *norm = &plan->steps[previous], *layer = &plan->steps[value];
    if (qrt_class_of(layer->node) != &qrt_dynamic_linear_class ||
        layer->node->operands[0] != previous || qrt_class_of(norm->node) != &qrt_layer_norm_class ||
        !is_on_cpu(plan, norm) || !is_on_cpu(plan, layer) || makes_copies(layer) ||
        ((const qrt_lines_op *)norm->node->op)->axes.count != 1 ||
        !qrt_form_is_row_major(&norm->operands[0]->info) ||
        (plan->model->padding && plan->model->padding->of[previous].is_mask))
        return;
    layer->norm = previous;
    norm->fused_into = value;
}

void qrt_plan_fusion(qrt_plan *plan, const qrt_value *in_order)
{
    qrt_step *step = &plan->steps[*in_order];
    step->norm = step->fused_into = QRT_NO_VALUE;
    step->map_count = 0;
    fuse_map(plan, *in_order);
    if (in_order > plan->order)
        fuse_norm(plan, in_order[-1], *in_order);
}

static qrt_launch launch_of(qrt_step *step, const qrt_needed_rows *needed)
{
    const qrt_op *op = step->node->op;
    qrt_slot_follow_root(&step->value);
    return (qrt_launch){.op = op,
                        .inputs = step->operands,
                        .input_count = QRT_MAX_INPUTS,
                        .output = &step->value.tensor,
                        .work = op->type->work(op, step->operands, &step->result.form),
                        .needed = needed};
}

void qrt_list_fused_ops(qrt_plan *plan, const qrt_step *layer, qrt_fused_ops *out)
{
    out->norm.op = NULL;
    if (layer->norm)
        out->norm = launch_of(&plan->steps[layer->norm], plan->steps[layer->norm].needed);
    out->map_count = layer->map_count;
    /* A map may see the layer's result transposed, so the tokens must lie in order in memory. */
    const qrt_needed_rows *needed =
        qrt_form_is_row_major(&layer->value.tensor.info) ? layer->needed : NULL;
    for (size_t i = 0; i < layer->map_count; i++) {
        qrt_step *map = &plan->steps[layer->maps[i]];
        /* The views between them have not been reached yet. */
        for (size_t k = 0; k < map->node->operand_count; k++)
            qrt_slot_follow_root((qrt_slot *)map->operands[k]);
        out->maps[i] = launch_of(map, needed);
    }
}
