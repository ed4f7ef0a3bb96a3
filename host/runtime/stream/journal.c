#include "runtime/stream/journal.h"

#include "core/float_mode.h"
#include "runtime/stream/stream.h"

typedef struct qrt_journal_entry {
    struct qrt_journal_entry *next;
    qrt_op *op;
    qrt_form form;
    qrt_work work;
    qrt_tensor *output;
    bool output_is_new;
    size_t input_count;
    qrt_tensor *inputs[];
} entry;

void qrt_journal_add(qrt_journal *journal, const qrt_call *call, qrt_tensor *output)
{
    entry *e = qrt_malloc(1, sizeof *e + call->input_count * sizeof(qrt_tensor *));
    if (!e) {
        journal->has_gaps = true;
        return;
    }
    *e = (entry){.op = qrt_op_retain(call->op),
                 .form = call->form,
                 .work = call->work,
                 .output = qrt_tensor_retain(output),
                 .output_is_new = !call->output,
                 .input_count = call->input_count};
    for (size_t i = 0; i < call->input_count; i++)
        e->inputs[i] = qrt_tensor_retain(call->inputs[i]);
    *(journal->last ? &journal->last->next : &journal->first) = e;
    journal->last = e;
}

/* Whether the tensor will be on the host when the replay reaches `at`. */
static bool comes_to_host(const qrt_journal *journal, const entry *at, const qrt_tensor *tensor)
{
    if (!tensor || !tensor->buffer->device)
        return true;
    for (const entry *e = journal->first; e != at->next; e = e->next)
        if (e->output_is_new && e->output == tensor)
            return true;
    return false;
}

/* Another view of a new output could not follow it to the host. */
static bool is_only_view(const qrt_stream *stream, const qrt_tensor *tensor)
{
    return tensor->buffer->refs == 1u + qrt_buffer_pool_holds(&stream->spares, tensor->buffer);
}

bool qrt_journal_can_replay(const qrt_stream *stream)
{
    const qrt_journal *journal = &stream->journal;
    for (const entry *e = journal->first; e; e = e->next) {
        if (e->output_is_new ? !is_only_view(stream, e->output)
                             : !comes_to_host(journal, e, e->output))
            return false;
        for (size_t i = 0; i < e->input_count; i++)
            if (!comes_to_host(journal, e, e->inputs[i]))
                return false;
    }
    return journal->first && !journal->has_gaps;
}

static qrt_status move_to_host(qrt_stream *stream, qrt_tensor *tensor)
{
    qrt_buffer *buffer;
    QRT_TRY(qrt_buffer_pool_get(&stream->spares, NULL, qrt_form_bytes(&tensor->info), &buffer));
    qrt_buffer_release(tensor->buffer);
    tensor->buffer = buffer;
    tensor->info.device = "cpu";
    tensor->info.data = buffer->memory;
    return QRT_OK;
}

qrt_status qrt_journal_replay(qrt_stream *stream)
{
    QRT_DEFAULT_FLOAT_MODE;
    for (const entry *e = stream->journal.first; e; e = e->next) {
        if (e->output_is_new)
            QRT_TRY(move_to_host(stream, e->output));
        qrt_call call = {.op = e->op,
                         .input_count = e->input_count,
                         .output = e->output,
                         .form = e->form,
                         .work = e->work};
        for (size_t i = 0; i < e->input_count; i++)
            call.inputs[i] = e->inputs[i];
        qrt_decision decision;
        qrt_device *cpu = stream->context->devices[QRT_CPU_INDEX];
        QRT_TRY(qrt_place(stream->context, cpu, &call, &decision));
        QRT_TRY(qrt_run_as_decided(stream, &call, &decision, &call.output));
    }
    return QRT_OK;
}

void qrt_journal_clear(qrt_journal *journal)
{
    for (entry *e = journal->first, *next; e; e = next) {
        next = e->next;
        for (size_t i = 0; i < e->input_count; i++)
            qrt_tensor_release(e->inputs[i]);
        qrt_tensor_release(e->output);
        qrt_op_release(e->op);
        free(e);
    }
    *journal = (qrt_journal){0};
}
