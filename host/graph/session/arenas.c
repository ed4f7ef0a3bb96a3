/* Gives each tensor of a run the lowest place in its memory's arena that is free while it lives. */
#include "graph/session/plan.h"

/* Enough for any device's vectors. */
#define ALIGNMENT 256
#define FOR_EVER UINT32_MAX

typedef void (*root_visitor)(qrt_plan *plan, qrt_slot *root, qrt_value now);

/* All that a node reads or writes. */
static inline void visit_roots_of(qrt_plan *plan, qrt_step *step, qrt_value now, root_visitor visit)
{
    visit(plan, step->value.root, now);
    for (size_t i = 0; i < step->node->operand_count; i++) {
        if (step->operands[i])
            visit(plan, ((qrt_slot *)step->operands[i])->root, now);
        if (step->spare_copies[i].reader)
            visit(plan, plan->steps[step->node->operands[i]].value.root, now);
    }
}

static inline void visit_roots(qrt_plan *plan, qrt_value now, root_visitor visit)
{
    qrt_step *step = &plan->steps[now];
    visit_roots_of(plan, step, now, visit);
    if (step->norm)
        visit_roots_of(plan, &plan->steps[step->norm], now, visit);
}

static void note_use(qrt_plan *plan, qrt_slot *root, qrt_value now)
{
    (void)plan;
    root->last_use = now;
}

static void note_uses(qrt_plan *plan)
{
    for (const qrt_value *value = plan->order; *value; value++)
        visit_roots(plan, *value, note_use);
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t i = 0; i < info->output_count; i++)
        plan->steps[info->outputs[i].value].value.root->last_use = FOR_EVER;
}

static qrt_arena *arena_of(qrt_plan *plan, const qrt_slot *slot)
{
    return &plan->arenas[slot->memory ? slot->memory->index : QRT_CPU_INDEX];
}

static size_t room_of(const qrt_slot *slot)
{
    return qrt_round_up(qrt_form_bytes(&slot->tensor.info), ALIGNMENT);
}

static qrt_status locate(qrt_plan *plan, qrt_slot *slot)
{
    if (slot->is_external || slot->is_located)
        return QRT_OK;
    qrt_arena *arena = arena_of(plan, slot);
    const size_t bytes = room_of(slot);
    qrt_hole **link = &arena->holes;
    while (*link && (*link)->end - (*link)->begin < bytes)
        link = &(*link)->next;
    size_t *first_free = *link ? &(*link)->begin : &arena->top;
    if (*first_free + bytes > (size_t)1 << 60)
        return qrt_fail(QRT_ERR_MEMORY, "the values of this run take more than 2^60 bytes");
    slot->tensor.offset = bytes ? (int64_t)*first_free : 0;
    slot->is_located = true;
    slot->is_alive = bytes;
    *first_free += bytes;
    if (*link && (*link)->begin == (*link)->end)
        *link = (*link)->next;
    arena->needed = QRT_MAX(arena->needed, QRT_MAX(arena->top, ALIGNMENT));
    return QRT_OK;
}

/* Frees the slot's bytes if `now` is its last use, and joins them to the holes that they touch. */
static void retire(qrt_plan *plan, qrt_slot *slot, qrt_value now)
{
    if (!slot->is_alive || slot->last_use != now)
        return;
    slot->is_alive = false;
    qrt_arena *arena = arena_of(plan, slot);
    size_t begin = (size_t)slot->tensor.offset, end = begin + room_of(slot);
    qrt_hole **link = &arena->holes;
    while (*link && (*link)->end < begin)
        link = &(*link)->next;
    for (; *link && (*link)->begin <= end; *link = (*link)->next) {
        begin = QRT_MIN(begin, (*link)->begin);
        end = QRT_MAX(end, (*link)->end);
    }
    slot->hole = (qrt_hole){begin, end, *link};
    if (end == arena->top)
        arena->top = begin;
    else
        *link = &slot->hole;
}

static qrt_status locate_all(qrt_plan *plan)
{
    /* Copies of constants come first, since they outlive the run. */
    for (size_t value = 1; value <= plan->graph->info.node_count; value++) {
        const qrt_step *step = &plan->steps[value];
        for (qrt_copy *copy = step->copies; copy && step->node->info.constant; copy = copy->next) {
            copy->slot.last_use = FOR_EVER;
            QRT_TRY(locate(plan, &copy->slot));
        }
    }
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        for (size_t i = 0; i < step->node->operand_count; i++)
            if (step->spare_copies[i].reader)
                QRT_TRY(locate(plan, &step->spare_copies[i].slot));
        QRT_TRY(locate(plan, step->value.root));
        visit_roots(plan, *value, retire);
    }
    return QRT_OK;
}

static size_t arena_count(const qrt_plan *plan)
{
    return QRT_MAX(plan->context->device_count, QRT_FIRST_OPENCL_INDEX);
}

static size_t bytes_held(const qrt_arena *arena)
{
    return arena->buffer ? arena->buffer->bytes : 0;
}

/* A GPU refuses what it has no room for, but the host's kernel may grant it and then kill the
 * process. An OpenCL device that is the host's processor takes the host's memory. */
static qrt_status check_memory_limit(const qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    double bytes = 0;
    for (size_t i = 0; i < arena_count(plan); i++)
        if (plan->context->devices[i]->info.kind == QRT_DEVICE_CPU)
            bytes += (double)plan->arenas[i].needed;
    for (size_t i = 0; i < info->output_count; i++)
        bytes += (double)qrt_form_bytes(&plan->steps[info->outputs[i].value].value.tensor.info);
    if (bytes <= (double)plan->conditions.memory_limit)
        return QRT_OK;
    return qrt_fail(QRT_ERR_MEMORY,
                    "this request needs %.0f bytes of memory, and the session's limit is %zu; "
                    "send a smaller batch, or raise the limit",
                    bytes, plan->conditions.memory_limit);
}

static qrt_status grow(qrt_plan *plan, size_t index)
{
    qrt_arena *arena = &plan->arenas[index];
    if (arena->needed <= bytes_held(arena))
        return QRT_OK;
    qrt_device *memory = qrt_device_memory(plan->context->devices[index]);
    /* With room to spare, since bags differ a little from one request to the next. */
    size_t bytes = arena->needed + arena->needed / 4;
    if (memory && bytes > memory->info.max_buffer_bytes)
        bytes = arena->needed;
    if (arena->needed <= arena->demand.reserved)
        bytes = arena->demand.reserved;
    qrt_buffer_release(arena->buffer);
    arena->buffer = NULL;
    return qrt_buffer_create(memory, bytes, &arena->buffer);
}

static void point(qrt_plan *plan, qrt_slot *slot)
{
    if (slot->is_located)
        qrt_slot_point(slot, arena_of(plan, slot)->buffer, slot->tensor.offset);
}

qrt_status qrt_plan_memory(qrt_plan *plan)
{
    const size_t arenas = arena_count(plan);
    for (size_t i = 0; i < arenas; i++)
        plan->arenas[i] =
            (qrt_arena){.buffer = plan->arenas[i].buffer, .demand = plan->arenas[i].demand};
    note_uses(plan);
    QRT_TRY(locate_all(plan));
    QRT_TRY(check_memory_limit(plan));
    for (size_t i = 0; i < arenas; i++)
        QRT_TRY(grow(plan, i));
    for (size_t value = 1; value <= plan->graph->info.node_count; value++) {
        point(plan, &plan->steps[value].value);
        for (qrt_copy *copy = plan->steps[value].copies; copy; copy = copy->next)
            point(plan, &copy->slot);
    }
    return QRT_OK;
}

void qrt_plan_review_memory(qrt_plan *plan, qrt_review review)
{
    for (size_t i = 0; i < arena_count(plan); i++) {
        qrt_arena *arena = &plan->arenas[i];
        if (plan->is_valid)
            qrt_demand_note(&arena->demand, arena->needed);
        if (!qrt_demand_review(&arena->demand, bytes_held(arena), review))
            continue;
        qrt_buffer_release(arena->buffer);
        arena->buffer = NULL;
        plan->lacks_arena = true;
    }
}
