#include "core/loops.h"

#include <stdlib.h>

static int64_t broadcast_stride(const qrt_form *form, const qrt_form *to, int axis)
{
    const int own = form ? axis - (to->rank - form->rank) : -1;
    return own >= 0 && form->shape[own] > 1 ? form->strides[own] : 0;
}

static void add_inner_loop(qrt_loops *plan, qrt_loop inner)
{
    bool adjacent = plan->rank > 0;
    for (int i = 0; adjacent && i < QRT_LOOP_OPERANDS; i++)
        adjacent = plan->loops[plan->rank - 1].strides[i] == inner.strides[i] * inner.length;
    if (adjacent)
        inner.length *= plan->loops[--plan->rank].length;
    plan->loops[plan->rank++] = inner;
}

static void make_plane(qrt_loops *plan)
{
    if (plan->rank >= 2)
        return;
    plan->loops[1] = plan->rank ? plan->loops[0] : (qrt_loop){1, {1, 1, 0}};
    plan->loops[0] = (qrt_loop){.length = 1};
    plan->rank = 2;
}

void qrt_plan_loops_of(const qrt_form *const forms[QRT_LOOP_OPERANDS], qrt_loops *plan)
{
    const qrt_form *to = forms[QRT_TO];
    int order[QRT_MAX_RANK];
    const int count = qrt_form_axis_order(to, order);
    plan->rank = 0;
    for (int i = 0; i < count; i++) {
        qrt_loop loop = {.length = to->shape[order[i]]};
        for (int operand = 0; operand < QRT_LOOP_OPERANDS; operand++)
            loop.strides[operand] = broadcast_stride(forms[operand], to, order[i]);
        add_inner_loop(plan, loop);
    }
    make_plane(plan);
}

void qrt_plan_loops(const qrt_form *to, const qrt_form *from, const qrt_form *other,
                    qrt_loops *plan)
{
    qrt_plan_loops_of((const qrt_form *const[QRT_LOOP_OPERANDS]){to, from, other}, plan);
}

void qrt_loops_face_transposition(qrt_loops *plan)
{
    qrt_loop *rows = &plan->loops[plan->rank - 2];
    const int source = llabs(rows[1].strides[QRT_FROM]) > 1 ? QRT_FROM : QRT_OTHER;
    if (llabs(rows[1].strides[source]) <= 1)
        return;
    for (qrt_loop *outer = plan->loops; outer < rows; outer++)
        if (outer->strides[source] &&
            llabs(outer->strides[source]) < llabs(rows->strides[source])) {
            const qrt_loop held = *rows;
            *rows = *outer;
            *outer = held;
        }
}

void qrt_loops_halve_elements(qrt_loops *plan)
{
    for (int i = 0; i < plan->rank; i++)
        for (int operand = 0; operand < QRT_LOOP_OPERANDS; operand++)
            plan->loops[i].strides[operand] *= 2;
    add_inner_loop(plan, (qrt_loop){2, {1, 1, 0}});
}

void qrt_loops_locate(const qrt_loops *plan, int64_t plane, int64_t at[QRT_LOOP_OPERANDS])
{
    for (int operand = 0; operand < QRT_LOOP_OPERANDS; operand++)
        at[operand] = 0;
    for (int i = plan->rank - 3; i >= 0 && plane; i--) {
        const int64_t outer = i ? plane / plan->loops[i].length : 0;
        for (int operand = 0; operand < QRT_LOOP_OPERANDS; operand++)
            at[operand] +=
                (plane - outer * plan->loops[i].length) * plan->loops[i].strides[operand];
        plane = outer;
    }
}
