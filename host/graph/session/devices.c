/* Places the nodes of a whole graph on the CPU and one GPU, with transfers counted. */
#include "core/text.h"
#include "graph/kind.h"
#include "graph/session/plan.h"
#include "runtime/registry.h"
#include "runtime/spread/spread.h"

#include <math.h>

static qrt_device *cpu_of(const qrt_plan *plan)
{
    return plan->context->devices[QRT_CPU_INDEX];
}

static qrt_step *operand_of(const qrt_plan *plan, const qrt_step *step, size_t i)
{
    const qrt_node *input = plan->graph->nodes[step->node->operands[i]];
    /* A constant or a table is uploaded once, so it is free on either side. */
    return input && !input->info.constant && !input->info.table
               ? &plan->steps[step->node->operands[i]]
               : NULL;
}

static double predict(const qrt_plan *plan, const qrt_step *step, const qrt_device *device)
{
    const qrt_op *op = step->node->op;
    qrt_work work = op->type->work(op, step->operands, &step->result.form);
    const double growth = plan->conditions.growth;
    work = (qrt_work){work.bytes * growth, work.rows * growth, work.values * growth};
    return qrt_predict_op_seconds(plan->context, device, op, work, plan->conditions.threads);
}

static double crossing(const qrt_plan *plan, const qrt_step *step, const qrt_device *gpu)
{
    const double bytes = (double)qrt_form_bytes(&step->value.tensor.info) * plan->conditions.growth;
    return qrt_predict_transfer_seconds(plan->context, NULL, gpu, (size_t)QRT_MIN(bytes, 0x1p60));
}

static bool may_choose(const qrt_plan *plan, const qrt_step *step, const qrt_device *gpu)
{
    return !step->is_spread && !qrt_op_has_row_sources(step->node->op) &&
           qrt_auto_entry(plan->context, gpu, step->node->op, step->operands,
                          plan->conditions.allows_inexact);
}

static void predict_sides(const qrt_plan *plan, qrt_step *step, const qrt_device *gpu)
{
    const qrt_node *node = step->node;
    double *seconds = step->predicted;
    if (!node->op)
        seconds[QRT_ON_GPU] = node->info.is_view ? 0 : INFINITY;
    else if (step->pinned ? step->pinned == gpu : may_choose(plan, step, gpu))
        seconds[QRT_ON_GPU] = predict(plan, step, gpu);
    else
        seconds[QRT_ON_GPU] = INFINITY;
}

/* Another GPU's memory is reached through the host. */
static qrt_side side_of(const qrt_device *memory, const qrt_device *gpu)
{
    return memory == gpu ? QRT_ON_GPU : QRT_ON_HOST;
}

/* The least time for `step` to be read on `side`. */
static double best_for(const qrt_step *step, qrt_side side)
{
    return QRT_MIN(step->best[side], step->best[!side] + step->crossing);
}

/* Forwards. A value's cost is divided among its readers, which is exact where no value has two. */
static void accumulate(qrt_plan *plan, const qrt_device *gpu)
{
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->input_count; i++) {
        qrt_step *step = &plan->steps[info->inputs[i].value];
        step->side = side_of(step->value.memory, gpu);
        step->best[step->side] = 0;
        step->best[!step->side] = INFINITY;
        step->crossing = crossing(plan, step, gpu);
        step->read_on = 0;
    }
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        predict_sides(plan, step, gpu);
        step->crossing = crossing(plan, step, gpu);
        step->read_on = 0;
        for (qrt_side side = QRT_ON_HOST; side < QRT_SIDES; side++) {
            step->best[side] = step->predicted[side];
            for (size_t i = 0; i < step->node->operand_count; i++) {
                const qrt_step *input = operand_of(plan, step, i);
                if (input && step->node->info.is_view) /* A view lies where its input does. */
                    step->best[side] += input->best[side] / input->uses;
                else if (input)
                    step->best[side] += best_for(input, side) / input->uses;
            }
        }
        if (step->pinned == gpu && step->node->op)
            step->best[QRT_ON_HOST] = INFINITY;
    }
}

static double onward(const qrt_step *step, qrt_side side)
{
    return step->read_on >> !side & 1 ? step->crossing : 0;
}

/* Backwards: each node takes the side that suits its readers. Returns the time of it all. */
static double choose_sides(qrt_plan *plan, const qrt_device *gpu)
{
    const qrt_graph_info *info = &plan->graph->info;
    accumulate(plan, gpu);
    for (size_t i = 0; i < info->output_count; i++)
        plan->steps[info->outputs[i].value].read_on |= 1u << side_of(plan->destinations[i], gpu);
    double total = 0;
    for (size_t value = info->node_count; value; value--) {
        qrt_step *step = &plan->steps[value];
        if (step->node->info.constant || step->node->info.table)
            continue;
        step->side = step->best[QRT_ON_GPU] + onward(step, QRT_ON_GPU) <
                     step->best[QRT_ON_HOST] + onward(step, QRT_ON_HOST);
        total += step->predicted[step->side] + onward(step, step->side);
        for (size_t i = 0; i < step->node->operand_count; i++)
            if (operand_of(plan, step, i))
                operand_of(plan, step, i)->read_on |= 1u << step->side;
    }
    return total;
}

/* Returns the time of the whole graph on the CPU. */
static double predict_cpu(qrt_plan *plan)
{
    double total = 0;
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        step->predicted[QRT_ON_HOST] = step->node->op ? predict(plan, step, cpu_of(plan)) : 0;
        total += step->predicted[QRT_ON_HOST];
    }
    return total;
}

static size_t port_bytes(const qrt_plan *plan, const qrt_port_info *ports, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += qrt_form_bytes(&plan->steps[ports[i].value].value.tensor.info);
    return bytes;
}

/* Whether one GPU's budget holds the tables of all the lookups that it could hold singly. */
static bool lookups_fit_together(const qrt_plan *plan)
{
    uint64_t budget = 0, all = 0;
    for (size_t i = QRT_FIRST_OPENCL_INDEX; i < plan->context->device_count; i++)
        budget = QRT_MAX(budget, plan->context->devices[i]->table_budget);
    for (const qrt_value *value = plan->order; *value; value++) {
        const qrt_step *step = &plan->steps[*value];
        all += !step->pinned && step->table_bytes <= budget ? step->table_bytes : 0;
    }
    return all <= budget;
}

static void find_spread_lookups(qrt_plan *plan)
{
    const bool fit = lookups_fit_together(plan);
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        const qrt_node *node = step->node;
        step->is_spread = qrt_class_of(node)->role == QRT_ROLE_LOOKUP && !step->pinned &&
                          !qrt_op_has_row_sources(node->op) &&
                          (!fit || qrt_context_spreads(plan->context, node->op));
    }
}

/* Sets `gpu` and the sides, and returns the reason of the nodes that are not pinned. */
static qrt_reason compare(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    const size_t moved = port_bytes(plan, info->inputs, info->input_count) +
                         port_bytes(plan, info->outputs, info->output_count);
    const bool had_started = plan->context->device_count;
    const double on_cpu = predict_cpu(plan);
    if (plan->conditions.avoids_gpus)
        return QRT_REASON_RIVAL_FAILED;
    if (!qrt_could_a_gpu_win(plan->context, on_cpu, moved))
        return QRT_REASON_NO_GPU_COULD_WIN;
    if (qrt_put_off_drivers(plan->context, on_cpu)) {
        plan->seconds_without_drivers = on_cpu;
        return QRT_REASON_DRIVERS_CAN_WAIT;
    }
    const size_t count = qrt_device_count(plan->context);
    if (count <= QRT_FIRST_OPENCL_INDEX || qrt_opencl_check_process() != QRT_OK)
        return QRT_REASON_NO_RIVAL;
    if (!had_started) /* The saved profiles have only now been loaded. */
        predict_cpu(plan);
    find_spread_lookups(plan);
    double least = INFINITY;
    for (size_t i = QRT_FIRST_OPENCL_INDEX; i < count; i++) {
        const double seconds = choose_sides(plan, plan->context->devices[i]);
        if (seconds < least || !plan->gpu) {
            least = seconds;
            plan->gpu = plan->context->devices[i];
        }
    }
    if (plan->gpu->index != count - 1)
        choose_sides(plan, plan->gpu);
    return QRT_REASON_COMPARED;
}

/* A view lies with its input. But the plan has no arena for a copy on another context's device. */
static qrt_device *memory_of_view(const qrt_plan *plan, const qrt_step *view)
{
    qrt_device *memory = plan->steps[view->node->operands[0]].value.memory;
    const bool is_foreign = memory && (memory->index >= plan->context->device_count ||
                                       plan->context->devices[memory->index] != memory);
    return is_foreign && view->result.views_a_copy ? NULL : memory;
}

void qrt_plan_devices(qrt_plan *plan)
{
    qrt_device *named = plan->conditions.named;
    plan->gpu = NULL;
    plan->uses_gpu = false;
    plan->seconds_without_drivers = 0;
    qrt_reason reason = named ? QRT_REASON_NAMED : QRT_REASON_FORCED;
    if (!named && !(named = plan->context->forced))
        reason = compare(plan);
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        const bool chosen =
            plan->gpu && step->node->op && !step->pinned && step->side == QRT_ON_GPU;
        plan->uses_gpu |= chosen;
        step->reason = step->pinned ? QRT_REASON_NAMED : reason;
        step->device = step->pinned ? step->pinned : named;
        if (!step->device || !step->node->op)
            step->device = chosen ? plan->gpu : cpu_of(plan);
        if (step->node->op && qrt_op_has_row_sources(step->node->op)) {
            step->reason = QRT_REASON_ROW_SOURCE;
            step->device = qrt_device_is_host(step->device) ? step->device : cpu_of(plan);
        }
        step->value.memory =
            step->node->info.is_view ? memory_of_view(plan, step) : qrt_device_memory(step->device);
        step->is_spread &= plan->gpu != NULL;
    }
}

/* An input may have lain on another context's device, which may be gone by now. */
static const char *name_of(const qrt_context *context, const qrt_device *memory)
{
    for (size_t i = QRT_FIRST_OPENCL_INDEX; i < context->device_count; i++)
        if (context->devices[i] == memory)
            return memory->info.name;
    return memory ? "opencl" : "cpu";
}

void qrt_plan_explain(const qrt_plan *plan, qrt_value value, qrt_placement *out)
{
    const qrt_step *step = &plan->steps[value];
    qrt_text text = qrt_text_over(out->reason, sizeof out->reason);
    out->device = name_of(plan->context, step->value.memory);
    if (!step->node->op) {
        const bool filled = step->node->kind && !step->node->info.is_view;
        qrt_text_add(&text, filled ? "always made on the host" : "computes nothing");
        return;
    }
    if (step->is_spread) {
        qrt_text_add(&text, "no one GPU holds the tables, so each call finds where they lie");
        return;
    }
    if (step->fused_into) {
        qrt_text_add(&text, "runs within a layer, whose time includes it");
        return;
    }
    const bool compared = step->reason == QRT_REASON_COMPARED;
    qrt_decision decision = {.reason = step->reason,
                             .device = step->device,
                             .cpu_seconds = step->predicted[QRT_ON_HOST],
                             .rival_seconds = step->predicted[QRT_ON_GPU]};
    if (compared && isfinite(decision.rival_seconds))
        decision.rival = plan->gpu;
    else if (compared && qrt_registry_lacks_float64(plan->gpu, step->node->op, step->operands))
        decision.reason = QRT_REASON_NO_FLOAT64;
    else if (compared)
        decision.reason =
            !plan->conditions.allows_inexact &&
                    qrt_registry_is_inexact(plan->gpu->backend, step->node->op, step->operands)
                ? QRT_REASON_INEXACT
                : QRT_REASON_NO_RIVAL;
    decision.is_of_graph = true;
    qrt_explain_decision(&decision, out);
}
