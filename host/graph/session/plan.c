#include "graph/session/plan.h"

#include "backends/mirror_shape.h"
#include "core/text.h"
#include "graph/kind.h"
#include "io/errors.h"
#include "runtime/health.h"

static size_t operand_room(const qrt_node *node)
{
    return node->kind ? QRT_MAX(node->operand_count, QRT_MAX_INPUTS) : 0;
}

static void study_uses(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->output_count; i++)
        plan->steps[info->outputs[i].value].uses++;
    for (size_t value = info->node_count; value; value--) {
        const qrt_step *step = &plan->steps[value];
        for (size_t i = 0; i < step->node->operand_count; i++)
            plan->steps[step->node->operands[i]].uses++;
    }
}

/* A table counts for the first lookup that reads it. */
static void count_table_bytes(qrt_plan *plan)
{
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        const qrt_node_info *node = &step->node->info;
        for (size_t i = 0; step->node->op && i < node->input_count; i++) {
            qrt_step *input = &plan->steps[node->inputs[i]];
            const qrt_table *table = input->node ? input->node->info.table : NULL;
            if (!table || input->uses++)
                continue;
            step->table_bytes += qrt_shape_of_rows(table->rows, table->info.dtype).bytes;
            if (table->info.has_keys)
                step->table_bytes += qrt_shape_of_index(table->keys.buckets).bytes;
        }
    }
}

static void lay_out(qrt_plan *plan, qrt_copy *copies, qrt_tensor **operands)
{
    qrt_value *next = plan->order;
    for (qrt_value value = 1; value <= plan->graph->info.node_count; value++) {
        qrt_step *step = &plan->steps[value];
        const qrt_node *node = step->node = plan->graph->nodes[value];
        step->takes_any_width = plan->model->takes_any_width[value];
        step->operands = operands;
        step->spare_copies = copies;
        atomic_init(&step->value.tensor.refs, 1);
        for (size_t i = 0; i < node->operand_count; i++)
            atomic_init(&copies++->slot.tensor.refs, 1);
        operands += operand_room(node);
        qrt_slot_reset(&step->value, node->info.form);
        step->value.is_external = !node->kind;
        if (node->info.constant)
            qrt_slot_point(&step->value, node->info.constant->buffer, node->info.constant->offset);
        if (node->kind)
            *next++ = value;
    }
}

qrt_status qrt_plan_create(const qrt_model *model, qrt_context *context, qrt_plan **out)
{
    const qrt_graph_info *info = &model->graph->info;
    const size_t values = info->node_count + 1;
    size_t copies = 0, operands = 0;
    for (size_t value = 1; value < values; value++) {
        copies += model->graph->nodes[value]->operand_count;
        operands += operand_room(model->graph->nodes[value]);
    }
    qrt_plan *plan = qrt_calloc(1, sizeof *plan + values * (sizeof(qrt_step) + sizeof(qrt_value)) +
                                       copies * sizeof(qrt_copy) +
                                       (operands + 2 * info->output_count) * sizeof(void *) +
                                       info->size_count * sizeof(int64_t));
    if (!plan)
        return QRT_ERR_MEMORY;
    plan->model = qrt_model_retain(model);
    plan->graph = model->graph;
    plan->context = context;
    plan->steps = (qrt_step *)(plan + 1);
    qrt_copy *first_copy = (qrt_copy *)(plan->steps + values);
    plan->sizes = (int64_t *)(first_copy + copies);
    qrt_tensor **first_operand = (qrt_tensor **)(plan->sizes + info->size_count);
    plan->written = (qrt_slot **)(first_operand + operands);
    plan->destinations = (qrt_device **)(plan->written + info->output_count);
    plan->order = (qrt_value *)(plan->destinations + info->output_count);
    lay_out(plan, first_copy, first_operand);
    study_uses(plan);
    count_table_bytes(plan);
    qrt_choose_counted_ends(plan);
    *out = plan;
    return QRT_OK;
}

void qrt_plan_release(qrt_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < QRT_MAX_DEVICES; i++)
        qrt_buffer_release(plan->arenas[i].buffer);
    free(plan->tokens.needed);
    qrt_model_release(plan->model);
    free(plan);
}

static qrt_status check_input(const qrt_step *step, const qrt_tensor_info *given)
{
    const qrt_dtype declared = step->node->info.form->dtype;
    QRT_TRY(qrt_check_dtype("its dtype", given->dtype,
                            step->takes_any_width ? QRT_INDEX_DTYPES : QRT_SET(declared)));
    if (qrt_qparams_present(&given->qparams))
        return qrt_fail(QRT_ERR_TYPE, "it has qparams; the model takes plain %s",
                        qrt_dtype_name(declared));
    return QRT_OK;
}

static qrt_status take_input(qrt_plan *plan, qrt_step *step, const qrt_tensor *given)
{
    if (!given)
        return qrt_fail(QRT_ERR_ARGUMENT, "it is not given");
    QRT_TRY(check_input(step, &given->info));
    qrt_slot *slot = &step->value;
    const qrt_form *before = &slot->tensor.info;
    const bool is_unaligned = !qrt_tensor_is_aligned(given, qrt_dtype_bytes(given->info.dtype));
    if (!plan->is_valid || before->dtype != given->info.dtype ||
        !qrt_form_same_shape(before, &given->info) ||
        !qrt_form_same_strides(before, &given->info) || slot->memory != given->buffer->device ||
        step->is_unaligned != is_unaligned) {
        plan->is_valid = false;
        slot->tensor.info = given->info;
        slot->memory = given->buffer->device;
        step->is_unaligned = is_unaligned;
    }
    qrt_slot_point(slot, given->buffer, given->offset);
    return QRT_OK;
}

static qrt_status infer_forms(qrt_plan *plan)
{
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        const qrt_node *node = step->node;
        for (size_t i = 0; i < node->operand_count; i++)
            step->operands[i] =
                node->operands[i] ? &plan->steps[node->operands[i]].value.tensor : NULL;
        QRT_TRY(qrt_in_node(&node->info,
                            qrt_node_infer(node, plan->sizes, step->operands, &step->result)));
        qrt_slot_reset(&step->value, &step->result.form);
    }
    return QRT_OK;
}

static bool still_holds(const qrt_plan *plan, const qrt_conditions *now)
{
    const qrt_conditions *then = &plan->conditions;
    return then->named == now->named && then->allows_inexact == now->allows_inexact &&
           then->avoids_gpus == now->avoids_gpus && then->growth == now->growth &&
           then->threads == now->threads && then->memory_limit == now->memory_limit &&
           plan->placement_stamp == qrt_placement_stamp(plan->context) &&
           !(plan->uses_gpu && !qrt_device_is_working(plan->context, plan->gpu));
}

qrt_status qrt_plan_update(qrt_plan *plan, qrt_tensor *const *inputs, qrt_tensor *const *outputs,
                           const qrt_conditions *conditions)
{
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->input_count; i++) {
        qrt_step *step = &plan->steps[info->inputs[i].value];
        QRT_TRY(qrt_in_node(&step->node->info, take_input(plan, step, inputs[i])));
    }
    for (size_t i = 0; i < info->output_count; i++) {
        qrt_device *memory = outputs[i] ? outputs[i]->buffer->device : NULL;
        plan->is_valid &= plan->destinations[i] == memory;
        plan->destinations[i] = memory;
    }
    if (plan->is_valid && !plan->lacks_arena && still_holds(plan, conditions) &&
        (plan->seconds_without_drivers == 0 ||
         qrt_put_off_drivers(plan->context, plan->seconds_without_drivers)))
        return QRT_OK;
    plan->is_valid = plan->lacks_arena = false;
    plan->conditions = *conditions;
    plan->placement_stamp = qrt_placement_stamp(plan->context);
    QRT_TRY(qrt_plan_sizes(plan));
    QRT_TRY(infer_forms(plan));
    qrt_plan_devices(plan);
    QRT_TRY(qrt_plan_operands(plan));
    QRT_TRY(qrt_plan_memory(plan));
    QRT_TRY(qrt_plan_tokens(plan));
    plan->is_valid = true;
    return QRT_OK;
}
