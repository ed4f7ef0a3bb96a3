/* Finds the tokens of a request that are not padding. graph/padding.h has the idea. */
#include "backends/cpu_launch/attention.h"
#include "graph/session/plan.h"
#include "ops/attention.h"

#include <string.h>

static void include(qrt_token_range *range, size_t first, size_t end)
{
    if (range->first == range->end)
        *range = (qrt_token_range){first, end};
    else if (first < end)
        *range = (qrt_token_range){QRT_MIN(range->first, first), QRT_MAX(range->end, end)};
}

static void include_slice(const qrt_plan *plan, const qrt_step *slice, qrt_token_range *range)
{
    const qrt_form *whole = &plan->steps[slice->node->operands[0]].value.tensor.info;
    const qrt_form *part = &slice->result.form;
    if (!part->count)
        return;
    if (whole->shape[1] == 1 || whole->strides[1] <= 0) {
        include(range, 0, (size_t)whole->shape[1]);
        return;
    }
    const int64_t first = slice->result.offset / whole->strides[1];
    const int64_t last = first + (part->shape[1] - 1) * part->strides[1] / whole->strides[1];
    include(range, (size_t)QRT_MIN(first, last), (size_t)QRT_MAX(first, last) + 1);
}

static bool is_selected(const qrt_form *selector, qrt_reader_kind kind, size_t sample, size_t token)
{
    const int64_t at =
        (int64_t)sample * selector->strides[0] + (int64_t)token * selector->strides[1];
    const int64_t columns =
        selector->strides[2] ? selector->shape[2] : QRT_MIN(selector->shape[2], 1);
    for (int64_t i = 0; i < columns; i++) {
        const int64_t element = at + i * selector->strides[2];
        if (kind == QRT_READS_WEIGHTED
                ? ((const float *)selector->data)[element] != 0
                : (((const uint8_t *)selector->data)[element] != 0) == (kind == QRT_READS_IF_TRUE))
            return true;
    }
    return false;
}

static void include_selected(const qrt_form *selector, qrt_reader_kind kind, size_t sample,
                             qrt_token_range *range)
{
    size_t first = 0, end = (size_t)selector->shape[1];
    while (first < end && !is_selected(selector, kind, sample, end - 1))
        end--;
    while (first < end && !is_selected(selector, kind, sample, first))
        first++;
    include(range, first, end);
}

/* The attention has not run, so its operands are the values themselves and not their copies. */
static bool include_keys(qrt_plan *plan, const qrt_node *node, size_t sample,
                         qrt_token_range *range)
{
    qrt_tensor *inputs[QRT_MAX_INPUTS] = {0};
    for (size_t i = 0; i < node->operand_count; i++)
        if (node->operands[i])
            inputs[i] = &plan->steps[node->operands[i]].value.tensor;
    return qrt_widen_to_seen_keys(node->op, inputs, sample, range, plan->tokens.biases);
}

static qrt_token_range find_range(qrt_plan *plan, size_t sample)
{
    const qrt_token_use *of = plan->model->padding->of;
    const qrt_tokens *t = &plan->tokens;
    qrt_token_range range = {0};
    for (const qrt_value *reader = t->readers; *reader; reader++)
        if (of[*reader].reads == QRT_READS_SLICE)
            include_slice(plan, &plan->steps[*reader], &range);
        else if (of[*reader].selector)
            include_selected(&plan->steps[of[*reader].selector].value.tensor.info,
                             of[*reader].reads, sample, &range);
    /* The keys that a needed token sees are needed, and are queries in the layer before. */
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const qrt_value *reader = t->readers; *reader; reader++)
            if (of[*reader].reads == QRT_READS_KEYS)
                has_grown |= include_keys(plan, plan->steps[*reader].node, sample, &range);
    }
    return range;
}

/* Skipping leaves stale memory, so all that reads or writes it must be on the host. */
static bool may_skip(const qrt_plan *plan, qrt_value *readers)
{
    const qrt_token_use *of = plan->model->padding->of;
    for (qrt_value value = 1; value <= plan->graph->info.node_count; value++) {
        const qrt_step *step = &plan->steps[value];
        if ((of[value].has_gaps || of[value].reads || of[value].is_mask) &&
            (step->value.memory || step->is_unaligned))
            return false;
        if (of[value].reads)
            *readers++ = value;
    }
    *readers = QRT_NO_VALUE;
    return true;
}

qrt_status qrt_plan_tokens(qrt_plan *plan)
{
    const qrt_padding *padding = plan->model->padding;
    qrt_tokens *t = &plan->tokens;
    t->first_to_skip = QRT_NO_VALUE;
    if (!padding || !padding->first_to_skip)
        return QRT_OK;
    const qrt_form *form = &plan->steps[padding->attention].value.tensor.info;
    const size_t samples = (size_t)form->shape[0], length = (size_t)form->shape[1];
    if (!form->count || samples * length > INT32_MAX)
        return QRT_OK;
    const size_t bytes = samples * (sizeof(qrt_token_range) + length * sizeof(int32_t)) +
                         length * sizeof(float) +
                         (plan->graph->info.node_count + 1) * sizeof(qrt_value);
    if (bytes > t->capacity) {
        free(t->ranges);
        t->capacity = (t->ranges = qrt_malloc(1, bytes)) ? bytes : 0;
        if (!t->ranges)
            return QRT_ERR_MEMORY;
    }
    t->rows = (int32_t *)(t->ranges + samples);
    t->biases = (float *)(t->rows + samples * length);
    t->readers = (qrt_value *)(t->biases + length);
    t->needed = (qrt_needed_rows){samples, length, t->ranges, t->rows, 0};
    t->first_to_skip = may_skip(plan, t->readers) ? padding->first_to_skip : QRT_NO_VALUE;
    return QRT_OK;
}

const qrt_needed_rows *qrt_find_needed_rows(qrt_plan *plan)
{
    qrt_tokens *t = &plan->tokens;
    qrt_needed_rows *needed = &t->needed;
    needed->count = 0;
    for (size_t sample = 0; sample < needed->samples; sample++) {
        const qrt_token_range range = t->ranges[sample] = find_range(plan, sample);
        for (size_t token = range.first; token < range.end; token++)
            t->rows[needed->count++] = (int32_t)(sample * needed->length + token);
    }
    return needed->count < needed->samples * needed->length ? needed : NULL;
}

void qrt_zero_padding(const qrt_needed_rows *needed, const qrt_form *tensor)
{
    for (size_t sample = 0; sample < needed->samples; sample++)
        for (size_t token = 0; token < needed->length; token++) {
            if (token >= needed->ranges[sample].first && token < needed->ranges[sample].end)
                continue;
            float *row = (float *)tensor->data + (int64_t)sample * tensor->strides[0] +
                         (int64_t)token * tensor->strides[1];
            if (tensor->strides[2] == 1)
                memset(row, 0, (size_t)tensor->shape[2] * sizeof *row);
            for (int64_t i = 0; tensor->strides[2] != 1 && i < tensor->shape[2]; i++)
                row[i * tensor->strides[2]] = 0;
        }
}
