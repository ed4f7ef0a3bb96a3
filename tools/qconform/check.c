#include "qconform/check.h"

#include "common/cli.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Call before and after a run, on zeros, to get what each table skipped during it. */
static void count_skipped(const op_case *c, uint64_t *counts)
{
    for (size_t i = 0; i < c->feature_count; i++)
        counts[i] = qrt_table_skipped(c->features[i].table) - counts[i];
}

static void run_oracle(qrt_stream *oracle, trial *t)
{
    const op_case *c = t->source;
    t->skipped = cli_calloc(c->feature_count, sizeof *t->skipped);
    count_skipped(c, t->skipped);
    /* Unlike qrt_op_run(), this leaves an output after bad data, and so a shape to guard. */
    t->status = qrt_op_enqueue(oracle, c->op, c->inputs, c->input_count, &t->output);
    if (t->status == QRT_OK)
        t->status = qrt_stream_wait(oracle);
    count_skipped(c, t->skipped);
    if (t->status == QRT_OK)
        t->elements = read_elements(oracle, t->output);
    else
        differs(&t->message, "%s", qrt_last_error());
}

bool trial_prepare(case_rng *rng, qrt_stream *oracle, const op_case *c, trial *out, verdict *why)
{
    *out = (trial){.source = c};
    run_oracle(oracle, out);
    if (c->bad_data && out->status == QRT_OK)
        return differs(why, "the oracle accepts bad data");
    if (!c->bad_data && out->status != QRT_OK)
        return differs(why, "the oracle fails: %s", out->message.text);

    if (c->in_place && one_in(rng, 4))
        out->output_kind = OUTPUT_IN_PLACE;
    else if (out->output && !one_in(rng, 5))
        out->output_kind = OUTPUT_GIVEN;
    for (size_t i = 0; i < c->input_count; i++) {
        if (!c->inputs[i])
            continue;
        guarded_layout *layout = &out->layouts[i];
        *layout = draw_layout(rng, qrt_tensor_describe(c->inputs[i]),
                              i == 0 && out->output_kind == OUTPUT_IN_PLACE);
        void *elements = read_elements(oracle, c->inputs[i]);
        layout_store(layout, layout->image, elements);
        free(elements);
    }
    if (out->output_kind == OUTPUT_GIVEN) {
        qrt_tensor_info like = *qrt_tensor_describe(out->output);
        like.qparams = (qrt_qparams){0}; /* The op must set them. */
        out->layouts[GIVEN_OUTPUT] = draw_layout(rng, &like, true);
    }
    return true;
}

static bool same_status(const trial *t, qrt_status status, verdict *why)
{
    const char *message = status == QRT_OK ? "" : qrt_last_error();
    return (status == t->status && strcmp(message, t->message.text) == 0) ||
           differs(why, "the result is %s \"%s\", and the oracle's is %s \"%s\"",
                   qrt_status_name(status), message, qrt_status_name(t->status), t->message.text);
}

static bool ran_on(const target *on, verdict *why)
{
    qrt_placement placement;
    cli_check(qrt_stream_placement(on->stream, &placement));
    return !on->backend || strcmp(placement.device, on->device) == 0 ||
           differs(why, "the op ran on %s: %s", placement.device, placement.reason);
}

static bool same_skipped(const trial *t, const uint64_t *skipped, verdict *why)
{
    for (size_t i = 0; i < t->source->feature_count; i++)
        if (skipped[i] != t->skipped[i])
            return differs(why,
                           "table %zu skipped %" PRIu64 " indices, and %" PRIu64 " in the oracle",
                           i, skipped[i], t->skipped[i]);
    return true;
}

/* Compares the elements of an output, then puts back what they overwrote. */
static bool take_output(const trial *t, const guarded_layout *layout, guarded_tensor *tensor,
                        const float *bounds, verdict *why)
{
    void *elements = cli_calloc(tensor_bytes(&layout->view), 1);
    layout_load(layout, tensor->block, elements);
    if (t->status == QRT_OK)
        accept_within(bounds, qrt_tensor_describe(t->output), elements, t->elements);
    const bool same =
        t->status != QRT_OK ||
        (same_description(qrt_tensor_describe(tensor->view), qrt_tensor_describe(t->output), why) &&
         same_elements(&layout->view, elements, t->elements, why));
    layout_load(layout, layout->image, elements);
    layout_store(layout, tensor->block, elements);
    free(elements);
    return same;
}

static bool block_is_right(const trial *t, size_t slot, guarded_tensor *tensor, const float *bounds,
                           verdict *why)
{
    const guarded_layout *layout = &t->layouts[slot];
    if (layout->writable && !take_output(t, layout, tensor, bounds, why))
        return false;
    if (memcmp(tensor->block, layout->image, layout->bytes) == 0)
        return true;
    size_t at = 0;
    while (tensor->block[at] == layout->image[at])
        at++;
    const ptrdiff_t distance = (ptrdiff_t)at - (ptrdiff_t)layout->origin;
    if (layout->writable)
        return differs(why, "a guard byte was overwritten, %td from the output's start", distance);
    return differs(why, "input %zu was changed, %td bytes from its start", slot, distance);
}

bool trial_run(const trial *t, const target *on, verdict *why)
{
    const op_case *c = t->source;
    cli_check(qrt_context_set_threads(on->context, on->threads));
    guarded_tensor tensors[TRIAL_SLOTS] = {0};
    qrt_tensor *views[TRIAL_SLOTS] = {0};
    for (size_t i = 0; i < TRIAL_SLOTS; i++) {
        if (t->layouts[i].image)
            tensors[i] = guarded_create(on->stream, on->memory_device, &t->layouts[i]);
        views[i] = tensors[i].view;
    }
    qrt_tensor *output = views[t->output_kind == OUTPUT_IN_PLACE ? 0 : GIVEN_OUTPUT];
    uint64_t *skipped = cli_calloc(c->feature_count, sizeof *skipped);
    count_skipped(c, skipped);
    const qrt_status status = qrt_op_run(on->stream, c->op, views, c->input_count, &output);
    bool right = same_status(t, status, why);
    count_skipped(c, skipped);

    float *bounds = status == QRT_OK ? error_bounds(on->context, "reference", c, on->stream) : NULL;
    if (right && status == QRT_OK)
        right = ran_on(on, why) && same_skipped(t, skipped, why) &&
                (t->output_kind != OUTPUT_NEW ||
                 close_tensor(on->stream, output, t->output, bounds, why));
    for (size_t i = 0; i < TRIAL_SLOTS; i++) {
        if (right && tensors[i].block) {
            guarded_fetch(on->stream, &t->layouts[i], &tensors[i]);
            right = block_is_right(t, i, &tensors[i], bounds, why);
        }
        guarded_release(&tensors[i]);
    }
    if (t->output_kind == OUTPUT_NEW)
        qrt_tensor_release(output);
    free(bounds);
    free(skipped);
    return right;
}

void trial_print_layouts(const trial *t, FILE *report)
{
    for (size_t i = 0; i < TRIAL_SLOTS; i++) {
        const guarded_layout *layout = &t->layouts[i];
        const qrt_tensor_info *view = &layout->view;
        if (!layout->image)
            continue;
        if (i == GIVEN_OUTPUT)
            (void)fprintf(report, "  output: ");
        else
            (void)fprintf(report, "  input %zu%s: ", i, layout->writable ? " and output" : "");
        (void)fprintf(report, "%s %s, strides %s, at byte %zu of a %s block\n",
                      qrt_dtype_name(view->dtype), format_list(view->shape, view->rank).text,
                      format_list(view->strides, view->rank).text, layout->origin,
                      layout->on_device ? "device" : "host");
    }
}

void trial_release(trial *t)
{
    for (size_t i = 0; i < TRIAL_SLOTS; i++)
        free(t->layouts[i].image);
    qrt_tensor_release(t->output);
    free(t->elements);
    free(t->skipped);
}
