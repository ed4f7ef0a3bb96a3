#include "graph/quantize/sample.h"

#include "core/tensor.h"

qrt_status qrt_batch_copy(qrt_stream *stream, qrt_tensor *const *inputs, size_t input_count,
                          bool wanted, qrt_batch *out)
{
    *out = (qrt_batch){.input_count = input_count, .is_empty = input_count > 0};
    for (size_t i = 0; i < input_count; i++) {
        out->is_empty &= !inputs[i]->info.count;
        out->bytes += qrt_form_bytes(&inputs[i]->info);
    }
    if (!wanted || out->is_empty)
        return QRT_OK;
    out->users = qrt_calloc(1, sizeof *out->users + input_count * sizeof(qrt_tensor *));
    if (!out->users)
        return QRT_ERR_MEMORY;
    *out->users = 1;
    out->inputs = (qrt_tensor **)(out->users + 1);
    for (size_t i = 0; i < input_count; i++)
        QRT_TRY(qrt_tensor_to(stream, inputs[i], "cpu", &out->inputs[i]));
    return QRT_OK;
}

void qrt_batch_release(qrt_batch *batch)
{
    if (!batch->users || --*batch->users)
        return;
    for (size_t i = 0; i < batch->input_count; i++)
        qrt_tensor_release(batch->inputs[i]);
    free(batch->users);
}

/* Drops every second batch. */
static void thin(qrt_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        if (i % 2) {
            sample->bytes -= sample->batches[i].bytes;
            qrt_batch_release(&sample->batches[i]);
        } else {
            sample->batches[i / 2] = sample->batches[i];
        }
    sample->count = qrt_ceil_div(sample->count, 2);
    sample->thinnings++;
}

void qrt_sample_offer(qrt_sample *sample, const qrt_batch *batch)
{
    if (qrt_sample_wants(sample)) {
        ++*batch->users;
        sample->batches[sample->count++] = *batch;
        sample->bytes += batch->bytes;
    }
    sample->seen++;
    while (sample->count > QRT_MAX_SAMPLED_BATCHES ||
           (sample->count > 1 && sample->bytes > sample->most_bytes))
        thin(sample);
}

void qrt_sample_clear(qrt_sample *sample)
{
    while (sample->count)
        qrt_batch_release(&sample->batches[--sample->count]);
}
