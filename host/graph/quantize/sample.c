#include "graph/quantize/sample.h"

#include "core/tensor.h"

static void release_batch(const qrt_sample *sample, const qrt_batch *batch)
{
    for (size_t i = 0; i < sample->input_count; i++)
        qrt_tensor_release(batch->inputs[i]);
    free(batch->inputs);
}

/* Drops every second batch. */
static void thin(qrt_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        if (i % 2) {
            sample->bytes -= sample->batches[i].bytes;
            release_batch(sample, &sample->batches[i]);
        } else {
            sample->batches[i / 2] = sample->batches[i];
        }
    sample->count = qrt_ceil_div(sample->count, 2);
    sample->thinnings++;
}

static qrt_status keep(qrt_stream *stream, qrt_sample *sample, qrt_tensor *const *inputs)
{
    qrt_batch batch = {qrt_calloc(sample->input_count + 1, sizeof(qrt_tensor *)), 0};
    if (!batch.inputs)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < sample->input_count; i++) {
        const qrt_status status = qrt_tensor_to(stream, inputs[i], "cpu", &batch.inputs[i]);
        if (status != QRT_OK) {
            release_batch(sample, &batch);
            return status;
        }
        batch.bytes += qrt_form_bytes(&inputs[i]->info);
    }
    sample->batches[sample->count++] = batch;
    sample->bytes += batch.bytes;
    while (sample->count > QRT_MOST_SAMPLED_BATCHES ||
           (sample->count > 1 && sample->bytes > sample->most_bytes))
        thin(sample);
    return QRT_OK;
}

qrt_status qrt_sample_offer(qrt_stream *stream, qrt_sample *sample, qrt_tensor *const *inputs)
{
    bool is_empty = true;
    for (size_t i = 0; i < sample->input_count; i++)
        is_empty &= !inputs[i]->info.count;
    if (is_empty && sample->input_count)
        return QRT_OK;
    if (sample->seen % ((uint64_t)1 << sample->thinnings) == 0)
        QRT_TRY(keep(stream, sample, inputs));
    sample->seen++;
    return QRT_OK;
}

void qrt_sample_clear(qrt_sample *sample)
{
    while (sample->count)
        release_batch(sample, &sample->batches[--sample->count]);
}
