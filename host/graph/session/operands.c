/* Decides which tensor each node reads and writes: a value itself, a copy, or part of another. */
#include "core/reshape.h"
#include "graph/session/plan.h"
#include "ops/layouts.h"
#include "ops/rearrange.h"
#include "runtime/registry.h"

static bool can_read(const qrt_step *step, size_t index, const qrt_slot *slot)
{
    const qrt_node *node = step->node;
    if (slot->memory != step->value.memory)
        return false;
    if (node->op)
        return qrt_registry_reads(step->device, node->op, index, &slot->tensor.info,
                                  &step->result.form);
    return !step->result.views_a_copy || qrt_form_is_row_major(&slot->tensor.info);
}

static qrt_status add_copy(qrt_plan *plan, qrt_value reader, size_t index, qrt_step *input)
{
    qrt_step *step = &plan->steps[reader];
    const qrt_form *given = &input->value.tensor.info;
    qrt_form form = *given;
    QRT_TRY(step->node->op ? qrt_op_staged_form(step->node->op, given, &step->result.form, &form)
                           : qrt_form_row_major(&form));
    form.qparams = given->qparams;
    qrt_copy *copy = &step->spare_copies[index];
    qrt_slot_reset(&copy->slot, &form);
    copy->slot.memory = step->value.memory;
    copy->reader = reader;
    copy->is_current = false;
    copy->next = input->copies;
    input->copies = copy;
    step->operands[index] = &copy->slot.tensor;
    return QRT_OK;
}

static qrt_status choose_operand(qrt_plan *plan, qrt_value reader, size_t index)
{
    qrt_step *step = &plan->steps[reader], *input = &plan->steps[step->node->operands[index]];
    if (!input->node || (can_read(step, index, &input->value) &&
                         (!input->is_unaligned || step->node->info.is_view)))
        return QRT_OK;
    for (qrt_copy *copy = input->copies; copy; copy = copy->next)
        if (can_read(step, index, &copy->slot)) {
            step->operands[index] = &copy->slot.tensor;
            return QRT_OK;
        }
    return add_copy(plan, reader, index, input);
}

static void place_within(qrt_slot *slot, const qrt_slot *whole, int64_t elements)
{
    slot->root = whole->root;
    slot->from_root =
        whole->from_root + elements * (int64_t)qrt_dtype_bytes(slot->tensor.info.dtype);
}

int64_t qrt_part_of(const qrt_step *whole, const qrt_form *input, int64_t *before, qrt_form *part)
{
    *part = whole->value.tensor.info;
    const int axis = qrt_cat_axis(whole->node->op, part->rank);
    const int64_t offset = qrt_form_slice(part, axis, *before, input->shape[axis], 1);
    *before += input->shape[axis];
    return offset;
}

static bool can_write_into(const qrt_step *input, const qrt_step *whole, const qrt_form *part)
{
    return input->uses == 1 && input->node->op && input->value.memory == whole->value.memory &&
           qrt_op_writes(input->node->op, part, &input->result.form);
}

/* The few inputs that are left get a plain copy each, so none may need other qparams. */
static bool is_worth_assembling(const qrt_plan *plan, const qrt_step *whole)
{
    size_t left_over = 0;
    int64_t before = 0, saved = 0;
    for (size_t i = 0; i < whole->node->operand_count; i++) {
        const qrt_step *input = &plan->steps[whole->node->operands[i]];
        const qrt_form *form = &input->value.tensor.info;
        if (!qrt_qparams_equal(&form->qparams, &whole->result.form.qparams))
            return false;
        qrt_form part;
        qrt_part_of(whole, form, &before, &part);
        const bool is_written = can_write_into(input, whole, &part);
        saved += is_written ? part.count : 0;
        left_over += !is_written;
    }
    return left_over <= 2 && 2 * saved >= whole->result.form.count;
}

static void assemble(qrt_plan *plan, const qrt_step *whole)
{
    int64_t before = 0;
    for (size_t i = 0; i < whole->node->operand_count; i++) {
        qrt_step *input = &plan->steps[whole->node->operands[i]];
        qrt_form part;
        const int64_t offset = qrt_part_of(whole, &input->value.tensor.info, &before, &part);
        if (!can_write_into(input, whole, &part))
            continue;
        input->value.tensor.info = part;
        place_within(&input->value, &whole->value, offset);
    }
}

/* Backwards, so that a concatenation has its place before its own inputs get theirs. */
static void assemble_concatenations(qrt_plan *plan)
{
    for (size_t value = plan->graph->info.node_count; value; value--) {
        qrt_step *step = &plan->steps[value];
        const qrt_op *op = step->node->op;
        step->copies = NULL;
        step->is_assembled = op && op->type == &qrt_cat_class && is_worth_assembling(plan, step);
        if (step->is_assembled)
            assemble(plan, step);
    }
}

static void write_outputs_directly(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->output_count; i++) {
        const qrt_slot *slot = &plan->steps[info->outputs[i].value].value;
        qrt_slot *root = slot->root;
        const qrt_form *form = &slot->tensor.info;
        const bool is_whole = qrt_form_is_row_major(form) && form->count == root->tensor.info.count;
        plan->written[i] = is_whole && !root->memory && !root->is_external ? root : NULL;
        root->is_external |= plan->written[i] != NULL;
    }
}

qrt_status qrt_plan_operands(qrt_plan *plan)
{
    assemble_concatenations(plan);
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        for (size_t i = 0; i < step->node->operand_count; i++) {
            step->spare_copies[i].reader = QRT_NO_VALUE;
            if (!step->is_assembled)
                QRT_TRY(choose_operand(plan, *value, i));
        }
        qrt_plan_fusion(plan, value);
        if (!step->node->info.is_view)
            continue;
        const qrt_step *input = &plan->steps[step->node->operands[0]];
        step->is_unaligned = input->is_unaligned && step->operands[0] == &input->value.tensor;
        place_within(&step->value, (const qrt_slot *)step->operands[0], step->result.offset);
    }
    write_outputs_directly(plan);
    return QRT_OK;
}
