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
    include(range, (size_t)first, (size_t)last + 1);
}

static inline bool is_selected(const void *data, int64_t element, qrt_reader_kind kind)
{
    return kind == QRT_READS_WEIGHTED
               ? ((const float *)data)[element] != 0
               : (((const uint8_t *)data)[element] != 0) == (kind == QRT_READS_IF_TRUE);
}

/* The selector is [samples, length], and may have columns too. */
static void include_selected(const qrt_form *selector, qrt_reader_kind kind, size_t sample,
                             qrt_token_range *range)
{
    const int64_t *strides = selector->strides, step = strides[1];
    const int64_t columns = selector->rank == 3 && strides[2] ? selector->shape[2] : 1;
    for (int64_t column = 0; selector->count && column < columns; column++) {
        const int64_t at = (int64_t)sample * strides[0] + (column ? column * strides[2] : 0);
        int64_t first = 0, end = selector->shape[1];
        while (first < end && !is_selected(selector->data, at + (end - 1) * step, kind))
            end--;
        while (first < end && !is_selected(selector->data, at + first * step, kind))
            first++;
        include(range, (size_t)first, (size_t)end);
    }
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

/* The gather itself refuses an index that lies outside. */
static void include_index(qrt_token_range *range, int64_t token, size_t length)
{
    if ((uint64_t)token < length)
        include(range, (size_t)token, (size_t)token + 1);
}

static void include_rows(const qrt_form *indices, const qrt_needed_rows *all,
                         qrt_token_range *ranges)
{
    for (int64_t i = 0; i < indices->count; i++) {
        const uint64_t row = (uint64_t)qrt_vector_integer(indices, i);
        if (row < all->samples * all->length)
            include_index(&ranges[row / all->length], (int64_t)(row % all->length), all->length);
    }
}

static void include_positions(const qrt_form *indices, size_t sample, size_t length,
                              qrt_token_range *range)
{
    const int64_t *strides = indices->strides;
    const int64_t columns = strides[2] ? indices->shape[2] : QRT_MIN(indices->shape[2], 1);
    for (int64_t i = 0; (int64_t)sample < indices->shape[0] && i < indices->shape[1]; i++)
        for (int64_t j = 0; j < columns; j++) {
            const int64_t at = (int64_t)sample * strides[0] + i * strides[1] + j * strides[2];
            include_index(range, qrt_integer_at(indices->data, indices->dtype, at), length);
        }
}

static void include_read(const qrt_plan *plan, qrt_value reader, const qrt_needed_rows *all,
                         qrt_token_range *ranges)
{
    const qrt_token_use *use = &plan->model->padding->of[reader];
    const qrt_form *selector = &plan->steps[use->selector].value.tensor.info;
    if (use->reads == QRT_READS_ROWS) {
        include_rows(selector, all, ranges);
        return;
    }
    for (size_t sample = 0; sample < all->samples; sample++)
        if (use->reads == QRT_READS_SLICE)
            include_slice(plan, &plan->steps[reader], &ranges[sample]);
        else if (use->reads == QRT_READS_POSITIONS)
            include_positions(selector, sample, all->length, &ranges[sample]);
        else
            include_selected(selector, use->reads, sample, &ranges[sample]);
}

/* The keys that a needed token sees are needed, and are queries in the layer before. */
static void include_all_keys(qrt_plan *plan, size_t sample, qrt_token_range *range)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const qrt_value *reader = plan->tokens.readers; *reader; reader++)
            if (plan->model->padding->of[*reader].reads == QRT_READS_KEYS)
                has_grown |= include_keys(plan, plan->steps[*reader].node, sample, range);
    }
}

static void find_rows(qrt_plan *plan, qrt_need need, size_t number)
{
    const qrt_tokens *t = &plan->tokens;
    qrt_needed_rows *needed = &t->needed[number];
    qrt_token_range *ranges = t->ranges + number * needed->samples;
    int32_t *rows = t->rows + number * needed->samples * needed->length;
    memset(ranges, 0, needed->samples * sizeof *ranges);
    for (const qrt_value *reader = t->readers; *reader; reader++)
        if (plan->model->padding->of[*reader].reader_bit & need)
            include_read(plan, *reader, needed, ranges);
    size_t count = 0;
    for (size_t sample = 0; sample < needed->samples; sample++) {
        if (need & QRT_NEEDS_KEYS)
            include_all_keys(plan, sample, &ranges[sample]);
        for (size_t token = ranges[sample].first; token < ranges[sample].end; token++)
            rows[count++] = (int32_t)(sample * needed->length + token);
    }
    *needed = (qrt_needed_rows){needed->samples, needed->length, ranges, rows, count};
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
    const qrt_form *form = &plan->steps[padding->anchor].value.tensor.info;
    const size_t samples = (size_t)form->shape[0], length = (size_t)form->shape[1];
    if (!form->count || samples * length > INT32_MAX)
        return QRT_OK;
    const size_t needs = padding->need_count;
    const size_t bytes =
        needs * (sizeof *t->needed + samples * (sizeof *t->ranges + length * sizeof *t->rows)) +
        length * sizeof(float) + (plan->graph->info.node_count + 1) * sizeof(qrt_value);
    if (bytes > t->capacity) {
        free(t->needed);
        t->capacity = (t->needed = qrt_malloc(1, bytes)) ? bytes : 0;
        if (!t->needed)
            return QRT_ERR_MEMORY;
    }
    t->ranges = (qrt_token_range *)(t->needed + needs);
    t->rows = (int32_t *)(t->ranges + needs * samples);
    t->biases = (float *)(t->rows + needs * samples * length);
    t->readers = (qrt_value *)(t->biases + length);
    for (size_t i = 0; i < needs; i++)
        t->needed[i] = (qrt_needed_rows){.samples = samples, .length = length};
    t->first_to_skip = may_skip(plan, t->readers) ? padding->first_to_skip : QRT_NO_VALUE;
    return QRT_OK;
}

void qrt_find_needed_rows(qrt_plan *plan)
{
    const qrt_padding *padding = plan->model->padding;
    size_t found = 0;
    for (const qrt_token_use *use = padding->of; found < padding->need_count; use++)
        if (use->skips && use->need_number == found)
            find_rows(plan, use->need, found++);
}

const qrt_needed_rows *qrt_needed_rows_of(const qrt_plan *plan, qrt_value value)
{
    const qrt_token_use *use = &plan->model->padding->of[value];
    const qrt_needed_rows *needed = &plan->tokens.needed[use->need_number];
    return use->skips && needed->count < needed->samples * needed->length ? needed : NULL;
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
